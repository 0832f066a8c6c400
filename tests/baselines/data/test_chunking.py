from hypothesis import given
from hypothesis import strategies as st

from baselines.data.chunking import crop_text, measure_length, split_passages


@given(st.text("ab字 \n", max_size=200), st.integers(1, 20))
def test_passages_cover_the_text_and_have_equal_lengths(text, max_words):
    parts = split_passages(text, max_words)
    lengths = list(map(measure_length, parts))
    assert "".join("".join(parts).split()) == "".join(text.split())
    assert max(lengths) <= max_words and max(lengths) - min(lengths) <= 1


def test_a_text_without_spaces_still_has_a_length():
    assert [measure_length(text) for text in ("", "one two", "字" * 10, "x" * 400)] == [0, 2, 5, 10]


def test_crops_vary_between_texts_but_not_between_calls():
    texts = [" ".join(f"{number}-{index}" for index in range(500)) for number in range(40)]
    crops = list(map(crop_text, texts))
    lengths = list(map(measure_length, crops))
    assert crops == list(map(crop_text, texts)) and all(map(str.__contains__, texts, crops, strict=True))
    assert 40 <= min(lengths) < 70 and 120 < max(lengths) <= 160
    assert 0 < sum(map(str.startswith, texts, crops, strict=True)) < 20
