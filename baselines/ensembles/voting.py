"""Voting and averaging, for ensemble detectors and for `baselines ensemble`. Arrays have a row for each member."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from scipy.special import expit

from baselines.core.decoding import build_step_scores, compute_log_odds, decode_label
from baselines.core.detector import FloatArray, IntArray, Row, Scores
from baselines.data.splits import split_validation_rows
from baselines.ensembles.base import BaseEnsemble
from scorer.text.normalization import count_words
from scorer.tracks.definitions import Track

_MIN_METRIC_VALUE = 1e-6  # A dev score or error of 0 would give a zero or infinite weight.
_VALIDATION_FRACTION = 0.1


def compute_member_weight(track: Track, metric_value: float) -> float:
    """Return a member's weight: its dev score, or the inverse of its dev error."""
    metric_value = max(metric_value, _MIN_METRIC_VALUE)
    return metric_value if track.higher_is_better else 1 / metric_value


def encode_one_hot(labels: IntArray, class_count: int) -> FloatArray:
    """Return one-hot rows, whose mean is each class's fraction of the vote."""
    return np.eye(class_count)[labels]


def compute_weighted_mean(member_scores: FloatArray, weights: Sequence[float]) -> FloatArray:
    return np.average(member_scores, axis=0, weights=weights)


def combine_boundaries(boundaries: IntArray, weights: Sequence[float], method: str) -> IntArray:
    """Return the weighted median for "vote", which equals a vote on each word, or else the weighted mean."""
    if method == "vote":
        return np.quantile(boundaries, 0.5, axis=0, weights=weights, method="inverted_cdf").astype(int)
    return np.rint(compute_weighted_mean(boundaries.astype(float), weights)).astype(int)


class VotingEnsemble(BaseEnsemble):
    """Trains every member on the same rows, and combines their predictions."""

    method: Literal["vote", "mean", "logit"] = "vote"
    """`vote` counts the members' labels, and `mean` averages their probabilities; for boundaries these are the median
    and the mean. `logit` averages the log odds of each class or word."""
    weighted: bool = True
    """Whether members are weighted by their scores on the dev rows or, without those, on a held-out tenth of the
    training rows. Otherwise the weights are equal."""

    @property
    def uses_dev(self) -> bool:
        return self.weighted or any(part.uses_dev for part in self.parts)

    def fit(self, rows: Sequence[Row], dev: Sequence[Row]) -> None:
        if self.weighted:
            rows, dev = split_validation_rows(rows, dev, self.track, _VALIDATION_FRACTION, self.seed)
        self.fit_members([rows] * len(self.members), dev)
        if self.weighted and dev:
            self.weights_ = [compute_member_weight(self.track, model.evaluate(dev)) for model in self.models]
        else:
            self.weights_ = [1.0] * len(self.models)

    def predict(self, texts: Sequence[str]) -> Scores:
        scores = [model.scores(texts) for model in self.models]
        if self.method == "logit":
            return [self._average_logits(np.array(text_scores)) for text_scores in zip(*scores, strict=True)]
        if self.track.is_boundary:
            boundaries = combine_boundaries(self._decode_labels(scores), self.weights_, self.method)
            return [
                build_step_scores(boundary, count_words(text)) for boundary, text in zip(boundaries, texts, strict=True)
            ]
        if self.method == "vote":
            return compute_weighted_mean(
                encode_one_hot(self._decode_labels(scores), len(self.track.classes)), self.weights_
            )
        return compute_weighted_mean(np.array(scores), self.weights_)

    def _decode_labels(self, scores: Sequence[Sequence[FloatArray]]) -> IntArray:
        rules = [model.detector.boundary_rule for model in self.models]
        return np.array(
            [[decode_label(self.track, row, rule) for row in rows] for rows, rule in zip(scores, rules, strict=True)]
        )

    def _average_logits(self, scores: FloatArray) -> FloatArray:
        probabilities = expit(compute_weighted_mean(compute_log_odds(scores), self.weights_))
        return probabilities if self.track.is_boundary else probabilities / probabilities.sum()
