"""Read labelled rows for training, and texts for prediction."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from baselines.core.detector import Row
from baselines.data.documents import DOCUMENT_SUFFIXES, TEXT_SUFFIXES, UnreadableDocumentError, read_document
from scorer.checks.alignment import Id
from scorer.checks.schema import check_labels, check_labels_match_models, check_reference, check_texts
from scorer.errors import InputError, InvalidFileError, Parameter, UsageError, escape_unprintable, format_value
from scorer.io.columns import ALTERNATE_ID, DEFAULT_COLUMNS, ColumnMapping, find_alternate_id, is_pandas_index
from scorer.io.records import NO_ROWS, RowsLike, read_batches, read_table
from scorer.io.sources import StrPath, get_single_source, is_hidden, is_table_name
from scorer.io.table import Table, check_named_columns, has_values
from scorer.text.normalization import count_words
from scorer.tracks.definitions import Track

BATCH_CHARACTERS = 2**22
_MAX_LISTED_FILES = 5
# These cannot be read, but are reported as documents. A file of any other name is read as rows.
_OTHER_DOCUMENT_SUFFIXES = (".doc", ".odt", ".rtf", ".pages", ".epub", ".html", ".htm", ".jpg", ".jpeg", ".png")
_FILE_NAME = re.compile(r"[^\n\0]{1,250}\.(jsonl?|[ct]sv|xlsx|parquet|gz|txt|md|docx|pdf)")
# The start of JSON rows, of a delimited header with a text column, or of a gzip, zip or Parquet file.
_TABLE_PREFIX = re.compile(
    rb"""(?x) (\xef\xbb\xbf)? \s* ( (\[\s*)? \{\s*" | \x1f\x8b | PK\x03\x04 | PAR1 | text\r?\n
    | (?=[^\n]*[,;\t]) ([^\n,;\t]{0,40}[,;\t])* "?(?i:text|essay)"? ([,;\t][^\n,;\t]{0,40})* \r?\n )"""
)
_SNIFF_BYTES = 4096


@dataclass
class TextBatch:
    """Texts for prediction, with their ids as written."""

    ids: list[Id]
    texts: list[str]
    keys: set[Id] = field(default_factory=set)
    """The normalized ids, as the scorer compares them."""
    labels: list[object] = field(default_factory=list)
    """The labels as written, with None for a row that has none."""
    errors: dict[Id, str] = field(default_factory=dict)
    """The reason for each document that could not be read, by id. Its text is empty."""

    @property
    def has_labels(self) -> bool:
        return has_values(self.labels)

    @property
    def readable_texts(self) -> list[str]:
        if not self.errors:
            return self.texts
        return [text for row_id, text in zip(self.ids, self.texts, strict=True) if row_id not in self.errors]


def read_labelled_table(
    rows: RowsLike, track: Track, fields: Sequence[str] = (), *, columns: ColumnMapping = DEFAULT_COLUMNS
) -> Table:
    """Return the validated text, label, source and model of each row, and its `fields`. Raises `InputError`."""
    optional = ["source", "model", *fields]
    table = read_table(rows, ["text", "label"], optional, columns=columns, name="the training table")
    check_named_columns(columns, [table], table.columns)
    check_texts(table)
    check_labels(table, track, signed=False)
    check_labels_match_models(table, track)
    if track.is_boundary and not table.issues:
        for row, (text, label) in enumerate(zip(table["text"], table["label"], strict=True)):
            if label > count_words(text):
                table.issues.add(
                    "boundary past the last word", 'labels index text.split(" ")', table.get_line_number(row)
                )
    if table.issues:
        raise InvalidFileError(table.name, "training", table.issues)
    return table


def convert_to_rows(table: Table) -> list[Row]:
    sources = [None if source is None else str(source) for source in table["source"]]
    models = [None if model is None else str(model) for model in table["model"]]
    return list(map(Row, table["text"], table["label"], sources, models, strict=True))


def read_rows(rows: RowsLike, track: Track, *, columns: ColumnMapping = DEFAULT_COLUMNS) -> list[Row]:
    """Read labelled rows from a file, a list of files, a table, or a list of dicts, `Row`s or (text, label) pairs."""
    tables = (read_labelled_table(part, track, columns=columns) for part in split_file_list(rows))
    return [row for table in tables for row in convert_to_rows(table)]


def split_file_list(rows: RowsLike) -> Sequence[RowsLike]:
    """Return the paths in a list of files, or `[rows]` for any other input. A string must name an existing file."""
    if isinstance(rows, list | tuple) and rows and all(map(_is_path, rows)):
        return rows
    return [rows]


def _is_path(value: object) -> bool:
    return isinstance(value, os.PathLike) or (isinstance(value, str) and os.path.isfile(value))


def read_in_memory_texts(
    texts: str | Iterable[object] | TextBatch, *, columns: ColumnMapping = DEFAULT_COLUMNS
) -> TextBatch:
    """Read one string, a list, an array, a Series, a table with a "text" column, or one or more `Path`s.

    `ids` is empty unless the table has ids. Raises `InputError`.
    """
    if isinstance(texts, TextBatch):
        return texts
    items: Sequence[Any] = [texts] if isinstance(texts, str) else texts if isinstance(texts, list | tuple) else ()
    if items and all(map(_is_path_string, items)):
        raise UsageError(f"a string is read as a text; to read the file or directory, pass Path({items[0]!r})")
    if isinstance(texts, str):
        return TextBatch([], [texts])
    if items and all(isinstance(item, os.PathLike) for item in items):
        return read_texts(items, columns=columns)
    if isinstance(texts, os.PathLike) and os.path.exists(texts) and _are_documents([texts]):
        return read_texts([texts])
    table = read_table(texts, ["text"], ["id", "label"], columns=columns, name="the table of texts")
    check_named_columns(columns, [table], ["id", "text"])
    check_texts(table)
    table.issues.pop(NO_ROWS, None)
    if table.issues:
        raise InvalidFileError(table.name, "text", table.issues)
    return TextBatch([] if table.has_generated_ids else table["id"], table["text"], labels=table["label"])


def _is_path_string(value: object) -> bool:
    if not isinstance(value, str):
        return False
    return os.path.isfile(value) if _FILE_NAME.fullmatch(value) else "/" in value[1:] and os.path.isdir(value)


def read_texts(
    paths: Sequence[StrPath], *, columns: ColumnMapping = DEFAULT_COLUMNS, require_ids: bool = True
) -> TextBatch:
    """Read one file of rows, or documents and directories of them. A document's id is its path."""
    merged = TextBatch([], [])
    for batch in _iter_batches(paths, columns, require_ids=require_ids):
        merged.ids += batch.ids
        merged.texts += batch.texts
        merged.keys |= batch.keys
        merged.labels += batch.labels
        merged.errors |= batch.errors
    return merged


@dataclass
class TextStream:
    """Batches of texts, which can be iterated once. `character_count` is None if the texts have not been read yet."""

    batches: Iterator[TextBatch]
    character_count: int | None

    def __iter__(self) -> Iterator[TextBatch]:
        return self.batches


def stream_texts(
    paths: Sequence[StrPath], *, columns: ColumnMapping = DEFAULT_COLUMNS, batch_characters: int = BATCH_CHARACTERS
) -> TextStream:
    """Like `read_texts`, but return batches of about `batch_characters` characters, without `keys`.

    The entire input is validated before this returns, so an error on its last line wastes no prediction time. Only a
    pipe, which cannot be read twice, is kept in memory.
    """
    if not all(os.path.isfile(path) or os.path.isdir(path) for path in paths):
        batch = read_texts(paths, columns=columns)
        return TextStream(regroup_batches([batch], batch_characters), sum(map(len, batch.texts)))
    character_count = None
    if _are_documents(paths):
        _list_documents(paths)
    else:
        character_count = sum(len(text) for batch in _iter_batches(paths, columns) for text in batch.texts)
    return TextStream(regroup_batches(_iter_batches(paths, columns), batch_characters), character_count)


def regroup_batches(batches: Iterable[TextBatch], max_characters: int) -> Iterator[TextBatch]:
    group, size = TextBatch([], []), 0
    for batch in batches:
        for row_id, text in zip(batch.ids, batch.texts, strict=True):
            group.ids.append(row_id)
            group.texts.append(text)
            if row_id in batch.errors:
                group.errors[row_id] = batch.errors[row_id]
            size += len(text) + 1
            if size >= max_characters:
                yield group
                group, size = TextBatch([], []), 0
    if group.ids:
        yield group


def _iter_batches(paths: Sequence[StrPath], columns: ColumnMapping, *, require_ids: bool = True) -> Iterator[TextBatch]:
    if _are_documents(paths):
        return map(_read_document_batch, _list_documents(paths))
    if Path(paths[0]).suffix.lower() == ".zip" and os.path.isfile(paths[0]):
        try:
            get_single_source(paths[0])
        except InputError as error:
            raise InputError(t"{error}. To read the documents in a zip, unzip it and pass the directory.") from error
    return _iter_table_batches(paths[0], columns, require_ids=require_ids)


def _are_documents(paths: Sequence[StrPath]) -> bool:
    """Return whether `paths` name documents and directories, as opposed to one file of rows."""
    path = Path(paths[0])
    return len(paths) > 1 or path.is_dir() or _is_document(path) or path.suffix.lower() in _OTHER_DOCUMENT_SUFFIXES


def _is_document(path: Path) -> bool:
    suffix = path.suffix.lower()
    return is_text_file(path) if suffix in TEXT_SUFFIXES and path.is_file() else suffix in DOCUMENT_SUFFIXES


def _list_documents(paths: Sequence[StrPath]) -> list[Path]:
    """Return the distinct files in `paths`. Raises `InputError` for a missing path, or a directory with no document."""
    files = []
    for path in map(Path, paths):
        if path.is_dir():
            children = _list_visible_files(path)
            if not any(map(_is_document, children)):
                raise InputError(f"{path} contains no {', '.join(DOCUMENT_SUFFIXES)} document")
            files += children
        elif not path.exists():
            raise InputError(f"cannot read {escape_unprintable(str(path))}: no such file")
        elif is_table_name(path.name):
            raise InputError(f"{path} is a file of rows, which must be the only input")
        else:
            files.append(path)
    return list(dict.fromkeys(files))


def _read_document_batch(path: Path) -> TextBatch:
    document_id = path.as_posix()
    try:
        if path.suffix.lower() in TEXT_SUFFIXES and not _is_document(path):
            raise UnreadableDocumentError(path, "it is a file of rows, which must be the only input")
        return TextBatch([document_id], [read_document(path)], {document_id})
    except UnreadableDocumentError as error:
        return TextBatch([document_id], [""], {document_id}, errors={document_id: error.reason})


def _iter_table_batches(path: StrPath, columns: ColumnMapping, *, require_ids: bool) -> Iterator[TextBatch]:
    """The last batch has no texts and all the keys. If the file is invalid, the error is raised instead."""
    ids = None
    alternate_ids: list[object] = []
    for batch in read_batches(path, ["text"], ["id", "label"], columns=columns):
        check_texts(batch)
        if not batch.issues:
            yield TextBatch(list(batch["id"]), batch["text"], labels=batch["label"])
        if ids is None:
            ids = Table(batch.name, {"id": []}, batch.issues)
        ids.extend(batch)
        alternate_ids += batch.columns.get(ALTERNATE_ID, ())
    assert ids is not None
    check_named_columns(columns, [ids], ["id", "text"])
    keys = set(check_reference(ids, "text").ids)
    if require_ids:
        _reject_alternate_ids(ids, alternate_ids)
    yield TextBatch([], [], keys)


def _reject_alternate_ids(table: Table, alternate_ids: Sequence[object]) -> None:
    """Raise if another column looks like ids, since generated row numbers would be mistaken for its values."""
    column = find_alternate_id(table.header)
    values = list(map(str, alternate_ids))
    are_ids = len(set(values)) == len(values) and values != list(map(str, range(len(values))))
    if column and not is_pandas_index(column) and are_ids:
        raise InputError(
            t'{table.name} has no "id", but has {format_value(column)}; pass {Parameter("columns", {"id": column})}'
        )


def _list_visible_files(directory: Path) -> list[Path]:
    files = (path for path in sorted(directory.rglob("*")) if not path.is_dir())
    return [path for path in files if not is_hidden(path.relative_to(directory).as_posix())]


def list_input_files(directory: Path, suffixes: Sequence[str]) -> list[Path]:
    """Return every file below `directory` that is not hidden. Raises `InputError` if one has another suffix."""
    files = _list_visible_files(directory)
    unsupported = [escape_unprintable(str(path)) for path in files if path.suffix.lower() not in suffixes]
    suffix_list = " or ".join(suffixes)
    if not files:
        raise InputError(f"{directory} contains no {suffix_list} file")
    if unsupported:
        remainder = (
            f" and {len(unsupported) - _MAX_LISTED_FILES:,} more" if len(unsupported) > _MAX_LISTED_FILES else ""
        )
        listed = ", ".join(unsupported[:_MAX_LISTED_FILES]) + remainder
        raise InputError(
            f"only {suffix_list} files are read from a directory, and {directory} also contains {listed}. "
            "Save those as plain text, move them, or name the files to read."
        )
    return files


def has_table_prefix(content: bytes) -> bool:
    """Return whether `content` starts as a file of rows does, as opposed to a plain text."""
    return bool(_TABLE_PREFIX.match(content[:_SNIFF_BYTES]))


def is_text_file(path: Path) -> bool:
    """Return whether the file is a single text. JSON Lines and tables are often saved as .txt too."""
    if path.suffix.lower() not in TEXT_SUFFIXES:
        return False
    with path.open("rb") as stream:
        return not has_table_prefix(stream.read(_SNIFF_BYTES))
