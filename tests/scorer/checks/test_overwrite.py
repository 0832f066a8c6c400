from pathlib import Path

import pytest

from scorer import InputError
from scorer.checks.overwrite import (
    PREDICTIONS,
    check_output,
    format_marker,
    make_marked_directory_kind,
    make_marked_file_kind,
    mark_directory,
)
from scorer.io.atomic import write_file
from scorer.io.records import write_rows
from tests.support import ROOT, write_labels

REPORT, STUDY = make_marked_file_kind("report"), make_marked_directory_kind("study", subject="domains")


def needs_force(path, kind):
    check_output(Path(path), kind, force=True)
    try:
        check_output(Path(path), kind)
    except InputError as error:
        assert "force=True" in str(error)
        return True
    return False


@pytest.mark.parametrize("suffix", [".jsonl", ".jsonl.gz", ".csv", ".tsv", ".xlsx", ".parquet"])
def test_earlier_predictions_are_replaced_and_texts_are_not(suffix):
    write_rows(Path("out" + suffix), [{"id": 0, "label": 1, "probs": [0.2, 0.8], "score": 0.8}])
    assert not needs_force("out" + suffix, PREDICTIONS)
    write_rows(Path("out" + suffix), [{"id": 0, "label": 1, "essay": "Mine."}])
    assert needs_force("out" + suffix, PREDICTIONS)


@pytest.mark.parametrize(
    "name",
    [
        "gold.jsonl",
        "subtaskB_dev.jsonl",
        "solution.csv",
        "gold/b.jsonl",
        "plain-gold/b.jsonl",
        "dev.jsonl",
        "labels.json",
    ],
)
def test_labels_under_a_gold_name_are_kept(name):
    assert needs_force(write_labels(name, [0, 1]), PREDICTIONS)


def test_a_stored_marker_is_still_known():
    stored = ROOT / "tests" / "stored" / "format-2" / "files" / "marked"
    assert STUDY.is_generated_output(stored) and not make_marked_directory_kind("model").is_generated_output(stored)


def test_files_of_other_kinds_are_kept():
    assert not needs_force("new.jsonl", PREDICTIONS)
    assert not needs_force(write_labels("subtask_b.jsonl", [0, 1]), PREDICTIONS)
    for content in (b"My thesis.", b"\x89PNG\0", b"PAR1", f"<!-- {format_marker('explanation')} -->"):
        write_file(Path("out"), content)
        assert needs_force("out", PREDICTIONS) and needs_force("out", REPORT)
    write_file(Path("out"), f"<!doctype html>\n<!-- {format_marker('report')} -->")
    assert not needs_force("out", REPORT)


def test_marked_directory_is_replaced_only_if_unchanged():
    write_file(Path("out/cells/1.json"), "[]")
    assert needs_force("out", STUDY)
    mark_directory(Path("out"), "study", subject="domains")
    write_file(Path("out/.DS_Store"), "x")
    assert not needs_force("out", STUDY)
    assert needs_force("out", make_marked_directory_kind("study", subject="generators"))
    write_file(Path("out/cells/notes.txt"), "Mine.")
    assert needs_force("out", STUDY)


@pytest.mark.parametrize(
    ("out", "kind", "input_path"),
    [
        ("in/pred.jsonl", PREDICTIONS, "in/../in/pred.jsonl"),
        ("hardlink.jsonl", PREDICTIONS, "in/pred.jsonl"),
        ("link.jsonl", PREDICTIONS, "in/pred.jsonl"),
        ("in/essay.txt", PREDICTIONS, "in"),
        ("in", STUDY, "in/pred.jsonl"),
        ("in", PREDICTIONS, None),
        ("in/essay.txt/pred.jsonl", PREDICTIONS, None),
        (".", STUDY, None),
        ("..", STUDY, None),
    ],
)
def test_force_never_replaces_an_input_or_the_working_directory(out, kind, input_path):
    Path("link.jsonl").symlink_to(write_labels("in/pred.jsonl", [0, 1]))
    Path("hardlink.jsonl").hardlink_to("in/pred.jsonl")
    write_file(Path("in/essay.txt"), "Mine.")
    with pytest.raises(InputError, match="input|is a directory|is a file|working or home"):
        check_output(Path(out), kind, inputs=[input_path, [0, 1]], force=True)


def test_a_failed_write_leaves_the_earlier_file():
    def generate_rows():
        yield {"id": 0, "label": 1}
        raise InputError("stopped")

    write_file(Path("out.csv"), "earlier")
    with pytest.raises(InputError, match="stopped"):
        write_rows(Path("out.csv"), generate_rows())
    assert [path.read_text() for path in Path().iterdir()] == ["earlier"]
