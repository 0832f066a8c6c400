"""One system's predictions with their gold labels, and the cached summaries that metrics are computed from."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import compress
from operator import not_, sub
from typing import NamedTuple

from scorer.metrics.confusion import PairCounts, PerClassCounts, count_pairs, count_per_class

MIN_ROWS_FOR_NUMPY = 200_000
"""Below this row count, importing NumPy costs more time than it saves."""
DECISION_THRESHOLD = 0.5
UNANSWERED = 2
"""The label of a row whose probability is exactly `DECISION_THRESHOLD`."""


class SortedScores(NamedTuple):
    """The scores of each gold class, in ascending order."""

    humans: Sequence[float]
    machines: Sequence[float]


class Moments(NamedTuple):
    mean: float
    variance: float


class MetricInputs:
    """Gold labels with a system's labels, scores or both, in the same order. It does not import NumPy.

    A higher score means machine. `class_count` is the number of classes in the track, and 0 for word indices.
    """

    def __init__(
        self,
        gold: Sequence[int],
        labels: Sequence[int] | None = None,
        scores: Sequence[float] | None = None,
        *,
        class_count: int,
    ) -> None:
        self.gold = gold
        self.labels = labels
        self.scores = scores
        self.class_count = class_count

    def __len__(self) -> int:
        return len(self.gold)

    def select_rows(self, rows: Sequence[int]) -> MetricInputs:
        gold = [self.gold[row] for row in rows]
        labels = None if self.labels is None else [self.labels[row] for row in rows]
        scores = None if self.scores is None else [self.scores[row] for row in rows]
        return MetricInputs(gold, labels, scores, class_count=self.class_count)

    @cached_property
    def pair_counts(self) -> PairCounts:
        """The count of each (gold, predicted) pair of labels. Empty without labels."""
        return Counter() if self.labels is None else count_pairs(self.gold, self.labels)

    @cached_property
    def per_class(self) -> PerClassCounts:
        return count_per_class(self.pair_counts)

    @cached_property
    def distance_counts(self) -> Counter[int]:
        """The count of each absolute difference between label and gold label."""
        counts: Counter[int] = Counter()
        for (gold, label), count in self.pair_counts.items():
            counts[abs(gold - label)] += count
        return counts

    @cached_property
    def max_gold_label(self) -> int:
        return max(self.gold)

    @cached_property
    def sorted_scores(self) -> SortedScores:
        scores = [] if self.scores is None else self.scores
        return SortedScores(sorted(compress(scores, map(not_, self.gold))), sorted(compress(scores, self.gold)))

    @property
    def has_probabilities(self) -> bool:
        """Whether there are scores, all from 0 to 1."""
        nonempty = [scores for scores in self.sorted_scores if len(scores)]
        return bool(nonempty) and all(scores[0] >= 0 and scores[-1] <= 1 for scores in nonempty)

    @cached_property
    def decisions(self) -> MetricInputs:
        """The labels that the scores give at `DECISION_THRESHOLD`, with `UNANSWERED` as a third class."""
        scores = self.scores or []
        labels = [UNANSWERED if score == DECISION_THRESHOLD else int(score > DECISION_THRESHOLD) for score in scores]
        return MetricInputs(self.gold, labels, class_count=UNANSWERED + 1)

    @cached_property
    def squared_errors(self) -> Moments:
        """The moments of the squared difference between score and gold label."""
        squares = [error * error for error in map(sub, self.scores or [], self.gold, strict=True)]
        mean = math.fsum(squares) / len(self)
        return Moments(mean, max(math.sumprod(squares, squares) / len(self) - mean**2, 0.0))

    @cached_property
    def machine_placements(self) -> Moments:
        """The moments, over machine texts, of the fraction of human texts that score lower. The mean is the AUROC."""
        return self._compute_placements(self.sorted_scores.machines, self.sorted_scores.humans)

    @cached_property
    def human_placements(self) -> Moments:
        """The moments, over human texts, of the fraction of machine texts that score lower."""
        return self._compute_placements(self.sorted_scores.humans, self.sorted_scores.machines)

    def _compute_placements(self, scores: Sequence[float], other_scores: Sequence[float]) -> Moments:
        # Ranks are doubled so that a tie, which counts as half, is an integer and the sums are exact.
        ranks = [bisect_left(other_scores, score) + bisect_right(other_scores, score) for score in scores]
        max_rank = 2 * len(other_scores)
        mean = sum(ranks) / (max_rank * len(ranks))
        mean_square = math.sumprod(ranks, ranks) / (max_rank**2 * len(ranks))
        return Moments(mean, max(mean_square - mean**2, 0.0))
