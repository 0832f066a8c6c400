"""Ensembles of presets, and of prediction files."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import baselines as api
from scorer.tracks.definitions import TRACKS
from tests.support import (
    RESEARCH_DATA,
    SAMPLE,
    baselines,
    needs_real_data,
    read_jsonl,
    run_expecting_error,
    write_jsonl,
    write_labels,
)


def run_ensemble(*arguments):
    return [json.loads(line)["label"] for line in baselines("ensemble", *arguments).stdout.splitlines()]


def test_ensemble_votes_and_averages():
    write_labels("1.jsonl", [1, 0], score=[0.99, 0.1])
    write_labels("2.jsonl", [1, 0], id=[1, 0], probs=[[0.4, 0.6], [0.6, 0.4]])
    shutil.copy("2.jsonl", "3.jsonl")
    files = ["1.jsonl", "2.jsonl", "3.jsonl", "--subtask", "a-mono"]
    assert run_ensemble(*files) == [0, 1]
    assert run_ensemble(*files, "--method", "mean") == [1, 0]
    dev = [part for name in files[:3] for part in ("--dev", name)]
    assert run_ensemble(*files, *dev, "--gold", write_labels("gold.jsonl", [1, 0])) == [1, 0]
    assert "1 id missing" in run_expecting_error(baselines, "ensemble", *files, write_labels("4.jsonl", [0]))


def test_ensemble_of_boundaries():
    files = [write_labels(f"{value}.jsonl", [value]) for value in (10, 20, 90)]
    assert run_ensemble(*files, "--subtask", "c") == [20]
    assert run_ensemble(*files, "--subtask", "c", "--method", "mean") == [40]
    assert run_ensemble(*files[:2], "--subtask", "c", "--method", "mean", "--weight", 4, "--weight", 1) == [12]


@pytest.mark.parametrize("second", [{"probs": 0.9}, {"probs": "0.9"}, {"probs": [0.9]}, {"label": None, "score": 0.9}])
def test_one_number_is_the_machines_probability(second):
    files = [
        write_jsonl(f"{number}.jsonl", [{"id": 0, "label": 1} | row])
        for number, row in enumerate([{"probs": 0.2}, second])
    ]
    row = json.loads(baselines("ensemble", *files, "--subtask", "a", "--method", "mean").stdout)
    assert (row["label"], row["score"]) == (1, pytest.approx(0.55))


@pytest.mark.parametrize(
    "row", [{}, {"score": 3.5}, {"probs": [0.9, 0.9]}, {"probs": ["a", "b"]}, {"probs": [1, 0, 0]}]
)
def test_mean_rejects_invalid_probabilities(row):
    invalid = write_jsonl("bad.jsonl", [{"id": 0, "label": 1, "probs": [0, 1]}, {"id": "x", "label": 1} | row])
    assert 'id "x"' in run_expecting_error(baselines, "ensemble", invalid, "--subtask", "a", "--method", "mean")


@needs_real_data
def test_another_tools_probabilities():
    files = [RESEARCH_DATA / "cases" / "other-tools" / f"one_prob_{number}.jsonl" for number in (1, 2)]
    baselines("ensemble", *files, "--method", "mean", "--subtask", "a-mono", "--out", "e.jsonl")
    expected = np.mean([[row["probs"] for row in read_jsonl(file)] for file in files], axis=0)
    assert [row["score"] for row in read_jsonl("e.jsonl")] == pytest.approx(expected)


def test_ensemble_replaces_only_predictions():
    files = [write_labels("1.jsonl", [1]), write_labels("2.jsonl", [1]), "--subtask", "a"]
    Path("notes.txt").write_text("mine")
    assert "--force" in run_expecting_error(baselines, "ensemble", *files, "--out", "notes.txt")
    assert "also an input" in run_expecting_error(baselines, "ensemble", *files, "--out", "2.jsonl", "--force")


@pytest.mark.parametrize("method", ["vote", "mean"])
@pytest.mark.parametrize(
    ("subtask", "members"), [("b", ["ngram", "majority", "shapes"]), ("c", ["tfidf-linear", "majority", "ppmi-linear"])]
)
def test_an_ensemble_agrees_with_the_ensemble_of_its_members_files(subtask, members, method):
    rows, dev = (TRACKS[subtask].find_data_file(SAMPLE, split) for split in ("train", "dev"))
    model = api.train("masontigers", subtask, rows, dev, "model", {"members": members, "method": method})
    files = [f"{number}.jsonl" for number in range(3)]
    for number, file in enumerate(files):
        baselines("predict", f"model/state/{number}", dev, "--out", file)
    dev_options = [part for file in files for part in ("--dev", file)]
    expected = run_ensemble(*files, *dev_options, "--gold", dev, "--subtask", subtask, "--method", method)
    assert [row["label"] for row in model.predict([row["text"] for row in read_jsonl(dev)])] == expected


def test_clean_and_seed_are_passed_to_members():
    def get_member_settings(**settings):
        names = ["tfidf-linear", "ppmi-linear", "ppmi-linear"]
        model = api.train("masontigers", "c", SAMPLE / "subtaskC_dev.jsonl", settings={"members": names} | settings)
        return [(member.detector.clean, member.detector.seed) for member in model.detector.models]

    assert get_member_settings(seed=3) == [("all", 3), ("all", 4), ("all", 5)]
    assert get_member_settings(**{"clean": "none", "ppmi_linear.seed": 7}) == [("none", 0), ("none", 7), ("none", 8)]
