"""A row that was ever published with its label never becomes gold."""

import shutil
from pathlib import Path

import pytest

from tests.scorer.competition.competition_fixtures import (
    SECRET_DIRECTORY,
    generate_labelled_rows,
    generate_text,
    get_secret_path,
    init_competition,
    read_published_rows,
    replace_in_config,
    submit_run,
)
from tests.support import (
    read_jsonl,
    run_expecting_error,
    scorer,
    write_jsonl,
    write_labels,
)

TRAINING_FILE = Path("data/subtaskA_train_monolingual.jsonl")
CORRECT = ("admin", "correct", "--gold")


def read_texts(split):
    return {row["text"] for row in read_published_rows(split)}


def add_gold_rows(*texts):
    rows = [{"id": 100 + index, "text": text, "label": 0} for index, text in enumerate(texts)]
    write_jsonl(get_secret_path("test"), [*generate_labelled_rows("test"), *rows])


def test_unchanged_file_keeps_its_splits_after_the_training_file_is_deleted():
    source = write_jsonl("../all.jsonl", generate_labelled_rows("all", 100))
    scorer("init", "--gold", source)
    expected = {split: read_published_rows(split) for split in ("train", "dev", "test")}
    TRAINING_FILE.unlink()
    assert scorer(*CORRECT, source).stdout == "No rank moved.\n"
    assert {split: read_published_rows(split) for split in expected} == expected


@pytest.mark.parametrize("edit", [str, str.upper, lambda text: f"A new first sentence. {text[20:]}"])
def test_correct_never_adds_a_published_row_even_after_the_training_file_is_replaced(edit):
    init_competition()
    write_jsonl(get_secret_path("train"), generate_labelled_rows("second"))
    scorer("init", "--gold", SECRET_DIRECTORY)
    expected = read_texts("test") | {generate_text("new")}
    add_gold_rows(edit(generate_text(("train", 0))), generate_text("new"))
    assert "may have their labels" in run_expecting_error(scorer, *CORRECT, SECRET_DIRECTORY)
    assert "left out 1 test rows" in scorer(*CORRECT, SECRET_DIRECTORY, "--force").stderr
    scorer(*CORRECT, SECRET_DIRECTORY)
    assert read_texts("test") == expected


def test_split_that_is_added_later_leaves_out_published_rows_of_any_track():
    init_competition(splits=["train", "dev"])
    replace_in_config('["a-mono"]', '["a-mono", "b"]')
    rows = [*generate_labelled_rows("train")[:5], {"id": 99, "text": generate_text("new"), "label": 3}]
    write_jsonl("../later/subtaskB_test.jsonl", rows)
    assert "left out 5 test rows" in scorer("init", "--gold", "../later").stderr
    assert [row["text"] for row in read_jsonl("data/subtaskB_test.jsonl")] == [generate_text("new")]
    assert len(read_published_rows("train")) == 40


def test_boundary_row_that_continues_a_published_training_text_is_left_out():
    init_competition()
    replace_in_config('["a-mono"]', '["a-mono", "c"]')
    TRAINING_FILE.unlink()
    continuation = " ".join([*generate_text(("train", 0)).split()[:8], generate_text("machine", 200)])
    write_labels("../later/subtaskC_dev.jsonl", [8, 8], text=[continuation, generate_text("new")])
    scorer("init", "--gold", "../later")
    assert [row["text"] for row in read_jsonl("data/subtaskC_dev.jsonl")] == [generate_text("new")]


def test_training_rows_are_not_published_unchecked_while_gold_texts_are_missing():
    init_competition()
    Path("data/subtaskA_test_monolingual.jsonl").unlink()
    write_jsonl("../later/subtaskA_train_monolingual.jsonl", generate_labelled_rows("test"))
    assert "Restore that file" in run_expecting_error(scorer, "init", "--gold", "../later")
    write_jsonl(get_secret_path("train"), generate_labelled_rows("test")[:5] + generate_labelled_rows("train")[5:])
    assert "Dropped 5 training rows" in scorer("init", "--gold", SECRET_DIRECTORY).stderr
    assert len(read_published_rows("test")) == 40


def test_missing_manifest_is_derived_once_from_the_published_training_file():
    init_competition()
    shutil.rmtree("release")
    assert "Recorded 40 training rows" in scorer("init", "--upgrade").stderr
    TRAINING_FILE.unlink()
    add_gold_rows(generate_text(("train", 0)))
    assert "may have their labels" in run_expecting_error(scorer, *CORRECT, SECRET_DIRECTORY)


def test_only_correct_fails_without_manifest_and_training_file_and_names_the_option():
    init_competition()
    shutil.rmtree("release")
    Path("../published").mkdir()
    TRAINING_FILE.move_into("../published")
    submit_run("owls")
    scorer("init", "--upgrade")
    add_gold_rows(generate_text(("train", 0)))
    assert "--published-data DIR" in run_expecting_error(scorer, *CORRECT, SECRET_DIRECTORY, "--force")
    stderr = run_expecting_error(scorer, *CORRECT, SECRET_DIRECTORY, "--published-data", "../published")
    assert "may have their labels" in stderr


def test_competition_that_published_no_training_file_needs_no_manifest():
    init_competition(splits=["dev", "test"])
    shutil.rmtree("release")
    add_gold_rows(generate_text("new"))
    scorer(*CORRECT, SECRET_DIRECTORY)
    assert len(read_published_rows("test")) == 41


def test_row_that_was_left_out_does_not_replace_the_published_row_with_its_prefix():
    siblings = [f"{generate_text('human', 20)} {generate_text(seed, 200)}" for seed in (1, 2)]
    others, path = [generate_text(seed) for seed in (3, 4)], SECRET_DIRECTORY / "subtaskC_dev.jsonl"
    write_labels(path, [20] * 4, text=[*siblings, *others])
    scorer("init", "--gold", SECRET_DIRECTORY)
    (left_out,) = set(siblings) - {row["text"] for row in read_jsonl("data/subtaskC_dev.jsonl")}
    write_labels(path, [20] * 3, text=[left_out, *others])
    scorer(*CORRECT, SECRET_DIRECTORY)
    assert {row["text"] for row in read_jsonl("data/subtaskC_dev.jsonl")} == set(others)
