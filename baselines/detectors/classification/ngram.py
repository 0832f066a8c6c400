"""Linear models on the TF-IDF of word n-grams."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import batched
from typing import Annotated, ClassVar

from msgspec import Meta
from scipy import sparse
lazy from sklearn.base import BaseEstimator
lazy from sklearn.linear_model import SGDClassifier

from baselines.core.detector import PositiveInt, Row
from baselines.detectors.linear import Linear, get_class_labels
from baselines.features.ngrams import (
    TOKEN_PATTERN,
    compute_tf_idf,
    count_ngrams,
    count_string_hashed_ngrams,
    select_ngrams,
)

_BATCH_SIZE = 4096
_LARGE_FILE_ROWS = 30_000  # Above this, training is organized to save memory.
_SGD_LEARNING_RATE = 0.1  # Stable, since TF-IDF rows have unit norm.
_SGD_EPOCHS = 12


class Ngram(Linear):
    longest: PositiveInt = 2
    """The maximum number of words in an n-gram."""
    max_features: PositiveInt = 30_000
    """The number of n-grams to keep, by document frequency."""

    clip: ClassVar[None] = None  # type: ignore[misc]  # It does not apply to sparse features.

    def fit(self, rows: Sequence[Row], dev: Sequence[Row]) -> None:
        rows = self.examples(rows)
        labels = get_class_labels(rows)
        self.hashes_tokens_ = True
        texts = [row.text for row in rows]
        # The counts of a large file take more memory than its features, so they are computed twice and not kept.
        kept_counts = list(self._iter_counts(texts)) if len(rows) <= _LARGE_FILE_ROWS else None
        self.columns_, self.idf_ = select_ngrams(kept_counts or self._iter_counts(texts), self.max_features)
        batches = kept_counts or self._iter_counts(texts)
        features = sparse.vstack([compute_tf_idf(counts, self.columns_, self.idf_) for counts in batches], format="csr")
        del kept_counts, batches
        self.fit_features(features, labels)

    def features(self, texts: Sequence[str]) -> sparse.csr_matrix:
        return compute_tf_idf(self.count_features(texts), self.columns_, self.idf_)

    def count_features(self, texts: Sequence[str]) -> sparse.csr_matrix:
        count = count_ngrams if self.hashes_tokens_ else count_string_hashed_ngrams
        return count(texts, self.longest)

    def _iter_counts(self, texts: Sequence[str]) -> Iterator[sparse.csr_matrix]:
        return map(self.count_features, batched(texts, _BATCH_SIZE, strict=False))

    def _build_estimator(self, features: sparse.csr_matrix) -> BaseEstimator:
        """For an SVM on a large file, return averaged SGD on the same loss, since liblinear copies `features` twice."""
        row_count = features.shape[0]
        if self.classifier != "svm" or row_count <= _LARGE_FILE_ROWS:
            return super()._build_estimator(features)
        return SGDClassifier(
            "squared_hinge",
            alpha=1 / (self.C * row_count),
            learning_rate="constant",
            eta0=_SGD_LEARNING_RATE,
            average=row_count,  # From the second epoch on.
            max_iter=min(self.max_iter, _SGD_EPOCHS),
            tol=None,
        )


class MaskedNgram(Ngram):
    kept_words: Annotated[int, Meta(ge=0)] = 1000
    """The number of most frequent words that are kept. Every other word is replaced by its shape, to hide the topic."""

    def fit(self, rows: Sequence[Row], dev: Sequence[Row]) -> None:
        vocabulary_rows = rows if self.kept_words else ()
        document_counts = Counter(
            token for row in vocabulary_rows for token in dict.fromkeys(TOKEN_PATTERN.findall(row.text))
        )
        self.words_ = [word for word, _ in document_counts.most_common(self.kept_words)]
        super().fit(rows, dev)

    def count_features(self, texts: Sequence[str]) -> sparse.csr_matrix:
        vocabulary = set(self.words_)
        mask_token = cache(lambda token: token if token in vocabulary else get_word_shape(token))
        return super().count_features(
            [" ".join(["START", *map(mask_token, TOKEN_PATTERN.findall(text)), "END"]) for text in texts]
        )


def get_word_shape(token: str) -> str:
    """Return "00", "XX", "Xx" or "xx" for a number or a word. Punctuation is returned unchanged."""
    if token[0].isdigit():
        return "00"
    if not token[0].isalpha():
        return token
    if token.isupper():
        return "XX"
    return "Xx" if token[0].isupper() else "xx"
