"""A team's workflows in Chromium and in a terminal, against the real server."""

import json
import re
from pathlib import Path

import pandas as pd
from playwright.sync_api import expect

from tests.scorer.display.browser_fixtures import check_accessible, get_visible_view, list_visible_teams
from tests.scorer.server.server_fixtures import (
    PHASES,
    ServerProcess,
    build_predictions,
    click_button,
    create_competition,
    encode_csv,
    get_text,
    issue_link,
    issue_token,
    list_runs,
    sign_in,
    write_config,
)
from tests.support import SAMPLE, baselines, read_jsonl, run_as_json, run_expecting_error, scorer, write_jsonl

DROP_SCRIPT = """([name, content]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([content], name));
  document.querySelector("h1").dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""


def upload_by_drop(page, rows):
    """Drop a file on the page, submit it with a double click, and return the outcome's text."""
    page.evaluate(DROP_SCRIPT, ["my predictions (1).csv", encode_csv(rows).decode()])
    with page.expect_navigation():
        page.get_by_role("button", name="Submit").dblclick()
    return get_text(page.locator("#outcome"))


def test_sign_in_download_upload_and_see_rank(served, page):
    page.goto(served.url)
    page.get_by_role("link", name="Data", exact=True).click()
    check_accessible(page)
    page.get_by_role("link", name="subtaskB_dev.jsonl").click()
    page.get_by_label("Token").fill("a guess")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("not valid")
    check_accessible(page)
    page.get_by_label("Token").fill(issue_token("night owls"))
    page.keyboard.press("Enter")
    with page.expect_download() as download:
        page.get_by_role("link", name="subtaskB_dev.jsonl").click()
    assert [set(row) for row in read_jsonl(download.value.path())] == [{"id", "text"}] * 20

    page.get_by_role("link", name="Submit").click()
    page.get_by_label("Description").fill("<b>Stylometry</b>")
    errors = upload_by_drop(page, [{"id": 0, "label": 9}, *build_predictions()[2:]])
    assert "rejected" in errors and "my predictions (1).csv" in errors and "allowed labels" in errors
    assert "missing" in errors and list_runs("night owls") == []
    check_accessible(page)
    outcome = upload_by_drop(page, build_predictions(wrong_rows=[0, 1, 2]))
    assert "Submitted as run-1" in outcome and "85.00% accuracy 2 left today" in outcome
    check_accessible(page)
    page.reload()
    assert list_runs("night owls") == ["run-1"]

    page.get_by_role("link", name="See the leaderboard").click()
    expect(get_visible_view(page)).to_contain_text("Your team, night owls, leads.")
    expect(get_visible_view(page).locator(".own-team")).to_contain_text("run-1 · <b>Stylometry</b>")


def test_finals_are_selected_on_public_scores_and_ranked_on_private_scores(served, page):
    sign_in(page, served, "owls")
    assert "mgt_" not in page.url
    assert "100.00%" in upload_by_drop(page, build_predictions("test", wrong_rows=range(10, 17)))
    pd.DataFrame(build_predictions("test", wrong_rows=[0, 1, 19])).to_excel("../second.xlsx", index=False)
    page.locator("[type=file]").set_input_files("../second.xlsx")
    page.get_by_role("button", name="Submit").click()
    expect(page.locator("#outcome")).to_contain_text("80.00% public accuracy")

    page.get_by_label("Select run-2").check()
    page.get_by_role("button", name="Save finals").click()
    expect(page.get_by_role("status")).to_contain_text("saved")
    expect(page.get_by_label("Select run-2")).to_be_checked()
    check_accessible(page)
    assert "30.00%" not in page.content() and "90.00%" not in page.content()

    scorer("admin", "reveal", "test")
    page.get_by_role("link", name="Leaderboard").first.click()
    expect(get_visible_view(page)).to_contain_text("Final results")
    expect(get_visible_view(page).locator(".own-team")).to_contain_text("90.00% 80.00%", use_inner_text=True)


def test_new_token_or_sign_out_ends_session(served, page):
    sign_in(page, served, "owls")
    page.goto(issue_link("larks", served))
    expect(page.locator("main")).to_contain_text("You are signed in as owls")
    page.goto(f"{served.url}/submit")
    issue_token("owls")
    page.evaluate(DROP_SCRIPT, ["mine.csv", encode_csv(build_predictions()).decode()])
    page.get_by_role("button", name="Submit").click()
    expect(page.get_by_role("alert")).to_contain_text("no longer signed in, so nothing was sent")
    assert list_runs("owls") == []

    page.goto("about:blank")
    sign_in(page, served, "owls")
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    page.goto(f"{served.url}/submit")
    assert page.url == f"{served.url}/sign-in"
    page.goto(f"{served.url}/no/such/page")
    check_accessible(page)
    page.get_by_role("link", name="Back to the competition").click()
    assert page.url == f"{served.url}/"


def test_download_submit_and_select_finals_from_cli(served, monkeypatch):
    token, server = issue_token("owls"), ["--server", served.url]
    Path("../laptop").mkdir()
    monkeypatch.chdir("../laptop")
    monkeypatch.delenv("SCORER_TOKEN", raising=False)
    write_jsonl(
        "mine.jsonl", [{"id": row["id"], "guess": row["label"]} for row in build_predictions("test", wrong_rows=[0])]
    )
    assert "set SCORER_TOKEN" in run_expecting_error(scorer, "submit", "mine.jsonl", *server)
    monkeypatch.setenv("SCORER_TOKEN", token)
    assert "--column label=NAME" in run_expecting_error(scorer, "submit", "mine.jsonl", *server)
    submit = ["submit", "mine.jsonl", "--column", "label=guess", *server]
    assert '"owls", not "larks"' in run_expecting_error(scorer, *submit, "--team", "larks")
    assert scorer(*submit).stdout == "owls/run-1, track b, test phase: public accuracy 90.00%\n"
    assert "no new run" in scorer(*submit).stderr
    assert '"run-9" is not one of your runs' in run_expecting_error(scorer, "remote", "finals", "run-9", *server)
    assert "selected" in scorer("remote", "finals", "run-1", *server).stdout

    for _ in range(2):
        paths = scorer("remote", "download", *server).stdout.split()
        assert sorted(".sample." in path for path in paths) == [False] * 3 + [True] * 2
    run = ["run", "ngram", "--subtask", "b", "--data", "data", *server]
    assert "owls/run-2, track b, dev phase: accuracy 100.00%; 2 left today" in baselines(*run).stdout
    assert not Path("submissions").exists()
    assert [len(board["attempts"]) for board in run_as_json(scorer, "remote", "entries", *server)["boards"]] == [1, 1]

    write_jsonl("data/subtaskB_dev.jsonl", [{"id": 0, "text": "my own edit"}])
    assert "--force" in run_expecting_error(scorer, "remote", "download", *server)
    assert json.loads(Path("data/subtaskB_dev.jsonl").read_text())["text"] == "my own edit"
    with monkeypatch.context() as organiser:
        organiser.chdir("../work")
        write_config(PHASES.replace("daily_cap = 3", "daily_cap = 1"))
    assert "reached its submission limit" in run_expecting_error(baselines, *run, "--set", "longest=3")


def test_baselines_run_submits_to_custom_track(monkeypatch):
    rows = read_jsonl(SAMPLE / "subtaskA_train_monolingual.jsonl")
    write_jsonl(
        "../essays.jsonl", [{"text": row["text"], "label": ["pupil", 'the "AI"'][row["label"]]} for row in rows]
    )
    scorer("init", "--gold", "../essays.jsonl")
    monkeypatch.setenv("SCORER_TOKEN", scorer("admin", "team", "owls").stdout.split()[-1])
    with ServerProcess() as served:
        Path("../laptop/data").mkdir(parents=True)
        monkeypatch.chdir("../laptop")
        run = ["run", "ngram", "--subtask", "main", "--data", "data", "--server", served.url]
        assert "tracks.toml" in run_expecting_error(baselines, *run, status=2)
        for _ in range(2):
            scorer("remote", "download", "--server", served.url)
        assert "owls/run-1, track main, dev phase: accuracy" in baselines(*run).stdout


def test_client_reports_url_that_is_not_a_competition_server(server, monkeypatch):
    monkeypatch.setenv("SCORER_TOKEN", "mgt_secret")
    server.answer = lambda path, body: (200, "a page about something else")
    message = run_expecting_error(scorer, "remote", "entries", "--server", f"{server.url}/sign-in#mgt_secret")
    assert "not from `scorer serve`" in message and "mgt_secret" not in message
    assert "--server must start with https://" in run_expecting_error(
        scorer, "remote", "entries", "--server", "localhost:8000", status=2
    )


def upload_files(page, **rows_by_name):
    files = [
        {"name": f"{name}.csv", "mimeType": "text/csv", "buffer": encode_csv(rows)}
        for name, rows in rows_by_name.items()
    ]
    page.locator("[type=file]").set_input_files(files)
    click_button(page, "Submit")
    return get_text(page.locator("#outcome"))


def list_checked(page):
    return [box.get_attribute("aria-label") for box in page.locator("#finals :checked").all()]


def test_finals_and_receipts_with_two_tracks(page):
    create_competition(tracks=["a-mono", "b"])
    with ServerProcess() as served:
        sign_in(page, served, "owls")
        rows = [build_predictions("test", wrong_rows=range(count)) for count in range(4)]
        upload_files(page, subtask_a_monolingual=rows[0], subtask_b=rows[0])
        upload_files(page, subtask_a_monolingual=rows[1])
        upload_files(page, subtask_b=rows[2])
        receipt = upload_files(page, subtask_a_monolingual=rows[1], subtask_b=rows[2])
        assert "run-2 90.00% public accuracy" in receipt and "run-3 80.00% public accuracy" in receipt
        assert "no new run" in receipt and "hidden" not in receipt
        receipt_url = page.url

        selection = ["Select run-2 in track a-mono", "Select run-3 in track b", "Select run-1 in track b"]
        for label in selection:
            page.get_by_label(label).check()
        click_button(page, "Save finals")
        assert "Track b was not saved" in get_text(page.get_by_role("alert")) and list_checked(page) == selection
        page.goto(page.url)
        assert page.url.endswith("/submit") and list_checked(page) == selection[:1]

        page.get_by_label(selection[0]).uncheck()
        page.get_by_label("Select run-1 in track a-mono").check()
        page.get_by_label(selection[1]).check()
        click_button(page, "Save finals")
        assert list_checked(page) == ["Select run-1 in track a-mono", selection[1]]

        scorer("admin", "withdraw", "owls", "run-2")
        page.goto(receipt_url)
        assert get_text(page.locator("#outcome h2")) == "No longer counts: run-2"


def test_receipt_shows_current_state_of_its_run(served, page):
    token = issue_token("owls")
    page.goto(f"{served.url}/sign-in#{token}")
    page.get_by_label("Description").fill("Stylomtery")
    upload_files(page, mine=build_predictions(wrong_rows=[0]))
    page.get_by_label("Description").fill("Stylometry")
    assert "description and link were updated" in upload_files(page, mine=build_predictions(wrong_rows=[0]))
    assert "Stylometry" in get_text(page.locator("#finals"))

    assert served.upload(token, build_predictions()).json()["run"] == "run-2"  # A teammate's upload.
    page.reload()
    expect(page.locator("#outcome.success")).to_contain_text("95.00%")
    scorer("admin", "withdraw", "owls", "run-1", "--reason", "used the test labels")
    page.reload()
    expect(page.locator("#outcome.error")).to_contain_text("used the test labels")
    check_accessible(page)


def test_hints_name_inputs_of_the_form_and_limits_give_reset_time(served, page):
    write_config('timezone = "Europe/Sofia"' + PHASES.replace("daily_cap = 3", "daily_cap = 1"))
    sign_in(page, served, "owls")
    content = encode_csv(build_predictions()).replace(b"label", b"guess")
    for label_column, expected in [("", "“Label column” below"), ("guess", "100.00%")]:
        page.locator("[type=file]").set_input_files({"name": "p.csv", "mimeType": "text/csv", "buffer": content})
        if label_column:
            page.get_by_label("Label column").fill(label_column)
        click_button(page, "Submit")
        outcome = get_text(page.locator("#outcome"))
        assert expected in outcome and "--" not in outcome
    assert re.search(r"track b.*00:00:00 EES?T", upload_files(page, mine=build_predictions(wrong_rows=[1])))
    assert "Daily limit resets" in get_text(page.locator(".phase-status").first)
    assert "the form field column=label=NAME" in served.upload(issue_token("larks"), content).json()["error"]


def test_submit_page_gives_state_of_every_phase(served, page):
    dev = '[[phase]]\nname = "dev"\ncloses = 2021-01-01T00:00:00Z\n'
    write_config(dev + '[[phase]]\nname = "test"\nopens = 2100-01-01T00:00:00Z\n[[phase]]\nname = "extra"')
    sign_in(page, served, "owls")
    assert [get_text(card) for card in page.locator(".phase-status").all()] == [
        "The dev phase is closed Closed 1 Jan 2021, 09:00 GMT+9",
        "The test phase is not open yet Opens 1 Jan 2100, 09:00 GMT+9",
        "The extra phase is not open yet The organiser has not published its data.",
    ]


def test_late_submission_is_scored_and_shown_apart_from_final_ranks(served, page):
    write_config(PHASES + "late_submissions = true")
    served.upload(issue_token("larks"), build_predictions("test", wrong_rows=[10, 11]))
    scorer("admin", "reveal", "test")
    sign_in(page, served, "owls")
    assert "The test phase takes late submissions" in get_text(page.locator("main"))
    assert "100.00% accuracy Late, so it has no rank" in upload_files(page, mine=build_predictions("test"))
    assert page.locator("#finals [type=checkbox]").count() == 0
    page.get_by_role("link", name="See the leaderboard").click()
    expect(get_visible_view(page).locator(".late")).to_contain_text("100.00%")
    assert list_visible_teams(page) == ["larks"]
    check_accessible(page)
    assert re.search(r"(?s)larks.*Late submissions.*owls", scorer("leaderboard").stdout)
