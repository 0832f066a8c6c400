"""Training and predicting from Python on in-memory data, and run ids."""

import cProfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import baselines as api
from baselines.model.presets import load_presets
from baselines.model.training import build_model, compute_run_id
from scorer import InputError
from scorer.tracks.definitions import TRACKS
from tests.support import SAMPLE, read_jsonl

TRAIN, DEV = SAMPLE / "subtaskB_train.jsonl", SAMPLE / "subtaskB_dev.jsonl"


def build_dataset(rows):
    return pytest.importorskip("datasets").Dataset.from_list(rows)


@pytest.fixture(scope="module")
def model():
    return api.train("ngram", "b", TRAIN)


@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame,
        list,
        iter,
        build_dataset,
        lambda rows: [(row["text"], row["label"]) for row in rows],
        lambda rows: [api.Row(row["text"], row["label"]) for row in rows],
    ],
)
def test_rows_in_memory_train_the_model_that_their_file_does(convert, model):
    assert api.train("ngram", "b", convert(read_jsonl(TRAIN))).predict("Overall, yes.") == model.predict(
        "Overall, yes."
    )


@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame,
        list,
        build_dataset,
        lambda rows: pd.DataFrame(rows)["text"],
        lambda rows: np.array([row["text"] for row in rows]),
    ],
)
def test_texts_in_memory_are_predicted_as_a_list_of_strings_is(convert, model):
    rows = read_jsonl(DEV)
    expected = [row["probs"] for row in model.predict([row["text"] for row in rows])]
    assert model.predict(convert(rows)).to_frame()["probs"].tolist() == expected


def test_texts_and_labels_may_be_passed_separately(model):
    frame = pd.DataFrame(read_jsonl(TRAIN))
    separate = api.train("ngram", "b", frame["text"], labels=frame["label"].to_numpy())
    assert separate.predict("Overall, yes.") == model.predict("Overall, yes.")


def test_predictions_show_as_a_table_in_which_text_stays_text(model):
    page = model.predict(pd.DataFrame({"id": ["<b>"], "text": ["Overall, yes."]}))._repr_html_()
    assert "<table" in page and "&lt;b&gt;" in page


def test_columns_and_the_human_label_can_be_named():
    frame = pd.DataFrame({"essay": ["lol ok", "Overall, yes."] * 3, "by": ["person", "gpt"] * 3})
    model = api.train("ngram", "a-mono", frame, columns={"text": "essay", "label": "by"}, human="person")
    assert [row["label"] for row in model.predict(["lol ok", "Overall, yes."])] == [0, 1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("ngram", "b", pd.DataFrame({"essay": ["a"], "label": [0]})), '"text"'),
        (("ngram", "b", pd.DataFrame({"text": ["a", None], "label": [0, 1]})), "row 2"),
        (("ngram", "b", pd.DataFrame({"text": [], "label": []})), "no rows"),
        (("ngram", "b", ["texts", "with no labels"]), '"label"'),
        (("ngram", "b", ["texts", "as for scikit-learn"], [0, 1]), "must be rows"),
        (("ngram", "b", 7), "int"),
        (("ngram", "b"), "needs training rows"),
        (("ngram", "b", "missing.jsonl"), "missing.jsonl"),
        (("ngram", pd.DataFrame({"text": ["a"], "label": [0]})), "subtask"),
        ((None, "b", TRAIN), "none of these"),
        (("ngram", "b", TRAIN, (), None, ["C=4"]), "must be a dict"),
    ],
)
def test_misuse_is_an_input_error(arguments, message):
    with pytest.raises(InputError, match=message):
        api.train(*arguments)


def get_run_id(name, **settings):
    return compute_run_id(build_model(name, TRACKS["b"], settings), [api.Row("a", 0)])


def test_run_id_changes_with_a_members_preset(monkeypatch):
    before = get_run_id("masontigers", members=["majority", "ngram"])
    assert get_run_id("masontigers", members=["majority", "ngram"]) == before
    monkeypatch.setitem(load_presets(), "ngram", replace(load_presets()["ngram"], settings={"C": 9}))
    assert get_run_id("masontigers", members=["majority", "ngram"]) != before


def test_run_id_changes_with_the_users_module(write_user_modules):
    write_user_modules(mine="def score(texts): ...", unrelated="")
    before = get_run_id("mine:score")
    write_user_modules(unrelated="LIMIT = 2")
    assert get_run_id("mine:score") == before
    Path("mine.py").write_text("def score(texts): return 2")
    edited_while_running = get_run_id("mine:score")
    write_user_modules()
    assert len({before, edited_while_running, get_run_id("mine:score")}) == 3


def test_run_id_is_random_for_code_without_a_file():
    def score(texts): ...

    assert get_run_id(score) != get_run_id(score)


def test_an_ensemble_cleans_each_text_once():
    model = api.train("masontigers", "b", TRAIN, settings={"members": ["ngram", "ngram"], "clean": "spaces"})
    with cProfile.Profile() as profile:
        (prediction,) = model.predict("Overall,   y\u200bes.")
    calls = {getattr(entry.code, "co_name", ""): entry.callcount for entry in profile.getstats()}
    assert (calls["clean_text"], calls["normalize_confusables"]) == (1, 1)
    assert prediction == model.predict("Overall, yes.")[0] | {"disguised": 1}
