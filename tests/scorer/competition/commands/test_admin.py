"""The organiser's decisions on teams and submissions."""

import csv
from pathlib import Path

from tests.scorer.competition.commands.command_fixtures import (
    PAST_DEADLINE,
    ROSTER,
    get_notices,
    run_admin,
)
from tests.scorer.competition.competition_fixtures import (
    get_rejection_reasons,
    get_standings,
    init_competition,
    submit_run,
    write_predictions,
)
from tests.support import read_jsonl, run_expecting_error, scorer


def test_extension_applies_to_one_team_and_follows_a_rename():
    init_competition(dev=PAST_DEADLINE, test="closes = 2020-02-10T12:00:00Z", top=ROSTER)
    assert 'did you mean "owls"' in run_expecting_error(scorer, "admin", "extend", "owl", "--until", "2020-01-12")
    assert "is later" in run_expecting_error(scorer, "admin", "extend", "owls", "--until", "2020-01-01")
    assert "not a time" in run_expecting_error(scorer, "admin", "extend", "owls", "--until", "Friday", status=2)
    run_admin("extend", "owls", "--until", "2020-01-12")
    run_admin("rename", "owls", "larks")
    submit_run("larks", "dev", 0, "--at", "2020-01-12T23:00")
    for team, time in {"owls": "2020-01-13T00:00", "Cy Young": "2020-01-11"}.items():
        assert "closed at" in run_expecting_error(scorer, "submit", write_predictions(), "--team", team, "--at", time)
    assert get_notices()[0] == "larks has an extension in phase dev, until 2020-01-12 23:59:59 UTC."


def test_roster_team_matches_any_spelling_of_a_member():
    init_competition(dev=PAST_DEADLINE, top=ROSTER)
    run_admin("extend", "zoe muller", "--until", "2099-01-01")
    assert submit_run("Li, Bo") == Path("submissions/owls/run-1")
    assert 'did you mean "Cy Young"' in run_expecting_error(scorer, "submit", write_predictions(), "--team", "Cy Yung")


def test_withdrawn_run_counts_against_the_limit_unless_it_is_refunded():
    init_competition(dev="total_cap = 2")
    submit_run("a", "dev", 8)
    submit_run("a", "dev", 0)
    assert "no run" in run_expecting_error(scorer, "admin", "withdraw", "a", "run-3")
    run_admin("withdraw", "a", "run-2", "--reason", "trained on dev")
    assert (
        get_standings() == [("a", "run-1", 0.8)]
        and "trained on dev" in get_rejection_reasons()["a/run-2"] + get_notices()[0]
    )
    assert "total limit" in run_expecting_error(scorer, "submit", write_predictions(), "--team", "a")
    run_admin("withdraw", "a", "run-2", "--undo")
    assert get_standings() == [("a", "run-2", 1)]
    run_admin("withdraw", "a", "run-2", "--refund")
    assert submit_run("a", "dev", 4).name == "run-3" and get_standings() == [("a", "run-3", 0.9)]


def test_renamed_team_keeps_its_encrypted_submissions_and_its_limits():
    init_competition(test="sealed = true\ntotal_cap = 2")
    submit_run("a", "test")
    submit_run("rival", "test", 4)
    run_admin("rename", "a", "b")
    assert submit_run("a", "test", 8) == Path("submissions/b/run-2")
    assert "total limit" in run_expecting_error(scorer, "submit", write_predictions("test"), "--team", "b")
    assert get_standings() == [("b", "run-1", 1), ("rival", "run-1", 0.9)]
    for taken in ("b", "B", "a", "baselines"):
        assert "name" in run_expecting_error(scorer, "admin", "rename", "rival", taken)
    run_admin("rename", "b", "a")
    assert get_standings()[0] == ("a", "run-1", 1) and not get_rejection_reasons()


def test_submission_with_two_label_columns_is_rejected():
    init_competition()
    with open("../both.csv", "w") as table:
        rows = [(row["id"], 0, row["label"]) for row in read_jsonl(write_predictions())]
        csv.writer(table).writerows([("id", "label", "prediction"), *rows])
    assert 'both "label" and "prediction"' in run_expecting_error(scorer, "submit", "../both.csv", "--team", "a")
    scorer("submit", "../both.csv", "--team", "a", "--column", "prediction=prediction")
    assert get_standings() == [("a", "run-1", 1)]


def test_submit_outside_the_competition_directory_says_so(monkeypatch):
    init_competition()
    path = write_predictions(path="../subtask_a_monolingual.jsonl").resolve()
    monkeypatch.chdir("data")
    assert "run this command there" in run_expecting_error(scorer, "submit", path, "--team", "a")
    monkeypatch.chdir("../..")
    assert "in no competition" in scorer("submit", path, "--team", "a").stderr
