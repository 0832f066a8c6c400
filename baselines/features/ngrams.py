"""TF-IDF over hashed word n-grams, in any script."""

import re
from array import array
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import batched

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils import murmurhash3_32
lazy from sklearn.feature_extraction.text import HashingVectorizer

from baselines.core.detector import FloatArray, IntArray

# A word, a punctuation mark, or one character of a script that is written without spaces.
TOKEN_PATTERN = re.compile(r"[^\W\u3040-\u30ff\u4e00-\u9fff]+|\S")
_BUCKET_BITS = 22
_BUCKET_COUNT = 2**_BUCKET_BITS
_BATCH_SIZE = 256  # A text's index and a bucket then fit in 32 bits, which sort fastest.
_MAX_CACHED_WORDS = 2**17
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def count_ngrams(texts: Sequence[str], max_ngram_length: int) -> sparse.csr_matrix:
    """Return hashed n-gram counts of shape (texts, buckets), for n-grams of up to `max_ngram_length` tokens."""
    return sparse.vstack(
        [_count_batch(batch, max_ngram_length) for batch in batched(texts, _BATCH_SIZE, strict=False)], format="csr"
    )


def count_string_hashed_ngrams(texts: Sequence[str], max_ngram_length: int) -> sparse.csr_matrix:
    """Return counts with each n-gram hashed as a string, as saved models of formats 1 and 2 expect."""
    vectorizer = HashingVectorizer(
        token_pattern=TOKEN_PATTERN.pattern,
        ngram_range=(1, max_ngram_length),
        n_features=_BUCKET_COUNT,
        lowercase=False,
        alternate_sign=False,
        norm=None,
        dtype=np.float32,
    )
    return vectorizer.transform(texts)


def select_ngrams(batches: Iterable[sparse.csr_matrix], max_features: int) -> tuple[IntArray, FloatArray]:
    """Return the `max_features` columns with the highest document frequency in `batches` of counts, and their IDF."""
    document_counts = np.zeros(_BUCKET_COUNT, np.int32)
    text_count = 0
    for counts in batches:
        np.add.at(document_counts, counts.indices, np.int32(1))
        text_count += counts.shape[0]
    repeated = np.flatnonzero(document_counts > 1)
    top_columns = repeated[np.argsort(-document_counts[repeated], kind="stable")[:max_features]]
    columns = np.sort(top_columns) if len(top_columns) else np.zeros(1, int)  # A solver needs at least one column.
    idf = np.log((1 + text_count) / (1 + document_counts[columns])) + 1
    return columns, idf.astype(np.float32)


def compute_tf_idf(counts: sparse.csr_matrix, columns: IntArray, idf: FloatArray) -> sparse.csr_matrix:
    selected = counts[:, columns]
    selected.data = (1 + np.log(selected.data)) * idf[selected.indices]
    return normalize(selected, copy=False)


def _count_batch(texts: Sequence[str], max_ngram_length: int) -> sparse.csr_matrix:
    if _hash_word.cache_info().currsize > _MAX_CACHED_WORDS:
        _hash_word.cache_clear()  # A bounded lru_cache takes twice as long for each word.
    text_hashes = [np.frombuffer(b"".join(map(_hash_word, text.split())), np.uint32) for text in texts]
    tokens = np.concatenate(text_hashes)
    rows = np.repeat(np.arange(len(texts), dtype=np.uint32), list(map(len, text_hashes)))
    cells = [rows << _BUCKET_BITS | tokens % _BUCKET_COUNT]
    hashes = tokens * _HASH_MULTIPLIER
    for offset in range(1, max_ngram_length):
        # An n-gram's hash is made from the shorter one's and its last token's, so that no string is built.
        hashes = (hashes[:-1] ^ tokens[offset:]) * _HASH_MULTIPLIER
        buckets = (hashes >> (64 - _BUCKET_BITS)).astype(np.uint32)
        is_same_text = rows[:-offset] == rows[offset:]
        cells.append((rows[offset:] << _BUCKET_BITS | buckets)[is_same_text])
    nonzero_cells, counts = np.unique(np.concatenate(cells), return_counts=True)
    row_starts = np.searchsorted(nonzero_cells >> _BUCKET_BITS, np.arange(len(texts) + 1))
    return sparse.csr_matrix(
        (counts.astype(np.float32), nonzero_cells % _BUCKET_COUNT, row_starts), (len(texts), _BUCKET_COUNT)
    )


@cache
def _hash_word(word: str) -> bytes:
    """Return the uint32 hashes of the tokens in a whitespace-delimited word."""
    return array("I", [abs(murmurhash3_32(token)) for token in TOKEN_PATTERN.findall(word)]).tobytes()
