"""Submission times, limits and encryption, and that every submission route accepts the same files."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from scorer.competition import encryption as sealing
from scorer.competition.commands.submit import submit_predictions
from scorer.competition.service import CompetitionService, SubmitPolicy
from scorer.competition.submissions.storage import SubmissionMetadata
from scorer.competition.submissions.uploads import validate_upload
from scorer.errors import InputError
from scorer.io.sources import list_sources
from tests.scorer.competition.competition_fixtures import (
    GOLD_LABELS,
    SUBMISSION_FILE,
    get_rejection_reasons,
    get_standings,
    hide_organiser_key,
    init_competition,
    replace_in_config,
    set_phase_config,
    submit_run,
    write_plain_competition,
    write_predictions,
    write_submission,
)
from tests.support import SAMPLE, baselines, read_jsonl, run_expecting_error, scorer, write_jsonl, write_labels

PAST = "closes = 2020-01-10T00:00:00Z"


def test_deadlines_and_limits():
    dates = "opens = 2020-01-01T00:00:00+09:00\ncloses = 2020-01-05T00:00:00-12:00"
    init_competition(dev=f"{dates}\ndaily_cap = 1\ntotal_cap = 3")
    replace_in_config('"UTC"', '"Asia/Tokyo"')
    attempts = [
        ("2019-12-31T14:59Z", "opens at"),
        ("2019-12-31T15:00Z", ""),
        ("2020-01-01T23:59", "daily limit"),
        ("2020-01-02T00:00", ""),
        ("2020-01-05T12:01Z", "closed at"),
        ("2020-01-05T12:00Z", ""),
        ("2020-01-03", "total limit"),
    ]
    for time, expected in attempts:
        assert (
            expected
            in scorer("submit", write_predictions(), "--team", "a", "--at", time, status=int(bool(expected))).stderr
        )
    assert [len(history) for (history,) in get_standings(fields=["history"])] == [3] and not get_rejection_reasons()


@pytest.mark.parametrize("metadata", [None, {"submitted": "2020-01-01T00:00:00Z"}])
def test_copied_submission_ignores_its_self_reported_time(metadata):
    init_competition(dev=PAST)
    path = write_predictions(path=f"submissions/a/1/{SUBMISSION_FILE}")
    os.utime(path, (0, 0))
    if metadata:
        path.with_name("entry.json").write_text(json.dumps(metadata))
    assert not get_standings() and "closed at" in get_rejection_reasons()["a/1"]


def test_runs_without_metadata_use_the_daily_limit_in_natural_order():
    write_plain_competition("daily_cap = 2")
    for run in ("run-10", "run-2", "run-9"):
        write_submission("a", run)
    assert list(get_rejection_reasons()) == ["a/run-10"] and "daily limit" in get_rejection_reasons()["a/run-10"]


def test_recorded_time_survives_a_copy_and_a_move_but_not_a_modification(tmp_path, monkeypatch):
    init_competition(dev="daily_cap = 9")
    write_predictions(wrong=4, path=f"submissions/a/1/{SUBMISSION_FILE}")
    ((received,),) = get_standings(fields=["history"])
    replace_in_config("daily_cap = 9", f"closes = {datetime.now(UTC).isoformat()}")
    monkeypatch.chdir(shutil.copytree(".", tmp_path / "backup", ignore=shutil.ignore_patterns(".github")))
    Path("submissions/a").rename("submissions/b")
    assert get_standings(fields=["team", "history"]) == [("b", received)] and not get_rejection_reasons()
    write_predictions(path=f"submissions/b/1/{SUBMISSION_FILE}")
    assert not get_standings() and "closed at" in get_rejection_reasons()["b/1"]
    shutil.rmtree("submissions/b")
    assert "no longer in its directory" in get_rejection_reasons()["b/1"]


def test_participant_clone_writes_only_the_run_and_cannot_state_a_time():
    init_competition()
    history = Path("history.jsonl").read_bytes()
    with hide_organiser_key():
        assert submit_run("a", "test") == Path("submissions/a/run-1")
        assert "only the organiser" in run_expecting_error(
            scorer, "submit", write_predictions(), "--team", "a", "--at", "2020-01-01"
        )
        assert "organiser's key" in run_expecting_error(scorer, "leaderboard") + run_expecting_error(
            scorer, "admin", "reveal", "test"
        )
    assert Path("history.jsonl").read_bytes() == history
    assert get_standings("--reveal") == [("a", "run-1", 1)]


@pytest.mark.parametrize("by_setting", [False, True])
def test_nothing_counts_after_the_reveal(by_setting):
    init_competition()
    submit_run("a", "test", 10)
    with hide_organiser_key():
        late = shutil.move(submit_run("b", "test").parent, "../late")
    if by_setting:
        replace_in_config("revealed = false", "revealed = true")
    else:
        scorer("admin", "reveal", "test")
    assert get_standings() == [("a", "run-1", 0.75)]
    assert "revealed before" in run_expecting_error(scorer, "submit", write_predictions("test"), "--team", "a")
    shutil.copytree(late, "submissions/b")
    assert get_standings() == [("a", "run-1", 0.75)] and "revealed before" in get_rejection_reasons()["b/run-1"]


def test_default_test_phase_has_a_daily_limit():
    init_competition()
    for _ in range(5):
        submit_run("a", "test")
    assert "daily limit" in run_expecting_error(scorer, "submit", write_predictions("test"), "--team", "a")


def test_invalid_submissions_are_listed_beside_valid_ones():
    write_plain_competition()
    for run in ("fine", "short", "link", "metadata", "name", "deep"):
        write_submission(run, run, range(9))
    write_labels(f"submissions/short/short/{SUBMISSION_FILE}", [0])
    Path(f"submissions/link/link/{SUBMISSION_FILE}").unlink()
    Path(f"submissions/link/link/{SUBMISSION_FILE}").symlink_to(Path("gold/subtaskA_dev_monolingual.jsonl").resolve())
    Path("submissions/metadata/metadata/entry.json").write_text('{"submitted": "0001-01-01T00:00:00+01:00"}')
    Path(f"submissions/name/name/{SUBMISSION_FILE}").rename("submissions/name/name/submission.csv")
    Path("submissions/fine/fine/README.md").write_text("Notes")
    Path("submissions/deep/deep/code").mkdir()
    Path("submissions/deep/deep/code/train.py").touch()
    Path("submissions/loose.csv").touch()
    assert get_standings() == [("deep", "deep", 0.91), ("fine", "fine", 0.91)]
    expected = {
        "short/short": "99 ids missing",
        "link/link": "is a link",
        "metadata/metadata": "entry.json",
        "name/name": SUBMISSION_FILE,
        "deep/deep": "only predictions",
        "/loose.csv": "<team>/<run>/",
    }
    leaderboard = get_rejection_reasons()
    assert leaderboard.keys() == expected.keys() and all(
        expected[name] in reason for name, reason in leaderboard.items()
    )
    assert scorer("validate", "submissions", status=1).stderr.count("Error: ") == len(expected)


def write_zip(path, name):
    with zipfile.ZipFile(path, "w") as archive:
        archive.write(write_predictions(), name)


def write_csv(path, name):
    Path(path).write_text(
        "id,label\n" + "".join(f"{row['id']},{row['label']}\n" for row in read_jsonl(write_predictions()))
    )


@pytest.mark.parametrize(
    ("make", "name", "inner"),
    [
        (write_zip, "subtask_a_monolingual.zip", SUBMISSION_FILE),
        (write_zip, "run.zip", "a/b.jsonl"),
        (write_csv, "submission.csv", ""),
    ],
)
def test_validate_submit_and_leaderboard_accept_the_same_files(make, name, inner):
    init_competition()
    Path("submissions/a/1").mkdir(parents=True)
    make(f"submissions/a/1/{name}", inner)
    assert "valid for track a-mono, 40 rows" in scorer("validate", "submissions").stdout
    scorer("submit", f"submissions/a/1/{name}", "--team", "b")
    assert get_standings() == [("a", "1", 1), ("b", "run-1", 1)] and not get_rejection_reasons()


def test_track_is_resolved_from_ids():
    scorer("init", "--gold", SAMPLE)
    ids = [row["id"] for row in read_jsonl("data/subtaskC_test.jsonl")]
    scorer("submit", write_labels("p.jsonl", [1] * len(ids), id=ids), "--team", "a")
    assert Path("submissions/a/run-1/subtask_c.jsonl.sealed").exists()
    assert "--subtask" in run_expecting_error(scorer, "submit", write_labels("p.jsonl", [1]), "--team", "a", status=2)


def test_encrypted_submission_counts_only_for_its_author():
    init_competition()
    sealed = submit_run("a", "test") / f"{SUBMISSION_FILE}.sealed"
    assert b"label" not in sealed.read_bytes()
    shutil.copytree("submissions/a/run-1", "submissions/thief/copy")
    shutil.copytree("submissions/a/run-1", "submissions/forger/copy")
    metadata = Path("submissions/forger/copy/entry.json")
    metadata.write_text(json.dumps({"phase": "test"}))
    write_predictions("test", path=f"submissions/careless/plain/{SUBMISSION_FILE}")
    assert get_standings() == [("a", "run-1", None)] and get_standings("--reveal") == [("a", "run-1", 1)]
    expected = {
        "thief/copy": "encrypted for",
        "forger/copy": "encrypted for",
        "careless/plain": "encrypted submissions only",
    }
    assert (
        all(expected[name] in reason for name, reason in get_rejection_reasons().items())
        and len(get_rejection_reasons()) == 3
    )


def test_encrypted_submission_survives_a_move_by_the_organiser_and_corruption_is_found_without_the_key():
    init_competition()
    submit_run("owls", "test")
    Path("submissions/owls").rename("submissions/ada")
    with hide_organiser_key():
        scorer("validate", "submissions")
        sealed = submit_run("bob", "test") / f"{SUBMISSION_FILE}.sealed"
        sealed.write_bytes(sealed.read_bytes()[:-1])
        assert "corrupt" in run_expecting_error(scorer, "validate", sealed)
    assert get_standings("--reveal") == [("ada", "run-1", 1)]


def test_encrypted_size_is_independent_of_labels():
    init_competition(count=2000, splits=["test"])
    ids = [row["id"] for row in read_jsonl("ids/subtaskA_test_monolingual.jsonl")]
    scorer("submit", write_labels("p.jsonl", [0] * len(ids), id=ids), "--team", "constant")
    submit_run("varied", "test")
    assert len({path.stat().st_size for path in Path("submissions").rglob("*.sealed")}) == 1


def test_small_encrypted_file_cannot_exhaust_memory():
    init_competition()
    submit_run("fine", "test")
    public_key = CompetitionService(Path("submissions")).competition.config.public_key
    nested = b"[" + b"[]," * 5 * 2**20 + b"[]]"
    for run, line in {"array": nested, "label": b'{"id": 0, "label": %s}' % nested}.items():
        sealed = sealing.encrypt(line + b"\n", public_key, "entry", "bomb", "test", "a-mono", padded_size=0)
        write_jsonl(f"submissions/bomb/{run}/entry.json", [{"phase": "test"}])
        Path(f"submissions/bomb/{run}/{SUBMISSION_FILE}.sealed").write_bytes(sealed)
    command = ["sh", "-c", 'ulimit -v 700000; exec "$0" -m scorer leaderboard --json', sys.executable]
    process = subprocess.run(command, capture_output=True, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}, check=True)
    leaderboard = json.loads(process.stdout)
    assert len(leaderboard["invalid"]) == 2 and leaderboard["boards"][1]["standings"][0]["team"] == "fine"


def test_submit_never_replaces_a_run():
    write_labels(SUBMISSION_FILE, GOLD_LABELS, text=GOLD_LABELS)
    scorer("submit", SUBMISSION_FILE, "--team", "a", "--run", "x")
    assert read_jsonl(f"submissions/a/x/{SUBMISSION_FILE}")[0] == {"id": 0, "label": 0}
    assert "never replaced" in run_expecting_error(scorer, "submit", SUBMISSION_FILE, "--team", "a", "--run", "X")
    assert "invalid team or run name" in run_expecting_error(scorer, "submit", SUBMISSION_FILE, "--team", "../a")
    assert "spelled" in run_expecting_error(scorer, "submit", SUBMISSION_FILE, "--team", "A")
    with ThreadPoolExecutor(8) as pool:
        results = list(
            pool.map(
                lambda _: submit_predictions(
                    Path("submissions"), "b", list_sources(SUBMISSION_FILE), SubmissionMetadata()
                ),
                range(24),
            )
        )
    assert {item.directory for item in results} == set(Path("submissions/b").iterdir()) and len(results) == 24


def test_stored_file_does_not_disclose_the_gold_order():
    write_plain_competition()
    gold = "gold/subtaskA_dev_monolingual.jsonl"
    write_jsonl(gold, sorted(read_jsonl(gold), key=lambda row: row["label"]))
    scorer("submit", write_labels(SUBMISSION_FILE, GOLD_LABELS), "--team", "a")
    assert read_jsonl(f"submissions/a/run-1/{SUBMISSION_FILE}") == read_jsonl(SUBMISSION_FILE)


def build_upload(service, split="dev", wrong=0):
    return validate_upload(service.competition, list_sources(write_predictions(split, wrong)))


def test_limits_hold_across_threads_and_services():
    init_competition(dev="total_cap = 5")
    services = [CompetitionService(Path("submissions")) for _ in range(3)]
    uploads = [build_upload(services[0], wrong=wrong) for wrong in range(18)]

    def send(number):
        try:
            return services[number % 3].submit("a", uploads[number]).run
        except InputError as error:
            return str(error)

    with ThreadPoolExecutor(9) as pool:
        results = list(pool.map(send, range(18)))
    assert sorted(set(results)) == [
        "over the total limit of 5 in track a-mono, phase dev",
        *(f"run-{n}" for n in range(1, 6)),
    ]
    assert len(list(Path("submissions/a").iterdir())) == 5 and not get_rejection_reasons()


def test_retried_upload_is_a_duplicate_even_after_the_limit_or_the_deadline():
    init_competition(test="total_cap = 3\nsealed = true")
    service = CompetitionService(Path("submissions"))
    results = [
        service.submit("a", build_upload(service, "test", wrong), policy=SubmitPolicy.UPLOAD)
        for wrong in (1, 1, 2, 1, 1)
    ]
    assert [item.run for item in results] == ["run-1", "run-1", "run-2", "run-3", "run-3"]
    set_phase_config(test=f"closes = {datetime.now(UTC).isoformat()}\nsealed = true")
    assert (
        CompetitionService(Path("submissions"))
        .submit("a", build_upload(service, "test", 1), policy=SubmitPolicy.UPLOAD)
        .is_duplicate
    )


def test_long_lived_service_sees_admin_commands_and_parses_no_file_twice(monkeypatch):
    init_competition(dev=f"{PAST}\ndaily_cap = 2", test='counts = "finals"\nfinals = 1')
    service = CompetitionService(Path("submissions"))
    with pytest.raises(InputError, match="closed at"):
        service.submit("a", build_upload(service))
    version = service.get_version()
    scorer("admin", "extend", "a", "--until", datetime.now(UTC) + timedelta(hours=1))
    assert service.get_version() != version
    service.submit("a", build_upload(service, wrong=4))
    submit_run("a", "test", 8)
    scorer("admin", "rename", "a", "b")
    service.select_finals("a", "test", ["RUN-2"], track="a-mono")
    with pytest.raises(InputError, match="no valid run"):
        service.select_finals("b", "test", ["run-1"])

    monkeypatch.setattr("scorer.competition.evaluation.evaluator.read_predictions", None)
    dev, test = CompetitionService(Path("submissions")).get_team_view("a").boards
    assert (dev.open, dev.left_today, dev.left_total, dev.attempts[0].score) == (True, 1, None, 0.9)
    assert [(attempt.run, attempt.chosen) for attempt in test.attempts] == [("run-2", True)]


def test_submit_killed_within_its_log_line_keeps_its_stated_time():
    init_competition(dev=PAST)
    program = (
        "import os, scorer.io.transaction as transaction; from scorer.cli import main\n"
        "def write_half(path, offset, content):\n"
        "    with open(path, 'ab') as stream: stream.write(content[:-20])\n"
        "    os.kill(os.getpid(), 9)\n"
        "transaction._append_once = write_half; main()"
    )
    arguments = ["submit", write_predictions(wrong=4), "--team", "b", "--at", "2020-01-05"]
    assert subprocess.run([sys.executable, "-c", program, *arguments]).returncode == -9
    assert get_standings() == [("b", "run-1", 0.9)] and not get_rejection_reasons()


def test_corrupt_event_log_is_reported_with_its_line():
    init_competition()
    Path("history.jsonl").write_text(Path("history.jsonl").read_text() + "<<<<<<< HEAD\n")
    assert "history.jsonl, line 2" in run_expecting_error(scorer, "leaderboard")
    Path("history.jsonl").write_text('{"event": "opened", "format": 4}\n')
    assert "newer scorer" in run_expecting_error(scorer, "leaderboard")


def test_run_checks_the_rules_before_training_and_encrypts_its_submission():
    init_competition(dev=PAST, test="sealed = true")
    assert "closed at" in run_expecting_error(
        baselines, "run", "majority", "--subtask", "a-mono", "--data", "data", "--team", "a"
    )
    assert not Path("runs").exists()
    baselines("run", "majority", "--subtask", "a-mono", "--data", "data", "--split", "test")
    assert Path(f"submissions/baselines/majority-1/{SUBMISSION_FILE}.sealed").exists()
    assert get_standings(fields=["team", "baseline"]) == [("majority", True)]
