"""A one-class model of human text, by Mahalanobis distance. It can flag generators unlike any in training."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from baselines.core.detector import Detector, FloatArray, PositiveInt, Proportion, Row, Scores, SequenceLength
from baselines.data.chunking import crop_rows, map_passages
from baselines.data.splits import build_domain_folds
from baselines.engine.hardware import Precision
from baselines.features.token_profile import (
    DEFAULT_LANGUAGE_MODEL,
    DEFAULT_MAX_LENGTH,
    extract_token_profiles,
    get_profile_columns,
)
from baselines.verdicts.held_out import HeldOutScores, refitted
from scorer.errors import InputError

_MIN_ROWS = 8
_STEEPNESS = 6  # A squared distance of twice the threshold has odds of 2**6 to 1.
_EPSILON = 1e-9
(_TOKEN_COUNT_COLUMN,) = get_profile_columns("token_count")
# The features that vary least between domains of human text.
_STABLE_COLUMNS = get_profile_columns(
    "top_token_excess", "log_repeat_rate", "excess_very_high_entropy", "excess_high_entropy"
)


class OutlierDetector(Detector):
    model: str = DEFAULT_LANGUAGE_MODEL
    """The frozen language model, as a hub id or a directory."""
    max_length: SequenceLength = DEFAULT_MAX_LENGTH
    """The maximum number of tokens that are read from each text or passage."""
    passage_words: PositiveInt | None = None
    """If set, a text is split into passages of at most this many words, and training uses one random passage of each
    row. Otherwise, a text is truncated to `max_length` tokens."""
    precision: Precision = "auto"
    """The floating-point format of inference. `auto` is the fastest one that the hardware supports."""
    false_alarms: Proportion = 0.03
    """The target false positive rate: the fraction of a held-out domain's human texts that get the label 1."""

    @property
    def uses_dev(self) -> bool:
        return False

    @property
    def frozen_settings(self) -> Sequence[str]:
        return ["model"]

    def fit(self, rows: Sequence[Row], dev: Sequence[Row]) -> None:
        humans = crop_rows([row for row in rows if row.label == 0 and row.text], self.passage_words)
        if len(humans) < _MIN_ROWS:
            raise InputError(f"the outlier detector needs at least {_MIN_ROWS} human rows, got {len(humans)}")
        profiles = self._extract_profiles([row.text for row in humans])
        folds = [is_held_out for is_held_out in build_domain_folds(humans) if (~is_held_out).sum() >= _MIN_ROWS]
        fold_distances = [
            _compute_distances(profiles[is_held_out], *_fit_gaussian(profiles[~is_held_out])) for is_held_out in folds
        ]
        self.centre_, self.inverse_ = _fit_gaussian(profiles)
        distances = (
            np.concatenate(fold_distances)
            if len(fold_distances) > 1
            else _compute_distances(profiles, self.centre_, self.inverse_)
        )
        self.threshold_ = float(np.quantile(distances, 1 - self.false_alarms))

    def predict(self, texts: Sequence[str]) -> Scores:
        if self.passage_words:
            profiles = np.array(
                [
                    _merge_profiles(passages)
                    for passages in map_passages(self._extract_profiles, texts, self.passage_words)
                ]
            )
        else:
            profiles = self._extract_profiles(texts)
        distances = _compute_distances(profiles, self.centre_, self.inverse_)
        log_odds = _STEEPNESS * np.log(distances / self.threshold_)
        return expit(np.column_stack([-log_odds, log_odds]))

    def held_out_scores(self, rows: Sequence[Row]) -> HeldOutScores:
        return refitted(self, rows)

    def _extract_profiles(self, texts: Sequence[str]) -> FloatArray:
        return extract_token_profiles(texts, self.model, self.max_length, self.precision)


def _merge_profiles(profiles: FloatArray) -> FloatArray:
    """Return a text's profile from the profiles of its passages."""
    merged = profiles.mean(axis=0)
    # The variance between writers does not shrink with length, so the effective token count grows sublinearly.
    merged[_TOKEN_COUNT_COLUMN] *= np.sqrt(len(profiles))
    return merged


def _fit_gaussian(profiles: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the mean and the inverse covariance of the stable features."""
    mean = np.average(profiles[:, _STABLE_COLUMNS], axis=0, weights=profiles[:, _TOKEN_COUNT_COLUMN] + _EPSILON)
    return mean, np.linalg.pinv(np.cov(_compute_deviations(profiles, mean), rowvar=False), hermitian=True)


def _compute_distances(profiles: FloatArray, mean: FloatArray, inverse: FloatArray) -> FloatArray:
    deviations = _compute_deviations(profiles, mean)
    return np.einsum("ij,jk,ik->i", deviations, inverse, deviations).clip(_EPSILON)


def _compute_deviations(profiles: FloatArray, mean: FloatArray) -> FloatArray:
    """Return the deviations from `mean`, scaled by the square root of the token count to equalize their variance."""
    return (profiles[:, _STABLE_COLUMNS] - mean) * np.sqrt(profiles[:, [_TOKEN_COUNT_COLUMN]])
