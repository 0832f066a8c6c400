"""Other tasks' files: their column names, their labels, and predictions that are scores alone."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import scorer as api
from scorer.io.columns import find_alternate_id
from scorer.io.records import write_rows
from tests.support import (
    RESEARCH_DATA,
    needs_real_data,
    run_as_json,
    run_expecting_error,
    scorer,
    write_jsonl,
    write_labels,
)

MAGE = "text,label,src\na,1,cmv_human\nb,0,cmv_gpt\nc,0,cmv_t5\nd,1,cmv_human\n"
RAID = "id,model,generation\n0,human,a\n1,gpt4,b\n2,llama-chat,c\n3,human,d\n"
KAGGLE = "id,prompt_id,text,generated\n0,0,a,0\n1,0,b,1\n2,1,c,1\n3,1,d,0\n"
SCORES = [0.1, 0.9, 0.3, 0.4]


def write_text(name, content):
    Path(name).write_text(content)
    return name


def get_metrics(*arguments):
    return run_as_json(scorer, "score", *arguments)["metrics"]


@pytest.fixture(autouse=True)
def files(isolate_environment):
    write_labels("gold.jsonl", [0, 1, 1, 0])
    write_labels("pred.jsonl", [0, 1, 0, 0])
    write_jsonl("scores.jsonl", [{"id": number, "score": score} for number, score in enumerate(SCORES)][::-1])


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (MAGE, ["--human", "1"]),
        (RAID, ["--column", "label=model", "--column", "text=generation", "--human", "human"]),
        (KAGGLE, ["--column", "label=Generated"]),
    ],
)
def test_other_tasks_gold_files(content, options):
    actual = get_metrics("pred.jsonl", write_text("train.csv", content), *options)
    assert (actual["accuracy"], actual["recall"]) == (0.75, 0.5)
    assert get_metrics("scores.jsonl", "train.csv", *options)["auroc"] == 0.75
    scorer("validate", "pred.jsonl", "--against", "train.csv", *options)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (MAGE.replace("c,0", "c,x"), ["--human", "1"]),
        (RAID.replace("llama-chat", "#N/A"), ["--column", "label=model", "--human", "human"]),
        (RAID.replace("llama-chat", ""), ["--column", "label=model", "--human", "human"]),
    ],
)
def test_a_missing_label_is_not_taken_for_a_machine(content, options):
    assert "row 4" in run_expecting_error(scorer, "score", "pred.jsonl", write_text("train.csv", content), *options)


def test_predictions_that_also_use_1_for_human_get_a_warning():
    gold = write_text("train.csv", MAGE)
    assert scorer("score", "pred.jsonl", gold, "--human", "1").stderr == ""
    assert "leave it out" in scorer("score", write_labels("pred.jsonl", [1, 0, 0, 1]), gold, "--human", "1").stderr


def test_kaggle_names_the_labels_and_the_probabilities_alike():
    write_text("submission.csv", "id,generated\n" + "".join(f"{row},{score}\n" for row, score in enumerate(SCORES)))
    options = ["--column", "label=generated", "--column", "score=generated"]
    assert get_metrics("submission.csv", write_text("train.csv", KAGGLE), *options)["auroc"] == 0.75


@pytest.mark.parametrize("name", ["pan.jsonl", "pan.csv", "pan.json"])
def test_probabilities_in_the_label_column(name):
    write_rows(Path(name), [{"id": row, "label": score} for row, score in enumerate(SCORES)])
    assert "--column score=NAME" in run_expecting_error(scorer, "score", name, "gold.jsonl")
    assert get_metrics(name, "gold.jsonl", "--column", "score=label")["auroc"] == 0.75


def test_probabilities_in_the_label_column_do_not_replace_another_files_scores():
    pan = write_labels("pan.jsonl", SCORES)
    ours = write_labels("ours.jsonl", [0, 1, 0, 0], score=SCORES)
    options = "--column", "score=label", "--metric", "brier"
    assert run_as_json(scorer, "compare", pan, ours, "gold.jsonl", *options)["difference"] == 0


def test_numbers_are_indices_in_every_format_even_if_class_names_are_numbers():
    write_text("tracks.toml", 'tracks = []\n[track.grades]\nlabels = ["1", "2", "3"]\n')
    gold = write_labels("gold.jsonl", ["1", "2", "1"])
    assert get_metrics(write_text("pred.csv", "id,label\n0,1\n1,2\n2,1\n"), gold)["accuracy"] == 1
    write_labels(gold, ["1", "2", "3"])
    assert 'declare labels = ["0", "1", ...]' in run_expecting_error(scorer, "score", "pred.csv", gold)
    write_text("tracks.toml", 'tracks = []\n[track.grades]\nlabels = ["0", "1", "2", "3"]\n')
    assert get_metrics(write_text("pred.csv", "id,label\n0,1\n1,2\n2,3\n"), gold)["accuracy"] == 1


def test_track_ranked_by_probabilities_rejects_other_scores():
    write_text("tracks.toml", '[track.pan]\nmetric = "c_at_1"\nlabels = ["human", "machine"]\n')
    assert api.score("scores.jsonl", "gold.jsonl", "pan").value == 0.75
    write_labels("logits.jsonl", [0, 1, 0, 0], score=[0, 2.5, 0, 0])
    assert "line 2: 2.5" in run_expecting_error(scorer, "validate", "logits.jsonl", "--subtask", "pan")


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        (["text_id_kaggle", "full_text"], "text_id_kaggle"),
        (["prompt_id", "school_id", "EssayID"], "EssayID"),
        (["doc-uuid", "text"], "doc-uuid"),
        (["ID number", "text"], "ID number"),
        (["valid", "video", "prompt_id", "source_id"], None),
    ],
)
def test_id_like_columns(header, expected):
    assert find_alternate_id(header) == expected


def test_one_file_may_hold_both_sides():
    write_text("both.csv", "label,guess\n0,0\n1,1\n1,0\n0,0\n")
    assert get_metrics("both.csv", "both.csv", "--column", "prediction=guess")["accuracy"] == 0.75
    assert "--column prediction=guess" in run_expecting_error(
        scorer, "score", "both.csv", "both.csv", "--column", "label=guess"
    )


@pytest.mark.parametrize(
    ("options", "status", "expected"),
    [
        (["--column", "label=generatd"], 1, 'no column "generatd"'),
        (["--column", "generated=label"], 2, "not a field"),
        (["--column", "generated"], 2, "FIELD=NAME"),
        (["--column", "id=a", "--column", "id=b"], 2, "two columns"),
        (["--human", "person"], 1, '["person"]'),
        (["--human", "1", "--subtask", "b"], 2, "two classes"),
    ],
)
def test_invalid_options_are_rejected(options, status, expected):
    assert expected in run_expecting_error(scorer, "score", "pred.jsonl", "gold.jsonl", *options, status=status)


def test_scores_alone_give_no_label_metrics_and_are_invalid_for_accuracy():
    actual = get_metrics("scores.jsonl", "gold.jsonl")
    assert actual["auroc"] == 0.75 and "accuracy" not in actual
    assert run_as_json(scorer, "score", "pred.jsonl", "gold.jsonl", "--metric", "macro_f1")["metric"] == "macro_f1"
    assert "ranked by accuracy" in run_expecting_error(scorer, "validate", "scores.jsonl", "--subtask", "a-mono")
    assert 'no "label"' in run_expecting_error(scorer, "score", "scores.jsonl", "gold.jsonl", "--subtask", "b")
    assert "row 3: null" in run_expecting_error(
        scorer, "score", write_text("p.csv", "id,score\n0,1\n1,\n2,0\n3,0\n"), "gold.jsonl"
    )


def test_a_track_that_is_ranked_by_scores_needs_them():
    write_text("competition.toml", '[track.daigt]\nmetric = "auroc"\nlabels = ["student", "llm"]\n')
    assert api.score("scores.jsonl", "gold.jsonl", "daigt").value == 0.75
    assert api.score(write_labels("p.jsonl", SCORES), "gold.jsonl", "daigt").value == 0.75
    write_labels("p.jsonl", [0, 1, 0, 0], score=[0.1, float("nan"), 0.3, 0.4])
    assert "line 2: NaN" in run_expecting_error(scorer, "validate", "p.jsonl", "--subtask", "daigt")


def test_competition_in_the_working_directory_gives_the_track():
    write_text("competition.toml", '[track.main]\nlabels = ["student", "llm"]\n')
    assert api.score("pred.jsonl", "gold.jsonl").track == "a-mono"
    assert api.score("pred.jsonl", write_labels("main_dev.jsonl", [0, 1, 1, 0])).track == "main"
    write_text("competition.toml", 'tracks = []\n[track.main]\nlabels = ["student", "llm"]\n')
    assert "track main (from the competition's" in scorer("score", "pred.jsonl", "gold.jsonl").stdout
    assert api.validate(write_labels("p.jsonl", ["LLM", "student"])).verdicts[0].track == "main"


def test_output_in_a_windows_code_page():
    command = [sys.executable, "-m", "scorer", "validate", write_labels("机器.jsonl", [0, 1]), "--subtask", "a"]
    done = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, check=True)
    assert done.stdout.startswith(rb"\u673a\u5668.jsonl: valid")


@needs_real_data
def test_files_from_other_tools(monkeypatch):
    monkeypatch.chdir(RESEARCH_DATA / "cases" / "other-tools")
    alone = get_metrics("scores_only.jsonl", "a_gold.jsonl")
    assert alone["auroc"] == alone["tpr_at_1_fpr"] == 1 and "accuracy" not in alone
    backwards = scorer("score", "low_is_machine.jsonl", "a_gold.jsonl")
    assert "100.00%" in backwards.stdout and "against" in backwards.stderr
    flags = ["--gold_file_path=a_gold.jsonl", "--prediction_file_path=a_pred.jsonl"]
    assert "accuracy=1.00000" in scorer("score", *flags).stdout
    assert "valid" in scorer("validate", flags[1]).stdout
    assert "Git LFS pointer" in run_expecting_error(scorer, "score", "a_pred.jsonl", "pointer.jsonl")
    assert get_metrics("table.csv", "../gold_a.jsonl")["accuracy"] == 0.75
    assert get_metrics("one_array.json", "../gold_a.jsonl")["accuracy"] == 0.75


@needs_real_data
def test_json_layouts_of_other_tools(monkeypatch):
    monkeypatch.chdir(RESEARCH_DATA / "cases" / "lms-and-json")
    assert get_metrics("probability_in_label.jsonl", "probability_gold.jsonl", "--column", "score=label")["auroc"] == 1
    assert get_metrics("scores.json", "gold.jsonl")["auroc"] == 1
    assert get_metrics("columns.json", "gold.jsonl")["accuracy"] == 1
