"""A file that is one JSON value: an array of rows, an object of columns, or an object of rows or values by id."""

import json
from collections.abc import Iterator
from typing import Any

from scorer.errors import InputError, format_value
from scorer.io.formats.base import FileFormat, ReadContext, RowBatch, iter_dict_batches
from scorer.io.formats.in_memory import read_columns, read_values_by_id
from scorer.io.formats.json_values import MAX_VALUES_PER_DOCUMENT, describe_json_error, has_more_values
from scorer.io.sources import SourceContent

_INDEX_COLUMN = "__index_level_0__"  # The name that pandas gives an unnamed index in Parquet.


def _matches(content: SourceContent, context: ReadContext) -> bool:
    # A table's title may start with a bracket too.
    return content.start.startswith((b"[", b"{")) and not content.start[1:2].isalpha()


def _read(content: SourceContent, context: ReadContext) -> Iterator[RowBatch]:
    document = _parse_document(b"".join(content.blocks), context)
    return _read_object(document, context) if isinstance(document, dict) else iter_dict_batches(document, context)


def _read_object(document: dict[str, Any], context: ReadContext) -> Iterator[RowBatch]:
    header, values = list(document), list(document.values())
    has_fields = bool(context.find_columns(header))
    if not document:
        return iter(())
    row_arrays = [value for value in values if isinstance(value, list) and value and isinstance(value[0], dict)]
    if len(row_arrays) == 1 and not has_fields:  # As in {"predictions": [...]}.
        return iter_dict_batches(row_arrays[0], context)
    if all(isinstance(value, list) for value in values) and (has_fields or "score" not in context.fields):
        return read_columns(header, document.__getitem__, context)
    if all(isinstance(value, dict) for value in values):
        if not has_fields:
            return iter_dict_batches(({"id": key} | row for key, row in document.items()), context)
        # By default, pandas writes each column as an object from index to value.
        columns = {_INDEX_COLUMN: {index: index for index in values[0]}, **document}
        return read_columns(list(columns), lambda name: [columns[name].get(index) for index in values[0]], context)
    return iter_dict_batches([document], context) if has_fields else read_values_by_id(document, context)


def _parse_document(content: bytes, context: ReadContext) -> Any:
    """Return the value in `content`, or report why it is invalid and return an empty list."""
    if has_more_values(content, MAX_VALUES_PER_DOCUMENT):
        limit = f"{MAX_VALUES_PER_DOCUMENT:,} values"
        raise InputError(f"{context.name} is over the limit of {limit} for a JSON document; save it as JSON Lines")

    def build_object(pairs: list[tuple[str, object]]) -> dict[str, object]:
        built: dict[str, object] = {}
        for key, value in pairs:
            if key in built:
                context.issues.add("repeated key", "give each id or column exactly once", None, format_value(key))
            built[key] = value
        return built

    try:
        text = content.decode("utf-8-sig")
        return json.loads(text, object_pairs_hook=build_object if text.lstrip().startswith("{") else None)
    except UnicodeDecodeError as error:
        context.issues.unit = "line"
        context.report_invalid_utf8(content.count(b"\n", 0, error.start) + 1)
    except (ValueError, RecursionError) as error:
        context.issues.unit = "line"
        hint = 'write one array of objects such as {"id": 0, "label": 1}, or one such object on each line'
        context.issues.add("not valid JSON", hint, getattr(error, "lineno", 1), describe_json_error(error))
    return []


JSON_DOCUMENT = FileFormat(_matches, _read)
