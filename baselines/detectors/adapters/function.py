"""A user's function from texts to scores, as a detector."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
lazy from sklearn.linear_model import LogisticRegression

from baselines.core.decoding import build_step_scores
from baselines.core.detector import Detector, FloatArray, Row, Scores
from baselines.detectors.linear import get_class_labels
from baselines.model.fine_tuned import map_names_to_classes
from scorer.errors import InputError, Setting, format_value
from scorer.text.normalization import count_words

_SHAPE_SAMPLE_SIZE = 2


class FunctionAdapter(Detector):
    """Calls the function with a list of texts, and expects one output for each.

    An output is a list of scores, as `Detector.predict` returns, or a scalar: a score in subtask A, a class in B,
    and a boundary in C. Training rows are only used to convert subtask A's scores to probabilities.
    """

    ranks_only: bool = False
    """For subtask A without training rows: whether the outputs are ranking scores, higher for machine text, and not
    probabilities. Predictions then have a score and no label."""

    zero_shot = True
    externally_trained = True

    @staticmethod
    def wrapped() -> Callable[[list[str]], Sequence[ArrayLike]]:
        """Return the user's function. `wrap_as_detector_class` overrides this in a subclass."""
        raise InputError("name a function as module:name")

    @property
    def uses_dev(self) -> bool:
        return False

    @property
    def ignored_settings(self) -> dict[str, str]:
        return {} if self.track.is_binary else {"ranks_only": "it is for subtask A"}

    @property
    def gives_labels(self) -> bool:
        return self.slope_ is not None or not self.ranks_only

    def fit(self, rows: Sequence[Row], dev: Sequence[Row]) -> None:
        self.slope_: float | None = None
        texts = [row.text for row in rows]
        if rows and self.track.is_binary and self._call_function(texts[:_SHAPE_SAMPLE_SIZE])[0].ndim == 0:
            self._fit_threshold(self._require_scalars(self._call_function(texts)), rows)

    def predict(self, texts: Sequence[str]) -> Scores:
        outputs = self._call_function(texts)
        if any(output.ndim for output in outputs):
            return self._reorder_classes(outputs)
        numbers = self._require_scalars(outputs)
        if self.track.is_boundary:
            return [build_step_scores(number, count_words(text)) for number, text in zip(numbers, texts, strict=True)]
        if not self.track.is_binary:
            return self._encode_labels(numbers)
        machine = self._convert_to_probabilities(numbers)
        return np.column_stack([1 - machine, machine])

    def _call_function(self, texts: Sequence[str]) -> list[FloatArray]:
        result = self.wrapped()(list(texts))
        try:
            outputs = [np.asarray(output, float) for output in result]
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{self._description} must take a list of texts, and return numbers for each: {error}"
            ) from error
        if len(outputs) != len(texts):
            raise InputError(f"{self._description} returned {len(outputs):,} values for {len(texts):,} texts")
        return outputs

    def _reorder_classes(self, outputs: list[FloatArray]) -> Scores:
        """The columns of a classifier's method, such as `predict_proba`, are in the order of its `classes_`."""
        names = getattr(getattr(self.wrapped(), "__self__", None), "classes_", None)
        if names is None or self.track.is_boundary or any(output.shape != (len(names),) for output in outputs):
            return outputs
        names = np.asarray(names).tolist()
        if (labels := map_names_to_classes(names, self.track)) is None:
            raise InputError(
                f"the classes_ of {self._description} are {format_value(names, 200)}, expected labels of track "
                f"{self.track.name}: {self.track.label_hint}. Wrap it in a function that returns that order."
            )
        return np.array(outputs) @ np.eye(len(self.track.classes))[labels]

    def _require_scalars(self, outputs: Sequence[FloatArray]) -> FloatArray:
        if any(output.ndim or not np.isfinite(output) for output in outputs):
            raise InputError(f"{self._description} must return a finite number for every text, and not NaN or None")
        return np.array(outputs)

    def _fit_threshold(self, scores: FloatArray, rows: Sequence[Row]) -> None:
        self.centre_ = float(scores.mean())
        std = float(scores.std()) or 1.0
        classifier = LogisticRegression().fit((scores[:, None] - self.centre_) / std, get_class_labels(rows))
        self.slope_ = float(classifier.coef_[0, 0]) / std
        self.bias_ = float(classifier.intercept_[0])

    def _convert_to_probabilities(self, scores: FloatArray) -> FloatArray:
        if self.slope_ is not None:
            return expit(self.slope_ * (scores - self.centre_) + self.bias_)
        if self.ranks_only:
            # Unlike the logistic function, arctan does not saturate for scores in the thousands.
            return 0.5 + np.arctan(scores) / np.pi
        if len(out_of_range := scores[(scores < 0) | (scores > 1)]):
            raise InputError(
                t"{self._description} returned {out_of_range[0]:g}, expected a probability from 0 to 1. Give training "
                t"rows to fit a threshold, or pass {Setting('ranks_only', 'true')} for scores without labels."
            )
        return scores

    def _encode_labels(self, labels: FloatArray) -> FloatArray:
        classes = np.arange(len(self.track.classes))
        if not np.isin(labels, classes).all():
            raise InputError(f"{self._description} must return a label or class probabilities; {self.track.label_hint}")
        return (labels[:, None] == classes).astype(float)

    @property
    def _description(self) -> str:
        return f"the function {type(self).__name__}"
