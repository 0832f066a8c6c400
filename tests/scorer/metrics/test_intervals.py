"""Intervals hold the true value often enough, and are not wider than they need be."""

import numpy as np
import pytest

from benchmarks.simulations import (
    INTERVAL_CASES,
    METRIC_SIMULATORS,
    estimate_coverage,
    load_real_submissions,
    simulate_population,
    simulate_rare_outliers,
)
from scorer.metrics.inputs import MetricInputs
from scorer.metrics.registry import RANKING_METRICS
from tests.support import RESEARCH_DATA, needs_real_data


@pytest.mark.parametrize(
    ("name", "title", "draw"), INTERVAL_CASES, ids=[f"{name}, {title}" for name, title, _ in INTERVAL_CASES]
)
def test_coverage_on_150_rows(name, title, draw):
    assert estimate_coverage(name, simulate_population(draw), rows=150, trials=1000) >= 0.93


@pytest.mark.parametrize("name", ["mae", "bias"])
def test_coverage_on_50_rows_that_usually_lack_the_huge_errors(name):
    assert estimate_coverage(name, simulate_population(simulate_rare_outliers), rows=50, trials=1000) >= 0.93


@needs_real_data
def test_the_coverage_of_mae_on_real_entries():
    entries = load_real_submissions(RESEARCH_DATA / "data", "subtask_c.jsonl", "subtaskC_dev.jsonl")
    assert len(entries) == 11
    assert min(estimate_coverage("mae", entry, rows=150, trials=1000) for entry in entries) >= 0.93


@pytest.mark.parametrize("name", [name for name in METRIC_SIMULATORS if name != "median_error"])  # It is discrete.
def test_on_many_rows_an_interval_is_as_wide_as_the_values_vary(name):
    metric, random = RANKING_METRICS[name], np.random.default_rng(0)
    samples = [METRIC_SIMULATORS[name](random, 10_000, 1)[0] for _ in range(200)]
    needed = 2 * 1.96 * np.std([metric.compute(sample) for sample in samples])
    width = np.mean([np.ptp(metric.compute_interval(sample)) for sample in samples[:40]])
    assert 0.85 < width / needed < 1.3


def test_a_missing_class_widens_macro_f1s_interval_only_on_few_rows():
    def compute_lower_bound(rows):
        gold = [0, 1] * (rows // 2)
        return RANKING_METRICS["macro_f1"].compute_interval(MetricInputs(gold, gold, class_count=3))[0]

    assert compute_lower_bound(100) < 0.7 and compute_lower_bound(1000) > 0.99
