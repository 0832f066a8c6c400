"""Parquet, through pyarrow."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import BinaryIO

lazy import pyarrow
lazy from pyarrow import compute, types
lazy from pyarrow.parquet import ParquetFile, write_table

from scorer.errors import InputError, format_value
from scorer.io.formats.base import BATCH_ROWS, SCALAR_FIELDS, FileFormat, ReadContext, RowBatch
from scorer.io.sources import SourceContent, check_size, translate_library_errors
from scorer.io.table import Column

_BUFFER_BYTES = 2**20
_SCALAR_BATCH_ROWS = 2**16


def _matches(content: SourceContent, context: ReadContext) -> bool:
    return content.head.startswith(b"PAR1")


def _read(content: SourceContent, context: ReadContext) -> Iterator[RowBatch]:
    with content.open_seekable() as stream, translate_library_errors(content.name, "Parquet"):
        metadata_file = ParquetFile(stream)
        field_columns = context.register_table_header(metadata_file.schema_arrow.names)
        _check_metadata(metadata_file, field_columns, context)
        if context.issues:
            return
        # Strings stay dictionary-encoded, so that their decoded size can be checked before it is allocated.
        scalars = [column for name, column in field_columns.items() if name in SCALAR_FIELDS]
        file = ParquetFile(stream, read_dictionary=scalars, pre_buffer=False, buffer_size=_BUFFER_BYTES)
        batch_rows = BATCH_ROWS if set(field_columns) - set(SCALAR_FIELDS) else _SCALAR_BATCH_ROWS
        row_count = byte_count = 0
        for batch in file.iter_batches(
            batch_rows, columns=list(dict.fromkeys(field_columns.values())), use_threads=False
        ):
            byte_count += sum(map(_count_decoded_bytes, batch.columns))
            check_size(content.name, byte_count)
            values = {name: _decode_values(batch[column]) for name, column in field_columns.items()}
            yield RowBatch(values, range(row_count + 1, row_count + len(batch) + 1))
            row_count += len(batch)


def _check_metadata(file: ParquetFile, field_columns: Mapping[str, str], context: ReadContext) -> None:
    context.check_row_count(file.metadata.num_rows)
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    check_size(context.name, sum(group.total_byte_size for group in groups))
    for name in field_columns.keys() & SCALAR_FIELDS:
        if not context.issues and types.is_nested(file.schema_arrow.field(field_columns[name]).type):
            raise InputError(
                f"{context.name}: the column {format_value(field_columns[name])} contains lists where one value belongs"
            )


def _count_decoded_bytes(array: pyarrow.Array) -> int:
    if not types.is_dictionary(array.type) or types.is_primitive(array.type.value_type):
        return int(array.nbytes)
    return compute.sum(compute.binary_length(array.dictionary).take(array.indices)).as_py() or 0


def _decode_values(array: pyarrow.Array) -> Column:
    values: Column = (array.dictionary_decode() if types.is_dictionary(array.type) else array).to_pylist()
    return values


def write_parquet(stream: BinaryIO, header: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    columns: dict[str, Column] = {name: [] for name in header}
    for row in rows:
        for name, column in columns.items():
            column.append(row.get(name))
    if len(set(map(type, columns.get("id", [])))) > 1:
        columns["id"] = list(map(str, columns["id"]))  # A column has one type, and ids compare as text.
    try:
        write_table(pyarrow.table(columns), stream)
    except (pyarrow.ArrowException, OverflowError, UnicodeEncodeError) as error:
        raise InputError(f"these rows cannot be written as Parquet ({error}); write JSON Lines instead") from error


PARQUET = FileFormat(_matches, _read)
