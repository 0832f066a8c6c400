"""The static site, in Chromium with no network."""

import csv
import json
import shutil
import subprocess
from datetime import UTC, datetime
from pathlib import Path
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

from tests.scorer.display.browser_fixtures import (
    DESKTOP,
    check_accessible,
    get_visible_view,
    list_visible_teams,
    open_tab,
)
from tests.support import ROOT, run_expecting_error, scorer, write_jsonl, write_labels

MARKUP = "<img src=x onerror=alert(1)>"
ROW_COUNT = 40
DATED_CONFIG = """
title = "Who wrote it?"
tracks = ["a-mono", "b", "c"]
repository = "https://example.org/contest"
[[phase]]
name = "dev"
opens = 2024-01-01T00:00:00Z
closes = 2024-01-31T23:30:00Z
daily_cap = 2
[[phase]]
name = "test"
opens = 2024-02-01T00:00:00Z
closes = 2024-02-14T00:00:00Z
counts = "finals"
finals = 1
"""


def create_competition(config=DATED_CONFIG):
    """Every gold label is 0, and the first half of the test rows is public."""
    Path("competition.toml").write_text(config)
    for name in ("subtaskA_{}_monolingual", "subtaskB_{}", "subtaskC_{}"):
        write_labels(f"gold/{name.format('dev')}.jsonl", [0] * ROW_COUNT)
        write_labels(
            f"gold/{name.format('test')}.jsonl", [0] * ROW_COUNT, usage=["public", "private"] * (ROW_COUNT // 2)
        )
    Path("submissions").mkdir()


def write_run(team, run, wrong_rows, *, day="01-10", track="b", **details):
    """Write a run with the label 1 at the indices `wrong_rows`, or in that many rows if it is an int."""
    wrong_rows = range(wrong_rows) if isinstance(wrong_rows, int) else wrong_rows
    directory = Path("submissions", team, run)
    write_labels(directory / f"subtask_{track}.jsonl", [int(row in wrong_rows) for row in range(ROW_COUNT)])
    phase = "dev" if day < "02" else "test"
    (directory / "entry.json").write_text(json.dumps({"phase": phase, "submitted": f"2024-{day}T12:00:00Z", **details}))


@pytest.fixture
def page(browser):
    with open_tab(browser, offline=True) as page:
        requests = []
        page.on("request", lambda request: request.is_navigation_request() or requests.append(request.url))
        yield page
        assert requests == []


def open_site(page, fragment="", *options):
    output_directory = "preview" if "--reveal" in options else "site"
    scorer("leaderboard", "--out", output_directory, *options)
    page.goto("about:blank")
    page.goto(Path(output_directory, "index.html").resolve().as_uri() + fragment)


def navigate_to(page, fragment):
    page.evaluate(
        "fragment => new Promise(done => { onhashchange = () => done(); location.hash = fragment })", fragment
    )


def test_overview_shows_task_rules_and_dates_in_browser_time_zone(page):
    create_competition()
    Path("overview.md").write_text(
        f"# Who wrote it?\n\n#### Prizes\n\nA **cake**. {MARKUP} [run](javascript:alert(1))\n\n"
        "![a plot](https://example.org/plot.png)\n\n| place | slices |\n|---|---|\n| first | 2 |"
    )
    open_site(page)
    text = get_visible_view(page).inner_text()
    for expected in [
        f"A cake. {MARKUP}",
        "Ranked by accuracy, where higher is better",
        "Ranked by MAE, where lower is better",
        "1 Feb 2024, 08:30 GMT+9",
        "2 a day",
        "scorer submit subtask_a_monolingual.jsonl --team",
        "name must be the GitHub login",
    ]:
        assert expected in text
    links = get_visible_view(page).locator(".markdown a")
    assert (links.all_inner_texts(), page.locator("img").count()) == (["a plot"], 0)
    assert get_visible_view(page).locator(".markdown h2").all_inner_texts() == ["Prizes"]
    check_accessible(page)


def test_fragment_selects_board_and_default_is_current_phase(page):
    create_competition()
    write_run("owls", "1", 2)
    write_run("larks", "1", 4, day="02-02")
    write_run("moles", "1", 4, track="c")
    page.clock.set_fixed_time(datetime(2024, 1, 20, tzinfo=UTC))
    open_site(page)
    assert list_visible_teams(page) == ["owls"]
    assert (
        "does not decide the winner" in get_visible_view(page).inner_text()
        and "Closes in 11 days" in get_visible_view(page).inner_text()
    )

    page.clock.set_fixed_time(datetime(2024, 2, 3, tzinfo=UTC))
    page.reload()
    assert list_visible_teams(page) == ["larks"]
    for fragment, teams in {"#c-dev": ["moles"], "#b": ["larks"], "#a-mono-test": [], "#b-dev": ["owls"]}.items():
        navigate_to(page, fragment)
        assert list_visible_teams(page) == teams
    page.go_back()
    expect(get_visible_view(page)).to_have_id("a-mono-test")
    navigate_to(page, "#no-such-%view")
    assert list_visible_teams(page) == ["larks"]


@pytest.mark.parametrize("config", [DATED_CONFIG, '[[phase]]\nname = "test"\n'])
def test_practice_phase_after_test_phase_does_not_decide_winner(page, config):
    create_competition(config + '[[phase]]\nname = "afterwards"\nsplit = "dev"\nopens = 2024-03-01T00:00:00Z')
    open_site(page, "#b-test")
    assert "does not decide" not in get_visible_view(page).inner_text()
    navigate_to(page, "#b-afterwards")
    assert "does not decide the winner. The test phase does." in get_visible_view(page).inner_text()


def test_long_board_shows_own_team_and_its_gap(page):
    create_competition()
    for index in range(30):
        write_run(f"team-{index}", "1", index)
    write_run("Équipe 字", "1", 32, day="01-12", description="Far behind " * 40)
    write_run("baselines", "ngram-1", 36, baseline="ngram")
    open_site(page, "#b-dev")
    assert list_visible_teams(page) == [f"team-{index}" for index in range(25)] + ["ngram"]
    expect(page.locator("h1")).to_be_in_viewport()
    check_accessible(page)

    page.get_by_role("searchbox").fill("equipe")
    assert list_visible_teams(page) == ["Équipe 字"]
    assert "20.00%\n−80.00" in get_visible_view(page).locator("tbody tr:visible").inner_text()
    page.get_by_role("link", name="Équipe 字").click()
    page.get_by_role("button", name="This is my team").click()
    open_site(page, "#b-dev")
    assert "is number 31 of 31, 80.00 points behind the leader" in get_visible_view(page).inner_text()
    assert list_visible_teams(page)[-2:] == ["Équipe 字", "ngram"]
    page.get_by_role("button", name="Show all").click()
    assert len(list_visible_teams(page)) == 32
    expect(page.get_by_role("link", name="team-25")).to_be_focused()


def test_keyboard_reaches_any_board(page):
    create_competition()
    write_run("owls", "1", 2)
    write_run("larks", "1", 4, day="02-02")
    open_site(page)
    for key in ["Tab", "Enter", "Tab", "Tab", "Tab", "Tab", "Enter"]:  # Skip the header, and pass three tracks.
        page.keyboard.press(key)
    expect(get_visible_view(page)).to_have_id("b-dev")
    expect(page.get_by_role("link", name="Dev phase")).to_be_focused()


@pytest.mark.parametrize(("track", "metric"), [("b", "Accuracy"), ("c", "MAE")])
def test_first_click_on_score_sorts_best_first_and_is_stable(page, track, metric):
    create_competition()
    for day, (team, wrong_rows) in enumerate({"zebra" * 12: 1, "yak": 5, "bee": 5, MARKUP: 9}.items(), 10):
        write_run(team, "1", wrong_rows, track=track, day=f"01-{day}")
    open_site(page, f"#{track}-dev")
    page.get_by_role("button", name="Team").click()
    assert list_visible_teams(page) == [MARKUP, "bee", "yak", "zebra" * 12]
    page.get_by_role("button", name=metric).press("Enter")
    assert list_visible_teams(page) == ["zebra" * 12, "yak", "bee", MARKUP]
    page.get_by_role("button", name=metric).press("Enter")
    assert list_visible_teams(page) == [MARKUP, "yak", "bee", "zebra" * 12]
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_only_shared_lead_is_marked_with_legend_above_table(page):
    create_competition()
    write_run("owls", "1", 0)
    write_run("moles", "1", 30)
    write_run("owls", "2", 0, track="c")
    write_run("larks", "1", 1, track="c")
    open_site(page, "#b-dev")
    assert "=" not in get_visible_view(page).inner_text()
    navigate_to(page, "#c-dev")
    text = get_visible_view(page).inner_text()
    assert text.index("could be the best") < text.index("= 1") < text.index("= 2")
    sole_lead, shared_lead = scorer("leaderboard").stdout.split("\n\n")
    assert ("=" in sole_lead, shared_lead.count("= ")) == (False, 3)


def test_team_view_shows_counted_run_and_rejection_reason(page):
    create_competition()
    write_run("owls", "first", [1, 3], day="02-02", link="https://example.org/owls")  # Incorrect in private rows only.
    write_run("owls", "second", [0, 2, 4], day="02-03")
    write_run("owls", "late", 0, day="02-20")
    write_run("rejected", "late", 0, day="02-20")
    write_labels("submissions/stray.jsonl", [0])
    open_site(page, "#team/owls", "--reveal")
    runs = [" ".join(row.split()) for row in get_visible_view(page).locator("tbody tr").all_inner_texts()]
    assert runs == ["second 3 Feb, 21:00 85.00% 100.00%", "first counts default final 2 Feb, 21:00 100.00% 90.00%"]
    assert (
        "late/subtask_b.jsonl rejected" in get_visible_view(page).inner_text()
        and "closed" in get_visible_view(page).inner_text()
    )
    check_accessible(page)
    navigate_to(page, "#b-test")
    expect(get_visible_view(page)).to_contain_text("90.00% 100.00%", use_inner_text=True)
    check_accessible(page)
    navigate_to(page, "#teams")
    assert list_visible_teams(page) == ["owls", "rejected"] and "stray.jsonl" in get_visible_view(page).inner_text()
    check_accessible(page)


def test_hidden_board_names_selected_final_and_contains_no_score(page):
    create_competition(DATED_CONFIG + "feedback = false")
    write_run("owls", "chosen", 7, day="02-02")
    write_run("owls", "last", 3, day="02-03")
    Path("submissions/owls/finals-test.txt").write_text("chosen")
    open_site(page, "#b-test")
    assert get_visible_view(page).locator("tbody small").all_inner_texts() == ["chosen"]
    assert page.locator("main").text_content().count("%") == 0


def test_the_chart_steps_at_each_record_and_shows_the_baselines(page):
    create_competition()
    for day, wrong_rows in {"01-02": 20, "01-05": 24, "01-09": 10, "01-20": 4}.items():
        write_run(f"team-{wrong_rows}", "1", wrong_rows, day=day)
    write_run("baselines", "ngram-1", 10, baseline="ngram")
    page.set_viewport_size(DESKTOP)
    open_site(page, "#b-dev")
    chart = page.get_by_role("img", name="Best accuracy over time")
    points = chart.locator("circle")
    assert points.all_text_contents() == ["team-20: 50.00%", "team-10: 75.00%", "team-4: 90.00%"]
    (x0, y0), (x1, y1), (x2, y2) = [[float(point.get_attribute(key)) for key in ("cx", "cy")] for point in points.all()]
    assert ((x1 - x0) / (x2 - x0), (y0 - y1) / (y0 - y2)) == pytest.approx((7 / 18, 25 / 40), abs=0.01)
    assert float(chart.get_by_text("ngram").get_attribute("y")) == y1


def test_without_scripts_every_view_is_shown(browser):
    create_competition()
    write_run("owls", "1", 2)
    with open_tab(browser, java_script_enabled=False) as page:
        open_site(page)
        assert "95.00%" in page.inner_text("#b-dev") and "2024-01-31 23:30 UTC" in page.inner_text("#overview")
        assert "95.00%" in page.inner_text("[id='team/owls']")
        assert page.is_visible("#b-dev") and page.is_visible("#overview")


@pytest.mark.parametrize("name", ["index.html", "leaderboard.md", "leaderboard.csv", "leaderboard.json"])
def test_out_replaces_only_an_earlier_site(name):
    create_competition()
    Path("site").mkdir()
    Path("site", name).write_text("my own work")
    assert "--force" in run_expecting_error(scorer, "leaderboard", "--out", "site")
    assert [(path.name, path.read_text()) for path in Path("site").iterdir()] == [(name, "my own work")]
    Path("site/CNAME").write_text("example.org")
    scorer("leaderboard", "--out", "site", "--force")
    write_run("owls", "1", 2)
    scorer("leaderboard", "--out", "site")
    assert "owls" in Path("site", name).read_text() and Path("site/CNAME").exists()


def test_terminal_reports_that_no_submission_is_valid():
    create_competition()
    write_run("owls", "late", 0, day="02-20")
    assert scorer("leaderboard").stdout.startswith("No valid submissions yet.\n\nInvalid: owls/late/subtask_b.jsonl: ")


def test_csv_has_named_columns_and_escapes_formulas():
    create_competition()
    write_run("owls", "1", [1, 3], day="02-02", description="=1+1")
    scorer("leaderboard", "--out", "preview", "--reveal")
    (row,) = csv.DictReader(Path("preview/leaderboard.csv").read_text("utf-8-sig").splitlines())
    expected = {"phase": "test", "team": "owls", "score": "0.9", "public_score": "1.0", "entries": "1"}
    assert expected.items() <= row.items() and row["description"] == "'=1+1"
    assert float(row["low"]) < 0.9 < float(row["high"])


def test_format_1_site_is_recognised_as_generated():
    create_competition()
    shutil.copytree(ROOT / "tests/scorer/display/site-format-1", "site")
    scorer("leaderboard", "--out", "site")
    assert "Who wrote it?" in Path("site/index.html").read_text()


def test_preview_never_replaces_public_site():
    create_competition()
    write_run("owls", "1", [1, 3], day="02-02")
    scorer("leaderboard", "--out", "www")
    public_files = {path: path.read_bytes() for path in Path("www").iterdir()}
    for options in ([], ["--force"]):
        assert "public site" in run_expecting_error(scorer, "leaderboard", "--reveal", "--out", "www", *options)
    for directory in ("site", "data/preview", "www/preview"):
        assert "is published" in run_expecting_error(scorer, "leaderboard", "--reveal", "--out", directory)
        assert not Path(directory).exists()
    assert {path: path.read_bytes() for path in Path("www").iterdir()} == public_files

    for _ in range(2):
        scorer("leaderboard", "--reveal", "--out", "../preview")
    preview = Path("../preview/index.html").read_text()
    assert "90.00%" in preview and "Do not publish" in preview and "Final results" not in preview
    scorer("admin", "reveal", "test")
    scorer("leaderboard", "--reveal", "--out", "site")
    assert "Final results" in Path("site/index.html").read_text()


def test_git_ignores_a_preview():
    create_competition()
    write_run("owls", "1", [1, 3], day="02-02")
    subprocess.run(["git", "init", "-q"], check=True)
    scorer("leaderboard", "--reveal", "--out", "preview")
    assert "90.00%" in Path("preview/index.html").read_text()
    assert not subprocess.check_output(["git", "status", "--porcelain", "preview"])


def test_board_without_feedback_tags_the_run_that_counts_and_shows_no_rank_change(page):
    create_competition(DATED_CONFIG.replace('counts = "finals"', "feedback = false"))
    write_run("owls", "first", 0, day="02-02")
    write_run("owls", "second", [1, 3, 5], day="02-03")
    write_run("larks", "first", [0, 2, 4, 6], day="02-03")
    counted_runs = []
    for _ in range(2):
        open_site(page, "#team/owls")
        counted_runs += get_visible_view(page).locator("th:has(.success) > bdi").all_inner_texts()
        scorer("admin", "reveal", "test")
    assert counted_runs == ["second", "second"]
    navigate_to(page, "#b-test")
    assert list_visible_teams(page) == ["larks", "owls"] and "▼" not in get_visible_view(page).inner_text()


def test_overview_lists_phase_whose_gold_is_held_back(page):
    create_competition()
    for path in Path("gold").glob("*test*"):
        path.unlink()
    open_site(page, "#overview")
    timeline = get_visible_view(page).locator(".timeline").inner_text()
    assert "Test phase" in timeline and "14 Feb 2024, 09:00 GMT+9" in timeline
    navigate_to(page, "#b-dev")
    assert "does not decide the winner. The test phase does." in get_visible_view(page).inner_text()


def test_every_column_sorts(page):
    create_competition(DATED_CONFIG + "feedback = false")
    for day, (team, error_count) in enumerate({"yak": 5, "zebra": 1, "bee": 9}.items(), 2):
        write_run(team, "dev", error_count)
        write_run(team, "test", error_count, day=f"02-0{day}")
    page.set_viewport_size(DESKTOP)
    open_site(page)
    for fragment, column, expected in [
        ("#b-dev", "Gap", ["zebra", "yak", "bee"]),
        ("#b-dev", "95% interval", ["zebra", "yak", "bee"]),
        ("#b-test", "Last submission", ["bee", "zebra", "yak"]),
    ]:
        page.goto(page.url.partition("#")[0] + fragment)
        for order in (expected, expected[::-1]):
            page.get_by_role("button", name=column).click()
            assert list_visible_teams(page) == order
        assert get_visible_view(page).locator(".standings thead th:not(:has(button))").count() == 0


def test_search_ignores_punctuation_and_finds_team_with_only_rejected_runs(page):
    create_competition()
    write_run("bayesian-badgers", "1", 2)
    write_run("tardy_toads", "1", 2, day="02-20")
    open_site(page, "#b-dev")
    page.get_by_role("searchbox").fill("Bayesian badgers")
    assert list_visible_teams(page) == ["bayesian-badgers"]
    page.get_by_role("searchbox").fill("tardy toads")
    page.get_by_role("status").get_by_role("link", name="tardy_toads").click()
    expect(get_visible_view(page)).to_contain_text("closed")


def test_old_link_and_own_team_follow_rename(page):
    create_competition()
    write_run("owls", "1", 2)
    open_site(page, "#team/owls")
    page.get_by_role("button", name="This is my team").click()
    scorer("admin", "rename", "owls", "night owls")
    open_site(page, "#team/owls")
    expect(get_visible_view(page).locator("h2")).to_have_text("night owls")
    expect(page.get_by_role("button", name="This is my team")).to_have_attribute("aria-pressed", "true")
    navigate_to(page, "#b-dev")
    page.get_by_role("searchbox").fill("owls")
    assert "Your team, night owls, leads" in get_visible_view(page).inner_text()


def test_back_restores_scroll_position_and_expanded_list(page):
    create_competition()
    for index in range(35):
        write_run(f"team-{index}", "1", index)
    open_site(page, "#b-dev")
    page.get_by_role("button", name="Show all").click()
    link = page.get_by_role("link", name="team-33")
    link.scroll_into_view_if_needed()
    position = page.evaluate("scrollY")
    link.click()
    expect(page.locator("h1")).to_be_in_viewport()
    page.go_back()
    expect(link).to_be_in_viewport()
    assert page.evaluate("scrollY") == position > 1000
    page.reload()
    expect(link).to_be_in_viewport()


def test_overview_heading_links_work_and_wide_table_keeps_numbers_whole(page):
    create_competition()
    table = "|" + " size |" * 8 + "\n|" + "---|" * 8 + "\n|" + " 119,757.25 |" * 8
    Path("overview.md").write_text(f"See [the data](#data).\n\n{table}\n\n" + "Text.\n\n" * 60 + "## Data\n\nHere.")
    open_site(page, "#overview")
    count_lines = (
        "cell => { const range = new Range(); range.selectNodeContents(cell); return range.getClientRects().length }"
    )
    assert page.locator(".markdown td").first.evaluate(count_lines) == 1
    check_accessible(page)
    page.locator(".markdown").get_by_role("link", name="the data").click()
    expect(page.locator(".markdown h2")).to_be_in_viewport()


def test_announcements_appear_on_site_and_in_atom_feed(page):
    create_competition()
    texts = ["The data is out.", f"New deadline & {MARKUP}\nSee the overview."]
    entries = []
    for text in texts:
        scorer("admin", "announce", text)
        open_site(page)
        feed = ElementTree.parse("site/announcements.atom")
        entries.append([(entry.findtext("{*}id"), entry.findtext("{*}content")) for entry in feed.findall("{*}entry")])
    assert [content for _, content in entries[1]] == texts[::-1] and entries[1][1:] == entries[0]
    expect(page.locator("#latest-announcement")).to_contain_text(MARKUP)
    page.get_by_role("link", name="All announcements").click()
    expect(get_visible_view(page).locator(".message")).to_have_text(texts[::-1])
    assert get_visible_view(page).locator("time").count() == 2
    check_accessible(page)


def test_overview_shows_local_images_and_data_page_lists_the_starter_kit(page):
    create_competition()
    shutil.copy(ROOT / "scorer/competition/codabench/templates/logo.png", "logo.png")
    Path("plot.svg").write_text('<svg xmlns="http://www.w3.org/2000/svg" width="40" height="20"/>')
    Path("overview.md").write_text("![Logo](logo.png) ![Plot](plot.svg)")
    for name in ("files/LICENSE", "sample_submissions/subtask_b.dev.sample.jsonl"):
        write_jsonl(f"data/{name}", [{"id": 0, "label": 0}])
    open_site(page, "#overview")
    assert (
        page.locator("#overview img").evaluate_all("images => images.map(image => image.naturalWidth > 0)")
        == [True] * 2
    )
    navigate_to(page, "#data")
    text = " ".join(page.locator("#data").inner_text().split())
    assert text.index("subtask_b.dev.sample.jsonl A sample submission for the dev phase") < text.index("LICENSE")


def test_data_page_marks_file_that_is_too_large_for_the_repository(page):
    create_competition()
    for track, size in {"B": 1000, "C": 51 * 2**20}.items():
        with write_labels(f"data/subtask{track}_train.jsonl", [0]).open("ab") as file:
            file.truncate(size)
    open_site(page, "#data")
    rows = get_visible_view(page).locator("tbody tr").all_inner_texts()
    assert ["Too large for the repository" in row for row in rows] == [False, True]
