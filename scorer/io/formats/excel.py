"""Excel workbooks (.xlsx), through openpyxl."""

import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import batched
from typing import BinaryIO

lazy from openpyxl import Workbook, load_workbook
lazy from openpyxl.cell import WriteOnlyCell
lazy from openpyxl.utils.escape import unescape

from scorer.errors import InputError, format_value
from scorer.io.formats.base import FileFormat, ReadContext, RowBatch
from scorer.io.formats.spreadsheet import Cells, HeaderRow, find_header, format_cell, iter_sheet_batches
from scorer.io.sources import SourceContent, check_zip, translate_library_errors

MAX_UNPACKED_BYTES = 2**28
MAX_CELLS = 20_000_000
_CHUNK_ROWS = 256
_MAX_EXACT_INTEGER = 10**15
MAX_CELL_CHARACTERS = 32_767  # Excel's own limit.
# Characters that XML cannot hold, and the underscore of what would be read as the escape for one.
_UNWRITABLE = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")


def _matches(content: SourceContent, context: ReadContext) -> bool:
    return content.head.startswith(b"PK\x03\x04")


def _read(content: SourceContent, context: ReadContext) -> Iterator[RowBatch]:
    with content.open_seekable() as stream, translate_library_errors(content.name, "an Excel workbook"):
        _check_archive(zipfile.ZipFile(stream), content.name)
        with warnings.catch_warnings(action="ignore"):  # They are about styles, which are not read.
            workbook = load_workbook(stream, read_only=True, data_only=True, keep_links=False)
        title, header = _find_sheet(workbook, context)
        if header.names:
            yield from iter_sheet_batches(_iter_chunks(_iter_rows(workbook, title), context), header, context)


def _check_archive(archive: zipfile.ZipFile, name: str) -> None:
    if "xl/workbook.xml" not in archive.namelist():
        if "word/document.xml" in archive.namelist():
            raise InputError(f"{name} is a Word document, expected a file of rows")
        raise InputError(f"{name} is an archive, but not an .xlsx workbook; unzip it, or save it as .xlsx or CSV")
    check_zip(archive, name)
    if sum(member.file_size for member in archive.filelist) > MAX_UNPACKED_BYTES:
        limit = f"{MAX_UNPACKED_BYTES // 2**20} MiB"
        raise InputError(f"{name} is over the limit of {limit} for an unpacked workbook; save it as CSV")


def _find_sheet(workbook: Workbook, context: ReadContext) -> tuple[str, HeaderRow]:
    """Return the title and header of the visible sheet with the most requested fields, which must be unique."""
    titles = [sheet.title for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
    headers = {title: find_header(_iter_rows(workbook, title), context) for title in titles}
    max_field_count = max(header.field_count for header in headers.values())
    best_titles = [title for title in titles if headers[title].field_count == max_field_count]
    if max_field_count and len(best_titles) > 1:
        raise InputError(
            f"{context.name} has rows on several sheets, {format_value(best_titles)}; save one of them on its own"
        )
    return best_titles[0], headers[best_titles[0]]


def _iter_rows(workbook: Workbook, title: str) -> Iterator[Cells]:
    sheet = workbook[title]
    sheet.reset_dimensions()  # Some programs state a wrong size, which would cut rows off.
    for cells in sheet.iter_rows(values_only=True):
        yield [unescape(cell) if isinstance(cell, str) else _convert_cell(cell) for cell in cells]


def _iter_chunks(rows: Iterator[Cells], context: ReadContext) -> Iterator[Sequence[Cells]]:
    cell_count = 0
    for chunk in batched(rows, _CHUNK_ROWS, strict=False):
        # Empty cells count, since one far to the right makes a long row out of a few bytes.
        cell_count += sum(map(len, chunk))
        if cell_count > MAX_CELLS:
            raise InputError(f"{context.name} is over the limit of {MAX_CELLS:,} cells; save it as CSV")
        yield chunk


def _convert_cell(cell: object) -> object:
    """Return a date or time as text, and a number or an empty cell unchanged."""
    return cell if cell is None or isinstance(cell, int | float) else str(cell)


def write_excel(stream: BinaryIO, header: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet()

    def make_cell(value: object) -> object:
        would_be_rounded = isinstance(value, int) and abs(value) >= _MAX_EXACT_INTEGER
        if not isinstance(value, str) and not would_be_rounded:
            return value
        cell = WriteOnlyCell(sheet, _escape_text(str(value)))
        cell.data_type = "s"  # Text, even if it starts like a formula.
        return cell

    try:
        sheet.append(list(map(make_cell, header)))
        for row in rows:
            sheet.append([make_cell(format_cell(row.get(name))) for name in header])
    finally:
        workbook.save(stream)  # This also removes openpyxl's temporary file.


def _escape_text(text: str) -> str:
    escaped = _UNWRITABLE.sub(lambda match: f"_x{ord(match[0]):04X}_", text)
    if len(escaped) > MAX_CELL_CHARACTERS:
        raise InputError(
            f"a value is over the limit of {MAX_CELL_CHARACTERS:,} characters for an Excel cell; write CSV"
        )
    return escaped


EXCEL = FileFormat(_matches, _read)
