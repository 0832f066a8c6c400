"""The decoder of models saved in formats 1 to 3: a gated mixture of two fitted experts."""

import numpy as np
from scipy.special import expit, softmax

from baselines.core.detector import FloatArray
from baselines.detectors.boundary.changepoint.features import (
    WordSignals,
    compute_contrast,
    compute_cut_features,
    compute_gate_features,
    compute_local_difference,
    compute_tag_features,
)
from baselines.detectors.boundary.changepoint.prior import compute_log_prior


def compute_legacy_posterior(
    signals: WordSignals, prior: FloatArray | None, experts: FloatArray, gate: FloatArray
) -> FloatArray:
    """Return the probability of each cut. `prior` is None in format 1, whose experts include the prior."""
    if prior is None:
        scores = experts @ _compute_format_1_features(signals).T
    else:
        scores = experts @ compute_cut_features(signals).T + compute_log_prior(prior, len(signals.tags))
    weight = expit(compute_gate_features(signals) @ gate)
    return np.array([weight, 1 - weight]) @ softmax(scores, axis=1)


def _compute_format_1_features(signals: WordSignals) -> FloatArray:
    fractions = np.arange(len(signals.tags)) / len(signals.tags)
    columns = [3 * fractions, 3 * fractions**2, 10 * np.maximum(fractions - 0.5, 0), fractions == 0]
    for series in (signals.typicality, signals.log_rank):
        columns += [compute_contrast(series), compute_local_difference(series, 12)]
    *step_features, suffix_sums = compute_tag_features(signals.tags)
    return np.column_stack([*columns, *step_features, signals.starts, suffix_sums])
