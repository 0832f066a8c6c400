"""The paired sign-flip test. Between equally good systems, each row's difference is as likely to have either sign."""

import math
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scorer.metrics.array_inputs import ArrayMetricInputs, FloatArray
from scorer.metrics.base import Metric
from scorer.metrics.inputs import MetricInputs
from scorer.metrics.intervals import SIGNIFICANCE_LEVEL, Interval, iter_binomial_cdf

FLOAT32_TOLERANCE = 1e-3
"""Single-precision sums that differ by less than this many standard errors count as equal."""
_RESAMPLE_COUNT = 19_999
_RESAMPLE_BATCH_SIZE = 1000
_MAX_POOL_COUNT = 2048


class PairedTestResult(NamedTuple):
    """The 95% interval of the first system's value minus the second's, and the two-sided p-value of no difference."""

    interval: Interval
    p_value: float


def run_paired_test(metric: Metric, first: MetricInputs, second: MetricInputs, seed: int = 0) -> PairedTestResult:
    """Compare the sum of the row differences with its distribution under random sign flips."""
    differences = metric.compute_row_differences(*map(ArrayMetricInputs.from_inputs, (first, second)))
    if not differences.any():
        return PairedTestResult((0.0, 0.0), 1.0)
    pools = pool_rows(differences, seed)
    pool_sizes = pool_rows(np.ones(len(differences)), seed)
    flipped_sums, flipped_sizes = sample_flipped_sums(np.array([pools, pool_sizes]), _RESAMPLE_COUNT, seed).astype(
        float
    )

    # The rows that kept their sign are a random half, and the means of such halves bound the mean (Hartigan, 1969).
    half_sums = (differences.sum() + flipped_sums) / 2
    half_sizes = (len(differences) + flipped_sizes) / 2
    estimates = len(differences) * half_sums[half_sizes > 0] / half_sizes[half_sizes > 0]
    # Rounding removes single-precision noise, which would make a bound of 0 look like a small lead.
    low, high = np.quantile(estimates, [SIGNIFICANCE_LEVEL / 2, 1 - SIGNIFICANCE_LEVEL / 2]).round(6) + 0.0
    return PairedTestResult((float(low), float(high)), _compute_p_value(differences, pools, flipped_sums))


def _compute_p_value(differences: FloatArray, pools: FloatArray, flipped_sums: FloatArray) -> float:
    wins, losses = differences[differences > 0], differences[differences < 0]
    if len(np.unique(np.concatenate([wins, -losses]))) == 1:
        # With differences of one size, this is McNemar's exact test.
        tail = next(islice(iter_binomial_cdf(len(wins) + len(losses), 0.5), min(len(wins), len(losses)), None))
        return min(2 * tail, 1.0)
    standard_error = float(np.linalg.norm(pools)) or 1.0
    statistic = abs(float(differences.sum())) / standard_error
    # Resampling cannot resolve a p-value below 1 / _RESAMPLE_COUNT, and Hoeffding's bound can.
    bound = 2 * math.exp(-(statistic**2) / 2)
    if bound < 1 / _RESAMPLE_COUNT:
        return bound
    extreme_count = int(np.count_nonzero(np.abs(flipped_sums) / standard_error >= statistic - FLOAT32_TOLERANCE))
    return (extreme_count + 1) / (_RESAMPLE_COUNT + 1)


def pool_rows(differences: FloatArray, seed: int) -> FloatArray:
    """Return `differences` summed into at most `_MAX_POOL_COUNT` random pools.

    Flipping pools is as valid as flipping rows and almost as powerful, and its cost does not grow with the row count.
    """
    if len(differences) <= _MAX_POOL_COUNT:
        return differences
    return np.bincount(_assign_pools(len(differences), seed), weights=differences).astype(np.float64)


@lru_cache(maxsize=1)
def _assign_pools(row_count: int, seed: int) -> NDArray[np.int64]:
    return np.random.default_rng(seed).permutation(row_count) % _MAX_POOL_COUNT


def sample_flipped_sums(differences: FloatArray, resample_count: int, seed: int) -> NDArray[np.float32]:
    """Return the sum of each row of `differences` under `resample_count` sets of random signs, the same for all."""
    rng = np.random.default_rng(seed)
    terms = differences.astype(np.float32)
    sums = []
    for start in range(0, resample_count, _RESAMPLE_BATCH_SIZE):
        batch_size = min(_RESAMPLE_BATCH_SIZE, resample_count - start)
        packed = rng.integers(256, size=(terms.shape[-1], math.ceil(batch_size / 8)), dtype=np.uint8)
        bits = np.unpackbits(packed, axis=1, count=batch_size).view(np.int8)
        sums.append(terms @ (2 * bits - 1).astype(np.float32))
    return np.concatenate(sums, axis=-1)
