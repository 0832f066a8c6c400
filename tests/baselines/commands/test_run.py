"""`baselines run`."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import baselines as api
from baselines.model.presets import load_presets
from scorer import score
from scorer.io.records import write_rows
from tests.support import (
    SAMPLE,
    baselines,
    build_set_options,
    read_jsonl,
    run_as_json,
    run_expecting_error,
    write_jsonl,
)

TRAIN, DEV = SAMPLE / "subtaskB_train.jsonl", SAMPLE / "subtaskB_dev.jsonl"


def test_run_trains_submits_and_scores():
    result = run_as_json(baselines, "run", "ngram", "--subtask", "b", "--data", SAMPLE)
    assert result["metrics"]["accuracy"] > 0.6
    assert len(read_jsonl("submissions/baselines/ngram-1/subtask_b.jsonl")) == 48
    again = baselines("run", "ngram", "--subtask", "b", "--data", SAMPLE, "--split", "test")
    assert "already in" in again.stderr
    assert json.loads(Path("submissions/baselines/ngram-2/entry.json").read_text())["split"] == "test"
    assert "Training" in baselines("run", "ngram", "--subtask", "b", "--data", SAMPLE, *build_set_options(C=9)).stderr


@pytest.mark.parametrize("label", [{}, {"label": -1}])
def test_run_submits_an_unlabelled_test_file_without_scoring(label):
    write_jsonl("data/subtaskB_train.jsonl", read_jsonl(TRAIN))
    write_jsonl("data/subtaskB.jsonl", [{"id": row["id"], "text": row["text"]} | label for row in read_jsonl(DEV)])
    result = baselines("run", "majority", "--subtask", "b", "--data", "data", "--split", "test")
    assert result.stdout == "" and "not scored" in result.stderr
    assert Path("submissions/baselines/majority-1/subtask_b.jsonl").exists()


def test_run_reads_tables_with_columns_of_other_names():
    expected = run_as_json(baselines, "run", "ngram", "--subtask", "b", "--data", SAMPLE)["metrics"]
    for rows, name in [(TRAIN, "subtaskB_train.csv"), (DEV, "subtaskB_dev.parquet")]:
        write_rows(Path("data", name), [{"essay": row["text"], "by": row["label"]} for row in read_jsonl(rows)])
    columns = ["--column", "text=essay", "--column", "label=by"]
    assert run_as_json(baselines, "run", "ngram", "--subtask", "b", "--data", "data", *columns)["metrics"] == expected


def test_an_ensemble_is_trained_again_once_a_members_preset_changes(monkeypatch):
    arguments = ["run", "masontigers", "--subtask", "b", "--data", SAMPLE, *build_set_options(members='["ngram"]')]
    before = run_as_json(baselines, *arguments)["metrics"]["accuracy"]
    assert "already in" in baselines(*arguments).stderr
    monkeypatch.setitem(load_presets(), "ngram", replace(load_presets()["majority"], name="ngram"))
    assert run_as_json(baselines, *arguments)["metrics"]["accuracy"] < 0.3 < before


def test_run_rejects_an_invalid_team_name_before_training():
    stderr = run_expecting_error(baselines, "run", "ngram", "--subtask", "b", "--data", SAMPLE, "--team", "../owls")
    assert '"../owls"' in stderr and "64 letters" in stderr
    assert "Training" not in stderr and not Path("runs").exists()


def test_run_sets_pretrain_file_to_the_training_file_of_subtask_a(write_user_modules):
    write_user_modules(
        mine="""
        from baselines.detectors.majority import MajorityBaseline

        class Splicing(MajorityBaseline):
            pretrain_file: str = ""
            uses_pretrain_file = True

            def fit(self, rows, dev):
                print(self.pretrain_file or "none", file=open("given", "w"), end="", flush=True)
                super().fit(rows, dev)
        """
    )
    arguments = ["run", "mine:Splicing", "--subtask", "c", "--data", SAMPLE]
    assert "Also learning from" in baselines(*arguments).stderr
    assert Path(Path("given").read_text()) == SAMPLE / "subtaskA_train_monolingual.jsonl"
    baselines(*arguments, *build_set_options(pretrain_file=""))
    assert Path("given").read_text() == "none"


def test_run_reads_files_that_are_named_for_their_splits():
    expected = run_as_json(baselines, "run", "ngram", "--subtask", "b", "--data", SAMPLE)["metrics"]
    write_rows(Path("data/Train.csv.gz"), read_jsonl(TRAIN))
    write_rows(Path("data/validation-00000-of-00001.parquet"), read_jsonl(DEV))
    arguments = ["run", "ngram", "--subtask", "b", "--data", "data"]
    assert run_as_json(baselines, *arguments)["metrics"] == expected
    assert "has no test file" in run_expecting_error(baselines, *arguments, "--split", "test")
    write_jsonl("data/dev.jsonl", read_jsonl(DEV))
    assert "two dev files" in run_expecting_error(baselines, *arguments)


SEEDED_DETECTOR = """
import numpy as np
from baselines import Detector

class Random(Detector):
    def fit(self, rows, dev):
        pass

    def predict(self, texts):
        return [np.random.default_rng([self.seed, len(text)]).dirichlet(np.ones(6)) for text in texts]
"""


def test_run_keeps_each_seed_and_submits_their_mean_once(write_user_modules):
    write_user_modules(mine=SEEDED_DETECTOR)
    arguments = ["run", "mine:Random", "--subtask", "b", "--data", SAMPLE, "--seed", 5, "--seeds", 3]
    result = run_as_json(baselines, *arguments)
    directories = sorted(Path("runs").glob("*/seed-*"))
    assert [path.name for path in directories] == ["seed-5", "seed-6", "seed-7"]
    assert [api.load(path, "mine:Random").detector.seed for path in directories] == [5, 6, 7]
    paths = [directory / "predictions.dev.jsonl" for directory in directories]
    mean = np.mean([[row["probs"] for row in read_jsonl(path)] for path in paths], axis=0)
    (submission,) = Path("submissions/baselines").glob("*/subtask_b.jsonl")
    assert [row["label"] for row in read_jsonl(submission)] == mean.argmax(axis=1).tolist()
    values = [score(path, DEV, "b").value for path in paths]
    assert list(result["seeds"]["values"].values()) == values and len(set(values)) > 1
    assert (result["seeds"]["mean"], result["seeds"]["std"]) == pytest.approx((np.mean(values), np.std(values, ddof=1)))
    assert "standard deviation" in baselines(*arguments).stdout


def test_run_averages_the_seeds_boundaries():
    result = run_as_json(baselines, "run", "majority", "--subtask", "c", "--data", SAMPLE, "--seeds", 2)
    assert result["seeds"]["mean"] == result["metrics"]["mae"] and result["seeds"]["std"] == 0


def test_train_saves_each_seed_and_reuses_only_finished_models_of_the_same_run():
    arguments = ["train", "ngram", "--subtask", "b", "--train", TRAIN, "--dev", DEV, "--out", "models"]
    assert "standard deviation" in baselines(*arguments, "--seeds", 2).stdout
    assert baselines(*arguments, "--seeds", 3).stderr.count("Training") == 1
    assert [api.load(f"models/seed-{seed}").detector.seed for seed in range(3)] == [0, 1, 2]
    assert "such as models/seed-0" in run_expecting_error(baselines, "predict", "models", DEV)
    assert "--force" in run_expecting_error(baselines, *arguments, "--seeds", 2, "--set", "C=9")
    assert baselines(*arguments, "--seeds", 2, "--set", "C=9", "--force").stderr.count("Training") == 2
    assert sorted(path.name for path in Path("models").iterdir()) == ["seed-0", "seed-1"]
    Path("models/notes.txt").write_text("mine")
    assert "--force" in run_expecting_error(baselines, *arguments, "--seeds", 2)


def test_forced_seeds_replace_a_single_model():
    arguments = ["train", "majority", "--subtask", "b", "--train", TRAIN, "--out", "models"]
    baselines(*arguments)
    baselines(*arguments, "--seeds", 1, "--force")
    assert [path.name for path in Path("models").iterdir()] == ["seed-0"]


def test_run_takes_the_track_from_the_only_official_file_names():
    write_jsonl("data/subtaskB_train.jsonl", read_jsonl(TRAIN))
    write_jsonl("data/subtaskB_dev.jsonl", read_jsonl(DEV))
    assert run_as_json(baselines, "run", "majority", "--data", "data")["track"] == "b"
    assert "a-mono, a-multi, b, c" in run_expecting_error(baselines, "run", "majority", "--data", SAMPLE, status=2)
    assert "must be a directory" in run_expecting_error(baselines, "run", "majority", "--data", TRAIN)
