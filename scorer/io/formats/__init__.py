"""One reader for each file format. To add a format, define a `FileFormat` and list it in `_iter_formats`."""

from collections.abc import Iterator

from scorer.errors import InputError
from scorer.io.formats.base import FileFormat, ReadContext, RowBatch
from scorer.io.formats.jsonl import JSON_LINES
from scorer.io.sources import Source
lazy from scorer.io.formats.delimited import DELIMITED
lazy from scorer.io.formats.excel import EXCEL
lazy from scorer.io.formats.json_document import JSON_DOCUMENT
lazy from scorer.io.formats.parquet import PARQUET

# Files that are passed by mistake, by their first bytes.
_UNSUPPORTED_SIGNATURES = {
    b"version https://git-lfs": "a Git LFS pointer, whose data was never downloaded; run `git lfs pull`",
    b"\xd0\xcf\x11\xe0": "an old or password-protected Office file; save it as .xlsx with no password, or as CSV",
    b"<!DOCTYPE html": "a web page, perhaps saved in place of the file that it links to; download the raw file",
    b"<!doctype html": "a web page, perhaps saved in place of the file that it links to; download the raw file",
    b"%PDF": "a PDF document, not a table",
    b"\x93NUMPY": "a NumPy array; load it and pass it in Python, or save it as CSV with ids",
    b"\x80\x04\x95": "a pickle, which could run code; save the rows as JSON Lines, CSV or Parquet",
    b"\x80\x05\x95": "a pickle, which could run code; save the rows as JSON Lines, CSV or Parquet",
}


def read_file(source: Source, context: ReadContext) -> Iterator[RowBatch]:
    """Yield the rows of `source`, whose first bytes determine the format."""
    with source.open_content() as content:
        for signature, description in _UNSUPPORTED_SIGNATURES.items():
            if content.start.startswith(signature):
                raise InputError(f"{source.name} is {description}")
        file_format = next((each for each in _iter_formats() if each.matches(content, context)), JSON_LINES)
        context.issues.unit = file_format.unit
        yield from file_format.read(content, context)


def _iter_formats() -> Iterator[FileFormat]:
    """Yield the formats in the order in which they are tried. The others are imported only if JSON Lines fails."""
    yield JSON_LINES
    yield from (JSON_DOCUMENT, PARQUET, EXCEL, DELIMITED)
