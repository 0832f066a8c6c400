"""Which run counts, how teams are ordered, and what a board may say."""

import csv
import json
import random
from pathlib import Path
from statistics import mean

import pytest

from tests.scorer.competition.competition_fixtures import (
    GOLD_LABELS,
    SUBMISSION_FILE,
    flip_labels,
    get_rejection_reasons,
    get_standings,
    init_competition,
    submit_run,
    write_plain_competition,
    write_submission,
)
from tests.support import (
    RESEARCH_DATA,
    ROOT,
    needs_real_data,
    run_as_json,
    run_expecting_error,
    scorer,
    write_jsonl,
    write_labels,
)

USAGE = ["Public"] * 50 + ["Private"] * 50


def read_all_outputs(*options):
    result = scorer("leaderboard", "--out", "site", *options)
    return [result.output, *(path.read_text() for path in sorted(Path("site").glob("[a-z]*.*")))]


def test_best_last_and_ties():
    write_submission("b", "run-2", range(5))
    write_submission("b", "run-10", range(30))
    write_submission("a", "run-3", range(5, 10))
    write_plain_competition()
    assert get_standings() == [("b", "run-2", 0.95), ("a", "run-3", 0.95)]
    write_plain_competition('counts = "last"')
    assert get_standings() == [("a", "run-3", 0.95), ("b", "run-10", 0.7)]


def test_mae_ranks_lowest_first_unrounded_and_zero_is_a_score():
    write_labels("gold/subtaskC_dev.jsonl", [50] * 1000)
    for team, error in {"a": 2, "b": 1, "c": 0}.items():
        write_labels(f"submissions/{team}/1/subtask_c.jsonl", [50] * 999 + [50 + error])
    assert get_standings("--gold", "gold", fields=["team", "score"]) == [("c", 0), ("b", 0.001), ("a", 0.002)]
    assert sorted(path.name for path in Path().iterdir()) == ["gold", "submissions"]


def test_teams_tied_with_the_leader_are_marked_and_baselines_have_no_rank():
    write_plain_competition()
    for team, wrong in {"a": range(2), "b": range(1, 5), "c": range(30)}.items():
        write_submission(team, "1", wrong)
    write_submission("baselines", "oracle-1", baseline="oracle")
    leaderboard = get_standings(fields=["rank", "team", "tied_with_leader"])
    assert leaderboard == [(None, "oracle", False), (1, "a", True), (2, "b", True), (3, "c", False)]


def test_distinctive_identical_submissions_are_reported_only_to_the_organiser():
    write_plain_competition()
    for team, wrong in {"copier": range(20), "copied": range(20), "ace": (), "whizz": (), "starter": range(40)}.items():
        write_submission(team, "1", wrong)
    write_submission("baselines", "1", range(40))
    for team in ("lazy", "idle"):
        write_labels(f"submissions/{team}/1/{SUBMISSION_FILE}", [0] * 100)
    assert "dentical" not in "".join(read_all_outputs())
    Path(".gitignore").write_text("/gold/\n")
    (line,) = scorer("admin", "check").stdout.splitlines()
    assert "copied/1, copier/1" in line
    assert scorer("admin", "check", "--files").stdout == ""


@pytest.mark.parametrize("phase", ["", 'counts = "finals"', "feedback = false"])
def test_nothing_shown_depends_on_hidden_labels(phase):
    write_plain_competition(phase, usage=USAGE)
    write_submission("a", "1", range(3))
    write_submission("a", "2", range(60, 90))
    write_submission("b", "1", range(40, 70))
    before = read_all_outputs()
    hidden = range(100) if "feedback" in phase else range(50, 100)
    write_labels("gold/subtaskA_dev_monolingual.jsonl", flip_labels(hidden), usage=USAGE)
    assert read_all_outputs() == before
    assert run_as_json(scorer, "leaderboard") != run_as_json(scorer, "leaderboard", "--reveal")


@pytest.mark.parametrize(("first", "rows"), [("public_share = 0.25", 10), ("feedback = false", None)])
def test_a_second_phase_shows_no_row_that_the_first_keeps_secret(first, rows):
    init_competition(test=f'{first}\n[[phase]]\nname = "practice"\nsplit = "test"')
    submit_run("a", "test", 0, "--phase", "practice")
    assert run_as_json(scorer, "leaderboard")["boards"][-1]["rows"] == rows
    scorer("admin", "reveal", "test")
    assert run_as_json(scorer, "leaderboard")["boards"][-1]["rows"] == 40


def test_reveal_shows_rank_changes_and_keeps_public_scores():
    write_submission("a", "overfit", range(50, 70))
    write_submission("a", "sound", range(5))
    write_submission("b", "1", range(49, 60))
    fields = ["team", "run", "score", "public_score", "rank_change"]
    write_plain_competition(usage=USAGE)
    assert get_standings(fields=fields) == [("a", "overfit", 1, 1, None), ("b", "1", 0.98, 0.98, None)]
    write_plain_competition("revealed = true", usage=USAGE)
    assert get_standings(fields=fields) == [("b", "1", 0.8, 0.98, 1), ("a", "overfit", 0.6, 1, -1)]
    # Taking the setting back hides the results again, so that a trial on one's own machine is not pushed by mistake.
    write_plain_competition(usage=USAGE)
    assert get_standings()[0] == ("a", "overfit", 1) and not run_as_json(scorer, "leaderboard")["notices"]


@pytest.mark.parametrize(
    "content",
    [
        b"run-2\n",
        "run-2\r\n".encode("utf-16"),
        b"Run-2",
        b"run-2/",
        b"\xef\xbb\xbf submissions\\a\\run-2\\ \r\n",
        b'"run-2",',
    ],
)
def test_finals_file_variants_are_parsed(content):
    write_plain_competition('counts = "finals"\nfinals = 1', usage=USAGE)
    write_submission("a", "run-1", range(50, 70))
    write_submission("a", "run-2", range(5))
    assert get_standings("--reveal") == [("a", "run-1", 0.6)]
    Path("submissions/a/finals-dev.txt").write_bytes(content)
    assert get_standings("--reveal") == [("a", "run-2", 1)] and not get_rejection_reasons()


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("finals-dev.txt", "run-7", 'no valid run named ["run-7"]'),
        ("finals-dev.txt", "run-1\nrun-2", "only 1 can be"),
        ("finals-final.txt", "run-1", "no phase"),
        ("finals.txt", "run-1", "not named for a track"),
        ("run-1/finals-dev.txt", "run-1", "goes in a/"),
    ],
)
def test_invalid_finals_file_is_reported(name, content, expected):
    write_plain_competition('counts = "finals"\nfinals = 1')
    write_submission("a", "run-1")
    write_submission("a", "run-2")
    Path("submissions/a", name).write_text(content)
    (reason,) = get_rejection_reasons().values()
    assert expected in reason


def test_finals_cannot_change_after_the_reveal_and_a_hidden_board_names_the_selected_run():
    write_plain_competition('counts = "finals"\nfinals = 1\nfeedback = false', top="format = 2", usage=USAGE)
    write_submission("a", "run-1", range(50, 70))
    write_submission("a", "run-2", range(5))
    Path("submissions/a/finals-dev.txt").write_text("run-1")
    assert get_standings() == [("a", "run-1", None)]
    scorer("admin", "reveal", "dev")
    Path("submissions/a/finals-dev.txt").write_text("run-2")
    assert get_standings() == [("a", "run-1", 0.6)] and "cannot change" in get_rejection_reasons()["a/finals-dev.txt"]


def test_public_rows_are_stable_and_sampled_with_the_key(tmp_path, monkeypatch):
    def get_public_scores(directory):
        (tmp_path / directory).mkdir()
        monkeypatch.chdir(tmp_path / directory)
        init_competition(test="public_share = 0.3")
        for team in range(6):
            submit_run(f"t{team}", "test", team * 6)
        assert run_as_json(scorer, "leaderboard")["boards"][1]["rows"] == 12 and get_standings() == get_standings()
        return get_standings()

    assert get_public_scores("one") != get_public_scores("other")


def test_custom_track():
    Path("competition.toml").write_text('[track.b7]\nlabels = ["h", "a", "b", "c", "d", "e", "f"]\nmetric = "macro_f1"')
    write_labels("gold/b7_dev.jsonl", [0, 0, 0, 6])
    scorer("submit", write_labels("p.jsonl", ["h"] * 4), "--subtask", "b7", "--team", "a")
    assert get_standings() == [("a", "run-1", pytest.approx(3 / 7))]


def test_encrypted_track_can_be_ranked_by_scores_alone():
    Path("competition.toml").write_text(
        'tracks = []\npublic_gold = true\n[[phase]]\nname = "dev"\nsealed = true\n'
        '[track.daigt]\nlabels = ["h", "m"]\nmetric = "auroc"'
    )
    write_labels("../secret/daigt_dev.jsonl", GOLD_LABELS)
    scorer("init", "--gold", "../secret", "--as-is")
    rng, expected = random.Random(0), []
    for team, noise in {"sharp": 1.2, "blunt": 5}.items():
        scores = [label + noise * rng.random() for label in GOLD_LABELS]
        scorer("submit", write_jsonl("p.jsonl", [{"id": n, "score": s} for n, s in enumerate(scores)]), "--team", team)
        humans, machines = (
            [s for s, label in zip(scores, GOLD_LABELS, strict=True) if label == side] for side in (0, 1)
        )
        auroc = mean(machine > human for machine in machines for human in humans)
        expected.append((team, pytest.approx(auroc), team == "sharp"))
    assert get_standings(fields=["team", "score", "tied_with_leader"]) == expected


def test_auroc_on_one_class_gives_no_ranks_and_a_warning():
    Path("competition.toml").write_text('tracks = []\n[track.x]\nlabels = ["h", "m"]\nmetric = "auroc"')
    write_labels("gold/x_dev.jsonl", [0, 0, 0, 1], usage=["public"] * 2 + ["private"] * 2)
    Path(".gitignore").write_text("/gold/\n")
    write_labels("submissions/a/1/subtask_x.jsonl", [0.1, 0.2, 0.3, 0.4])
    assert get_standings(fields=["rank", "score"]) == [(None, None)]
    assert "public rows of track x, phase dev are all of one class" in scorer("admin", "check").stderr


@pytest.mark.parametrize(
    ("phase", "expected"),
    [("daily_caps = 1", "daily_caps"), ("closes = 2030-01-01T00:00:00", "timezone"), ("= 1", "line 4")],
)
def test_config_errors_are_named(phase, expected):
    write_plain_competition(phase)
    write_submission("a", "1")
    assert expected in run_expecting_error(scorer, "leaderboard")


def test_user_text_is_escaped_in_every_output():
    write_plain_competition()
    text = "=1+1 <script>x</script> | [a](b) \x1b[2J"
    write_submission("@<b>|*a*", "1", description=text, link="javascript:alert(1)")
    terminal = read_all_outputs()[0]
    page, markdown = Path("site/index.html").read_text(), Path("site/leaderboard.md").read_text()
    assert "<script>x" not in page and "javascript:" not in page and "<b>|" not in page + markdown
    assert "*a*" not in markdown and "\x1b" not in terminal
    (row,) = csv.DictReader(Path("site/leaderboard.csv").read_text().splitlines())
    assert (row["team"], row["description"]) == ("'@<b>|*a*", f"'{text}")
    assert json.loads(Path("site/leaderboard.json").read_text())["boards"][0]["standings"][0]["link"] == ""
    assert scorer("admin", "grades").stdout.splitlines()[1].startswith("'@<b>")


def test_this_repository_is_a_competition_and_ranking_it_writes_nothing():
    leaderboard = run_as_json(scorer, "leaderboard", ROOT / "submissions")
    assert [board["track"] for board in leaderboard["boards"] if board["standings"]] == ["a-mono", "a-multi", "b", "c"]
    assert not leaderboard["invalid"] and not (ROOT / "history.jsonl").exists()


@needs_real_data
def test_real_teams():
    leaderboard = run_as_json(
        scorer, "leaderboard", RESEARCH_DATA / "data" / "entries", "--gold", RESEARCH_DATA / "data" / "official"
    )
    order = {board["track"]: "".join(row["team"][-1] for row in board["standings"]) for board in leaderboard["boards"]}
    assert order == {"a-mono": "1264", "b": "214", "c": "352"}
