"""The metrics, checked against scikit-learn's and SciPy's."""

import numpy as np
import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as reference

from scorer.metrics.array_inputs import ArrayMetricInputs
from scorer.metrics.base import ConfusionMetric, TaskType
from scorer.metrics.inputs import MetricInputs
from scorer.metrics.intervals import compute_binomial_range
from scorer.metrics.registry import METRICS, RANKING_METRICS
from scorer.metrics.roc import compute_roc_curve
from scorer.scoring import compute_metrics
from scorer.tracks.definitions import TRACKS
from tests.support import write_labels


def draw_columns(*max_values):
    rows = st.lists(st.tuples(*(st.integers(0, max_value) for max_value in max_values)), min_size=1, max_size=150)
    return rows.map(lambda rows: [list(column) for column in zip(*rows, strict=True)])


@given(draw_columns(5, 4))
def test_classes(data):
    precision, recall, f1, _ = reference.precision_recall_fscore_support(*data, average="macro", zero_division=0)
    assert compute_metrics(TRACKS["b"], *data).metrics == pytest.approx(
        {
            "accuracy": reference.accuracy_score(*data),
            "macro_f1": f1,
            "micro_f1": reference.f1_score(*data, average="micro"),
            "macro_precision": precision,
            "macro_recall": recall,
        }
    )


@given(draw_columns(1, 1, 6))
def test_the_machine_class_and_tied_scores(data):
    gold, predicted, scores = data
    assume(len(set(gold)) == 2)
    actual = compute_metrics(TRACKS["a-mono"], gold, predicted, scores).metrics
    expected = reference.precision_recall_fscore_support(gold, predicted, average="binary", zero_division=0)[:3]
    assert (actual["precision"], actual["recall"], actual["f1"]) == pytest.approx(expected)
    assert actual["auroc"] == pytest.approx(reference.roc_auc_score(gold, scores))
    fpr, tpr, _ = reference.roc_curve(gold, scores, drop_intermediate=False)
    assert [actual["tpr_at_1_fpr"], actual["tpr_at_5_fpr"]] == [tpr[fpr <= 0.01].max(), tpr[fpr <= 0.05].max()]
    curve = compute_roc_curve(MetricInputs(gold, scores=scores, class_count=2).sorted_scores)
    assert np.array(curve) == pytest.approx(np.column_stack([fpr, tpr]))


@given(draw_columns(1, 4))
def test_pan_metrics_follow_their_definitions(data):
    gold, scores = np.array(data[0]), np.array(data[1]) / 4
    inputs, is_answered = MetricInputs(data[0], scores=scores.tolist(), class_count=2), scores != 0.5
    correct_count = np.sum(is_answered & (gold == (scores > 0.5)))
    expected = {
        "brier": 1 - reference.brier_score_loss(gold, scores, pos_label=1),
        "c_at_1": (correct_count + np.sum(~is_answered) * correct_count / len(gold)) / len(gold),
        # Each unanswered row becomes a false negative.
        "f05u": reference.fbeta_score(gold | ~is_answered, scores > 0.5, beta=0.5, zero_division=0),
    }
    assert {name: METRICS[name].compute(inputs) for name in expected} == pytest.approx(expected)


def test_threshold_may_reach_exactly_the_false_positive_rate():
    gold, scores = [0] * 100 + [1] * 100, [*range(100), *np.arange(100) + 0.5]
    actual = compute_metrics(TRACKS["a-mono"], gold, gold, scores).metrics
    assert (actual["tpr_at_1_fpr"], actual["tpr_at_5_fpr"]) == (0.02, 0.06)


@given(draw_columns(300, 300))
def test_boundaries(data):
    actual = compute_metrics(TRACKS["c"], *data).metrics
    errors = np.subtract(data[1], data[0])
    assert actual["mae"] == pytest.approx(reference.mean_absolute_error(*data))
    assert actual["median_error"] == reference.median_absolute_error(*data)
    assert [actual["exact"], actual["within_5"], actual["bias"]] == pytest.approx(
        [np.mean(errors == 0), np.mean(abs(errors) <= 5), errors.mean()]
    )


@given(draw_columns(1, 1))
def test_the_accuracy_interval_is_wilsons(data):
    expected = stats.binomtest(int(np.equal(*data).sum()), len(data[0])).proportion_ci(method="wilson")
    assert compute_metrics(TRACKS["a-mono"], *data).interval == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(("trials", "rate"), [(1, 0.01), (75, 0.01), (500, 0.05), (2_000_000, 0.05)])
def test_the_binomial_range(trials, rate):
    assert compute_binomial_range(trials, rate) == stats.binom.interval(0.95, trials, rate)


@pytest.mark.parametrize("classes", [0, 2, 6])
@given(data=draw_columns(1000, 1000, 1000, 8, 8))
@example(data=[[0, 0, 0], [0, 1, 1], [0, 1, 2], [0, 0, 0], [0, 0, 0]])  # Two errors of equal effect, to first order.
def test_list_and_array_inputs_agree_and_row_differences_add_up(classes, data):
    gold, labels, others = ([value % classes for value in column] if classes else column for column in data[:3])
    scores, other_scores = ([value / 8 for value in column] for column in data[3:])
    if not classes:
        labels = [(label - 500) * 10**6 for label in labels]
    lists = MetricInputs(gold, labels, scores, class_count=classes)
    arrays, rival = (
        ArrayMetricInputs.from_inputs(lists),
        ArrayMetricInputs(gold, others, other_scores, class_count=classes),
    )
    for metric in METRICS.values():
        assert metric.can_compute(lists) == metric.can_compute(arrays)
        assert not metric.can_compute(lists) or metric.compute(lists) == pytest.approx(metric.compute(arrays))
    for metric in (metric for metric in METRICS.values() if metric.can_compute(lists)):
        low, high = metric.compute_interval(lists)
        assert low <= metric.compute(lists) <= high and low < high
        assert metric.compute_interval(arrays) == pytest.approx((low, high))
        assert metric.compute_row_differences(arrays, rival).sum() == pytest.approx(
            metric.compute(arrays) - metric.compute(rival), 1e-9, 1e-9
        )
        assert not metric.compute_row_differences(arrays, arrays).any()


def test_a_new_ranking_metric_is_one_definition(monkeypatch):
    import scorer

    def compute_min_recall(classes):
        return min(counts.recall for counts in classes.values())

    metric = ConfusionMetric("lowest_recall", "lowest recall", TaskType.CLASSES, compute_min_recall)
    monkeypatch.setitem(METRICS, metric.name, metric)
    monkeypatch.setitem(RANKING_METRICS, metric.name, metric)
    gold, pred = write_labels("gold.jsonl", [0] * 100 + [1] * 50), write_labels("pred.jsonl", [0] * 120 + [1] * 30)
    result = scorer.score(pred, gold, metric="lowest_recall")
    assert result.figures()[0][:2] == ["lowest recall", "60.00%"]
    assert result.interval == pytest.approx((0.46, 0.73), abs=0.03)
    assert scorer.compare(pred, [0] * 100 + [1] * 50, gold, metric="lowest_recall").better == "system 2"
