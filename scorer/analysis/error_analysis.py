"""Error analysis of one prediction file. The gold texts are streamed twice, and are never all in memory."""

import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from heapq import nlargest
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from scorer.analysis.calibration import ReliabilityDiagram, are_probabilities
from scorer.analysis.error_types import ErrorGroup, group_errors
from scorer.analysis.text_length import count_reading_words, group_rows_by_length
from scorer.checks.inputs import load_aligned_inputs, select_source
from scorer.checks.overwrite import OutputKind, make_rows_output_kind
from scorer.checks.schema import check_predictions, read_predictions
from scorer.io.columns import DEFAULT_COLUMNS, ColumnMapping
from scorer.io.records import read_batches
from scorer.io.sources import Source, list_sources
from scorer.io.table import has_values
from scorer.metrics.confusion import HUMAN, MACHINE, PairCounts
from scorer.metrics.inputs import MetricInputs
from scorer.metrics.intervals import Interval
from scorer.metrics.registry import RANKING_METRICS
from scorer.metrics.roc import TprAtFpr
from scorer.metrics.score_direction import ScoreDirection, infer_score_direction
from scorer.scoring import score_aligned_inputs, select_metric
from scorer.slices import drop_undefined_slices, group_rows_by_value, prepare_slice
from scorer.tracks.resolution import NO_TRACKS, DeclaredTracks

# These fields get a section if the gold has them. Other data sets use "domain" for "source".
DEFAULT_FIELDS = ("source", "domain", "model", "language")
_EXPORT_FIELDS = ("id", "error", "rank", "gold", "predicted")
_MAX_SLICES = 50
_WORST_SLICE_COUNT = 12
_MAX_EVALUATED_SLICES = 500  # A score metric evaluates a one-class slice against all rows of the other class.
_DEFAULT_THRESHOLD_METRIC = "tpr_at_5_fpr"


class SliceResult(NamedTuple):
    row_count: int
    value: float
    interval: Interval
    pair_counts: PairCounts

    def count_machine_predictions(self, gold: int) -> tuple[int, int]:
        """Return how many rows with the binary label `gold` are predicted as machine, and how many there are."""
        return self.pair_counts[gold, MACHINE], self.pair_counts[gold, MACHINE] + self.pair_counts[gold, HUMAN]


def make_export_output_kind(by: Sequence[str]) -> OutputKind:
    """An earlier export is replaceable, unless it has an additional column."""
    fields = [*_EXPORT_FIELDS, "score", *by, *DEFAULT_FIELDS, "text"]
    return make_rows_output_kind("an export of errors", fields, needs=["error"])


class ErrorAnalysis:
    """The contents of the report for one prediction file. Raises `InputError` if `pred` or `gold` is invalid."""

    def __init__(
        self,
        pred: str | Source,
        gold: str | Source,
        subtask: str | None = None,
        by: Sequence[str] = (),
        metric: str | None = None,
        columns: ColumnMapping = DEFAULT_COLUMNS,
        declared: DeclaredTracks = NO_TRACKS,
    ) -> None:
        self._pred_file, self._gold_file, self._columns = pred, gold, columns
        fields = list(dict.fromkeys([*by, *DEFAULT_FIELDS]))
        convert = dict.fromkeys(DEFAULT_FIELDS, _convert_to_interned) | {"text": _convert_to_word_count}
        self._aligned = load_aligned_inputs(
            [pred],
            gold,
            subtask,
            [*fields, "text"],
            declared=declared,
            columns=columns,
            convert=convert,
            allow_scores_only=True,
        )
        self.name, self.track = self._aligned.predictions[0].name, self._aligned.track
        self.gold = self._aligned.gold.table
        (predictions,), class_count = self._aligned.predictions, len(self.track.classes)
        self.inputs = MetricInputs(self.gold["label"], predictions.labels, predictions.scores, class_count=class_count)
        self.score = score_aligned_inputs(self._aligned, metric=metric)
        self.metric = select_metric(self._aligned, [self.inputs], metric)
        self.fields = [name for name in fields if name in by or self.has_field(name)]
        self.score_direction = infer_score_direction(self.inputs.labels, self.inputs.scores)
        self._slice_rows = {}
        for name in self.fields:
            groups, warnings = group_rows_by_value(self.gold, name)
            self._slice_rows[name] = drop_undefined_slices(self.metric, self.inputs, groups)
            self.score.warnings += warnings

    def has_field(self, field: str) -> bool:
        return has_values(self.gold[field])

    def evaluate_field(self, field: str) -> tuple[dict[str, SliceResult], int]:
        """Return the results for at most `_MAX_SLICES` values of `field`, and the number of its values.

        The selection has the worst slices by value, the worst by the better end of the interval, and the largest.
        """
        groups = self._slice_rows[field]
        largest = nlargest(_MAX_SLICES, groups, key=lambda name: len(groups[name]))
        candidates = {
            *largest,
            *nlargest(_MAX_EVALUATED_SLICES, groups, key=lambda name: self._estimate_loss(groups[name])),
        }
        results = self._evaluate_slices({name: rows for name, rows in groups.items() if name in candidates})
        sign = -1 if self.metric.higher_is_better else 1
        sort_keys: list[Callable[[str], tuple[float, int]]] = [
            lambda name: (sign * results[name].value, results[name].row_count),
            lambda name: (min(sign * bound for bound in results[name].interval), results[name].row_count),
        ]
        worst = [name for key in sort_keys for name in nlargest(_WORST_SLICE_COUNT, results, key=key)]
        selected = list(dict.fromkeys([*worst, *largest]))[:_MAX_SLICES]
        return {name: result for name, result in results.items() if name in selected}, len(groups)

    def evaluate_lengths(self) -> dict[str, SliceResult]:
        groups = group_rows_by_length(self.gold["text"])
        return self._evaluate_slices(drop_undefined_slices(self.metric, self.inputs, groups))

    def _estimate_loss(self, rows: Sequence[int]) -> float:
        """Return the error rate or mean boundary error of `rows`, with one correct row added to favour large slices."""
        errors = (abs(self.inputs.gold[row] - self.labels[row]) for row in rows)
        return sum(errors if self.track.is_boundary else map(bool, errors)) / (len(rows) + 1)

    def _evaluate_slices(self, groups: dict[str, list[int]]) -> dict[str, SliceResult]:
        results = {}
        for name, rows in groups.items():
            metric, inputs = prepare_slice(self.metric, self.inputs, rows)
            pair_counts = self.labelled_inputs.select_rows(rows).pair_counts
            results[name] = SliceResult(len(rows), metric.compute(inputs), metric.compute_interval(inputs), pair_counts)
        return results

    @cached_property
    def threshold_metric(self) -> TprAtFpr | None:
        """For a file with scores only, the metric whose threshold converts them to labels."""
        if self.inputs.labels is not None:
            return None
        metrics = (self.metric, RANKING_METRICS[_DEFAULT_THRESHOLD_METRIC])
        return next(metric for metric in metrics if isinstance(metric, TprAtFpr))

    @cached_property
    def labelled_inputs(self) -> MetricInputs:
        """`inputs`, with labels from `threshold_metric` if the file has none."""
        if self.threshold_metric is None:
            return self.inputs
        threshold, scores = self.threshold_metric.compute_threshold(self.inputs), self.inputs.scores or []
        labels = [int(score > threshold) for score in scores]
        return MetricInputs(self.inputs.gold, labels, scores, class_count=self.inputs.class_count)

    @property
    def labels(self) -> Sequence[int]:
        return self.labelled_inputs.labels or []

    @cached_property
    def scores(self) -> Sequence[float] | None:
        """Each row's `score`, or else the probability of its predicted label in `probs`. None if a row has neither."""
        if self.track.is_boundary or self.inputs.scores is not None:
            return self.inputs.scores
        source = select_source(list_sources(self._pred_file), self.track)
        table = read_predictions(source, self._columns, extra_fields=["probs"])
        check_predictions(table, self.track, self._aligned.gold)  # This also sorts the rows into the gold's order.
        rows, class_count = table["probs"], len(self.track.classes)
        if not all(isinstance(row, list) and len(row) == class_count and are_probabilities(row) for row in rows):
            return None
        return [row[label] for row, label in zip(rows, self.labels, strict=True)]

    @property
    def has_class_scores(self) -> bool:
        """Whether `scores` refer to a fixed class. Otherwise they are the confidence in the predicted label."""
        return self.inputs.scores is not None and self.score_direction is not ScoreDirection.CONFIDENCE

    @cached_property
    def error_groups(self) -> list[ErrorGroup]:
        confidences = self.scores
        if confidences and self.has_class_scores:
            positive_label = MACHINE if self.score_direction is ScoreDirection.MACHINE else HUMAN
            pairs = zip(confidences, self.labels, strict=True)
            confidences = [score if label == positive_label else -score for score, label in pairs]
        return group_errors(self.track, self.inputs.gold, self.labels, confidences)

    @cached_property
    def reliability_diagram(self) -> ReliabilityDiagram | None:
        if self.scores is None or self.score_direction is ScoreDirection.HUMAN or not are_probabilities(self.scores):
            return None
        if self.has_class_scores:
            return ReliabilityDiagram.from_probabilities(self.scores, self.inputs.gold)
        is_correct = [gold == label for gold, label in zip(self.inputs.gold, self.labels, strict=True)]
        return ReliabilityDiagram.from_probabilities(self.scores, is_correct)

    def iter_texts(self, rows: Collection[int]) -> Iterator[tuple[int, str]]:
        """Yield each index in `rows` with its gold text, or "" if it has none, in increasing order."""
        if not self.has_field("text"):
            yield from ((row, "") for row in sorted(rows))
            return
        with closing(read_batches(self._gold_file, ["label"], ["text"], columns=self._columns)) as batches:
            texts = (text for batch in batches for text in batch["text"])
            for row, text in zip(range(max(rows, default=-1) + 1), texts, strict=False):
                if row in rows:
                    yield row, text if isinstance(text, str) else ""

    @property
    def export_header(self) -> list[str]:
        optional = ["score"] * (self.scores is not None) + self.fields + ["text"] * self.has_field("text")
        return list(dict.fromkeys([*_EXPORT_FIELDS, *optional]))

    def export_errors(self) -> Iterator[dict[str, object]]:
        """Yield every error, in the gold's order. `rank` is 1 for the worst error of each type."""
        errors = {row: (group.title, rank) for group in self.error_groups for rank, row in enumerate(group.rows, 1)}
        header = self.export_header
        for row, text in self.iter_texts(errors):
            title, rank = errors[row]
            record = {name: self.gold[name][row] for name in self.fields} | {
                "id": self.gold["id"][row],
                "error": title,
                "rank": rank,
                "gold": self.get_label_name(self.inputs.gold[row]),
                "predicted": self.get_label_name(self.labels[row]),
                "score": self.scores[row] if self.scores else None,
                "text": text,
            }
            yield {name: record[name] for name in header}

    def get_label_name(self, label: int) -> str | int:
        return label if self.track.is_boundary else self.track.classes[label]


def _convert_to_word_count(text: object) -> object:
    return count_reading_words(text) if isinstance(text, str) else None


def _convert_to_interned(value: object) -> object:
    return sys.intern(value) if isinstance(value, str) else value


@contextmanager
def make_rereadable(path: str) -> Iterator[str | Source]:
    """Yield `path`, or a temporary copy if it is standard input or a pipe, which can be read only once."""
    if path != "-" and not Path(path).is_fifo():
        yield path
        return
    (source,) = list_sources(path)
    with TemporaryDirectory() as directory:
        copy = Path(directory, "copy")
        with copy.open("wb") as stream:
            stream.writelines(source.iter_blocks())
        yield Source(source.name, lambda: copy.open("rb"), copy.stat().st_size)
