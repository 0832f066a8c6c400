"""Group a system's errors by type, and select examples of each."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from scorer.metrics.confusion import HUMAN
from scorer.tracks.definitions import Track

_TARGET_EXAMPLE_COUNT = 20
_MAX_GROUPS_WITH_EXAMPLES = 60


@dataclass
class ErrorGroup:
    """The indices of the `rows` with one type of error, worst first, and the subset that the report displays."""

    title: str
    rows: list[int]
    example_rows: list[int]


def group_errors(
    track: Track, gold: Sequence[int], labels: Sequence[int], confidences: Sequence[float] | None
) -> list[ErrorGroup]:
    """Return a group for each type of error that occurs, largest first.

    The worst error has the largest boundary distance or the highest confidence. Without `confidences`, classification
    errors stay in the file's order, and the examples are evenly spaced.
    """
    rows_by_title = defaultdict(list)
    for row, (gold_label, label) in enumerate(zip(gold, labels, strict=True)):
        if gold_label != label:
            rows_by_title[_get_error_title(track, gold_label, label)].append(row)
    groups = [ErrorGroup(title, rows, []) for title, rows in rows_by_title.items()]
    groups.sort(key=lambda group: -len(group.rows))
    for group, count in zip(groups, _assign_example_counts([len(group.rows) for group in groups]), strict=True):
        if track.is_boundary:
            group.rows.sort(key=lambda row: -abs(gold[row] - labels[row]))
        elif confidences:
            group.rows.sort(key=lambda row: -confidences[row])
        is_sorted = track.is_boundary or confidences
        group.example_rows = group.rows[:count] if is_sorted else _sample_evenly(group.rows, count)
    return groups


def _get_error_title(track: Track, gold: int, label: int) -> str:
    if track.is_boundary:
        return "boundary too early" if label < gold else "boundary too late"
    if track.classes == ("human", "machine"):
        return "human text called machine" if gold == HUMAN else "machine text called human"
    return f"{track.classes[gold]} taken for {track.classes[label]}"


def _assign_example_counts(sizes: Sequence[int]) -> list[int]:
    """Give each group one example, and divide the rest in proportion to the square roots of `sizes`."""
    counts = [int(index < _MAX_GROUPS_WITH_EXAMPLES) for index in range(len(sizes))]
    while sum(counts) < min(_TARGET_EXAMPLE_COUNT, sum(sizes)):
        candidates = [index for index, size in enumerate(sizes) if counts[index] < size]
        counts[max(candidates, key=lambda index: math.sqrt(sizes[index]) / counts[index])] += 1
    return counts


def _sample_evenly(rows: list[int], count: int) -> list[int]:
    """Return the middle element of each of `count` equal ranges of `rows`."""
    return [rows[(2 * index + 1) * len(rows) // (2 * count)] for index in range(count)]
