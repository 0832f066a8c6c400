"""An ensemble whose weights are fitted on out-of-fold predictions for held-out domains and generators."""

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from baselines.core.detector import BoolArray, FloatArray, IntArray, PositiveFloat, PositiveInt, Proportion, Row, Scores
from baselines.data.chunking import crop_rows
from baselines.data.splits import build_domain_folds, build_generator_folds, sample_stratified_rows
from baselines.detectors.linear import get_class_labels
from baselines.ensembles.base import BaseEnsemble
from baselines.model.model import Model
from baselines.runtime.distributed import create_progress_bar, log_info
from baselines.runtime.estimates import log_time_estimate, measure_rate
from baselines.verdicts.held_out import HeldOutScores, build_calibration_folds
from scorer.errors import InputError, UsageError

_MAX_HELD_OUT_ROWS = 4000
_MIN_PROBABILITY = 1e-12
_WARMUP_ROWS = 16
_CROP_TOKENS_PER_PASSAGE_WORD = 0.8  # A crop has 0.6 of a full passage's words, and a word has 1.3 tokens.


class FoldPredictions(NamedTuple):
    """The members' predictions for rows that they were not trained on."""

    rows: Sequence[Row]
    classes: list[int]  # The classes in the fold's training rows.
    log_probabilities: FloatArray  # Of shape (rows, classes, members).


class StackedEnsemble(BaseEnsemble):
    """A weighted sum of the members' log-probabilities."""

    guard: str = ""
    """For subtask A, a one-class preset whose odds are added to the odds of the machine class, to detect generators
    that the members miss. If it is empty, there is none."""
    guard_odds: PositiveFloat | None = None
    """The maximum odds that `guard` can add. An outlier is not always machine text, so a low limit lets it change a
    label without giving a confident score. By default there is no limit."""
    emphasis: dict[str, PositiveFloat] = {}
    """Multipliers for the fitted weights, by member name. The domains of one corpus are too similar to show which
    members generalize best."""
    cascade_threshold: Proportion | None = None
    """Trades accuracy for prediction time: a text to which the first member gives a class at least this probability
    skips the other members and `guard`. At 0.5, only the first member runs. By default, every member always runs."""
    tokens: PositiveInt = 153_600
    """The approximate number of training tokens for each member with a pretrained model. It limits that member's
    rows."""
    max_rows: PositiveInt = 20_000
    """The maximum number of training rows of any member. They are stratified by class, domain and generator."""

    @property
    def member_names(self) -> list[str]:
        return [*self.members, self.guard] if self.guard else self.members

    @property
    def uses_dev(self) -> bool:
        return False

    def fit(self, rows: Sequence[Row], dev: Sequence[Row]) -> None:
        if self.guard and not self.track.is_binary:
            raise UsageError(f"guard={self.guard} is for subtask A, not for track {self.track.name}")
        self.seen_ = np.isin(range(len(self.track.classes)), get_class_labels(rows))
        rows = sample_stratified_rows(rows, self.max_rows, self.seed)
        member_rows = [rows[:size] for size in self._get_row_limits()]
        seconds = sum(map(_estimate_seconds, self.build_members(), member_rows, strict=True))
        log_time_estimate("Computing the features", seconds)
        self.fit_members(member_rows, ())
        masks = build_domain_folds(rows) + build_generator_folds(rows, binary=self.track.is_binary)
        folds = self._predict_folds(rows, masks)
        emphasis = [self.emphasis.get(member, 1.0) for member in self.members]
        self.weights_ = fit_weights(folds, len(self.members)) * emphasis
        log_info("Weights: " + ", ".join(map("{} {:.2f}".format, self.members, self.weights_, strict=True)))

    def predict(self, texts: Sequence[str]) -> Scores:
        first_model, *other_models = self.models
        log_probabilities = _compute_log_probabilities([first_model], texts).repeat(len(self.models), axis=2)
        is_undecided = ~self._find_decided(log_probabilities)
        if other_models and is_undecided.any():
            undecided_texts = list(compress(texts, is_undecided))
            log_probabilities[is_undecided, :, 1:] = _compute_log_probabilities(other_models, undecided_texts)
        return self._combine_members(log_probabilities)

    def held_out_scores(self, rows: Sequence[Row]) -> HeldOutScores:
        held_out = HeldOutScores(covers_longer_texts=all(map(_get_passage_words, self.models)))
        for row, scores in self.score_held_out_rows(rows):
            held_out.add_rows([row], scores)
        return held_out

    def score_held_out_rows(self, rows: Sequence[Row]) -> Iterator[tuple[Row, FloatArray]]:
        """Yield crops of `rows` with their scores from members trained without their domain, or their generator."""
        rows = sample_stratified_rows(rows, self.max_rows, self.seed)
        folds = build_calibration_folds(rows)
        with create_progress_bar("fitting the thresholds", len(folds), "fold") as bar:
            for fold in folds:
                scored_labels = {row.label for row in compress(rows, fold.scored)}
                if predictions := self._predict_fold(rows, fold.excluded, self.build_members()):
                    scored = zip(predictions.rows, self._combine_members(predictions.log_probabilities), strict=True)
                    yield from ((row, scores) for row, scores in scored if row.label in scored_labels)
                bar.update()

    def _find_decided(self, log_probabilities: FloatArray) -> BoolArray:
        """Return the mask of the texts that the first member decides alone."""
        threshold = np.inf if self.cascade_threshold is None else self.cascade_threshold
        return np.exp(log_probabilities[..., 0]).max(axis=1) >= threshold

    def _combine_members(self, log_probabilities: FloatArray) -> FloatArray:
        """Return class probabilities. Skipped members count as agreeing with the first, which keeps the scale."""
        is_decided = self._find_decided(log_probabilities)
        log_probabilities = np.where(is_decided[:, None, None], log_probabilities[..., :1], log_probabilities)
        logits = log_probabilities[..., : len(self.members)] @ self.weights_
        if self.guard:
            guard_log_odds = log_probabilities[:, 1, -1] - log_probabilities[:, 0, -1]
            if self.guard_odds:
                guard_log_odds = -np.logaddexp(-guard_log_odds, -np.log(self.guard_odds))  # A smooth minimum.
            guard_log_odds[is_decided] = -np.inf
            logits[:, 1] = np.logaddexp(logits[:, 1], logits[:, 0] + guard_log_odds)
        return softmax(np.where(self.seen_, logits, -np.inf), axis=1)

    def _get_row_limits(self) -> list[int]:
        """Return the maximum number of training rows of each member."""
        min_rows = len(self.track.classes)
        costs = map(_estimate_row_tokens, self.build_members())
        return [max(self.tokens // cost, min_rows) if cost else self.max_rows for cost in costs]

    def _predict_folds(self, rows: Sequence[Row], masks: Sequence[BoolArray]) -> list[FoldPredictions]:
        """Return the predictions of the members, without `guard`, for each mask that leaves enough training rows."""
        folds = []
        with create_progress_bar("weighting the members", len(masks), "fold") as bar:
            for is_held_out in masks:
                folds.append(self._predict_fold(rows, is_held_out, self.build_members()[: len(self.members)]))
                bar.update()
        return [fold for fold in folds if fold]

    def _predict_fold(
        self, rows: Sequence[Row], is_held_out: BoolArray, models: Sequence[Model]
    ) -> FoldPredictions | None:
        sizes = self._get_row_limits()[: len(models)]
        train_sets = [list(compress(rows[:size], ~is_held_out)) for size in sizes]
        classes = sorted({row.label for row in min(train_sets, key=len)})
        # Only crops whose features are already cached are tested, so folds need no further inference.
        cached_rows = compress(rows[: min(*sizes, _MAX_HELD_OUT_ROWS)], is_held_out)
        test_rows = crop_rows(
            [row for row in cached_rows if row.label in classes], max(map(_get_passage_words, models))
        )
        if len(classes) < 2 or not test_rows:
            return None
        try:
            for model, train_rows in zip(models, train_sets, strict=True):
                model.fit(train_rows)
        except InputError:  # The fit on all rows succeeded, so this fold has too few.
            return None
        return FoldPredictions(test_rows, classes, _compute_log_probabilities(models, [row.text for row in test_rows]))


def fit_weights(folds: Sequence[FoldPredictions], member_count: int) -> FloatArray:
    """Return the weights that maximize the out-of-fold likelihood. There is no bias, since test priors are unknown."""
    uniform_weights = np.full(member_count, 1 / member_count)
    fold_data = [(fold.log_probabilities[:, fold.classes], _get_label_columns(fold)) for fold in folds]

    def compute_loss(weights: FloatArray) -> float:
        likelihood = sum(
            _compute_log_likelihood(log_probabilities @ weights, columns) for log_probabilities, columns in fold_data
        )
        return float(np.sum((weights - uniform_weights) ** 2) - likelihood)  # The penalty favours equal weights.

    return minimize(compute_loss, uniform_weights, bounds=[(0, None)] * member_count).x


def _get_label_columns(fold: FoldPredictions) -> IntArray:
    return np.searchsorted(fold.classes, [row.label for row in fold.rows])


def _compute_log_likelihood(logits: FloatArray, columns: IntArray) -> float:
    return float(log_softmax(logits, axis=1)[np.arange(len(columns)), columns].sum())


def _estimate_seconds(model: Model, rows: Sequence[Row]) -> float:
    """Return the time that a frozen model needs for `rows`, from trial fits. Their features are cached, not wasted."""
    if not model.detector.frozen_settings or model.detector.uses_dev:
        return 0
    try:
        rate, row_count = measure_rate(lambda _, stop: model.fit(rows[:stop]), [1] * len(rows), _WARMUP_ROWS)
    except InputError:  # Too few rows for a trial. The real fit reports any other error.
        return 0
    return rate * (len(rows) - row_count)


def _get_passage_words(model: Model) -> int:
    """Return the member's passage length, or 0 if it does not split texts."""
    return model.detector.input_limits.passage_words or 0


def _estimate_row_tokens(model: Model) -> int:
    """Return the tokens that one training row costs, or 0 for a member without a pretrained model."""
    max_tokens = model.detector.input_limits.max_tokens or 0
    crop_tokens = round(_get_passage_words(model) * _CROP_TOKENS_PER_PASSAGE_WORD)
    return min(max_tokens, crop_tokens or max_tokens)


def _compute_log_probabilities(models: Sequence[Model], texts: Sequence[str]) -> FloatArray:
    """Return log-probabilities of shape (texts, classes, models)."""
    return np.log(np.stack([model.scores(texts) for model in models], axis=2).clip(_MIN_PROBABILITY))
