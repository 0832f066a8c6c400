"""Slices: the rows that share a value of a metadata field, and how metrics apply to them."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

from scorer.errors import InputError, format_value
from scorer.io.table import Table, has_values
from scorer.metrics.base import ConfusionMetric, Metric
from scorer.metrics.confusion import HUMAN, MACHINE, PerClassCounts
from scorer.metrics.inputs import MetricInputs
from scorer.metrics.roc import ScoreMetric

_NO_VALUE = "(none)"
_MAX_LISTED_MERGES = 5
_MACRO_METRICS = ("macro_f1", "macro_precision", "macro_recall")
# The gold class without which each of these metrics is undefined.
_REQUIRED_CLASSES = dict.fromkeys(("precision", "recall", "f1", "f05u"), MACHINE) | {"false_positive_rate": HUMAN}


def normalize_slice_name(name: str) -> str:
    """Return a key that is equal for names that differ only in case, white space or Unicode encoding."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


class SliceNames:
    """Maps each spelling in `values` to the name of its slice: the most frequent spelling with the same key.

    A value that is None or blank has no slice, and maps to None.
    """

    def __init__(self, values: Iterable[object]) -> None:
        self._spellings: dict[str, list[str]] = defaultdict(list)
        for spelling, _ in Counter(str(value) for value in values if value is not None).most_common():
            if key := normalize_slice_name(spelling):
                self._spellings[key].append(spelling)
        self._names = {spelling: group[0].strip() for group in self._spellings.values() for spelling in group}

    def get(self, value: object) -> str | None:
        return None if value is None else self._names.get(str(value))

    def describe_merges(self, field: str) -> list[str]:
        """Return a warning that lists the merged spellings of `field`, or no warning if there are none."""
        merges = [" = ".join(map(format_value, group)) for group in self._spellings.values() if len(group) > 1]
        if len(merges) > _MAX_LISTED_MERGES:
            merges[_MAX_LISTED_MERGES:] = [f"and {len(merges) - _MAX_LISTED_MERGES:,} more"]
        problem = f"values of {format_value(field)} that differ only in case or white space are treated as one"
        return [f"{problem}: {'; '.join(merges)}"] if merges else []


def group_rows_by_value(gold: Table, field: str) -> tuple[dict[str, list[int]], list[str]]:
    """Return the row indices of each slice of `field`, sorted by name, and the warnings about merged spellings.

    Raises `InputError` if no row has `field`.
    """
    if not has_values(gold[field]):
        raise InputError(f"{gold.name} has no field {format_value(field)}; it has {format_value(gold.header, 200)}")
    names, rows = SliceNames(gold[field]), defaultdict(list)
    for row, value in enumerate(gold[field]):
        rows[names.get(value) or _NO_VALUE].append(row)
    are_numbers = all(name.removeprefix("-").isdecimal() for name in rows)
    return {name: rows[name] for name in sorted(rows, key=float if are_numbers else str)}, names.describe_merges(field)


def drop_undefined_slices(metric: Metric, system: MetricInputs, groups: dict[str, list[int]]) -> dict[str, list[int]]:
    """Return `groups` without the slices that lack the class that `metric` measures."""
    if (label := _REQUIRED_CLASSES.get(metric.name)) is None:
        return groups
    return {name: rows for name, rows in groups.items() if any(system.gold[row] == label for row in rows)}


def describe_slice_rule(metric: Metric) -> str:
    """Return a sentence on how `metric` applies to a slice that lacks a class, or "" if it applies unchanged."""
    if isinstance(metric, ScoreMetric):
        return "A slice of one class is measured against all texts of the other class."
    if metric.name in _REQUIRED_CLASSES:
        class_name = "machine" if _REQUIRED_CLASSES[metric.name] == MACHINE else "human"
        return f"A slice with no {class_name} text is omitted, since its {metric.title} is undefined."
    return "A macro average covers the classes in the slice's gold." if metric.name in _MACRO_METRICS else ""


def get_slice_metric(metric: Metric, slice_inputs: MetricInputs) -> Metric | None:
    """Return the form of `metric` that applies to a slice, or None if it is undefined there.

    A macro average covers only the classes in the slice's gold. Otherwise, one wrong prediction in a slice of one
    class would add a class with an F1 of 0, and halve the result.
    """
    if not metric.can_compute(slice_inputs):
        return None
    if metric.name in _REQUIRED_CLASSES:
        return metric if _REQUIRED_CLASSES[metric.name] in slice_inputs.gold else None
    if not isinstance(metric, ConfusionMetric) or metric.name not in _MACRO_METRICS:
        return metric
    labels = {label for label, counts in slice_inputs.per_class.items() if counts.support}

    def compute_on_gold_classes(per_class: PerClassCounts) -> float:
        return metric.formula({label: counts for label, counts in per_class.items() if label in labels})

    return replace(metric, formula=compute_on_gold_classes) if len(labels) < slice_inputs.class_count else metric


def prepare_slice(metric: Metric, system: MetricInputs, rows: list[int]) -> tuple[Metric, MetricInputs]:
    """Return the metric and the inputs that give the value of `metric` for the slice `rows` of `system`.

    The slice must have passed `drop_undefined_slices`. If `metric` needs both classes and the slice has one, such as
    one generator's texts, the other class's rows are added.
    """
    slice_inputs = system.select_rows(rows)
    if slice_metric := get_slice_metric(metric, slice_inputs):
        return slice_metric, slice_inputs
    slice_class = slice_inputs.gold[0]
    return metric, system.select_rows(rows + [row for row, label in enumerate(system.gold) if label != slice_class])
