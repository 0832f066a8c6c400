"""The paired test, and the comparison with the best."""

from functools import partial

import numpy as np
import pytest
from scipy import stats

from benchmarks.simulations import (
    METRIC_SIMULATORS,
    simulate_boundaries,
    simulate_classes,
    simulate_rare_class,
    simulate_rejections,
    simulate_scores,
)
from scorer.metrics.array_inputs import ArrayMetricInputs
from scorer.metrics.confidence_set import compare_with_best
from scorer.metrics.registry import RANKING_METRICS
from scorer.metrics.significance import run_paired_test

ACCURACY = RANKING_METRICS["accuracy"]


def build_systems(*systems):
    """Return the metric inputs of systems that are given as 1 where they are correct."""
    return [ArrayMetricInputs([1] * len(hits), hits, class_count=2) for hits in systems]


@pytest.mark.parametrize(("wins", "losses"), [(3, 3), (12, 4), (30, 18), (0, 7), (4, 0), (2600, 2450)])
def test_the_paired_test_on_accuracy_is_mcnemars(wins, losses):
    systems = build_systems([1] * wins + [0] * losses + [1] * 90, [0] * wins + [1] * losses + [1] * 90)
    exact = stats.binomtest(wins, wins + losses).pvalue
    (low, high), p_value = run_paired_test(ACCURACY, *systems)
    assert p_value == pytest.approx(exact)
    assert (low > 0 or high < 0) == (exact < 0.05)
    assert min(compare_with_best(ACCURACY, systems)) == pytest.approx(exact, abs=0.015)


@pytest.mark.parametrize(
    ("name", "draw"), [("mae", simulate_boundaries), ("macro_f1", simulate_rare_class), ("auroc", simulate_scores)]
)
def test_it_agrees_with_swapping_the_predictions_and_measuring_again(name, draw):
    metric, random = RANKING_METRICS[name], np.random.default_rng(2)
    first, second = draw(random, 400, 2)
    predictions = np.array([each.score_array if metric.needs_scores else each.label_array for each in (first, second)])

    def compute_difference(swapped):
        kind = "scores" if metric.needs_scores else "labels"
        both = np.where(swapped, predictions[::-1], predictions)
        left, right = (
            ArrayMetricInputs(first.gold, **{kind: values}, class_count=first.class_count) for values in both
        )
        return abs(metric.compute(left) - metric.compute(right))

    expected = np.mean([compute_difference(random.random(400) < 0.5) >= compute_difference(False) for _ in range(1500)])
    assert run_paired_test(metric, first, second).p_value == pytest.approx(expected, abs=0.04)


def test_three_rows_of_a_rare_class_prove_nothing():
    gold = [0] * 500 + [1] * 500 + [2] * 3
    perfect, blind = (
        ArrayMetricInputs(gold, gold, class_count=3),
        ArrayMetricInputs(gold, gold[:-3] + [0] * 3, class_count=3),
    )
    assert run_paired_test(RANKING_METRICS["macro_f1"], perfect, blind).p_value == pytest.approx(0.25)


@pytest.mark.parametrize("name", METRIC_SIMULATORS)
def test_equal_teams_seldom_differ_significantly(name):
    boards = simulate_rejections(name, METRIC_SIMULATORS[name], rows=120, systems=15, trials=150)
    assert boards.any(axis=1).sum() <= stats.binom.ppf(0.99, 150, 0.05)


def test_the_best_are_kept_among_teams_that_are_a_little_worse():
    draw = partial(simulate_classes, accuracy=[0.9] * 3 + [0.82] * 17)
    boards = simulate_rejections("accuracy", draw, rows=300, systems=20, trials=100)
    assert boards[:, :3].any(axis=1).mean() <= 0.05
    assert boards[:, 3:].mean() > 0.35


def test_teams_that_are_far_behind_cost_no_power():
    leader, second = [1] * 400, [0] * 7 + [1] * 393
    far_behind = np.random.default_rng(0).integers(2, size=(100, 400))
    p_values = compare_with_best(ACCURACY, build_systems(*far_behind, second, leader, leader))
    assert max(p_values[:100]) < 0.001
    assert p_values[100:] == [pytest.approx(2 / 2**7, abs=0.005), 1, 1]


@pytest.mark.parametrize("name", ["mae", "auroc", "tpr_at_1_fpr", "tpr_at_5_fpr"])
def test_real_difference_is_significant_in_the_metrics_direction(name):
    metric, random = RANKING_METRICS[name], np.random.default_rng(0)
    good, poor = METRIC_SIMULATORS[name](random, 5000, 2)
    if metric.needs_scores:
        poor = ArrayMetricInputs(poor.gold, scores=poor.score_array - 0.6 * poor.gold_array, class_count=2)
    else:
        poor = ArrayMetricInputs(poor.gold, poor.label_array + 4, class_count=0)
    assert compare_with_best(metric, [poor, good]) == [pytest.approx(0, abs=0.005), 1]
    (low, high), p_value = run_paired_test(metric, good, poor)
    assert low < metric.compute(good) - metric.compute(poor) < high and low * high > 0 and p_value < 0.005
