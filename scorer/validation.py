"""Validate predictions without gold labels."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePath

lazy import pandas

from scorer.checks.alignment import ReferenceTable
from scorer.checks.file_validation import ValidationResult, validate_file
from scorer.checks.schema import read_ids
from scorer.errors import InputError, UsageError, escape_unprintable
from scorer.io.columns import ColumnMapping, ColumnsLike, HumanValues
from scorer.io.records import RowsLike, is_file
from scorer.io.sources import Source, StrPath, check_size, is_hidden, list_zip_members, make_file_source
from scorer.tracks.definitions import Track
from scorer.tracks.discovery import discover_competition_tracks
from scorer.tracks.resolution import DeclaredTracks, find_track_by_file_name, get_track
lazy from scorer.competition.commands.validate import validate_stored_files
lazy from scorer.competition.encryption import read_ciphertext
lazy from scorer.competition.submissions.storage import METADATA_FILE, is_submission_file, read_metadata

MAX_ZIP_DEPTH = 2  # A course's zip contains one zip for each student.


@dataclass
class Validation:
    """The result of `validate`. It is true if every file is valid, as in `if not scorer.validate("pred.csv"): ...`."""

    verdicts: list[ValidationResult] = field(default_factory=list)
    """The result for each file, with its `name`, `valid`, `track`, `rows`, `error` and `warnings`."""
    skipped: list[str] = field(default_factory=list)
    """The files that were not validated, such as README files, each with the reason."""

    def __bool__(self) -> bool:
        return all(result.valid for result in self.verdicts)

    def __repr__(self) -> str:
        lines = [line for result in self.verdicts for line in (str(result), *result.warnings)]
        return "\n".join([*lines, *(f"Skipped {note}" for note in self.skipped)])

    def to_frame(self) -> pandas.DataFrame:
        """Return a row for each file."""
        rows = [
            [result.name, result.valid, result.track, result.rows, str(result.error or ""), result.warnings]
            for result in self.verdicts
        ]
        return pandas.DataFrame(rows, columns=["name", "valid", "track", "rows", "error", "warnings"])


def validate(
    *paths: RowsLike,
    subtask: str | Track | None = None,
    against: RowsLike | None = None,
    columns: ColumnsLike = None,
    human: HumanValues = None,
) -> Validation:
    """Check predictions without gold labels, and return a `Validation` with a result for each file.

    Each of `paths` is a file, a zip, a directory, or rows in memory, such as a DataFrame or a list of labels. `subtask`
    names the track; without it, the track is inferred. With `against`, the ids must be those of that test file or
    table. `columns` maps fields to columns of other names, and `human` gives the labels in `against` that mean human.

    Invalid predictions give an invalid result. Only an error in the other arguments raises `InputError`.

        checked = scorer.validate("pred.jsonl", subtask="a-mono", against="test.jsonl")
        print(bool(checked), [verdict.error for verdict in checked.verdicts])
    """
    if not paths:
        raise UsageError("give at least one file, directory or table to validate")
    mapping = ColumnMapping.from_arguments(columns, human)
    declared = discover_competition_tracks(subtask)
    track = get_track(subtask, declared) if subtask else None
    validator = _Validator(track, None if against is None else read_ids(against, mapping), mapping, declared)
    for rows in paths:
        if is_file(rows):
            validator.check_path(rows)
        else:
            validator.check_rows(rows)
    return validator.result


@dataclass
class _Validator:
    """Records, for every file under a path, a result or the reason why it was skipped."""

    track: Track | None
    reference: ReferenceTable | None
    columns: ColumnMapping
    declared: DeclaredTracks
    result: Validation = field(default_factory=Validation)
    unpacked_bytes: int = 0

    def check_rows(self, rows: RowsLike) -> None:
        self.result.verdicts.append(validate_file(rows, self.track, self.reference, self.columns, self.declared))

    def check_path(self, path: StrPath | Source) -> None:
        previous_count = len(self.result.verdicts)
        if isinstance(path, Source):
            self._check_file(path, depth=0)
        elif (verdicts := self._validate_stored(Path(path))) is not None:
            self.result.verdicts += verdicts
        elif os.path.isdir(path):
            self._check_files(_iter_files(Path(path)), depth=0)
        else:
            self._check_file(path, depth=0)
        if len(self.result.verdicts) == previous_count:
            name = _get_name(path)
            self.result.verdicts.append(
                ValidationResult(name, error=InputError(f"{name} contains no prediction files"))
            )

    def _validate_stored(self, path: Path) -> list[ValidationResult] | None:
        """Validate stored submissions by their competition's rules, or return None if `path` contains none."""
        if self.track or self.reference or "submissions" not in path.absolute().parts:
            return None
        return validate_stored_files(path)

    def _check_files(self, files: Iterable[Path | Source], depth: int) -> None:
        named_files = [(file, PurePath(_get_name(file))) for file in files]
        tracks = {name: find_track_by_file_name(name.name, self.declared) for _, name in named_files}
        expected_track = self.track or (
            self.reference and find_track_by_file_name(self.reference.table.name, self.declared)
        )
        directories_with_track = {name.parent for name, track in tracks.items() if track and track == expected_track}
        for file, name in named_files:
            if name.name == METADATA_FILE:
                self._check_metadata(file)
            elif not is_submission_file(PurePath(name.name)):
                self.result.skipped.append(f"{name}, which is not predictions")
            elif name.parent in directories_with_track and tracks[name] not in (expected_track, None):
                self.result.skipped.append(f"{name}, which is for another track")
            else:
                self._check_file(file, depth)

    def _check_file(self, file: StrPath | Source, depth: int) -> None:
        try:
            source = make_file_source(file)
            if (members := list_zip_members(source)) is not None:
                self._check_zip(source, members, depth)
            elif source.name.endswith(".sealed"):
                self.result.verdicts.append(_validate_encrypted(source))
            else:
                self.check_rows(source)
        except InputError as error:
            self.result.verdicts.append(ValidationResult(_get_name(file), error=error))

    def _check_zip(self, source: Source, members: list[Source], depth: int) -> None:
        if depth == MAX_ZIP_DEPTH:
            raise InputError(f"{source.name} is inside {MAX_ZIP_DEPTH} other zips; unzip it first")
        self.unpacked_bytes = (self.unpacked_bytes if depth else 0) + sum(member.size for member in members)
        check_size(source.name, self.unpacked_bytes)
        previous_count = len(self.result.verdicts)
        self._check_files(members, depth + 1)
        if len(self.result.verdicts) == previous_count:
            raise InputError(f"{source.name} contains no prediction files")

    def _check_metadata(self, file: Path | Source) -> None:
        try:
            read_metadata(make_file_source(file))
        except InputError as error:
            self.result.verdicts.append(ValidationResult(_get_name(file), error=error))


def _validate_encrypted(source: Source) -> ValidationResult:
    read_ciphertext(source)
    return ValidationResult(
        source.name, warnings=[f"{source.name} is encrypted, so only the organiser can check its rows"]
    )


def _iter_files(directory: Path) -> Iterator[Path]:
    """Yield the non-hidden files. A link to a directory is yielded as a file, so that it is reported as unread."""
    for path in sorted(directory.rglob("*")):
        if (path.is_symlink() or not path.is_dir()) and not is_hidden(path.relative_to(directory).as_posix()):
            yield path


def _get_name(file: StrPath | Source) -> str:
    return file.name if isinstance(file, Source) else escape_unprintable(os.fspath(file))
