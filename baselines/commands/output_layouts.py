"""The fields and file format of a prediction file, as other shared tasks require them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from scorer.checks.overwrite import PREDICTION_FIELDS
from scorer.errors import InputError, Parameter, UsageError, format_value
from scorer.io.sources import get_format_suffix
from scorer.tracks.definitions import Track

JSON_LINES = ".jsonl"
_OTHER_SUFFIXES = (".json", ".csv", ".tsv", ".xlsx", ".parquet")  # `write_rows` writes JSON Lines for all the rest.


@dataclass(frozen=True)
class OutputLayout:
    """Which prediction fields are written, and how.

    Attributes:
        parameter: The argument that selected this layout, for error messages.
        columns: The prediction field of each output column, in order.
        suffix: The required file format. If it is None, the output file's suffix selects the format.
        subtasks: The subtasks whose kind of label the layout accepts.
    """

    parameter: Parameter
    columns: Mapping[str, str]
    suffix: str | None = None
    subtasks: str = "ABC"

    def check_path(self, path: Path | None) -> None:
        """Raise `UsageError` if the suffix of `path` would select another file format than the required one."""
        if path and self.suffix:
            suffix = get_format_suffix(path.name)
            if (suffix if suffix in _OTHER_SUFFIXES else JSON_LINES) != self.suffix:
                raise UsageError(t"{self.parameter} needs a {self.suffix} file, but {Parameter('out')} is {path}")

    def check_fields(self, track: Track, available_fields: Collection[str]) -> None:
        """Raise `UsageError` unless predictions for `track` that have `available_fields` fit this layout."""
        if track.subtask_letter not in self.subtasks:
            expected = "two classes" if self.subtasks == "A" else "classes"
            raise UsageError(t"{self.parameter} is for {expected}, but these predictions are for track {track.name}")
        if self.subtasks == "A" and track.human_label == 1:
            raise UsageError(t"{self.parameter} needs label 1 to mean machine, but in track {track.name} it is human")
        if missing_fields := [field for field in self.columns.values() if field not in available_fields]:
            raise UsageError(
                t"{self.parameter} needs the field {missing_fields[0]}, but these predictions have only "
                t"{', '.join(field for field in PREDICTION_FIELDS if field in available_fields)}"
            )

    def select_columns(self, prediction: Mapping[str, object]) -> dict[str, object]:
        """Return the output row. A field that `prediction` lacks is omitted, or for a task's format is an error."""
        row = {column: prediction[field] for column, field in self.columns.items() if field in prediction}
        if self.suffix and len(row) < len(self.columns):
            raise InputError(
                t"{self.parameter} needs a prediction for every text, but {format_value(prediction['id'])} has none: "
                t"{prediction.get('reason')}"
            )
        return row


def _build_task_layout(name: str, columns: Mapping[str, str], suffix: str, subtasks: str) -> tuple[str, OutputLayout]:
    return name, OutputLayout(Parameter("format", name), columns, suffix, subtasks)


TASK_LAYOUTS = dict(
    [
        _build_task_layout("semeval", {"id": "id", "label": "label"}, JSON_LINES, "ABC"),
        _build_task_layout("coling", {"id": "id", "label": "label"}, JSON_LINES, "A"),
        _build_task_layout("task13", {"ID": "id", "label": "label"}, ".csv", "AB"),
        _build_task_layout("raid", {"id": "id", "score": "score"}, ".json", "A"),
        _build_task_layout("pan", {"id": "id", "label": "score"}, JSON_LINES, "A"),
    ]
)


def build_field_layout(fields: Sequence[str]) -> OutputLayout:
    """Return the layout that has only `fields`, in that order. Raises `UsageError` for an unknown field."""
    for field in fields:
        if field not in PREDICTION_FIELDS:
            raise UsageError(
                t"{Parameter('fields')} has {format_value(field)}, expected some of {', '.join(PREDICTION_FIELDS)}"
            )
    return OutputLayout(Parameter("fields", ",".join(fields)), {field: field for field in fields})


def list_label_fields(track: Track) -> list[str]:
    """Return the fields that `build_prediction` gives for `track`, and the id."""
    return ["id", "label", *(["score"] if track.is_binary else []), *([] if track.is_boundary else ["probs"])]
