"""Boards that are ranked by the organiser's function, and extra metrics as columns."""

from pathlib import Path

import pandas as pd
import pytest

from scorer.competition.leaderboard.schema import Board, RunSummary, Standing
from scorer.display.site.chart import build_chart, format_tick_label
from scorer.metrics.registry import METRICS
from tests.scorer.competition.competition_fixtures import (
    GOLD_LABELS,
    SECRET_DIRECTORY,
    flip_labels,
    generate_labelled_rows,
    get_standings,
    hide_organiser_key,
    init_competition,
    replace_in_config,
    submit_run,
    write_plain_competition,
    write_submission,
)
from tests.scorer.display.browser_fixtures import DESKTOP, check_accessible, list_visible_teams, open_tab
from tests.scorer.server.server_fixtures import ServerProcess, issue_token
from tests.support import read_jsonl, run_as_json, run_expecting_error, scorer, write_jsonl, write_labels

SOURCE = """
open("../executed", "w").close()

def cost(y_true, y_pred):
    return (5 * (y_pred > y_true) + (y_pred < y_true)).mean()
"""
TRACK = '[track.essays]\nlabels = ["human", "ai"]\nmetric = "costs:cost"\ndirection = "lowest"\n'
EXECUTED = Path("../executed")


def submit_errors(team, label, count):
    """Submit predictions that are wrong on `count` rows of the class `label`."""
    gold = {row["text"]: row["label"] for row in read_jsonl(SECRET_DIRECTORY / "essays_dev.jsonl")}
    rows = [{"id": row["id"], "label": gold[row["text"]]} for row in read_jsonl("data/essays_dev.jsonl")]
    for row in [row for row in rows if row["label"] == label][:count]:
        row["label"] ^= 1
    scorer("submit", write_jsonl("../subtask_essays.jsonl", rows), "--team", team)


@pytest.fixture
def competition():
    """A competition whose track "essays" has a custom metric, which is not approved yet."""
    init_competition(splits=["dev"])
    Path("costs.py").write_text(SOURCE)
    Path("competition.toml").write_text(Path("competition.toml").read_text() + TRACK)
    write_jsonl(SECRET_DIRECTORY / "essays_dev.jsonl", generate_labelled_rows("essays"))
    scorer("init", "--gold", SECRET_DIRECTORY)


def test_approved_function_ranks_the_board_in_its_direction(competition):
    assert "run `scorer admin metric costs:cost`" in run_expecting_error(scorer, "leaderboard")
    assert not EXECUTED.exists()
    scorer("admin", "metric", "costs:cost")
    submit_errors("accusers", label=0, count=2)
    submit_errors("doubters", label=1, count=4)
    assert get_standings(fields=("team", "score", "rank")) == [("doubters", 0.1, 1), ("accusers", 0.25, 2)]
    assert "0.1000" in scorer("leaderboard", "--out", "site").stdout
    assert "cost, where lower is better" in Path("site/index.html").read_text()
    assert "only built-in metrics" in run_expecting_error(scorer, "bundle", "--out", "../bundles")


def test_changed_code_needs_a_new_approval_and_is_then_rescored(competition):
    scorer("admin", "metric", "costs:cost")
    submit_errors("owls", label=0, count=2)
    assert get_standings(fields=["score"]) == [(0.25,)]
    EXECUTED.unlink()
    Path("costs.py").write_text(SOURCE.replace("5 *", "10 *"))
    assert "not approved" in run_expecting_error(scorer, "leaderboard") and not EXECUTED.exists()
    scorer("admin", "metric", "costs:cost")
    assert get_standings(fields=["score"]) == [(0.5,)]


def test_server_scores_an_upload_with_the_approved_function(competition):
    scorer("admin", "metric", "costs:cost")
    rows = [{"id": row["id"], "label": 1} for row in read_jsonl("data/essays_dev.jsonl")]
    token = issue_token("owls")
    with ServerProcess() as served:
        response = served.upload(token, rows, "subtask_essays.csv")
        assert response.status < 300, response.data
        assert served.get_standings() == {"owls": 2.5}
        assert "2.5000" in served.request("/").data.decode()


def test_clone_without_the_key_runs_no_code(competition):
    scorer("admin", "metric", "costs:cost")
    EXECUTED.unlink()
    with hide_organiser_key():
        submit_errors("owls", label=0, count=2)
        scorer("validate", "submissions")
        for command in (["leaderboard"], ["admin", "metric", "costs:cost"]):
            assert "organiser's key" in run_expecting_error(scorer, *command)
    assert not EXECUTED.exists()


def test_competition_without_a_key_runs_no_code():
    Path("costs.py").write_text(SOURCE)
    write_plain_competition(top='extra_metrics = ["costs:cost:lowest"]')
    write_submission("owls", "run-1")
    assert "not approved" in run_expecting_error(scorer, "leaderboard")
    assert "`scorer init`" in run_expecting_error(scorer, "admin", "metric", "costs:cost")
    assert not EXECUTED.exists()


def test_extra_metrics_use_the_ranking_rows_and_what_each_submission_has():
    usage = ["public"] * 50 + ["private"] * 50
    write_plain_competition(top='extra_metrics = ["recall", "auroc", "mae", "accuracy"]', usage=usage)
    write_submission("labels", "run-1", wrong=[1, 2, 51])
    scores = [label ^ (row >= 50) for row, label in enumerate(GOLD_LABELS)]
    write_labels("submissions/scores/run-1/subtask_a_monolingual.jsonl", flip_labels([]), score=scores)
    assert run_as_json(scorer, "leaderboard")["boards"][0]["extra_metrics"] == ["recall", "auroc"]
    assert get_standings(fields=["extra_metrics"]) == [({"recall": 1, "auroc": 1},), ({"recall": 23 / 25},)]


def test_extra_metrics_are_columns_in_every_format(browser):
    write_plain_competition(top='extra_metrics = ["false_positive_rate", "auroc"]')
    write_submission("accusers", "run-1", wrong=[0])
    write_submission("doubters", "run-1", wrong=[1, 2])
    assert "false positive rate" in scorer("leaderboard", "--out", "site").stdout
    assert "2.00%" in Path("site/leaderboard.md").read_text()
    assert pd.read_csv("site/leaderboard.csv")["false_positive_rate"].tolist() == [0.02, 0]
    with open_tab(browser, viewport=DESKTOP) as page:
        page.goto(Path("site/index.html").resolve().as_uri())
        assert list_visible_teams(page) == ["accusers", "doubters"]
        page.get_by_role("button", name="False positive rate").click()
        assert list_visible_teams(page) == ["doubters", "accusers"]
        check_accessible(page)


def test_chart_of_a_negative_metric():
    board = Board("t", "T", "dev", "costs:cost:highest", True, "best", "all", 10)
    history = [RunSummary("run-1", "2030-01-01T00:00:00+00:00", -0.5)]
    board.standings = [Standing("owls", "run-1", False, "", "", history)]
    chart = build_chart(board)
    assert chart.low < -0.5 < chart.high
    assert format_tick_label(METRICS[board.metric], 0.005) == "0.0050"


def test_hidden_board_has_no_extra_values():
    init_competition()
    replace_in_config("public_key =", 'extra_metrics = ["macro_f1"]\npublic_key =')
    submit_run("owls", "test")
    assert get_standings(fields=["extra_metrics"]) == [({},)]
    scorer("admin", "reveal", "test")
    assert get_standings(fields=["extra_metrics"]) == [({"macro_f1": 1},)]


@pytest.mark.parametrize("name", ["f2", "costs:cost"])
def test_invalid_extra_metric_is_rejected(name):
    write_plain_competition(top=f'extra_metrics = ["{name}"]')
    assert f"extra_metrics has '{name}'" in run_expecting_error(scorer, "leaderboard")
