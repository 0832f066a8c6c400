"""The rows of one input, stored as columns."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

from scorer.errors import InputError, ValidationIssues, format_value
from scorer.io.columns import DEFAULT_COLUMNS, ColumnMapping, find_column

Column = list[Any]  # Whatever the user's file held, until a check has narrowed it.


@dataclass
class Table:
    """The requested fields of a file. A missing required value is UNSET, and a missing optional one None."""

    name: str
    columns: dict[str, Column]
    issues: ValidationIssues = field(default_factory=ValidationIssues)
    header: list[str] = field(default_factory=list)
    """All the file's columns, as it spells them. In JSON Lines, they are the keys of the first row."""
    column_mapping: ColumnMapping = DEFAULT_COLUMNS
    has_generated_ids: bool = False
    """Whether the ids are row numbers from 0, given because the rows had none."""
    in_memory: bool = False
    has_unnamed_values: bool = False
    """Whether the input mapped ids to values without naming their field."""
    index: Sequence[object] = ()
    """The index of a DataFrame or Series."""
    unreadable_line_count: int = 0
    line_ranges: list[tuple[int, Sequence[int]]] = field(default_factory=list)
    """For each batch, its first row and the line of each of its rows. Most are ranges, which take constant memory."""

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, name: str) -> Column:
        return self.columns[name]

    def has_field(self, name: str) -> bool:
        """Return whether the file has the field `name`, even if it was not read."""
        return self.column_mapping.find_column(name, self.header) is not None

    def get_line_number(self, row: int) -> int:
        """Return the line of the file, or the row of the spreadsheet, of the index `row`, counted from 1."""
        if not self.line_ranges:
            return row + 1
        start, lines = self.line_ranges[bisect_right(self.line_ranges, row, key=itemgetter(0)) - 1]
        return lines[row - start]

    def format_location(self, row: int) -> str:
        """Return the location of the index `row` for a message, such as "line 3"."""
        return f"{self.issues.unit} {self.get_line_number(row)}"

    def to_rows(self) -> list[dict[str, Any]]:
        return [dict(zip(self.columns, values, strict=True)) for values in zip(*self.columns.values(), strict=True)]

    def extend(self, batch: Table) -> None:
        """Append the rows of the same file's next batch."""
        self.line_ranges += [(len(self) + start, lines) for start, lines in batch.line_ranges]
        self.unreadable_line_count = batch.unreadable_line_count
        self.header = batch.header
        for name, column in self.columns.items():
            column.extend(batch[name])


def has_values(column: Column) -> bool:
    """Return whether any value in `column` is not None."""
    return bool(column) and (column[0] is not None or column.count(None) < len(column))


def check_named_columns(columns: ColumnMapping, tables: Sequence[Table], fields: Iterable[str]) -> None:
    """Raise `InputError` if `columns` maps one of `fields` to a column that none of `tables` has."""
    headers = [name for table in tables for name in table.header]
    for name in fields:
        if headers and name in columns.names and not find_column(columns.names[name], headers):
            descriptions = "; ".join(f"{table.name} has {format_value(table.header, 200)}" for table in tables)
            raise InputError(
                f"there is no column {format_value(columns.names[name])} to read as {name}: {descriptions}"
            )
