"""A competition on GitHub: pull requests, commit notes, and the workflows' own commands."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from contextlib import chdir
from functools import partial
from importlib.metadata import packages_distributions, requires
from pathlib import Path
from unittest.mock import patch

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from scorer.competition.vendoring import VENDORED_REQUIREMENTS, render_workflows
from tests.scorer.competition.competition_fixtures import (
    SUBMISSION_FILE,
    get_rejection_reasons,
    get_standings,
    hide_organiser_key,
    init_competition,
    replace_in_config,
    submit_run,
    write_predictions,
)
from tests.scorer.competition.mock_github import MockGitHub, commit_all, run_git_with_environment
from tests.support import ROOT, find_program, run_expecting_error, run_git, scorer, write_labels

IN_TIME, NEXT_DAY, LATE = "2020-01-01T10:00:00Z", "2020-01-02T10:00:00Z", "2020-03-01T00:00:00Z"
PHASE_SETTINGS = "closes = 2020-01-31T00:00:00Z\ndaily_cap = 1"
ROSTER = '[roster]\nowls = ["Ada"]\nfoxes = ["bob"]\n'


@pytest.fixture
def github(server):
    init_competition(
        dev=PHASE_SETTINGS, test='sealed = true\ncounts = "finals"\nfinals = 1\nfeedback = false', top=ROSTER
    )
    return MockGitHub(server)


def write_run(team, run, wrong=0):
    write_predictions(wrong=wrong, path=f"submissions/{team}/{run}/{SUBMISSION_FILE}")


def write_encrypted_run(team, wrong=0):
    with hide_organiser_key():
        submit_run(team, "test", wrong)


def run_review(github, head, author="ada", status=0):
    with patch.dict(os.environ, github.environment, GITHUB_HEAD_REF=author), hide_organiser_key():
        return scorer("review", head, "--author", author, status=status).stderr


def run_leaderboard(github, *options):
    """Return the run times and the rejection reasons on a fresh runner, which pushes its notes as the workflow does."""
    with chdir(github.create_runner()), patch.dict(os.environ, github.environment):
        run_git("fetch", "-q", "origin", "+refs/notes/*:refs/notes/*")
        leaderboard = json.loads(scorer("leaderboard", "--github", "--json", *options).stdout)
        run_git("push", "-q", "origin", "refs/notes/receipts")
        assert not run_git("status", "--porcelain")
    rows = [row for board in leaderboard["boards"] for row in board["standings"]]
    times = {
        f"{row['team']}/{run['run']}": run["time"].replace("+00:00", "Z") for row in rows for run in row["history"]
    }
    return times, {f"{item['team']}/{item['run']}": item["reason"] for item in leaderboard["invalid"]}


def link_to_other_team():
    Path("submissions/owls/new").mkdir()
    Path(f"submissions/owls/new/{SUBMISSION_FILE}").symlink_to(f"../../foxes/old/{SUBMISSION_FILE}")


def test_review_rejects_invalid_changes(github):
    write_run("owls", "old"), write_run("foxes", "old")
    commit_all()
    github.push_main(IN_TIME)
    cases = [
        (lambda: write_run("foxes", "new"), "not in team"),
        (lambda: write_run("baselines", "new"), "not in team"),
        (lambda: write_run("owls", "old", wrong=1), "cannot be changed"),
        (lambda: shutil.rmtree("submissions/owls"), "cannot be changed"),
        (lambda: Path("submissions/owls/old/entry.json").write_text("{}"), "cannot be changed"),
        (lambda: Path("competition.toml").write_text('organisers = ["ada"]'), "only organisers"),
        (lambda: Path("history.jsonl").write_text(""), "only organisers"),
        (lambda: (write_run("owls", "a"), write_run("owls", "b")), "daily limit"),
        (lambda: (write_run("owls", "a"), Path("submissions/owls/a/run.py").touch()), "only predictions"),
        (lambda: write_labels(f"submissions/owls/a/{SUBMISSION_FILE}", [0]), "ids missing"),
        (lambda: write_predictions("test", path=f"submissions/owls/a/{SUBMISSION_FILE}"), "encrypted submissions only"),
        (lambda: Path("submissions/owls/finals-test.txt").write_text("run-9"), "no valid run"),
        (link_to_other_team, "regular"),
    ]
    for change, expected in cases:
        assert expected in run_review(github, github.push("ada", change, NEXT_DAY), status=1)
        run_git("branch", "-qD", "ada")
    # The organiser pushed a submission for the team on the first day.
    assert "daily limit" in run_review(
        github, github.push("ada", partial(write_run, "owls", "new", 3), IN_TIME), status=1
    )


def test_without_a_roster_a_login_is_one_team_and_an_empty_login_is_not_an_organiser(github):
    replace_in_config(ROSTER, "")
    commit_all()
    for team, status in {"Ada": 0, "ada": 1, "bob": 1}.items():
        run_review(github, github.push("Ada", partial(write_run, team, "1"), IN_TIME), "Ada", status)
        run_git("branch", "-qD", "Ada")
    head = github.push("eve", lambda: Path("competition.toml").write_text("format = 1"), IN_TIME)
    assert "only organisers" in run_expecting_error(scorer, "review", head, "--author", "")


def test_encrypted_run_copied_from_an_unmerged_pull_request_is_rejected(github):
    replace_in_config(ROSTER, "")
    commit_all()
    original = github.push("ada", partial(write_encrypted_run, "ada"), IN_TIME)

    def copy_run():
        run_git("checkout", original, "--", "submissions/ada")
        run_git("mv", "submissions/ada", "submissions/eve")

    assert 'encrypted for team "ada"' in run_review(github, github.push("eve", copy_run, IN_TIME), "eve", status=1)
    github.merge("eve")
    times, reasons = run_leaderboard(github)
    assert times == {} and 'encrypted for team "ada"' in reasons["eve/run-1"]


def test_encrypted_run_keeps_its_time_through_the_organisers_moves(github):
    replace_in_config(ROSTER, "")
    commit_all()
    github.push_and_merge("ada", partial(write_encrypted_run, "ada"), IN_TIME)
    for old, new in [("ada", "owls"), ("owls", "larks")]:
        run_git("mv", f"submissions/{old}", f"submissions/{new}")
        commit_all()
        github.push_main(LATE)
    assert run_leaderboard(github) == ({"larks/run-1": IN_TIME}, {})


def test_lowering_a_limit_by_commit_keeps_merged_submissions(github):
    replace_in_config("daily_cap = 1", "daily_cap = 2")
    commit_all()
    github.push_and_merge("ada", lambda: (write_run("owls", "1"), write_run("owls", "2")), IN_TIME)
    replace_in_config("daily_cap = 2", "daily_cap = 1")
    commit_all()
    github.push_and_merge("ada", lambda: (write_run("owls", "3"), write_run("owls", "4")), NEXT_DAY)
    times, reasons = run_leaderboard(github)
    assert list(times) == ["owls/1", "owls/2", "owls/3"] and "daily limit of 1" in reasons["owls/4"]
    assert {headers["X-GitHub-Api-Version"] for _, headers, _ in github.server.requests} == {"2022-11-28"}


def test_review_uses_the_push_time_and_not_the_approval_time(github):
    run_review(github, github.push("ada", partial(write_run, "owls", "1"), IN_TIME))
    assert "closed at" in run_review(github, github.push("ada", partial(write_run, "owls", "1", 2), LATE), status=1)


def test_leaderboard_uses_github_times_and_logins(github):
    def backdated():
        write_run("owls", "backdated")
        Path("submissions/owls/backdated/entry.json").write_text(f'{{"submitted": "{NEXT_DAY}"}}')

    github.push_and_merge("ada", partial(write_run, "owls", "on-time"), IN_TIME)
    github.push_and_merge("ada", partial(write_run, "owls", "same-day"), "2020-01-01T09:00:00Z")
    github.push_and_merge("ada", backdated, LATE)
    github.push_and_merge("ada", partial(write_run, "foxes", "forged"), NEXT_DAY)
    github.push_and_merge("bob", partial(write_run, "foxes", "edited"), IN_TIME)
    github.push_and_merge("bob", partial(write_run, "foxes", "edited", 1), NEXT_DAY)
    write_run("foxes", "pushed")
    commit_all(), commit_all()
    github.push_main(NEXT_DAY, "bob")
    expected = {
        "owls/same-day": "daily limit",
        "owls/backdated": "closed at",
        "foxes/forged": "not in this team",
        "foxes/edited": "changed by bob",
    }
    for _ in range(2):
        times, rejected = run_leaderboard(github)
        assert times == {"owls/on-time": IN_TIME, "foxes/pushed": NEXT_DAY}
        assert rejected.keys() == expected.keys() and all(expected[name] in reason for name, reason in rejected.items())
        github.remaining_requests = 0  # The second time, the notes come from the repository.
    # The organiser's own clone fetches the notes, and so agrees.
    assert {run for _, run, _ in get_standings("--reveal")} == {
        "on-time",
        "pushed",
    } and get_rejection_reasons() == rejected


@pytest.mark.parametrize("how", ["merge", "squash", "rebase"])
def test_submission_can_be_fixed_in_its_pull_request_and_the_branch_reused(github, how):
    github.push("ada", lambda: write_labels(f"submissions/owls/1/{SUBMISSION_FILE}", [0]), "2020-01-01T09:00:00Z")
    github.push("ada", partial(write_run, "owls", "1"), IN_TIME)
    github.merge("ada", how, keep_branch=True)
    run_review(github, github.push("ada", partial(write_run, "owls", "2"), NEXT_DAY))
    github.merge("ada", "squash")
    assert run_leaderboard(github) == ({"owls/1": IN_TIME, "owls/2": NEXT_DAY}, {})


@pytest.mark.parametrize("update", [("merge", "--no-edit"), ("rebase",)])
def test_updating_a_branch_after_the_deadline_keeps_its_time(github, update):
    github.push("ada", partial(write_run, "owls", "1"), IN_TIME)
    github.push_and_merge("bob", partial(write_run, "foxes", "1"), NEXT_DAY)
    run_review(github, github.push("ada", partial(run_git_with_environment, *update, "main"), LATE, actor="boss"))
    github.merge("ada", "squash")
    assert run_leaderboard(github) == ({"owls/1": IN_TIME, "foxes/1": NEXT_DAY}, {})


@pytest.mark.parametrize("how", ["squash", "rebase"])
def test_merge_that_github_links_late_gets_the_right_note(github, how):
    github.is_lagging = True
    github.push("ada", partial(write_run, "owls", "1", 1), "2020-01-01T09:00:00Z")
    github.push_and_merge("ada", partial(write_run, "owls", "1"), IN_TIME, how)
    assert run_leaderboard(github) == ({"owls/1": IN_TIME}, {})
    github.lists_merges_late = True
    github.push_and_merge("bob", partial(write_run, "foxes", "1"), IN_TIME, how)
    assert list(run_leaderboard(github)[1]) == ["foxes/1"]
    github.is_lagging = False
    assert run_leaderboard(github) == ({"owls/1": IN_TIME, "foxes/1": IN_TIME}, {})


def test_finals_and_the_reveal_follow_commit_order(github):
    finals = Path("submissions/owls/finals-test.txt")
    github.push_and_merge("ada", partial(write_encrypted_run, "owls", 8), IN_TIME)
    github.push_and_merge("ada", lambda: (write_encrypted_run("owls"), finals.write_text("Run-1/")), NEXT_DAY)
    github.push_and_merge("bob", lambda: finals.write_text("run-2"), NEXT_DAY)
    github.push("bob", partial(write_encrypted_run, "foxes", 4), NEXT_DAY)
    github.push("ada", lambda: (write_encrypted_run("owls"), finals.write_text("run-3")), "2099-01-01T00:00:00Z")
    replace_in_config("feedback = false", "feedback = false\nrevealed = true")
    commit_all()
    github.merge("bob")
    github.merge("ada", "squash")
    assert "revealed before" in run_leaderboard(github)[1]["owls/run-3"]
    assert get_standings() == [("foxes", "run-1", 0.9), ("owls", "run-1", 0.8)]


def test_logged_events_reach_the_workflow(github):
    github.push_and_merge("ada", partial(write_run, "owls", "1"), LATE)
    scorer("admin", "extend", "owls", "--until", "2020-03-02")  # Before the workflow has written a note.
    submit_run("foxes", "dev", 0, "--at", NEXT_DAY)
    scorer("admin", "rename", "owls", "larks")
    commit_all()
    github.push_main("2020-07-01T00:00:00Z")
    assert run_leaderboard(github) == ({"larks/1": LATE, "foxes/run-1": NEXT_DAY}, {})
    run_review(github, github.push("ada", partial(write_run, "larks", "2"), IN_TIME))


def read_key(tmp_path):
    return next((tmp_path / "config").rglob("*.key")).read_text()


def test_long_push_needs_few_requests_and_the_workflow_recovers_from_the_rate_limit(github, tmp_path):
    for number in range(45):
        write_run("baselines", number)
        commit_all()
    github.push_main(IN_TIME)
    github.remaining_requests = 70
    failed, _ = github.run_workflow("leaderboard.yml", SCORER_KEY=read_key(tmp_path))
    assert failed.returncode == 1 and "rate limit" in failed.stderr
    github.remaining_requests = 70
    process, runner = github.run_workflow("leaderboard.yml", SCORER_KEY=read_key(tmp_path))
    assert process.returncode == 0 and "No label leak was found" in process.stderr, process.stderr
    assert len(json.loads((runner / "site/leaderboard.json").read_text())["boards"][0]["standings"]) == 45


def test_the_review_workflow_annotates_lines_without_the_key(github):
    def run(change):
        return github.run_workflow("review.yml", NUMBER="1", COMMIT=github.push("ada", change, IN_TIME), AUTHOR="ada")[
            0
        ]

    assert run(partial(write_run, "owls", "1")).returncode == 0
    rejected = run(lambda: write_labels(f"submissions/owls/1/{SUBMISSION_FILE}", [9]))
    assert rejected.returncode == 1 and f"::error file=submissions/owls/1/{SUBMISSION_FILE},line=1::" in rejected.stdout


def test_workflows_pass_actionlint_and_publish_from_a_fork_too():
    scorer("init")
    files = [*Path(".github/workflows").iterdir(), *ROOT.glob(".github/workflows/*")]
    process = subprocess.run([find_program("actionlint"), *files], capture_output=True, text=True)
    assert process.returncode == 0, process.stdout
    for name, content in render_workflows(".", "-c constraints.txt .", entries_only=True, python="3.15").items():
        assert (ROOT / name).read_text() == content
    job = yaml.safe_load(Path(".github/workflows/leaderboard.yml").read_text())["jobs"]["publish"]
    upload, deploy = job["steps"][-2:]
    assert "fork" not in job["if"]
    assert upload["with"]["name"] == deploy["with"]["artifact_name"] and "github.run_attempt" in upload["with"]["name"]


def build_isolated_python(libraries, directory):
    """A `python` that sees these libraries and what they need, and not the installed toolkit."""

    required = list(libraries)
    for name in required:
        requirements = map(Requirement, requires(name) or ())
        required += [
            canonicalize_name(item.name)
            for item in requirements
            if not item.marker or item.marker.evaluate({"extra": ""})
        ]
    site = Path(sysconfig.get_path("purelib"))
    modules = {
        module
        for module, owners in packages_distributions().items()
        if set(map(canonicalize_name, owners)) & set(required)
    }
    (directory / "site").mkdir(parents=True)
    for path in site.iterdir():
        if path.name.partition(".")[0] in modules:
            (directory / "site" / path.name).symlink_to(path)
    command = (
        f'PYTHONPATH="$PYTHONPATH":{shlex.quote(str(directory / "site"))} exec {shlex.quote(sys.executable)} -S "$@"'
    )
    (directory / "python").write_text(f"#!/bin/sh\n{command}\n")
    (directory / "python").chmod(0o755)
    return {"PATH": f"{directory}:{os.environ['PATH']}", "PYTHONDONTWRITEBYTECODE": "1"}


def test_vendored_scorer_needs_only_its_listed_libraries(github, tmp_path):
    environment = build_isolated_python(VENDORED_REQUIREMENTS, tmp_path / "bin")

    def run(command, *arguments, **more):
        process = subprocess.run(
            [*shlex.split(command), *arguments], env=environment | more, capture_output=True, text=True
        )
        return process.returncode, process.stderr

    secrets, validate = (
        hook["entry"] for hook in yaml.safe_load(Path(".pre-commit-config.yaml").read_text())["repos"][0]["hooks"]
    )
    copy = validate.removesuffix(" validate")
    status, expected = run(copy, "submit", write_predictions("test"), "--team", "owls")
    assert status == 0, expected
    assert run(copy, "leaderboard", "--out", "site", SCORER_KEY=read_key(tmp_path))[0] == 0
    plain = write_predictions("test", path=f"submissions/owls/2/{SUBMISSION_FILE}")
    run_git("add", "-A")
    assert "encrypted submissions only" in run(validate, plain)[1] and "unencrypted predictions" in run(secrets)[1]
