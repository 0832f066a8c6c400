"""Kills, full disks, closed pipes and races, in real processes."""

import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import (
    SAMPLE,
    baselines,
    build_set_options,
    read_jsonl,
    run_as_json,
    run_expecting_error,
    scorer,
    write_jsonl,
)

TRAIN, DEV = SAMPLE / "subtaskB_train.jsonl", SAMPLE / "subtaskB_dev.jsonl"
TRAINING = ["train", "ngram", "--subtask", "b", "--train", TRAIN, "--out", "model"]
WRITERS = {
    "train": ["baselines", *TRAINING, "--set", "C=9"],
    "predict": ["baselines", "predict", "model", TRAIN, "--out", "subtask_b.jsonl"],
    "submit": ["scorer", "submit", "subtask_b.jsonl", "--team", "owls"],
    "leaderboard": ["scorer", "leaderboard", "--gold", SAMPLE, "--out", "site"],
    "report": ["scorer", "report", "subtask_b.jsonl", DEV, "--out", "report.html"],
}


def run_with_file_size_limit(size, package, *arguments, killed=False):
    """Past this size a write fails, as on a full disk, or the system kills the writer in the middle of it."""
    handler = "SIG_DFL" if killed else "SIG_IGN"
    code = f"import signal; signal.signal(signal.SIGXFSZ, signal.{handler}); from {package}.cli import main; main()"

    def set_limits():
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    command = [sys.executable, "-B", "-c", code, *map(str, arguments)]
    return subprocess.run(command, preexec_fn=set_limits, capture_output=True, text=True)


def snapshot_files(hidden=True):
    files = [path for path in Path().rglob("*") if path.is_file()]
    return {path: path.read_bytes() for path in files if hidden or not any(part[0] == "." for part in path.parts)}


@pytest.fixture
def earlier_results():
    baselines(*TRAINING)
    baselines("predict", "model", DEV, "--out", "subtask_b.jsonl")
    for name in ("submit", "leaderboard", "report"):
        scorer(*WRITERS[name][1:])


@pytest.mark.parametrize("name", WRITERS)
def test_a_full_disk_or_a_kill_preserves_existing_files(name, earlier_results):
    before = snapshot_files()
    full = run_with_file_size_limit(200, *WRITERS[name])
    assert full.returncode == 1 and "File too large" in full.stderr.splitlines()[-1] and "Traceback" not in full.stderr
    assert snapshot_files() == before

    assert run_with_file_size_limit(200, *WRITERS[name], killed=True).returncode == -signal.SIGXFSZ
    assert snapshot_files(hidden=False) == before
    leaderboard = run_as_json(scorer, "leaderboard", "--gold", SAMPLE)
    assert not leaderboard["invalid"] and [
        len(row["history"]) for board in leaderboard["boards"] for row in board["standings"]
    ] == [1]
    scorer("validate", "submissions")


@pytest.mark.parametrize("settings", [{"epochs": 1}, {"checkpoint_minutes": 0}])
def test_a_full_disk_under_neural_training_is_one_line(get_tiny_model, settings):
    arguments = [
        "train",
        "roberta",
        "--subtask",
        "b",
        "--train",
        DEV,
        "--model",
        get_tiny_model("roberta"),
        "--out",
        "model",
    ]
    full = run_with_file_size_limit(50_000, "baselines", *arguments, *build_set_options(**settings))
    assert full.returncode == 1 and "Traceback" not in full.stderr and "disk space" in full.stderr
    assert not Path("model").exists()


def test_an_ensemble_keeps_the_members_that_it_finished(get_tiny_model):
    arguments = ["train", "masontigers", "--subtask", "b", "--train", TRAIN, "--out", "model"]
    arguments += build_set_options(members='["ngram", "gltr-lr"]', model=get_tiny_model("gpt2"))
    Path(os.environ["BASELINES_CACHE"]).write_text("in the way of the second member")
    assert "Training ngram" in run_expecting_error(baselines, *arguments)
    Path(os.environ["BASELINES_CACHE"]).unlink()
    stderr = baselines(*arguments).stderr
    assert "Training ngram" not in stderr and "Training gltr-lr" in stderr
    assert not Path("model.checkpoints").exists()
    baselines("predict", "model", DEV)


def test_a_detector_rejects_a_replaced_pretrained_model(get_tiny_model):
    shutil.copytree(get_tiny_model("gpt2"), "reader")
    baselines("train", "gltr-lr", "--subtask", "b", "--train", DEV, "--model", "reader", "--out", "model")
    expected = baselines("predict", "model", DEV).stdout
    shutil.copytree(get_tiny_model("gpt2"), "reader", dirs_exist_ok=True, copy_function=shutil.copy)
    assert baselines("predict", "model", DEV).stdout == expected
    shutil.copytree(get_tiny_model("distilgpt2"), "reader", dirs_exist_ok=True)
    assert "not the one that this detector was trained on" in run_expecting_error(baselines, "predict", "model", DEV)


def test_a_detector_keeps_its_revision_after_a_hub_update(get_tiny_model, tmp_path):
    repository = tmp_path / "hub" / "models--some--reader"
    environment = os.environ | {"HF_HUB_CACHE": str(repository.parent), "HF_HUB_OFFLINE": "1"}

    def publish(commit, model):
        shutil.copytree(get_tiny_model(model), repository / "snapshots" / commit)
        (repository / "refs").mkdir(exist_ok=True)
        (repository / "refs" / "main").write_text(commit)

    def run(*arguments):
        command = [sys.executable, "-m", "baselines", *arguments]
        return subprocess.run(command, env=environment, check=True, capture_output=True).stdout

    publish("a" * 40, "gpt2")
    run("run", "gltr-lr", "--subtask", "b", "--data", SAMPLE, "--model", "some/reader")
    publish("b" * 40, "distilgpt2")
    run("predict", next(Path("runs").glob("*/")), DEV, "--out", "later.jsonl")
    for before, after in zip(read_jsonl(next(Path("runs").glob("*.jsonl"))), read_jsonl("later.jsonl"), strict=True):
        assert after["probs"] == pytest.approx(before["probs"], abs=1e-4)


@pytest.mark.parametrize(
    "arguments",
    [
        ["scorer", "score", DEV, DEV],
        ["scorer", "leaderboard", "--gold", SAMPLE],
        ["baselines", "predict", "model", DEV],
    ],
)
def test_output_that_cannot_be_written(arguments, earlier_results):
    command = [sys.executable, "-m", *map(str, arguments)]
    reader, writer = os.pipe()
    os.close(reader)
    closed = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert (closed.returncode, closed.stderr) == (1, "")
    with open("/dev/full", "w") as device:
        full = subprocess.run(command, stdout=device, stderr=subprocess.PIPE, text=True)
    assert (full.returncode, full.stderr) == (1, "Error: No space left on device\n")


def test_concurrent_submits_get_separate_runs():
    files = [write_jsonl(f"{label}/subtask_b.jsonl", [{"id": 0, "label": label}]) for label in range(6)]
    processes = [subprocess.Popen([sys.executable, "-m", "scorer", "submit", file, "--team", "owls"]) for file in files]
    assert [process.wait() for process in processes] == [0] * 6
    assert sorted(read_jsonl(path)[0]["label"] for path in Path("submissions/owls").glob("*/*.jsonl")) == list(range(6))
