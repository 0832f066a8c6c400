"""The base class of detectors that fit a linear model on features."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Literal

import numpy as np
from scipy import sparse
from scipy.special import log_softmax, softmax
lazy from sklearn.base import BaseEstimator
lazy from sklearn.linear_model import LogisticRegression
lazy from sklearn.svm import LinearSVC

from baselines.core.detector import Detector, FloatArray, IntArray, PositiveFloat, PositiveInt, Row, Scores
from baselines.data.chunking import crop_rows, map_passages
from baselines.verdicts.held_out import HeldOutScores, refitted
from scorer.errors import InputError, UsageError

type Features = FloatArray | sparse.csr_matrix

_MIN_STD = 1e-9
_MAX_SCALING_ROWS = 5000
_MIN_SCALING_ROWS = 10
_SCALES = np.geomspace(0.25, 12, 40)
# The maximum over a human text's passages grows with their number, so it is reduced by this times that number's log.
_MAX_POOLING_PENALTY = 0.75


def get_class_labels(rows: Sequence[Row]) -> IntArray:
    """Return the rows' labels. Raises `InputError` if they are all the same."""
    labels = np.array([row.label for row in rows])
    if len(set(labels)) < 2:
        raise InputError(f"every training row has the label {labels[0]}, expected at least two classes")
    return labels


class Linear(Detector):
    """A linear model on features of your own. Subclass it with `features`, and it trains, predicts and saves.

    Dense features are standardised, and sparse ones are used as they are. A class that is missing from training gets
    the probability 0. `fit` raises `InputError` if all the rows have one label.

    Example:
        class Commas(Linear):
            def features(self, texts):
                return [[text.count(","), len(text)] for text in texts]
    """

    classifier: Literal["lr", "svm"] = "lr"
    """The model: `lr` is logistic regression, and `svm` is a linear support vector machine."""
    C: PositiveFloat = 1.0
    """The inverse strength of regularization. Lower values can generalize better to other domains."""
    max_iter: PositiveInt = 1000
    """The maximum number of solver iterations."""
    balanced: bool = False
    """Whether to weight the classes equally, regardless of their row counts."""
    clip: PositiveFloat | None = None
    """Dense features are clipped to this many standard deviations from their training mean. By default they are not."""
    passage_words: PositiveInt | None = None
    """If set, a text is split into passages of at most this many words, and training uses one random passage of each
    row. A pretrained model then reads the entire text, and not only its start."""

    @abstractmethod
    def features(self, texts: Sequence[str]) -> Features:
        """Return a row of numbers for each text, as an array, a list of lists or a SciPy sparse matrix."""

    @property
    def uses_dev(self) -> bool:
        return False

    def fit(self, rows: Sequence[Row], dev: Sequence[Row]) -> None:
        rows = self.examples(rows)
        labels = get_class_labels(rows)
        features = self.features([row.text for row in rows])
        if not sparse.issparse(features):
            self._fit_standardized(np.asarray(features, float), labels)
        elif self.clip:
            raise UsageError(f"clip={self.clip} needs dense features, but this detector's are sparse")
        else:
            self.fit_features(sparse.csr_matrix(features), labels)

    def examples(self, rows: Sequence[Row]) -> Sequence[Row]:
        """Return the rows to fit on. Override this to augment them."""
        return crop_rows(rows, self.passage_words)

    def fit_features(self, features: Features, labels: IntArray) -> None:
        self.classes_ = np.unique(labels)
        scale = self._fit_margin_scale(features, labels) if self.classifier == "svm" else 1.0
        weights, bias = self._fit_weights(features, labels)
        self.weights_, self.bias_ = scale * weights, scale * bias

    def predict(self, texts: Sequence[str]) -> Scores:
        if self.passage_words:
            logits = np.array(
                [
                    _pool_passage_logits(passages)
                    for passages in map_passages(self._compute_logits, texts, self.passage_words)
                ]
            )
        else:
            logits = self._compute_logits(texts)
        probabilities = np.zeros((len(texts), len(self.track.classes)))
        probabilities[:, self.classes_] = softmax(logits, axis=1)
        return probabilities

    def held_out_scores(self, rows: Sequence[Row]) -> HeldOutScores:
        return refitted(self, rows)

    def _compute_logits(self, texts: Sequence[str]) -> FloatArray:
        """Return logits of shape (texts, training classes)."""
        return self._clip_features(self.features(texts)) @ self.weights_.T + self.bias_

    def _fit_standardized(self, features: FloatArray, labels: IntArray) -> None:
        mean, std = features.mean(axis=0), features.std(axis=0)
        std[std < _MIN_STD] = 1
        if self.clip:
            self.bounds_ = np.array([mean - self.clip * std, mean + self.clip * std])
        self.fit_features((self._clip_features(features) - mean) / std, labels)
        # Standardization is folded into the weights, so `predict` needs none.
        self.weights_ = self.weights_ / std
        self.bias_ = self.bias_ - self.weights_ @ mean

    def _clip_features(self, features: Features) -> Features:
        return np.clip(features, *self.bounds_) if self.clip else features

    def _build_estimator(self, features: Features) -> BaseEstimator:
        estimator = LinearSVC(C=self.C) if self.classifier == "svm" else LogisticRegression(alpha=1 / self.C)
        return estimator.set_params(max_iter=self.max_iter)

    def _fit_weights(self, features: Features, labels: IntArray) -> tuple[FloatArray, FloatArray]:
        """Return a row of weights and a bias for each class."""
        estimator = self._build_estimator(features)
        estimator.set_params(class_weight="balanced" if self.balanced else None, random_state=self.seed)
        estimator.fit(features, labels)
        if len(estimator.classes_) > 2:
            return estimator.coef_, estimator.intercept_
        return np.vstack([0 * estimator.coef_, estimator.coef_]), np.array([0, *estimator.intercept_])

    def _fit_margin_scale(self, features: Features, labels: IntArray) -> float:
        """Return the factor that calibrates an SVM's margins as logits, fitted on a held-out fifth of the rows."""
        order = np.random.default_rng(self.seed).permutation(len(labels))[:_MAX_SCALING_ROWS]
        test_indices, train_indices = np.split(order, [len(order) // 5])
        if len(test_indices) < _MIN_SCALING_ROWS or len(set(labels[train_indices])) < len(self.classes_):
            return 1.0
        weights, bias = self._fit_weights(features[train_indices], labels[train_indices])
        margins = features[test_indices] @ weights.T + bias
        true_columns = np.searchsorted(self.classes_, labels[test_indices])

        def compute_log_likelihood(scale: float) -> float:
            return float(log_softmax(scale * margins, axis=1)[np.arange(len(test_indices)), true_columns].sum())

        return max(_SCALES.tolist(), key=compute_log_likelihood)


def _pool_passage_logits(logits: FloatArray) -> FloatArray:
    """Return the mean of the passages' logits. With two classes, one machine passage can raise the result."""
    mean = logits.mean(axis=0)
    if len(mean) == 2:
        max_log_odds = np.max(logits[:, 1] - logits[:, 0])
        mean[1] = max(mean[1], mean[0] + max_log_odds - _MAX_POOLING_PENALTY * np.log(len(logits)))
    return mean
