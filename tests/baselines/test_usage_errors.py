"""Common user errors. None may cause a wrong score, a false positive or a lost file."""

from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import baselines as api
from scorer import InputError, score
from tests.scorer.competition.competition_fixtures import generate_labelled_rows, generate_text
from tests.support import SAMPLE, baselines, read_jsonl, run_expecting_error, scorer, write_jsonl, write_labels

TRAIN = SAMPLE / "subtaskA_train_monolingual.jsonl"


@pytest.fixture
def model():
    return api.train("ngram", "a-mono", generate_labelled_rows("train", 60), out="model")


@pytest.fixture
def frame():
    return pd.DataFrame(generate_labelled_rows("new", 60)).drop(columns="id")


def test_rows_with_ids_of_their_own_are_not_numbered(model):
    texts = write_jsonl("class.jsonl", [{"student_id": 3 - index, "text": generate_text(index)} for index in range(3)])
    assert "--column id=student_id" in run_expecting_error(baselines, "predict", "model", texts)
    baselines("predict", "model", texts, "--column", "id=student_id", "--out", "pred.jsonl")
    assert [row["id"] for row in read_jsonl("pred.jsonl")] == [3, 2, 1]
    baselines(
        "predict",
        "model",
        write_jsonl("class.jsonl", [{"school_id": 7, "text": generate_text(index)} for index in range(3)]),
    )


def test_a_table_that_is_saved_as_text_is_not_one_essay(model, frame):
    frame.to_csv("class.txt", sep="\t", index=False)
    assert len(baselines("predict", "model", "class.txt").stdout.splitlines()) == len(frame)
    with pytest.raises(InputError, match="Path"):
        model.predict("class.txt")
    assert len(model.predict(Path("class.txt"))) == len(frame)


def test_calibration_leaves_out_training_texts_and_machine_rows(model, frame):
    training_file = write_jsonl("train.jsonl", generate_labelled_rows("train", 60))
    assert "was trained on" in run_expecting_error(
        baselines, "calibrate", "model", "--human", training_file, "--out", "model"
    )
    mixed = pd.concat([frame, pd.DataFrame(generate_labelled_rows("train", 60)).drop(columns="id")])
    for rows in (mixed, mixed.assign(label=mixed["label"].map({0: "student", 1: "AI"}))):
        assert [bucket.text_count for bucket in model.calibrate(rows).buckets] == [30]
    with pytest.raises(InputError, match="human or machine"):
        model.calibrate(frame.assign(label="Mensch"))


def test_training_rejects_reversed_labels():
    reversed_rows = write_jsonl("train.jsonl", [row | {"label": 1 - row["label"]} for row in read_jsonl(TRAIN)])
    command = ["train", "ngram", "--subtask", "a-mono", "--train", reversed_rows, "--out", "model"]
    assert "--human" in run_expecting_error(baselines, *command)
    assert "a machine's" in run_expecting_error(baselines, *command, "--human", "AI", status=2)
    baselines(*command, "--human", "1")


def test_texts_and_labels_in_different_orders_are_rejected(frame):
    with pytest.raises(InputError, match="different orders"):
        api.train("ngram", "a-mono", frame["text"], labels=frame["label"].sort_values())


def test_predictions_join_the_frame_that_they_are_for(model, frame):
    shuffled = frame.sample(frac=1, random_state=0)
    predictions = model.predict(shuffled)
    joined = shuffled.assign(score=predictions.to_frame()["score"])
    assert list(joined["score"]) == [row["score"] for row in predictions]


@pytest.mark.parametrize("index_name", ["essay_id", None])
def test_files_in_different_orders_are_not_matched_by_position(frame, index_name):
    frame.rename_axis(index_name).to_csv("gold.csv")
    frame[["label"]].rename_axis(index_name).to_csv("pred.csv")
    assert "100.00%" in scorer("score", "pred.csv", "gold.csv").stdout
    frame[["label"]].rename_axis(index_name).sort_values("label").to_csv("pred.csv")
    assert "another order" in run_expecting_error(scorer, "score", "pred.csv", "gold.csv")


def test_predictions_that_include_the_gold_column_are_rejected(frame):
    with pytest.raises(InputError, match='both "label" and "pred"'):
        score(frame.assign(pred=0), frame)


def test_swapped_arguments_are_rejected(model, frame):
    with pytest.raises(InputError, match="swapped"):
        score(frame, model.predict(frame))
    # A file's name and its texts do not show a swap.
    assert score(write_jsonl("gold.jsonl", generate_labelled_rows("new")), [0, 1] * 20).rows == 40


def test_labels_that_seem_to_mean_something_else_get_a_warning(frame):
    alphabetical_probabilities = np.eye(2)[1 - frame["label"]]
    assert "reversed" in score(alphabetical_probabilities, frame).warnings[0]
    assert "subtask A" in score([0, 1] * 15, [0, 1, 2, 3, 4, 5] * 5).warnings[0]
    assert not score([0] * 60, [0] * 6 + [1] * 54).warnings


def test_confidences_are_not_averaged_as_probabilities():
    calibrated = write_labels("a.jsonl", [0, 1, 0, 1], score=[0.1, 0.9, 0.2, 0.8])
    confident = write_labels("b.jsonl", [0, 1, 0, 1], score=[0.9, 0.95, 0.7, 0.6])
    assert "confidence" in run_expecting_error(
        baselines, "ensemble", calibrated, confident, "--subtask", "a-mono", "--method", "mean"
    )


def test_predictions_do_not_overwrite_grades_or_an_added_sheet(model, frame):
    frame.to_csv("texts.csv")
    Path("marks.csv").write_text("id,score\n1,17\n")
    baselines("predict", "model", "texts.csv", "--out", "verdicts.xlsx")
    baselines("predict", "model", "texts.csv", "--out", "verdicts.xlsx")
    book = openpyxl.load_workbook("verdicts.xlsx")
    book.create_sheet("Notes").append(["Ask Bo"])
    book.save("verdicts.xlsx")
    for out in ("marks.csv", "verdicts.xlsx"):
        assert "--force" in run_expecting_error(baselines, "predict", "model", "texts.csv", "--out", out)
