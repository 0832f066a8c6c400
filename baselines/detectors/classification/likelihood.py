"""Zero-shot statistics of a text's likelihood, with a threshold fitted on training rows if there are any."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from baselines.core.detector import FloatArray, Row, SequenceLength
from baselines.detectors.classification.frozen import FrozenModelDetector
from baselines.features.token_statistics import TokenStatistic, extract_token_statistics
from scorer.errors import UsageError

_TRAINING_SETTINGS = ("classifier", "C", "max_iter", "balanced", "clip")
_MIN_DIVISOR = 1e-9


class LikelihoodDetector(FrozenModelDetector):
    model: str = "openai-community/gpt2"
    """The scoring language model, as a hub id or a directory. A reference model may follow after a comma:
    expectations are then taken over its token distribution. The two must share a tokenizer."""
    max_length: SequenceLength = 512

    zero_shot = True

    @abstractmethod
    def compute_statistic(self, totals: FloatArray) -> float:
        """Return the statistic from the sums of a text's token statistics. Higher means machine."""

    @property
    def gives_labels(self) -> bool:
        return self.has_threshold_

    def fit(self, rows: Sequence[Row], dev: Sequence[Row]) -> None:
        self.has_threshold_ = bool(rows)
        if rows:
            super().fit(rows, dev)
            return
        for name in _TRAINING_SETTINGS:
            if getattr(self, name) != getattr(type(self), name):
                raise UsageError(f"the setting {name} has no effect without training rows; add rows or omit it")
        # The statistic itself is the machine's log odds.
        self.classes_ = np.arange(2)
        self.weights_ = np.array([[0.0], [1.0]])
        self.bias_ = np.zeros(2)

    def features(self, texts: Sequence[str]) -> FloatArray:
        name, *reference_models = self.model.split(",")
        if len(reference_models) > 1:
            raise UsageError(
                f"model={self.model} names {1 + len(reference_models)} language models, expected one or two"
            )
        statistics = extract_token_statistics(texts, name, self.max_length, self.precision, *reference_models)
        return np.array(
            [[self.compute_statistic(tokens.sum(axis=0, dtype=float)) if len(tokens) else 0] for tokens in statistics]
        )


class FastDetectGptDetector(LikelihoodDetector):
    def compute_statistic(self, totals: FloatArray) -> float:
        excess = totals[TokenStatistic.LOG_PROBABILITY] + totals[TokenStatistic.ENTROPY]
        return float(excess / np.sqrt(max(totals[TokenStatistic.VARIANCE], _MIN_DIVISOR)))


class BinocularsDetector(LikelihoodDetector):
    def compute_statistic(self, totals: FloatArray) -> float:
        """Return 1 minus the paper's score, which is lower for machine text."""
        return float(1 + totals[TokenStatistic.LOG_PROBABILITY] / max(totals[TokenStatistic.ENTROPY], _MIN_DIVISOR))
