"""Overwrite protection.

A command never replaces one of its inputs. It replaces an earlier output of the same kind, and anything else only with
`force`. Commands call `check_output` before their long work starts.
"""

import json
import os
import re
import zipfile
from collections.abc import Callable, Collection, Iterable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from scorer.errors import InputError, Parameter
from scorer.io.atomic import write_file
from scorer.io.records import read_batches
from scorer.io.sources import OS_METADATA_FILES, get_format_suffix

DIRECTORY_MARKER = ".semeval-mgt.json"
PREDICTION_FIELDS = ("id", "label", "score", "probs", "interval", "verdict", "reason", "disguised")
_PREDICTION_ONLY_FIELDS = ("probs", "interval")
_SPREADSHEET_SUFFIXES = (".csv", ".tsv", ".xlsx")
_MAX_MARKER_SEARCH_BYTES = 4096
_SHEET_MEMBER = re.compile(r"xl/(work|chart)sheets/[^/]+\.xml")
_PREDICTION_NAME = re.compile(r"(?i:pred)|^subtask_")
_OUTPUT_NAME = re.compile(r"(?i)pred|subm|^subtask_|^out(put)?(?![a-z])")
_GOLD_NAME = re.compile(
    r"^subtask[ABC]|(?i:gold|truth|annotat|solution|answer|(?<![a-z])(labels|key)(?![a-z])"
    r"|^(train|dev|val|valid|validation|test)\.)"
)
_GOLD_DIRECTORY_NAME = re.compile(r"(?i)(?<![a-z])gold(?![a-z])")


@dataclass(frozen=True)
class OutputKind:
    """A kind of output. `title` completes "it is not ...", and `is_generated_output` recognizes an earlier one."""

    title: str
    is_generated_output: Callable[[Path], bool]
    is_directory: bool = False


def check_output(out: Path, kind: OutputKind, *, inputs: Iterable[object] = (), force: bool = False) -> None:
    """Raise `InputError` unless `out` may be written.

    `inputs` are the paths that the command reads; None and rows in memory are ignored. A directory output is assumed
    to be replaced entirely, so to write into a directory that contains other files, check each file.
    """
    if not out.exists() or out.is_char_device() or out.is_fifo():
        _check_writable(out)
        return
    if out.is_dir() != kind.is_directory:
        raise InputError(f"{out} is a {'directory' if out.is_dir() else 'file'}; choose another name for the output")
    for path in inputs:
        if isinstance(path, str | os.PathLike) and path and os.path.exists(path):
            _check_not_input(out, Path(path), kind)
    if out.is_dir() and any(path.resolve().is_relative_to(out.resolve()) for path in (Path.cwd(), Path.home())):
        raise InputError(
            f"{out} contains your working or home directory, so it is never replaced; choose a new directory"
        )
    if not force and not _is_replaceable(out, kind):
        option = Parameter("force", True)
        raise InputError(t"{out} exists and is not {kind.title}; choose another name, or pass {option} to replace it")


def _check_writable(out: Path) -> None:
    ancestor = next(directory for directory in out.absolute().parents if directory.exists())
    if not ancestor.is_dir():
        raise InputError(f"cannot write {out}: {ancestor} is a file")
    if not out.exists() and not os.access(ancestor, os.W_OK):
        raise InputError(f"cannot write {out}: there is no permission to write in {ancestor}")


def _check_not_input(out: Path, input_path: Path, kind: OutputKind) -> None:
    is_inside_input = out.resolve().is_relative_to(input_path.resolve())
    if out.samefile(input_path) or (is_inside_input and not _is_replaceable(out, kind)):
        raise InputError(f"{out} is also an input; choose another name for the output")
    if input_path.resolve().is_relative_to(out.resolve()):
        raise InputError(f"{out} contains the input {input_path}; choose another directory for the output")


def _is_replaceable(path: Path, kind: OutputKind) -> bool:
    """Return whether `path` is empty, or is an earlier output of `kind`."""
    if not any(path.iterdir()) if path.is_dir() else path.stat().st_size == 0:
        return True
    try:
        return kind.is_generated_output(path) and not _has_several_sheets(path)
    except InputError, OSError, ValueError:
        return False


def _has_several_sheets(path: Path) -> bool:
    """Return whether `path` is a workbook with a second sheet, which only a user can have added."""
    if path.suffix.lower() != ".xlsx" or not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as workbook:
        return sum(bool(_SHEET_MEMBER.fullmatch(name)) for name in workbook.namelist()) > 1


def make_rows_output_kind(title: str, fields: Collection[str], *, needs: Collection[str] = ()) -> OutputKind:
    """Return the kind of a file of rows that has the columns `needs`, only columns in `fields`, and no gold's name."""

    def is_generated_output(path: Path) -> bool:
        header = _read_header(path, fields)
        return bool(header) and set(needs) <= header <= set(fields) and not _is_named_as_gold(path)

    return OutputKind(title, is_generated_output)


def _is_prediction_file(path: Path) -> bool:
    header = {"id" if name == "ID" else name for name in _read_header(path, PREDICTION_FIELDS)}
    if not {"id"} < header <= set(PREDICTION_FIELDS):
        return False
    if not header.isdisjoint(_PREDICTION_ONLY_FIELDS):
        return True
    # Ids with labels or scores could also be gold labels or grades, so the file name must decide.
    if get_format_suffix(path.name) in _SPREADSHEET_SUFFIXES and not _OUTPUT_NAME.search(path.name):
        return False
    return not _is_named_as_gold(path)


def _is_named_as_gold(path: Path) -> bool:
    if _PREDICTION_NAME.search(path.name):
        return False
    return bool(_GOLD_NAME.search(path.name) or _GOLD_DIRECTORY_NAME.search(Path(os.path.abspath(path)).parent.name))


def _read_header(path: Path, fields: Collection[str]) -> set[str]:
    with closing(read_batches(path, [], list(fields))) as batches:
        return set(next(batches).header)


PREDICTIONS = OutputKind("a prediction file", _is_prediction_file)


def format_marker(kind: str) -> str:
    """Return the text that identifies a generated file of `kind`. It belongs in a comment near the file's start."""
    return f"semeval-mgt output: {kind};"


def make_marked_file_kind(kind: str) -> OutputKind:
    """Return the kind of a text file that contains `format_marker(kind)`."""

    def is_generated_output(path: Path) -> bool:
        with path.open("rb") as stream:
            return format_marker(kind).encode() in stream.read(_MAX_MARKER_SEARCH_BYTES)

    return OutputKind(f"an earlier {kind}", is_generated_output)


def mark_directory(directory: Path, kind: str, *, subject: str = "") -> None:
    """Record that the files now in `directory` are an output of `kind`. `subject` distinguishes outputs of one kind."""
    record = {"format": 1, "kind": kind, "subject": subject, "files": sorted(list_output_files(directory))}
    write_file(directory / DIRECTORY_MARKER, json.dumps(record, indent=1) + "\n")


def make_marked_directory_kind(kind: str, *, subject: str = "") -> OutputKind:
    """Return the kind of a directory that `mark_directory` marked with these arguments, and that has no added file."""

    def is_generated_output(directory: Path) -> bool:
        match json.loads((directory / DIRECTORY_MARKER).read_bytes()):
            case {"kind": marked_kind, "subject": marked_subject, "files": list(files)}:
                is_same_kind = (marked_kind, marked_subject) == (kind, subject)
                return is_same_kind and list_output_files(directory) <= set(map(str, files))
        return False

    title = f"just an earlier {kind}" + (" of the same kind" if subject else "")
    return OutputKind(title, is_generated_output, is_directory=True)


def list_output_files(directory: Path) -> set[str]:
    """Return the relative paths of the files in `directory`, except the marker and `OS_METADATA_FILES`."""
    files = (path for path in directory.rglob("*") if not path.is_dir() or path.is_symlink())
    names = {path.relative_to(directory).as_posix() for path in files if path.name.lower() not in OS_METADATA_FILES}
    return names - {DIRECTORY_MARKER}
