"""Counting n-grams, against scikit-learn's count of the same."""

import pytest

from baselines.features.ngrams import count_ngrams, count_string_hashed_ngrams
from tests.support import SAMPLE, read_jsonl

EDGE_CASES = ["", "one", "a b a b a", "b a", " \n", "it's\u00a0so,so…", "今天天天 good"]


@pytest.mark.parametrize("max_length", [1, 2, 3, 9])
def test_counts_match_scikit_learn(max_length):
    texts = [
        *EDGE_CASES,
        *(row["text"][:40] for row in read_jsonl(SAMPLE / "subtaskA_train_multilingual.jsonl") * 3),
        *EDGE_CASES,
    ]
    actual, expected = count_ngrams(texts, max_length), count_string_hashed_ngrams(texts, max_length)
    assert actual.sum(axis=1).tolist() == expected.sum(axis=1).tolist()
    # The Gram matrices are equal, apart from hash collisions.
    assert abs(actual @ actual.T - expected @ expected.T).sum() <= 0.001 * (expected @ expected.T).sum()


def test_single_tokens_keep_the_buckets_that_saved_regressions_have():
    assert (count_ngrams(EDGE_CASES, 1) != count_string_hashed_ngrams(EDGE_CASES, 1)).nnz == 0


@pytest.mark.parametrize("text", ["", "one", "one two"])
def test_single_text_shorter_than_the_ngram_length(text):
    assert count_ngrams([text], 4).sum() == count_string_hashed_ngrams([text], 4).sum()
