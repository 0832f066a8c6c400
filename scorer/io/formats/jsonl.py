"""JSON Lines. msgspec decodes whole blocks, and a block that it rejects is parsed line by line."""

import io
from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping
from contextlib import suppress
from operator import attrgetter

import msgspec

from scorer.errors import InputError
from scorer.io.formats.base import (
    SCALAR_FIELDS,
    FileFormat,
    ReadContext,
    RowBatch,
    build_batch,
    extract_fields,
    resolve_keys,
)
from scorer.io.formats.json_values import MSGSPEC_ERRORS, describe_json_error, parse_line
from scorer.io.sources import MAX_LINE_BYTES, SourceContent
from scorer.io.table import Column

_FORMAT_HINT = 'write one JSON object on each line, such as {"id": 0, "label": 1}'
_SCALAR = int | float | str | bool | None
_LONG_LINE_BYTES = 200


class _BlockDecoder:
    """Decodes the requested keys of each line in a block, and skips the other keys without building their values."""

    def __init__(self, keys: Mapping[str, str], required: list[str]) -> None:
        types = {key: _SCALAR if name in SCALAR_FIELDS else object for name, key in keys.items()}
        required_keys = {keys[name] for name in required}
        # A key may be any string, and an attribute may not.
        attributes = {key: f"field_{number}" for number, key in enumerate(types)}
        row_type = msgspec.defstruct(
            "Row",
            [(attributes[key], types[key], msgspec.NODEFAULT if key in required_keys else None) for key in types],
            rename={attribute: key for key, attribute in attributes.items()},
            kw_only=True,
            gc=False,
        )
        self._decoder = msgspec.json.Decoder(row_type)
        self._getters = {name: attrgetter(attributes[key]) for name, key in keys.items()}

    def decode(self, block: bytes, line_count: int) -> dict[str, Column] | None:
        """Return the columns of `block`, or None unless each of its `line_count` lines is one valid row."""
        try:
            rows = self._decoder.decode_lines(block)
        except MSGSPEC_ERRORS:
            return None
        if len(rows) != line_count:
            return None
        return {name: list(map(getter, rows)) for name, getter in self._getters.items()}


class _JsonLinesReader:
    def __init__(self, context: ReadContext) -> None:
        self.context = context
        self.line_count = 0
        self.keys: dict[str, str] = {}
        self.decoder: _BlockDecoder | None = None

    def read_block(self, block: bytes) -> Iterator[RowBatch]:
        # Only a block's last line can be long.
        if len(block) - block.rfind(b"\n", 0, -1) - 1 > MAX_LINE_BYTES:
            line, limit = self.line_count + _count_lines(block), f"{MAX_LINE_BYTES // 2**20} MiB"
            raise InputError(f"{self.context.name}, line {line}: over the limit of {limit} for a line")
        if not self.keys:
            # The first row is parsed by itself, since the decoder is built from its keys.
            end = block.find(b"\n", max(block.find(b"{"), 0)) + 1 or len(block)
            yield self._parse_lines(block[:end])
            block = block[end:]
        if block:
            yield self._decode_block(block) or self._parse_lines(block)

    def _decode_block(self, block: bytes) -> RowBatch | None:
        lines = range(self.line_count + 1, self.line_count + 1 + _count_lines(block))
        columns = self.decoder.decode(block, len(lines)) if self.decoder and _is_utf8(block) else None
        if columns is None:
            return None
        self.line_count += len(lines)
        self.context.check_row_count(self.line_count)
        return RowBatch(columns, lines)

    def _parse_lines(self, block: bytes) -> RowBatch:
        lines = block.splitlines()
        self.context.check_row_count(self.line_count + len(lines))
        rows = []
        for line in lines:
            self.line_count += 1
            if (row := self._parse_line(line.removeprefix(BOM_UTF8))) is not None:
                if not self.keys:
                    self.keys = resolve_keys(row, self.context)
                    with suppress(ValueError):  # msgspec has no decoder for a key with a quote or a backslash.
                        self.decoder = _BlockDecoder(self.keys, self.context.required)
                rows.append((self.line_count, extract_fields(row, self.keys, self.context, self.line_count)))
        return build_batch(self.keys, rows)

    def _parse_line(self, line: bytes) -> Mapping[str, object] | None:
        """Return the object on `line`, or None if it is blank or invalid. An invalid line is reported."""
        if b"\0" in line or not _is_utf8(line):
            self.context.unreadable_line_count += 1
            self.context.report_invalid_utf8(self.line_count)
            return None
        if not line.decode().strip():
            return None
        keys = self.keys.values() or [*self.context.fields, *self.context.column_mapping.names.values()]
        try:
            row = parse_line(line, keys)
            if isinstance(row, dict):
                return row
            reason = "not an object"
        except (ValueError, RecursionError) as error:
            reason = describe_json_error(error)
        self.context.unreadable_line_count += 1
        self.context.issues.add("not JSON Lines", _FORMAT_HINT, self.line_count, reason)
        return None


def _count_lines(block: bytes) -> int:
    if block.find(b"\n") > _LONG_LINE_BYTES:
        return len(io.BytesIO(block).readlines())  # On long lines, its memchr is faster than `count`.
    return block.count(b"\n") + (1 if block and not block.endswith(b"\n") else 0)


def _is_utf8(content: bytes) -> bool:
    try:
        return content.isascii() or bool(content.decode())
    except UnicodeDecodeError:
        return False


def _matches(content: SourceContent, context: ReadContext) -> bool:
    """Return whether `content` starts with an object, and is not one object that fills the file."""
    if not content.start.startswith(b"{"):
        return False
    first_line, *later_lines = filter(bytes.strip, content.head.removeprefix(BOM_UTF8).splitlines())
    if later_lines:
        return first_line.rstrip().endswith(b"}") or later_lines[0].startswith(b"{")
    return not content.is_head_complete or _is_row(first_line, content.suffix, context)


def _is_row(line: bytes, suffix: str, context: ReadContext) -> bool:
    """Return whether a file's only `line` is a row, as opposed to an object of columns or of values by id."""
    try:
        values = msgspec.json.decode(line, type=dict[str, msgspec.Raw])
    except MSGSPEC_ERRORS:
        return suffix != ".json"
    if values and all(memoryview(value)[0] in b"[{" for value in values.values()):
        return False
    return bool(context.find_columns(list(values))) or suffix in (".jsonl", ".ndjson")


def _read(content: SourceContent, context: ReadContext) -> Iterator[RowBatch]:
    reader = _JsonLinesReader(context)
    for block in content.blocks:
        yield from reader.read_block(block)


JSON_LINES = FileFormat(_matches, _read, unit="line")
