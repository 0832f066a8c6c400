"""MasonTigers' subtask C systems: regress the boundary on a whole text, then move it to a paragraph's start."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from scipy import sparse
lazy from sklearn.linear_model import ElasticNetCV, LinearRegression

from baselines.core.decoding import build_step_scores
from baselines.core.detector import Detector, FloatArray, PositiveInt, Row, Scores, SequenceLength
from baselines.features.ngrams import compute_tf_idf, count_ngrams, select_ngrams
from baselines.model.presets import translate_import_errors
from scorer.text.normalization import count_words

_FOLD_COUNT = 3


class BoundaryRegressor(Detector):
    features: Literal["tfidf", "ppmi", "embedding"] = "tfidf"
    """The representation of a text: its words' TF-IDF, their positive pointwise mutual information with the text, or
    the mean of a frozen encoder's hidden states."""
    regressor: Literal["linear", "elasticnet"] = "linear"
    """Ordinary least squares, or least squares with an elastic-net penalty."""
    max_features: PositiveInt = 10_000
    """The number of words to keep, by document frequency."""
    model: str = "FacebookAI/roberta-base"
    """The frozen encoder, as a hub id or a directory."""
    max_length: SequenceLength = 512
    """The maximum number of tokens that the encoder reads from a text."""

    @property
    def uses_dev(self) -> bool:
        return False

    @property
    def ignored_settings(self) -> Mapping[str, str]:
        if self.features == "embedding":
            return {"max_features": "it needs features=tfidf or features=ppmi"}
        return dict.fromkeys(["model", "max_length"], "it needs features=embedding")

    @property
    def frozen_settings(self) -> Sequence[str]:
        return ["model"] if self.features == "embedding" else []

    def fit(self, rows: Sequence[Row], dev: Sequence[Row]) -> None:
        texts = [row.text for row in rows]
        if self.features != "embedding":
            self._select_words(texts)
        # The paper gives no penalty, so it is chosen by cross-validation on the training rows.
        is_penalized = self.regressor == "elasticnet" and len(rows) >= _FOLD_COUNT
        regressor = ElasticNetCV(alphas=10, eps=0.01, cv=_FOLD_COUNT, tol=1e-3) if is_penalized else LinearRegression()
        regressor.fit(self._extract_features(texts).astype(float), [row.label for row in rows])
        self.weights_ = regressor.coef_
        self.bias_ = float(regressor.intercept_)

    def predict(self, texts: Sequence[str]) -> Scores:
        estimates = self._extract_features(texts) @ self.weights_ + self.bias_
        return [
            build_step_scores(find_nearest_paragraph(text, estimate), count_words(text))
            for text, estimate in zip(texts, estimates, strict=True)
        ]

    def _select_words(self, texts: Sequence[str]) -> None:
        counts = count_ngrams(texts, max_ngram_length=1)
        self.columns_, self.idf_ = select_ngrams([counts], self.max_features)
        totals = np.asarray(counts[:, self.columns_].sum(axis=0)).ravel()
        self.word_shares_ = totals / max(counts.sum(), 1)

    def _extract_features(self, texts: Sequence[str]) -> FloatArray | sparse.csr_matrix:
        if self.features == "embedding":
            with translate_import_errors():
                from baselines.features.embeddings import extract_embeddings
            return extract_embeddings(texts, self.model, self.max_length)
        counts = count_ngrams(texts, max_ngram_length=1)
        return (
            compute_tf_idf(counts, self.columns_, self.idf_) if self.features == "tfidf" else self._compute_ppmi(counts)
        )

    def _compute_ppmi(self, counts: sparse.csr_matrix) -> sparse.csr_matrix:
        lengths = np.asarray(counts.sum(axis=1)).ravel()
        selected = counts[:, self.columns_].tocoo()
        frequencies = selected.data / lengths[selected.row]
        selected.data = np.log(frequencies / self.word_shares_[selected.col]).clip(0)
        return selected.tocsr()


def find_nearest_paragraph(text: str, estimate: float) -> int:
    """Return the paragraph start nearest to `estimate`. A word with a line break inside starts a paragraph."""
    words = enumerate(text.split(" "))
    starts = [0, *(index + word.endswith("\n") for index, word in words if "\n" in word)]
    return min(starts, key=lambda start: abs(start - estimate))
