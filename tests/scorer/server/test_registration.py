"""Self-service registration, and the contact details that it collects."""

import csv
from pathlib import Path

from playwright.sync_api import expect

from tests.scorer.display.browser_fixtures import check_accessible
from tests.scorer.server.server_fixtures import (
    PHASES,
    build_predictions,
    click_button,
    issue_token,
    read_token,
    register,
    write_config,
)
from tests.support import run_git, scorer


def test_team_registers_in_browser_and_signs_in_with_its_link(served, page):
    assert register(served, "owls").status == 403
    write_config('registration = "open"' + PHASES)
    issue_token("larks")
    page.goto(served.url)
    page.get_by_role("link", name="Register", exact=True).click()
    for label, value in {
        "Team name": "Larks",
        "Members": "Ada\nBo",
        "E-mail": "ada@example.org",
        "Affil": "MIT",
    }.items():
        page.get_by_label(label).fill(value)
    page.get_by_role("checkbox").check()
    click_button(page, "Register")
    expect(page.get_by_role("alert")).to_contain_text("taken")
    check_accessible(page)

    page.get_by_label("Team name").fill("night owls")
    click_button(page, "Register")
    link = page.locator("#sign-in-link").inner_text()
    check_accessible(page)
    page.reload()
    assert page.locator("#sign-in-link").inner_text() == link
    page.context.clear_cookies()
    page.goto(link)
    expect(page.locator("header")).to_contain_text("Signed in as night owls")
    assert served.upload(link.partition("#")[2], build_predictions()).status == 200


def test_pending_team_cannot_download_or_submit(served):
    write_config('registration = "approval"' + PHASES)
    token = read_token(register(served, "owls"))
    for response in [served.upload(token, build_predictions()), served.request("/api/download/data/x", token)]:
        assert response.status == 403 and "approval" in response.json()["error"]
    assert "owls" not in served.request("/").data.decode()


def test_invalid_registrations_are_rejected_and_valid_ones_are_rate_limited(served):
    write_config('registration = "open"' + PHASES)
    for fields in [
        {"email": "ada"},
        {"members": " "},
        {"affiliation": ""},
        {"accept_rules": ""},
        {"members": "x" * 201},
    ]:
        assert register(served, "owls", **fields).status == 422, fields
    names = ["../owls", "Baselines", *(f"team {index}" for index in range(19))]
    assert [register(served, name).status for name in names] == [422] * 2 + [200] * 18 + [429]
    assert register(served, "owls", {"X_Forwarded_For": "192.0.2.1"}).status == 200


def test_contacts_are_private_and_can_be_exported_and_deleted(served):
    write_config('registration = "open"' + PHASES)
    run_git("init")
    token = read_token(register(served, "owls", members="Ada Quillfeather\n=Bo", affiliation="=Analytical Society"))
    register(served, "larks", email="lark@example.org")
    served.upload(token, build_predictions())
    scorer("admin", "rename", "owls", "moles")
    scorer("leaderboard", "--out", "site")

    def find_files(text):
        return [str(path) for path in Path().rglob("*") if path.is_file() and text.encode() in path.read_bytes()]

    assert find_files("Quillfeather") == [".server/contacts.json"] and ".server" not in run_git("status", "-s", "-uall")
    row, _ = csv.DictReader(scorer("admin", "contacts").stdout.removeprefix("\ufeff").splitlines())
    assert (row["team"], row["members"], row["affiliation"]) == (
        "moles",
        "Ada Quillfeather; =Bo",
        "'=Analytical Society",
    )
    scorer("admin", "contacts", "--delete", "moles")
    assert (find_files("Quillfeather"), len(find_files("lark@example.org"))) == ([], 1)
    scorer("admin", "contacts", "--delete-all")
    assert find_files("lark@example.org") == [] and served.request("/api/team", token).status == 200
