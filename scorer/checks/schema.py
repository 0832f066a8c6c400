"""Check the ids, labels, scores and texts of a table against a track."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec import UNSET

from scorer.checks.alignment import (
    ReferenceTable,
    align_columns,
    are_integers,
    check_ids,
    check_unique,
)
from scorer.errors import InputError, InvalidFileError, Message, Parameter, UsageError, format_value
from scorer.io.columns import DEFAULT_COLUMNS, ColumnMapping
from scorer.io.records import RowsLike, read_table
from scorer.io.table import Column, Table, has_values
from scorer.labels import is_human_name
from scorer.metrics.registry import RANKING_METRICS
from scorer.tracks.definitions import Track
lazy from scorer.io.numbers import parse_numbers

_PREDICTION_COLUMN = re.compile(r"(?i)(y[_ ]?)?(pred|predicted|prediction)s?([_ ]?(label|class))?")
_HUMAN_PARAMETER = Parameter("human", "VALUE")


@dataclass
class ValidatedPredictions:
    """Valid predictions, in the reference's order where there is one. `labels` is None for scores alone."""

    name: str
    labels: list[int] | None
    scores: list[float] | None = None
    warnings: list[str] = field(default_factory=list)


def check_reference(table: Table, role: str, track: Track | None = None) -> ReferenceTable:
    """Check a gold, training or test file, or raise `InvalidFileError`. Labels are checked if a track is given."""
    reference = ReferenceTable(table, role)
    check_ids(table)
    if not reference.has_unique_ids:
        check_unique(table)
    if track:
        check_labels(table, track, signed=False)
    if table.issues:
        raise InvalidFileError(table.name, role, table.issues)
    return reference


def read_ids(rows: RowsLike, columns: ColumnMapping = DEFAULT_COLUMNS) -> ReferenceTable:
    """Return the checked ids of a test file, with its labels if it has any."""
    return check_reference(read_table(rows, [], ["id", "label"], columns=columns, name="the test table"), "test")


def read_predictions(
    rows: RowsLike,
    columns: ColumnMapping = DEFAULT_COLUMNS,
    *,
    extra_fields: Sequence[str] = (),
    name: str = "the predictions",
) -> Table:
    """Return the unchecked ids, labels, scores and `extra_fields` of predictions."""
    return read_table(rows, ["label"], ["id", "score", *extra_fields], columns=columns.for_predictions(), name=name)


def read_new_predictions(
    rows: RowsLike, columns: ColumnMapping = DEFAULT_COLUMNS, *, name: str = "the predictions"
) -> Table:
    """As `read_predictions`, and report an ambiguous label column. Stored submissions are exempt from that check."""
    table = read_predictions(rows, columns, name=name)
    label_column = table.column_mapping.find_column("label", table.header)
    for column in table.header if label_column and "prediction" not in columns.names else ():
        if _PREDICTION_COLUMN.fullmatch(column.strip()) and column not in columns.names.values():
            mapping = Parameter("columns", {"prediction": "NAME"})
            hint = t"delete the one that does not hold the predicted labels, or pass {mapping}"
            table.issues.add(
                f"both {format_value(label_column)} and {format_value(column)}", hint, table.get_line_number(0)
            )
    return table


def check_predictions(
    table: Table, track: Track, reference: ReferenceTable | None = None, *, allow_scores_only: bool = False
) -> ValidatedPredictions:
    """Return the predictions, or raise `InvalidFileError` with every error. Reorders `table` to match `reference`.

    Predictions need what their track is ranked by. With `allow_scores_only`, a binary track needs no labels.
    """
    if table.has_unnamed_values or (table.in_memory and set(table.header) - {"id"} == {"label"}):
        _interpret_unnamed_values(table, track)
    if track.needs_scores and not has_values(table["score"]):
        # On Kaggle, the column that is named for the label holds the predicted probability.
        _move_labels_to_scores(table)
    has_scores = has_values(table["score"])
    has_labels = has_values(table["label"]) or not has_scores
    if has_labels:
        check_labels(table, track, signed=True)
    elif not track.needs_scores and not (allow_scores_only and track.is_binary):
        hint = f'track {track.name} is ranked by {track.metric}, which needs a "label" beside each score'
        table.issues.add('no "label"', hint, table.get_line_number(0), "there are scores alone")

    warnings = _list_negative_boundary_warnings(table) if track.is_boundary and not table.issues else []
    has_scores &= track.is_binary
    if has_scores and (invalid_rows := _parse_scores(table)):
        has_scores = False
        if has_labels and not track.needs_scores:
            location = f"{table.format_location(invalid_rows[0])} has {format_value(table['score'][invalid_rows[0]])}"
            warnings.append(f'{table.name}: "score" is not always a finite number ({location}), so there is no AUROC')
        else:
            hint = "every row needs a finite number, and a higher one means machine"
            for row in invalid_rows:
                table.issues.add("not a score", hint, table.get_line_number(row), format_value(table["score"][row]))

    if has_scores and RANKING_METRICS[track.metric].needs_probabilities:
        _check_probabilities(table, track)

    aligned = align_columns(table, reference)
    if table.issues:
        raise InvalidFileError(table.name, "prediction", table.issues)
    table.columns = aligned
    labels = table["label"] if has_labels else None
    return ValidatedPredictions(table.name, labels, table["score"] if has_scores else None, warnings)


def _list_negative_boundary_warnings(table: Table) -> list[str]:
    if min(table["label"]) >= 0:
        return []
    negative_rows = [row for row, label in enumerate(table["label"]) if label < 0]
    location = f"{len(negative_rows):,} in all, the first on {table.format_location(negative_rows[0])}"
    return [f"{table.name}: negative boundaries are scored as written ({location})"]


def _check_probabilities(table: Table, track: Track) -> None:
    hint = f"track {track.name} is ranked by {track.metric}, which needs scores from 0 to 1"
    for row, score in enumerate(table["score"]):
        if not 0 <= score <= 1:
            table.issues.add("not a probability", hint, table.get_line_number(row), format_value(score))


def _parse_scores(table: Table) -> list[int]:
    """Convert the scores to numbers in place, and return the indices of those that are not finite."""
    if _are_finite(table["score"]):
        return []
    table.columns["score"] = parse_numbers(table["score"])
    return [row for row, score in enumerate(table["score"]) if not _are_finite([score])]


def _interpret_unnamed_values(table: Table, track: Track) -> None:
    """Treat fractions as scores, and rows with a value for each class as the output of `predict_proba`."""
    values = [value[0] if isinstance(value, list) and len(value) == 1 else value for value in table["label"]]
    table.columns["label"] = values
    if not track.classes or not values:
        return
    if all(isinstance(row, list) and len(row) == len(track.classes) and _are_finite(row) for row in values):
        table.columns["label"] = [row.index(max(row)) for row in values]
        if track.is_binary:
            # The score is the machine's probability, or the difference of the two logits.
            are_probabilities = all(math.isclose(sum(row), 1, abs_tol=0.01) for row in values)
            table.columns["score"] = [machine if are_probabilities else machine - human for human, machine in values]
    elif track.is_binary and any(isinstance(value, float) and value % 1 > 0 for value in parse_numbers(values)):
        _move_labels_to_scores(table)


def _move_labels_to_scores(table: Table) -> None:
    table.columns["score"] = [None if label is UNSET else label for label in table["label"]]
    table.columns["label"] = [None] * len(table)


def _are_finite(values: Column) -> bool:
    try:
        return set(map(type, values)) <= {int, float} and all(map(math.isfinite, values))
    except OverflowError:
        return False


def check_labels(table: Table, track: Track, *, signed: bool) -> None:
    """Convert the labels to indices in place, and report invalid ones. `signed` allows negative boundaries."""

    def parse_label(value: object) -> int | None:
        label = track.parse_label(value)
        return label if label is not None and (signed or label >= 0) else None

    labels = table["label"]
    if table.column_mapping.human:
        _check_human_values(table, track)
    if are_integers(labels) and all(parse_label(label) == label for label in set(labels)):
        return
    for row, value in enumerate(labels):
        labels[row] = parse_label(value)
        if labels[row] is None and value is not UNSET:
            hint = _get_label_hint(value, track, is_predicted=signed)
            table.issues.add(
                f"not a label of track {track.name}", hint, table.get_line_number(row), format_value(value)
            )


def check_labels_match_models(table: Table, track: Track) -> None:
    """Report reversed labels: most rows whose "model" is human have a machine's label, as where 1 means human."""
    if table.issues or track.is_boundary or track.human_label is None:
        return
    names = {model for model in table["model"] if isinstance(model, str)}
    human_names = list(filter(is_human_name, names))
    human_rows = [row for row, model in enumerate(table["model"]) if model in human_names]
    mislabelled_rows = [row for row in human_rows if table["label"][row] != track.human_label]
    if 2 * len(mislabelled_rows) > len(human_rows):
        hint = t"say which label means human with {_HUMAN_PARAMETER}"
        for row in mislabelled_rows:
            table.issues.add('a machine\'s label where "model" says human', hint, table.get_line_number(row))


def _get_label_hint(value: object, track: Track, *, is_predicted: bool) -> Message:
    if is_predicted and isinstance(value, str) and value.startswith("LABEL_"):
        return f"{track.label_hint}. Map the model's label names to these, or let `baselines predict` run the model"
    if track.is_binary and is_predicted and isinstance(value, float):
        mapping = Parameter("columns", {"score": "NAME"})
        return t'{track.label_hint}. If these are probabilities, name their column "score", or pass {mapping}'
    if track.is_binary and not is_predicted and value is not None:
        return t"{track.label_hint}. For other labels, say which one means human with {_HUMAN_PARAMETER}"
    return track.label_hint


def _check_human_values(table: Table, track: Track) -> None:
    if not track.is_binary:
        raise UsageError(t"{Parameter('human')} makes two classes, and track {track.name} has {len(track.classes)}")
    if len(table) and 0 not in table["label"]:
        values = format_value(list(table.column_mapping.human))
        raise InputError(t"no label in {table.name} is {values}, which {Parameter('human')} names")


def check_texts(table: Table) -> None:
    for row, text in enumerate(table["text"]):
        if not isinstance(text, str) and text is not UNSET:
            table.issues.add(
                '"text" is not a string', 'write an empty text as ""', table.get_line_number(row), format_value(text)
            )
