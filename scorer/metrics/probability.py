"""The metrics of PAN's authorship verification tasks, which score the probability that a text is machine-written."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from scorer.metrics import intervals
from scorer.metrics.base import Metric, compute_confusion_differences
from scorer.metrics.confusion import HUMAN, MACHINE, ZERO_COUNTS, PerClassCounts
from scorer.metrics.inputs import UNANSWERED, MetricInputs
from scorer.metrics.intervals import Interval
lazy from scorer.metrics.array_inputs import ArrayMetricInputs, FloatArray


@dataclass(frozen=True)
class ProbabilityMetric(Metric):
    needs_probabilities: ClassVar[bool] = True

    @property
    def needs_scores(self) -> bool:
        return True

    def find_missing_input(self, inputs: MetricInputs) -> str | None:
        return super().find_missing_input(inputs) or (None if inputs.has_probabilities else "scores from 0 to 1")


@dataclass(frozen=True)
class BrierComplement(ProbabilityMetric):
    """One minus the mean squared difference between the probability and the gold label."""

    def compute(self, inputs: MetricInputs) -> float:
        return 1 - inputs.squared_errors.mean

    def compute_interval(self, inputs: MetricInputs) -> Interval:
        value = self.compute(inputs)
        relative_variance = intervals.compute_relative_variance(value, inputs.squared_errors.variance, len(inputs))
        return intervals.compute_wilson_interval(value, 1 / relative_variance)

    def compute_row_differences(self, system: ArrayMetricInputs, reference: ArrayMetricInputs) -> FloatArray:
        gold = system.gold_array
        return ((reference.score_array - gold) ** 2 - (system.score_array - gold) ** 2) / len(gold)


@dataclass(frozen=True)
class DecisionMetric(ProbabilityMetric):
    """A function of the confusion matrix of `MetricInputs.decisions`, in which a row may be unanswered."""

    formula: Callable[[PerClassCounts], float]

    def compute(self, inputs: MetricInputs) -> float:
        return self.formula(inputs.decisions.per_class)

    def compute_interval(self, inputs: MetricInputs) -> Interval:
        return intervals.compute_confusion_interval(self.formula, inputs.decisions.pair_counts, inputs.class_count)

    def compute_row_differences(self, system: ArrayMetricInputs, reference: ArrayMetricInputs) -> FloatArray:
        return compute_confusion_differences(self.formula, system.decisions, reference.decisions)


def compute_c_at_1(per_class: PerClassCounts) -> float:
    """Return accuracy, with each unanswered row credited at that accuracy (Peñas and Rodrigo, 2011)."""
    row_count = sum(counts.support for counts in per_class.values()) or 1
    accuracy = sum(per_class.get(label, ZERO_COUNTS).true_positives for label in (HUMAN, MACHINE)) / row_count
    return accuracy * (1 + per_class.get(UNANSWERED, ZERO_COUNTS).predicted_count / row_count)


def compute_f05u(per_class: PerClassCounts) -> float:
    """Return the F0.5 of the machine class, with unanswered rows as false negatives (Bevendorff et al., 2019)."""
    humans, machines, unanswered = (per_class.get(label, ZERO_COUNTS) for label in (HUMAN, MACHINE, UNANSWERED))
    false_negatives = humans.predicted_count - humans.true_positives + unanswered.predicted_count
    false_positives = machines.predicted_count - machines.true_positives
    numerator = 1.25 * machines.true_positives
    return numerator / (numerator + 0.25 * false_negatives + false_positives) if numerator else 0.0
