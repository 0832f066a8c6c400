"""`--report-to`. TensorBoard's event files are read back."""

import sys
from pathlib import Path

import pytest

from baselines import load, train
from scorer.errors import InputError, UsageError
from tests.baselines.engine.helpers import DEV, ROWS, TRAIN
from tests.support import SAMPLE, baselines, build_set_options, run_expecting_error

event_accumulator = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")


def read_scalars(directory):
    events = event_accumulator.EventAccumulator(str(directory)).Reload()
    return {tag: {event.step: event.value for event in events.Scalars(tag)} for tag in events.Tags()["scalars"]}


def test_tensorboard_receives_loss_learning_rate_validation_metric_and_throughput(get_tiny_model):
    options = ["--model", get_tiny_model("roberta"), "--epochs", 2, *build_set_options(max_length=16)]
    options += ["--train", TRAIN, "--dev", DEV, "--out", "model", "--report-to", "tensorboard"]
    result = baselines("train", "roberta", "--subtask", "a-mono", *options)
    assert "tensorboard --logdir runs/tensorboard" in result.stderr
    scalars = read_scalars("runs/tensorboard/model/roberta-training")
    history = load("model").record["curves"]
    expected_metric = {entry["step"]: entry["validation"] for entry in history if "validation" in entry}
    assert scalars.pop("validation/accuracy") == pytest.approx(expected_metric) and list(expected_metric) == [8, 16]
    assert scalars.pop("train/learning_rate") == pytest.approx({step: 2e-5 * (17 - step) / 16 for step in (8, 10, 16)})
    expected_loss = next(entry["loss"] for entry in history if entry["step"] == 16 and "loss" in entry)
    assert scalars.pop("train/loss")[16] == pytest.approx(expected_loss)
    assert scalars["train/tokens_per_second"][16] == pytest.approx(14 * scalars["train/examples_per_second"][16])


def test_run_logs_each_seed_separately(get_tiny_model):
    options = ["--model", get_tiny_model("roberta"), "--epochs", 1, *build_set_options(max_length=8, batch_size=64)]
    options += ["--data", SAMPLE, "--seeds", 2, "--report-to", "tensorboard"]
    baselines("run", "roberta", "--subtask", "a-mono", *options)
    first, second = (read_scalars(path)["train/loss"] for path in Path("runs/tensorboard").glob("*seed-?/*"))
    assert first.keys() == second.keys() == {2} and first != second


def test_nothing_is_logged_by_default(get_tiny_model):
    train("roberta", "a-mono", ROWS[:16], settings={"model": get_tiny_model("roberta"), "epochs": 1, "max_length": 8})
    assert not list(Path().iterdir())


def test_tracker_is_rejected_for_a_detector_without_a_training_loop():
    arguments = ["ngram", "--subtask", "a-mono", "--train", TRAIN, "--out", "model", "--report-to", "tensorboard"]
    assert "--report-to would log nothing" in run_expecting_error(baselines, "train", *arguments, status=2)


def test_unknown_or_missing_tracker_is_rejected_before_training(monkeypatch):
    with pytest.raises(UsageError, match="must be one of tensorboard, wandb, mlflow, got 'comet'"):
        train("roberta", "a-mono", ROWS, report_to="comet")
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(InputError, match="pip install wandb"):
        train("roberta", "a-mono", ROWS, report_to="wandb")
