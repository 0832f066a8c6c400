"""Competitions that earlier releases stored. Format 1 had no event log."""

import json
import shutil
from functools import partial
from operator import itemgetter
from pathlib import Path

import pytest

from scorer.competition.encryption import save_key
from scorer.competition.service import CompetitionService
from scorer.competition.tokens import TokenStore, derive_session_id
from tests.scorer.competition.competition_fixtures import (
    generate_text,
    get_rejection_reasons,
    get_standings,
    replace_in_config,
    write_plain_competition,
    write_submission,
)
from tests.scorer.competition.mock_github import commit_all
from tests.support import ROOT, read_jsonl, run_as_json, run_expecting_error, run_git, scorer, write_jsonl

STORED = ROOT / "tests" / "stored"
PHASE_SETTINGS = 'closes = 2020-01-31T00:00:00Z\ndaily_cap = 1\ncounts = "last"'


def copy_stored_competition(name, monkeypatch):
    monkeypatch.setenv("SCORER_KEY", "01" * 32)
    shutil.copytree(STORED / name / "competition", ".", dirs_exist_ok=True)


def test_format_1_keeps_self_reported_times_only_until_the_log_exists():
    write_plain_competition(PHASE_SETTINGS, top="format = 1")
    write_submission("a", "second", range(9), submitted="2020-01-01T10:00:00Z")
    write_submission("a", "first", range(5), submitted="2020-01-01T09:00:00Z")
    write_submission("a", "late", submitted="2020-02-01T00:00:00Z")
    write_submission("b", "undated")
    assert get_standings() == [("a", "first", 0.95)] and get_rejection_reasons().keys() == {
        "a/second",
        "a/late",
        "b/undated",
    }
    write_submission("c", "backdated", submitted="2020-01-01T00:00:00Z")
    assert get_standings() == [("a", "first", 0.95)] and "closed at" in get_rejection_reasons()["c/backdated"]


@pytest.mark.parametrize("options", [["--github"], ["--reveal"]])
def test_format_1_commit_notes_override_self_reported_times(options):
    write_plain_competition(PHASE_SETTINGS, top="format = 1")
    run_git("init", "-q")
    for team, login, time in [("a", "a", "2020-01-02"), ("b", "b", "2020-02-02"), ("c", "eve", "2020-01-02")]:
        write_submission(team, "1", submitted="2020-01-01T00:00:00Z")
        note = json.dumps({"time": f"{time}T00:00:00Z", "login": login, "format": 1})
        run_git("notes", "--ref", "receipts", "add", "-m", note, commit_all())
    assert get_standings(*options) == [("a", "1", 1)]
    assert (
        "closed at" in get_rejection_reasons(*options)["b/1"]
        and "not in this team" in get_rejection_reasons(*options)["c/1"]
    )


def test_format_1_can_be_corrected_and_upgraded(monkeypatch):
    copy_stored_competition("format-1", monkeypatch)
    write_jsonl(".github/toolkit/scorer/release.py", [])
    before = get_standings()
    assert "init --upgrade" in scorer("admin", "gold", "--out", "../plain").stderr
    write_jsonl(
        "../plain/subtaskB_dev.jsonl", [row | {"label": 0} for row in read_jsonl("../plain/subtaskB_dev.jsonl")[1:]]
    )
    scorer("init", "--upgrade")
    assert get_standings() == before and not Path(".github/toolkit/scorer/release.py").exists()
    assert "upgrade" not in scorer("admin", "correct", "--gold", "../plain", "--force").stderr
    assert get_standings() == [("owls", "run-1", 1)]


def test_correct_removes_the_leaks_that_format_1_published():
    rows = [{"id": n, "text": f"{generate_text(max(n, 1), 20)} {generate_text(-n - 1)}", "label": 20} for n in range(6)]
    write_jsonl("../secret/subtaskC_dev.jsonl", rows)
    write_jsonl("../secret/subtaskC_train.jsonl", rows[5:])
    scorer("init", "--gold", "../secret", "--as-is")
    replace_in_config("public_gold = true", "")
    stderr = run_expecting_error(scorer, "admin", "check")
    assert "1 rows that share a human prefix" in stderr and "1 labelled rows that" in stderr
    assert "1 row dropped" in scorer("admin", "correct", "--gold", "../secret").stdout
    scorer("admin", "check")


def test_format_2_with_every_kind_of_event(monkeypatch):
    copy_stored_competition("format-2", monkeypatch)
    leaderboard = run_as_json(scorer, "leaderboard")
    assert [(team, run, round(score, 4)) for team, run, score in get_standings()] == [
        ("foxes", "run-1", 0.6),
        ("larks", "run-1", 0.2),
    ]
    kinds = ["extended", "withdrawn", "withdrawn", "withdrawn", "renamed", "corrected", "revealed"]
    assert [notice["kind"] for notice in leaderboard["notices"]] == kinds
    assert get_rejection_reasons().keys() == {"larks/run-3", "wrens/wrens.csv"}
    migrated_log = Path("history.jsonl").read_bytes()
    assert migrated_log.startswith((STORED / "format-2/competition/history.jsonl").read_bytes())
    assert run_as_json(scorer, "leaderboard") == leaderboard and Path("history.jsonl").read_bytes() == migrated_log


def select_stored_keys(actual, stored):
    """Return `actual` without the keys that later releases added."""
    if isinstance(stored, dict):
        return {key: select_stored_keys(actual[key], value) for key, value in stored.items()}
    if isinstance(stored, list):
        return [select_stored_keys(*pair) for pair in zip(actual, stored, strict=True)]
    return actual


def test_format_2_server_opens_with_the_same_standings_tokens_and_caches(tmp_path):
    stored = STORED / "format-2" / "served"
    copy_stored = partial(shutil.copytree, dirs_exist_ok=True)
    copy_stored(stored / "competition", "."), copy_stored(stored / "settings", tmp_path / "config")
    save_key(bytes([2] * 32))
    expected = json.loads((stored / "leaderboard.json").read_text())
    expected["boards"][0]["rows"] -= 1  # Format 2 counted an added row that no team was scored on.
    for _ in range(2):  # The first run migrates the log.
        leaderboard = run_as_json(scorer, "leaderboard")
        assert select_stored_keys(leaderboard["boards"], expected["boards"]) == expected["boards"]
        for key, fields in {"invalid": ("team", "run", "file", "time"), "notices": ("kind", "team", "time")}.items():
            assert list(map(itemgetter(*fields), leaderboard[key])) == list(map(itemgetter(*fields), expected[key]))
    service, store = CompetitionService(Path("submissions")), TokenStore(Path())
    tokens = json.loads((stored / "tokens.json").read_text()).values()
    teams = [service.check_team(store.find_team_name(derive_session_id(token))) for token in tokens]
    assert teams == ["larks", "foxes", "idle"]
    # The migration accepted ada's renamed directory once. A later copy of an encrypted run is rejected.
    copy_stored("submissions/ada/run-1", "submissions/eve/run-1")
    assert 'encrypted for team "herons"' in get_rejection_reasons()["eve/run-1"]
