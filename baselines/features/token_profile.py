"""Summary features of a text's token statistics, which depend little on its topic or length.

A token's *excess* is its log-probability minus the expected log-probability at its position. It is near zero for
human text in any domain, and a generator's sampling method shifts it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from baselines.core.detector import BoolArray, FloatArray, IntArray
from baselines.engine.frozen import load_frozen_tokenizer
from baselines.engine.hardware import Precision
from baselines.features.token_statistics import extract_token_statistics

# Shared by all detectors that use profiles, so that they share the cached token statistics.
DEFAULT_LANGUAGE_MODEL = "HuggingFaceTB/SmolLM2-135M"
DEFAULT_MAX_LENGTH = 192

_ENTROPY_BIN_EDGES = [1.5, 3, 4.5]  # In nats: between low, medium, high and very high entropy.
_REPEAT_WINDOW_TOKENS = 48
_WARMUP_TOKENS = 32  # The first tokens have little context to repeat, so they get less weight.
_REPEAT_SMOOTHING = 0.05  # Keeps the logarithm finite.
_SHRINKAGE_TOKENS = 3  # Pseudo-counts that shrink a mean over few tokens towards zero.
_VARIANCE_SMOOTHING = 0.1


class TokenProfileFeatures(NamedTuple):
    """Saved models depend on the order of the fields."""

    token_count: float
    top_token_excess: float
    log_repeat_rate: float
    excess_very_high_entropy: float
    excess_high_entropy: float
    excess_medium_entropy: float
    excess_low_entropy: float
    excess_of_repeated_tokens: float
    excess_of_new_tokens: float
    standardized_excess: float
    mean_log_rank: float
    mean_variance: float
    fraction_beyond_top_1: float
    fraction_beyond_top_10: float
    fraction_beyond_top_100: float
    fraction_beyond_top_1000: float
    mean_likelihood: float
    std_likelihood: float
    mean_entropy: float
    std_entropy: float
    mean_excess: float
    std_excess: float
    drift_likelihood: float
    drift_entropy: float


def get_profile_columns(*names: str) -> list[int]:
    """Return the column indices of these `TokenProfileFeatures` fields."""
    return [TokenProfileFeatures._fields.index(name) for name in names]


def extract_token_profiles(texts: Sequence[str], name: str, max_length: int, precision: Precision) -> FloatArray:
    statistics = extract_token_statistics(texts, name, max_length, precision)
    ids = load_frozen_tokenizer(name).encode_texts(texts, max_length)
    return np.array(list(map(compute_token_profile, statistics, ids, strict=True)))


def compute_token_profile(statistics: FloatArray, ids: IntArray) -> TokenProfileFeatures:
    if not len(ids):
        return TokenProfileFeatures(*[0.0] * len(TokenProfileFeatures._fields))
    likelihood, top_likelihood, rank, entropy, variance = statistics.T.astype(float)
    excess = likelihood + entropy
    repeat_distances = _compute_repeat_distances(ids)
    low, medium, high, very_high = (np.digitize(entropy, _ENTROPY_BIN_EDGES) == index for index in range(4))
    repeat_rate = np.average(
        repeat_distances <= _REPEAT_WINDOW_TOKENS, weights=np.arange(1, len(ids) + 1).clip(max=_WARMUP_TOKENS)
    )

    def average_excess(mask: BoolArray) -> float:
        return float(excess[mask].sum() / (mask.sum() + _SHRINKAGE_TOKENS))

    return TokenProfileFeatures(
        token_count=len(ids),
        top_token_excess=np.mean((rank == 0) - np.exp(top_likelihood)),
        log_repeat_rate=np.log(repeat_rate + _REPEAT_SMOOTHING),
        excess_very_high_entropy=average_excess(very_high),
        excess_high_entropy=average_excess(high),
        excess_medium_entropy=average_excess(medium),
        excess_low_entropy=average_excess(low),
        excess_of_repeated_tokens=average_excess(np.isfinite(repeat_distances)),
        excess_of_new_tokens=average_excess(np.isinf(repeat_distances)),
        standardized_excess=np.mean(excess / np.sqrt(variance.clip(0) + _VARIANCE_SMOOTHING)),
        mean_log_rank=np.log1p(rank).mean(),
        mean_variance=variance.mean(),
        fraction_beyond_top_1=np.mean(rank >= 1),
        fraction_beyond_top_10=np.mean(rank >= 10),
        fraction_beyond_top_100=np.mean(rank >= 100),
        fraction_beyond_top_1000=np.mean(rank >= 1000),
        mean_likelihood=likelihood.mean(),
        std_likelihood=likelihood.std(),
        mean_entropy=entropy.mean(),
        std_entropy=entropy.std(),
        mean_excess=excess.mean(),
        std_excess=excess.std(),
        drift_likelihood=_compute_drift(likelihood),
        drift_entropy=_compute_drift(entropy),
    )


def _compute_drift(values: FloatArray) -> float:
    """Return the mean of the second half minus the mean of the first half."""
    half = len(values) // 2
    return float(values[half:].mean() - values[:half].mean()) if half else 0.0


def _compute_repeat_distances(ids: IntArray) -> FloatArray:
    """Return each token's distance to its previous occurrence, or infinity."""
    order = np.argsort(ids, kind="stable")
    is_repeat = np.diff(ids[order]) == 0
    repeat_distances = np.full(len(ids), np.inf)
    repeat_distances[order[1:]] = np.where(is_repeat, np.diff(order), np.inf)
    return repeat_distances
