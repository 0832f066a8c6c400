"""Validates a new submission, and normalizes it so that no text or extra column is stored."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

import msgspec
from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace

from scorer.checks.alignment import Id
from scorer.checks.schema import ValidatedPredictions, check_predictions, read_new_predictions
from scorer.competition.config import Phase
from scorer.competition.dataset import Competition
from scorer.competition.encryption import ENCRYPTED_SUFFIX, compute_checksum, encrypt
from scorer.competition.submissions.parser import SubmissionParser, select_current_phase
from scorer.competition.submissions.storage import METADATA_FILE, SubmissionMetadata
from scorer.errors import SubmissionError, format_value
from scorer.io.columns import DEFAULT_COLUMNS, ColumnMapping
from scorer.io.sources import Source
from scorer.io.table import Table
from scorer.metrics.score_direction import get_score_warnings
from scorer.tracks.definitions import Track
from scorer.tracks.resolution import DeclaredTracks, find_track_by_file_name, resolve_track

# Upper bounds on the compressed bytes of a row, apart from its id.
_MAX_CLASS_BYTES, _MAX_BOUNDARY_BYTES, _MAX_SCORE_BYTES = 5, 8, 16


class _PredictionRow(Struct, gc=False):
    id: Id
    label: int | UnsetType
    score: float | UnsetType


@dataclass
class NormalizedFile:
    """One track's predictions as JSON Lines."""

    track: Track
    content: bytes
    padded_size: int
    """The size that it is padded to if it is encrypted."""
    outdated_by: int | None = None
    """As in `ParsedSubmission`."""


@dataclass
class ValidatedUpload:
    """Valid predictions for one split, with a file for each track."""

    metadata: SubmissionMetadata
    time: datetime
    is_time_stated: bool = False
    is_time_upper_bound: bool = False
    """Whether the platform states only that it was submitted by `time`. It then never makes a duplicate later."""
    phases: list[Phase] = field(default_factory=list)
    """The phases that its ids match. `metadata` names the one that is current by the dates."""
    files: list[NormalizedFile] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def phase(self) -> str:
        return self.metadata.phase

    @property
    def tracks(self) -> list[str]:
        return [file.track.name for file in self.files]

    def add_file(self, track: Track, ids: list[Id], predictions: ValidatedPredictions, outdated_by: int | None) -> None:
        if track.name in self.tracks:
            raise SubmissionError(f"a submission has one file for each track, and two are for {track.name}")
        labels, scores, unset = predictions.labels, predictions.scores, [UNSET] * len(ids)
        rows = list(map(_PredictionRow, ids, labels or unset, scores or unset, strict=True))
        try:
            content = msgspec.json.Encoder().encode_lines(rows)
        except UnicodeEncodeError as error:
            raise SubmissionError(f"{predictions.name} has an id that is not valid Unicode") from error
        row_bytes = (_MAX_BOUNDARY_BYTES if track.is_boundary else _MAX_CLASS_BYTES) + _MAX_SCORE_BYTES * bool(scores)
        padded_size = len(msgspec.json.encode(ids)) + row_bytes * len(ids)
        self.files.append(NormalizedFile(track, content, padded_size, outdated_by))
        self.warnings += predictions.warnings + get_score_warnings(predictions.name, labels, scores)

    def build_run_files(self, team: str, phase: Phase | None = None, public_key: str = "") -> dict[str, bytes]:
        """Return the content of the run's directory by file name, encrypted with `public_key` if `phase.sealed`."""
        metadata = replace(self.metadata, submitted=self.time, encrypted_for="", checksums={})
        if phase:
            metadata.phase, metadata.split = phase.name, phase.split
        contents = {}
        for file in self.files:
            name, content = file.track.submission_file, file.content
            if phase and phase.sealed:
                context = ("entry", team, phase.name, file.track.name)
                name += ENCRYPTED_SUFFIX
                content = encrypt(content, public_key, *context, padded_size=file.padded_size)
                metadata.encrypted_for, metadata.checksums[name] = team, compute_checksum(content, public_key, *context)
            contents[name] = content
        return contents | {METADATA_FILE: metadata.encode()}


def validate_upload(
    competition: Competition,
    sources: Sequence[Source],
    metadata: SubmissionMetadata | None = None,
    *,
    subtask: str | Track | None = None,
    time: datetime | None = None,
    is_time_stated: bool = False,
    columns: ColumnMapping = DEFAULT_COLUMNS,
) -> ValidatedUpload:
    """Validate `sources` against the competition's tracks and ids, or raise `InputError` with all of a file's errors.

    A file's track is `subtask`, or the one in its name, or the only one, or the one with its ids. `time` defaults to
    now. Set `is_time_stated` only if the organiser or a learning platform states it. This takes no lock and writes
    nothing; `CompetitionService.submit` applies the deadline and the limits.
    """
    parser, now = SubmissionParser(competition, with_gold=False), datetime.now(UTC)
    metadata = _validate_request(sources, metadata or SubmissionMetadata())
    upload = ValidatedUpload(metadata, (time or now).astimezone(UTC), is_time_stated and time is not None)
    if upload.is_time_stated and upload.time > now:
        raise SubmissionError(f"the submission time {competition.config.format_time(upload.time)} is in the future")
    for source in sources:
        table = read_new_predictions(source, columns)
        track = _resolve_upload_track(table, subtask, parser)
        phases = parser.match_phases(table, track, metadata, upload.time)
        parsed = parser.parse_table(table, track, select_current_phase(phases, upload.time))
        upload.phases = [phase for phase in phases if not upload.files or phase in upload.phases]
        if not upload.phases:
            raise SubmissionError("these files are for different phases; submit them separately")
        if not competition.publishes_ids:
            parsed.sort_by_id()  # The gold file's order can disclose its labels.
        upload.add_file(track, parsed.ids, parsed.predictions, parsed.outdated_by)
    phase = select_current_phase(upload.phases, upload.time)
    upload.metadata = replace(metadata, phase=phase.name, split=phase.split)
    return upload


def validate_upload_format(
    sources: Sequence[Source],
    metadata: SubmissionMetadata,
    subtask: str | Track | None,
    declared: DeclaredTracks,
    columns: ColumnMapping = DEFAULT_COLUMNS,
) -> ValidatedUpload:
    """Validate files that belong to no competition, so that there are no ids to compare them with."""
    upload = ValidatedUpload(_validate_request(sources, metadata), datetime.now(UTC))
    for source in sources:
        track = resolve_track(subtask, [source.name], None, declared).track
        _check_file_name(source.name, track, find_track_by_file_name(source.name, declared))
        table = read_new_predictions(source, columns)
        predictions = check_predictions(table, track)
        upload.add_file(track, table["id"], predictions, None)
    return upload


def _resolve_upload_track(table: Table, subtask: str | Track | None, parser: SubmissionParser) -> Track:
    if not subtask:
        return parser.find_track_by_name(table.name) or parser.find_track_by_ids(table)
    track = parser.competition.get_track(subtask)
    _check_file_name(table.name, track, find_track_by_file_name(table.name, parser.competition.tracks))
    return track


def _check_file_name(name: str, track: Track, named_track: Track | None) -> None:
    if named_track and named_track.name != track.name and not name.endswith(track.submission_file):
        raise SubmissionError(f"{name} is named for another track ({named_track.name}) than {track.name}")


def _validate_request(sources: Sequence[Source], metadata: SubmissionMetadata) -> SubmissionMetadata:
    if not sources:
        raise SubmissionError("a submission needs a prediction file")
    if metadata.link != metadata.web_link:
        raise SubmissionError(f"the link must start with https:// or http://, got {format_value(metadata.link)}")
    try:
        return msgspec.json.decode(metadata.encode(), type=SubmissionMetadata)
    except (msgspec.ValidationError, UnicodeEncodeError) as error:
        raise SubmissionError(str(error)) from error
