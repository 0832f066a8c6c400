"""Metric inputs as NumPy arrays, for large inputs, many systems and per-row values."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scorer.metrics.confusion import LabelPair, PairCounts, count_pairs
from scorer.metrics.inputs import DECISION_THRESHOLD, UNANSWERED, MetricInputs, Moments, SortedScores

FloatArray = NDArray[np.float64]


class ArrayMetricInputs(MetricInputs):
    """A faster `MetricInputs` with the same results, and with the per-row values that paired tests need."""

    def __init__(
        self, gold: ArrayLike, labels: ArrayLike | None = None, scores: ArrayLike | None = None, *, class_count: int
    ) -> None:
        self.gold_array: NDArray[np.int64] = np.asarray(gold, np.int64)
        self.label_array: NDArray[np.int64] = np.asarray([] if labels is None else labels, np.int64)
        self.score_array: FloatArray = np.asarray([] if scores is None else scores, np.float64)
        super().__init__(
            cast(Sequence[int], self.gold_array),
            None if labels is None else cast(Sequence[int], self.label_array),
            None if scores is None else cast(Sequence[float], self.score_array),
            class_count=class_count,
        )

    @classmethod
    def from_inputs(cls, inputs: MetricInputs) -> ArrayMetricInputs:
        if isinstance(inputs, cls):
            return inputs
        return cls(inputs.gold, inputs.labels, inputs.scores, class_count=inputs.class_count)

    def select_rows(self, rows: Sequence[int]) -> ArrayMetricInputs:
        indices = np.asarray(rows, np.intp)
        labels = None if self.labels is None else self.label_array[indices]
        scores = None if self.scores is None else self.score_array[indices]
        return ArrayMetricInputs(self.gold_array[indices], labels, scores, class_count=self.class_count)

    @cached_property
    def is_machine(self) -> NDArray[np.bool_]:
        return self.gold_array != 0

    @cached_property
    def pair_counts(self) -> PairCounts:
        if self.labels is None or not len(self):
            return Counter()
        if not self.class_count:
            return count_pairs(self.gold_array.tolist(), self.label_array.tolist())
        # Each pair is encoded as its row-major index in the confusion matrix.
        counts = np.bincount(self.gold_array * self.class_count + self.label_array)
        return Counter({divmod(cell, self.class_count): int(counts[cell]) for cell in np.flatnonzero(counts).tolist()})

    @property
    def distances(self) -> NDArray[np.int64]:
        """The absolute difference between each row's label and gold label."""
        return abs(self.gold_array - self.label_array)

    @cached_property
    def distance_counts(self) -> Counter[int]:
        if self.class_count:
            return super().distance_counts
        distances, counts = np.unique(self.distances, return_counts=True)
        return Counter(dict(zip(distances.tolist(), counts.tolist(), strict=True)))

    @cached_property
    def max_gold_label(self) -> int:
        return int(self.gold_array.max())

    @cached_property
    def sorted_scores(self) -> SortedScores:
        if self.scores is None:
            return SortedScores([], [])
        humans = np.sort(self.score_array[~self.is_machine])
        machines = np.sort(self.score_array[self.is_machine])
        return SortedScores(cast(Sequence[float], humans), cast(Sequence[float], machines))

    @cached_property
    def decisions(self) -> ArrayMetricInputs:
        labels = np.where(self.score_array == DECISION_THRESHOLD, UNANSWERED, self.score_array > DECISION_THRESHOLD)
        return ArrayMetricInputs(self.gold_array, labels, class_count=UNANSWERED + 1)

    @cached_property
    def squared_errors(self) -> Moments:
        squares = (self.score_array - self.gold_array) ** 2
        return Moments(float(squares.mean()), float(squares.var()))

    def _compute_placements(self, scores: Sequence[float], other_scores: Sequence[float]) -> Moments:
        ranks = _compute_doubled_ranks(scores, other_scores)
        max_rank = 2 * len(other_scores)
        return Moments(int(ranks.sum()) / (max_rank * len(ranks)), float(ranks.var()) / max_rank**2)

    @cached_property
    def row_placements(self) -> FloatArray:
        """For each row, the fraction of the other class that its score is correctly ordered against."""
        humans, machines = self.sorted_scores
        # Searching in score order is several times faster than in row order.
        order = np.argsort(self.score_array)
        is_machine = self.is_machine[order]
        placements = np.empty(len(self))
        placements[order[is_machine]] = _compute_doubled_ranks(machines, humans) / (2 * len(humans))
        placements[order[~is_machine]] = 1 - _compute_doubled_ranks(humans, machines) / (2 * len(machines))
        return placements

    def compute_tpr_at(self, thresholds: FloatArray) -> FloatArray:
        """Return the fraction of machine texts that score above each of `thresholds`."""
        machines = self.sorted_scores.machines
        return 1 - np.searchsorted(machines, thresholds, "right") / len(machines)

    def map_pairs(self, values: Mapping[LabelPair, float]) -> FloatArray:
        """Return, for each row, the value of its (gold, predicted) pair."""
        table = np.zeros((self.class_count, self.class_count))
        for pair, value in values.items():
            table[pair] = value
        return table[self.gold_array, self.label_array]


def _compute_doubled_ranks(scores: Sequence[float], sorted_scores: Sequence[float]) -> NDArray[np.int64]:
    """Return, for each score, twice the number of `sorted_scores` below it plus the number equal to it."""
    return np.searchsorted(sorted_scores, scores, "left") + np.searchsorted(sorted_scores, scores, "right")
