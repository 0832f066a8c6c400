"""The interface of a format's reader, and helpers for formats whose rows are dicts."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import batched

from msgspec import UNSET

from scorer.errors import InputError, NestedValue, Parameter, ValidationIssues, format_value
from scorer.io.columns import ALTERNATE_ID, ColumnMapping, find_alternate_id, is_pandas_index
from scorer.io.sources import SourceContent
from scorer.io.table import Column

MAX_ROWS = 5_000_000
BATCH_ROWS = 1024
# The only fields that are read from a submission. Lists in them are not kept, which bounds a submission's memory.
SCALAR_FIELDS = ("id", "label", "score", ALTERNATE_ID)


@dataclass
class RowBatch:
    """Consecutive rows: a column for each field that the file has, and each row's line or row number."""

    values: dict[str, Column]
    lines: Sequence[int]


@dataclass
class ReadContext:
    """The requested fields of one file, and the parser's state."""

    name: str
    required: list[str]
    optional: list[str]
    column_mapping: ColumnMapping
    every_column: bool = False
    issues: ValidationIssues = field(default_factory=ValidationIssues)
    header: list[str] = field(default_factory=list)
    index: Sequence[object] = ()
    unreadable_line_count: int = 0
    has_unnamed_values: bool = False

    def __post_init__(self) -> None:
        self.fields = list(dict.fromkeys([*self.required, *self.optional]))

    def find_columns(self, header: Sequence[str]) -> dict[str, str]:
        """Return the column of each requested field that `header` has."""
        return {name: column for name in self.fields if (column := self.column_mapping.find_column(name, header))}

    def register_header(self, header: Sequence[str]) -> dict[str, str]:
        """Store the file's `header`, and return its columns by field. Requested scores can replace labels."""
        self.header = list(header)
        columns = self.find_columns(header)
        if "score" in columns and "label" in self.required and columns.get("label") in (None, columns["score"]):
            # On Kaggle and at PAN, the column that is named for the label holds the predicted probability.
            self.required.remove("label")
            columns.pop("label", None)
        if self.every_column:
            used = {*columns.values(), *self.fields}
            extra_columns = {column: column for column in header if column not in used and not is_pandas_index(column)}
            self.fields += extra_columns
            columns |= extra_columns
        elif "id" in self.optional and "id" not in columns and (alternate_id := find_alternate_id(header)) is not None:
            self.fields.append(ALTERNATE_ID)
            columns[ALTERNATE_ID] = alternate_id
        return columns

    def register_table_header(self, header: Sequence[str], line: int | None = None) -> dict[str, str]:
        """As `register_header`, and report missing and duplicate columns, for formats with fixed columns."""
        columns = self.register_header(header)
        for name in self.required:
            if name not in columns:
                self.report_missing_field(name, line, f"the columns are {format_value(self.header, 200)}")
        for name, column in columns.items():
            if self.header.count(column) > 1 and name != ALTERNATE_ID:
                self.issues.add(f"two columns named {format_value(column)}", "delete or rename one of them", line)
        return columns

    def report_missing_field(self, name: str, line: int | None, detail: str) -> None:
        mapping = Parameter("columns", {name: "NAME"})
        hint = t'every {self.issues.unit} needs "{name}"; if it has another name, pass {mapping}'
        self.issues.add(f'no "{name}"', hint, line, detail)

    def report_invalid_utf8(self, line: int | None) -> None:
        hint = 'save the file as UTF-8; in Excel, choose "CSV UTF-8", and note that PowerShell\'s > writes UTF-16'
        self.issues.add("not UTF-8 text", hint, line)

    def check_row_count(self, count: int) -> None:
        if count > MAX_ROWS:
            raise InputError(f"{self.name} is over the limit of {MAX_ROWS:,} {self.issues.unit}s")


@dataclass(frozen=True)
class FileFormat:
    """A file format. `matches` inspects a file's name and first bytes, and `read` yields its rows."""

    matches: Callable[[SourceContent, ReadContext], bool]
    read: Callable[[SourceContent, ReadContext], Iterator[RowBatch]]
    unit: str = "row"


def extract_fields(row: Mapping[str, object], keys: Mapping[str, str], context: ReadContext, line: int) -> list[object]:
    """Return the value in `row` of each field in `keys`, and report the required ones that are missing."""
    values = []
    for name, key in keys.items():
        value = row.get(key, UNSET if name in context.required else None)
        if value is UNSET:
            context.report_missing_field(name, line, f"the keys there are {format_value(list(row))}")
        elif name in SCALAR_FIELDS and isinstance(value, list | dict):
            value = NestedValue(format_value(value))
        values.append(value)
    return values


def resolve_keys(first_row: Iterable[object], context: ReadContext) -> dict[str, str]:
    """Return each field's key in rows that are dicts. A field that `first_row` lacks may still occur later."""
    columns = context.register_header(list(map(str, first_row)))
    defaults = {name: context.column_mapping.names.get(name, name) for name in context.fields}
    return {name: key for name, key in defaults.items() if key not in columns.values()} | columns


def build_batch(fields: Iterable[str], numbered_rows: Sequence[tuple[int, Sequence[object]]]) -> RowBatch:
    """Transpose (line number, values) pairs into columns."""
    if not numbered_rows:
        return RowBatch({}, ())
    lines, rows = zip(*numbered_rows, strict=True)
    columns = dict(zip(fields, map(list, zip(*rows, strict=True)), strict=True))
    line_range = range(lines[0], lines[-1] + 1)
    return RowBatch(columns, line_range if len(line_range) == len(lines) else lines)


def iter_dict_batches(rows: Iterable[object], context: ReadContext) -> Iterator[RowBatch]:
    """Yield batches of `rows`, and report each row that is not a dict."""
    keys: dict[str, str] = {}
    for numbered_rows in batched(enumerate(rows, 1), BATCH_ROWS, strict=False):
        extracted = []
        for number, row in numbered_rows:
            if isinstance(row, Mapping):
                keys = keys or resolve_keys(row, context)
                extracted.append((number, extract_fields(row, keys, context, number)))
            else:
                context.unreadable_line_count += 1
                hint = 'each row needs named values, such as {"id": 0, "label": 1}'
                context.issues.add("not an object", hint, number, format_value(row))
        yield build_batch(keys, extracted)
