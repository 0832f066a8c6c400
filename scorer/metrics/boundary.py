"""Metrics of the error in a predicted boundary, in words."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import ClassVar

from scorer.metrics import intervals
from scorer.metrics.base import Metric
from scorer.metrics.inputs import MetricInputs
from scorer.metrics.intervals import Interval
lazy from scorer.metrics.array_inputs import ArrayMetricInputs, FloatArray


@dataclass(frozen=True)
class MeanError(Metric):
    """The mean absolute error."""

    def compute(self, inputs: MetricInputs) -> float:
        return sum(distance * count for distance, count in inputs.distance_counts.items()) / len(inputs)

    def compute_interval(self, inputs: MetricInputs) -> Interval:
        return intervals.compute_mean_error_interval(inputs.distance_counts, inputs.max_gold_label)

    def compute_row_differences(self, system: ArrayMetricInputs, reference: ArrayMetricInputs) -> FloatArray:
        return (system.distances - reference.distances) / len(system)


@dataclass(frozen=True)
class MedianError(Metric):
    """The median absolute error."""

    def compute(self, inputs: MetricInputs) -> float:
        errors = sorted(inputs.distance_counts.elements())
        return (errors[(len(errors) - 1) // 2] + errors[len(errors) // 2]) / 2

    def compute_interval(self, inputs: MetricInputs) -> Interval:
        """Return the order statistics that enclose the median. With too few rows, they extend to the errors' bounds."""
        errors = sorted(inputs.distance_counts.elements())
        errors = [0, *errors, max(errors[-1], inputs.max_gold_label, 1)]
        low_rank, high_rank = intervals.compute_binomial_range(len(inputs), 0.5)
        return float(errors[low_rank]), float(errors[high_rank + 1])

    def compute_row_differences(self, system: ArrayMetricInputs, reference: ArrayMetricInputs) -> FloatArray:
        """Return a sign test's terms, by whether each error is above the midpoint of the two medians."""
        system_median, reference_median = self.compute(system), self.compute(reference)
        midpoint = (system_median + reference_median) / 2
        signs = (system.distances > midpoint).astype(float) - (reference.distances > midpoint)
        if not signs.sum():
            signs[:] = 0
            signs[0] = 1  # A single term is never significant.
        return signs * (system_median - reference_median) / signs.sum()


@dataclass(frozen=True)
class Bias(Metric):
    """The mean of the predicted boundary minus the gold one."""

    can_rank: ClassVar[bool] = False

    def compute(self, inputs: MetricInputs) -> float:
        return sum(count * (label - gold) for (gold, label), count in inputs.pair_counts.items()) / len(inputs)

    def compute_interval(self, inputs: MetricInputs) -> Interval:
        """Combine the intervals of the late and the early errors, since either can have a long tail."""
        margins = []
        for sign in (1, -1):
            errors = Counter[int]()
            for (gold, label), count in inputs.pair_counts.items():
                errors[max(sign * (label - gold), 0)] += count
            mean = sum(error * count for error, count in errors.items()) / len(inputs)
            low, high = intervals.compute_mean_error_interval(errors, inputs.max_gold_label)
            margins.append((mean - low, high - mean)[::sign])
        lower_margin, upper_margin = (math.hypot(*sides) for sides in zip(*margins, strict=True))
        return self.compute(inputs) - lower_margin, self.compute(inputs) + upper_margin

    def compute_row_differences(self, system: ArrayMetricInputs, reference: ArrayMetricInputs) -> FloatArray:
        return (system.label_array - reference.label_array) / len(system)
