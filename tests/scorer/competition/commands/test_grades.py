"""Rosters from class lists, and `scorer admin grades`."""

from pathlib import Path

import pytest

from tests.scorer.competition.commands.command_fixtures import (
    ROSTER,
    collect_files,
    format_predictions_csv,
    read_grades,
    run_admin,
    write_directory,
    write_zip,
)
from tests.scorer.competition.competition_fixtures import (
    SECRET_DIRECTORY,
    generate_labelled_rows,
    get_secret_path,
    get_standings,
    init_competition,
    list_committed_files,
    replace_in_config,
    submit_run,
)
from tests.support import run_expecting_error, scorer, write_jsonl

CANVAS_GRADEBOOK = """Student,ID,SIS User ID,SIS Login ID,Section,Detector (501)
,,,,,Manual Posting
    Points Possible,,,,,10.00
"Li, Bo",4101,007,bli,NLP 1,
"Young, Cy",4102,S002,cyoung,NLP 1,
"Student, Test",4199,,0a1b2c3d,NLP 1,
"""


def init_with_class_list(content, *options):
    Path("../class.csv").write_text(content)
    return init_competition("--roster", "../class.csv", *options)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("First name,Surname,Email\nAda,O'Neil,a@example.org\n", [("Ada O'Neil", "Ada O'Neil")]),
        (CANVAS_GRADEBOOK, [("Li, Bo", "Li Bo"), ("Young, Cy", "Young Cy")]),
        ('"Identifier","Full name"\n"Participant 11","Ada"\n', [("Ada", "Ada")]),
        ("sep=;\nFirst name;Last name\nBo;Li\n", [("Bo Li", "Bo Li")]),
        ("team;login\nowls;ada\nOwls;bo\n", [("ada", "owls"), ("bo", "owls")]),
        ("Name,Groups\nAda,Monday\nBo,Monday\n", [("Ada", "Ada"), ("Bo", "Bo")]),
        ("Name,Team\nAda,N/A\nBo,N/A\nCy,-\nDi,#N/A\n", [(name, name) for name in ("Ada", "Bo", "Cy", "Di")]),
        ("Name,Team\nAda,Team 🦉\nBo,Team 🐍\n", [("Ada", "Team 🦉"), ("Bo", "Team 🐍")]),
    ],
)
def test_roster_is_imported_from_a_class_list(content, expected):
    init_with_class_list(content)
    assert [(row["member"], row["team"]) for row in read_grades()] == expected
    assert "# for each team and track" in Path("competition.toml").read_text()


@pytest.mark.parametrize("content", ["name\nBo Li\nbo li\n", "Name,Team\nAda,R&D\nBo,R/D\n"])
def test_different_people_or_teams_never_get_one_team_name(content):
    Path("../class.csv").write_text(content)
    assert " 3: " in run_expecting_error(scorer, "init", "--roster", "../class.csv")


def test_columns_of_a_class_list_can_be_named():
    Path("../class.csv").write_text("Vorname;Nachname\nGiven;Family\n")
    assert "--column first_name=NAME" in run_expecting_error(scorer, "init", "--roster", "../class.csv")
    init_competition("--roster", "../class.csv", "--column", "first_name=Vorname", "--column", "last_name=Nachname")
    assert [row["member"] for row in read_grades()] == ["Given Family"]


def test_new_class_list_keeps_aliases_and_lists_removed_names():
    init_with_class_list("Name\nBo Li\nCy Young\n")
    replace_in_config('"Bo Li" = ["Bo Li"]', '"Bo Li" = ["Bo Li", "Bobby Lee"]')
    Path("../class.csv").write_text("Name\nBo Li\nAda Lovelace\n")
    for is_first in (True, False):
        assert ("no longer on it: Cy Young." in scorer("init", "--roster", "../class.csv").stderr) == is_first
    collect_files(write_directory({"Bobby Lee.csv": format_predictions_csv()}))
    rows = read_grades("--phase", "dev")
    assert [(row["member"], row["rank"]) for row in rows] == [("Bo Li", "1"), ("Ada Lovelace", "")]
    replace_in_config('"Bobby Lee" = "Bo Li"', '"Bobby Lee" = "Bo Lee"')
    assert "not on the roster" in run_expecting_error(scorer, "leaderboard")


def test_grades_have_a_row_for_every_member_and_reveal_nothing():
    init_competition(test="", top=ROSTER, usage=["public"] * 20 + ["private"] * 20)
    submit_run("owls", "test", 25)
    fields = ("member", "rank", "public_score", "private_score", "note")
    assert [tuple(map(row.get, fields)) for row in read_grades("--phase", "test")] == [
        ("Ada Lovelace", "", "", "", "no submission"),
        ("Zoë Müller", "1", "0.0", "0.75", ""),
        ("Bo Li", "1", "0.0", "0.75", ""),
        ("Cy Young", "", "", "", "no submission"),
    ]
    assert read_grades("--phase", "dev")[1]["note"] == "no submission"
    assert read_grades()[1]["test_private_score"] == "0.75" and get_standings() == [("owls", "run-1", 0)]


def test_grades_never_replace_an_edited_table():
    init_competition(top=ROSTER)
    for _ in range(2):
        run_admin("grades", "--out", "grades.csv")
    Path("grades.csv").write_bytes(Path("grades.csv").read_bytes().replace(b"no submission", b"ill", 1))
    assert "--force" in run_expecting_error(scorer, "admin", "grades", "--out", "grades.csv")
    assert not any(name.startswith((".scorer", "grades")) for name in list_committed_files())


def test_canvas_table_has_the_layout_of_its_importer_and_ids_stay_private():
    init_with_class_list(CANVAS_GRADEBOOK)
    collect_files(write_zip({"marriedname_4101_9_a.csv": format_predictions_csv(5)}))
    run_admin("rename", "Li Bo", "owls")
    options = ["--phase", "dev", "--points", "10", "--assignment", "Detector (501)"]
    assert run_admin("grades", "--format", "canvas", *options).stdout.lstrip("\ufeff").splitlines() == [
        "Student,ID,SIS User ID,SIS Login ID,Section,Detector (501)",
        "Points Possible,,,,,10.0",
        '"Li, Bo",4101,007,bli,NLP 1,8.75',
        '"Young, Cy",4102,S002,cyoung,NLP 1,',
    ]
    assert not any(b"cyoung" in Path(name).read_bytes() for name in list_committed_files())
    assert "--roster FILE" in run_expecting_error(scorer, "admin", "grades", "--format", "moodle")


def test_moodle_table_has_no_row_with_an_empty_id():
    rows = ["Participant 11,Ada,a@example.org,7,Owls", "Participant 12,Bo,b@example.org,,Owls", ",Cy,,,Owls"]
    init_with_class_list("\n".join(["Identifier,Full name,Email address,ID number,Group", *rows]))
    submit_run("Owls", "test", 4)
    result = run_admin("grades", "--format", "moodle", "--phase", "test")
    assert result.stdout.lstrip("\ufeff").splitlines() == [
        "Identifier,Email address,Full name,Grade,Last modified (grade)",
        "Participant 11,a@example.org,Ada,90.0,",
        "Participant 12,b@example.org,Bo,90.0,",
    ]
    assert "not in the table: Cy" in result.stderr


def test_error_metric_is_not_converted_to_a_grade():
    rows = [row | {"label": 3} for row in generate_labelled_rows("dev")]
    write_jsonl(SECRET_DIRECTORY / "subtaskC_dev.jsonl", rows)
    Path("../class.csv").write_text(CANVAS_GRADEBOOK)
    scorer("init", "--gold", SECRET_DIRECTORY, "--roster", "../class.csv")
    assert "ranked by MAE" in run_expecting_error(scorer, "admin", "grades", "--format", "canvas", status=2)


def test_grades_name_the_teams_that_keep_added_rows_unscored():
    init_competition()
    submit_run("owls")
    assert not run_admin("grades").stderr
    write_jsonl(get_secret_path("dev"), generate_labelled_rows("dev", 50))
    run_admin("correct", "--gold", SECRET_DIRECTORY)
    warning = run_admin("grades").stderr
    assert "10 added rows are scored for no team" in warning and "owls" in warning
