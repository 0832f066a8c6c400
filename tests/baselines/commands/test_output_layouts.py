"""`--format` and `--fields`. Each file is read as its task's own checker or evaluator reads it."""

import io
import json
from pathlib import Path

import pandas as pd
import pytest

import baselines as api
from tests.support import SAMPLE, baselines, read_jsonl, run_expecting_error, scorer

DEV = SAMPLE / "subtaskA_dev_monolingual.jsonl"
READERS = {
    "semeval": ("jsonl", lambda file: pd.read_json(file, lines=True), {"id": "id", "label": "label"}),
    "coling": ("jsonl", lambda file: pd.read_json(file, lines=True), {"id": "id", "label": "label"}),
    "task13": ("csv", pd.read_csv, {"ID": "id", "label": "label"}),
    "raid": ("json", lambda file: pd.DataFrame.from_records(json.load(file)), {"id": "id", "score": "score"}),
    "pan": ("jsonl", lambda file: pd.DataFrame(map(json.loads, file)), {"id": "id", "label": "score"}),
}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    directory = tmp_path_factory.mktemp("models")
    api.train("ngram", "a-mono", SAMPLE / "subtaskA_train_monolingual.jsonl", out=directory / "a")
    api.train("majority", "b", SAMPLE / "subtaskB_train.jsonl", out=directory / "b")
    baselines("predict", directory / "a", DEV, "--out", directory / "all.jsonl")
    return directory


@pytest.mark.parametrize("task", READERS)
@pytest.mark.parametrize("command", ["predict", "ensemble"])
def test_a_tasks_format_has_exactly_its_columns(task, command, models):
    suffix, read_frame, fields = READERS[task]
    all_fields = models / "all.jsonl"
    inputs = [models / "a", DEV] if command == "predict" else [all_fields, "--subtask", "a", "--method", "mean"]
    for _ in range(2):  # An earlier output is replaced without --force.
        baselines(command, *inputs, "--format", task, "--out", f"submission.{suffix}")
    stdout = baselines(command, *inputs, "--format", task).stdout
    expected = pd.DataFrame(
        {column: [row[field] for row in read_jsonl(all_fields)] for column, field in fields.items()}
    )
    for content in (Path(f"submission.{suffix}").read_text(), stdout):
        pd.testing.assert_frame_equal(read_frame(io.StringIO(content)), expected)


def test_the_semeval_format_is_a_valid_submission(models):
    baselines("predict", models / "a", DEV, "--format", "semeval", "--out", "subtask_a_monolingual.jsonl")
    assert "48" in scorer("validate", "subtask_a_monolingual.jsonl", "--against", DEV).stdout


def test_fields_are_written_in_the_given_order(models):
    baselines("predict", models / "a", DEV, "--fields", "verdict, id,disguised", "--out", "out.json")
    expected = [{"verdict": row["verdict"], "id": row["id"]} for row in read_jsonl(models / "all.jsonl")]
    assert json.dumps(json.loads(Path("out.json").read_text())) == json.dumps(expected)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("a", ["--format", "task13"], "--format task13 needs a .csv file"),
        ("a", ["--format", "raid"], "--format raid needs a .json file"),
        ("b", ["--format", "pan"], "is for two classes"),
        ("b", ["--fields", "id,verdict"], "needs the field verdict"),
        ("a", ["--fields", "id,lable"], '"lable", expected some of id, label'),
        ("a", ["--fields", "id", "--format", "pan"], "either --format or --fields"),
    ],
)
def test_a_layout_that_does_not_fit_is_rejected(model, options, message, models):
    stderr = run_expecting_error(baselines, "predict", models / model, DEV, *options, "--out", "out.jsonl", status=2)
    assert message in stderr and not Path("out.jsonl").exists()
