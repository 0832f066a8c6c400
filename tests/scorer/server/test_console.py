"""The organiser's console, in Chromium and over HTTP."""

import json
import re
from pathlib import Path

from playwright.sync_api import expect

from tests.scorer.display.browser_fixtures import check_accessible, get_visible_view
from tests.scorer.server.server_fixtures import (
    PHASES,
    build_predictions,
    click_button,
    encode_csv,
    get_text,
    issue_token,
    read_token,
    register,
    write_config,
)
from tests.support import read_jsonl, scorer

PAGES = ["/console/", "/console/team?name=owls", "/console/submissions", "/console/rejections", "/console/settings"]


def open_console(page, served):
    page.goto(scorer("admin", "console", "--server", served.url).stdout.strip())
    expect(page.get_by_role("heading", name="Teams")).to_be_visible()


def decide(page, button, inputs=(), *, confirm=False):
    """Fill in a form by its labels and submit it. Returns the text of the outcome."""
    for label, value in dict(inputs).items():
        page.get_by_label(label).first.fill(value)
    log = Path("history.jsonl").read_bytes()
    click_button(page, button)
    if confirm:
        assert page.locator("#effect").inner_text() and Path("history.jsonl").read_bytes() == log
        click_button(page, "Confirm")
    return get_text(page.locator("#outcome, #sign-in-link"))


def download(page, name):
    with page.expect_download() as result:
        page.get_by_role("link", name=name).last.click()
    return Path(result.value.path())


def test_console_requires_its_own_session_and_csrf_token(served):
    team_token = issue_token("owls")
    served.upload(team_token, build_predictions("test"))
    organiser_token = scorer("admin", "console").stdout.strip().partition("#")[2]
    assert served.request("/console/sign-in", fields={"token": team_token}).status == 401
    assert served.request("/api/team", organiser_token).status == 401
    cookie, team_cookie = (
        served.request(url, fields={"token": token}).headers["Set-Cookie"].split(";")[0]
        for url, token in [("/console/sign-in", organiser_token), ("/sign-in", team_token)]
    )
    forged_cookie = team_cookie.replace("session-", "console-")
    file_url = "/console/file?path=owls/run-1/subtask_b.jsonl.sealed"
    for url in [*PAGES, "/preview", "/console/contacts.csv", file_url]:
        statuses = [served.request(url, Cookie=value).status for value in (team_cookie, forged_cookie, cookie)]
        assert statuses == [303, 303, 200], url
    for url in ["/console/file?path=../competition.toml", "/console/rejected-file?id=../tokens"]:
        assert served.request(url, Cookie=cookie).status == 404

    html = "".join(served.request(url, Cookie=cookie).data.decode() for url in PAGES)
    csrf_token = re.search(r'name="csrf_token" value="(\w+)"', html)[1]
    actions, log = set(re.findall(r'method="post" action="([\w-]+)"', html)), Path("history.jsonl").read_bytes()
    assert {"reveal", "merge", "disqualify", "issue-link"} <= actions
    form = {"team": "owls", "run": "run-1", "phase": "test", "text": "Hello", "confirmed": "yes"}
    for action in actions:
        url, signed_form = f"/console/{action}", form | {"csrf_token": csrf_token}
        assert served.request(url, fields=signed_form, Cookie=team_cookie).status == 401
        assert served.request(url, fields=form, Cookie=cookie).status == 403
        assert served.request(url, fields=signed_form, Cookie=cookie, Sec_Fetch_Site="cross-site").status == 403
        assert served.request(url, Cookie=cookie).status == 303
    assert Path("history.jsonl").read_bytes() == log
    scorer("admin", "console")
    assert served.request("/console/", Cookie=cookie).status == 303


def test_approve_teams_see_duplicates_and_reissue_links(served, page):
    write_config('registration = "approval"' + PHASES)
    owls = read_token(register(served, "owls", email="ada.l@example.org", members="Ada Lovelace"))
    larks = read_token(register(served, "larks", email="AdaL+2@example.org", members="Lovelace, Ada"))
    register(served, "owls2", email="bo@example.org")
    register(served, "moles", email="mo@example.org", affiliation="<b>Burrow</b>")
    open_console(page, served)
    rows = {row.locator("bdi").first.inner_text(): get_text(row) for row in page.locator(".rows > li").all()}
    assert "(same e-mail address) of owls" in rows["larks"] and "(same member) of owls" in rows["larks"]
    assert "(similar name) of owls" in rows["owls2"]
    assert "duplicate" not in rows["moles"] and "<b>Burrow</b>" in rows["moles"]
    check_accessible(page)
    click_button(page.locator(".rows > li", has_text="AdaL+2"), "Reject")
    page.get_by_role("link", name="owls", exact=True).first.click()
    click_button(page, "Approve")
    assert [served.upload(token, build_predictions()).status for token in (owls, larks)] == [200, 403]

    new_token = decide(page, "Reissue link", confirm=True).partition("#")[2]
    assert [served.request("/api/team", token).status for token in (owls, new_token)] == [401, 200]
    page.goto(f"{served.url}/console")
    assert "mo@example.org" in download(page, "Export as CSV").read_text()
    decide(page, "Delete all", confirm=True)
    assert "@" not in Path(".server/contacts.json").read_text()


def test_download_and_decide_on_a_teams_submissions(served, page):
    write_config(PHASES + "closes = 2099-01-01T00:00:00Z")
    tokens = {team: issue_token(team) for team in ("owls", "larks", "moles")}
    rows, invalid_content = build_predictions("test", wrong_rows=[0]), encode_csv([{"id": 100, "label": "maybe"}])
    served.upload(tokens["owls"], rows)
    served.upload(tokens["owls"], invalid_content, "broken.csv")
    for team, count in {"owls": 1, "larks": 3, "moles": 1}.items():
        for index in range(count):
            served.upload(tokens[team], build_predictions(wrong_rows=[index]))
    open_console(page, served)
    page.get_by_role("link", name="Rejections").click()
    assert "maybe" in get_text(page.locator("main")) and download(page, "broken.csv").read_bytes() == invalid_content
    page.get_by_role("link", name="Submissions").click()
    assert page.locator(".rows > li").count() == 6
    assert read_jsonl(download(page, "Download")) == rows

    page.goto(f"{served.url}/console/team?name=owls")
    check_accessible(page)
    page.get_by_text("Withdraw run-2").click()
    decide(page, "Withdraw", {"Reason": "used the labels"})
    assert "owls" not in served.get_standings()
    decide(page, "Restore")
    assert "2100-01-01 12:00" in decide(page, "Extend", {"New deadline": "2100-01-01T12:00"})
    assert "limit" in decide(page, "Merge", {"Merge into": "larks"}) and page.get_by_role("alert").count() == 1
    decide(page, "Merge", {"Merge into": "moles"}, confirm=True)
    decide(page, "Rename", {"New name": "voles"})
    assert served.request("/api/team", tokens["owls"]).json()["team"] == "voles"
    decide(page, "Disqualify", confirm=True)
    assert (set(served.get_standings()), served.upload(tokens["moles"], rows).status) == ({"larks"}, 403)
    decide(page, "Reinstate")
    assert set(served.get_standings()) == {"larks", "voles"}


def test_change_phase_announce_preview_and_reveal(served, page):
    write_config('timezone = "Europe/Sofia"' + PHASES.replace("daily_cap = 3", "opens = 2020-01-01T00:00:00Z"))
    token = issue_token("owls")
    served.upload(token, build_predictions("test", wrong_rows=[0, 11, 12, 13]))  # 90% in public, and 70% in private.
    open_console(page, served)
    for url in PAGES:
        page.goto(served.url + url)
        assert "70.00%" not in page.content()
    check_accessible(page)
    assert "opens" not in decide(page, "Save", {"Closes": "2099-01-31T17:00", "Daily limit": "1"})
    board = served.request("/api/team", token).json()["boards"][0]
    assert (board["closes"], board["left_today"]) == ("2099-01-31T17:00:00+02:00", 1)
    assert "Nothing was changed" in decide(page, "Save", {"Closes": "2019-01-01T00:00"})
    decide(page, "Announce", {"Text": "The deadline moved.\nGood luck!"}, confirm=True)
    assert "The deadline moved.\nGood luck!" in served.request("/announcements.atom").data.decode()

    page.get_by_role("link", name="Preview private scores").click()
    expect(get_visible_view(page)).to_contain_text("70.00%")
    page.go_back()
    click_button(page, "Reveal test")
    check_accessible(page)
    page.get_by_role("link", name="Cancel").click()
    assert served.get_standings("test") == {"owls": 0.9}
    decide(page, "Reveal test", confirm=True)
    assert served.get_standings("test") == {"owls": 0.7}
    assert json.loads(Path("history.jsonl").read_text().splitlines()[-1])["event"] == "revealed"
