"""Metrics of the ROC curve. A higher score means machine, which is the positive class."""

import math
from bisect import bisect_left, bisect_right
from dataclasses import dataclass

from scorer.metrics import intervals
from scorer.metrics.base import Metric
from scorer.metrics.inputs import MetricInputs, SortedScores
from scorer.metrics.intervals import Interval
lazy from scorer.metrics.array_inputs import ArrayMetricInputs, FloatArray

# These were chosen by simulation, to keep the significance level on few rows. benchmarks/simulations.py checks them.
_MIN_FALSE_POSITIVES_FOR_SLOPE = 4
_SMALL_SAMPLE_WEIGHT = 2
_SMALL_SAMPLE_DECAY = 1.5


@dataclass(frozen=True)
class ScoreMetric(Metric):
    """A metric of how the scores order the two classes."""

    @property
    def needs_scores(self) -> bool:
        return True

    def find_missing_input(self, inputs: MetricInputs) -> str | None:
        missing_class = None if all(map(len, inputs.sorted_scores)) else "both classes, and the gold has only one class"
        return super().find_missing_input(inputs) or missing_class


@dataclass(frozen=True)
class Auroc(ScoreMetric):
    """The probability that a machine text scores higher than a human one. A tie counts as half."""

    def compute(self, inputs: MetricInputs) -> float:
        return inputs.machine_placements.mean

    def compute_interval(self, inputs: MetricInputs) -> Interval:
        """Return Wilson's interval for the effective sample size that DeLong's variance implies."""
        value = self.compute(inputs)
        human_count, machine_count = map(len, inputs.sorted_scores)
        human_variance = intervals.compute_relative_variance(value, inputs.human_placements.variance, human_count)
        machine_variance = intervals.compute_relative_variance(value, inputs.machine_placements.variance, machine_count)
        return intervals.compute_wilson_interval(value, 1 / (human_variance + machine_variance))

    def compute_row_differences(self, system: ArrayMetricInputs, reference: ArrayMetricInputs) -> FloatArray:
        human_count, machine_count = map(len, system.sorted_scores)
        class_sizes = system.is_machine * machine_count + ~system.is_machine * human_count
        differences = (system.row_placements - reference.row_placements) / class_sizes
        # Each class's terms sum to the total difference, so together they count it twice.
        return differences - differences.sum() / (2 * len(differences))


@dataclass(frozen=True)
class TprAtFpr(ScoreMetric):
    """The true positive rate at the lowest threshold whose false positive rate is at most `percent`."""

    percent: float

    def compute(self, inputs: MetricInputs) -> float:
        scores = inputs.sorted_scores
        return _compute_tpr(scores, self._count_false_positives(scores))

    def compute_threshold(self, inputs: MetricInputs) -> float:
        """Return the score above which a text is classified as machine."""
        scores = inputs.sorted_scores
        return _find_threshold(scores, self._count_false_positives(scores))

    def compute_interval(self, inputs: MetricInputs) -> Interval:
        """Combine the sampling error of the machine texts with that of the human texts, which set the threshold."""
        scores, value = inputs.sorted_scores, self.compute(inputs)
        min_count, max_count = self._compute_false_positive_range(scores)
        threshold_interval = _compute_tpr(scores, min_count), _compute_tpr(scores, max_count)
        rate_interval = intervals.compute_wilson_interval(value, len(scores.machines))
        return intervals.combine_intervals(value, [threshold_interval, rate_interval])

    def compute_row_differences(self, system: ArrayMetricInputs, reference: ArrayMetricInputs) -> FloatArray:
        return self._compute_contributions(system) - self._compute_contributions(reference)

    def _compute_contributions(self, inputs: ArrayMetricInputs) -> FloatArray:
        """Return each row's contribution: a machine text's as a true positive, a human text's through the threshold."""
        is_true_positive = inputs.is_machine & (inputs.score_array > self.compute_threshold(inputs))
        costs = self._compute_threshold_costs(inputs)
        return is_true_positive / len(inputs.sorted_scores.machines) - (costs - costs.mean())

    def _compute_threshold_costs(self, inputs: ArrayMetricInputs) -> FloatArray:
        """Return how much the TPR would rise without each human text, and 0 for machine texts."""
        scores = inputs.sorted_scores
        min_count, max_count = self._compute_false_positive_range(scores)
        min_count, max_count = max(min_count, 0), max(max_count, _MIN_FALSE_POSITIVES_FOR_SLOPE)
        low, high = _compute_tpr(scores, min_count), _compute_tpr(scores, max_count)
        costs = (inputs.score_array >= self.compute_threshold(inputs)) * (high - low) / (max_count - min_count)

        # If few human texts set the threshold, the number of machine texts that each outscores matters. Without this
        # term, equal systems differed significantly on most simulated boards. It decays with the false positive count.
        is_near = ~inputs.is_machine & (inputs.score_array >= _find_threshold(scores, max_count))
        outscored = high - inputs.compute_tpr_at(inputs.score_array[is_near]).clip(low, high)
        decay = (self._count_false_positives(scores) + 1) ** _SMALL_SAMPLE_DECAY
        costs[is_near] += _SMALL_SAMPLE_WEIGHT * outscored / decay
        return costs * ~inputs.is_machine

    def _count_false_positives(self, scores: SortedScores) -> int:
        return int(len(scores.humans) * self.percent // 100)

    def _compute_false_positive_range(self, scores: SortedScores) -> tuple[int, int]:
        """Return the two false positive counts whose thresholds enclose the population's threshold."""
        min_count, max_count = intervals.compute_binomial_range(len(scores.humans), self.percent / 100)
        return min_count - 1, max_count


def _find_threshold(scores: SortedScores, max_false_positives: int) -> float:
    """Return the lowest score that at most `max_false_positives` human texts exceed."""
    if max_false_positives < 0:
        return math.inf
    if max_false_positives >= len(scores.humans):
        return -math.inf
    return scores.humans[-1 - max_false_positives]


def _compute_tpr(scores: SortedScores, max_false_positives: int) -> float:
    false_negatives = bisect_right(scores.machines, _find_threshold(scores, max_false_positives))
    return (len(scores.machines) - false_negatives) / len(scores.machines)


def compute_roc_curve(scores: SortedScores) -> list[tuple[float, float]]:
    """Return (FPR, TPR) at each distinct score, from the highest down."""
    humans, machines = scores
    thresholds = [math.inf, *sorted({*humans, *machines}, reverse=True)]
    return [
        (1 - bisect_left(humans, threshold) / len(humans), 1 - bisect_left(machines, threshold) / len(machines))
        for threshold in thresholds
    ]
