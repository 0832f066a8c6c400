"""Authentication, authorization and rate limits."""

import re
import shutil
import socket
from pathlib import Path
from urllib.parse import quote

import pytest

from tests.scorer.server.server_fixtures import (
    PHASES,
    ServerProcess,
    build_predictions,
    build_text,
    create_competition,
    encode_csv,
    issue_token,
    list_runs,
    write_config,
)
from tests.support import ROOT, run_expecting_error, run_git, scorer, write_jsonl, write_labels


def get_session_cookie(served, token, **headers):
    return served.request("/sign-in", fields={"token": token}, **headers).headers["Set-Cookie"]


def test_no_route_serves_gold_key_private_scores_or_another_teams_files(served):
    rival_token, token = issue_token("larks"), issue_token("owls")
    served.upload(
        rival_token, build_predictions("test", wrong_rows=[0, 11, 12, 13])
    )  # 90% in public, 70% in private, 80% in all.
    served.upload(rival_token, build_predictions())
    cookie = get_session_cookie(served, token).split(";")[0]
    served_files = set()
    for path in Path("..").rglob("*"):
        name = quote(path.as_posix().removeprefix("../work/"))
        if path.is_file() and "toolkit" not in name:
            paths = [name, f"data/%2e%2e/{name}", quote(str(path.resolve()))]
            for url in [f"/{name}", *(f"{prefix}/download/{variant}" for prefix in ("", "/api") for variant in paths)]:
                if served.request(url, token, Cookie=cookie).status == 200:
                    served_files.add(name)
    samples = {f"data/sample_submissions/subtask_b.{split}.sample.jsonl" for split in ("dev", "test")}
    assert served_files == samples | {f"data/subtaskB_{split}.jsonl" for split in ("train", "dev", "test")}
    assert [served.request(f"{prefix}/download/{min(served_files)}").status for prefix in ("", "/api")] == [303, 401]

    for url in ["/?reveal=1", "/leaderboard.json", "/leaderboard.csv", "/leaderboard.md", "/api/team"]:
        text = served.request(url, rival_token).data.decode().rpartition("</style>")[2]
        assert re.search(r"90\.00%|\b0\.9\b", text) and not re.search(r"[78]0\.00%|[ ,]0\.[78]\b", text), url
    assert "larks" not in served.request("/api/team?team=larks", token).data.decode()

    write_config(PHASES + "opens = 2100-01-01T00:00:00Z")
    assert served.request("/api/download/data/subtaskB_test.jsonl", token).status == 404


def test_scores_stay_hidden_while_config_is_missing():
    write_labels("gold/subtaskB_test.jsonl", [0, 1])
    write_labels("submissions/owls/1/subtask_b.jsonl", [0, 1])
    Path("competition.toml").write_text('[[phase]]\nname = "test"\nfeedback = false')
    token = issue_token("owls")
    with ServerProcess() as served:
        Path("competition.toml").unlink()
        assert (served.get_standings("test"), served.request("/api/team", token).status) == ({"owls": None}, 503)


def test_forms_require_same_origin_and_csrf_token(served):
    token = issue_token("owls")
    full_cookie = get_session_cookie(served, token)
    assert "HttpOnly" in full_cookie and "SameSite=Lax" in full_cookie and token not in full_cookie
    assert "Secure" not in full_cookie and "Secure" in get_session_cookie(served, token, X_Forwarded_Proto="https")
    cookie = full_cookie.split(";")[0]
    page = served.request("/submit", Cookie=cookie)
    assert page.headers["Cache-Control"] == "no-store" and "frame-ancestors" in page.headers["Content-Security-Policy"]
    csrf_token = re.search(r'name="csrf_token" value="(\w+)"', page.data.decode())[1]
    form = {"file": ("p.csv", encode_csv(build_predictions())), "phase": "dev", "token": token}

    for url in ("/submit", "/finals", "/sign-out", "/sign-in"):
        for headers in [{"Origin": "https://example.org"}, {"Origin": "null"}, {"Sec_Fetch_Site": "same-site"}]:
            assert served.request(url, fields=form | {"csrf_token": csrf_token}, Cookie=cookie, **headers).status == 403
    for url in ("/submit", "/finals", "/sign-out"):
        assert served.request(url, fields=form, Cookie=cookie).status == 403
    assert served.request("/api/entries", fields=form, Cookie=cookie).status == 401
    assert served.upload(cookie.partition("=")[2], build_predictions()).status == 401
    assert list_runs("owls") == []
    assert (
        served.request("/submit", fields=form | {"csrf_token": csrf_token}, Cookie=cookie, Origin=served.url).status
        == 303
    )
    assert list_runs("owls") == ["run-1"]


def test_rate_limits_apply_per_team_and_ip_address(served):
    owls, larks = issue_token("owls"), issue_token("larks")
    responses = [served.request("/sign-in", fields={"token": f"guess {number}"}) for number in range(21)]
    assert [response.status for response in responses] == [401] * 20 + [429] and 0 < int(
        responses[-1].headers["Retry-After"]
    ) <= 60
    assert served.request("/api/team", "another guess").status == 429
    assert served.request("/api/team", "another guess", X_Forwarded_For="192.0.2.1").status == 401
    assert [served.upload(owls, b"").status for _ in range(121)] == [422] * 120 + [429]
    assert served.upload(larks, build_predictions()).status == 200


def test_roster_tokens_are_stored_as_hashes_outside_git():
    create_competition('server = "https://contest.example.org/"\n' + PHASES + "[roster]\nowls = []\nlarks = []")
    run_git("init")
    team, link, token = scorer("admin", "team", "owls").stdout.split()
    assert (team, link) == ("owls", f"https://contest.example.org/sign-in#{token}")
    assert scorer("admin", "team", "--all").stdout.split()[::3] == ["larks"]
    scorer("admin", "team", "owls", "--revoke")
    assert scorer("admin", "team", "--all").stdout.split()[::3] == ["owls"]
    assert "roster" in run_expecting_error(scorer, "admin", "team", "moles")
    assert "reserved" in run_expecting_error(scorer, "admin", "team", "baselines")

    token = issue_token("larks")
    assert not any(token.encode() in path.read_bytes() for path in Path("..").rglob("*") if path.is_file())
    assert Path(".server/tokens.json").exists() and ".server" not in run_git("status", "--porcelain", "-uall")


def test_format_1_token_file_is_accepted(served):
    shutil.copytree(ROOT / "tests/stored/format-2/server", ".server")
    assert served.request("/api/team", "mgt_" + "0" * 40).json()["team"] == "owls"
    assert "owls" in run_expecting_error(scorer, "admin", "team", "Owls")


def test_serve_reports_startup_errors(monkeypatch):
    for command in (["serve", "--port", 0], ["admin", "team", "owls"]):
        assert "`scorer init` starts" in run_expecting_error(scorer, *command)
    create_competition()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert "another --port" in run_expecting_error(scorer, "serve", "--port", listener.getsockname()[1])
    monkeypatch.setenv("XDG_CONFIG_HOME", str(Path("../another-machine").resolve()))
    assert "key" in run_expecting_error(scorer, "serve", "--port", 0)


@pytest.mark.parametrize("damage", ["event log", "key", "token file"])
def test_organisers_error_gives_503_not_401(served, tmp_path, damage):
    token = issue_token("owls")
    cookie = get_session_cookie(served, token).split(";")[0]
    assert served.upload(token, build_predictions()).status == 200
    assert served.request("/healthz").json() == {"status": "ok"}
    path = {
        "event log": Path("history.jsonl"),
        "key": next((tmp_path / "config").rglob("*.key")),
        "token file": Path(".server/tokens.json"),
    }[damage]
    content = path.read_bytes()
    path.write_bytes(b"<<<<<<< HEAD\n" + content)
    write_config(PHASES + "# The server reads the key again after an edit.")
    responses = [
        served.request("/api/team", token),
        served.upload(token, build_predictions(wrong_rows=[1])),
        served.request("/submit", Cookie=cookie),
        served.request("/healthz"),
    ]
    assert [response.status for response in responses] == [503] * 4
    assert "organiser must fix" in responses[0].json()["error"] and path.name in served.log_path.read_text()
    path.write_bytes(content)
    write_config(PHASES)
    assert served.upload(token, build_predictions(wrong_rows=[1])).json()["run"] == "run-2"


def test_reordered_labels_give_503():
    rows = [{"text": build_text(row), "label": ["pupil", "model"][row % 2]} for row in range(100)]
    scorer("init", "--gold", write_jsonl("../essays.jsonl", rows))
    config, token = Path("competition.toml").read_text(), issue_token("owls")
    labels = re.search(r"(?m)^labels = \[(.*)\]", config)[1]
    with ServerProcess() as served:
        Path("competition.toml").write_text(config.replace(labels, ", ".join(reversed(labels.split(", ")))))
        assert served.request("/api/team", token).status == 503


def test_revoke_rejects_unknown_team_and_accepts_one_that_left_the_roster(served):
    write_config(PHASES + "[roster]\nowls = []\nlarks = []")
    owls, larks = issue_token("owls"), issue_token("larks")
    assert 'did you mean "owls"' in run_expecting_error(scorer, "admin", "team", "larks", "owlz", "--revoke")
    assert served.request("/api/team", larks).status == 200

    write_config(PHASES + "[roster]\nlarks = []\nmoles = []")
    assert "not on the roster" in served.request("/api/team", owls).json()["error"]
    assert "has no token" in run_expecting_error(scorer, "admin", "team", "moles", "--revoke")
    scorer("admin", "team", "owls", "--revoke")
    write_config(PHASES + "[roster]\nowls = []\nlarks = []")
    assert [served.request("/api/team", token).status for token in (owls, larks)] == [401, 200]
