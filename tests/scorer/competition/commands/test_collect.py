"""`scorer admin collect`, on what Moodle and Canvas export."""

import gzip
import io
import itertools
import os
import shutil
import zipfile
from contextlib import chdir
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.scorer.competition.commands.command_fixtures import (
    PAST_DEADLINE,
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
    get_rejection_reasons,
    get_secret_path,
    get_standings,
    init_competition,
    submit_run,
)
from tests.scorer.competition.kill_points import run_until_killed
from tests.support import run_expecting_error, scorer, write_jsonl

ADA = "Ada Lovelace_11_assignsubmission_file"
LAST = 'counts = "last"'
ON_TIME = ("--at", "2020-01-09T08:00")


def write_worksheet(*lines, header="Identifier,Full name,Last modified (submission)"):
    Path("../worksheet.csv").write_text("\n".join([header, *lines]), "utf-8-sig")
    return "--times", "../worksheet.csv"


def get_teams():
    return [team for (team,) in get_standings(fields=["team"])]


def test_every_file_gets_a_status_and_a_rerun_records_nothing():
    init_competition(top=ROSTER)
    inner = io.BytesIO()
    with zipfile.ZipFile(inner, "w") as archive:
        archive.writestr("work/answers.csv", format_predictions_csv(4))
    path = write_zip(
        {
            f"{ADA}/my answers.csv": format_predictions_csv(),
            f"{ADA}/report.pdf": "%PDF",
            "Cy Young_14_assignsubmission_file_/answers.csv": "id,label\n1,0\n",
            "Muller Zoe_12_assignsubmission_file_work.zip": inner.getvalue(),
            "Nobody Known_13_assignsubmission_file/answers.csv": format_predictions_csv(),
            "__MACOSX/._x": "",
        }
    )
    assert collect_files(path, status=1) == ["accepted", "skipped", "rejected", "accepted", "rejected"]
    event_log = Path("history.jsonl").read_bytes()
    assert collect_files(path, status=1) == [
        "already submitted",
        "skipped",
        "rejected",
        "already submitted",
        "rejected",
    ]
    assert Path("history.jsonl").read_bytes() == event_log
    assert get_standings() == [("Ada Lovelace", "run-1", 1), ("owls", "run-1", 0.9)]
    assert "Cy Young/answers.csv" in get_rejection_reasons()
    assert collect_files(write_zip({"Cy Young_14_assignsubmission_file/a.csv": format_predictions_csv()})) == [
        "accepted"
    ]
    assert not get_rejection_reasons()


def test_after_the_deadline_no_file_date_makes_a_submission_punctual():
    init_competition(dev=PAST_DEADLINE)
    directory = write_directory({"Bo Li.csv": format_predictions_csv()})
    os.utime(f"{directory}/Bo Li.csv", (0, 10**9))
    for path in (directory, write_zip({f"{ADA}/a.csv": format_predictions_csv()})):
        assert "--times FILE" in run_expecting_error(scorer, "admin", "collect", path)
    assert not get_standings() and not get_rejection_reasons()
    assert "in the future" in run_expecting_error(scorer, "admin", "collect", directory, "--at", "2999-01-01T10:00")
    assert collect_files(directory, *ON_TIME) == ["accepted"]


def test_worksheet_gives_each_participants_time_and_an_extension_admits_a_late_file():
    init_competition(dev=PAST_DEADLINE)
    names = ["Ada Lovelace_11", "Bo Li_12", "Bo Li_13", "Participant_15"]
    path = write_zip({f"{name}_assignsubmission_file/a.csv": format_predictions_csv() for name in names})
    times = write_worksheet(
        'Participant 11,Ada Lovelace,"Thursday, 9 January 2020, 4:12 PM"',
        'Participant 12,Bo Li,"10 January 2020, 7:01 AM GMT-5"',
        'Participant 13,Bo Li,"10 January 2020, 12:59 PM GMT+1"',
        "Participant 14,Cy Young,-",
        "Participant 15,,2020-01-10 12:00",
    )
    assert collect_files(path, *times, status=1) == ["accepted", "rejected", "accepted", "accepted"]
    assert get_teams() == ["Ada Lovelace", "Bo Li 13", "Participant"]
    run_admin("extend", "Bo Li 12", "--until", "2020-01-10T13:00")
    assert "Bo Li 12" in get_teams()


@pytest.mark.parametrize(("times", "expected"), [(("09", "11"), []), (("11", "09"), ["Ada Lovelace"])])
def test_corrected_time_replaces_the_wrong_one(times, expected):
    init_competition(dev=PAST_DEADLINE)
    path = write_zip({f"{ADA}/a.csv": format_predictions_csv()})
    for day in times:
        run_admin("collect", path, *write_worksheet(f"Participant 11,Ada Lovelace,2020-01-{day} 10:00"), status=None)
    assert get_teams() == expected and len(list(Path("submissions").glob("*/*"))) == 1


@pytest.mark.parametrize("header", ["Group", "Gruppe"])
def test_moodle_group_id_is_not_read_as_a_participants_id(header):
    init_competition(dev=PAST_DEADLINE)
    names = ["Owls_11", "Larks_12"]
    path = write_zip({f"{name}_assignsubmission_file/a.csv": format_predictions_csv() for name in names})
    times = write_worksheet(
        "Participant 11,Ada Lovelace,Larks,2020-01-09 10:00",
        "Participant 12,Bo Li,Owls,2020-01-11 10:00",
        "Participant 13,Cy Young,Owls,2020-01-11 10:00",
        header=f"Identifier,Full name,{header},Last modified (submission)",
    )
    if header != "Group":
        assert "--column team=NAME" in run_admin("collect", path, *times, status=1).stdout and not get_teams()
        times += ("--column", f"team={header}")
    assert collect_files(path, *times, status=1) == ["accepted", "rejected"]
    assert get_teams() == ["Larks"]


def test_columns_of_a_german_worksheet_can_be_named():
    init_competition(top=ROSTER)
    path = write_zip({f"{ADA}/a.csv": format_predictions_csv()})
    times = write_worksheet(
        'Teilnehmer/in11,Ada Lovelace,"Montag, 2. März 2026, 09:05"',
        header="ID,Vollständiger Name,Zuletzt geändert (Abgabe)",
    )
    assert "--column name=NAME --column time=NAME" in run_expecting_error(scorer, "admin", "collect", path, *times)
    columns = ["--column", "name=Vollständiger Name", "--column", "time=Zuletzt geändert (Abgabe)"]
    assert "2026-03-02 09:05:00" in run_admin("collect", path, *times, *columns).stdout


@pytest.mark.parametrize("options", [(), ON_TIME])
def test_canvas_late_mark_decides_lateness(options):
    init_competition(dev=PAST_DEADLINE, top=ROSTER)
    files = {
        "lovelaceada_11_901_pred.csv-1.gz": gzip.compress(format_predictions_csv().encode()),
        "libo_LATE_12_902_a.csv": format_predictions_csv(),
        "youngcy_14_text.html": "",
    }
    assert collect_files(write_zip(files), *options, status=1) == ["rejected", "accepted", "rejected"]
    assert get_teams() == ["Ada Lovelace"] and "closed at" in get_rejection_reasons()["owls/run-1"]


def test_canvas_file_that_is_no_longer_marked_late_counts():
    init_competition(dev=PAST_DEADLINE)
    late = {"LATE_anon_x7Kq2_902_a.csv": format_predictions_csv()}
    for _ in range(2):
        assert "LATE" in run_admin("collect", write_zip(late), status=1).stderr
    assert list(get_rejection_reasons()) == ["anon_x7Kq2/run-1"]
    collect_files(write_zip({"anon_x7Kq2_902_a.csv": format_predictions_csv()}))
    assert get_teams() == ["anon_x7Kq2"]


def test_deadline_that_is_set_after_a_collect_applies_to_its_files():
    init_competition(dev=LAST)
    path = write_zip({"libo_LATE_12_902_a.csv": format_predictions_csv(), "ada_11_901_a.csv": format_predictions_csv()})
    assert "set `closes`" in run_admin("collect", path).stderr
    config_path = Path("competition.toml")
    config_path.write_text(config_path.read_text().replace(LAST, f"{LAST}\n{PAST_DEADLINE}", 1))
    assert collect_files(path, status=1) == ["already submitted", "rejected"] and get_teams() == ["ada"]


def test_return_to_earlier_predictions_is_reported_and_counts_with_its_time():
    init_competition(dev=LAST)
    for error_count in (4, 8, 4):
        path = write_zip({f"{ADA}/a.csv": format_predictions_csv(error_count)})
        messages = run_admin("collect", path).stderr
    assert "run-2 is the team's last run" in messages
    times = write_worksheet(f"Participant 11,Ada Lovelace,{datetime.now(UTC).isoformat()}")
    assert [collect_files(path, *times) for _ in range(2)] == [["accepted"], ["already submitted"]]
    assert get_standings() == [("Ada Lovelace", "run-3", 0.9)]


def test_file_collected_before_the_deadline_counts_although_it_is_submitted_again_after_it():
    init_competition(dev=LAST)
    path = write_zip({f"{ADA}/a.csv": format_predictions_csv()})
    collect_files(path)
    config_path = Path("competition.toml")
    deadline = f"closes = {datetime.now(UTC).isoformat()}"
    config_path.write_text(config_path.read_text().replace(LAST, f"{LAST}\n{deadline}", 1))
    times = write_worksheet(f"Participant 11,Ada Lovelace,{datetime.now(UTC).isoformat()}")
    assert collect_files(path, *times, status=1) == ["rejected"]
    assert get_standings() == [("Ada Lovelace", "run-1", 1)]


def test_canvas_deadline_does_not_replace_a_known_time():
    init_competition(dev=f"{PAST_DEADLINE}\n{LAST}")
    path = write_zip({"bo_1_9_a.csv": format_predictions_csv(8)})
    collect_files(path, *ON_TIME)
    submit_run("bo", "dev", 4, "--at", "2020-01-09T20:00")
    assert collect_files(path) == ["already submitted"] and get_standings() == [("bo", "run-2", 0.9)]


def test_file_without_a_time_among_canvas_files_is_rejected_alone():
    init_competition(dev=PAST_DEADLINE)
    directory = write_directory(dict.fromkeys(["Di.csv", "ada_1_901_a.csv"], format_predictions_csv()))
    assert collect_files(directory, status=1) == ["rejected", "accepted"]


def test_new_download_restores_no_withdrawn_or_replaced_submission():
    init_competition(dev=LAST, top=ROSTER)
    files = {
        f"{ADA}/a.csv": format_predictions_csv(8),
        "Cy Young_14_assignsubmission_file/a.csv": format_predictions_csv(),
    }
    collect_files(write_zip(files))
    run_admin("withdraw", "Cy Young", "run-1")
    submit_run("Ada Lovelace", "dev", 4)
    assert collect_files(write_zip(files), status=1) == ["already submitted", "rejected"]
    assert collect_files(write_zip(files), *ON_TIME, status=1)[1] == "rejected"
    assert get_standings() == [("Ada Lovelace", "run-2", 0.9)]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Bo Li (2).csv", ["Bo Li"]),
        ("bo_li_final_v2.csv", ["Bo Li"]),
        ("Group 2 answers.csv", ["2"]),
        ("Lovelace (2).csv", []),
        ("answers 2.csv", []),
        ("Chen Bo Li.csv", []),
    ],
)
def test_file_is_never_assigned_to_someone_with_part_of_its_name(name, expected):
    init_competition(top='[roster]\n"Bo Li" = []\n2 = ["Ada Lovelace"]')
    collect_files(write_directory({name: format_predictions_csv()}), status=0 if expected else 1)
    assert get_teams() == expected


def test_different_authors_stay_different_teams_without_a_roster():
    init_competition()
    names = ["Team 🦉.csv", "Team 🐍.csv", "Team A!.csv", "Team A&.csv"]
    collect_files(write_directory(dict.fromkeys(names, format_predictions_csv())), status=1)
    assert set(get_teams()) == {"Team 🦉", "Team 🐍"}


def test_file_names_do_not_decide_which_of_two_files_came_last():
    init_competition(dev=LAST)
    path = write_zip({f"{ADA}/final.csv": format_predictions_csv(), f"{ADA}/old.csv": format_predictions_csv(20)})
    assert collect_files(path, status=1) == ["rejected", "rejected"] and "which came last" in read_grades()[0]["note"]
    submit_run("Ada Lovelace")
    collect_files(path, status=1)
    assert get_standings() == [("Ada Lovelace", "run-1", 1)] and not get_rejection_reasons()
    copies = {f"Bo Li_12_assignsubmission_file/{name}.csv": format_predictions_csv() for name in "ab"}
    assert collect_files(write_zip(copies)) == ["accepted", "already submitted"]


def test_file_that_lacks_added_rows_counts_only_with_a_stated_earlier_time():
    init_competition()
    path = write_zip({f"{ADA}/a.csv": format_predictions_csv(4)})
    write_jsonl(get_secret_path("dev"), generate_labelled_rows("dev", 50))
    run_admin("correct", "--gold", SECRET_DIRECTORY)
    assert collect_files(path, status=1) == ["rejected"] and not get_standings()
    assert collect_files(path, *ON_TIME) == ["accepted"]
    assert get_standings() == [("Ada Lovelace", "run-1", 0.9)]


def test_killed_collect_imports_every_file_or_none():
    init_competition(dev=PAST_DEADLINE, splits=["dev"])
    shutil.rmtree(".github")
    path = write_directory({f"{name}.csv": format_predictions_csv() for name in ("Ada", "Bo")})
    command, outcomes = ["admin", "collect", path, *ON_TIME], set()
    get_standings()
    for step_count in itertools.count():
        with chdir(shutil.copytree(".", f"../copy-{step_count}")):
            if not run_until_killed(command, step_count):
                break
            outcomes.add((len(get_standings()), len(get_rejection_reasons())))
            scorer(*command)
            assert get_standings() == [("Ada", "run-1", 1), ("Bo", "run-1", 1)] and not get_rejection_reasons()
    assert outcomes == {(0, 0), (2, 0)}
