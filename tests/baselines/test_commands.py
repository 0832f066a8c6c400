"""The commands of `baselines`, on detectors that need no neural network."""

import json
import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pytest

import baselines as api
from scorer.io.records import read_table, write_rows
from tests.support import (
    RESEARCH_DATA,
    SAMPLE,
    baselines,
    build_set_options,
    needs_real_data,
    read_jsonl,
    run_as_json,
    run_expecting_error,
    write_jsonl,
    write_labels,
)

TRAIN, DEV = SAMPLE / "subtaskB_train.jsonl", SAMPLE / "subtaskB_dev.jsonl"


def run_train(name="ngram", rows=TRAIN, *options, subtask="b", status=0):
    return baselines("train", name, "--subtask", subtask, "--train", rows, "--out", "model", *options, status=status)


def test_majority_gives_the_median_boundary_within_the_text():
    run_train("majority", write_labels("c.jsonl", [1, 3, 8], text=["a " * 9] * 3), subtask="c")
    assert [row["label"] for row in api.load("model").predict(["a b c d e", "a b"])] == [3, 2]


def test_predict_takes_plain_text_files_and_keeps_ids():
    run_train()
    Path("essay.txt").write_text("Yes, the old oven failed twice. Answer: the iron pan needs more care.")
    row = json.loads(baselines("predict", "model", "essay.txt").stdout)
    assert (row["id"], row["label"]) == ("essay.txt", 4)
    baselines("predict", "model", write_jsonl("in.txt", [{"id": "7", "text": ""}]), "--out", "out.jsonl")
    assert read_jsonl("out.jsonl")[0]["id"] == "7"


def test_predict_replaces_only_predictions():
    run_train()
    Path("essays").mkdir()
    Path("essays/one.txt").write_text("An essay.")
    for texts, out in [("essays", "essays/one.txt"), ("essays", "model/model.json"), (shutil.copy(DEV, "in"), "in")]:
        assert "also an input" in run_expecting_error(baselines, "predict", "model", texts, "--out", out, "--force")
    for name in (shutil.copy(TRAIN, "other.jsonl"), write_labels("gold.jsonl", [0, 1])):
        before = Path(name).read_bytes()
        assert "--force" in run_expecting_error(baselines, "predict", "model", DEV, "--out", name)
        assert Path(name).read_bytes() == before
    baselines("predict", "model", DEV, "--out", "other.jsonl", "--force")
    baselines("predict", "model", "essays", "--out", "other.jsonl")
    assert len(read_jsonl("other.jsonl")) == 1


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "parquet"])
def test_predict_reads_and_writes_table_formats(suffix):
    rows = read_jsonl(SAMPLE / "subtaskA_train_monolingual.jsonl")
    rows[-1]["text"] += " w\u200bord"  # Only its prediction has the field "disguised".
    run_train("ngram", write_jsonl("rows.jsonl", rows), subtask="a-mono")
    baselines("predict", "model", "rows.jsonl", "--out", "expected.jsonl")
    table = Path(f"rows.{suffix}")
    write_rows(table, [{"id": row["id"], "Essay": row["text"], "by": ["me", "gpt"][row["label"]]} for row in rows])
    run_train("ngram", table, "--column", "text=essay", "--column", "label=by", "--human", "me", subtask="a-mono")
    for _ in range(2):
        baselines("predict", "model", table, "--column", "text=essay", "--out", f"out.{suffix}")
    actual = read_table(f"out.{suffix}", ["label", "score"], ["disguised"])
    assert actual["score"] == pytest.approx([row["score"] for row in read_jsonl("expected.jsonl")])
    assert int(actual["disguised"][-1]) == 1
    averaged = baselines("ensemble", f"out.{suffix}", "expected.jsonl", "--subtask", "a", "--method", "mean").stdout
    assert [json.loads(line)["score"] for line in averaged.splitlines()] == pytest.approx(actual["score"])


def test_predict_memory_is_independent_of_file_size():
    run_train("majority")

    def measure_peak_memory(rows):
        write_jsonl("texts.jsonl", [{"id": number, "text": "word " * 10_000} for number in range(rows)])
        tracemalloc.start()
        try:
            baselines("predict", "model", "texts.jsonl", "--out", "out.jsonl")
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert measure_peak_memory(1200) < 1.3 * measure_peak_memory(400)
    assert [row["id"] for row in read_jsonl("out.jsonl")] == list(range(400))


def test_an_error_on_the_last_line_stops_predict_before_any_output():
    run_train()
    texts = write_jsonl("texts.jsonl", [*read_jsonl(DEV), {"id": "last", "text": 7}])
    assert "line 49" in run_expecting_error(baselines, "predict", "model", texts)


def test_repeated_train_and_dev_options_take_all_the_files():
    rows = read_jsonl(TRAIN)
    parts = write_jsonl("first.jsonl", rows[:50]), write_jsonl("second.jsonl", rows[50:])
    run_train(
        "masontigers", parts[0], "--train", parts[1], "--dev", DEV, "--dev", parts[0], "--set", 'members=["ngram"]'
    )
    record = api.load("model").record
    assert record["train"] == api.train("ngram", "b", TRAIN).record["train"] and record["dev"]["rows"] == 48 + 50
    assert api.train("ngram", "b", ["first.jsonl", "second.jsonl"]).record["train"] == record["train"]


def test_a_class_missing_from_training_is_never_predicted():
    run_train("ngram", write_jsonl("some.jsonl", [row for row in read_jsonl(TRAIN) if row["label"] in (0, 4)]))
    rows = api.load("model").predict([row["text"] for row in read_jsonl(DEV)])
    assert {row["label"] for row in rows} == {0, 4} and all(row["probs"][2] == 0 for row in rows)


@pytest.mark.parametrize(
    ("rows", "options", "status", "message"),
    [
        ([{"text": None, "label": 0}, {"text": "a", "label": 9}], [], 1, "line 2: 9"),
        ([{"text": "a", "label": 1}] * 3, [], 1, "at least two classes"),
        ([], build_set_options(colour="red"), 2, "max_features"),
        ([], build_set_options(C="inf"), 2, "setting C=inf"),
    ],
)
def test_bad_training_input(rows, options, status, message):
    assert message in run_train("ngram", write_jsonl("rows.jsonl", rows), *options, status=status).stderr
    assert not Path("model").exists()


def test_a_preset_rejects_a_track_that_it_does_not_support():
    assert "not for track c" in run_train("ngram", subtask="c", status=2).stderr


def test_a_missing_neural_extra_is_one_line():
    code = "import sys; sys.modules['torch'] = None; from baselines.cli import main; main()"
    arguments = ["train", "roberta", "--subtask", "b", "--train", TRAIN, "--out", "model"]
    (line,) = subprocess.run(
        [sys.executable, "-c", code, *arguments], capture_output=True, text=True
    ).stderr.splitlines()
    assert 'pip install ".[neural]"' in line


def test_gptzero_retries_and_caches_responses(server, monkeypatch):
    def answer(path, body):
        human = 0.2 if "Overall" in body["document"] else 0.9
        return (
            (429, {})
            if len(server.requests) == 1
            else (200, {"documents": [{"class_probabilities": {"human": human}}]})
        )

    server.answer = answer
    monkeypatch.setenv("GPTZERO_URL", server.url)
    baselines("train", "gptzero", "--subtask", "a-mono", "--out", "model")
    texts = write_labels("texts.jsonl", [1, 0], text=["Overall, yes.", "lol"])
    assert "GPTZERO_API_KEY" in run_expecting_error(baselines, "predict", "model", texts)
    monkeypatch.setenv("GPTZERO_API_KEY", "secret")
    for _ in range(2):
        baselines("predict", "model", texts, "--out", "out.jsonl")
        assert [row["label"] for row in read_jsonl("out.jsonl")] == [1, 0]
    assert [headers["x-api-key"] for _, headers, _ in server.requests] == ["secret"] * 3


@needs_real_data
def test_another_tools_csv():
    run_train("ngram", RESEARCH_DATA / "cases" / "other-tools" / "train.csv", subtask="a-mono")
    assert api.load("model").record["train"]["rows"] == 2


@needs_real_data
def test_ngram_on_real_texts():
    result = run_as_json(baselines, "run", "ngram", "--subtask", "b", "--data", RESEARCH_DATA / "data" / "practice")
    assert result["metrics"]["accuracy"] >= 0.835


def test_run_mentions_a_competition_only_if_one_exists():
    command = "run", "majority", "--subtask", "b", "--data", SAMPLE
    assert "competition" not in baselines(*command).stderr
    Path("competition.toml").write_text('tracks = ["c"]\n')
    assert "will not rank the submission" in baselines(*command).stderr
