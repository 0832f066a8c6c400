"""Helpers for the tests of the organiser's commands."""

import csv
import io
import zipfile
from pathlib import Path

from tests.scorer.competition.competition_fixtures import write_predictions
from tests.support import read_jsonl, run_as_json, scorer

PAST_DEADLINE = "closes = 2020-01-10T12:00:00Z"
ROSTER = '[roster]\n"Ada Lovelace" = []\nowls = ["Zoë Müller", "Bo Li"]\n"Cy Young" = []'


def run_admin(*arguments, **options):
    return scorer("admin", *arguments, **options)


def get_notices():
    return [notice["text"] for notice in run_as_json(scorer, "leaderboard")["notices"]]


def read_grades(*options):
    return list(csv.DictReader(io.StringIO(run_admin("grades", *options).stdout.lstrip("\ufeff"))))


def format_predictions_csv(error_count=0):
    rows = read_jsonl(write_predictions("dev", error_count))
    return "id,label\n" + "".join(f"{row['id']},{row['label']}\n" for row in rows)


def write_zip(files):
    """Every member is dated before `PAST_DEADLINE`, which must have no effect."""
    with zipfile.ZipFile("../download.zip", "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name, (2020, 1, 9, 8, 0, 0)), content)
    return "../download.zip"


def write_directory(files):
    for name, content in files.items():
        path = Path("../download", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
    return "../download"


def collect_files(*options, status=0):
    """Run `admin collect`, and return each file's status."""
    lines = run_admin("collect", *options, status=status).stdout.splitlines()
    return [line.split(": ")[1] for line in lines if not line.startswith(" ")]
