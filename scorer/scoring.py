"""Score one set of predictions."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from scorer.checks.inputs import AlignedInputs, load_aligned_inputs
from scorer.errors import InputError, Parameter, UsageError, format_value
from scorer.io.columns import ColumnMapping, ColumnsLike, HumanValues
from scorer.io.records import RowsLike
from scorer.metrics.base import Metric
from scorer.metrics.inputs import MIN_ROWS_FOR_NUMPY, MetricInputs
from scorer.metrics.registry import METRICS
from scorer.metrics.score_direction import get_score_warnings
from scorer.results import MetricValues, Score
from scorer.slices import (
    describe_slice_rule,
    drop_undefined_slices,
    get_slice_metric,
    group_rows_by_value,
    prepare_slice,
)
from scorer.tracks.definitions import Track
from scorer.tracks.discovery import discover_competition_tracks
lazy from scorer.metrics.array_inputs import ArrayMetricInputs
lazy from scorer.metrics.custom import parse_custom_metric

_AUROC = METRICS["auroc"]
_RANDOM_AUROC = 0.5
_MIN_ROWS_FOR_LABEL_WARNINGS = 20
_MAX_REVERSED_RECALL = 0.4
_MAX_SCORE_SLICES = 500  # Each may be scored against half of all the rows.


def score(
    pred: RowsLike,
    gold: RowsLike,
    subtask: str | Track | None = None,
    by: str | Sequence[str] = (),
    *,
    metric: str | None = None,
    columns: ColumnsLike = None,
    human: HumanValues = None,
) -> Score:
    """Score predictions against gold labels.

    Args:
        pred: The predictions: a path, a DataFrame, a Series, an array, a `datasets` Dataset, or a list of labels or
            of dicts. With two classes they may be scores alone, where a higher score means machine.
        gold: The gold labels, in any of those forms. Rows are matched by id, or by position if one side has no ids.
        subtask: The track, such as "b". By default it is inferred from the file names or the gold labels.
        by: One or more gold fields, such as "source". Each of their values is also scored separately.
        metric: The primary metric, which gets the interval, such as "macro_f1". By default it is the track's.
            "module:function" imports and runs that function, which takes the gold labels and the predicted ones.
        columns: The column that holds each field, such as `{"label": "generated"}`.
        human: The gold label or labels that mean human. Every other gold label then means machine.

    Returns:
        A `Score`, with every metric, the interval, the per-class metrics and the slices.

    Raises:
        InputError: If an input cannot be read or is not valid. The message lists every error.

    Example:
        >>> import scorer
        >>> scorer.score([0, 1, 1, 1], [0, 1, 0, 1]).metrics["accuracy"]
        0.75
    """
    fields = _parse_field_names(by)
    mapping, declared = ColumnMapping.from_arguments(columns, human), discover_competition_tracks(subtask)
    inputs = load_aligned_inputs(
        [pred], gold, subtask, fields, declared=declared, columns=mapping, allow_scores_only=True
    )
    return score_aligned_inputs(inputs, fields, metric)


def _parse_field_names(by: object) -> list[str]:
    names = [] if by is None else list(by) if isinstance(by, Iterable) and not isinstance(by, str) else [by]
    if not all(isinstance(name, str) for name in names):
        raise UsageError(f'`by` must name gold fields, as "source" or ["source", "model"] does, got {format_value(by)}')
    return list(dict.fromkeys(map(str, names)))


def score_aligned_inputs(inputs: AlignedInputs, by: Sequence[str] = (), metric: str | None = None) -> Score:
    """As `score`, for one set of predictions that has been read and checked."""
    track = inputs.track
    (system,) = build_metric_inputs(inputs)
    primary = select_metric(inputs, [system], metric)
    result = Score(
        **vars(_compute_values(primary, system)),
        track=track.name,
        track_from=inputs.track_from,
        metric=primary.name,
        signature=inputs.signature,
        labels=list(track.classes),
        warnings=collect_warnings(inputs, [system], metric),
    )
    if track.classes and system.labels is not None:
        labels = range(len(track.classes))
        result.confusion = [[system.pair_counts[actual, predicted] for predicted in labels] for actual in labels]
        for label, counts in system.per_class.items():
            rates = {"precision": counts.precision, "recall": counts.recall, "f1": counts.f1}
            result.classes[track.classes[label]] = rates | {"support": counts.support}
    for name in by:
        groups, warnings = group_rows_by_value(inputs.gold.table, name)
        result.slices[name] = _compute_slice_values(primary, system, drop_undefined_slices(primary, system, groups))
        result.warnings += warnings
        if len(result.slices[name]) < len(groups):
            result.warnings.append(f"by {format_value(name)}: {describe_slice_rule(primary)}")
    return result


def build_metric_inputs(inputs: AlignedInputs) -> list[MetricInputs]:
    """Return the metric inputs of each set of predictions."""
    gold, class_count = inputs.gold.table["label"], len(inputs.track.classes)
    inputs_type = MetricInputs if len(gold) < MIN_ROWS_FOR_NUMPY else ArrayMetricInputs
    return [inputs_type(gold, system.labels, system.scores, class_count=class_count) for system in inputs.predictions]


def select_metric(inputs: AlignedInputs, systems: Sequence[MetricInputs], name: str | None = None) -> Metric:
    """Return the metric `name`. The default is the track's, or AUROC if a system has scores alone.

    Raises `InputError` unless the metric can be computed for all `systems`.
    """
    track = inputs.track
    supported = {key: metric for key, metric in METRICS.items() if metric.supports(len(track.classes))}
    if name is None:
        has_scores_only = any(system.labels is None for system in systems)
        name = _AUROC.name if has_scores_only and not track.needs_scores else track.metric
    if isinstance(name, str) and ":" in name:
        supported[name] = _load_custom_metric(name, track, needs_direction=len(systems) > 1)
    if not isinstance(name, str) or name not in supported:
        problem = f"{format_value(name)} is not a metric of track {track.name}"
        raise UsageError(
            t"{problem}; for {Parameter('metric')}, choose from {', '.join(supported)}, or module:function"
        )
    metric = supported[name]
    if name == track.metric:
        metric = replace(metric, higher_is_better=track.higher_is_better)  # A custom track may set the direction.
    for predictions, system in zip(inputs.predictions, systems, strict=True):
        if missing := metric.find_missing_input(system):
            raise InputError(f"cannot compute {metric.title} for {predictions.name}: it needs {missing}")
    return metric


def _load_custom_metric(specification: str, track: Track, *, needs_direction: bool) -> Metric:
    """Load a metric that the user named. If it is the track's, the track supplies its direction and input."""
    if track.custom_metric.startswith(f"{specification}:"):
        specification = track.custom_metric
    metric = parse_custom_metric(specification)
    if not metric.supports(len(track.classes)):
        raise UsageError(f"{metric.name} cannot take scores, since track {track.name} does not have two classes")
    if needs_direction and not metric.direction:
        highest, lowest = (Parameter("metric", f"{specification}:{direction}") for direction in ("highest", "lowest"))
        raise UsageError(t"to compare systems, say which value is best: pass {highest} or {lowest}")
    return metric.load(metric.read_local_source(Path()))


def collect_warnings(inputs: AlignedInputs, systems: Sequence[MetricInputs], metric: str | None = None) -> list[str]:
    """Return the distinct warnings about `systems`, such as of reversed labels. `metric` is the one that was named."""
    warnings = []
    if inputs.track.custom_metric and metric is None:
        name = parse_custom_metric(inputs.track.custom_metric).name
        warnings.append(
            f"track {inputs.track.name} is ranked by {name}, which is not shown. That code runs only if you name it "
            "as the metric; read it first"
        )
    for predictions, system in zip(inputs.predictions, systems, strict=True):
        warnings += predictions.warnings + get_score_warnings(predictions.name, predictions.labels, predictions.scores)
        warnings += [f"{predictions.name}: {warning}" for warning in _iter_gold_warnings(system, inputs.track)]
    return list(dict.fromkeys(warnings))


def _iter_gold_warnings(system: MetricInputs, track: Track) -> Iterator[str]:
    if system.labels is None:
        if _AUROC.can_compute(system) and _AUROC.compute_interval(system)[1] < _RANDOM_AUROC:
            yield (
                "the scores run against the gold labels, with an AUROC below 50%. A higher score must mean machine; "
                "if yours means human, change its sign"
            )
    elif len(system) >= _MIN_ROWS_FOR_LABEL_WARNINGS:
        if not track.is_binary and {label for _, label in system.pair_counts} == {0, 1}:
            yield f"every label is 0 or 1, as for subtask A, and this gold is for track {track.name}"
        if track.is_binary and all(counts.recall < _MAX_REVERSED_RECALL for counts in system.per_class.values()):
            yield (
                "most labels of both classes are wrong, so they may be reversed. Label 0, and the first column of "
                f"probabilities, must stand for {format_value(track.classes[0])}"
            )


def compute_metrics(
    track: Track, gold: Sequence[int], predicted: Sequence[int] | None, scores: Sequence[float] | None = None
) -> MetricValues:
    """Return every metric for rows that are checked and aligned. Raises `InputError` if the track's is undefined."""
    system = MetricInputs(gold, predicted, scores, class_count=len(track.classes))
    primary = METRICS[track.metric]
    if not primary.can_compute(system):
        raise InputError(f"{primary.title} needs {primary.find_missing_input(system) or 'at least one row'}")
    return _compute_values(primary, system)


def _compute_values(primary: Metric, system: MetricInputs) -> MetricValues:
    values = {name: metric.compute(system) for name, metric in METRICS.items() if metric.can_compute(system)}
    return MetricValues(len(system), {primary.name: primary.compute(system)} | values, primary.compute_interval(system))


def _compute_slice_values(
    primary: Metric, system: MetricInputs, groups: dict[str, list[int]]
) -> dict[str, MetricValues]:
    if primary.needs_scores and len(groups) > _MAX_SCORE_SLICES:
        raise InputError(f"{len(groups):,} slices are over the limit of {_MAX_SCORE_SLICES} for {primary.title}")
    slices = {}
    for group, rows in groups.items():
        metric, inputs = prepare_slice(primary, system, rows)
        slice_inputs = inputs if len(inputs) == len(rows) else system.select_rows(rows)
        slice_metrics = filter(None, (get_slice_metric(other, slice_inputs) for other in METRICS.values()))
        values = {primary.name: metric.compute(inputs)} | {
            item.name: item.compute(slice_inputs) for item in slice_metrics
        }
        slices[group] = MetricValues(len(rows), values, metric.compute_interval(inputs))
    return slices
