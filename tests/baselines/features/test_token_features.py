"""Features of a language model's token statistics, against precomputed values."""

import numpy as np
import pytest

pytest.importorskip("torch")

from baselines.detectors.classification.frozen import count_gltr_bins
from baselines.features.contrast import compute_contrast_features
from baselines.features.token_profile import compute_token_profile


def test_token_profile():
    # Log-probability, top log-probability, rank, entropy, variance.
    statistics = np.array([[-1, -1, 0, 5, 0.9], [-3, -2, 4, 4, 0.9], [-1, -1, 0, 1, 0.9]])
    profile = compute_token_profile(statistics, np.array([7, 8, 7]))
    assert profile.token_count == 3
    assert profile.top_token_excess == pytest.approx((2 - 2 * np.exp(-1) - np.exp(-2)) / 3)
    assert profile.log_repeat_rate == pytest.approx(np.log(3 / 6 + 0.05))
    assert (profile.excess_very_high_entropy, profile.excess_high_entropy, profile.excess_low_entropy) == (1, 1 / 4, 0)
    assert (profile.excess_of_repeated_tokens, profile.excess_of_new_tokens) == (0, 1)
    assert (profile.drift_likelihood, profile.drift_entropy) == (-1, -2.5)


def test_contrast_clips_each_token():
    base = np.array([[-2, 0, 0, 3, 0], [-4, 0, 0, 3, 0]])
    tuned = np.array([[-1.9, 0, 0, 1, 0], [-9, 0, 0, 3.1, 0]])
    assert compute_contrast_features(base, tuned) == pytest.approx(((0.1 - 0.3) / 2, (0.5 - 0.1) / 2, 5.1 / 2, -3))
    assert compute_contrast_features(base[:0], tuned[:0]) == (0, 0, 0, 0)


def test_gltr_bins_tokens_by_rank_and_probability_ratio():
    ranks = [0, 9, 10, 99, 100, 999, 1000, 0]
    ratios = [1, 0.95, 0.55, 0.51, 0.15, 0.09, 0.001, 1]
    top = np.log(0.4)
    statistics = np.array([[top + np.log(ratio), top, rank, 0, 0] for ratio, rank in zip(ratios, ranks, strict=True)])
    assert count_gltr_bins(statistics).tolist() == [3, 2, 2, 1] + [2, 1, 0, 0, 0, 2, 0, 0, 0, 3]
