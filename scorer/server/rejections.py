"""Uploads that the server rejected, kept for the organiser's console. They are not part of the competition.

If the competition has a key, each record is encrypted, since both the files and the reason can hold predictions.
"""

import gzip
import hashlib
import re
import time
from collections.abc import Iterable, Sequence
from datetime import datetime

import msgspec

from scorer.competition import encryption
from scorer.competition.dataset import Competition
from scorer.competition.tokens import STATE_DIRECTORY
from scorer.io.atomic import write_file
from scorer.io.sources import make_file_source
from scorer.server.parsing import UploadedFile

MAX_RECORDS_PER_TEAM = 100
MAX_UPLOADS_PER_TEAM = 5
MAX_UPLOAD_BYTES_KEPT = 8 * 2**20
_RECORD_SUFFIX, _CONTENT_SUFFIX = ".record", ".content"
_RECORD_ID = re.compile(r"[0-9a-f]{16}/[0-9]{1,20}")
_ENCRYPTION_CONTEXT = "rejected upload"


class RejectedUpload(msgspec.Struct):
    record_id: str
    team: str
    time: datetime
    file_names: list[str]
    reason: str
    has_content: bool = False
    """Whether the files can be downloaded. This is set on reading, since old files are deleted before their record."""


class RejectionStore:
    """Stores the latest `MAX_RECORDS_PER_TEAM` rejections of each team, and the files of the very latest."""

    def __init__(self, competition: Competition) -> None:
        self._competition = competition
        self._directory = competition.root / STATE_DIRECTORY / "rejections"

    def add(self, team: str, arrival_time: datetime, files: Sequence[UploadedFile], reason: str) -> None:
        """Store one rejection. Calls for one team must not be concurrent."""
        record_id = f"{_derive_directory_name(team)}/{time.time_ns()}"
        if sum(len(file.content) for file in files) <= MAX_UPLOAD_BYTES_KEPT:
            self._write(record_id + _CONTENT_SUFFIX, msgspec.msgpack.encode(files))
        record = RejectedUpload(record_id, team, arrival_time, [file.name for file in files], reason)
        self._write(record_id + _RECORD_SUFFIX, msgspec.msgpack.encode(record))
        for suffix, max_count in [(_RECORD_SUFFIX, MAX_RECORDS_PER_TEAM), (_CONTENT_SUFFIX, MAX_UPLOADS_PER_TEAM)]:
            for path in sorted((self._directory / record_id).parent.glob(f"[0-9]*{suffix}"))[:-max_count]:
                path.unlink(missing_ok=True)

    def list_ids(self, team_names: Iterable[str] | None = None) -> list[str]:
        """Return the ids of the records under any of `team_names`, or of all records, newest first."""
        patterns = ["*"] if team_names is None else map(_derive_directory_name, team_names)
        paths = [path for pattern in patterns for path in self._directory.glob(f"{pattern}/[0-9]*{_RECORD_SUFFIX}")]
        return [f"{path.parent.name}/{path.stem}" for path in sorted(paths, key=lambda path: path.name, reverse=True)]

    def read_record(self, record_id: str) -> RejectedUpload:
        record = msgspec.msgpack.decode(self._read(record_id + _RECORD_SUFFIX), type=RejectedUpload)
        record.has_content = self._has_content(record_id)
        return record

    def read_files(self, record_id: str) -> list[UploadedFile]:
        """Return the files of a record, or an empty list if they are not stored. `record_id` may be untrusted."""
        if not (_RECORD_ID.fullmatch(record_id) and self._has_content(record_id)):
            return []
        return msgspec.msgpack.decode(self._read(record_id + _CONTENT_SUFFIX), type=list[UploadedFile])

    def _has_content(self, record_id: str) -> bool:
        return (self._directory / (record_id + _CONTENT_SUFFIX)).exists()

    def _write(self, name: str, content: bytes) -> None:
        if public_key := self._competition.config.public_key:
            content = encryption.encrypt(content, public_key, _ENCRYPTION_CONTEXT, padded_size=0)
        write_file(self._directory / name, content, mode=0o600)

    def _read(self, name: str) -> bytes:
        source = make_file_source(self._directory / name)
        if not (content := source.read()).startswith(encryption.HEADER):
            return content
        return gzip.decompress(encryption.decrypt(source, self._competition.key, _ENCRYPTION_CONTEXT).read())


def _derive_directory_name(team: str) -> str:
    return hashlib.sha256(team.encode(errors="replace")).hexdigest()[:16]
