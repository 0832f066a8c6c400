"""Bundles for Codabench, checked against how Codabench treats them."""

import io
import json
import subprocess
import sys
import zipfile
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path

import pytest
import yaml

from tests.scorer.competition.competition_fixtures import (
    SUBMISSION_FILE,
    init_competition,
    list_committed_files,
    replace_in_config,
    write_predictions,
)
from tests.support import read_jsonl, run_expecting_error, scorer, write_jsonl

BUNDLE = "codabench/a-mono.zip"


@pytest.fixture
def skip_pip(monkeypatch):
    monkeypatch.setattr("scorer.competition.codabench.bundle.build_scoring_program", dict)


def read_manifest():
    return yaml.safe_load(zipfile.ZipFile(BUNDLE).read("competition.yaml"))


def extract_member(name, directory):
    zipfile.ZipFile(io.BytesIO(zipfile.ZipFile(BUNDLE).read(name))).extractall(directory)


def get_current_phase(now):
    """Return the phase that Codabench's hourly job selects: the last phase that is running, or that has no end."""
    names = [None]
    for phase in read_manifest()["phases"]:
        if "end" not in phase or phase["start"] < f"{now:%Y-%m-%d %H:%M:%S}" < phase["end"]:
            names.append(phase["name"])
    return names[-1]


def format_days_from_now(days):
    return (datetime.now(UTC) + timedelta(days=days)).isoformat()


@pytest.mark.parametrize(
    ("dev", "test"),
    [
        ("", ""),
        (f"closes = {format_days_from_now(9)}", ""),
        ("", f"opens = {format_days_from_now(9)}"),
        ("", f"closes = {format_days_from_now(4)}"),
    ],
    ids=["no dates", "dev closes", "test opens", "test closes"],
)
def test_dev_stays_current_and_phases_follow_one_another(skip_pip, dev, test):
    init_competition(dev=dev, test=test)
    scorer("bundle")
    assert get_current_phase(datetime.now(UTC) + timedelta(hours=2)) == "dev"
    times = [phase[edge] for phase in read_manifest()["phases"] for edge in ("start", "end")]
    assert all(earlier < later for earlier, later in pairwise(times))


def test_bundle_warns_of_settings_that_codabench_cannot_follow(skip_pip):
    init_competition(dev="daily_cap = 1\ncloses = 2099-01-31T23:59:59-12:00", top='[roster]\nowls = ["ada"]')
    replace_in_config('"UTC"', '"Europe/Sofia"')
    stderr = scorer("bundle").stderr
    assert "no roster" in stderr and "not in Europe/Sofia" in stderr and "an end for phase test" in stderr
    dev = read_manifest()["phases"][0]
    assert (dev["end"], dev["max_submissions_per_day"]) == ("2099-02-01 11:59:59", 1) and dev["max_submissions"] > 100


def test_a_bundle_stays_out_of_git_and_replaces_only_a_bundle(skip_pip):
    init_competition()
    Path(".gitignore").unlink()
    write_jsonl("exports/notes.txt", [])
    for _ in range(2):
        scorer("bundle", "--out", "exports")
    assert [name for name in list_committed_files() if name.startswith("exports")] == ["exports/notes.txt"]
    Path("exports/a-mono.zip").write_text("mine")
    assert "--force" in run_expecting_error(scorer, "bundle", "--out", "exports")


def test_the_bundle_scores_in_a_clean_environment_and_holds_no_secret_label():
    init_competition(usage=["public"] * 20 + ["private"] * 20)
    scorer("bundle")
    manifest = read_manifest()
    assert {manifest["image"], manifest["terms"], manifest["pages"][0]["file"]} <= set(
        zipfile.ZipFile(BUNDLE).namelist()
    )
    if manifest["docker_image"] != "python:{}.{}-slim".format(*sys.version_info) or sys.platform != "linux":
        pytest.skip("the bundle's program is built for another Python")
    extract_member("scoring_program.zip", "app/program")
    Path("app/output").mkdir()
    arguments = yaml.safe_load(Path("app/program/metadata.yaml").read_text())["command"].split()[1:]

    def run_program(phase, rows):
        extract_member(f"reference_{phase}.zip", "app/input/ref")
        write_jsonl(f"app/input/res/directory/{SUBMISSION_FILE}", rows)
        # -S leaves out every installed library.
        process = subprocess.run(
            [sys.executable, "-S", *arguments], cwd="app/program", env={}, capture_output=True, text=True
        )
        scores = process.stderr if process.returncode else json.loads(Path("app/output/scores.json").read_text())
        return sum("label" in row for row in read_jsonl("app/input/ref/gold.jsonl")), scores

    ranking_metric = manifest["leaderboards"][0]["columns"][0]["key"]
    assert "39 ids missing" in run_program("dev", read_jsonl(write_predictions())[:1])[1]
    label_count, scores = run_program("dev", read_jsonl(write_predictions(wrong=5)))
    assert (label_count, scores[ranking_metric]) == (20, 0.75)
    assert run_program("test", read_jsonl(write_predictions("test"))) == (0, {"accuracy": 0, "macro_f1": 0})

    scorer("admin", "reveal", "test")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("scorer.competition.codabench.bundle.build_scoring_program", dict)
        scorer("bundle")
    label_count, scores = run_program("test", read_jsonl(write_predictions("test", wrong=22)))
    assert (label_count, scores[ranking_metric]) == (20, 0.9)


@pytest.mark.parametrize(("feedback", "expected"), [("true", "Force_Best"), ("false", "Force_Last")])
def test_placeholder_scores_never_select_the_best_submission(skip_pip, feedback, expected):
    init_competition(test=f'counts = "best"\nfeedback = {feedback}\npublic_share = 0.5')
    assert "rerun only the submissions that are on the leaderboard" in scorer("bundle").stderr
    assert read_manifest()["leaderboards"][0]["submission_rule"] == expected
