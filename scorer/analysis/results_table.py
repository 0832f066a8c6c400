"""Compute a results table: several systems on one or more gold sets and their slices."""

import glob
import math
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean, stdev, variance

lazy from scipy.special import stdtr

from scorer.analysis.file_matching import derive_gold_names, derive_system_names, match_gold_files
from scorer.analysis.official_ranking import load_official_ranking
from scorer.checks.inputs import AlignedInputs, load_aligned_inputs
from scorer.errors import InputError, UsageError, format_value
from scorer.io.columns import DEFAULT_COLUMNS, ColumnMapping
from scorer.io.table import has_values
from scorer.metrics.array_inputs import ArrayMetricInputs
from scorer.metrics.base import Metric
from scorer.metrics.confidence_set import compare_means_with_best
from scorer.metrics.inputs import MetricInputs
from scorer.metrics.intervals import Interval
from scorer.metrics.registry import METRICS
from scorer.scoring import build_metric_inputs, collect_warnings, select_metric
from scorer.slices import drop_undefined_slices, group_rows_by_value, prepare_slice
from scorer.tracks.resolution import NO_TRACKS, DeclaredTracks

# With more slices, the Bonferroni correction needs a smaller p-value than resampling can produce.
_MAX_SLICES = 200


@dataclass(frozen=True)
class SystemResult:
    """One cell. `p_value` tests the hypothesis that no other system is better, corrected for multiple comparisons.

    For several runs, `value` is their mean, and their sample standard `deviation` replaces the `interval`.
    """

    value: float
    interval: Interval | None
    deviation: float | None
    run_count: int
    is_best: bool
    p_value: float


@dataclass(frozen=True)
class ResultsColumn:
    """One metric on one gold set or, if `by` is set, on the slice where the field `by` has the value `group`."""

    gold: str
    metric: Metric
    row_count: int
    results: dict[str, SystemResult]
    by: str = ""
    group: str = ""


@dataclass(frozen=True)
class OfficialRanks:
    """The rank that each system would have had among the `team_count` teams of 2024."""

    gold: str
    team_count: int
    ranks: dict[str, int]


@dataclass
class ResultsTable:
    systems: list[str]
    columns: list[ResultsColumn] = field(default_factory=list)
    official_ranks: list[OfficialRanks] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def build_results_table(
    predictions: Sequence[str],
    golds: Sequence[str],
    subtask: str | None = None,
    by: Sequence[str] = (),
    metrics: Sequence[str] = (),
    columns: ColumnMapping = DEFAULT_COLUMNS,
    seed: int = 0,
    declared: DeclaredTracks = NO_TRACKS,
) -> ResultsTable:
    """Score each of `predictions`, given as PATH or NAME=PATH, against its gold set. Raises `InputError`.

    Files with one NAME and one gold set are runs of one system. PATH may be a glob pattern.
    """
    golds, by = list(dict.fromkeys(golds)), list(dict.fromkeys(by))
    explicit_names, paths = zip(*(file for item in predictions for file in _parse_argument(item)), strict=True)
    gold_indices = match_gold_files(paths, golds, columns, declared)
    names = _resolve_system_names(explicit_names, paths, golds, gold_indices)
    evaluators = []
    for index, (gold, title) in enumerate(zip(golds, derive_gold_names(golds), strict=True)):
        files = [(name, path) for name, path, match in zip(names, paths, gold_indices, strict=True) if match == index]
        run_names, run_paths = zip(*files, strict=True)
        aligned = load_aligned_inputs(
            run_paths, gold, subtask, by, declared=declared, columns=columns, allow_scores_only=True
        )
        evaluators.append(_GoldSetEvaluator(title, run_names, aligned, seed))

    table = ResultsTable(list(dict.fromkeys(names)))
    # A gold set skips a metric or field that only other gold sets support. One that none supports is an error.
    known_metrics = {name for name in metrics for evaluator in evaluators if evaluator.supports_metric(name)}
    known_fields = {name for name in by for evaluator in evaluators if evaluator.has_field(name)}
    for evaluator in evaluators:
        metric_names = [name for name in metrics if evaluator.supports_metric(name) or name not in known_metrics]
        field_names = [name for name in by if evaluator.has_field(name) or name not in known_fields]
        table.columns += evaluator.build_columns(metric_names, field_names)
        table.official_ranks += evaluator.compute_official_ranks()
        table.warnings += collect_warnings(evaluator.aligned, evaluator.runs, next(iter(metric_names), None))
        table.warnings += evaluator.slice_warnings
    return table


def _parse_argument(argument: str) -> list[tuple[str, str]]:
    """Return the name and path of each file in PATH or NAME=PATH.

    Both sides may contain "=", so the path is the longest suffix that matches a file.
    """
    candidates = [("", argument)]
    candidates += [(argument[:index], argument[index + 1 :]) for index, char in enumerate(argument) if char == "="]
    for name, pattern in candidates:
        # A shell does not expand a pattern after "NAME=".
        if paths := [pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern)):
            return [(name, path) for path in paths]
    return candidates[1:2] or candidates


def _resolve_system_names(
    explicit_names: Sequence[str], paths: Sequence[str], golds: Sequence[str], gold_indices: Sequence[int]
) -> list[str]:
    """Return each file's system. A derived name that is not unique for its gold set is replaced by the path."""
    names = [name or derived for name, derived in zip(explicit_names, derive_system_names(paths, golds), strict=True)]
    counts = Counter(zip(names, gold_indices, strict=True))
    for index, key in enumerate(zip(names, gold_indices, strict=True)):
        if counts[key] > 1 and not explicit_names[index]:
            names[index] = paths[index]
    (name, path), count = Counter(zip(names, map(os.path.realpath, paths), strict=True)).most_common(1)[0]
    if count > 1:
        raise UsageError(f"{path} is given twice for the system {format_value(name)}; give each run once")
    return names


class _GoldSetEvaluator:
    """Evaluates the systems that have predictions for one gold set."""

    def __init__(self, title: str, run_names: Sequence[str], aligned: AlignedInputs, seed: int) -> None:
        self.title, self.aligned, self.seed = title, aligned, seed
        self.runs = [ArrayMetricInputs.from_inputs(inputs) for inputs in build_metric_inputs(aligned)]
        self.systems: dict[str, list[MetricInputs]] = defaultdict(list)
        for name, run in zip(run_names, self.runs, strict=True):
            self.systems[name].append(run)
        self.slice_warnings: list[str] = []

    def supports_metric(self, name: str) -> bool:
        return (name in METRICS or ":" in name) and METRICS[name].supports(len(self.aligned.track.classes))

    def has_field(self, name: str) -> bool:
        return has_values(self.aligned.gold.table[name])

    def build_columns(self, metric_names: Sequence[str], by: Sequence[str]) -> list[ResultsColumn]:
        """Return a column for each metric, followed by a column for each slice with the first metric."""
        metrics = [select_metric(self.aligned, self.runs, name) for name in metric_names]
        metrics = list(dict.fromkeys(metrics)) or [select_metric(self.aligned, self.runs)]
        row_count = len(self.aligned.gold.ids)
        columns = [ResultsColumn(self.title, item, row_count, self._evaluate(item, self.systems)) for item in metrics]
        return columns + [column for name in by for column in self._build_slice_columns(metrics[0], name)]

    def _build_slice_columns(self, metric: Metric, field_name: str) -> list[ResultsColumn]:
        groups, warnings = group_rows_by_value(self.aligned.gold.table, field_name)
        self.slice_warnings += warnings
        groups = drop_undefined_slices(metric, self.runs[0], groups)
        if len(groups) > _MAX_SLICES:
            raise InputError(f"{format_value(field_name)} has {len(groups):,} values; a table's limit is {_MAX_SLICES}")
        columns = []
        for group, rows in groups.items():
            slice_metric, _ = prepare_slice(metric, self.runs[0], rows)  # This depends only on the gold.
            systems = {
                name: [prepare_slice(metric, run, rows)[1] for run in runs] for name, runs in self.systems.items()
            }
            results = self._evaluate(slice_metric, systems, test_count=len(groups))
            columns.append(ResultsColumn(self.title, metric, len(rows), results, field_name, group))
        return columns

    def _evaluate(
        self, metric: Metric, systems: dict[str, list[MetricInputs]], test_count: int = 1
    ) -> dict[str, SystemResult]:
        """`test_count` is the number of columns in the Bonferroni correction."""
        values = {name: [metric.compute(run) for run in runs] for name, runs in systems.items()}
        best_mean = metric.find_best(map(fmean, values.values()))
        best_values = next(run_values for run_values in values.values() if fmean(run_values) == best_mean)
        row_p_values = compare_means_with_best(metric, list(systems.values()), self.seed)
        results = {}
        for (name, runs), row_p_value in zip(systems.items(), row_p_values, strict=True):
            # A difference must exceed both the noise of the test rows and the noise between runs.
            p_value = max(row_p_value, (len(systems) - 1) * _compute_welch_p_value(values[name], best_values))
            results[name] = SystemResult(
                value=fmean(values[name]),
                interval=metric.compute_interval(runs[0]) if len(runs) == 1 else None,
                deviation=stdev(values[name]) if len(runs) > 1 else None,
                run_count=len(runs),
                is_best=math.isclose(fmean(values[name]), best_mean),
                p_value=min(test_count * p_value, 1.0),
            )
        return results

    def compute_official_ranks(self) -> list[OfficialRanks]:
        """Return one element for an official test set, and otherwise none."""
        track, gold = self.aligned.track, self.aligned.gold.table
        if not (ranking := load_official_ranking(track, gold.name, len(gold))):
            return []
        metric = METRICS[track.metric]
        ranks = {
            name: ranking.compute_rank(fmean(map(metric.compute, runs)))
            for name, runs in self.systems.items()
            if all(map(metric.can_compute, runs))
        }
        return [OfficialRanks(self.title, len(ranking.scores), ranks)] if ranks else []


def _compute_welch_p_value(first: Sequence[float], second: Sequence[float]) -> float:
    """Return the two-sided p-value of Welch's t-test. A single value is a constant; with no variance, return 0."""
    terms = [(variance(values) / len(values), len(values) - 1) for values in (first, second) if len(values) > 1]
    if not (total_variance := sum(term for term, _ in terms)):
        return 0.0
    degrees_of_freedom = total_variance**2 / sum(term**2 / degrees for term, degrees in terms)
    return float(2 * stdtr(degrees_of_freedom, -abs(fmean(first) - fmean(second)) / math.sqrt(total_variance)))
