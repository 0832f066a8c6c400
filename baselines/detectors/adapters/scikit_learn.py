"""A user's scikit-learn pipeline, as a detector."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import field
from typing import Self

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, clone, is_classifier

from baselines.core.decoding import build_step_scores
from baselines.core.detector import Detector, FloatArray, Row, Scores
from baselines.core.settings import Settings, SettingValue, to_json_value
from baselines.detectors.linear import get_class_labels
from baselines.verdicts.held_out import HeldOutScores, refitted
from scorer.errors import InputError, UsageError
from scorer.text.normalization import count_words
from scorer.tracks.definitions import Track
lazy from baselines.core.skops_io import find_required_code


class ScikitLearnAdapter(Detector):
    """Fits a copy of a pipeline that takes a list of texts: a classifier, or for subtask C a regressor."""

    parameters: dict[str, object] = field(default_factory=dict)
    """The pipeline's parameters, by the names that its `set_params` takes. Each can also be given as a setting, as
    in `--set linearsvc__C=10`."""

    @staticmethod
    def wrapped() -> BaseEstimator | None:
        """Return the user's pipeline, or None for a loaded model. `wrap_as_detector_class` overrides this."""
        return None

    @classmethod
    def configure(cls, track: Track, settings: Settings) -> Self:
        names = cls.get_setting_names()
        detector = super().configure(track, {name: value for name, value in settings.items() if name in names})
        detector.parameters |= {name: _parse_parameter(value) for name, value in settings.items() if name not in names}
        if cls.wrapped() is not None:
            detector._build_pipeline()  # Rejects an unknown parameter before training.
        return detector

    @property
    def uses_dev(self) -> bool:
        return False

    @property
    def own_code(self) -> Collection[str]:
        try:
            return find_required_code(clone(self.wrapped(), safe=False))
        except ValueError as error:
            raise InputError(f"the pipeline cannot be saved: {error}") from error

    @property
    def portable_kind(self) -> str | None:
        return None if self.own_code else "scikit-learn"

    def fit(self, rows: Sequence[Row], dev: Sequence[Row]) -> None:
        labels = [row.label for row in rows] if self.track.is_boundary else get_class_labels(rows)
        self.pipeline_ = self._build_pipeline()
        try:
            self.pipeline_.fit([row.text for row in rows], labels)
        except ValueError as error:
            cause = str(error).strip().partition("\n")[0][:300]
            raise InputError(f"the pipeline, which is given a list of texts, cannot be fitted: {cause}") from error

    def predict(self, texts: Sequence[str]) -> Scores:
        if self.track.is_boundary:
            boundaries = self.pipeline_.predict(list(texts))
            return [
                build_step_scores(boundary, count_words(text)) for boundary, text in zip(boundaries, texts, strict=True)
            ]
        probabilities = np.zeros((len(texts), len(self.track.classes)))
        probabilities[:, self.pipeline_.classes_] = self._compute_probabilities(list(texts))
        return probabilities

    def held_out_scores(self, rows: Sequence[Row]) -> HeldOutScores:
        try:
            return refitted(self, rows)
        except InputError:  # A fold has too few rows for the pipeline, so its verdicts are "unsure".
            return HeldOutScores()

    def _compute_probabilities(self, texts: list[str]) -> FloatArray:
        """Return probabilities of the training classes, from `predict_proba`, `decision_function` or `predict`."""
        if hasattr(self.pipeline_, "predict_proba"):
            return self.pipeline_.predict_proba(texts)
        if hasattr(self.pipeline_, "decision_function"):
            margins = self.pipeline_.decision_function(texts)
            if margins.ndim == 1:
                margins = np.column_stack([np.zeros(len(texts)), margins])
            return softmax(margins, axis=1)
        return np.equal.outer(self.pipeline_.predict(texts), self.pipeline_.classes_).astype(float)

    def _build_pipeline(self) -> BaseEstimator:
        """Return an unfitted clone, with `seed` as the `random_state` of every step that has none."""
        pipeline = self.wrapped()
        if not hasattr(pipeline, "get_params") or not hasattr(pipeline, "predict"):
            raise InputError(f"{type(self).__name__} is not a scikit-learn pipeline that can predict")
        if not self.track.is_boundary and not is_classifier(pipeline):
            raise InputError(f"the pipeline must end in a classifier for track {self.track.name}")
        pipeline = clone(pipeline)
        defaults = pipeline.get_params()
        seeds = {name: self.seed for name, value in defaults.items() if name.endswith("random_state") and value is None}
        return pipeline.set_params(**seeds | self._resolve_parameters(defaults))

    def _resolve_parameters(self, defaults: Mapping[str, object]) -> dict[str, object]:
        canonical_names = {name.replace("-", "_"): name for name in defaults}  # --set turns hyphens into underscores.
        parameters = {}
        for key, value in self.parameters.items():
            if not (name := canonical_names.get(key.replace("-", "_"))):
                raise UsageError(f"there is no setting {key!r}; there are: seed, clean, {', '.join(defaults)}")
            # JSON has no tuples, and scikit-learn requires them, as in ngram_range.
            parameters[name] = tuple(value) if isinstance(defaults[name], tuple) and isinstance(value, list) else value
        return parameters


def _parse_parameter(value: object) -> SettingValue:
    """Return `value` in JSON types. A pipeline declares no types, so a string is parsed as JSON if it is valid."""
    if not isinstance(value, str):
        try:
            return to_json_value(value)
        except TypeError as error:
            raise UsageError(f"{error}; put it in the pipeline itself") from error
    try:
        return json.loads({"True": "true", "False": "false", "None": "null"}.get(value, value))
    except ValueError:
        return value
