"""The files in deploy/, as far as they run without a container engine."""

import itertools
import os
import shutil
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, chdir, contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
import urllib3
import yaml

from tests.scorer.server.server_fixtures import (
    ServerProcess,
    build_predictions,
    encode_csv,
    issue_token,
    list_runs,
    sign_in,
    write_config,
)
from tests.support import ROOT, find_program, read_jsonl, scorer

DEPLOY_DIRECTORY = ROOT / "deploy"
SLOW_CLIENT_COUNT = 520  # More than the server's limit on connections.


@contextmanager
def run_caddy(upstream_url, caddyfile):
    """Yield the loopback port of a Caddy that runs `caddyfile` without TLS."""
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        port = placeholder.getsockname()[1]
    Path("../Caddyfile").write_text(caddyfile.replace("{\n", "{\nadmin off\ndefault_bind 127.0.0.1\n", 1))
    variables = {"SCORER_SITE": f"http://127.0.0.1:{port}", "SCORER_UPSTREAM": upstream_url, "XDG_DATA_HOME": ".."}
    command = [find_program("caddy"), "run", "--config", "../Caddyfile"]
    with subprocess.Popen(command, env=os.environ | variables, stderr=subprocess.DEVNULL) as process:
        try:
            urllib3.request("GET", f"http://127.0.0.1:{port}/", retries=urllib3.Retry(10, backoff_factor=0.05))
            yield port
        finally:
            process.kill()


def open_slow_request(port, path, sent_bytes):
    """Start a POST whose body never ends."""
    connection = socket.create_connection(("127.0.0.1", port), timeout=10)
    head = f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nContent-Length: 200000\r\n\r\n"
    connection.sendall(head.encode() + b"x" * sent_bytes)
    return connection


@pytest.fixture
def proxy_port(served):
    with run_caddy(served.url, (DEPLOY_DIRECTORY / "Caddyfile").read_text()) as port:
        yield port


def test_proxy_keeps_slow_clients_from_blocking_a_signed_in_team(proxy_port):
    url, headers = f"http://127.0.0.1:{proxy_port}", {"Authorization": f"Bearer {issue_token('owls')}"}
    pool = urllib3.PoolManager(retries=False, timeout=10)
    padded_csv = encode_csv(build_predictions()) + b"\n" * 300_000  # Over the limit for anonymous requests.
    with ExitStack() as connections:
        for index in range(SLOW_CLIENT_COUNT + 10):
            path = "/sign-in" if index < SLOW_CLIENT_COUNT else "/api/entries"
            connections.enter_context(open_slow_request(proxy_port, path, 1000))
        time.sleep(0.5)  # Time for a proxy that streams to forward them.
        response = pool.request("POST", f"{url}/api/entries", fields={"file": ("a.csv", padded_csv)}, headers=headers)
        assert response.status == 200 and response.json()["run"] == "run-1"
        assert pool.request("GET", f"{url}/healthz").status == 200
    anonymous = pool.request("POST", f"{url}/api/entries", fields={"file": ("a.csv", b"id,label\n")})
    assert anonymous.status == 401 and "error" in anonymous.json()
    # Caddy forwards an upload from the form only if this request succeeds.
    assert pool.request("GET", f"{url}/submit", redirect=False).status >= 300


def test_team_uploads_from_the_browser_through_the_proxy(proxy_port, page):
    proxy = SimpleNamespace(url=f"http://127.0.0.1:{proxy_port}")
    sign_in(page, proxy, "owls")
    Path("../a.csv").write_bytes(encode_csv(build_predictions()) + b"\n" * 300_000)
    page.locator("input[type=file]").first.set_input_files("../a.csv")
    with page.expect_navigation():
        page.locator("form:has(input[type=file]) button").first.click()
    assert list_runs("owls") == ["run-1"]


def test_compose_file_and_dockerfile_name_existing_files():
    services = yaml.safe_load((DEPLOY_DIRECTORY / "compose.yaml").read_text())["services"]
    build = services["scorer"]["build"]
    assert (DEPLOY_DIRECTORY / build["context"] / build["dockerfile"]).is_file()
    assert (DEPLOY_DIRECTORY / services["caddy"]["volumes"][0].partition(":")[0]).is_file()
    patterns = (DEPLOY_DIRECTORY / "Dockerfile.dockerignore").read_text().splitlines()
    included = {pattern[1:] for pattern in patterns if pattern.startswith("!")}
    assert {"scorer", "setup.cfg", "constraints.txt"} <= included <= {path.name for path in ROOT.iterdir()}


def test_backup_during_uploads_restores_every_acknowledged_submission(served):
    write_config('[[phase]]\nname = "dev"\ncounts = "last"')
    tokens, acknowledged, stop = [issue_token(f"team-{index}") for index in range(3)], [], threading.Event()

    def upload_until_stopped(token):
        for index in itertools.takewhile(lambda _: not stop.is_set(), range(100)):
            response = served.upload(token, build_predictions(wrong_rows=[index % 20])).json()
            acknowledged.append(f"{response['team']}/{response['run']}")

    with ThreadPoolExecutor(3) as pool:
        uploads = [pool.submit(upload_until_stopped, token) for token in tokens]
        while len(acknowledged) < 6 and not any(upload.done() for upload in uploads):
            time.sleep(0.01)
        expected = set(acknowledged)
        scorer("admin", "backup", "--out", "../backup.tar")
        stop.set()
    assert [upload.exception() for upload in uploads] == [None] * 3

    shutil.unpack_archive("../backup.tar", "../restored")
    with chdir("../restored"), ServerProcess() as restored:
        assert restored.upload(tokens[0], build_predictions()).status == 200
        leaderboard = restored.request("/leaderboard.json").json()
        rows = leaderboard["boards"][0]["standings"]
        runs = {f"{row['team']}/{run['run']}" for row in rows for run in row["history"]}
        assert expected <= runs and not leaderboard["invalid"]
        events = [event for event in read_jsonl("history.jsonl") if event["event"] == "received"]
        assert {event["via"] for event in events} == {"submit"} and len(events) == len(runs)
