"""Announcements, registration, merges, disqualification, changes of settings, and late submissions."""

from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from scorer.competition.commands.admin import change_phase
from scorer.competition.commands.teams import approve_team, register_team, reject_team
from scorer.competition.service import CompetitionService
from scorer.errors import CompetitionConfigError, InputError, SubmissionError
from tests.scorer.competition.competition_fixtures import (
    flip_labels,
    get_rejection_reasons,
    get_standings,
    replace_in_config,
    write_plain_competition,
    write_submission,
)
from tests.support import run_as_json, run_expecting_error, scorer, write_labels

USAGE = ["public"] * 50 + ["private"] * 50


def submit_labels(team, wrong=(), *options, status=0):
    return scorer(
        "submit", write_labels("../p.jsonl", flip_labels(wrong)), "--team", team, *options, status=status
    ).stderr


def get_notices():
    return [notice["text"] for notice in run_as_json(scorer, "leaderboard")["notices"]]


def test_announcements_are_dated_and_have_stable_ids():
    write_plain_competition()
    scorer("admin", "announce", "The data is out.")
    (first,) = run_as_json(scorer, "leaderboard")["announcements"]
    scorer("admin", "announce", "Two\nlines")
    leaderboard = run_as_json(scorer, "leaderboard")
    assert leaderboard["announcements"][0] == first and leaderboard["announcements"][1]["text"] == "Two\nlines"
    assert leaderboard["updated"] == leaderboard["announcements"][1]["time"] and not leaderboard["notices"]
    assert "1 to 10,000 characters, got 0" in run_expecting_error(scorer, "admin", "announce", " ")


def test_merge_combines_runs_limits_and_names():
    write_plain_competition("total_cap = 3")
    submit_labels("a", range(5)), submit_labels("b", range(10))
    assert "would be merged" in scorer("admin", "merge", "a", "b", "--dry-run").stderr and len(get_standings()) == 2
    assert "run-1 (a)" in scorer("admin", "merge", "a", "b").stderr
    assert get_standings() == [("b", "run-1 (a)", 0.95)] and get_notices() == ["The team a was merged into b."]
    scorer("admin", "withdraw", "b", "run-1 (a)")
    submit_labels("a", range(20))
    assert get_standings() == [("b", "run-1", 0.9)] and "total limit of 3" in submit_labels("b", status=1)
    assert run_as_json(scorer, "leaderboard")["renames"] == {"a": "b"}
    assert "into itself" in run_expecting_error(scorer, "admin", "merge", "a", "b")


@pytest.mark.parametrize("limit", ["total_cap", "daily_cap"])
def test_merge_is_rejected_over_one_teams_limit(limit):
    write_plain_competition(f"{limit} = 2")
    for team in "aab":
        submit_labels(team, (), "--at", "2020-01-01")
    scorer("admin", "withdraw", "a", "run-1")
    assert "together they made 3 submissions" in run_expecting_error(scorer, "admin", "merge", "a", "b")
    scorer("admin", "withdraw", "a", "run-1", "--refund")
    scorer("admin", "merge", "a", "b")


def test_merge_of_an_unlisted_team_does_not_displace_an_accepted_run():
    write_plain_competition("total_cap = 1", top="roster = { owls = [] }")
    write_submission("owlz", "copied")
    submit_labels("owls")
    assert "owls/run-1/" in run_expecting_error(scorer, "admin", "merge", "owlz", "owls")


def test_disqualification_removes_a_team_until_it_is_undone():
    write_plain_competition()
    submit_labels("cheats"), submit_labels("b", range(10))
    assert 'did you mean "cheats"' in run_expecting_error(scorer, "admin", "disqualify", "cheat")
    scorer("admin", "disqualify", "cheats", "--reason", "a second account")
    assert get_standings(fields=["rank", "team"]) == [(1, "b")] and "a second account" in get_notices()[0]
    assert "is disqualified" in get_rejection_reasons()["cheats/run-1"] and "disqualified" in submit_labels(
        "cheats", status=1
    )
    assert "is disqualified" in run_expecting_error(scorer, "admin", "merge", "cheats", "b")
    scorer("validate", "submissions")
    scorer("admin", "disqualify", "cheats", "--undo")
    assert get_standings(fields=["team"]) == [("cheats",), ("b",)]


def test_registration():
    write_plain_competition(top='registration = "closed"\nroster = { Listed = [] }')
    service = CompetitionService(Path("submissions"))
    with pytest.raises(SubmissionError, match="registration is closed"):
        register_team(service, "owls")
    replace_in_config('"closed"', '"approval"')
    assert register_team(service, " night  owls ") == ("night owls", "pending")
    for name, message in {"NIGHT OWLS": "taken", "listed": "taken", "Baselines": "reserved", "../x": "invalid"}.items():
        with pytest.raises(SubmissionError, match=message):
            register_team(service, name)
    assert "waiting for the organiser's approval" in submit_labels("night owls", status=1)
    reject_team(service, "night owls")
    assert "was rejected" in submit_labels("night owls", status=1)
    approve_team(service, "night owls")
    replace_in_config('"approval"', '"open"')
    assert register_team(service, "foxes") == ("foxes", "active")
    submit_labels("night owls"), submit_labels("foxes")
    assert len(get_standings()) == 2 and "not on the roster" in submit_labels("stranger", status=1)


def test_change_phase_edits_the_config_and_logs_the_change():
    write_plain_competition("daily_cap = 2  # for each track\ntotal_cap = 9")
    submit_labels("a"), submit_labels("a")
    service, closes = CompetitionService(Path("submissions")), datetime(2999, 1, 1, 12, tzinfo=ZoneInfo("Asia/Tokyo"))
    message = change_phase(service, "dev", {"daily_cap": 1, "total_cap": None, "closes": closes})
    assert "closes from none to 2999-01-01 03:00:00 UTC; daily_cap from 2 to 1; total_cap from 9 to none" in message
    assert get_notices() == [message] and not get_rejection_reasons()
    config = Path("competition.toml").read_text()
    assert "daily_cap = 1  # for each track" in config and "total_cap" not in config
    for changes in ({"daily_cap": 0}, {"opens": closes}, {"revealed": True}):
        with pytest.raises(InputError, match=next(iter(changes))) as caught:
            change_phase(service, "dev", changes)
        assert not isinstance(caught.value, CompetitionConfigError) and Path("competition.toml").read_text() == config


def test_late_submissions_are_scored_apart_from_the_final_ranks():
    write_plain_competition(
        "late_submissions = true\ncloses = 2020-01-02T00:00:00Z\ntotal_cap = 1\ndaily_cap = 2", usage=USAGE
    )
    submit_labels("a", range(50, 60), "--at", "2020-01-01")
    assert "closed at" in submit_labels("b", status=1)
    scorer("admin", "reveal", "dev")
    final_standings = run_as_json(scorer, "leaderboard")["boards"][0]["standings"]
    assert "scored but not ranked" in submit_labels("a", range(50, 55))
    submit_labels("a", range(50, 70)), submit_labels("b")
    assert "daily limit" in submit_labels("a", status=1)
    (board,) = run_as_json(scorer, "leaderboard")["boards"]
    late = [(row["team"], row["run"], row["score"], row["rank"]) for row in board["late_standings"]]
    assert board["standings"] == final_standings and late == [("b", "run-1", 1, None), ("a", "run-2", 0.9, None)]
    (team_board,) = CompetitionService(Path("submissions")).get_team_view("b").boards
    assert (team_board.open, team_board.late, team_board.left_today, team_board.left_total) == (True, True, 1, None)


def test_late_submissions_wait_for_every_phase_on_their_split():
    write_plain_competition('late_submissions = true\n[[phase]]\nname = "final"\nsplit = "dev"\nfeedback = false')
    scorer("admin", "reveal", "dev")
    assert "revealed before" in submit_labels("a", (), "--phase", "dev", status=1)
    scorer("admin", "reveal", "final")
    assert "not ranked" in submit_labels("a", (), "--phase", "dev")
