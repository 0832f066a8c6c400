"""Stored submissions: submissions/<team>/<run>/, with prediction files and an optional entry.json."""

import json
import os
import re
from collections.abc import Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePath
from stat import S_ISDIR
from typing import Annotated, BinaryIO, Literal

import msgspec

from scorer.competition.config import AwareDatetime
from scorer.competition.encryption import ENCRYPTED_SUFFIX
from scorer.competition.events import join_submission_path
from scorer.competition.state import CompetitionState
from scorer.competition.teams import fold_name, is_name_character
from scorer.errors import InputError, Parameter, SubmissionError, escape_unprintable, format_value
from scorer.io.atomic import create_directory_atomically
from scorer.io.sources import Source, is_hidden

SUBMISSIONS_DIRECTORY = "submissions"
METADATA_FILE = "entry.json"
MAX_METADATA_BYTES = 2**16
MAX_SUBMISSION_BYTES = 2**28  # Compressed or not.
ORPHAN_FILE_MESSAGE = "a submission's files go in submissions/<team>/<run>/"

_FINALS_FILE = re.compile(r"finals-([a-z0-9_-]+)\.txt", re.IGNORECASE)
_DIRECTORY_NAME = re.compile(r"\w([\w .'+-]{0,62}[\w+-])?")
_MAX_DIRECTORY_NAME_BYTES = 200


class SubmissionMetadata(msgspec.Struct, omit_defaults=True):
    """The content of a run's entry.json. Every field is optional."""

    format: Literal[1] = 1
    phase: str = ""
    split: str = ""
    description: Annotated[str, msgspec.Meta(max_length=500)] = ""
    link: Annotated[str, msgspec.Meta(max_length=500)] = ""
    baseline: Annotated[str, msgspec.Meta(max_length=200)] = ""
    submitted: AwareDatetime | None = None
    """The self-reported time. The organiser's event log has the time that counts."""
    encrypted_for: str = msgspec.field(default="", name="sealed_for")
    """The team name that the encrypted files are bound to."""
    checksums: dict[str, str] = msgspec.field(default_factory=dict, name="seals")
    """A checksum of each encrypted file, with which a check without the key detects one that will not decrypt."""

    def __post_init__(self) -> None:
        if self.submitted and not 1970 < self.submitted.year < 9000:
            raise ValueError(f"submitted must be in the years 1971 to 8999, got {self.submitted}")

    @property
    def web_link(self) -> str:
        """`link` if it is an HTTP or HTTPS URL, and otherwise ""."""
        return self.link if self.link.startswith(("https://", "http://")) else ""

    def encode(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode({"format": self.format, **msgspec.to_builtins(self)})) + b"\n"


@dataclass(eq=False)
class SubmissionFile:
    """One file of one run."""

    team: str
    run: str
    name: str
    """Its path within the run."""
    source: Source
    metadata: SubmissionMetadata
    error_message: str = ""
    """Set if the file is known to be invalid without reading it."""
    stat: os.stat_result | None = None
    """None for a file that is not on disk."""

    @cached_property
    def path(self) -> str:
        return join_submission_path(self.team, self.run, self.name)

    @property
    def is_encrypted(self) -> bool:
        return self.name.endswith(ENCRYPTED_SUFFIX)

    @property
    def self_reported_sort_key(self) -> tuple[float, list[str | int], bool]:
        """Orders files that arrive together: by their self-reported times, and then with run-2 before run-10."""
        time = self.metadata.submitted
        parts = re.split(r"([0-9]{1,18})", f"{self.run}/{self.team}")
        natural_key = [int(part) if index % 2 else part for index, part in enumerate(parts)]
        is_standard = self.name.startswith("subtask_") and self.name.endswith((".jsonl", ".jsonl.gz", ENCRYPTED_SUFFIX))
        return time.timestamp() if time else float("inf"), natural_key, not is_standard


@dataclass(frozen=True, eq=False)
class TeamDirectory:
    files: frozendict[str, SubmissionFile] = frozendict()
    """By path."""
    finals: frozendict[str, Path] = frozendict()
    """The finals file of each phase."""

    def add_files(self, files: Iterable[SubmissionFile]) -> TeamDirectory:
        """Return a copy that also has `files`."""
        return TeamDirectory(self.files | {file.path: file for file in files}, self.finals)


class BoundedSource(Source):
    """A source that raises once it decompresses to over `MAX_SUBMISSION_BYTES`."""

    @classmethod
    def from_source(cls, source: Source) -> BoundedSource:
        return cls(source.name, source.open, source.size)

    def iter_blocks(self) -> Generator[bytes]:
        size = 0
        for block in super().iter_blocks():
            size += len(block)
            check_submission_size(self.name, size)
            yield block


class RunExistsError(SubmissionError):
    def __init__(self, directory: Path) -> None:
        super().__init__(t"{directory} exists, and a submission is never replaced; pass another {Parameter('run')}")


def check_submission_size(name: str, size: int) -> None:
    if size > MAX_SUBMISSION_BYTES:
        limit = f"{MAX_SUBMISSION_BYTES // 2**20} MiB"
        raise SubmissionError(f"{name} is over the limit of {limit} for a submission; leave out the texts")


def check_directory_name(name: str) -> None:
    """Raise `SubmissionError` unless `name` is valid for a team or a run."""
    simplified = "".join("a" if is_name_character(char) else char for char in name)
    if not _DIRECTORY_NAME.fullmatch(simplified) or len(name.encode()) > _MAX_DIRECTORY_NAME_BYTES:
        raise SubmissionError(
            f"invalid team or run name {format_value(name)}: use up to 64 letters, digits, emoji, spaces and . _ + - '"
        )


def is_submission_file(path: PurePath) -> bool:
    """Return whether `path` is treated as predictions: any visible file but entry.json, a finals file or notes."""
    name = path.name.lower()
    is_note = name.startswith("readme") or name.endswith(".md")
    return not (is_hidden(path.as_posix()) or is_note or name == METADATA_FILE or parse_finals_file_name(name))


def parse_finals_file_name(name: str) -> str | None:
    """Return the phase in a name such as finals-test.txt, or None for any other name."""
    match = _FINALS_FILE.fullmatch(name)
    return match[1].lower() if match else None


def parse_finals(content: bytes) -> tuple[str, ...]:
    """Return the run names in a finals file, which lists one name or path on each line, in any Unicode encoding."""
    content = content[:MAX_METADATA_BYTES]
    text = content.decode(json.detect_encoding(content), errors="replace")
    lines = (line.strip(" \t\"'`").replace("\\", "/").rstrip("/") for line in re.split(r"[\r\n,;]", text))
    return tuple(escape_unprintable(line.rpartition("/")[2]) for line in lines if line and not line.startswith("#"))


def read_metadata(source: Source) -> SubmissionMetadata:
    try:
        return msgspec.json.decode(source.read(MAX_METADATA_BYTES).decode("utf-8-sig"), type=SubmissionMetadata)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise SubmissionError(f"{source.name}: {escape_unprintable(str(error))}") from error


def read_run(team: str, run: str, sources: Mapping[str, Source]) -> list[SubmissionFile]:
    """Return the submission files among `sources`, whose keys are paths within the run."""
    metadata, error_message = SubmissionMetadata(), ""
    if source := next((source for name, source in sources.items() if name.lower() == METADATA_FILE), None):
        try:
            metadata = read_metadata(source)
        except InputError as error:
            error_message = str(error)
    files = []
    for name, source in sources.items():
        if is_submission_file(PurePath(name)):
            files.append(SubmissionFile(team, run, escape_unprintable(name), source, metadata, error_message))
        elif run and parse_finals_file_name(name):
            message = f"a finals file goes in {team}/, not in a run's directory"
            files.append(SubmissionFile(team, run, name, source, metadata, message))
    return files


def list_visible_paths(directory: Path) -> list[Path]:
    names = sorted(os.listdir(directory)) if directory.is_dir() else []
    return [directory / name for name in names if not is_hidden(name)]


def read_team_directory(directory: Path) -> TeamDirectory:
    """Read every run. Files that are directly in `directory` form one run, whose name is empty."""
    paths = list_visible_paths(directory)
    file_paths = [path for path in paths if not path.is_dir()]
    files = _read_files(directory, "", {path.name: path.lstat() for path in file_paths})
    files += [file for path in paths if path.is_dir() for file in read_run_directory(path)]
    finals = {
        phase: path for path in file_paths if (phase := parse_finals_file_name(path.name)) and not path.is_symlink()
    }
    return TeamDirectory(finals=frozendict(finals)).add_files(files)


def read_run_directory(directory: Path) -> list[SubmissionFile]:
    return _read_files(directory.parent, directory.name, dict(_walk_files(directory)))


def _walk_files(directory: Path, prefix: str = "") -> Iterator[tuple[str, os.stat_result]]:
    for path in list_visible_paths(directory):
        stat = path.lstat()
        if S_ISDIR(stat.st_mode):
            yield from _walk_files(path, f"{prefix}{path.name}/")
        else:
            yield prefix + path.name, stat


def _read_files(team_directory: Path, run: str, stats: Mapping[str, os.stat_result]) -> list[SubmissionFile]:
    names = {escape_unprintable(name): name for name in stats}
    sources = {
        escaped: _make_source(team_directory.parent, join_submission_path(team_directory.name, run, name), stats[name])
        for escaped, name in names.items()
    }
    files = read_run(escape_unprintable(team_directory.name), escape_unprintable(run), sources)
    for file in files:
        file.stat = stats[names[file.name]]
    return files


def _make_source(submissions_directory: Path, relative_path: str, stat: os.stat_result) -> Source:
    name = escape_unprintable(relative_path)

    def open_regular_file() -> BinaryIO:
        # A link could point at the gold, or at another team's submission. `submissions_directory` is resolved.
        path = submissions_directory / relative_path
        if path.resolve() != path or not path.is_file():
            raise SubmissionError(f"{name} is a link, and submissions must be regular files")
        return path.open("rb")

    return Source(name, open_regular_file, stat.st_size)


def get_next_run_name(directory: Path, state: CompetitionState, team: str, run: str | None, run_prefix: str) -> str:
    """Return `run`, or else `run_prefix`-N with N above any in use. Raise `RunExistsError` if `run` was ever used."""
    names = [path.name for name in state.get_all_names(team) for path in list_visible_paths(directory / name)]
    names += [record.event.run for record in state.get_team(team).submissions.values()]
    if run:
        if fold_name(run) in map(fold_name, names):
            raise RunExistsError(Path(directory.name, team, run))
        return run
    pattern = re.compile(rf"{re.escape(run_prefix)}-([0-9]{{1,9}})", re.IGNORECASE)
    numbers = [int(match[1]) for match in map(pattern.fullmatch, names) if match]
    return f"{run_prefix}-{max(numbers, default=0) + 1}"


def write_run(directory: Path, contents: Mapping[str, bytes]) -> None:
    """Create `directory` atomically, or raise `RunExistsError`. It needs no lock."""
    try:
        with create_directory_atomically(directory, durable=True) as temporary_directory:
            for name, content in contents.items():
                (temporary_directory / name).write_bytes(content)
    except FileExistsError:
        if directory.exists():
            raise RunExistsError(directory) from None
        raise
