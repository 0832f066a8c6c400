"""Any preset as a scikit-learn estimator."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.validation import check_is_fitted

from baselines.core.detector import AnyArray, FloatArray
from baselines.data.loading import read_in_memory_texts
from baselines.model import training
from baselines.model.presets import get_preset
from scorer.errors import InputError, UsageError
from scorer.labels import sort_human_first
from scorer.tracks.definitions import TRACKS, Track
from scorer.tracks.discovery import discover_track

_ESTIMATOR_PARAMETERS = ("preset", "subtask")


class Estimator(BaseEstimator):
    """A preset that works in `cross_val_score`, `GridSearchCV` and `Pipeline`, with texts as its samples.

    Args:
        preset: Anything that `train` takes as its name.
        subtask: The track. By default it is "a-mono" for two classes, and one with the classes of `y` for more.
            For boundaries, give "c"; the estimator is then a regressor.
        **settings: Settings that replace the preset's. `set_params` and a grid search can give any of them too.

    Attributes:
        model_: The trained `Model`, which `save` takes.
        classes_: The labels in `y`, sorted, in the order of the columns of `predict_proba`.

    Raises:
        InputError: In `fit`, as `train` does, and wherever `X` is not texts.

    Example:
        search = GridSearchCV(baselines.Estimator("ngram"), {"C": [0.5, 2]}, cv=3)
        print(search.fit(frame["text"], frame["label"]).best_params_)
    """

    def __init__(self, preset: object = "ngram", subtask: str | Track | None = None, **settings: object) -> None:
        self.preset = preset
        self.subtask = subtask
        self.settings = settings

    def get_params(self, deep: bool = True) -> dict[str, object]:
        """Return the preset, the subtask, and the settings that were given."""
        return {"preset": self.preset, "subtask": self.subtask, **self.settings}

    def set_params(self, **params: object) -> Self:
        """Change the preset, the subtask or any setting. They are checked in `fit`."""
        for name in _ESTIMATOR_PARAMETERS:
            setattr(self, name, params.pop(name, getattr(self, name)))
        self.settings = self.settings | params
        return self

    def fit(self, X: Iterable[object], y: ArrayLike) -> Self:
        """Train on texts, or on a table with a `text` column, whose `source` and `model` columns are used too."""
        labels = np.ravel(y)
        if self._is_regressor:
            track = discover_track(self.subtask or "c")
        else:
            self.classes_, class_indices = np.unique(labels, return_inverse=True)
            track, self._track_labels = _resolve_track(self.classes_.tolist(), self.subtask)
            labels = np.take(self._track_labels, class_indices)
        self.model_ = training.train(self.preset, track, _flatten_texts(X), labels=labels, settings=self.settings)
        return self

    def predict(self, X: Iterable[object]) -> AnyArray:
        """Return each text's label, as one of the values in `y`, or its boundary."""
        if not self._is_regressor:
            probabilities = self.predict_proba(X)
            return self.classes_[probabilities.argmax(axis=1)]
        check_is_fitted(self)
        return np.array([row["label"] for row in self.model_.predict(_read_texts(X))])

    def predict_proba(self, X: Iterable[object]) -> FloatArray:
        """Return each text's probability of each class in `classes_`."""
        check_is_fitted(self)
        if self._is_regressor:
            raise UsageError("predict_proba is not available for a boundary track")
        scores = self.model_.scores(_read_texts(X))
        probabilities = np.reshape(scores, (-1, len(self.model_.track.classes)))[:, self._track_labels]
        return probabilities / probabilities.sum(axis=1, keepdims=True)

    def score(self, X: Iterable[object], y: ArrayLike) -> float:
        """Return the accuracy or, for boundaries, the negative mean absolute error, so that higher is better."""
        predicted = self.predict(X)
        if self._is_regressor:
            return -float(np.mean(np.abs(predicted - np.ravel(y))))
        return float(np.mean(predicted == np.ravel(y)))

    @property
    def _is_regressor(self) -> bool:
        if self.subtask:
            return discover_track(self.subtask).is_boundary
        return get_preset(self.preset).subtasks == "C"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        tags.target_tags.required = True
        if self._is_regressor:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        else:
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        return tags


def _read_texts(X: Iterable[object]) -> list[str]:
    return read_in_memory_texts(_flatten_texts(X)).texts


def _flatten_texts(X: Iterable[object]) -> Iterable[object]:
    """Return `X`, flattened if a transformer has made it an array with one column."""
    if isinstance(X, str):
        raise InputError("X must be a list of texts, got one string")
    return X.ravel() if isinstance(X, np.ndarray) and X.shape[1:] == (1,) else X


def _resolve_track(classes: list[object], subtask: str | Track | None) -> tuple[Track, list[int]]:
    """Return a track for the labels of `y`, and the track's integer label for each."""
    classes = [int(label) if isinstance(label, bool) else label for label in classes]
    default_track = TRACKS["a-mono" if len(classes) <= 2 else "b"]
    track = discover_track(subtask) if subtask else default_track
    track_labels = [track_label for label in classes if (track_label := track.parse_label(label)) is not None]
    if len(set(track_labels)) == len(classes):
        return track, track_labels
    if subtask and len(classes) > len(track.classes):
        raise InputError(f"y has {len(classes)} classes; for track {track.name}, {track.label_hint}")
    names = sort_human_first(list(map(str, classes)))
    return replace(track, classes=names), [names.index(str(label)) for label in classes]
