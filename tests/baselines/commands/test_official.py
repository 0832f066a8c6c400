"""The flags of the official baseline scripts, and of COLING 2025's."""

import json
import shutil
from pathlib import Path

import pytest

import baselines as api
from tests.support import SAMPLE, baselines, read_jsonl, run_expecting_error

C_DEV, C_TEST = SAMPLE / "subtaskC_dev.jsonl", SAMPLE / "subtaskC_test.jsonl"
C_FLAGS = ["--train_file", C_DEV, "--test_files", C_DEV, C_TEST, "--output_dir", "run"]


def snapshot_files(directory):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in Path(directory).rglob("*.*")}


def test_subtask_c_flags_set_the_settings_and_a_second_call_only_predicts(get_tiny_model):
    flags = [*C_FLAGS, "--dev_file", C_TEST, "--model_path", get_tiny_model("roberta"), "--do_predict", "True"]
    flags += ["--max_length", 32, "--num_train_epochs", "1.0", "--weight_decay=0.1", "--warmup_ratio", 0.2]
    flags += ["--per_device_train_batch_size", 8, "--gradient_accumulation_steps", 3, "--logging_steps", 10]
    assert "ignoring --logging_steps," in baselines(*flags, "--do_train", "True").stderr
    settings = json.loads(Path("run/model/model.json").read_text())["settings"]
    expected = {"max_length": 32, "epochs": 1, "weight_decay": 0.1, "warmup": 0.2, "batch_size": 24}
    assert {name: settings[name] for name in expected} == expected

    model, predictions = snapshot_files("run/model"), read_jsonl("run/predictions/subtaskC_dev.jsonl")
    Path("run/predictions/subtaskC_test.jsonl").unlink()
    assert "MAE on" in baselines(*flags, "--do_train", "False", "--do_eval").stdout
    assert snapshot_files("run/model") == model and read_jsonl("run/predictions/subtaskC_dev.jsonl") == predictions
    assert len(read_jsonl("run/predictions/subtaskC_test.jsonl")) == 48


def test_each_step_can_be_skipped():
    assert "no model in run/model" in run_expecting_error(baselines, "majority", *C_FLAGS, "--do_train", "False")
    baselines("majority", *C_FLAGS, "--do_predict", "False")
    assert not Path("run/predictions").exists()
    model = snapshot_files("run/model")
    baselines("majority", "--test_files", C_TEST, "--output_dir", "run", "--do_predict")
    assert snapshot_files("run/model") == model and len(read_jsonl("run/predictions/subtaskC_test.jsonl")) == 48


def test_a_file_with_texts_is_not_replaced_by_predictions():
    Path("run/predictions").mkdir(parents=True)
    shutil.copy(C_DEV, "run/predictions")
    assert "--force" in run_expecting_error(baselines, "majority", *C_FLAGS) and not Path("run/model").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--max_length", 32], "no setting 'max_length'"),
        (["--bf16"], "no setting 'precision'"),
        (["--dev_file", C_DEV], "would ignore them"),
        (["--output_dir", "other"], "--output_dir is given twice"),
        (["--seed", 1, "--random_seed", 2], "--random_seed is given twice"),
    ],
)
def test_a_flag_that_would_be_ignored_is_rejected(flags, message):
    assert message in run_expecting_error(baselines, "majority", *C_FLAGS, *flags, status=2)


@pytest.mark.parametrize("repeated_flag", [[], ["--train_file"]])
def test_repeated_file_flags_take_all_the_files(repeated_flag):
    test_flags = "--test_files", C_DEV, "--test_files", C_TEST
    baselines("majority", "--train_file", C_DEV, *repeated_flag, C_TEST, *test_flags, "--output_dir", "run")
    assert api.load("run/model").record["train"]["rows"] == 96 and len(list(Path("run/predictions").iterdir())) == 2


def test_colings_flags_train_a_binary_model_on_the_dev_file(get_tiny_model):
    rows, dev = (SAMPLE / f"subtaskA_{split}_monolingual.jsonl" for split in ("test", "dev"))
    files = ["--train_file_path", rows, "--dev_file_path", dev, "--test_file_path", dev]
    baselines(*files, "--prediction_file_path", "p.jsonl", "--model", get_tiny_model("roberta"), "--random_seed", 5)
    model = api.load("p.model")
    assert (model.track.name, model.detector.seed, model.record["dev"]["rows"]) == ("a-mono", 5, 48)
    assert len(read_jsonl("p.jsonl")) == 48


def test_subtask_b_flags():
    files = ["-tr", SAMPLE / "subtaskB_train.jsonl", "-t", SAMPLE / "subtaskB_dev.jsonl", "-p", "p.jsonl"]
    baselines("ngram", *files, "-sb", "B", "--C", 3, "--balanced")
    detector = api.load("p.model").detector
    assert (detector.C, detector.balanced, len(read_jsonl("p.jsonl")[0]["probs"])) == (3, True, 6)
