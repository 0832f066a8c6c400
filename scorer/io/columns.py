"""Map a user's column names to fields, and a user's labels to human or machine."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
lazy from difflib import get_close_matches

from scorer.errors import Parameter, UsageError, format_value
from scorer.labels import is_human_name, is_machine_name

FIELDS = (
    "id",
    "text",
    "label",
    "prediction",
    "score",
    "probs",
    "model",
    "source",
    "language",
    "pair",
    "usage",
    "human_text",
    "machine_text",
)
HumanValues = str | int | Iterable[str | int] | None
ALTERNATE_ID = "other id"
"""The field under which an id-like column is read from rows that have no "id"."""
_MISSING_LABEL = r"|n/?a|nan|null|-1?|\?|#.*"  # A spreadsheet's errors start with #.
_ID_WORDS = frozenset({"id", "uid", "uuid", "guid", "identifier"})
# An id column that starts with one of these words identifies a group of rows.
_GROUP_WORDS = frozenset({"prompt", "source", "model", "topic", "task", "class", "group"})
_ROW_WORDS = frozenset({"text", "essay", "doc", "document", "row", "sample"})
_MIN_TYPO_SIMILARITY = 0.8


@dataclass(frozen=True)
class ColumnMapping:
    """The `columns` and `human` arguments of a call. The default maps nothing."""

    names: Mapping[str, str] = field(default_factory=dict)
    """The column that holds each field. A file without that column is read under the field's name."""
    human: tuple[str, ...] = ()
    """The labels that mean human in gold and training rows. Every other label there means machine."""

    @classmethod
    def from_arguments(cls, columns: ColumnsLike = None, human: HumanValues = None) -> ColumnMapping:
        """Validate and combine the two arguments, as in `from_arguments({"label": "generated"}, 1)`."""
        mapping = (
            columns if isinstance(columns, ColumnMapping) else cls(_check_names({} if columns is None else columns))
        )
        if human is None:
            return mapping
        values = human if isinstance(human, Iterable) and not isinstance(human, str) else [human]
        labels = tuple(map(_normalize_label, values))
        if machine := next(filter(is_machine_name, labels), None):
            raise UsageError(
                t"{Parameter('human')} names the label of human texts, and {format_value(machine)} is a machine's"
            )
        return replace(mapping, human=labels)

    def for_predictions(self) -> ColumnMapping:
        """Return the mapping for prediction files, which ignore `human` and take their labels from "prediction"."""
        names = dict(self.names)
        if "prediction" in names:
            names["label"] = names["prediction"]
        return ColumnMapping(names)

    def find_column(self, name: str, header: Sequence[str]) -> str | None:
        """Return the column of `header` that holds the field `name`, if any."""
        default_column = find_column(name, header)
        column = find_column(self.names[name], header) if name in self.names else None
        # In PAN's form, "label" holds the score. Another file of the same call may have both fields.
        if name == "score" and default_column and column == find_column("label", header):
            return default_column
        return column or default_column

    def is_human(self, label: object) -> bool:
        return _normalize_label(label) in self.human

    def binarize_labels(self, labels: Iterable[object]) -> list[object]:
        """Return 0 for each human label and 1 for each machine label. A blank or a typo is left for the checks."""
        are_numeric = all(value.isdigit() for value in self.human)

        @cache
        def is_machine(normalized: str) -> bool:
            if are_numeric:
                return normalized.isdigit()
            may_be_human = is_human_name(normalized) or _is_typo(normalized, self.human)
            return not may_be_human and not re.fullmatch(_MISSING_LABEL, normalized)

        def binarize_label(label: object) -> object:
            normalized = _normalize_label(label)
            if normalized in self.human:
                return 0
            return 1 if isinstance(label, int | float | str) and is_machine(normalized) else label

        return list(map(binarize_label, labels))


ColumnsLike = ColumnMapping | Mapping[str, str] | None
DEFAULT_COLUMNS = ColumnMapping()


def find_column(name: str, header: Sequence[str]) -> str | None:
    """Return the column `name`, or else one that differs from it only in case or surrounding spaces."""
    if name in header:
        return name
    normalized = name.strip().casefold()
    return next((column for column in header if column.strip().casefold() == normalized), None)


def find_alternate_id(header: Sequence[str]) -> str | None:
    """Return a column such as "essay_id", "text_id_kaggle" or "docId", or else the index that pandas writes."""
    words = {column: re.findall("[a-z0-9]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", column).lower()) for column in header}
    columns = [column for column in header if _ID_WORDS & set(words[column]) and words[column][0] not in _GROUP_WORDS]
    columns.sort(key=lambda column: _ROW_WORDS.isdisjoint(words[column]))
    return next(iter(columns or filter(is_pandas_index, header[:1])), None)


def is_pandas_index(column: str) -> bool:
    return not column or column.startswith(("Unnamed: ", "__index_level_"))


def _is_typo(label: str, names: Sequence[str]) -> bool:
    similar_names = get_close_matches(label, names, cutoff=_MIN_TYPO_SIMILARITY)
    return any(abs(len(name) - len(label)) <= 1 for name in similar_names)


def _check_names(names: object) -> dict[str, str]:
    if not isinstance(names, Mapping):
        raise UsageError(f'`columns` must be a dict such as {{"label": "generated"}}, got {type(names).__name__}')
    if unknown := [name for name in names if name not in FIELDS]:
        raise UsageError(f"{format_value(unknown[0])} is not a field; the fields are {', '.join(FIELDS)}")
    return {name: str(column) for name, column in names.items()}


def _normalize_label(label: object) -> str:
    """Return one spelling for 1, 1.0 and "1", and for "Human" and "human"."""
    return str(label).strip().casefold().removesuffix(".0")
