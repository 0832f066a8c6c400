"""`scorer admin gold` and `scorer admin export`."""

import csv
import subprocess
from pathlib import Path

from tests.scorer.competition.commands.command_fixtures import (
    get_notices,
    run_admin,
)
from tests.scorer.competition.competition_fixtures import (
    SECRET_DIRECTORY,
    generate_labelled_rows,
    get_secret_path,
    get_standings,
    init_competition,
    list_committed_files,
    read_published_rows,
    submit_run,
    write_predictions,
)
from tests.support import find_program, read_jsonl, run_as_json, run_expecting_error, scorer, write_jsonl


def test_exported_gold_scores_a_submission_stays_out_of_git_and_can_be_corrected():
    init_competition()
    submit_run("a", "dev", 4)
    Path(".gitignore").unlink()
    run_admin("gold", "--out", "plain")
    exported = Path("plain/subtaskA_dev_monolingual.jsonl")
    assert run_as_json(scorer, "score", write_predictions(wrong=4), exported)["metrics"]["accuracy"] == 0.9
    assert not any(name.startswith("plain") for name in list_committed_files())
    write_jsonl(
        exported, [{"id": row["id"], "label": row["label"] ^ (row["original_id"] < 4)} for row in read_jsonl(exported)]
    )
    run_admin("correct", "--gold", exported)
    assert get_standings() == [("a", "run-1", 1)] and len(read_published_rows("dev")) == 40
    assert "--force" in run_expecting_error(scorer, "admin", "gold", "--out", SECRET_DIRECTORY)
    assert "is published" in run_expecting_error(scorer, "admin", "gold", "--out", "data", "--force")


METADATA = {"model": ["human", "gpt4"] * 20, "source": ["news"] * 20 + ["essays"] * 20}
TEST_GOLD = "../out/gold/subtaskA_test_monolingual.jsonl"


def read_ranking(name="test_a-mono"):
    return list(csv.DictReader(Path(f"../out/rankings/{name}.csv").read_text("utf-8-sig").splitlines()))


def test_export_before_the_reveal_feeds_table_and_report_and_reveals_nothing():
    init_competition(**METADATA)
    submit_run("owls", "test", 20)
    submit_run("owls", "test", 4, "--description", "=RoBERTa & 100% more_data")
    submit_run("larks", "test", 10)
    submit_run("baselines", "test", 2)
    submit_run("cheats", "test", 0)
    run_admin("withdraw", "cheats", "run-1")
    run_admin("export", "--out", "../out")
    paths = sorted(Path("../out/test/a-mono").glob("*.jsonl"))
    assert [path.name for path in paths] == ["larks.jsonl", "owls.jsonl"]
    assert run_as_json(scorer, "score", paths[1], TEST_GOLD)["metrics"]["accuracy"] == 0.9
    table = scorer("table", *paths, "--gold", TEST_GOLD, "--by", "model", "--by", "source").stdout
    assert all(name in table for name in ("owls", "larks", "gpt4", "essays"))
    scorer("report", paths[0], TEST_GOLD, "--out", "../report.html")
    assert "gpt4" in Path("../report.html").read_text()

    ranking = read_ranking()
    assert [(row["rank"], row["accuracy"]) for row in ranking] == [("", "0.95"), ("1", "0.9"), ("2", "0.75")]
    assert (ranking[1]["macro_f1"], ranking[1]["description"]) == ("0.9", "'=RoBERTa & 100% more_data")
    assert {score for _, _, score in get_standings(phase="test")} == {None}


def test_ranking_has_the_private_scores_and_compiles():
    init_competition(usage=["public"] * 20 + ["private"] * 20)
    submit_run("Zoë_1", "test", 25, "--description", "[R&D] 100% {北京}")
    run_admin("export", "--out", "../out")
    assert read_ranking()[0]["accuracy"] == "0.75"
    document = (
        r"\documentclass[twocolumn]{article}\usepackage{booktabs}\begin{document}\input{../out/rankings/test_a-mono}"
    )
    Path("paper.tex").write_text(document + r"\end{document}")
    log = subprocess.run(
        [find_program("pdflatex"), "-halt-on-error", "paper.tex"], capture_output=True, check=True
    ).stdout
    text = subprocess.run([find_program("pdftotext"), "paper.pdf", "-"], capture_output=True, text=True).stdout
    assert "75.00" in text and "[R&D] 100%" in text and b"Overfull" not in log


def test_export_has_only_the_rows_that_every_team_answered():
    init_competition()
    submit_run("early", "test", 4)
    write_jsonl(get_secret_path("test"), generate_labelled_rows("test", 50))
    run_admin("correct", "--gold", SECRET_DIRECTORY)
    submit_run("late", "test", 2)
    assert "10 test rows of track a-mono are omitted" in run_admin("export", "--out", "../out").stderr
    for team, expected in {"early": 0.9, "late": 0.95}.items():
        metrics = run_as_json(scorer, "score", f"../out/test/a-mono/{team}.jsonl", TEST_GOLD)["metrics"]
        assert metrics["accuracy"] == expected


def test_correct_adds_metadata_to_gold_that_has_none_without_a_notice():
    init_competition()
    write_jsonl(get_secret_path("test"), generate_labelled_rows("test", **METADATA))
    run_admin("correct", "--gold", SECRET_DIRECTORY)
    run_admin("export", "--out", "../out")
    assert {row["model"] for row in read_jsonl(TEST_GOLD)} == {"human", "gpt4"} and not get_notices()


def test_export_stays_out_of_git_and_published_directories_and_replaces_only_an_export():
    init_competition()
    submit_run("a", "test")
    scorer("leaderboard", "--out", "../public")
    for directory in ("data/out", "site", "../public/out"):
        assert "is published" in run_expecting_error(scorer, "admin", "export", "--out", directory, "--force")
    for _ in range(2):
        run_admin("export", "--out", "paper")
    assert not any(name.startswith("paper") for name in list_committed_files())
    Path("paper/notes.txt").write_text("Mine")
    assert "--force" in run_expecting_error(scorer, "admin", "export", "--out", "paper")
