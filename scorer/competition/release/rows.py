"""Labelled rows as `init` and `correct` read them. Their texts stay in a temporary file, which bounds memory use."""

import hashlib
import json
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from json.encoder import encode_basestring_ascii
from pathlib import Path
from typing import IO

from msgspec import Struct

from scorer.checks.alignment import Id
from scorer.checks.schema import check_labels_match_models, check_reference
from scorer.competition.dataset import TRAINING_SPLIT, is_unlabelled_test, parse_usage_column
from scorer.errors import InvalidFileError, Message, Parameter
from scorer.io.atomic import create_file_atomically
from scorer.io.columns import ColumnMapping
from scorer.io.records import read_table
from scorer.io.table import Table, check_named_columns
from scorer.text.normalization import hash_and_normalize_text
from scorer.text.prefixes import extract_prefix
from scorer.tracks.definitions import Track

TASK_COLUMNS = ("model", "source", "language")
"""The metadata that is published with training rows, and encrypted with gold rows. Other columns are not kept."""

_ROW_COLUMNS = ("id", "text", "label", "usage")
_SPOOL_BUFFER_BYTES = 2**13


class SpooledText(Struct, frozen=True, gc=False):
    """A text in a `TextSpool`: its JSON form at `offset`, followed by its normalized form. Sizes are in bytes."""

    offset: int
    json_size: int
    normalized_size: int
    digest: str
    """The result of `hash_text`."""
    prefix: str
    """The result of `extract_prefix`."""


class LabelledRow(Struct, gc=False):
    label: int | None
    """None for a row that is known only from the participants' files."""
    original_id: Id | None = None
    """The id in the organiser's file, if that file has ids."""
    id: Id | None = None
    """The id that participants see, once one is issued."""
    text: SpooledText | None = None
    text_id: str = ""
    """A hash of the text. The encrypted gold stores it in place of the text."""
    usage: str | None = None
    metadata: dict[str, object] | None = None

    def get_boundary(self, track: Track) -> int:
        """Return the label in a boundary track, and otherwise 0."""
        return (self.label or 0) if track.is_boundary else 0

    def get_task_metadata(self) -> dict[str, object]:
        return {name: value for name, value in (self.metadata or {}).items() if name in TASK_COLUMNS}


@dataclass
class ReleaseReport:
    """The output of `init` or `correct` for the organiser."""

    messages: list[Message] = field(default_factory=list)
    warnings: list[Message] = field(default_factory=list)
    leaks: list[str] = field(default_factory=list)
    """Findings of the leak audit that only the organiser can fix."""


class TextSpool:
    """Stores texts in an empty `file`. Each form of a text that a release needs is computed once, when it is stored."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._size = 0
        self._is_at_end = True

    def store_cell(self, value: object) -> object:
        """Store a string and return its `SpooledText`. Return any other value unchanged."""
        if not isinstance(value, str):
            return value
        if not self._is_at_end:  # A seek flushes the buffer.
            self._file.seek(self._size)
            self._is_at_end = True
        encoded, (digest, normalized) = encode_basestring_ascii(value).encode(), hash_and_normalize_text(value)
        text = SpooledText(self._size, len(encoded), len(normalized), digest, extract_prefix(value))
        self._size += self._file.write(encoded) + self._file.write(normalized)
        return text

    def read_text(self, row: LabelledRow) -> str:
        """Return the text of `row`, or an empty string if it has none."""
        return str(json.loads(self._read(row.text.offset, row.text.json_size).decode())) if row.text else ""

    def read_normalized_text(self, row: LabelledRow) -> bytes:
        return self._read(row.text.offset + row.text.json_size, row.text.normalized_size) if row.text else b""

    def read_prefix_text(self, row: LabelledRow, track: Track) -> str:
        """Return enough of the text of `row` for a `PrefixIndex`. A boundary needs the original white space."""
        return row.text.prefix if row.text and not track.is_boundary else self.read_text(row)

    def compute_text_id(self, row: LabelledRow, track: Track) -> str:
        """Hash the text of `row`. White space and case are ignored, except where a boundary counts the spaces."""
        if row.text and not track.is_boundary:
            return row.text.digest
        return hashlib.sha256(self.read_text(row).encode(errors="surrogatepass")).hexdigest()[:16]

    def write_jsonl(self, path: Path, rows: Iterable[LabelledRow], fields: Sequence[str] = ()) -> None:
        """Write the id and the text of each row, and then `fields`: "label" or names of its metadata."""
        encode_value = lru_cache(typed=True)(json.dumps)
        with create_file_atomically(path) as stream:
            for row in rows:
                assert row.text
                values = (row.metadata or {}) | {"label": row.label}
                tail = "".join([f', "{name}": {encode_value(values[name])}' for name in fields])
                text = self._read(row.text.offset, row.text.json_size)
                stream.write(b'{"id": %b, "text": %b%b}\n' % (_encode_id(row.id), text, tail.encode()))

    def _read(self, offset: int, size: int) -> bytes:
        self._is_at_end = False
        self._file.seek(offset)
        return self._file.read(size)


def _encode_id(row_id: Id | None) -> bytes:
    return b"%d" % row_id if isinstance(row_id, int) else json.dumps(row_id).encode()


@contextmanager
def open_text_spool() -> Iterator[TextSpool]:
    with tempfile.TemporaryFile(buffering=_SPOOL_BUFFER_BYTES) as file:
        yield TextSpool(file)


def read_labelled_table(
    path: Path, spool: TextSpool, columns: ColumnMapping, extra_columns: tuple[str, ...] = ()
) -> Table:
    """Read an organiser's file without validating its rows. Its texts go to `spool`."""
    optional = ["id", "text", "usage", *TASK_COLUMNS, *extra_columns]
    table = read_table(path, ["label"], optional, columns=columns, convert={"text": spool.store_cell})
    check_named_columns(columns, [table], _ROW_COLUMNS)
    return table


def parse_labelled_rows(table: Table, spool: TextSpool, track: Track, split: str) -> list[LabelledRow]:
    """Return the rows of `table`, or none if it is a test file without labels. Raise all its errors together."""
    if is_unlabelled_test(table, split):
        return []
    has_texts = table.has_field("text")
    for index, text in enumerate(table["text"] if has_texts else ()):
        if not isinstance(text, SpooledText):
            table.issues.add("no text", "every row needs a text", table.get_line_number(index))
    if not has_texts and not table.issues and (table.has_generated_ids or split == TRAINING_SPLIT):
        table.issues.add('no "text"', t"name the column of the texts with {Parameter('columns', {'text': 'NAME'})}")
    role = "training" if split == TRAINING_SPLIT else "gold"
    usage = parse_usage_column(check_reference(table, role, track))
    check_labels_match_models(table, track)
    if table.issues:
        raise InvalidFileError(table.name, role, table.issues)

    metadata = {
        name: [value if isinstance(value, str | int | float) else None for value in table[name]]
        for name in table.columns
        if name not in _ROW_COLUMNS and table.has_field(name)
    }
    rows = []
    for index, (row_id, label, text) in enumerate(zip(table["id"], table["label"], table["text"], strict=True)):
        row = LabelledRow(label, None if table.has_generated_ids else row_id, usage=usage[index] if usage else None)
        if has_texts:
            row.text = text
            row.text_id = spool.compute_text_id(row, track)
        if metadata:
            row.metadata = {name: values[index] for name, values in metadata.items()}
        rows.append(row)
    return rows
