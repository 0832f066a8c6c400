"""Slices in `scorer score`, `table` and `report`."""

import re
from pathlib import Path

import pytest
from sklearn.metrics import f1_score

from tests.support import run_as_json, scorer, write_labels


def write_generator_files():
    """Write a gold of three one-class slices: "easy" has 1 error in 113 rows, "hard" 30, and "human" none."""
    write_labels("gold.jsonl", [1] * 226 + [0] * 100, model=["easy"] * 113 + ["hard"] * 113 + ["human"] * 100)
    write_labels("pred.jsonl", [0] + [1] * 112 + [0] * 30 + [1] * 83 + [0] * 100)
    return "pred.jsonl", "gold.jsonl"


def test_macro_f1_of_a_one_class_slice_is_that_classs_f1():
    pred, gold = write_generator_files()
    options = "--by", "model", "--metric", "macro_f1"
    slices = run_as_json(scorer, "score", pred, gold, *options)["slices"]["model"]
    values = {name: result["metrics"]["macro_f1"] for name, result in slices.items()}
    assert values == pytest.approx({"easy": 224 / 225, "hard": 166 / 196, "human": 1})
    assert all(0.75 < result["interval"][0] < values[name] <= result["interval"][1] for name, result in slices.items())
    assert "| 99.56 | 84.69 | 100.00 |" in scorer("table", pred, "--gold", gold, "--no-intervals", *options).stdout
    scorer("report", pred, gold, *options)
    assert re.search(r">easy<.*?>99\.56%<", Path("report.html").read_text("utf-8"), re.DOTALL)


def test_metrics_of_the_machine_class_are_not_zero_for_a_human_slice():
    files = write_generator_files()
    metrics = run_as_json(scorer, "score", *files, "--by", "model")["slices"]["model"]["human"]["metrics"]
    assert metrics["macro_f1"] == 1 and not {"precision", "recall", "f1"} & metrics.keys()


@pytest.mark.parametrize(
    ("metric", "expected"),
    [("recall", ["easy", "hard"]), ("f1", ["easy", "hard"]), ("false_positive_rate", ["human"])],
)
def test_a_slice_without_the_measured_class_is_omitted(metric, expected):
    pred, gold = write_generator_files()
    options = "--by", "model", "--metric", metric
    result = run_as_json(scorer, "score", pred, gold, *options)
    assert list(result["slices"]["model"]) == expected and "is omitted" in result["warnings"][0]
    table = scorer("table", pred, "--gold", gold, *options).stdout
    assert re.findall(r"(\w+) \(n = ", table) == expected and "is omitted" in table
    scorer("report", pred, gold, *options)
    assert re.findall(r'"row" class="name" data-key="(easy|hard|human)"', Path("report.html").read_text()) == expected


@pytest.mark.parametrize("row_count", [33, 700])
@pytest.mark.parametrize("metric", ["f1", "macro_f1"])
def test_interval_of_a_one_class_slice_without_errors_allows_for_errors(metric, row_count):
    labels = [1] * row_count + [0]
    pred, gold = write_labels("pred.jsonl", labels), write_labels("gold.jsonl", labels, model=labels)
    f1_low, recall_low = (
        run_as_json(scorer, "score", pred, gold, "--by", "model", "--metric", name)["slices"]["model"]["1"]["interval"][
            0
        ]
        for name in (metric, "recall")
    )
    assert 1 - f1_low == pytest.approx(1 - 2 * recall_low / (1 + recall_low), rel=0.1)


def test_macro_f1_of_a_slice_ignores_classes_that_its_gold_lacks():
    gold, labels = [0, 1, 2] * 10, [5] + [1, 2, 0] * 9 + [1, 2]
    write_labels("gold.jsonl", [*gold, 3, 4, 5], source=["arxiv"] * 30 + ["reddit"] * 3)
    write_labels("pred.jsonl", [*labels, 3, 4, 5])
    result = run_as_json(scorer, "score", "pred.jsonl", "gold.jsonl", "--subtask", "b", "--by", "source")
    expected = f1_score(gold, labels, labels=[0, 1, 2], average="macro")
    assert result["slices"]["source"]["arxiv"]["metrics"]["macro_f1"] == pytest.approx(expected)


def test_spellings_of_a_value_are_one_slice_with_a_warning():
    sources = [" news", "news", "NEWS", "news", "blog", "", None, "blog"]
    pred, gold = write_labels("pred.jsonl", [0, 1] * 4), write_labels("gold.jsonl", [0, 1] * 4, source=sources)
    slices = run_as_json(scorer, "score", pred, gold, "--by", "source")["slices"]["source"]
    assert {name: result["rows"] for name, result in slices.items()} == {"(none)": 2, "blog": 2, "news": 4}
    for command in (["score", pred, gold], ["table", pred, "--gold", gold], ["report", pred, gold]):
        assert 'treated as one: "news" = " news" = "NEWS"' in scorer(*command, "--by", "source").stderr
