"""Infer from a file's labels whether its higher scores mean machine, as the metrics assume."""

from collections.abc import Sequence
from enum import Enum

from scorer.metrics.inputs import MetricInputs

_MAX_SAMPLE_ROWS = 5000
_MIDPOINT = 0.5


class ScoreDirection(Enum):
    """What a higher score means. Each value is the warning for such a file."""

    MACHINE = ""
    HUMAN = (
        "the scores run against the file's own labels: texts labelled machine have the lower ones. A higher score "
        "must mean machine, so AUROC and TPR come out backwards; change the sign of the scores"
    )
    CONFIDENCE = (
        "the scores look like the confidence in each label, as a transformers pipeline gives. A higher score must "
        "mean machine, so AUROC and TPR are wrong; use 1 - score where the label is human"
    )


def infer_score_direction(labels: Sequence[int] | None, scores: Sequence[float] | None) -> ScoreDirection:
    """Return the direction of `scores` relative to `labels`, or MACHINE without labels of both classes."""
    if labels is None or scores is None:
        return ScoreDirection.MACHINE
    step = len(labels) // _MAX_SAMPLE_ROWS | 1  # Odd, since files often alternate between the classes.
    inputs = MetricInputs(labels[::step], scores=scores[::step], class_count=2)
    humans, machines = inputs.sorted_scores
    if not humans or not machines:
        return ScoreDirection.MACHINE
    do_overlap = humans[-1] > machines[0] and machines[-1] > humans[0]
    if do_overlap and min(humans[0], machines[0]) >= _MIDPOINT and max(humans[-1], machines[-1]) <= 1:
        return ScoreDirection.CONFIDENCE
    return ScoreDirection.HUMAN if inputs.machine_placements.mean < _MIDPOINT else ScoreDirection.MACHINE


def get_score_warnings(name: str, labels: Sequence[int] | None, scores: Sequence[float] | None) -> list[str]:
    """Return a warning if the file `name`'s scores do not rise with its labels. It uses no gold, so it leaks none."""
    direction = infer_score_direction(labels, scores)
    return [] if direction is ScoreDirection.MACHINE else [f"{name}: {direction.value}"]
