import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scorer.text.near_duplicates import NearDuplicateIndex, iter_text_batches
from scorer.text.normalization import normalize_text
from scorer.text.prefixes import PrefixIndex
from tests.scorer.competition.competition_fixtures import generate_text


def build_index_from_texts(texts):
    return NearDuplicateIndex.from_texts(lambda: map(normalize_text, texts), len(texts))


def build_index_from_sketches(texts):
    sketches = np.concatenate([batch.compute_sketches() for batch in iter_text_batches(map(normalize_text, texts))])
    return NearDuplicateIndex.from_sketches(sketches, lambda: map(normalize_text, texts))


for_each_index = pytest.mark.parametrize("build_index", [build_index_from_texts, build_index_from_sketches])


@for_each_index
def test_shared_prompt_makes_no_text_a_duplicate(build_index):
    prompt = generate_text("prompt", 100)
    index = build_index([f"{prompt} {generate_text(seed, 40 + seed)}" for seed in range(30)])
    queries = [f"{prompt} {generate_text('new')}", generate_text(3, 43), "", prompt[:5]]
    assert list(index.match_texts(queries)) == [False, True, False, False]


@for_each_index
@given(st.text("abc é,", max_size=20), st.integers(0, 9))
def test_text_is_found_at_any_byte_offset(build_index, padding, seed):
    index = build_index(["", "short", *map(generate_text, range(10))])
    queries = [padding + generate_text("other"), padding + generate_text(seed)[3:], "Short!"]
    assert list(index.match_texts(queries)) == [False, True, True]


@pytest.mark.parametrize(
    ("text", "boundary", "expected"),
    [
        ("One two three four five six seven eight nine", 0, True),
        ("one\r\ntwo  three\tfour five six\u00a0seven other", 0, True),
        ("one two three four five six other", 6, True),
        ("one two three four five six other", 0, False),
        ("one two three other", 3, False),
        ("\ufeffone two\u200b three four five six other", 6, True),
    ],
)
def test_prefixes_are_compared_over_normalized_white_space(text, boundary, expected):
    index = PrefixIndex()
    index.add("one two\nthree four five six seven machine words", 6)
    assert index.has_shared_prefix(text, boundary) == expected
