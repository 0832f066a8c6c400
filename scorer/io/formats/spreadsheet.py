"""What CSV files and spreadsheets share: header detection, empty rows, cell parsing and formula escaping."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import compress, islice
from operator import itemgetter
from typing import NamedTuple

import msgspec

from scorer.io.columns import ALTERNATE_ID
from scorer.io.formats.base import SCALAR_FIELDS, ReadContext, RowBatch
from scorer.io.numbers import parse_numbers
from scorer.io.table import Column

MAX_HEADER_SEARCH_ROWS = 30
Cells = Sequence[object]

_MAX_LIST_CELL_LENGTH = 2**16
_LIST_FIELDS = ("probs", "interval")
_INTEGER_ID = re.compile(r"(0|-?[1-9][0-9]{0,17})(?:[.,]0)?")
_FORMULA_START = r"'*(?:[\t\r]|\s*[=+@-])"


class HeaderRow(NamedTuple):
    field_count: int
    row: int
    names: list[str]

    @property
    def has_several_cells(self) -> bool:
        return sum(map(bool, self.names)) > 1


def find_header(top_rows: Iterable[Cells], context: ReadContext) -> HeaderRow:
    """Return the first row with the most requested fields, or else the first with several cells."""
    headers = []
    for row, cells in enumerate(islice(top_rows, MAX_HEADER_SEARCH_ROWS), 1):
        names = ["" if cell is None else str(cell) for cell in cells]
        headers.append(HeaderRow(len(context.find_columns(names)), row, names))
    return max(headers, key=lambda header: (header.field_count, header.has_several_cells), default=HeaderRow(0, 0, []))


def iter_sheet_batches(
    chunks: Iterable[Sequence[Cells]], header: HeaderRow, context: ReadContext
) -> Iterator[RowBatch]:
    """Yield a batch for each chunk of a sheet's rows, numbered as a spreadsheet shows them."""
    columns = context.register_table_header(header.names, header.row)
    if context.issues:
        return
    indices = {name: header.names.index(column) for name, column in columns.items()}
    row_count = 0
    for chunk in chunks:
        rows = chunk[max(header.row - row_count, 0) :]
        row_count += len(chunk)
        context.check_row_count(row_count)
        lines: Sequence[int] = range(row_count - len(rows) + 1, row_count + 1)
        if not _are_first_cells_text(rows):
            is_nonempty = list(map(_has_content, rows))
            rows, lines = list(compress(rows, is_nonempty)), list(compress(lines, is_nonempty))
        yield RowBatch(
            {name: _parse_column(name, _extract_column(rows, index)) for name, index in indices.items()}, lines
        )


def _are_first_cells_text(rows: Sequence[Cells]) -> bool:
    """Return whether every row starts with non-blank text: a fast, sufficient test that no row is empty."""
    try:
        return all(map(str.strip, map(itemgetter(0), rows)))
    except IndexError, TypeError:
        return False


def _has_content(cells: Cells) -> bool:
    return any(cell is not None and str(cell).strip() for cell in cells)


def _extract_column(rows: Sequence[Cells], index: int) -> Column:
    try:
        return list(map(itemgetter(index), rows))
    except IndexError:
        return [cells[index] if index < len(cells) else None for cells in rows]


def _parse_column(name: str, cells: Column) -> Column:
    """Return the values that the field `name` would have in JSON."""
    if name == "text" or name.endswith("_text"):
        return ["" if cell is None else str(cell) for cell in cells]
    if name in (*SCALAR_FIELDS, *_LIST_FIELDS) and (numbers := _decode_numbers(name, cells)):
        return numbers
    values = [None if isinstance(cell, str) and not cell.strip() else cell for cell in cells]
    if name in ("id", ALTERNATE_ID):
        return [_parse_id(value) if isinstance(value, str) else value for value in values]
    if name in _LIST_FIELDS:
        return parse_numbers([_parse_list(value) if isinstance(value, str) else value for value in values])
    return parse_numbers(values) if name in SCALAR_FIELDS else values


def _decode_numbers(name: str, cells: Column) -> Column:
    """Decode `cells` in one call if each is a JSON number. Otherwise return an empty list."""
    try:
        numbers = msgspec.json.decode(f"[{','.join(cells)}]", type=list[int] if name == "id" else list[int | float])
    except TypeError, ValueError, msgspec.DecodeError:
        return []
    return numbers if len(numbers) == len(cells) else []


def _parse_id(cell: str) -> int | str:
    """Return 7 for "7" and "7.0". Ids such as "007" and "1.10" stay text, since conversion would change them."""
    match = _INTEGER_ID.fullmatch(cell.strip())
    return int(match[1]) if match else cell.strip()


def _parse_list(cell: str) -> object:
    """Return the list in a cell such as "[0.1, 0.9]", or else `cell` unchanged."""
    if cell.lstrip().startswith("[") and len(cell) <= _MAX_LIST_CELL_LENGTH:
        with suppress(ValueError, RecursionError):
            return json.loads(cell)
    return cell


def escape_formula(cell: object) -> object:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    return f"'{cell}" if isinstance(cell, str) and re.match(_FORMULA_START, cell) else cell


def unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and re.match(_FORMULA_START, cell) else cell


def format_cell(value: object) -> object:
    """Return `value` as one cell: a list or dict as JSON, and NaN as empty."""
    if isinstance(value, list | tuple | dict):
        return json.dumps(value)
    return None if isinstance(value, float) and math.isnan(value) else value
