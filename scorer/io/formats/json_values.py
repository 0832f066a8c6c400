"""Parse JSON in bounded memory, with the json module, which unlike msgspec accepts NaN and lone surrogates."""

import json
import re
from collections.abc import Iterable
from itertools import islice

import msgspec

# A parsed value can take 30 times the memory of its text.
MAX_VALUES_PER_LINE = 200_000
MAX_VALUES_PER_DOCUMENT = 5_000_000

MSGSPEC_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_NEXT_VALUE = rb'(?s)(?:[^",\[{]++|"(?:[^"\\]++|\\.)*+"?)*+(?:[,\[{]|\Z)'


class TooManyValuesError(ValueError):
    """A requested field has more than `MAX_VALUES_PER_LINE` values."""


def parse_line(line: bytes, requested_keys: Iterable[str]) -> object:
    """Return the value on `line`. Above `MAX_VALUES_PER_LINE` values, only `requested_keys` are decoded."""
    if not has_more_values(line, MAX_VALUES_PER_LINE):
        return json.loads(line.decode())
    keys = {f"field_{number}": key for number, key in enumerate(set(requested_keys))}
    fields = [(attribute, msgspec.Raw, msgspec.Raw()) for attribute in keys]
    try:
        row = msgspec.json.decode(line, type=msgspec.defstruct("Row", fields, rename=keys))
    except MSGSPEC_ERRORS as error:
        raise TooManyValuesError from error
    parts = {key: bytes(getattr(row, attribute)) for attribute, key in keys.items()}
    if any(has_more_values(part, MAX_VALUES_PER_LINE) for part in parts.values()):
        raise TooManyValuesError
    return {key: json.loads(part) for key, part in parts.items() if part}


def has_more_values(content: bytes, limit: int) -> bool:
    """Return whether `content` has more than `limit` commas and opening brackets outside strings."""
    if len(content) <= limit or sum(map(content.count, (b",", b"[", b"{"))) <= limit:
        return False
    return next(islice(re.finditer(_NEXT_VALUE, content), limit, None), None) is not None


def describe_json_error(error: ValueError | RecursionError) -> str:
    """Return the reason for a parsing failure, for a message."""
    if isinstance(error, json.JSONDecodeError):
        return f"{error.msg} at column {error.colno}"
    if isinstance(error, TooManyValuesError):
        return f"over the limit of {MAX_VALUES_PER_LINE:,} values"
    return "a number too long or nesting too deep"
