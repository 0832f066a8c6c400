import pytest

from scorer.analysis.text_length import count_reading_words


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", 0),
        ("one  two\nthree ", 3),
        ("Это “два” слова", 3),
        ("机器写的文章，很长。", 8),
        ("用GPT-4写 ok", 4),
        ("これは文です", 6),
        ("ภาษาไทยง่าย", 3),
        ("한국어는 띄어 쓴다", 3),
    ],
)
def test_words_are_counted_in_any_script(text, words):
    assert count_reading_words(text) == words
