"""Confusion counts, and the formulas that are computed from them."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

HUMAN, MACHINE = 0, 1

LabelPair = tuple[int, int]
"""A gold label and a predicted label."""
PairCounts = Counter[LabelPair]


class ClassCounts(NamedTuple):
    """The gold, predicted and correctly predicted row counts of one class. A rate that would divide by 0 is 0."""

    support: float = 0
    predicted_count: float = 0
    true_positives: float = 0

    @property
    def precision(self) -> float:
        return self.true_positives / self.predicted_count if self.true_positives else 0.0

    @property
    def recall(self) -> float:
        return self.true_positives / self.support if self.true_positives else 0.0

    @property
    def f1(self) -> float:
        return 2 * self.true_positives / (self.support + self.predicted_count) if self.true_positives else 0.0


PerClassCounts = dict[int, ClassCounts]
"""The counts of each class that occurs in the gold or in the predictions, by label."""
ZERO_COUNTS = ClassCounts()


def count_pairs(gold: Iterable[int], predicted: Iterable[int]) -> PairCounts:
    return Counter(zip(gold, predicted, strict=True))


def count_per_class(pair_counts: PairCounts) -> PerClassCounts:
    support: Counter[int] = Counter()
    predicted_counts: Counter[int] = Counter()
    for (gold, predicted), count in pair_counts.items():
        support[gold] += count
        predicted_counts[predicted] += count
    return {
        label: ClassCounts(support[label], predicted_counts[label], pair_counts[label, label])
        for label in sorted(support + predicted_counts)
    }


def add_rows(per_class: PerClassCounts, pair: LabelPair, row_count: float) -> PerClassCounts:
    """Return a copy of `per_class` with `row_count` more rows of `pair`. `row_count` may be negative."""
    gold, predicted = pair
    updated = dict(per_class)
    support, predicted_count, true_positives = updated.get(gold, ZERO_COUNTS)
    updated[gold] = ClassCounts(support + row_count, predicted_count, true_positives + row_count * (gold == predicted))
    support, predicted_count, true_positives = updated.get(predicted, ZERO_COUNTS)
    updated[predicted] = ClassCounts(support, predicted_count + row_count, true_positives)
    for label in {gold, predicted}:
        if updated[label] == ZERO_COUNTS:
            del updated[label]
    return updated


def compute_macro_f1(per_class: PerClassCounts) -> float:
    return _compute_mean([counts.f1 for counts in per_class.values()])


def compute_macro_precision(per_class: PerClassCounts) -> float:
    return _compute_mean([counts.precision for counts in per_class.values()])


def compute_macro_recall(per_class: PerClassCounts) -> float:
    return _compute_mean([counts.recall for counts in per_class.values()])


def compute_false_positive_rate(per_class: PerClassCounts) -> float:
    """Return the fraction of human rows that are predicted to be machine, in a binary task."""
    humans = per_class.get(HUMAN, ZERO_COUNTS)
    return (humans.support - humans.true_positives) / humans.support if humans.support else 0.0


def _compute_mean(values: list[float]) -> float:
    return sum(values) / len(values) if values else 0.0
