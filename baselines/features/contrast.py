"""Differences between a text's token statistics under an instruction-tuned language model and under its base model.

Topic and difficulty affect both models alike, so the difference isolates the assistant style of recent generators.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from baselines.core.detector import FloatArray
from baselines.engine.hardware import Precision
from baselines.features.token_statistics import TokenStatistic, check_same_vocabulary, extract_token_statistics

# Clipping limits in nats, so that a few rare tokens cannot dominate the mean.
_MAX_LOG_RATIO = 0.3
_MAX_ENTROPY_DROP = 0.5


class ContrastFeatures(NamedTuple):
    """Means over a text's tokens. Saved models hold a weight for each field, so the order is fixed."""

    log_ratio: float  # The tuned model's log-probability minus the base model's.
    entropy_drop: float  # The base model's entropy minus the tuned model's.
    absolute_log_ratio: float
    log_probability: float  # Under the base model.


def extract_contrast_features(
    texts: Sequence[str], base_model: str, tuned_model: str, max_length: int, precision: Precision
) -> FloatArray:
    check_same_vocabulary([base_model, tuned_model])
    model_statistics = [
        extract_token_statistics(texts, name, max_length, precision) for name in (base_model, tuned_model)
    ]
    return np.array(list(map(compute_contrast_features, *model_statistics, strict=True)))


def compute_contrast_features(base: FloatArray, tuned: FloatArray) -> ContrastFeatures:
    """Return the features of one text from its token statistics under the two models."""
    if not len(base):
        return ContrastFeatures(0, 0, 0, 0)
    log_ratio = tuned[:, TokenStatistic.LOG_PROBABILITY] - base[:, TokenStatistic.LOG_PROBABILITY]
    entropy_drop = base[:, TokenStatistic.ENTROPY] - tuned[:, TokenStatistic.ENTROPY]
    return ContrastFeatures(
        log_ratio=float(log_ratio.clip(-_MAX_LOG_RATIO, _MAX_LOG_RATIO).mean()),
        entropy_drop=float(entropy_drop.clip(-_MAX_ENTROPY_DROP, _MAX_ENTROPY_DROP).mean()),
        absolute_log_ratio=float(np.abs(log_ratio).mean()),
        log_probability=float(base[:, TokenStatistic.LOG_PROBABILITY].mean()),
    )
