"""Write rows in the format that a file suffix selects."""

import json
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import BinaryIO

import jsonlines

from scorer.io.formats import delimited, excel, parquet

Rows = Iterable[Mapping[str, object]]

_TABLE_WRITERS: dict[str, Callable[[BinaryIO, Sequence[str], Rows], None]] = {
    ".csv": delimited.write_delimited,
    ".tsv": partial(delimited.write_delimited, separator="\t"),
    ".xlsx": excel.write_excel,
    ".parquet": parquet.write_parquet,
}


def write_format(suffix: str, stream: BinaryIO, rows: Rows, header: Sequence[str]) -> None:
    """Write `rows` to `stream`, as JSON Lines if `suffix` is unknown. An empty `header` means every key of any row."""
    write_table = _TABLE_WRITERS.get(suffix)
    if not write_table:
        (write_json_array if suffix == ".json" else write_json_lines)(stream, rows)
    elif header:
        write_table(stream, header, rows)
    else:
        # The last row may add a column to the header, so the rows are spooled to disk until it is known.
        keys: dict[str, object] = {}
        with tempfile.TemporaryFile("w+") as spool:
            for row in rows:
                keys.update(row)
                print(json.dumps(dict(row), default=str), file=spool)
            spool.seek(0)
            write_table(stream, list(keys), map(json.loads, spool))


def write_json_lines(stream: BinaryIO, rows: Rows) -> None:
    # ASCII escapes preserve lone surrogates, and decode the same under any system's default encoding.
    jsonlines.Writer(stream, dumps=json.dumps).write_all(rows)


def write_json_array(stream: BinaryIO, rows: Rows) -> None:
    stream.write(b"[")
    for index, row in enumerate(rows):
        stream.write((b",\n" if index else b"\n") + json.dumps(row).encode())
    stream.write(b"\n]\n")
