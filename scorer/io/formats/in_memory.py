"""Read rows from Python objects. Tables are recognized by their public attributes, so no library is imported."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import fields, is_dataclass
from itertools import chain, islice
from typing import Any

lazy import pandas

from scorer.errors import InputError, format_value
from scorer.io.formats.base import ReadContext, RowBatch, iter_dict_batches
from scorer.io.table import Column
from scorer.labels import find_human_label

_BUILTIN_TYPES = {int, str, type(None)}


def read_in_memory(rows: object, context: ReadContext) -> Iterator[RowBatch]:
    """Yield the rows of a table, a dict of columns, a dict of values by id, or a sequence of dicts or of values."""
    if "pandas" in sys.modules and isinstance(rows, pandas.DataFrame | pandas.Series):
        return _read_pandas(rows, context)
    if isinstance(rows, Mapping):
        return _read_mapping(rows, context)
    if (header := _get_header(rows)) and hasattr(rows, "__len__") and hasattr(rows, "__getitem__"):
        get_column, features = rows.__getitem__, getattr(rows, "features", None) or {}
        return read_columns(
            header, lambda name: _decode_classes(get_column(name), features.get(name), context), context
        )
    if isinstance(rows, Iterable) and not isinstance(rows, bytes | Set) and getattr(rows, "ndim", None) != 0:
        return _read_sequence(rows, context)
    raise InputError(
        f"{context.name} cannot be of type {type(rows).__name__}; give a path, a table, a list or an array"
    )


def _get_header(table: object) -> Sequence[str]:
    """Return the column names of a `datasets` Dataset, a pyarrow Table, a polars DataFrame or a record array."""
    record_names = getattr(getattr(table, "dtype", None), "names", None)
    return getattr(table, "column_names", None) or getattr(table, "columns", None) or record_names or ()


def _decode_classes(column: object, feature: object, context: ReadContext) -> object:
    """Return the class names of a `datasets` ClassLabel whose human class is not 0, and any other column unchanged."""
    names = getattr(feature, "names", None) or []
    if context.column_mapping.human or find_human_label(names) in (0, None):
        return column
    return [names[label] if label in range(len(names)) else label for label in _to_list(column)]


def _read_pandas(rows: pandas.DataFrame | pandas.Series, context: ReadContext) -> Iterator[RowBatch]:
    if isinstance(rows, pandas.Series):
        if len(rows) and isinstance(rows.iloc[0], Mapping):
            return _read_sequence(rows, context)
        is_named_for_field = context.find_columns([str(rows.name)]).keys() & {_get_default_field(context), "score"}
        rows = rows.to_frame(rows.name if is_named_for_field else _get_default_field(context))
    levels = {str(name): rows.index.get_level_values(name) for name in rows.index.names if name is not None}
    header = [*map(str, rows.columns), *(name for name in levels if name not in rows.columns)]
    columns = {**levels, **{str(name): column for name, column in rows.items()}}
    if not context.column_mapping.find_column("id", header):
        context.index = rows.index.tolist()
    return read_columns(header, lambda name: columns[name].to_numpy(dtype=object, na_value=None), context)


def _read_mapping(rows: Mapping[object, object], context: ReadContext) -> Iterator[RowBatch]:
    if any(map(_get_header, rows.values())):
        raise InputError(f"{context.name} contains several tables, {format_value(list(rows))}; give one of them")
    header = list(map(str, rows))
    if not context.find_columns(header):
        return read_values_by_id(rows, context)
    if not all(map(_is_sequence, rows.values())):
        return _read_sequence([rows], context)
    return read_columns(header, dict(zip(header, rows.values(), strict=True)).__getitem__, context)


def read_values_by_id(values: Mapping[Any, object], context: ReadContext) -> Iterator[RowBatch]:
    """Yield the rows of a mapping from ids to labels, scores or texts."""
    context.has_unnamed_values = True
    columns = {"id": list(values), _get_default_field(context): list(values.values())}
    return read_columns(list(columns), columns.__getitem__, context)


def _read_sequence(rows: Iterable[object], context: ReadContext) -> Iterator[RowBatch]:
    items = iter(_to_list(rows) if hasattr(rows, "__len__") else rows)
    first = list(islice(items, 1))
    if first and isinstance(_to_dict(first[0], context), Mapping):
        for batch in iter_dict_batches((_to_dict(row, context) for row in chain(first, items)), context):
            yield RowBatch({name: _to_builtins(name, column) for name, column in batch.values.items()}, batch.lines)
    else:
        values = [*first, *items]
        yield from read_columns([_get_default_field(context)], lambda name: values, context)


def read_columns(
    header: Sequence[str], get_column: Callable[[str], object], context: ReadContext
) -> Iterator[RowBatch]:
    """Yield one batch with the requested columns of `header`. Raises `InputError` if their lengths differ."""
    columns = context.register_table_header(header)
    values = {name: _to_builtins(name, _to_list(get_column(column))) for name, column in columns.items()}
    lengths = {name: len(column) for name, column in values.items()}
    if len(set(lengths.values())) > 1:
        raise InputError(f"the columns of {context.name} differ in length: {format_value(lengths)}")
    if header and not context.issues:
        row_count = max(lengths.values()) if values else len(_to_list(get_column(header[0])))
        yield RowBatch(values, range(1, row_count + 1))


def _get_default_field(context: ReadContext) -> str:
    """Return the field that unnamed values, such as a list of labels or of texts, are read as."""
    if not context.required:
        return context.fields[0]
    return next((name for name in context.fields if name != "id"), "id")


def _is_sequence(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)


def _to_dict(row: object, context: ReadContext) -> object:
    """Convert a dataclass, a named tuple or a pair such as (text, label). Return any other row unchanged."""
    if is_dataclass(row):
        return {field.name: getattr(row, field.name) for field in fields(row)}
    if isinstance(row, tuple) and hasattr(row, "_asdict"):
        return row._asdict()
    if isinstance(row, tuple | list) and len(row) == len(context.required) > 1:
        return dict(zip(context.required, row, strict=True))
    return row


def _to_list(column: object) -> Column:
    for method in ("to_pylist", "tolist", "to_list"):
        if hasattr(column, method):
            return list(getattr(column, method)())
    return list(column) if isinstance(column, Iterable) else [column]


def _to_builtins(name: str, column: Column) -> Column:
    """Convert NumPy and torch values to built-in types, and bool labels, as `scores > 0.5` gives, to int."""
    if set(map(type, column)) <= _BUILTIN_TYPES:
        return column
    values = [value.tolist() if hasattr(value, "tolist") else value for value in column]
    return [int(value) if name == "label" and isinstance(value, bool) else value for value in values]
