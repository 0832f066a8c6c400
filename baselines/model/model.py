"""A detector with its text preparation, output checks, sharding, decoding and verdicts."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from baselines.core import decoding
from baselines.core.decoding import Prediction
from baselines.core.detector import Detector, FloatArray, InputLimits, Row
from baselines.core.settings import SettingValue
from baselines.data.chunking import measure_length
from baselines.data.loading import TextBatch, read_in_memory_texts
from baselines.data.normalization import clean_text, normalize_confusables, replace_surrogates
from baselines.model.predictions import Predictions, attach_ids
from baselines.runtime.distributed import map_sharded
from baselines.verdicts import fitting
from baselines.verdicts.calibration import (
    NO_HUMAN_LABEL,
    NOT_CALIBRATED,
    TRUNCATED_INPUT,
    Calibration,
    Verdict,
    shrink_probability,
)
from baselines.verdicts.user_texts import compute_text_digests, select_calibration_texts
from scorer.errors import InputError, Parameter, UsageError
from scorer.io.columns import ColumnMapping, ColumnsLike
from scorer.text.normalization import count_words
from scorer.tracks.definitions import Track

_INTERVAL_QUANTILES = (0.05, 0.95)
_PROBABILITY_TOLERANCE = 1e-6
_TOKENS_PER_WORD = 1.3


class _PreparedText(NamedTuple):
    """A text as the detector receives it."""

    text: str
    confusable_count: int = 0
    original_word_count: int = 0
    source_indices: list[int] | None = None  # For a boundary track, each cleaned word's index in the original.


# The model whose detector is predicting, and its texts. An ensemble's members need not prepare those texts again.
_enclosing_call: ContextVar[tuple[Model, frozenset[str]] | None] = ContextVar("enclosing_call", default=None)


@dataclass
class Model:
    """A trained detector, as `train` and `load` return it.

    Attributes:
        name: The preset that it was trained from.
        kind: The kind of detector.
        detector: The detector itself, with its settings and fitted attributes.
        record: How it was trained.
        calibration: For subtask A, what turns a score into a verdict.
        unmasks: Whether invisible characters and homoglyphs are normalized before a text is read.
        trained_on: For subtask A, a short digest of each human training text, which `calibrate` excludes.

    Example:
        model = baselines.load("my-model")
        (prediction,) = model.predict("The text to classify.")
        print(prediction["label"], prediction["verdict"], prediction["reason"])
    """

    name: str
    kind: str
    detector: Detector
    record: dict[str, SettingValue] = field(default_factory=dict)
    calibration: Calibration | None = None
    unmasks: bool = True
    trained_on: str = field(default="", repr=False)

    @property
    def track(self) -> Track:
        return self.detector.track

    def fit(self, rows: Sequence[Row], dev: Sequence[Row] = ()) -> None:
        """Train only the detector, which suffices for labels and scores. Raises `InputError` if it needs rows."""
        self._fit(self._prepare_rows(rows), self._prepare_rows(dev))

    def fit_with_verdicts(self, rows: Sequence[Row], dev: Sequence[Row] = ()) -> None:
        """Train the detector and, for subtask A, fit the thresholds for verdicts on held-out texts."""
        if self.track.is_binary:
            self.trained_on = compute_text_digests(row.text for row in rows if row.label == 0)
        rows, dev = self._prepare_rows(rows), self._prepare_rows(dev)
        self._fit(rows, dev)
        if self.track.is_binary and self.track.human_label == 0:
            self.calibration = fitting.calibrate_from_training(self.detector, rows, dev)

    def calibrate(self, human_texts: Iterable[object] | TextBatch, *, columns: ColumnsLike = None) -> Calibration:
        """Fit the threshold for the verdict "machine" on human-written texts.

        It takes texts and `columns` as `predict` does. Rows with a machine label are excluded, and so are training
        texts. Returns the new calibration, which replaces the model's own. Raises `InputError` if too few texts remain,
        or if the model is not for subtask A.
        """
        if not self.track.is_binary:
            raise UsageError(f"only a model for subtask A gives verdicts, and this one is for track {self.track.name}")
        if self.track.human_label != 0:
            raise UsageError(
                t"the label names of track {self.track.name} do not say that label 0 is human; "
                t"train on track a-mono with {Parameter('human', 'LABEL')}"
            )
        batch = read_in_memory_texts(human_texts, columns=ColumnMapping.from_arguments(columns))
        texts = select_calibration_texts(batch, self.track, self.trained_on)
        self.calibration = fitting.calibrate_from_human_texts(texts, self.scores, self.detector, self.calibration)
        self.unmasks = True
        return self.calibration

    def predict(
        self, texts: str | Iterable[object] | TextBatch, *, columns: ColumnsLike = None
    ) -> Predictions[Prediction]:
        """Predict for one text or many.

        Args:
            texts: A string; a list, an array or a Series of strings; or a table with a "text" column, such as a
                DataFrame, a `datasets` Dataset or a list of dicts; or the `Path` of a document or a directory.
            columns: The columns of the fields, where they have other names, as in `{"text": "essay"}`.

        Returns:
            A dict for each text, with its `label`, and its `id` if the table has ids. For subtasks A and B it has each
            class's probability in `probs`. For A it also has the `score` of the machine class, a `verdict` of
            "machine", "human" or "unsure", and the `reason`. An unreadable document has a `reason` and no label.

        Raises:
            InputError: The table has no texts, or one of them is not a string.
        """
        batch = read_in_memory_texts(texts, columns=ColumnMapping.from_arguments(columns))
        prepared = list(map(self._prepare_text, batch.readable_texts))
        predictions = map(
            self._build_prediction, prepared, map_sharded(self._score_prepared_texts, prepared), strict=True
        )
        return Predictions(attach_ids(batch, predictions, self.track), texts)

    def scores(self, texts: Sequence[str]) -> list[FloatArray]:
        """Return the detector's scores for each text: class probabilities, or one for each word of `text.split(" ")`.

        Unlike those of `predict`, they are not shrunk towards 0.5 for an out-of-distribution text.
        """
        return map_sharded(self._score_prepared_texts, list(map(self._prepare_text, texts)))

    def build_prediction(
        self, text: str, probabilities: FloatArray, *, margin: float = 0.0, is_passage: bool = False
    ) -> Prediction:
        """Return the row that `predict` would give for `text` if the detector returned these `probabilities`.

        `margin`, in log odds, raises the threshold for the verdict "machine". Set `is_passage` for a part of a text.
        """
        return self._build_prediction(self._prepare_text(text), probabilities, margin, is_passage)

    def decode(self, scores: FloatArray) -> Prediction:
        """Return the prediction fields that follow from one text's scores, which is all but the verdict."""
        prediction = decoding.build_prediction(self.track, scores, self.detector.boundary_rule)
        if self.detector.gives_interval:
            prediction["interval"] = [decoding.find_first_above(scores, level) for level in _INTERVAL_QUANTILES]
        return prediction if self.detector.gives_labels else Prediction(score=prediction["score"])

    def evaluate(self, rows: Sequence[Row]) -> float:
        """Return the track's ranking metric on `rows`."""
        scores = self.scores([row.text for row in rows])
        return decoding.evaluate_scores(self.track, [row.label for row in rows], scores, self.detector.boundary_rule)

    def _fit(self, rows: Sequence[Row], dev: Sequence[Row]) -> None:
        if not self.detector.zero_shot and not rows:
            raise InputError(f"{self.name} needs training rows")
        self.detector.fit(rows, dev)

    def _build_prediction(
        self, prepared: _PreparedText, scores: FloatArray, margin: float = 0.0, is_passage: bool = False
    ) -> Prediction:
        extra_fields = Prediction()
        if self.track.is_binary:
            log_odds = float(decoding.compute_machine_log_odds(scores))
            verdict = self._decide_verdict(prepared.text, log_odds, margin, is_passage)
            extra_fields = Prediction(verdict=verdict.name, reason=verdict.reason)
            if not verdict.is_in_distribution:
                probability = shrink_probability(log_odds if prepared.text.strip() else 0)
                scores = np.array([1 - probability, probability])
        if prepared.confusable_count:
            extra_fields["disguised"] = prepared.confusable_count
        return self.decode(scores) | extra_fields

    def _decide_verdict(self, text: str, log_odds: float, margin: float, is_passage: bool) -> Verdict:
        if self.track.human_label != 0:
            return NO_HUMAN_LABEL
        if not self.calibration:
            return NOT_CALIBRATED
        verdict = self.calibration.decide_verdict(text, log_odds, margin=margin, is_passage=is_passage)
        if verdict.name == "human" and _is_truncated(text, self.detector.input_limits):
            return TRUNCATED_INPUT
        return verdict

    def _prepare_rows(self, rows: Sequence[Row]) -> list[Row]:
        return list(map(self._prepare_row, rows))

    def _prepare_row(self, row: Row) -> Row:
        text, _, _, source_indices = self._prepare_text(row.text)
        label = row.label if source_indices is None else bisect_left(source_indices, row.label)
        return row if text is row.text and label == row.label else replace(row, text=text, label=label)

    def _prepare_text(self, text: str) -> _PreparedText:
        unmasks, level = self.unmasks and not self.track.is_boundary, self.detector.clean
        match _enclosing_call.get():
            case (ensemble, texts) if text in texts:
                unmasks &= not ensemble.unmasks
                level = "none" if level == ensemble.detector.clean else level
            case _:
                text = replace_surrogates(text)
        text, confusable_count = normalize_confusables(text) if unmasks else (text, 0)
        if level == "none":
            return _PreparedText(text, confusable_count)
        if not self.track.is_boundary:
            return _PreparedText(clean_text(text, level, map_words=False).text, confusable_count)
        cleaned = clean_text(text, level)
        return _PreparedText(cleaned.text, confusable_count, count_words(text), cleaned.source_indices)

    def _score_prepared_texts(self, prepared_texts: Sequence[_PreparedText]) -> list[FloatArray]:
        if not prepared_texts:
            return []
        texts = [prepared.text for prepared in prepared_texts]
        with _enclosing_call.set((self, frozenset(texts))):
            scores = [np.asarray(row, float) for row in self.detector.predict(texts)]
        self._check_scores(texts, scores)
        return [
            row if source_indices is None else decoding.aggregate_word_scores(row, source_indices, word_count)
            for (_, _, word_count, source_indices), row in zip(prepared_texts, scores, strict=True)
        ]

    def _check_scores(self, texts: Sequence[str], scores: Sequence[FloatArray]) -> None:
        if self.track.is_boundary:
            unit, shapes = 'word of text.split(" ")', [(count_words(text),) for text in texts]
        else:
            unit, shapes = "class", [(len(self.track.classes),)] * len(texts)
        if [row.shape for row in scores] != shapes or not _are_probabilities(np.concatenate(scores)):
            raise InputError(f"{self.name} must return, for each text, one number from 0 to 1 for each {unit}")


def _are_probabilities(values: FloatArray) -> bool:
    return bool(np.all((values >= 0) & (values <= 1 + _PROBABILITY_TOLERANCE)))


def _is_truncated(text: str, limits: InputLimits) -> bool:
    """Estimate from the word count whether a detector with these `limits` reads only part of `text`."""
    if not limits.max_tokens:
        return False
    word_count = measure_length(text)
    return min(word_count, limits.passage_words or word_count) * _TOKENS_PER_WORD > limits.max_tokens
