"""The teachers' page, run as it is written, on a class of 40."""

import csv
import re
import shlex
import zipfile
from pathlib import Path

import openpyxl
import pytest

from tests.scorer.competition.competition_fixtures import generate_text, list_committed_files, replace_in_config
from tests.support import ROOT, read_jsonl, run_as_json, scorer

PAGE = (ROOT / "docs" / "teachers.md").read_text("utf-8")
STUDENTS = [
    "Ada Lovelace",
    "Bo Li",
    "Zoë Müller",
    *(f"Student {letter}{letter}{n}" for n, letter in enumerate("x" * 37)),
]
ABSENT, LATE, BY_EMAIL = STUDENTS[-1], "Bo Li", "Ada Lovelace"


def save_essays(authors):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Student", "Essay", "Author"])
    for text, author in authors.items():
        workbook.active.append(["A pupil of last year", text, author])
    workbook.save("../essays.xlsx")


def format_predictions(authors, error_count):
    opposite = {"human": "AI", "AI": "human"}
    rows = [(row["id"], authors[row["text"]]) for row in read_jsonl("data/main_test.jsonl")]
    return "id,label\n" + "".join(
        f"{i},{opposite[label] if n < error_count else label}\n" for n, (i, label) in enumerate(rows)
    )


def test_from_a_spreadsheet_to_grades(tmp_path, monkeypatch):
    commands = iter(re.findall(r"(?m)^scorer (.*)", "".join(re.findall(r"(?ms)^```bash\n(.*?)^```", PAGE))))

    def run_next(name, status=0):
        command = next(commands)
        assert command.startswith(name)
        return scorer(*shlex.split(command), status=status)

    authors = {generate_text(number): ["human", "AI"][number % 2] for number in range(200)}
    save_essays(authors)
    members = (f"{student.replace(' ', ',')},{index}@example.org\n" for index, student in enumerate(STUDENTS))
    Path("../class.csv").write_text("First name,Last name,Email address\n" + "".join(members))
    monkeypatch.chdir(tmp_path)
    run_next("init")
    monkeypatch.chdir("course")
    (zone, deadline) = re.search(r"(?ms)^```toml\n(timezone = \S+).*?^(closes = \S+)", PAGE).groups()
    replace_in_config('timezone = "UTC"', zone)
    replace_in_config("# closes = 2030-02-14T23:59:59-12:00", deadline)
    assert not any("pupil" in Path(name).read_text(errors="replace") for name in list_committed_files())

    error_counts = {student: number % 20 for number, student in enumerate(STUDENTS)}
    worksheet = ["Identifier,Full name,Last modified (submission)"]
    with zipfile.ZipFile("../submissions.zip", "w") as archive:
        for number, student in enumerate(STUDENTS):
            if student not in (ABSENT, BY_EMAIL):
                member = zipfile.ZipInfo(f"{student}_{number}_assignsubmission_file/answers.csv", (2026, 3, 4, 9, 0, 0))
                archive.writestr(member, format_predictions(authors, error_counts[student]))
                day = "Monday, 2" if student == LATE else "Sunday, 1"
                worksheet.append(f'Participant {number},{student},"{day} March 2026, 4:{number:02} PM"')
    Path("../worksheet.csv").write_text("\n".join(worksheet))
    collected = run_next("admin collect", status=1)
    assert "37 accepted, 1 rejected" in collected.stderr and re.search(f"{LATE}_.*closed at", collected.stdout)

    Path("../ada.csv").write_text(format_predictions(authors, 0))
    run_next("submit")
    run_next("admin extend")

    # The first test text was mislabelled, so those who got just that one "wrong" were right about everything.
    first = read_jsonl("data/main_test.jsonl")[0]["text"]
    save_essays(authors | {first: "AI" if authors[first] == "human" else "human"})
    assert f"{LATE} moved from 4 to 2" in run_next("admin correct").stdout

    run_next("admin grades")
    with open("../grades.csv", encoding="utf-8-sig") as table:
        rows = {row["member"]: row for row in csv.DictReader(table)}
    assert list(rows) == STUDENTS and rows.pop(ABSENT)["note"] == "no submission" and "extension" in rows[LATE]["note"]
    for student, row in rows.items():
        assert float(row["private_score"]) == pytest.approx(1 - abs(error_counts[student] - 1) / 40)

    run_next("admin grades")
    with open("../moodle.csv", encoding="utf-8-sig") as table:
        assert next(csv.DictReader(table)) == {"Email address": "0@example.org", "Full name": BY_EMAIL, "Grade": "19.5"}

    assert not any(row["score"] for row in run_as_json(scorer, "leaderboard")["boards"][1]["standings"])
    run_next("admin reveal")
    run_next("leaderboard")
    board = run_as_json(scorer, "leaderboard")["boards"][1]
    assert {row["team"]: str(row["rank"]) for row in board["standings"]} == {s: row["rank"] for s, row in rows.items()}
    assert next(commands, None) is None
