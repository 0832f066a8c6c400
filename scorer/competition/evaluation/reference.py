"""Evaluation sets: the gold of one track and phase, with masks of the rows that each score uses."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from scorer.checks.alignment import ReferenceTable
from scorer.checks.schema import ValidatedPredictions
from scorer.competition.config import Phase
from scorer.competition.dataset import Competition
from scorer.competition.evaluation.metrics import TrackMetrics
from scorer.competition.submissions.parser import ParsedSubmission
from scorer.errors import CompetitionConfigError, Parameter
from scorer.metrics.array_inputs import ArrayMetricInputs
from scorer.metrics.base import Metric
from scorer.metrics.registry import METRICS
from scorer.tracks.definitions import Track

RowMask = NDArray[np.bool_]
PredictionValues = NDArray[np.int8 | np.int32 | np.float64]

# Identical predictions are no evidence of copying if they are nearly constant, or nearly all correct.
_MAX_DISTINCTIVE_LABEL_FRACTION = 0.9
_MIN_DISTINCTIVE_ERROR_COUNT = 5


@dataclass
class PredictionArray:
    """The labels or scores that rank a submission, in the gold's order."""

    values: PredictionValues
    answered_mask: RowMask | None = None
    """None unless the submission lacks rows that a correction added."""

    @cached_property
    def fingerprint(self) -> str:
        mask_bytes = b"" if self.answered_mask is None else self.answered_mask.tobytes()
        return hashlib.sha256(self.values.tobytes() + mask_bytes).hexdigest()[:32]


@dataclass(eq=False)
class EvaluationSet:
    track: Track
    phase: Phase
    gold: ReferenceTable
    public_mask: RowMask
    """The rows that are scored before the reveal."""
    final_mask: RowMask
    """The rows that are scored after it."""
    row_versions: NDArray[np.int64]
    """The data version that added each row."""
    revealed: bool
    metrics: TrackMetrics

    def __post_init__(self) -> None:
        self._labels = np.array(self.gold.table["label"], np.int64)

    @property
    def metric(self) -> Metric:
        """The ranking metric, with the track's direction. Raises `CompetitionConfigError` if it is not approved."""
        return self.metrics.ranking

    @cached_property
    def gives_feedback(self) -> bool:
        return self.phase.feedback and bool(self.public_mask.any())

    @property
    def is_hidden(self) -> bool:
        return not self.revealed and not self.gives_feedback

    @property
    def ranking_mask(self) -> RowMask:
        return self.final_mask if self.revealed else self.public_mask

    @cached_property
    def version_masks(self) -> list[RowMask]:
        """The distinct row sets that a board can be ranked on: what remains of each data version, oldest first.

        Each contains the previous one, and the last has every row. A version with no public or final row is omitted.
        """
        masks = [self.row_versions <= version for version in np.unique(self.row_versions)]
        parts = [part for part in (self.public_mask, self.final_mask) if part.any()]
        return [mask for mask in masks if all((mask & part).any() for part in parts)]

    @property
    def fingerprint(self) -> str:
        """A hash of all that a submission's scores depend on."""
        arrays = (self._labels, self.public_mask, self.final_mask, self.row_versions)
        header = ascii([self.track, self.metrics.source_digest, self.phase.name, self.gold.ids]).encode()
        return hashlib.sha256(header + b"".join(array.tobytes() for array in arrays)).hexdigest()

    def align_predictions(self, submission: ParsedSubmission) -> PredictionArray:
        submitted = self._convert_predictions(submission.predictions)
        if len(submission.ids) == len(self._labels):
            return PredictionArray(submitted)
        rows = [self.gold.index_by_id[row_id] for row_id in submission.ids]
        values, answered_mask = np.zeros_like(submitted, shape=len(self._labels)), np.zeros(len(self._labels), bool)
        values[rows], answered_mask[rows] = submitted, True
        return PredictionArray(values, answered_mask)

    def _convert_predictions(self, predictions: ValidatedPredictions) -> PredictionValues:
        if self.track.needs_scores:
            return np.array(predictions.scores, np.float64)
        if self._has_int8_labels:
            return np.frombuffer(bytes(predictions.labels or ()), np.int8)  # Several times faster than np.array.
        return np.array(predictions.labels, np.int32)

    @property
    def _has_int8_labels(self) -> bool:
        return not self.track.needs_scores and 0 < len(self.track.classes) <= np.iinfo(np.int8).max

    def build_metric_inputs(self, predictions: PredictionArray, mask: RowMask) -> ArrayMetricInputs:
        """Return the gold and `predictions` on the rows in `mask`, all of which must be answered."""
        values = predictions.values[mask]
        labels, scores = (None, values) if self.track.needs_scores else (values, None)
        gold = self._labels if mask.all() else self._labels[mask]  # So that a board's teams share one copy.
        return ArrayMetricInputs(gold, labels, scores, class_count=len(self.track.classes))

    def build_submission_inputs(self, submission: ParsedSubmission, mask: RowMask) -> ArrayMetricInputs:
        """As `build_metric_inputs`, with both the labels and the scores if the submission has both."""
        rows = np.array([self.gold.index_by_id[row_id] for row_id in submission.ids])
        labels, scores = submission.predictions.labels, submission.predictions.scores
        inputs = ArrayMetricInputs(self._labels[rows], labels, scores, class_count=len(self.track.classes))
        return inputs.select_rows(np.flatnonzero(mask[rows]).tolist())

    def compute_score(self, predictions: PredictionArray, mask: RowMask) -> float | None:
        inputs = self.build_metric_inputs(predictions, mask)
        return self.metric.compute(inputs) if self.metric.can_compute(inputs) else None

    def compute_version_scores(self, predictions: PredictionArray, mask: RowMask) -> tuple[float | None, ...]:
        """Return the score on the rows in `mask`, for each of `version_masks` that `predictions` answers in full."""
        answered_mask = predictions.answered_mask
        return tuple(
            self.compute_score(predictions, mask & version_mask)
            for version_mask in self.version_masks
            if answered_mask is None or answered_mask[version_mask].all()
        )

    def find_unscorable_parts(self) -> Iterator[str]:
        """Yield a message for the public or final rows if the metric is undefined on them, as AUROC on one class."""
        perfect, metric = PredictionArray(self._labels.astype(np.int32)), METRICS[self.track.metric]
        for part, mask in {"public": self.public_mask, "final": self.final_mask}.items():
            if mask.any() and not metric.can_compute(self.build_metric_inputs(perfect, mask)):
                board = f"track {self.track.name}, phase {self.phase.name}"
                yield f"the {part} rows of {board} are all of one class, so {metric.title} is undefined on them"

    def is_distinctive(self, predictions: PredictionArray) -> bool:
        """Return whether two teams are unlikely to make exactly these predictions independently."""
        values = predictions.values
        if self._has_int8_labels:
            counts = np.bincount(values.astype(np.intp))
        else:
            counts = np.unique(values, return_counts=True)[1]
        is_varied = counts.max() < _MAX_DISTINCTIVE_LABEL_FRACTION * counts.sum()
        return bool(is_varied and np.count_nonzero(values != self._labels) >= _MIN_DISTINCTIVE_ERROR_COUNT)


def build_evaluation_sets(competition: Competition, revealed: Sequence[str]) -> dict[tuple[str, str], EvaluationSet]:
    """Return a set for each track and phase that has gold. `revealed` lists phase names in the order of reveal."""
    evaluation_sets = {}
    for track in competition.tracks.values():
        golds = {split: gold for split in competition.config.splits if (gold := competition.get_gold(track, split))}
        phases = [phase for phase in competition.config.phases if phase.split in golds]
        metrics = TrackMetrics(competition, track)
        public_masks = {
            phase.name: np.array(competition.get_public_mask(track, phase) or [True] * len(golds[phase.split].ids))
            for phase in phases
        }
        for phase in phases:
            gold, public_mask = golds[phase.split], public_masks[phase.name]
            final_mask = public_mask if public_mask.all() else ~public_mask
            # A phase gives no feedback on the secret rows of another phase on its split that was not revealed first.
            revealed_first = revealed[: revealed.index(phase.name)] if phase.name in revealed else revealed
            for other in phases:
                if other is not phase and other.split == phase.split and other.name not in revealed_first:
                    public_mask = public_mask & ~_get_secret_mask(other, public_masks[other.name])
            added = competition.get_row_changes(track, phase.split).added
            row_versions = np.array([added.get(row_id, 0) for row_id in gold.ids], np.int64)
            evaluation_sets[track.name, phase.name] = EvaluationSet(
                track,
                phase,
                gold,
                public_mask,
                final_mask,
                row_versions,
                revealed=phase.name in revealed,
                metrics=metrics,
            )
    if not evaluation_sets:
        hint = t"{competition.gold_names_hint}. Pass {Parameter('gold', 'DIR')}."
        raise CompetitionConfigError(t"no gold files in {competition.gold_directory}; {hint}")
    return evaluation_sets


def _get_secret_mask(phase: Phase, public_mask: RowMask) -> RowMask:
    """Return the rows that decide the final ranks of `phase`, unless it gives feedback on them."""
    return public_mask if public_mask.all() and not phase.feedback else ~public_mask
