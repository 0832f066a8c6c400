"""The labelled rows of an experiment, with their groups and random splits."""

import hashlib
import random
from collections.abc import Iterable, Mapping, Sequence

from baselines.core.detector import Row
from baselines.data.splits import find_connected_groups, get_split_key
from scorer.errors import InputError, format_value
from scorer.slices import normalize_slice_name
from scorer.tracks.definitions import Track

ALL = "all"
_UNITS_PER_TEST_UNIT = 5


class ExperimentDataset:
    """Labelled `rows`, of which those at `indices` are in use.

    `values` has each row's value for each field that is grouped or filtered by. Duplicate texts, and rows with equal
    `pairs`, form a unit, which is never divided between training and testing.
    """

    def __init__(
        self, track: Track, rows: Sequence[Row], values: Mapping[str, Sequence[str | None]], pairs: Sequence[str | None]
    ) -> None:
        self.track = track
        self.rows = rows
        self.values = values
        self.indices = set(range(len(rows)))
        self.unit_ids = find_connected_groups([get_split_key(row, track) for row in rows], pairs)

    def is_human(self, index: int) -> bool:
        return not self.track.is_boundary and self.rows[index].label == 0

    def get_groups(self, field: str) -> dict[str, set[int]]:
        """Return the row indices for each value that machine rows have in `field`.

        A human row without such a value, such as a generator or a date, joins every group that has its domain.
        """
        values = self.values[field]
        humans = set(filter(self.is_human, self.indices))
        names = sorted({value for index in self.indices - humans if (value := values[index]) is not None})
        if not names:
            raise InputError(f"no machine row has a field {format_value(field)}")
        if ALL in names:
            raise InputError(f'"{ALL}" is reserved for all groups, so it cannot be a value of {format_value(field)}')
        groups: dict[str, set[int]] = {name: set() for name in names}
        for index in self.indices:
            if (value := values[index]) in groups:
                groups[value].add(index)
        ungrouped_humans = humans.difference(*groups.values())
        for group in groups.values():
            domains = {self.rows[index].source for index in group}
            group.update(index for index in ungrouped_humans if self.rows[index].source in domains)
        return groups

    def count_ungrouped_rows(self, field: str) -> int:
        return len(self.indices.difference(*self.get_groups(field).values()))

    def filter_rows(self, field: str, value: str) -> None:
        """Restrict `indices` to the group `value` of `field`. Raises `InputError` if there is no such group."""
        groups = self.get_groups(field)
        name = next((name for name in groups if normalize_slice_name(name) == normalize_slice_name(value)), None)
        if name is None:
            raise InputError(f"no machine row has {field}={value}; the values are {format_value(list(groups), 200)}")
        self.indices = groups[name]

    def sample_test_indices(self, seed: int) -> set[int]:
        """Return the rows of a random fifth of the units, stratified by class, group and domain."""
        first_rows = {self.unit_ids[index]: index for index in sorted(self.indices, reverse=True)}
        units, rng = sorted(first_rows), random.Random(seed)
        rng.shuffle(units)
        units.sort(key=lambda unit: self._get_stratum(first_rows[unit]))
        test_units = set(units[rng.randrange(_UNITS_PER_TEST_UNIT) :: _UNITS_PER_TEST_UNIT])
        return {index for index in self.indices if self.unit_ids[index] in test_units}

    def split_rows(self, seed: int) -> tuple[list[Row], list[Row]]:
        """Return the training rows and the test rows of the random split for `seed`."""
        test_indices = self.sample_test_indices(seed)
        return self.select_rows(self.indices - test_indices, seed), self.select_rows(test_indices, seed)

    def select_rows(self, indices: Iterable[int], seed: int) -> list[Row]:
        """Return the rows at `indices`, shuffled. For a binary track, the larger class is downsampled, as in M4."""
        # All groups use one order, so they select the same human rows and share cached features.
        ordered = sorted(indices, key=lambda index: hashlib.sha256(f"{seed} {index}".encode()).digest())
        rows = [self.rows[index] for index in ordered]
        if not self.track.is_binary:
            return rows
        humans, machines = ([row for row in rows if row.label == label] for label in (0, 1))
        return [row for pair in zip(humans, machines, strict=False) for row in pair]

    def _get_stratum(self, index: int) -> tuple[bool, list[str], int]:
        row = self.rows[index]
        groups = [values[index] or "" for values in self.values.values()]
        return self.is_human(index), [*groups, row.source or ""], 0 if self.track.is_boundary else row.label
