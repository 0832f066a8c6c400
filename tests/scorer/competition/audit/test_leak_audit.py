"""What git is allowed to take, and what `scorer admin check` finds."""

import shutil
import zipfile
from pathlib import Path

import pytest

from tests.scorer.competition.competition_fixtures import (
    SECRET_DIRECTORY,
    SUBMISSION_FILE,
    generate_labelled_rows,
    generate_text,
    hide_organiser_key,
    init_competition,
    list_committed_files,
    read_published_rows,
    submit_run,
    write_predictions,
)
from tests.support import (
    run_expecting_error,
    run_git,
    scorer,
    write_jsonl,
    write_labels,
)


@pytest.mark.parametrize("directory", [".", "my [own] gold", "gold"])
def test_git_takes_only_what_is_meant_for_participants(directory):
    write_jsonl(f"{directory}/subtaskA_dev_monolingual.jsonl", generate_labelled_rows("dev"))
    write_jsonl("pairs.jsonl", [{"human_text": generate_text(("dev", 0)), "machine_text": generate_text(("dev", 1))}])
    Path("human").mkdir()
    Path("human/1.txt").write_text(generate_text(("dev", 2)))
    Path("notes.txt").write_text("Mine")
    for _ in range(2):
        scorer("init", "--gold", directory)
    write_jsonl("data/subtaskA_monolingual.jsonl", generate_labelled_rows("test"))
    write_labels("my_predictions.jsonl", [0, 1])
    assert [name for name in list_committed_files() if not name.startswith(".")] == [
        "README.md",
        "competition.toml",
        "data/sample_submissions/subtask_a_monolingual.dev.sample.jsonl",
        "data/subtaskA_dev_monolingual.jsonl",
        "gold/subtaskA_dev_monolingual.jsonl.sealed",
        "history.jsonl",
        "ids/subtaskA_dev_monolingual.jsonl",
        "notes.txt",
        "overview.md",
        "release/a-mono.manifest",
        "submissions/.gitkeep",
    ]


def test_tracked_gold_is_unstaged_or_reported():
    write_jsonl("mine/subtaskA_dev_monolingual.jsonl", generate_labelled_rows("dev"))
    list_committed_files()
    scorer("init", "--gold", "mine")
    assert (
        not any("mine" in name for name in list_committed_files())
        and Path("mine/subtaskA_dev_monolingual.jsonl").exists()
    )
    run_git("add", "-f", "mine")
    run_git("commit", "-qm", "Oops")
    assert "earlier commit" in scorer("init", "--gold", "mine", status=1).stderr
    run_git("commit", "-qam", "Untrack")
    assert "mine/subtaskA_dev_monolingual.jsonl" in run_expecting_error(scorer, "admin", "check")
    scorer("admin", "check", "--files")


def write_zip(path):
    with zipfile.ZipFile("backup.dat", "w") as archive:
        archive.write(path, "inner/x.jsonl")


LEAKS = {
    "renamed gold": lambda: write_jsonl("notes/x.json", generate_labelled_rows("test")),
    "texts in a column of another name": lambda: write_jsonl(
        "pairs.jsonl", [{"machine_text": generate_text(("dev", 1))}]
    ),
    "labels under the public ids": lambda: write_predictions("test", path="key.jsonl"),
    "a zip": lambda: write_zip(write_predictions("test")),
    "a labelled official test file": lambda: write_jsonl(
        "data/subtaskA_monolingual.jsonl", generate_labelled_rows("other")
    ),
    "labels in the participants' file": lambda: write_jsonl(
        "data/subtaskA_dev_monolingual.jsonl", generate_labelled_rows("dev")
    ),
    "gold in the training file": lambda: write_jsonl(
        "data/subtaskA_train_monolingual.jsonl", generate_labelled_rows("dev")[:1]
    ),
    "names in the training file": lambda: write_jsonl(
        "data/subtaskA_train_monolingual.jsonl", generate_labelled_rows("x", who=["Ada"] * 40)
    ),
    "plain predictions": lambda: write_predictions("test", path=f"submissions/a/1/{SUBMISSION_FILE}"),
    "the key": lambda: Path(".env").write_text(f"SCORER_KEY={next(Path('../config').rglob('*.key')).read_text()}"),
}


def test_check_finds_each_kind_of_leak_with_no_key():
    init_competition()
    submit_run("a", "test")
    write_jsonl("sample_submission.jsonl", [{"id": row["id"], "label": 0} for row in read_published_rows("test")])
    shutil.rmtree(".github")
    run_git("init", "-q")
    run_git("add", "-Af", ":!.scorer")
    run_git("commit", "-qm", "Start")
    scorer("admin", "check")
    for kind, create_leak in LEAKS.items():
        create_leak()
        run_git("add", "-Af", ":!.scorer")
        (path,) = run_git("diff", "--cached", "--name-only").splitlines()
        with hide_organiser_key():
            assert path in run_expecting_error(scorer, "admin", "check", "--staged"), kind
        assert path in run_expecting_error(scorer, "admin", "check"), kind
        run_git("reset", "-q", "--hard")


def test_check_reads_the_index_and_recognises_original_ids():
    init_competition()
    shutil.rmtree(".github")
    write_labels("answers.txt", [row["label"] for row in generate_labelled_rows("dev")])
    assert "answers.txt" in run_expecting_error(scorer, "admin", "check")
    list_committed_files()
    Path("answers.txt").write_text("Removed, but still staged")
    assert "git rm --cached" in run_expecting_error(scorer, "admin", "check")


def test_check_finds_a_text_that_shows_a_boundary_of_another_track():
    human = generate_text("human", 200)
    continuation = " ".join([*human.split()[:20], generate_text("machine", 200)])
    write_labels(SECRET_DIRECTORY / "subtaskC_dev.jsonl", [20], text=[continuation])
    init_competition(splits=["dev"])
    rows = read_published_rows("dev")
    rows[0]["text"] = human.replace(" ", "\r\n", 2)
    write_jsonl("data/subtaskA_dev_monolingual.jsonl", rows)
    assert "has 1 rows that share a human prefix" in run_expecting_error(scorer, "admin", "check")
