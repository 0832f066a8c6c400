"""Validate one prediction file without gold labels."""

from contextlib import suppress
from dataclasses import dataclass, field

from scorer.checks.alignment import ReferenceTable
from scorer.checks.schema import check_predictions, read_new_predictions
from scorer.errors import InputError, UsageError, escape_unprintable
from scorer.io.columns import ColumnMapping
from scorer.io.records import RowsLike
from scorer.io.sources import Source
from scorer.io.table import Table, check_named_columns
from scorer.metrics.score_direction import get_score_warnings
from scorer.tracks.definitions import TRACKS, Track
from scorer.tracks.resolution import FROM_LABELS, DeclaredTracks, ResolvedTrack, resolve_track


@dataclass
class ValidationResult:
    """The result for one file: its track and row count if it is valid, and otherwise the `error`."""

    name: str
    track: str = ""
    rows: int = 0
    error: InputError | None = None
    warnings: list[str] = field(default_factory=list)

    @property
    def valid(self) -> bool:
        return self.error is None

    def __str__(self) -> str:
        if self.error:
            return str(self.error)
        detail = f" for track {self.track}, {self.rows:,} rows" if self.rows else ""
        return f"{escape_unprintable(self.name)}: valid{detail}"


def validate_file(
    rows: RowsLike,
    track: Track | None,
    reference: ReferenceTable | None,
    columns: ColumnMapping,
    declared: DeclaredTracks,
) -> ValidationResult:
    """Validate a source or rows in memory. Without `track`, it is resolved. With `reference`, the ids must match."""
    name = rows.name if isinstance(rows, Source) else "the prediction table"
    try:
        table = read_new_predictions(rows, columns, name=name)
        check_named_columns(columns, [table, *([reference.table] if reference else [])], ["id", "prediction", "score"])
        track, origin = _resolve_track(table, track, reference, declared)
        predictions = check_predictions(table, track, reference, allow_scores_only=origin == FROM_LABELS)
    except InputError as error:
        return ValidationResult(name, error=error)
    warnings = []
    if origin == FROM_LABELS:
        warnings.append(f"{name}: track {track.name} is inferred from the labels; specify the subtask to be sure")
    if predictions.labels is None and not track.needs_scores:
        warnings.append(f"{name} has scores alone, which is no valid submission to a track ranked by {track.metric}")
    warnings += predictions.warnings + get_score_warnings(name, predictions.labels, predictions.scores)
    return ValidationResult(name, track.name, len(table), warnings=warnings)


def _resolve_track(
    table: Table, track: Track | None, reference: ReferenceTable | None, declared: DeclaredTracks
) -> ResolvedTrack:
    names = [table.name, *([reference.table.name] if reference else [])]
    labelled = reference.table if reference and reference.table.has_field("label") else table
    with suppress(UsageError):
        return resolve_track(track, names, labelled, declared)
    # Labels that could be classes or word indices are valid as word indices.
    return ResolvedTrack(TRACKS["c"], FROM_LABELS)
