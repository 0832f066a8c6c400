"""A function from texts to scores, wherever a preset goes."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import baselines as api
from scorer import InputError
from scorer.tracks.definitions import TRACKS
from tests.support import SAMPLE, baselines, build_set_options, read_jsonl, run_as_json, run_expecting_error

PAIRS = [("x" * length, int(length > 5000)) for length in range(1000, 10_000, 1000)]


def measure_lengths(texts):
    return [len(text) for text in texts]


def test_probabilities_need_no_training_and_pass_unchanged():
    rows = api.train(lambda texts: [0.9 if "Overall" in text else 0.2 for text in texts], "a").predict(["Overall", ""])
    assert [(row["label"], row["score"], row["verdict"]) for row in rows] == [(1, 0.9, "unsure"), (0, 0.2, "unsure")]


@pytest.mark.parametrize("sign", [1, -1])
def test_rows_give_any_score_a_threshold_and_a_direction(sign):
    model = api.train(lambda texts: sign * np.array(measure_lengths(texts)), "a", PAIRS)
    assert [row["label"] for row in model.predict(["x" * 2000, "x" * 9000])] == [0, 1]


def test_a_score_with_no_rows_only_ranks():
    with pytest.raises(InputError, match="returned 2000, expected a probability"):
        api.train(measure_lengths, "a").predict("x" * 2000)
    short, long = api.train(measure_lengths, "a", settings={"ranks_only": True}).predict(["x" * 2000, "x" * 2001])
    assert short["score"] < long["score"] and "label" not in long


@pytest.mark.parametrize(
    ("subtask", "output", "label"),
    [("a", [0.3, 0.7], 1), ("b", 4, 4), ("b", [0, 0, 1, 0, 0, 0], 2), ("c", 2, 2), ("c", [0.1, 0.8, 0.9], 1)],
)
def test_output_forms_of_each_track(subtask, output, label):
    assert api.train(lambda texts: [output] * len(texts), subtask).predict("a b c")[0]["label"] == label


@pytest.mark.parametrize(
    ("subtask", "function", "message"),
    [
        ("a", lambda text: 0.5, "must take a list of texts"),
        ("a", lambda texts: [0.5], "returned 1 values for 2 texts"),
        ("a", lambda texts: [0.5, None], "finite number"),
        ("a", lambda texts: ["human", "machine"], "return numbers"),
        ("b", lambda texts: [0.5, 9], "must return a label"),
    ],
)
def test_invalid_output_is_rejected(subtask, function, message):
    with pytest.raises(InputError, match=message):
        api.train(function, subtask).predict(["a", "b"])


def test_function_is_saved_by_name_and_lambda_is_rejected_before_training():
    trained = api.train(measure_lengths, "a", PAIRS, out="model")
    assert api.load("model", measure_lengths).predict("x" * 7000) == trained.predict("x" * 7000)
    with pytest.raises(InputError, match="if you trust that code"):
        api.load("model")
    with pytest.raises(InputError, match="cannot be saved"):
        api.train(lambda texts: pytest.fail("it ran"), "a", PAIRS, out="other")


def test_in_run_and_as_a_member_of_an_ensemble(write_user_modules):
    write_user_modules(mine="open('imported', 'w').close()\ndef score(texts): return [len(text) for text in texts]")
    assert run_as_json(baselines, "run", "mine:score", "--subtask", "a-mono", "--data", SAMPLE)["rows"] == 48
    rows = SAMPLE / "subtaskA_dev_monolingual.jsonl"
    members = build_set_options(members='["ngram", "mine:score"]')
    baselines("train", "masontigers", "--subtask", "a-mono", "--train", rows, "--out", "model", *members)
    write_user_modules()
    Path("imported").unlink()
    assert (
        "--detector mine:score" in run_expecting_error(baselines, "predict", "model", rows)
        and not Path("imported").exists()
    )
    baselines("predict", "model", rows, "--detector", "mine:score", "--out", "out.jsonl")
    assert len(read_jsonl("out.jsonl")) == 48


def fit_pipeline(rows, labels):
    return make_pipeline(CountVectorizer(), MultinomialNB()).fit([row["text"] for row in rows], labels)


@pytest.mark.parametrize(
    ("subtask", "names"),
    [
        ("a-mono", ["human", "AI"]),
        ("a-mono", [False, True]),
        ("b", ["human", "chatGPT", "cohere", "davinci", "bloomz", "dolly"]),
        ("b", [0, 1, 2, 4, 4, 5]),
    ],
)
def test_predict_proba_is_read_through_the_classifiers_classes(subtask, names):
    rows = read_jsonl(TRACKS[subtask].find_data_file(SAMPLE, "train"))
    pipeline = fit_pipeline(rows, [names[row["label"]] for row in rows])
    texts = [row["text"] for row in rows]
    predictions = api.train(pipeline.predict_proba, subtask).predict(texts)
    assert [names[row["label"]] for row in predictions] == pipeline.predict(texts).tolist()


@pytest.mark.parametrize("names", [["KI", "Mensch"], [1, 2], [-1, 1]])
def test_classes_that_are_not_the_tracks_labels_are_rejected(names):
    pipeline = fit_pipeline([{"text": "one"}, {"text": "two"}], names)
    with pytest.raises(InputError, match="the classes_ of the function predict_proba"):
        api.train(pipeline.predict_proba, "a-mono").predict(["one"])
