import io
import zipfile
from pathlib import Path

import pandas as pd
import pytest

import scorer as api
from tests.support import SAMPLE, read_jsonl, run_expecting_error, scorer, write_jsonl, write_labels

JSON_LINES, CSV = b'{"id": 0, "label": 0}\n{"id": 1, "label": 1}\n', b"id,label\n0,0\n1,1\n"


def build_zip(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def test_directories_and_reference_ids(monkeypatch):
    write_labels("entries/a/subtask_b.jsonl", [0, 5])
    write_labels("entries/b/subtask_a_monolingual.jsonl", [0, 5])
    assert api.validate("entries/a") and not api.validate("entries")
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    output = scorer("validate", "entries", status=1).stdout
    assert "entries/a/subtask_b.jsonl: valid" in output
    assert "::error file=entries/b/subtask_a_monolingual.jsonl,line=2::not a label" in output
    test = write_jsonl("test.jsonl", [{"id": number, "text": ""} for number in range(3)])
    assert "1 id missing" in scorer("validate", "entries/a", "--against", test, status=1).stderr


@pytest.mark.parametrize("path", ["class.zip", "class"])
def test_every_file_gets_a_result(path):
    valid = {
        "ann/pred.jsonl": JSON_LINES,
        "bob/submission.csv": CSV,
        "cat/answers.txt": JSON_LINES,
        "dan/answers": CSV,
        "eve/upload.zip": build_zip({"pred.json": JSON_LINES, "__MACOSX/._pred.json": b"x"}),
    }
    invalid = {
        "fay/essay.pdf": b"%PDF-1.7",
        "gus/pred.jsonl": b"",
        "hal/subtask_b.jsonl": JSON_LINES.replace(b"1}", b"5}"),
        "ivy/empty.zip": build_zip({}),
        "joe/deep.zip": build_zip({"a.zip": build_zip({"b.zip": build_zip({"pred.jsonl": JSON_LINES})})}),
    }
    Path("class.zip").write_bytes(build_zip(valid | invalid | {"ann/README.md": b"Notes", "ann/.DS_Store": b"x"}))
    zipfile.ZipFile("class.zip").extractall("class")

    result = api.validate(path, subtask="a-mono")
    outcomes = {file_result.name.split("/")[1]: file_result.valid for file_result in result.verdicts}
    assert outcomes == {name.split("/")[0]: name in valid for name in valid | invalid}
    assert f"Skipped {path}/ann/README.md" in scorer("validate", path, "--subtask", "a-mono", status=1).stderr


def test_a_zip_may_hold_other_tracks_beside_the_one_asked_about():
    Path("run.zip").write_bytes(build_zip({"subtask_a_monolingual.jsonl": JSON_LINES, "subtask_c.jsonl": b"broken"}))
    assert "subtask_c.jsonl, which is for another track" in scorer("validate", "run.zip", "--subtask", "a").stderr
    assert not api.validate("run.zip")


def test_scores_that_run_against_the_labels_get_a_warning():
    assert "against" in scorer("validate", write_labels("pred.jsonl", [0, 1, 0, 1], score=[9, 1, 8, 2])).stderr


def test_a_path_with_nothing_to_check_is_not_valid():
    Path("empty").mkdir()
    assert "contains no prediction files" in run_expecting_error(scorer, "validate", "empty")
    assert "cannot read absent.csv" in run_expecting_error(scorer, "validate", "absent.csv")


def test_rows_in_memory():
    test = pd.DataFrame({"id": ["a", "b"], "text": ["x", "y"]})
    valid, short = pd.DataFrame({"id": ["b", "a"], "guess": [0, 1]}), [{"id": "a", "guess": 0}]
    result = api.validate(valid, short, subtask="a-mono", against=test, columns={"label": "guess"})
    assert list(result.to_frame()["valid"]) == [True, False]
    assert "valid for track a-mono, 2 rows" in repr(result) and "1 id missing" in repr(result)
    assert api.validate([0, 1], against=test) and not api.validate([0, 1, 1], against=test) and not api.validate(7)
    with pytest.raises(api.InputError):
        api.validate([0, 1], against=7)


def test_invalid_metadata_is_reported_and_temporary_directories_are_not():
    write_labels("entries/owls/run-1/subtask_a_monolingual.jsonl", [0, 1])
    write_jsonl("entries/owls/.draft/entry.json", ["cut"])
    scorer("validate", "entries")
    write_jsonl("entries/owls/run-1/entry.json", [{"description": 3}])
    assert "entry.json: Expected `str`" in scorer("validate", "entries", status=1).stderr


def test_stored_submissions_follow_the_competition_rules():
    scorer("init", "--gold", SAMPLE)
    rows = [{"id": row["id"], "label": 0} for row in read_jsonl("data/subtaskB_dev.jsonl")]
    write_jsonl("submissions/owls/run-1/subtask_b.jsonl", rows)
    assert api.validate("submissions")
    write_jsonl("submissions/owls/run-1/subtask_b.jsonl", rows[1:])
    assert not api.validate("submissions")
    assert api.validate("submissions", subtask="b")
