"""The model confidence set of Hansen, Lunde and Nason (2011), with sign flips in place of their bootstrap.

The system that most clearly trails another is eliminated, if so large a deficit is rare among that many equal systems.
The test is then repeated on the rest. No leader is chosen beforehand, so the test accounts for the winner's curse.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from scorer.metrics.array_inputs import ArrayMetricInputs, FloatArray
from scorer.metrics.base import Metric
from scorer.metrics.inputs import MetricInputs
from scorer.metrics.significance import FLOAT32_TOLERANCE, pool_rows, sample_flipped_sums

_RESAMPLE_COUNT = 4_999
_FLOAT64_TOLERANCE = 1e-12


def compare_with_best(metric: Metric, systems: Sequence[MetricInputs], seed: int = 0) -> list[float]:
    """Return each system's p-value for the hypothesis that no other is better. All must have the same gold rows.

    The p-values are corrected: the probability that any truly best system gets one below a level is at most that
    level. The leader's is 1, as are all those of a metric that cannot rank. None is below 1 / 5,000.
    """
    return compare_means_with_best(metric, [[system] for system in systems], seed)


def compare_means_with_best(metric: Metric, systems: Sequence[Sequence[MetricInputs]], seed: int = 0) -> list[float]:
    """As `compare_with_best`, for each system's mean over its runs. The variance between runs is not included."""
    if len(systems) < 2 or not metric.can_rank:
        return [1.0] * len(systems)
    arrays = [list(map(ArrayMetricInputs.from_inputs, runs)) for runs in systems]
    differences = _compute_pooled_differences(metric, arrays, seed)
    scales = _compute_inverse_standard_errors(differences)
    totals = differences.sum(axis=1)
    # statistics[i, j] is the number of standard errors by which system i trails system j.
    statistics = (totals[np.newaxis, :] - totals[:, np.newaxis]) * scales
    order, deficits = _compute_elimination_order(statistics)
    step_p_values = _compute_step_p_values(differences[order], scales[np.ix_(order, order)], deficits, seed)
    p_values = np.empty(len(systems))
    # A system can be eliminated only if all before it were.
    p_values[order] = np.maximum.accumulate(step_p_values)
    return p_values.tolist()


def _compute_pooled_differences(metric: Metric, systems: list[list[ArrayMetricInputs]], seed: int) -> FloatArray:
    """Return, for each system, each pool's contribution to its difference from the leader. Higher is better."""
    sign = 1 if metric.higher_is_better else -1
    leader = max((run for runs in systems for run in runs), key=lambda run: sign * metric.compute(run))
    means = (np.mean([metric.compute_row_differences(run, leader) for run in runs], axis=0) for runs in systems)
    return sign * np.array([pool_rows(differences, seed) for differences in means])


def _compute_inverse_standard_errors(differences: FloatArray) -> FloatArray:
    """Return, for each pair of systems, 1 over the standard error of their difference, or 0 if they never differ."""
    products = differences @ differences.T
    squares = np.add.outer(products.diagonal(), products.diagonal())
    variances = squares - 2 * products
    are_distinct = variances > _FLOAT64_TOLERANCE * squares
    return are_distinct / np.sqrt(np.where(are_distinct, variances, 1))


def _compute_elimination_order(statistics: FloatArray) -> tuple[list[int], list[float]]:
    """Return the systems, worst first, and each one's largest deficit against those after it."""
    remaining = np.arange(len(statistics))
    rivals = statistics.argmax(axis=1)  # For each system, the remaining one that it trails most clearly.
    order, deficits = [], []
    while len(remaining):
        worst = remaining[statistics[remaining, rivals[remaining]].argmax()]
        order.append(int(worst))
        deficits.append(float(statistics[worst, rivals[worst]]))
        remaining = remaining[remaining != worst]
        for system in remaining[rivals[remaining] == worst]:
            rivals[system] = remaining[statistics[system, remaining].argmax()]
    return order, deficits


def _compute_step_p_values(
    differences: FloatArray, scales: FloatArray, deficits: list[float], seed: int
) -> list[float]:
    """Return, for each system, how often sign flips give a statistic as large as its deficit, from it onwards."""
    totals = sample_flipped_sums(differences, _RESAMPLE_COUNT, seed)
    max_statistics: NDArray[np.float32] = np.zeros(_RESAMPLE_COUNT, np.float32)
    p_values = [1.0]
    # From the best backwards, so that each step adds only the pairs of one more system.
    for system in reversed(range(len(differences) - 1)):
        better = slice(system + 1, None)
        statistics = np.abs(totals[better] - totals[system]) * scales[system, better, np.newaxis].astype(np.float32)
        max_statistics = np.maximum(max_statistics, statistics.max(axis=0))
        extreme_count = np.count_nonzero(max_statistics >= deficits[system] - FLOAT32_TOLERANCE)
        p_values.append((extreme_count + 1) / (_RESAMPLE_COUNT + 1))
    return p_values[::-1]
