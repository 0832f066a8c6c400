"""`scorer init --gold` with a directory of files that are named only for their splits."""

from pathlib import Path

import pytest

from scorer.io.records import write_rows
from tests.scorer.competition.competition_fixtures import generate_labelled_rows, list_committed_files
from tests.support import baselines, read_jsonl, run_as_json, run_expecting_error, scorer

FILE_NAMES = {"train": "train.csv", "dev": "validation.parquet", "test": "Test.jsonl.gz"}


def write_splits(directory, names=(0, 1)):
    for split, file_name in FILE_NAMES.items():
        rows = generate_labelled_rows(split)
        write_rows(Path(directory, file_name), [row | {"label": names[row["id"] % len(names)]} for row in rows])


@pytest.mark.parametrize("directory", ["../labelled", "labelled", "."])
def test_each_file_becomes_its_split_and_none_is_committed(directory):
    write_splits(directory)
    scorer("init", "--gold", directory)
    for split in FILE_NAMES:
        published = read_jsonl(f"data/subtaskA_{split}_monolingual.jsonl")
        assert {row["text"] for row in published} == {row["text"] for row in generate_labelled_rows(split)}
        assert ("label" in published[0]) == (split == "train")
    assert not {Path(name).name for name in list_committed_files()} & {FILE_NAMES["dev"], FILE_NAMES["test"]}


def test_other_labels_give_a_custom_track_that_a_baseline_can_enter():
    write_splits("../labelled", ["human", "gpt", "llama"])
    assert "0 (human), 1 (gpt), 2 (llama)" in scorer("init", "--gold", "../labelled").stderr
    baselines("run", "majority", "--data", "data")
    (board,) = (board for board in run_as_json(scorer, "leaderboard")["boards"] if board["standings"])
    assert board["track"] == "main"


def test_two_files_for_one_split_are_rejected():
    write_splits("../labelled")
    write_rows(Path("../labelled/dev.csv"), generate_labelled_rows("other"))
    assert "two dev files" in run_expecting_error(scorer, "init", "--gold", "../labelled")
    assert not Path("competition.toml").exists()
