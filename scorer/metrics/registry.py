"""The built-in metrics. Scores, tables, reports and leaderboards all read this list, so a new metric is one entry."""

from collections.abc import Callable

from scorer.metrics import confusion
from scorer.metrics.base import ConditionalRate, ConfusionMetric, HitRate, Metric, MetricUnit, TaskType
from scorer.metrics.boundary import Bias, MeanError, MedianError
from scorer.metrics.confusion import HUMAN, MACHINE
from scorer.metrics.probability import BrierComplement, DecisionMetric, compute_c_at_1, compute_f05u
from scorer.metrics.roc import Auroc, TprAtFpr
lazy from scorer.metrics.custom import parse_custom_metric


def _make_formula(label: int, attribute: str) -> Callable[[confusion.PerClassCounts], float]:
    """Return the formula that reads `attribute` from the `ClassCounts` of `label`."""
    return lambda per_class: getattr(per_class.get(label, confusion.ZERO_COUNTS), attribute)


_IN_DISPLAY_ORDER: list[Metric] = [
    HitRate("accuracy", "accuracy", TaskType.CLASSES),
    ConfusionMetric("macro_f1", "macro-F1", TaskType.CLASSES, confusion.compute_macro_f1),
    HitRate("micro_f1", "micro-F1", TaskType.CLASSES),  # With one label for each row, it equals accuracy.
    ConfusionMetric("macro_precision", "macro precision", TaskType.MULTICLASS, confusion.compute_macro_precision),
    ConfusionMetric("macro_recall", "macro recall", TaskType.MULTICLASS, confusion.compute_macro_recall),
    ConditionalRate(
        "precision",
        "precision",
        TaskType.BINARY,
        _make_formula(MACHINE, "precision"),
        _make_formula(MACHINE, "predicted_count"),
    ),
    ConditionalRate(
        "recall", "recall", TaskType.BINARY, _make_formula(MACHINE, "recall"), _make_formula(MACHINE, "support")
    ),
    ConfusionMetric("f1", "F1", TaskType.BINARY, _make_formula(MACHINE, "f1")),
    ConditionalRate(
        "false_positive_rate",
        "false positive rate",
        TaskType.BINARY,
        confusion.compute_false_positive_rate,
        _make_formula(HUMAN, "support"),
        required_rows="human texts in the gold",
        higher_is_better=False,
    ),
    Auroc("auroc", "AUROC", TaskType.BINARY),
    TprAtFpr("tpr_at_1_fpr", "TPR at 1% FPR", TaskType.BINARY, percent=1),
    TprAtFpr("tpr_at_5_fpr", "TPR at 5% FPR", TaskType.BINARY, percent=5),
    BrierComplement("brier", "1 - Brier", TaskType.BINARY),
    DecisionMetric("c_at_1", "c@1", TaskType.BINARY, compute_c_at_1),
    DecisionMetric("f05u", "F0.5u", TaskType.BINARY, compute_f05u),
    MeanError("mae", "MAE", TaskType.BOUNDARY, unit=MetricUnit.WORDS, higher_is_better=False),
    MedianError("median_error", "median error", TaskType.BOUNDARY, unit=MetricUnit.WORDS, higher_is_better=False),
    HitRate("exact", "exact", TaskType.BOUNDARY),
    HitRate("within_5", "within 5", TaskType.BOUNDARY, tolerance=5),
    Bias("bias", "bias", TaskType.BOUNDARY, unit=MetricUnit.WORDS, higher_is_better=False),
]


class _MetricRegistry(dict[str, Metric]):
    def __missing__(self, name: str) -> Metric:
        """Return the title and format of a custom metric, such as one that a result names. Its code is not loaded."""
        if ":" not in name:
            raise KeyError(name)
        return parse_custom_metric(name)


METRICS: dict[str, Metric] = _MetricRegistry({metric.name: metric for metric in _IN_DISPLAY_ORDER})
RANKING_METRICS: dict[str, Metric] = {name: metric for name, metric in METRICS.items() if metric.can_rank}
