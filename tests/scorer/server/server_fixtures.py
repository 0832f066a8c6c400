"""A small competition, and the real server for it on loopback."""

import os
import re
import subprocess
import sys
from pathlib import Path

import urllib3
from playwright.sync_api import expect

from tests.support import ROOT, scorer, write_jsonl

ROW_COUNT = 20
FIRST_ID = {"dev": 0, "test": 100}
PHASES = """
[[phase]]
name = "dev"
daily_cap = 3
[[phase]]
name = "test"
sealed = true
counts = "finals"
finals = 1
"""


def create_competition(config=PHASES, tracks=("b",)):
    """A row's label is its id modulo 2, and the first half of the test rows is public."""
    for split, first_id in {**FIRST_ID, "train": 200}.items():
        rows = [{"id": row, "text": build_text(row), "label": row % 2} for row in range(first_id, first_id + ROW_COUNT)]
        if split == "test":
            rows = [row | {"usage": "public" if row["id"] < first_id + ROW_COUNT // 2 else "private"} for row in rows]
        write_jsonl(f"../labelled/subtaskB_{split}.jsonl", rows)
        if "a-mono" in tracks:
            write_jsonl(f"../labelled/subtaskA_{split}_monolingual.jsonl", rows)
    scorer("init", "--gold", "../labelled", "--as-is")
    write_config(config, tracks)


def build_text(row):
    return " ".join(f"w{row}n{index} {'beep' if row % 2 else 'hello'}" for index in range(8))


def write_config(config, tracks=("b",)):
    path = Path("competition.toml")
    key_lines = re.findall(r"(?m)^(?:format|public_key) = .*", path.read_text())
    path.write_text("\n".join([*key_lines, 'title = "Who wrote it?"', f"tracks = {list(tracks)}", config]))


def build_predictions(split="dev", wrong_rows=()):
    """Return correct predictions, except at the indices in `wrong_rows`."""
    return [{"id": FIRST_ID[split] + index, "label": (index + (index in wrong_rows)) % 2} for index in range(ROW_COUNT)]


def encode_csv(rows):
    return "".join(["id,label\n", *(f"{row['id']},{row['label']}\n" for row in rows)]).encode()


def issue_token(team):
    return scorer("admin", "team", team).stdout.split()[-1]


def list_runs(team):
    return sorted(path.name for path in Path("submissions", team).glob("[!.]*") if path.is_dir())


def sign_in(page, served, team):
    page.goto(issue_link(team, served))
    expect(page.locator("header")).to_contain_text(f"Signed in as {team}")


def issue_link(team, served):
    return scorer("admin", "team", team, "--server", served.url).stdout.split("\t")[1]


def register(served, team, headers=(), **fields):
    form = {"team": team, "members": team, "email": "a@example.org", "affiliation": "Sofia", "accept_rules": "on"}
    return served.request("/register", fields=form | fields, **dict(headers))


def read_token(response):
    return re.search(r"#(mgt_\w+)", response.data.decode())[1]


def get_text(locator):
    return " ".join(locator.inner_text().split())


def click_button(scope, name):
    """Click a submit button in a page or a locator, and wait for the next page."""
    with getattr(scope, "page", scope).expect_navigation():
        scope.get_by_role("button", name=name, exact=True).first.click()


class ServerProcess:
    """`scorer serve` for the competition in the working directory."""

    def __init__(self, **variables):
        self.log_path = Path("../server.log").resolve()
        with self.log_path.open("a") as log:
            command = [sys.executable, "-m", "scorer", "serve", "--port", "0"]
            environment = os.environ | {"PYTHONPATH": str(ROOT)} | variables
            self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True, env=environment)
        with self.process.stdout as output:
            self.url = output.readline().removeprefix("Serving on ").strip()
        assert self.url.startswith("http://127.0.0.1:"), self.log_path.read_text()
        self._connections = urllib3.PoolManager(maxsize=50, retries=False, timeout=60)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()
        assert "Traceback" not in self.log_path.read_text(), self.log_path.read_text()

    def request(self, path, token=None, fields=None, method=None, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        if token:
            headers["Authorization"] = f"Bearer {token}"
        method = method or ("POST" if fields else "GET")
        return self._connections.request(method, self.url + path, fields=fields, headers=headers, redirect=False)

    def upload(self, token, content, name="mine.csv", **fields):
        content = content if isinstance(content, bytes) else encode_csv(content)
        return self.request("/api/entries", token, {"file": (name, content), **fields})

    def get_standings(self, phase="dev"):
        boards = self.request("/leaderboard.json").json()["boards"]
        return {row["team"]: row["score"] for board in boards if board["phase"] == phase for row in board["standings"]}

    def stop(self):
        self._connections.clear()
        self.process.terminate()
        self.process.wait(20)
