"""The reliability diagram: predicted probabilities against observed frequencies."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from scorer.metrics.intervals import Interval, compute_wilson_interval

_BIN_COUNT = 10


@dataclass(frozen=True)
class ReliabilityBin:
    """Rows with similar probabilities. `interval` is the 95% interval of `observed_frequency`."""

    row_count: int
    mean_probability: float
    observed_frequency: float
    interval: Interval


@dataclass(frozen=True)
class ReliabilityDiagram:
    """The non-empty bins, of equal width, in increasing order."""

    bins: list[ReliabilityBin]

    @classmethod
    def from_probabilities(cls, probabilities: Sequence[float], outcomes: Sequence[int]) -> ReliabilityDiagram:
        """`outcomes[i]` is 1 if the event with `probabilities[i]` occurred, and otherwise 0."""
        rows_by_bin = defaultdict(list)
        for row, probability in enumerate(probabilities):
            rows_by_bin[min(int(probability * _BIN_COUNT), _BIN_COUNT - 1)].append(row)
        bins = []
        for _, rows in sorted(rows_by_bin.items()):
            mean, frequency = fmean(probabilities[row] for row in rows), fmean(outcomes[row] for row in rows)
            bins.append(ReliabilityBin(len(rows), mean, frequency, compute_wilson_interval(frequency, len(rows))))
        return cls(bins)

    @property
    def expected_calibration_error(self) -> float:
        errors = [abs(item.mean_probability - item.observed_frequency) for item in self.bins]
        return fmean(errors, weights=[item.row_count for item in self.bins])


def are_probabilities(values: Sequence[object]) -> bool:
    return all(isinstance(value, int | float) and 0 <= value <= 1 for value in values)
