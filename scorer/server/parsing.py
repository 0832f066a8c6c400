"""The only code that parses an uploaded file. It runs in a worker process with resource limits."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple
from uuid import UUID, uuid4

from scorer.competition.dataset import Competition
from scorer.competition.submissions.storage import SubmissionMetadata
from scorer.competition.submissions.uploads import ValidatedUpload, validate_upload
from scorer.io.columns import ColumnMapping
from scorer.io.sources import Source, list_sources


class UploadedFile(NamedTuple):
    """An uploaded file, in memory. `name` comes from the client, and is never used as a path."""

    name: str
    content: bytes


@dataclass(frozen=True)
class UploadRequest:
    """The form fields of an upload, and the time at which its last byte arrived."""

    metadata: SubmissionMetadata
    subtask: str | None
    columns: ColumnMapping
    time: datetime


@dataclass(frozen=True)
class CompetitionVersion:
    """Identifies one state of a competition's files, so that a worker needs no service and so no NumPy."""

    root: Path
    gold_directory: Path
    cache_key: UUID


@lru_cache(maxsize=1)
def get_competition_version(competition: Competition) -> CompetitionVersion:
    """Return a key that is unique to this object. The service creates a new one whenever the files change."""
    return CompetitionVersion(competition.root, competition.gold_directory, uuid4())


def parse_upload(version: CompetitionVersion, request: UploadRequest, files: Sequence[UploadedFile]) -> ValidatedUpload:
    """Validate `files`, which may be zip archives, against the competition. Raises `InputError`."""
    return validate_upload(
        _load_competition(version),
        [source for file in files for source in list_sources(Source.from_bytes(file.name, file.content))],
        request.metadata,
        subtask=request.subtask,
        time=request.time,
        columns=request.columns,
    )


def preload_ids(version: CompetitionVersion) -> None:
    """Read the ids that a new worker would otherwise read during its first upload."""
    competition = _load_competition(version)
    for track in competition.tracks.values():
        for split in competition.config.splits:
            competition.get_ids(track, split)


@lru_cache(maxsize=1)
def _load_competition(version: CompetitionVersion) -> Competition:
    return Competition(version.root, version.gold_directory)
