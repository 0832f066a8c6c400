"""`scorer.score` in Python: scores alone, slices, and results in a notebook."""

import doctest

import numpy as np
import pandas as pd
import pytest

import scorer
from scorer import InputError, comparison, results, score, scoring
from tests.support import RESEARCH_DATA, needs_real_data

GOLD = [0, 0, 0, 1, 1, 1]
MARKUP = "<img src=x>"


def make_frame(**columns):
    return pd.DataFrame(columns)


@pytest.mark.parametrize("module", [scoring, comparison, results])
def test_the_examples_in_docstrings(module):
    failed, tried = doctest.testmod(module)
    assert tried and not failed


def test_scores_alone_give_only_score_metrics():
    result = score(np.array([0.1, 0.2, 0.7, 0.6, 0.8, 0.9]), GOLD)
    roc_metrics = {"auroc": 8 / 9, "tpr_at_1_fpr": 2 / 3, "tpr_at_5_fpr": 2 / 3}
    assert result.metrics == pytest.approx(roc_metrics | {"brier": 0.875, "c_at_1": 5 / 6, "f05u": 15 / 19})
    assert (result.metric, result.classes, result.confusion, result.warnings) == ("auroc", {}, [], [])
    assert result.confusion_frame().empty and result.classes_frame().empty


@pytest.mark.parametrize(
    ("scores", "warning"),
    [
        ([0.1, 0.2, 0.3, 0.7, 0.8, 0.9], None),
        ([0.5, 0.6, 0.7, 0.8, 0.9, 1.0], None),
        ([1.1, 1.0, 0.95, 0.8, 0.7, 0.6], "run against the file's own labels"),
        ([0.99, 0.6, 0.8, 0.55, 0.98, 0.9], "confidence in each label"),
    ],
)
def test_scores_that_do_not_rise_with_the_labels_get_a_warning(scores, warning):
    # The gold is the opposite of the labels, so only the file itself can be the cause.
    actual = score(make_frame(label=GOLD, score=scores), GOLD[::-1]).warnings
    assert [warning in item for item in actual] == ([True] if warning else [])


def test_scores_alone_get_the_warning_only_if_they_are_clearly_backwards():
    assert "run against the gold" in score(make_frame(score=[6, 5, 4, 3, 2, 1] * 5), GOLD * 5).warnings[0]
    assert score(make_frame(score=[6, 2, 4, 3, 5, 1]), GOLD).warnings == []


def test_each_generators_scores_are_measured_against_all_human_texts():
    gold = make_frame(label=GOLD, model=["human"] * 3 + ["old", "old", "new"])
    slices = score(make_frame(score=[1, 2, 3, 4, 5, 1.5]), gold, by="model").slices["model"]
    actual = {name: (item.rows, item.metrics["auroc"]) for name, item in slices.items()}
    assert actual == {"human": (3, 7 / 9), "new": (1, 1 / 3), "old": (2, 1)}


def test_metric_argument_sets_the_primary_metric():
    result = score([0, 0, 0, 0, 0, 1], GOLD, metric="macro_f1")
    assert (next(iter(result.metrics)), result.value) == ("macro_f1", 0.625)
    assert result.interval != score([0, 0, 0, 0, 0, 1], GOLD).interval


@pytest.mark.parametrize(("subtask", "gold"), [("a-mono", GOLD), ("b", [0, 1, 2, 3, 4, 5]), ("c", [0, 9, 30, 7, 2, 1])])
def test_every_printed_metric_can_be_the_primary_one(subtask, gold):
    predictions = make_frame(label=[0, 1, 0, 1, 1, 0], score=[0.1, 0.6, 0.5, 0.9, 0.8, 0.2])
    for name, expected in score(predictions, gold, subtask).metrics.items():
        result = score(predictions, gold, subtask, metric=name)
        assert result.interval[0] <= result.value == expected <= result.interval[1]
        assert scorer.compare(predictions, predictions, gold, subtask, metric=name).p_value == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"metric": "auroc"}, 'needs a "score"'),
        ({"metric": "mae"}, "choose from accuracy"),
        ({"metric": ["accuracy"]}, "choose from accuracy"),
        ({"pred": make_frame(score=range(6)), "metric": "brier"}, "scores from 0 to 1"),
        ({"by": 3}, "`by` must name gold fields"),
        ({"by": "source"}, 'no field "source"'),
        ({"pred": make_frame(score=range(6)), "gold": [1] * 6}, "only one class"),
    ],
)
def test_misuse_raises_input_error(arguments, message):
    with pytest.raises(InputError, match=message):
        score(**{"pred": GOLD, "gold": GOLD} | arguments)


def test_a_result_converts_to_frames_and_shows_in_a_notebook():
    gold = make_frame(label=[0, 1, 2, 2], source=[MARKUP, MARKUP, "x", "x"], year=[10, 9, 10, 9])
    result = score([0, 1, 2, 0], gold, by=["source", "year"])
    assert isinstance(result, scorer.Score)
    assert result.to_frame()[["by", "slice", "rows", "accuracy"]].to_numpy().tolist() == [
        ["all", "all", 4, 0.75],
        ["source", MARKUP, 2, 1],
        ["source", "x", 2, 0.5],
        ["year", "9", 2, 0.5],
        ["year", "10", 2, 1],
    ]
    assert result.confusion_frame().loc["cohere", "human"] == 1
    assert result.classes_frame().loc["cohere"].tolist() == pytest.approx([1, 0.5, 2 / 3, 2])
    page = result._repr_html_()
    assert "<td>accuracy</td><td>75.00%</td>" in page and "&lt;img" in page and MARKUP not in page


@needs_real_data
def test_the_files_of_other_tools():
    cases = RESEARCH_DATA / "cases" / "other-tools"
    alone = score(cases / "scores_only.jsonl", cases / "a_gold.jsonl")
    assert alone.metrics["auroc"] == alone.metrics["tpr_at_1_fpr"] == 1
    backwards = score(cases / "low_is_machine.jsonl", cases / "a_gold.jsonl")
    assert backwards.value == 1 and "run against" in backwards.warnings[0]
