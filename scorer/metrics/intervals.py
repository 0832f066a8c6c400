"""95% confidence intervals from counts. docs/statistics.md gives the coverage of each."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import product

from scorer.metrics.confusion import LabelPair, PairCounts, PerClassCounts, add_rows, count_per_class

Interval = tuple[float, float]
SIGNIFICANCE_LEVEL = 0.05
_TAIL_PROBABILITY = SIGNIFICANCE_LEVEL / 2
_Z = 1.959963984540054  # A standard normal variable exceeds this with _TAIL_PROBABILITY.

# These were chosen by simulation, to keep the coverage on small samples. benchmarks/simulations.py checks them.
_UNSEEN_ERROR_RATIO = 2.5
_SMALL_SAMPLE_ROWS = 150
_PRIOR_ERROR_COUNT = 0.5
# From this row count on, a class of one text in 200 occurs in 95% of samples.
_MIN_ROWS_FOR_ALL_CLASSES = 600


def compute_wilson_interval(rate: float, trials: float) -> Interval:
    """Return Wilson's interval for a success `rate` in independent `trials`."""
    centre = rate + _Z**2 / (2 * trials)
    margin = _Z * math.sqrt(rate * (1 - rate) / trials + _Z**2 / (4 * trials**2))
    scale = 1 + _Z**2 / trials
    low = (centre - margin) / scale if rate > 0 else 0.0
    high = (centre + margin) / scale if rate < 1 else 1.0
    return low, high


def compute_relative_variance(mean: float, variance: float, row_count: int) -> float:
    """Return the variance of a mean of `row_count` values from 0 to 1, relative to that of one Bernoulli trial.

    Values that are nearly all at one end underestimate their `variance`, so it is shrunk towards the Bernoulli's.
    """
    error_count = row_count * min(mean, 1 - mean)
    observed = variance / (mean * (1 - mean)) if error_count else 0.0
    return (error_count * observed + _PRIOR_ERROR_COUNT) / (error_count + _PRIOR_ERROR_COUNT) / row_count


def compute_mean_error_interval(error_counts: Counter[int], max_gold_label: int) -> Interval:
    """Return a gamma interval for the mean of skewed errors, after Fay and Feuer (1997).

    The upper end allows for one more row with an error that the sample lacks. That error exceeds every observed one,
    by more in a small sample, and is at least `max_gold_label`: the error of predicting 0 for that row.
    """
    row_count = error_counts.total()
    mean = sum(error * count for error, count in error_counts.items()) / row_count
    squared_deviations = sum(count * (error - mean) ** 2 for error, count in error_counts.items())
    variance = squared_deviations / (row_count * (row_count - 1)) if row_count > 1 else mean**2
    excess = (_UNSEEN_ERROR_RATIO - 1) * math.sqrt(min(_SMALL_SAMPLE_ROWS / row_count, 1))
    unseen_error = max((1 + excess) * max(*error_counts, 1), max_gold_label)
    shift = (unseen_error - mean) / row_count
    return _compute_gamma_quantile(mean, variance, -_Z), _compute_gamma_quantile(mean + shift, variance + shift**2, _Z)


def _compute_gamma_quantile(mean: float, variance: float, z: float) -> float:
    """Return the quantile at the normal deviate `z`, by Wilson and Hilferty's cube root approximation."""
    if not mean:
        return 0.0
    root_variance = variance / (9 * mean**2)
    root = 1 - root_variance + z * math.sqrt(root_variance)
    return mean * max(root, 0.0) ** 3


def compute_confusion_interval(
    formula: Callable[[PerClassCounts], float], pair_counts: PairCounts, class_count: int
) -> Interval:
    """Return an interval for a rate that is a function of the confusion matrix.

    Each cell in turn moves to the ends of the interval for its count, and the effects are combined. Empty cells move
    too, so a rare class with no observed error still contributes uncertainty.
    """
    per_class = count_per_class(pair_counts)
    value = formula(per_class)

    def compute_effect(pair: LabelPair, row_count: float) -> float:
        return formula(add_rows(per_class, pair, row_count)) - value

    effects = []
    for pair in product(per_class, per_class):
        count, is_correct = pair_counts[pair], pair[0] == pair[1]
        # The error cells of one class divide one pseudocount among them.
        decrease, increase = _compute_count_margins(count, 1 if is_correct else 1 / (len(per_class) - 1))
        if is_correct or not count:
            effects.append((compute_effect(pair, -decrease), compute_effect(pair, increase)))
        else:
            # Many cells of one or two errors vary together by more than any one of them can decrease.
            decrease = _Z * math.sqrt(count)
            removed = min(decrease, count)
            effects.append((compute_effect(pair, -removed) * decrease / removed, compute_effect(pair, increase)))
    observed, absent_classes = next(iter(per_class)), sorted(set(range(class_count)) - set(per_class))
    if len(per_class) == 1 and absent_classes:  # The matrix has no error cell to move.
        effects.append((0, compute_effect((observed, absent_classes[0]), _compute_count_margins(0, 1)[1])))
    if pair_counts.total() < _MIN_ROWS_FOR_ALL_CLASSES:
        for absent in absent_classes:
            effects.append((compute_effect((absent, observed), 1), compute_effect((absent, absent), 1)))
    return combine_intervals(value, [(value + min(*changes, 0), value + max(*changes, 0)) for changes in effects])


def _compute_count_margins(count: int, pseudocount: float) -> tuple[float, float]:
    """Return how far below and above `count` its mean may be. A `pseudocount` of 1 gives the Poisson score interval."""
    shift = pseudocount * _Z**2 / 2
    margin = math.sqrt(count * _Z**2 + shift**2)
    return (margin - shift if count else 0.0), margin + shift


def combine_intervals(rate: float, intervals: Sequence[Interval]) -> Interval:
    """Combine the intervals of independent sources of error, by adding margins in squares (Zou and Donner, 2008)."""
    lower_margin = math.hypot(*(rate - low for low, _ in intervals))
    upper_margin = math.hypot(*(high - rate for _, high in intervals))
    return max(rate - lower_margin, 0.0), min(rate + upper_margin, 1.0)


def compute_binomial_range(trials: int, rate: float) -> tuple[int, int]:
    """Return the minimum and maximum success counts that are not in the outer 2.5% on either side."""
    min_successes = 0
    for successes, probability in enumerate(iter_binomial_cdf(trials, rate)):
        if probability <= _TAIL_PROBABILITY:
            min_successes = successes + 1
        if probability >= 1 - _TAIL_PROBABILITY:
            return min_successes, successes
    return min_successes, trials


def iter_binomial_cdf(trials: int, rate: float) -> Iterator[float]:
    """Yield the probability of at most 0, 1, ... `trials` successes."""
    log_probability = trials * math.log1p(-rate)
    total = 0.0
    for successes in range(trials):
        total += math.exp(log_probability)
        yield total
        log_probability += math.log((trials - successes) / (successes + 1) * rate / (1 - rate))
    yield 1.0
