"""CSV and TSV, with commas, semicolons, tabs or bars between the cells."""

import csv
import io
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice, product, starmap
from typing import BinaryIO, NamedTuple

from scorer.errors import InputError
from scorer.io.formats.base import BATCH_ROWS, FileFormat, ReadContext, RowBatch
from scorer.io.formats.spreadsheet import (
    MAX_HEADER_SEARCH_ROWS,
    HeaderRow,
    escape_formula,
    find_header,
    format_cell,
    iter_sheet_batches,
    unescape_formula,
)
from scorer.io.sources import MAX_LINE_BYTES, SourceContent

SEPARATORS = ",\t;|"
_MAX_HEADER_SEARCH_BYTES = 2**16


class _Dialect(NamedTuple):
    separator: str
    has_space_after_separator: bool
    """Whether a space follows each separator, as in a typed file."""

    def make_reader(self, lines: Iterable[str]) -> Iterator[list[str]]:
        return csv.reader(lines, delimiter=self.separator, skipinitialspace=self.has_space_after_separator, strict=True)


def _matches(content: SourceContent, context: ReadContext) -> bool:
    return content.suffix in (".csv", ".tsv") or _find_dialect(content, context)[1].field_count > 0


def _find_dialect(content: SourceContent, context: ReadContext) -> tuple[_Dialect, HeaderRow]:
    """Return the dialect whose header has the most requested fields, and that header."""
    head_text = content.head[:_MAX_HEADER_SEARCH_BYTES].decode("utf-8-sig", errors="replace")
    separators = "\t" + SEPARATORS if content.suffix == ".tsv" else SEPARATORS
    headers = {}
    for dialect in starmap(_Dialect, product(separators, (False, True))):
        rows: list[list[str]] = []
        with suppress(csv.Error):
            rows += islice(dialect.make_reader(io.StringIO(head_text, newline="")), MAX_HEADER_SEARCH_ROWS)
        headers[dialect] = find_header(rows, context)
    return max(headers.items(), key=lambda item: _rank_header(item[1]))


def _rank_header(header: HeaderRow) -> tuple[int, ...]:
    has_leading_spaces = any(name.startswith(" ") for name in header.names)
    return header.field_count, -header.row, header.has_several_cells, not has_leading_spaces


def _read(content: SourceContent, context: ReadContext) -> Iterator[RowBatch]:
    dialect, header = _find_dialect(content, context)
    if b"\0" in content.head[:4]:  # As in UTF-16.
        context.report_invalid_utf8(1)
    elif header.names:
        yield from iter_sheet_batches(_RowParser(content, dialect, header, context).iter_chunks(), header, context)


class _RowParser:
    """Parses about one block of rows at a time. An invalid row is reported, and yielded as an empty one."""

    def __init__(self, content: SourceContent, dialect: _Dialect, header: HeaderRow, context: ReadContext) -> None:
        self.header, self.context = header, context
        self.reader = dialect.make_reader(chain.from_iterable(map(self._decode_lines, content.blocks)))
        self.next_row = 1
        self.chunk_bytes = 0

    def iter_chunks(self) -> Iterator[list[list[str]]]:
        while rows := self._parse_chunk():
            content = "".join(chain.from_iterable(rows))
            if max(map(len, rows)) > len(self.header.names) or not _is_unicode(content):
                numbered = enumerate(rows, self.next_row)
                rows = [cells if _check_row(cells, row, self.header, self.context) else [] for row, cells in numbered]
            self.next_row += len(rows)
            yield [list(map(unescape_formula, cells)) for cells in rows] if "'" in content else rows

    def _parse_chunk(self) -> list[list[str]]:
        rows: list[list[str]] = []
        self.chunk_bytes = 0
        try:
            with _raise_field_size_limit():
                for cells in islice(self.reader, BATCH_ROWS):
                    rows.append(cells)
                    if self.chunk_bytes:
                        break
        except csv.Error as error:
            hint = 'put a cell that contains quotes inside quotes, and double its own: "a ""b"" c"'
            self.context.issues.add("broken quoting", hint, self.next_row + len(rows), str(error))
            self.context.unreadable_line_count += 1
            rows.append([])
        return rows

    def _decode_lines(self, block: bytes) -> Iterable[str]:
        """Return the lines of `block`. Invalid UTF-8 becomes surrogates, so that the error can name its row."""
        self.chunk_bytes += len(block)
        if self.chunk_bytes > MAX_LINE_BYTES:
            limit = f"{MAX_LINE_BYTES // 2**20} MiB"
            raise InputError(f"{self.context.name} has a row over the limit of {limit}, or a quote with no end")
        return io.StringIO(block.removeprefix(BOM_UTF8).decode(errors="surrogateescape"), newline="")


def _check_row(cells: list[str], row: int, header: HeaderRow, context: ReadContext) -> bool:
    """Return whether `cells` is a valid row, and report it otherwise."""
    if row > header.row and any(cells[len(header.names) :]):
        hint = "put a cell that contains the separator inside quotes, and give every column a name"
        context.issues.add("more cells than the header has", hint, row, f"{len(cells)} cells")
    elif not _is_unicode("".join(cells)):
        context.report_invalid_utf8(row)
    else:
        return True
    context.unreadable_line_count += 1
    return False


def _is_unicode(text: str) -> bool:
    try:
        return text.isascii() or bool(text.encode())
    except UnicodeEncodeError:
        return False


@contextmanager
def _raise_field_size_limit() -> Iterator[None]:
    """Raise the csv module's cell size limit for the block only, since it is global to the process."""
    previous_limit = csv.field_size_limit(MAX_LINE_BYTES)
    try:
        yield
    finally:
        csv.field_size_limit(previous_limit)


def write_delimited(
    stream: BinaryIO, header: Sequence[str], rows: Iterable[Mapping[str, object]], separator: str = ","
) -> None:
    text = io.TextIOWrapper(stream, encoding="utf-8", errors="backslashreplace", newline="")
    try:
        writer = csv.writer(text, delimiter=separator)
        writer.writerow(map(escape_formula, header))
        writer.writerows([escape_formula(format_cell(row.get(name))) for name in header] for row in rows)
    finally:
        text.detach()


DELIMITED = FileFormat(_matches, _read)
