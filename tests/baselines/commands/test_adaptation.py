"""`baselines run --adapt`: self-training on the unlabelled texts of the split."""

import random
from pathlib import Path

import pytest

from tests.support import SAMPLE, baselines, read_jsonl, run_as_json, run_expecting_error, write_jsonl


def generate_rows(count, *, is_target):
    """Class k has the word `source{k}`. In the target domain, 40% of the texts have it, and all have `target{k}`."""
    rng = random.Random(count)
    for index in range(count):
        label = index % 6
        words = rng.choices(["oak", "elm", "ash", "fir", "yew"], k=6)
        words += [f"source{label}"] * (not is_target or rng.random() < 0.4) + [f"target{label}"] * is_target
        yield {"id": index, "text": " ".join(words), "label": label}


def test_adaptation_learns_the_target_domain_without_its_labels():
    write_jsonl("data/subtaskB_train.jsonl", generate_rows(120, is_target=False))
    target_rows = list(generate_rows(180, is_target=True))
    write_jsonl("data/subtaskB_dev.jsonl", target_rows)
    arguments = ["run", "ngram", "--subtask", "b", "--data", "data"]
    assert run_as_json(baselines, *arguments, "--adapt")["metrics"]["accuracy"] > 0.95
    (predictions_path,) = Path("runs").glob("*.jsonl")
    expected = read_jsonl(predictions_path)

    predictions_path.unlink()
    write_jsonl("data/subtaskB_dev.jsonl", [row | {"label": 0} for row in target_rows])
    baselines(*arguments, "--adapt")
    assert read_jsonl(predictions_path) == expected

    write_jsonl("data/subtaskB_dev.jsonl", target_rows)
    assert run_as_json(baselines, *arguments)["metrics"]["accuracy"] < 0.65


@pytest.mark.parametrize(("preset", "subtask"), [("ngram", "a-mono"), ("majority", "c")])
def test_adaptation_rejects_other_tracks(preset, subtask):
    arguments = ["run", preset, "--subtask", subtask, "--data", SAMPLE, "--adapt"]
    assert "--adapt needs more than two classes" in run_expecting_error(baselines, *arguments, status=2)
