"""The prior distribution of the boundary, estimated from the training rows."""

from collections.abc import Sequence

import numpy as np

from baselines.core.detector import FloatArray, Row
from scorer.text.normalization import count_words

# Saved models hold their densities at these points.
_FRACTIONS = np.linspace(0, 1, 101)
_LOG_POSITIONS = np.linspace(2, 12, 101)
_POSITION_OFFSET = 10  # Added before the logarithm, so that words 0 and 1 count as near each other.

_FRACTION_BANDWIDTH = 0.06
_LOG_POSITION_BANDWIDTH = 0.3
_UNIFORM_WEIGHT = 0.03  # Lets strong evidence select a cut where training had no boundary.
# A corpus may cut at a fraction of each text or after a number of words, and may differ from the training file.
_POSITION_WEIGHT = 0.3


def fit_prior(rows: Sequence[Row]) -> FloatArray:
    """Return two densities of the boundary: as a fraction of its text, and as the logarithm of its word index."""
    boundaries = np.array([row.label for row in rows])
    fractions = boundaries / np.array([count_words(row.text) for row in rows])
    mirrored = np.concatenate([fractions, -fractions])  # Reflection keeps the density near 0 inside the text.
    log_positions = np.log(boundaries.clip(0) + _POSITION_OFFSET)
    return np.array(
        [
            _estimate_density(mirrored, _FRACTIONS, _FRACTION_BANDWIDTH),
            _estimate_density(log_positions, _LOG_POSITIONS, _LOG_POSITION_BANDWIDTH),
        ]
    )


def compute_priors(prior: FloatArray, word_count: int) -> tuple[FloatArray, FloatArray]:
    """Return the probability of each cut in a text of `word_count` words, under each of the two densities."""
    fraction_density, position_density = prior
    cuts = np.arange(word_count)
    positions = cuts + _POSITION_OFFSET
    by_fraction = np.interp((cuts + 0.5) / word_count, _FRACTIONS, fraction_density)
    by_position = np.interp(np.log(positions), _LOG_POSITIONS, position_density) / positions
    return _normalize_weights(by_fraction), _normalize_weights(by_position)


def compute_log_prior(prior: FloatArray, word_count: int) -> FloatArray:
    """Return the weighted mean of the two log-priors of each cut."""
    by_fraction, by_position = compute_priors(prior, word_count)
    return (1 - _POSITION_WEIGHT) * np.log(by_fraction) + _POSITION_WEIGHT * np.log(by_position)


def _estimate_density(samples: FloatArray, points: FloatArray, bandwidth: float) -> FloatArray:
    distances = (points[:, None] - samples) / bandwidth
    return np.exp(-(distances**2) / 2).mean(axis=1) + np.finfo(float).tiny


def _normalize_weights(weights: FloatArray) -> FloatArray:
    return (1 - _UNIFORM_WEIGHT) * weights / weights.sum() + _UNIFORM_WEIGHT / len(weights)
