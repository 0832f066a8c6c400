"""Small competitions for tests: an unencrypted one with known labels, and encrypted ones that `init` creates."""

import json
import os
import random
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from tests.support import read_jsonl, run_as_json, run_git, scorer, write_jsonl, write_labels

GOLD_LABELS = [0, 1, 1, 0, 1, 0, 0, 0, 1, 1] * 10
SUBMISSION_FILE = "subtask_a_monolingual.jsonl"
SECRET_DIRECTORY = Path("../secret")


def write_plain_competition(phase="", top="", **columns):
    """Write a competition with one dev phase on `GOLD_LABELS`, and no key."""
    write_labels("gold/subtaskA_dev_monolingual.jsonl", GOLD_LABELS, **columns)
    Path("competition.toml").write_text(f'{top}\n[[phase]]\nname = "dev"\n{phase}')


def flip_labels(rows):
    return [label ^ (row in rows) for row, label in enumerate(GOLD_LABELS)]


def write_submission(team, run, wrong=(), **metadata):
    """Copy a run for `GOLD_LABELS` into the submissions directory, with errors on the rows in `wrong`."""
    write_labels(f"submissions/{team}/{run}/{SUBMISSION_FILE}", flip_labels(wrong))
    if metadata:
        Path(f"submissions/{team}/{run}/entry.json").write_text(json.dumps(metadata))


def generate_text(seed, words=40):
    rng = random.Random(str(seed))
    return " ".join("".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=rng.randint(2, 8))) for _ in range(words))


def generate_labelled_rows(seed, count=40, **columns):
    """Return labelled rows whose ids disclose their labels."""
    rows = [{"id": n, "text": generate_text((seed, n)), "label": n % 2} for n in range(count)]
    return [row | {name: values[n] for name, values in columns.items()} for n, row in enumerate(rows)]


def get_secret_path(split):
    return SECRET_DIRECTORY / f"subtaskA_{split}_monolingual.jsonl"


def init_competition(*options, dev="", test=None, top="", splits=("train", "dev", "test"), **columns):
    """Create an encrypted competition, with the default settings unless any are given. Return the standard error."""
    for split in splits:
        write_jsonl(get_secret_path(split), generate_labelled_rows(split, **columns))
    stderr = scorer("init", "--gold", SECRET_DIRECTORY, *options).stderr
    if dev or test is not None or top:
        set_phase_config(dev, test or "", top)
    return stderr


def set_phase_config(dev="", test="", top=""):
    top_level = Path("competition.toml").read_text().partition("[[phase]]")[0]
    Path("competition.toml").write_text(
        f'{top_level}\n[[phase]]\nname = "dev"\n{dev}\n[[phase]]\nname = "test"\n{test}\n{top}'
    )


def replace_in_config(old, new):
    text = Path("competition.toml").read_text()
    assert old in text
    Path("competition.toml").write_text(text.replace(old, new))


def read_published_rows(split):
    return read_jsonl(f"data/subtaskA_{split}_monolingual.jsonl")


def write_predictions(split="dev", wrong=0, path="../answers.jsonl"):
    """Write predictions under the public ids, with errors on the first `wrong` rows of the organiser's file."""
    labels_by_text = {
        row["text"]: row["label"] ^ (n < wrong) for n, row in enumerate(read_jsonl(get_secret_path(split)))
    }
    return write_jsonl(
        path, [{"id": row["id"], "label": labels_by_text[row["text"]]} for row in read_published_rows(split)]
    )


def submit_run(team, split="dev", wrong=0, *options):
    return Path(scorer("submit", write_predictions(split, wrong), "--team", team, *options).stdout.strip())


@contextmanager
def hide_organiser_key():
    with patch.dict(os.environ, XDG_CONFIG_HOME=str(Path("../nowhere").resolve())):
        yield


def get_standings(*options, fields=("team", "run", "score"), phase=None):
    boards = run_as_json(scorer, "leaderboard", *options)["boards"]
    rows = [row for board in boards if phase in (None, board["phase"]) for row in board["standings"]]
    return [tuple(row[name] for name in fields) for row in rows]


def get_rejection_reasons(*options):
    invalid = run_as_json(scorer, "leaderboard", *options)["invalid"]
    return {f"{item['team']}/{item['run'] or item['file']}": item["reason"] for item in invalid}


def list_committed_files():
    """Return the files that `git add -A` stages, except the vendored scorer."""
    run_git("init", "-q", "-b", "main")
    run_git("add", "-A")
    return [name for name in run_git("ls-files").splitlines() if not name.startswith(".github/")]
