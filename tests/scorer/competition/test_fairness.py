"""Worked examples of the invariants that test_properties.py checks at random."""

import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from scorer.competition.commands.teams import rename_team
from scorer.competition.events import SubmissionRejected
from scorer.competition.service import CompetitionService, SubmitPolicy
from scorer.competition.submissions.storage import SubmissionMetadata
from scorer.competition.submissions.uploads import validate_upload
from scorer.competition.teams import NameIndex
from scorer.errors import CompetitionConfigError, SubmissionError
from scorer.io.sources import list_sources
from tests.scorer.competition.competition_fixtures import (
    GOLD_LABELS,
    SECRET_DIRECTORY,
    SUBMISSION_FILE,
    flip_labels,
    generate_labelled_rows,
    get_rejection_reasons,
    get_secret_path,
    get_standings,
    hide_organiser_key,
    init_competition,
    replace_in_config,
    submit_run,
    write_plain_competition,
    write_predictions,
    write_submission,
)
from tests.support import read_jsonl, run_as_json, run_expecting_error, scorer, write_jsonl, write_labels

USAGE = ["public"] * 50 + ["private"] * 50


def upload_labels(team, wrong=(), *, time=None, name=SUBMISSION_FILE, policy=SubmitPolicy.DIRECT, **metadata):
    """Upload `GOLD_LABELS` with errors on the rows in `wrong`, as a server whose clock shows `time` does."""
    service, sources = (
        CompetitionService(Path("submissions")),
        list_sources(write_labels(f"../{name}", flip_labels(wrong))),
    )
    upload = validate_upload(service.competition, sources, SubmissionMetadata(**metadata), time=time)
    return service.submit(team, upload, policy=policy)


def add_dev_rows(count):
    rows = read_jsonl(get_secret_path("dev")) + generate_labelled_rows("added", count + 20)[20:]
    write_jsonl(get_secret_path("dev"), rows)
    scorer("admin", "correct", "--gold", SECRET_DIRECTORY)


def get_board(*options, index=0):
    return run_as_json(scorer, "leaderboard", *options)["boards"][index]


def test_added_rows_are_scored_once_every_team_has_answered_them():
    init_competition(count=20, splits=["dev"], dev='counts = "last"')
    submit_run("early", "dev", 2)
    submit_run("baselines", "dev", 10)
    old_file = shutil.copy(write_predictions(), "../old.jsonl")
    add_dev_rows(60)
    rows = read_jsonl(write_predictions())
    added_ids = sorted({row["id"] for row in rows} - {row["id"] for row in read_jsonl(old_file)})
    rows = [row | {"label": row["label"] ^ (row["id"] in added_ids[:12])} for row in rows]
    scorer("submit", write_jsonl("../new.jsonl", rows), "--team", "later")
    board = get_board()
    assert (board["rows"], board["unscored_rows"], board["outdated_teams"]) == (20, 60, ["early"])
    assert get_standings(fields=["team", "score"]) == [("later", 1), ("early", 0.9), ("run-1", 0.5)]
    assert "lacks rows that were added" in run_expecting_error(scorer, "submit", old_file, "--team", "stale")
    with hide_organiser_key():
        assert "lacks rows that were added" in run_expecting_error(scorer, "submit", old_file, "--team", "stale")

    submit_run("early", "dev", 4)
    board = get_board()
    assert (board["rows"], board["unscored_rows"]) == (80, 0)
    assert get_standings(fields=["team", "score"]) == [("early", 0.95), ("later", 0.85), ("run-1", None)]
    assert [(run["score"], run["outdated"]) for run in board["standings"][0]["history"]] == [
        (None, True),
        (0.95, False),
    ]


def test_submission_that_a_second_clone_accepted_stays_valid_after_a_merge():
    init_competition(count=20, splits=["dev"])
    clone, old_file = (
        shutil.copytree(".", Path("../clone"), ignore=shutil.ignore_patterns(".github")),
        write_predictions(),
    )
    shared_log = Path("history.jsonl").read_text()
    add_dev_rows(4)
    scorer("submit", old_file, "--team", "a", "--submissions", clone / "submissions")
    shutil.copytree(clone / "submissions", "submissions", dirs_exist_ok=True)
    with Path("history.jsonl").open("a") as log:
        log.write((clone / "history.jsonl").read_text().removeprefix(shared_log))
    assert get_standings() == [("a", "run-1", 1)] and not get_rejection_reasons()


@pytest.mark.parametrize(("counts", "expected_counts"), [("finals", "finals"), ("best", "last")])
def test_without_feedback_the_latest_runs_count(counts, expected_counts):
    write_plain_competition(f'counts = "{counts}"\nfeedback = false')
    for error_count in (10, 30, 40):
        upload_labels("a", range(error_count))
    board = get_board()
    tags = [(run["counted"], run["final"]) for run in board["standings"][0]["history"]]
    assert board["counts"] == expected_counts
    if counts == "finals":
        assert tags == [(False, False), (False, True), (False, True)]
        assert get_standings("--reveal") == [("a", "run-2", 0.7)]
    else:
        assert tags == [(False, False), (False, False), (True, False)]
        assert get_standings("--reveal") == [("a", "run-3", 0.6)]


def test_no_rank_change_is_shown_from_a_ranking_that_was_hidden():
    write_plain_competition("feedback = false", usage=USAGE)
    upload_labels("a", range(10))
    upload_labels("b", range(90, 100))
    assert get_standings("--reveal", fields=["team", "rank_change"]) == [("a", None), ("b", None)]


def test_log_order_decides_when_the_clock_goes_back():
    write_plain_competition('counts = "last"', top="format = 2")
    an_hour_ago = datetime.now(UTC) - timedelta(hours=1)
    upload_labels("a", range(10))
    upload_labels("a", range(20), time=an_hour_ago)
    assert get_standings() == [("a", "run-2", 0.8)]
    scorer("submit", write_labels("../p.jsonl", GOLD_LABELS), "--team", "a", "--at", an_hour_ago.isoformat())
    scorer("admin", "reveal", "dev")
    with pytest.raises(SubmissionError, match="revealed before"):
        upload_labels("b", time=an_hour_ago)
    assert get_standings() == [("a", "run-2", 0.8)]


def test_future_time_cannot_be_stated():
    write_plain_competition()
    arguments = "submit", write_labels("../p.jsonl", GOLD_LABELS), "--team", "a", "--at", "2999-01-01"
    assert "is in the future" in run_expecting_error(scorer, *arguments)


@pytest.mark.parametrize(
    ("listed", "other"),
    [("Team 🦉", "Team 🐍"), ("करण", "किरण"), ("C++", "C"), ("Group 1-1", "Group 11"), ("G 1 2", "G 2 1")],
)
def test_different_names_do_not_match(listed, other):
    index = NameIndex({listed: [listed]})
    assert index.find_owner(listed.upper()) == listed and index.find_owner(other) is None


def test_rename_does_not_merge_into_a_team_that_only_has_a_token():
    write_plain_competition()
    upload_labels("a")
    scorer("admin", "team", "idle")
    for name in ("idle", "IDLE"):
        assert 'belongs to the team "idle"' in run_expecting_error(scorer, "admin", "rename", "a", name)
    assert "is now named busy" in rename_team(CompetitionService(Path("submissions")), "idle", "busy")


def test_rejection_names_the_split_that_the_ids_are_from():
    write_jsonl(get_secret_path("test"), generate_labelled_rows("test", 6))
    init_competition(splits=["dev"])
    rows = read_jsonl(write_predictions())
    files = {
        "part": rows[:10],
        "unknown": [{"id": 1, "label": 0}],
        "empty": [],
        "extra": [*rows, {"id": 1, "label": 0}],
    }
    for run, content in files.items():
        write_jsonl(f"submissions/a/{run}/{SUBMISSION_FILE}", content)
    reasons = get_rejection_reasons()
    assert (
        "30 ids missing" in reasons["a/part"] and "none of its ids is in the dev or test data" in reasons["a/unknown"]
    )
    assert "not in the dev file" in reasons["a/extra"] and len(reasons) == 4
    assert not any("encrypted" in reason or "test file" in reason for reason in reasons.values())


def test_upload_goes_to_the_phase_that_is_open_for_its_team():
    write_plain_competition(
        'closes = 2020-01-01T00:00:00Z\n[[phase]]\nname = "practice"\nsplit = "dev"', top="format = 2"
    )
    assert upload_labels("a").phase == "practice"
    replace_in_config("closes = 2020-01-01T00:00:00Z", "")
    with pytest.raises(SubmissionError, match="match the open phases dev and practice"):
        upload_labels("b")
    scorer("admin", "reveal", "dev")
    assert upload_labels("b").phase == "practice"
    write_submission("c", "copied")
    assert [team for team, *_ in get_standings(phase="practice")] == ["a", "b", "c"]


def test_rejection_stays_until_its_own_track_has_a_valid_submission():
    write_plain_competition()
    write_labels("gold/subtaskB_dev.jsonl", GOLD_LABELS)
    rejection = SubmissionRejected(datetime.now(UTC), "a", "subtask_b.csv", "3 ids missing")
    CompetitionService(Path("submissions")).import_submissions([], [rejection, rejection])
    upload_labels("a")
    assert [item["reason"] for item in run_as_json(scorer, "leaderboard")["invalid"]] == ["3 ids missing"]
    upload_labels("a", name="subtask_b.jsonl")
    assert not get_rejection_reasons()


@pytest.mark.parametrize(
    "setting", ["daily_cap = 1", "total_cap = 1", "closes = 2020-01-01T00:00:00Z", "sealed = true"]
)
def test_stricter_setting_is_announced_and_keeps_accepted_submissions(setting):
    init_competition(splits=["dev"], dev="# settings")
    submit_run("a", "dev", 8), submit_run("a", "dev", 4)
    replace_in_config("# settings", setting)
    leaderboard = run_as_json(scorer, "leaderboard")
    assert get_standings() == [("a", "run-2", 0.9)] and not leaderboard["invalid"]
    assert [notice["kind"] for notice in leaderboard["notices"]] == ["configured"]
    assert f"{setting.split()[0]} from " in leaderboard["notices"][0]["text"]
    write_predictions(path=f"submissions/a/copied/{SUBMISSION_FILE}")
    assert list(get_rejection_reasons()) == ["a/copied"]


def test_new_timezone_is_announced_and_keeps_accepted_submissions():
    write_plain_competition("daily_cap = 1", top='timezone = "UTC"')
    for day, hour in [(1, 23), (2, 1)]:
        upload_labels("a", time=datetime(2020, 1, day, hour, tzinfo=UTC))
    replace_in_config("UTC", "Asia/Tokyo")
    leaderboard = run_as_json(scorer, "leaderboard")
    assert not leaderboard["invalid"] and "from UTC to Asia/Tokyo" in leaderboard["notices"][0]["text"]
    assert upload_labels("a", time=datetime(2020, 1, 2, 16, tzinfo=UTC)).run == "run-3"


def test_corrected_deadline_applies_to_stated_times():
    init_competition(splits=["dev"], dev="closes = 2021-01-01T00:00:00Z")
    submit_run("a", "dev", 0, "--at", "2020-06-01")
    replace_in_config("2021-01-01", "2020-01-01")
    assert not get_standings() and "closed at" in get_rejection_reasons()["a/run-1"]


def test_restoring_a_refunded_run_does_not_expel_a_later_one():
    write_plain_competition("total_cap = 1")
    upload_labels("a", range(10))
    scorer("admin", "withdraw", "a", "run-1", "--refund")
    upload_labels("a")
    scorer("admin", "withdraw", "a", "run-1", "--undo")
    assert get_standings() == [("a", "run-2", 1)] and not get_rejection_reasons()


def test_duplicate_upload_updates_its_description():
    write_plain_competition()
    upload_labels("a", description="frist", link="https://example.org")
    result = upload_labels("a", policy=SubmitPolicy.UPLOAD, description="first")
    assert (result.is_duplicate, result.updated_details, result.runs) == (True, True, {"a-mono": "run-1"})
    assert get_standings(fields=["description", "link"]) == [("first", "https://example.org")]


def test_standings_do_not_depend_on_the_working_directory(tmp_path, monkeypatch):
    write_plain_competition(top='tracks = ["a-mono"]')
    write_labels("submissions/a/1/subtask_x.jsonl", GOLD_LABELS)
    submissions = Path("submissions").resolve()
    monkeypatch.chdir(tmp_path)
    for content in ('[track.x]\nlabels = ["h", "m"]', "not TOML"):
        Path("competition.toml").write_text(content)
        assert get_standings(submissions) == [("a", "1", 1)]


def test_organiser_errors_are_not_team_errors():
    init_competition(splits=["dev"])
    submit_run("a")
    with hide_organiser_key():
        service = CompetitionService(Path("submissions"))
        assert service.get_team_status("a") == ("a", "active")
        with pytest.raises(CompetitionConfigError, match="organiser's key"):
            service.get_team_view("a")
    Path("history.jsonl").write_text("<<<<<<< HEAD\n")
    with pytest.raises(CompetitionConfigError, match="line 1"):
        service.get_team_status("a")


def test_snapshot_is_unaffected_by_later_events():
    write_plain_competition()
    upload_labels("a"), upload_labels("b")
    service = CompetitionService(Path("submissions"))
    before = service.get_snapshot().state
    upload_labels("a", range(3))
    after = service.get_snapshot().state
    assert [len(state.get_submissions("a")) for state in (before, after)] == [1, 2]
    assert before.get_team("b") is after.get_team("b")
