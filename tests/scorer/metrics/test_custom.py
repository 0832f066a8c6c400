"""A user's function as a metric: its values, its statistics, and when its code runs."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, matthews_corrcoef

from scorer.metrics.array_inputs import ArrayMetricInputs
from scorer.metrics.custom import parse_custom_metric
from scorer.metrics.registry import METRICS
from scorer.metrics.significance import run_paired_test
from tests.support import run_as_json, run_expecting_error, scorer, write_labels

GOLD, GOOD, POOR = [0, 1] * 50, [1, 1] + [0, 1] * 49, [1, 1] * 30 + [0, 1] * 20
SOURCE = """
open("imported", "w").close()

def cost(y_true, y_pred):
    return (5 * (y_pred > y_true) + (y_pred < y_true)).mean()

def accuracy(y_true, y_pred):
    return (y_true == y_pred).mean()

def median(y_true, y_pred):
    return sorted(abs(y_true - y_pred))[len(y_true) // 2]

def broken(y_true, y_pred):
    return 1 / 0
"""
TRACKS = 'tracks = []\n[track.essays]\nlabels = ["human", "ai"]\nmetric = "costs:cost"\ndirection = "lowest"\n'
FILES = ("good.jsonl", "poor.jsonl", "gold.jsonl")


def load_metric(specification):
    metric = parse_custom_metric(specification)
    return metric.load(metric.read_local_source(Path()))


@pytest.fixture(autouse=True)
def write_files(isolate_environment):
    Path("costs.py").write_text(SOURCE)
    write_labels("gold.jsonl", GOLD, source="aabb" * 25)
    write_labels("good.jsonl", GOOD)
    write_labels("poor.jsonl", POOR, score=[row / 100 for row in range(100)])


def test_named_function_is_the_primary_metric_of_every_command():
    result = run_as_json(scorer, "score", "good.jsonl", "gold.jsonl", "--metric", "costs:cost", "--by", "source")
    assert (result["metric"], result["metrics"]["costs:cost"], result["metrics"]["accuracy"]) == (
        "costs:cost",
        0.05,
        0.99,
    )
    assert [part["metrics"]["costs:cost"] for part in result["slices"]["source"].values()] == [0.1, 0]
    assert scorer("score", "good.jsonl", "gold.jsonl", "--metric", "costs:cost").stdout.split()[:2] == [
        "cost",
        "0.0500",
    ]
    for direction, expected in {"lowest": "good.jsonl", "highest": "poor.jsonl"}.items():
        assert run_as_json(scorer, "compare", *FILES, "--metric", f"costs:cost:{direction}")["better"] == expected
    table = scorer(
        "table", *FILES[:2], "--gold", "gold.jsonl", "--metric", "costs:cost:lowest", "--metric", "f1"
    ).stdout
    assert "**0.0500**" in table and "1.5000†" in table and "**99.01**" in table
    scorer("report", "poor.jsonl", "gold.jsonl", "--metric", "costs:cost")
    assert "1.5000" in Path("report.html").read_text()


def test_scikit_learn_functions_take_labels_or_scores():
    def compute(name):
        return next(iter(run_as_json(scorer, "score", *FILES[1:], "--metric", name)["metrics"].values()))

    assert compute("sklearn.metrics:matthews_corrcoef") == matthews_corrcoef(GOLD, POOR)
    assert compute("sklearn.metrics:average_precision_score:scores") == average_precision_score(GOLD, range(100))


@pytest.mark.parametrize("file", ["tracks.toml", "competition.toml"])
def test_declared_metric_runs_only_if_the_user_names_it(file):
    Path(file).write_text(TRACKS)
    assert "ranked by costs:cost, which is not shown" in scorer("score", *FILES[1:]).stderr
    for arguments in (["compare", *FILES], ["table", FILES[0], "--gold", FILES[2]], ["report", *FILES[1:]]):
        assert "ranked by costs:cost" in scorer(*arguments).stderr
    scorer("validate", "good.jsonl")
    assert not Path("imported").exists()
    assert run_as_json(scorer, "compare", *FILES, "--metric", "costs:cost")["better"] == "good.jsonl"
    assert Path("imported").exists()


def test_local_file_never_shadows_an_installed_module():
    Path("statistics.py").write_text(SOURCE)
    assert "cannot load the metric" in run_expecting_error(scorer, "score", *FILES[1:], "--metric", "statistics:cost")
    assert not Path("imported").exists()


@pytest.mark.parametrize(
    ("name", "status", "expected"),
    [
        ("costs:cost", 2, "--metric costs:cost:highest or --metric costs:cost:lowest"),
        ("costs:cost:highest:lowest", 2, "not a custom metric"),
        ("../costs:cost", 2, "not a custom metric"),
        ("costs:missing:lowest", 1, "AttributeError"),
        ("absent:cost:lowest", 1, "No module named 'absent'"),
        ("costs:broken:lowest", 1, "costs:broken raised ZeroDivisionError"),
        ("costs:cost:lowest:scores", 1, 'needs a "score"'),
    ],
)
def test_invalid_metric_is_an_error_message(name, status, expected):
    assert expected in run_expecting_error(scorer, "compare", *FILES, "--metric", name, status=status)


def test_declared_metric_needs_a_direction():
    Path("tracks.toml").write_text(TRACKS.replace('direction = "lowest"', ""))
    assert "costs:cost needs direction" in run_expecting_error(scorer, "score", *FILES[1:])


def test_statistics_agree_with_those_of_the_same_built_in_metric():
    custom, rng = load_metric("costs:accuracy:highest"), np.random.default_rng(0)
    first, second = (ArrayMetricInputs([1] * 2000, rng.random(2000) < rate, class_count=2) for rate in (0.8, 0.78))
    assert custom.compute_interval(first) == pytest.approx(METRICS["accuracy"].compute_interval(first), abs=0.004)
    actual, expected = (run_paired_test(metric, first, second) for metric in (custom, METRICS["accuracy"]))
    assert actual.interval == pytest.approx(expected.interval, abs=0.008)


@pytest.mark.parametrize("name", ["costs:median:lowest", "median_error"])
def test_equal_systems_seldom_differ_by_a_metric_that_is_not_smooth(name):
    metric = METRICS[name] if name in METRICS else load_metric(name)
    rng = np.random.default_rng(0)
    pairs = ([ArrayMetricInputs([0] * 100, rng.geometric(0.1, 100), class_count=0) for _ in "ab"] for _ in range(60))
    assert sum(run_paired_test(metric, *pair).p_value < 0.05 for pair in pairs) <= 7
