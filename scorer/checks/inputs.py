"""Load predictions with their gold: resolve the track, check both sides, and align the rows."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from operator import eq
from pathlib import PurePath

import msgspec

from scorer.checks.alignment import ReferenceTable
from scorer.checks.schema import ValidatedPredictions, check_predictions, check_reference, read_new_predictions
from scorer.errors import InputError, Parameter, UsageError, format_value
from scorer.io.columns import DEFAULT_COLUMNS, ColumnMapping, find_column
from scorer.io.records import RowsLike, is_file, read_table
from scorer.io.sources import Source, list_sources
from scorer.io.table import Table, check_named_columns
from scorer.tracks.definitions import Track
from scorer.tracks.resolution import NO_TRACKS, DeclaredTracks, find_track_by_file_name, get_track, resolve_track
from scorer.version import __version__

_DETECTOR_OUTPUT_FIELDS = ("probs", "verdict")


@dataclass
class AlignedInputs:
    """Checked predictions in the order of their gold rows. `track_from` says what the track was resolved from."""

    track: Track
    track_from: str
    gold: ReferenceTable
    predictions: list[ValidatedPredictions]

    @property
    def signature(self) -> str:
        """The version, the track and a hash of the gold's ids and labels. Equal signatures mean comparable scores."""
        columns = [self.gold.ids, self.gold.table["label"]]
        try:
            content = msgspec.json.encode(columns)
        except UnicodeEncodeError:
            content = ascii(columns).encode()
        return f"scorer:{__version__}|track:{self.track.name}|gold:{hashlib.sha256(content).hexdigest()[:12]}"


def load_aligned_inputs(
    predictions: Sequence[RowsLike],
    gold: RowsLike,
    subtask: str | Track | None = None,
    fields: Sequence[str] = (),
    *,
    declared: DeclaredTracks = NO_TRACKS,
    columns: ColumnMapping = DEFAULT_COLUMNS,
    convert: Mapping[str, Callable[[object], object]] | None = None,
    check_order: bool = True,
    allow_scores_only: bool = False,
) -> AlignedInputs:
    """Read and check each set of `predictions` against `gold`, or raise `InputError`.

    `fields` are further gold fields to read, `declared` is as for `resolve_track`, and `convert` as for `read_table`.
    `check_order` rejects swapped arguments. With `allow_scores_only`, predictions for a binary track need no labels.
    """
    if sum(isinstance(rows, str) and rows == "-" for rows in [*predictions, gold]) > 1:
        raise UsageError("only one file can come from standard input")
    named_track = get_track(subtask, declared) if subtask else None
    source_lists = [list_sources(rows) if is_file(rows) else [] for rows in predictions]
    gold_table = read_table(gold, ["label"], ["id", *fields], columns=columns, convert=convert, name="the gold table")
    names = [gold_table.name, *(sources[0].name for sources in source_lists if len(sources) == 1)]
    track, track_from = resolve_track(named_track, names, gold_table, declared)

    tables = []
    for number, (rows, sources) in enumerate(zip(predictions, source_lists, strict=True), 1):
        name = f"system {number}" if len(predictions) > 1 else "the prediction table"
        tables.append(read_new_predictions(select_source(sources, track) if sources else rows, columns, name=name))
    check_named_columns(columns, [gold_table, *tables], ["id", "label", "prediction", "score", *fields])
    _check_distinct_label_columns(tables, gold_table, columns)
    for table in tables if check_order else ():
        _check_argument_order(table, gold_table, columns)
    reference = check_reference(gold_table, "gold", track)
    validated = [check_predictions(table, track, reference, allow_scores_only=allow_scores_only) for table in tables]
    if "1" in columns.human:
        _warn_of_reversed_labels(validated, gold_table["label"])
    return AlignedInputs(track, track_from, reference, validated)


def select_source(sources: list[Source], track: Track) -> Source:
    """Return a zip's file for `track`: its only file, the one named for the track, or its only JSON Lines file."""
    matching = sources
    if len(sources) != 1:
        matching = [source for source in sources if find_track_by_file_name(source.name, {track.name: track}) == track]
    if not matching and not any(PurePath(source.name).name.startswith("subtask") for source in sources):
        matching = [source for source in sources if ".jsonl" in PurePath(source.name).suffixes]
    if len(matching) != 1:
        names = format_value([source.name for source in sources], width=300)
        raise InputError(f"the zip needs exactly one file named {track.submission_file}, but contains {names}")
    return matching[0]


def _check_distinct_label_columns(predictions: Sequence[Table], gold: Table, columns: ColumnMapping) -> None:
    """Reject a mapping of "label" under which one column of one file would be compared with itself."""
    column = columns.names.get("label")
    if not column or "prediction" in columns.names or not find_column("label", gold.header):
        return
    if find_column(column, gold.header) and any(table.name == gold.name for table in predictions):
        mapping = Parameter("columns", {"prediction": column})
        raise InputError(t"both sides would be read from one column; for predictions, pass {mapping}")


def _check_argument_order(predictions: Table, gold: Table, columns: ColumnMapping) -> None:
    """Reject arguments whose contents show a swap: only the gold has a field that detectors write."""
    if predictions.in_memory and not predictions.has_field("text"):
        return  # A list of labels may well be scored against a table that also has a detector's output.
    for name in _DETECTOR_OUTPUT_FIELDS:
        is_mapped = find_column(name, list(columns.names.values()))
        if gold.has_field(name) and not predictions.has_field(name) and not is_mapped:
            raise InputError(
                f'the arguments look swapped: predictions come first, but only {gold.name} has "{name}", which '
                "detectors write. If the order is right, remove that field from the gold."
            )


def _warn_of_reversed_labels(systems: Sequence[ValidatedPredictions], gold: Sequence[int]) -> None:
    """Warn of systems that are mostly wrong on gold where 1 means human, since they may use that convention too."""
    for predictions in systems:
        if predictions.labels and sum(map(eq, predictions.labels, gold, strict=True)) < len(gold) / 2:
            hint = "The human label applies to the gold only; if these labels also use 1 for human, leave it out"
            predictions.warnings.append(f"{predictions.name}: most labels are wrong. {hint}")
