"""Check ids, and reorder predictions to match the gold rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import msgspec
from msgspec import UNSET

from scorer.errors import Parameter, format_value
from scorer.io.columns import ALTERNATE_ID
from scorer.io.table import Column, Table, has_values
from scorer.metrics.inputs import MIN_ROWS_FOR_NUMPY
lazy from scorer.checks.hash_join import HashedIds

Id = int | str
_CANONICAL_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")
_ID_MAPPING = Parameter("columns", {"id": "NAME"})


@dataclass
class ReferenceTable:
    """A checked gold or test file, whose ids the predictions must cover. `role` is its name in messages."""

    table: Table
    role: str

    @property
    def ids(self) -> list[Id]:
        return self.table["id"]

    @cached_property
    def index_by_id(self) -> dict[Id, int]:
        return dict(zip(self.ids, range(len(self.ids)), strict=True))

    @cached_property
    def hashed_ids(self) -> HashedIds | None:
        """An index for vectorized joins. None if there are too few ids to need it, or two have the same hash."""
        if len(self.ids) < MIN_ROWS_FOR_NUMPY:
            return None
        hashed_ids = HashedIds(self.ids)
        return hashed_ids if hashed_ids.are_hashes_unique() else None

    @property
    def has_unique_ids(self) -> bool:
        return self.hashed_ids is not None or len(set(self.ids)) == len(self.ids)


def get_id_sort_key(value: Id) -> tuple[bool, Id]:
    """Return a key that sorts integers before strings."""
    return isinstance(value, str), value


def are_integers(values: Column) -> bool:
    """Return whether every value is an int, and none a bool. msgspec checks this faster than a loop."""
    try:
        msgspec.convert(values, list[int])
    except msgspec.ValidationError:
        return False
    return True


def _are_non_numeric_strings(ids: Column) -> bool:
    """Return True only if every id is a string that is no integer. This is a fast, sufficient test."""
    try:
        return not any(map(str.isdigit, ids)) and min(ids, default="")[:1] > "-"
    except TypeError:
        return False


def check_ids(table: Table) -> None:
    """Convert ids such as "7" and 7.0 to int in place, so that ids compare as text, and report invalid ids."""
    ids = table["id"]
    if are_integers(ids) or _are_non_numeric_strings(ids):
        return
    for row, value in enumerate(ids):
        if isinstance(value, str):
            ids[row] = int(value) if _CANONICAL_INTEGER.fullmatch(value) else value
        elif isinstance(value, float) and value.is_integer():
            ids[row] = int(value)
        elif value is None:
            table.issues.add('no "id"', f'every {table.issues.unit} needs an "id"', table.get_line_number(row))
            ids[row] = UNSET
        elif type(value) is not int and value is not UNSET:
            hint = "an id is an integer or a string"
            table.issues.add("bad id", hint, table.get_line_number(row), format_value(value))
            ids[row] = UNSET


def check_unique(table: Table) -> None:
    """Report each repeated id in `table`."""
    if len(set(table["id"])) == len(table):
        return
    first_row_by_id: dict[Id, int] = {}
    for row, value in enumerate(table["id"]):
        if value is not UNSET and (first_row := first_row_by_id.setdefault(value, row)) != row:
            detail = f"id {format_value(value)}, first on {table.format_location(first_row)}"
            table.issues.add("repeated id", "give each id exactly once", table.get_line_number(row), detail)


def align_columns(table: Table, reference: ReferenceTable | None) -> dict[str, Column]:
    """Return `table`'s columns in the order of `reference`, and report rows that do not match one to one."""
    check_ids(table)
    if table.has_generated_ids and not table.in_memory and not (reference and reference.table.has_generated_ids):
        if len(table):
            hint = t'every prediction needs the "id" of its text; if it has another name, pass {_ID_MAPPING}'
            detail = f"the columns are {format_value(table.header, 200)}"
            table.issues.add('no "id"', hint, table.get_line_number(0), detail)
    elif reference is None:
        check_unique(table)
    elif table.has_generated_ids or (reference.table.has_generated_ids and reference.table.in_memory):
        _check_positional_match(table, reference)
    elif table["id"] != reference.ids:
        columns = {name: column for name, column in table.columns.items() if name != "id" and has_values(column)}
        if (reordered := _reorder_columns(table["id"], columns, reference)) is not None:
            return {**table.columns, **reordered, "id": reference.ids}
        _report_mismatches(table, reference)
    return {**table.columns, "id": reference.ids} if reference else table.columns


def _check_positional_match(table: Table, reference: ReferenceTable) -> None:
    """Report evidence that rows cannot be matched by position, which is the rule when one side has no ids."""
    gold = reference.table
    problem = f"the rows seem to be in another order than the {reference.role} rows"
    if len(table) != len(gold) and not table.issues:
        sizes = f"{len(table):,} predictions for {len(gold):,} {reference.role} rows"
        table.issues.add(sizes, "without ids on both sides, rows are matched by position")
    elif is_reordered(_get_alternate_ids(table), _get_alternate_ids(gold)):
        table.issues.add(problem, t'name their column of ids "id", or pass {_ID_MAPPING}')
    elif is_reordered(table.index, gold.index) or (
        not table.has_generated_ids and is_reordered(table["id"], gold["id"])
    ):
        table.issues.add(problem, 'give both sides an "id" column, or match them by position with lists of labels')


def _get_alternate_ids(table: Table) -> list[str]:
    return list(map(str, table.columns.get(ALTERNATE_ID, ())))


def is_reordered(first: Sequence[object], second: Sequence[object]) -> bool:
    """Return whether two sequences hold the same values in different orders."""
    return first != second and set(first) == set(second)


def _reorder_columns(ids: Column, columns: dict[str, Column], reference: ReferenceTable) -> dict[str, Column] | None:
    """Return `columns` in the order of `reference`, or None unless `ids` is a permutation of its ids."""
    if len(ids) != len(reference.ids):
        return None
    if reference.hashed_ids:
        return reference.hashed_ids.reorder_columns(ids, columns)
    index_by_id = dict(zip(ids, range(len(ids)), strict=True))
    try:
        indices = list(map(index_by_id.__getitem__, reference.ids))
    except KeyError:
        return None
    return {name: list(map(column.__getitem__, indices)) for name, column in columns.items()}


def _report_mismatches(table: Table, reference: ReferenceTable) -> None:
    check_unique(table)
    sizes = f"this file has {len(table):,} rows and the {reference.role} file {len(reference.ids):,}"
    if reference.table.has_generated_ids:
        sizes += ", which have no ids and so are numbered from 0"
    problem, hint = f"id not in the {reference.role} file", f"these predictions may be for another split: {sizes}"
    for row, value in enumerate(table["id"]):
        if value is not UNSET and value not in reference.index_by_id:
            table.issues.add(problem, hint, table.get_line_number(row), f"id {format_value(value)}")
    missing_ids = reference.index_by_id.keys() - set(table["id"])
    # Ids on unreadable lines are not reported as missing too.
    if len(table) and len(missing_ids) > table.unreadable_line_count + table["id"].count(UNSET):
        problem = f"{len(missing_ids):,} {'id' if len(missing_ids) == 1 else 'ids'} missing"
        hint = f"every id needs a prediction; the file may be truncated or for another split: {sizes}"
        # Sorted, since the order of a gold file can leak its labels.
        for value in sorted(missing_ids, key=get_id_sort_key):
            table.issues.add(problem, hint, None, f"id {format_value(value)}")
