"""Read rows from a file or from memory, and write them to a file."""

import gzip
import io
import os
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeGuard

from scorer.io.columns import DEFAULT_COLUMNS, ColumnMapping
from scorer.io.formats import read_file
from scorer.io.formats.base import ReadContext, RowBatch
from scorer.io.sources import Source, StrPath, get_format_suffix, get_single_source
from scorer.io.table import Table
lazy from scorer.io.atomic import create_file_atomically
lazy from scorer.io.formats.in_memory import read_in_memory
lazy from scorer.io.formats.writers import write_format, write_json_lines

MAX_UNREADABLE_LINES = 100_000
NO_ROWS = "there are no rows"

RowsLike = StrPath | Source | Iterable[object]
"""Rows in any supported form: a path, a DataFrame, a `datasets` Dataset, a Series, an array, a list or a dict."""


def is_file(rows: object) -> TypeGuard[StrPath | Source]:
    """Return whether `rows` names a file, as opposed to rows in memory."""
    return isinstance(rows, str | os.PathLike | Source)


def read_table(
    rows: RowsLike,
    required: Sequence[str],
    optional: Sequence[str] = (),
    *,
    columns: ColumnMapping = DEFAULT_COLUMNS,
    name: str = "the table",
    every_column: bool = False,
    convert: Mapping[str, Callable[[object], object]] | None = None,
) -> Table:
    """Read the named fields and skip the others. Errors in rows are collected in `Table.issues`.

    With "id" among the optional fields, rows that have none get their row numbers. Unnamed values, such as a list of
    labels, are taken as the first required field. `name` is what messages call rows that are in memory. `convert`
    maps a field's values as they are read, so that at most one batch of texts is in memory.
    With `every_column`, the header's other columns are read too, under their names.
    """
    table = None
    for batch in read_batches(rows, required, optional, columns=columns, name=name, every_column=every_column):
        for field, function in (convert or {}).items():
            batch.columns[field] = list(map(function, batch[field]))
        if table is None:
            table = batch
        else:
            table.extend(batch)
    assert table is not None
    return table


def read_batches(
    rows: RowsLike,
    required: Sequence[str],
    optional: Sequence[str] = (),
    *,
    columns: ColumnMapping = DEFAULT_COLUMNS,
    name: str = "the table",
    every_column: bool = False,
) -> Generator[Table]:
    """As `read_table`, one batch at a time. The batches share one `issues`, and the last batch is empty."""
    if isinstance(rows, str | os.PathLike | Source):
        source = get_single_source(rows)
        context = ReadContext(source.name, list(required), list(optional), columns, every_column)
        batches = read_file(source, context)
    else:
        context = ReadContext(name, list(required), list(optional), columns, every_column)
        context.issues.unit = "row"
        batches = read_in_memory(rows, context)

    count = 0
    for batch in batches:
        if batch.lines:
            yield _build_table(batch, context, count, in_memory=not is_file(rows))
            count += len(batch.lines)
        if context.unreadable_line_count > MAX_UNREADABLE_LINES:
            break
    if not count and not context.issues:
        problem = NO_ROWS if context.header or not is_file(rows) else "the file is empty"
        context.issues.add(problem, "check that the job that wrote it ran to its end")
    yield _build_table(RowBatch({}, ()), context, count, in_memory=not is_file(rows))


def _build_table(batch: RowBatch, context: ReadContext, first_index: int, *, in_memory: bool) -> Table:
    row_count = len(batch.lines)
    values = {field: batch.values.get(field) or [None] * row_count for field in context.fields}
    has_generated_ids = "id" in context.optional and not context.column_mapping.find_column("id", context.header)
    if has_generated_ids:
        if values["id"].count(None) < row_count:
            context.issues.add('no "id"', 'later rows have an "id", so the first needs one too', batch.lines[0])
        values["id"] = list(range(first_index, first_index + row_count))
    if context.column_mapping.human and "label" in values:
        values["label"] = context.column_mapping.binarize_labels(values["label"])
    return Table(
        name=context.name,
        columns=values,
        issues=context.issues,
        header=context.header,
        column_mapping=context.column_mapping,
        has_generated_ids=has_generated_ids,
        in_memory=in_memory,
        has_unnamed_values=context.has_unnamed_values,
        index=context.index,
        unreadable_line_count=context.unreadable_line_count,
        line_ranges=[(0, batch.lines)] if row_count else [],
    )


def write_rows(path: Path, rows: Iterable[Mapping[str, object]], header: Sequence[str] = ()) -> None:
    """Write `rows` atomically, in the format that the suffix of `path` selects.

    That is CSV, TSV, Excel, Parquet or a JSON array (.json), and otherwise JSON Lines; `.gz` compresses any of them.
    A table's columns are `header`, or else every key of any row. Only Parquet holds a generator's rows in memory.
    """
    with create_file_atomically(path) as stream:
        if path.suffix.lower() != ".gz":
            write_format(get_format_suffix(path.name), stream, rows, header)
            return
        with gzip.GzipFile("", "wb", fileobj=stream, mtime=0) as compressed, io.BufferedWriter(compressed) as buffered:
            write_format(get_format_suffix(path.name), buffered, rows, header)


def encode_rows(rows: Iterable[Mapping[str, object]]) -> bytes:
    """Return `rows` as JSON Lines."""
    buffer = io.BytesIO()
    write_json_lines(buffer, rows)
    return buffer.getvalue()
