"""The `Metric` interface, and the metrics of predicted classes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from enum import Enum, Flag, auto
from typing import ClassVar

from scorer.metrics import intervals
from scorer.metrics.confusion import PerClassCounts, add_rows, count_per_class
from scorer.metrics.inputs import MetricInputs
from scorer.metrics.intervals import Interval
lazy from scorer.metrics.array_inputs import ArrayMetricInputs, FloatArray


class MetricUnit(Enum):
    """A rate runs from 0 to 1 and is shown as a percentage. Words are a distance in a text."""

    RATE = "%"
    WORDS = "words"
    NONE = ""

    def format_number(self, value: float) -> str:
        """Return `value` without its unit, for a table that has the unit in its heading."""
        if self is MetricUnit.NONE:
            return f"{value:.4f}"
        return f"{100 * value if self is MetricUnit.RATE else value:.2f}"

    def format(self, value: float) -> str:
        return self.format_number(value) + ("%" if self is MetricUnit.RATE else "")


class TaskType(Flag):
    BINARY = auto()
    MULTICLASS = auto()
    BOUNDARY = auto()
    CLASSES = BINARY | MULTICLASS

    @classmethod
    def from_class_count(cls, class_count: int) -> TaskType:
        return {0: cls.BOUNDARY, 2: cls.BINARY}.get(class_count, cls.MULTICLASS)


@dataclass(frozen=True)
class Metric(ABC):
    """A metric with its confidence interval and paired test. `name` is its key in JSON and in competition.toml."""

    name: str
    title: str
    tasks: TaskType
    _: KW_ONLY
    unit: MetricUnit = MetricUnit.RATE
    higher_is_better: bool = True
    needs_probabilities: ClassVar[bool] = False
    """Whether the scores must be from 0 to 1."""
    can_rank: ClassVar[bool] = True
    """Whether the highest or the lowest value is the best. Otherwise, the value nearest to 0 is."""

    @property
    def needs_scores(self) -> bool:
        """Whether the metric is computed from scores, as opposed to labels."""
        return False

    @abstractmethod
    def compute(self, inputs: MetricInputs) -> float:
        """Return the value for `inputs`, which must pass `can_compute`."""

    @abstractmethod
    def compute_interval(self, inputs: MetricInputs) -> Interval:
        """Return a 95% confidence interval for the value on other texts of the same distribution."""

    @abstractmethod
    def compute_row_differences(self, system: ArrayMetricInputs, reference: ArrayMetricInputs) -> FloatArray:
        """Return independent terms, usually one per row, that sum to `system`'s value minus `reference`'s.

        Paired tests flip the signs of these terms.
        """

    def supports(self, class_count: int) -> bool:
        """Return whether the metric applies to a track with `class_count` classes, where 0 means word indices."""
        return TaskType.from_class_count(class_count) in self.tasks

    def can_compute(self, inputs: MetricInputs) -> bool:
        return self.supports(inputs.class_count) and len(inputs) > 0 and self.find_missing_input(inputs) is None

    def find_missing_input(self, inputs: MetricInputs) -> str | None:
        """Return what the metric needs and `inputs` lack, for a message, or None."""
        if self.needs_scores:
            return 'a "score" for every row' if inputs.scores is None else None
        return "labels, not scores alone" if inputs.labels is None else None

    def find_best(self, values: Iterable[float]) -> float:
        if not self.can_rank:
            return min(values, key=abs)
        return max(values) if self.higher_is_better else min(values)

    def format(self, value: float) -> str:
        return self.unit.format(value)

    def format_interval(self, interval: Sequence[float]) -> str:
        return " to ".join(map(self.format, interval))


@dataclass(frozen=True)
class HitRate(Metric):
    """The fraction of rows whose label is at most `tolerance` from the gold label."""

    tolerance: int = 0

    def compute(self, inputs: MetricInputs) -> float:
        hit_count = sum(count for distance, count in inputs.distance_counts.items() if distance <= self.tolerance)
        return hit_count / len(inputs)

    def compute_interval(self, inputs: MetricInputs) -> Interval:
        return intervals.compute_wilson_interval(self.compute(inputs), len(inputs))

    def compute_row_differences(self, system: ArrayMetricInputs, reference: ArrayMetricInputs) -> FloatArray:
        system_hits, reference_hits = (inputs.distances <= self.tolerance for inputs in (system, reference))
        return (system_hits.astype(float) - reference_hits) / len(system)


@dataclass(frozen=True)
class ConfusionMetric(Metric):
    """A rate that is a smooth function of the confusion matrix."""

    formula: Callable[[PerClassCounts], float]

    def compute(self, inputs: MetricInputs) -> float:
        return self.formula(inputs.per_class)

    def compute_interval(self, inputs: MetricInputs) -> Interval:
        return intervals.compute_confusion_interval(self.formula, inputs.pair_counts, inputs.class_count)

    def compute_row_differences(self, system: ArrayMetricInputs, reference: ArrayMetricInputs) -> FloatArray:
        return compute_confusion_differences(self.formula, system, reference)


def compute_confusion_differences(
    formula: Callable[[PerClassCounts], float], system: ArrayMetricInputs, reference: ArrayMetricInputs
) -> FloatArray:
    """Return each row's contribution to the difference in `formula` between two systems."""
    # The gradient is taken at the pooled counts of both systems, so that it favours neither.
    pooled_pairs = system.pair_counts + reference.pair_counts
    per_class = count_per_class(pooled_pairs)
    gradient = {pair: 2 * (formula(add_rows(per_class, pair, 1)) - formula(per_class)) for pair in pooled_pairs}
    differences = system.map_pairs(gradient) - reference.map_pairs(gradient)
    # The residual of this linearization is distributed over the rows where the systems differ.
    residual = formula(system.per_class) - formula(reference.per_class) - differences.sum()
    weights = abs(differences) if differences.any() else (system.label_array != reference.label_array).astype(float)
    return differences + residual * weights / (weights.sum() or 1)


@dataclass(frozen=True)
class ConditionalRate(ConfusionMetric):
    """A fraction of the rows that `count_rows` counts, as recall is of the machine texts."""

    count_rows: Callable[[PerClassCounts], float]
    required_rows: str | None = None
    """Those rows' description, if the rate is undefined without any. Otherwise it is then 0, as in scikit-learn."""

    def find_missing_input(self, inputs: MetricInputs) -> str | None:
        return super().find_missing_input(inputs) or (None if self.count_rows(inputs.per_class) else self.required_rows)

    def compute_interval(self, inputs: MetricInputs) -> Interval:
        row_count = self.count_rows(inputs.per_class)
        return intervals.compute_wilson_interval(self.compute(inputs), row_count) if row_count else (0.0, 1.0)
