"""Transductive self-training: `baselines run --adapt` adds pseudo-labelled texts of the split to the training rows."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import log_softmax, logsumexp

from baselines.core.detector import FloatArray, Row
from baselines.model.model import Model
from baselines.model.training import fit_model
from baselines.runtime.distributed import log_info
from scorer.errors import Parameter, UsageError

_ROUND_FRACTIONS = (0.3, 0.5, 0.7, 0.9)  # Of the texts, pseudo-labelled after each round.
_BALANCING_ITERATIONS = 50
_MIN_PROBABILITY = 1e-12
_TARGET_SOURCE = "unlabelled texts"


def check_can_adapt(model: Model) -> None:
    """Raise `UsageError` unless `model` is trainable and has more than two classes."""
    if len(model.track.classes) <= 2:  # With two, the verdict thresholds would be fitted on pseudo-labels.
        raise UsageError(t"{Parameter('adapt', True)} needs more than two classes, unlike track {model.track.name}")
    if model.detector.zero_shot:
        raise UsageError(t"{Parameter('adapt', True)} needs a detector that is trained, unlike {model.name}")


def add_pseudo_labelled_rows(build_model: Callable[[], Model], rows: Sequence[Row], texts: Sequence[str]) -> list[Row]:
    """Return `rows` and most of `texts`, labelled by rounds of self-training with models from `build_model`.

    The classes of `rows` are assumed to be about equally frequent in `texts`.
    """
    classes = np.unique([row.label for row in rows])
    pseudo_rows: list[Row] = []
    for number, fraction in enumerate(_ROUND_FRACTIONS, 1):
        log_info(f"Adapting to {len(texts):,} unlabelled texts: round {number} of {len(_ROUND_FRACTIONS)}.")
        model = build_model()
        fit_model(model, [*rows, *pseudo_rows], verdicts=False)
        log_probabilities = balance_classes(np.array(model.scores(texts))[:, classes])
        columns = log_probabilities.argmax(axis=1)
        by_confidence = np.argsort(-log_probabilities.max(axis=1), kind="stable")
        rows_per_class = int(fraction * len(texts) / len(classes))
        pseudo_rows = [
            Row(texts[index], int(label), _TARGET_SOURCE)
            for column, label in enumerate(classes)
            for index in by_confidence[columns[by_confidence] == column][:rows_per_class]
        ]
    return [*rows, *pseudo_rows]


def balance_classes(probabilities: FloatArray) -> FloatArray:
    """Return log-probabilities with a bias for each class that equalizes the class totals (Sinkhorn scaling)."""
    log_probabilities = np.log(probabilities.clip(_MIN_PROBABILITY))
    for _ in range(_BALANCING_ITERATIONS):
        log_probabilities = log_softmax(log_probabilities - logsumexp(log_probabilities, axis=0), axis=1)
    return log_probabilities
