"""`scorer admin correct`."""

import itertools
import shutil
from contextlib import chdir
from pathlib import Path

from scorer.competition.dataset import Competition
from tests.scorer.competition.commands.command_fixtures import get_notices, run_admin
from tests.scorer.competition.competition_fixtures import (
    SECRET_DIRECTORY,
    generate_labelled_rows,
    generate_text,
    get_rejection_reasons,
    get_secret_path,
    get_standings,
    init_competition,
    read_published_rows,
    submit_run,
    write_predictions,
)
from tests.scorer.competition.kill_points import run_until_killed
from tests.support import run_expecting_error, scorer, write_jsonl


def test_correct_fixes_adds_and_drops_rows_and_lists_rank_changes():
    init_competition()
    submit_run("a", "dev", 0)
    submit_run("b", "dev", 3)
    before = {row["text"]: row["id"] for row in read_published_rows("dev")}
    rows = generate_labelled_rows("dev")
    for row in rows[:3]:
        row["label"] ^= 1
    rows[4]["text"] = generate_text("another text under the same id")
    stale = write_predictions(path="../stale.jsonl")
    write_jsonl(get_secret_path("dev"), [*rows[:-1], {"id": 99, "text": generate_text("new"), "label": 1}])
    assert run_admin("correct", "--gold", SECRET_DIRECTORY).stdout.splitlines()[1:] == [
        "Track a-mono, phase dev: b moved from 2 to 1.",
        "Track a-mono, phase dev: a moved from 1 to 2.",
    ]
    after = {row["text"]: row["id"] for row in read_published_rows("dev")}
    assert len(after.items() & before.items()) == len(set(after.values()) & set(before.values())) == 38
    assert "3 labels fixed, 2 rows added, 2 rows dropped" in get_notices()[0]
    assert "lacks rows that were added" in run_expecting_error(scorer, "submit", stale, "--team", "c")
    submit_run("c", "dev", 1)
    assert (
        get_standings() == [("b", "run-1", 1), ("c", "run-1", 37 / 38), ("a", "run-1", 35 / 38)]
        and not get_rejection_reasons()
    )
    assert run_admin("correct", "--gold", SECRET_DIRECTORY).stdout == "No rank moved.\n" and len(get_notices()) == 1


def test_a_correction_moves_no_row_between_the_public_and_the_private_part():
    init_competition(test="public_share = 0.5")

    def read_public_texts():
        competition = Competition(Path())
        public = competition.get_public_mask(competition.get_track("a-mono"), competition.config.get_phase("test"))
        return {row["text"] for row, is_public in zip(read_published_rows("test"), public, strict=True) if is_public}

    before, rows = read_public_texts(), generate_labelled_rows("test")[10:]
    write_jsonl(
        get_secret_path("test"), rows + [row | {"id": -1 - row["id"]} for row in generate_labelled_rows("more", 10)]
    )
    run_admin("correct", "--gold", SECRET_DIRECTORY)
    kept = {row["text"] for row in rows}
    assert read_public_texts() & kept == before & kept and len(read_public_texts() - kept) == 5


def test_correct_rejects_a_file_that_lacks_most_rows():
    init_competition()
    partial = write_jsonl("../fix.jsonl", generate_labelled_rows("dev")[:2])
    assert "lacks 38 of the 40 dev rows" in run_expecting_error(scorer, "admin", "correct", "--gold", partial)
    assert len(read_published_rows("dev")) == 40 and not get_notices()


def test_one_file_is_corrected_without_moving_any_row_to_another_split():
    rows = [{"text": row["text"], "label": row["label"]} for row in generate_labelled_rows("all", 100)]
    scorer("init", "--gold", write_jsonl("../all.jsonl", rows))
    before = {split: read_published_rows(split) for split in ("train", "dev", "test")}
    flipped = {before["dev"][0]["text"], before["train"][0]["text"]}
    rows = [row | {"label": row["label"] ^ (row["text"] in flipped)} for row in reversed(rows)]
    assert "1 label fixed." in run_admin("correct", "--gold", write_jsonl("../all.jsonl", rows)).stdout
    assert (read_published_rows("dev"), read_published_rows("test")) == (before["dev"], before["test"])
    assert [row for row in before["train"] if row not in read_published_rows("train")] == before["train"][:1]


def test_correct_without_the_human_option_of_init_changes_nothing():
    source = write_jsonl("../all.jsonl", generate_labelled_rows("all", 100))
    scorer("init", "--gold", source, "--human", "1")
    expected = read_published_rows("train")
    assert "--human" in run_expecting_error(scorer, "admin", "correct", "--gold", source)
    assert read_published_rows("train") == expected


def test_edited_text_stays_in_its_split():
    rows = [{"text": row["text"], "label": row["label"]} for row in generate_labelled_rows("all", 100)]
    scorer("init", "--gold", write_jsonl("../all.jsonl", rows))
    expected = {split: {row["text"] for row in read_published_rows(split)} for split in ("train", "dev", "test")}
    edited = [row | {"text": row["text"] + " Edited." * (index % 4 == 0)} for index, row in enumerate(rows)]
    run_admin("correct", "--gold", write_jsonl("../all.jsonl", edited), "--force")
    for split, texts in expected.items():
        assert {row["text"].removesuffix(" Edited.") for row in read_published_rows(split)} == texts


def test_killed_correct_takes_effect_completely_or_not_at_all():
    init_competition(splits=["dev"])
    shutil.rmtree(".github")
    submit_run("a")
    rows = generate_labelled_rows("dev")
    rows[0]["label"] ^= 1
    write_jsonl(get_secret_path("dev"), [*rows, {"id": 99, "text": generate_text("new"), "label": 1}])
    command, outcomes = ["admin", "correct", "--gold", SECRET_DIRECTORY], set()
    for step_count in itertools.count():
        with chdir(shutil.copytree(".", f"../copy-{step_count}")):
            if not run_until_killed(command, step_count):
                break
            outcomes.add((get_standings()[0][2], len(read_published_rows("dev")), len(get_notices())))
            scorer(*command)
            assert (get_standings()[0][2], len(read_published_rows("dev")), len(get_notices())) == (39 / 40, 41, 1)
    assert outcomes == {(1, 40, 0), (39 / 40, 41, 1)}
