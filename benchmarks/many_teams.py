"""`scorer serve` with 2,000 registered teams and 20,000 submissions: the board, the console and an upload.

Usage: python benchmarks/many_teams.py [DIR]. With DIR, the competition is kept there and reused by the next run.
CPU time is that of the process that answers requests, so it does not depend on the machine's load.
"""

import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from itertools import product
from pathlib import Path

import msgspec
import numpy as np
from server_speed import RunningServer, connections, run_scorer, run_server

from scorer.competition.dataset import Competition
from scorer.io.records import write_rows
from scorer.server.contacts import Contact

ROW_COUNT = 500
TEAMS = [f"team-{index}" for index in range(2_000)]
RUNS_PER_TEAM = 10
REPEAT_COUNT = 5
CONFIG = """
tracks = ["a-mono"]
[[phase]]
name = "test"
public_share = 0.3
daily_cap = 100
"""
CONSOLE_PAGES = ["", "?query=member+1999", "team?name=team-7", "submissions", "rejections", "settings"]

rng = np.random.default_rng()
GOLD = np.arange(ROW_COUNT) % 2


def generate_predictions() -> bytes:
    labels = GOLD ^ (rng.random(ROW_COUNT) < rng.uniform(0.03, 0.5))
    return "".join(f'{{"id": {row}, "label": {label}}}\n' for row, label in enumerate(labels)).encode()


def create_competition() -> None:
    rows = ({"id": row, "text": f"text number {row}", "label": int(label)} for row, label in enumerate(GOLD))
    write_rows(Path("../labelled/subtaskA_test_monolingual.jsonl"), rows)
    run_scorer("init", "--gold", "../labelled", "--as-is")
    config = Competition(Path()).config
    Path("competition.toml").write_text(f'format = {config.format}\npublic_key = "{config.public_key}"{CONFIG}')
    for team, run in product(TEAMS, range(RUNS_PER_TEAM)):
        (run_directory := Path("submissions", team, f"run-{run + 1}")).mkdir(parents=True)
        (run_directory / "subtask_a_monolingual.jsonl").write_bytes(generate_predictions())
    run_scorer("leaderboard")  # This records and scores the files.
    contacts = [
        Contact(team, (f"Member {index}",), f"{team}@example.org", "A university", datetime.now(UTC))
        for index, team in enumerate(TEAMS)
    ]
    Path(".server").mkdir(exist_ok=True)
    Path(".server/contacts.json").write_bytes(msgspec.json.encode({"contacts": contacts}))


def report(server: RunningServer, title: str, send_request: Callable[[], object]) -> None:
    wall_seconds, cpu_seconds = [], []
    for _ in range(REPEAT_COUNT):
        start_time, start_cpu_seconds = time.perf_counter(), sum(server.process.cpu_times()[:2])
        send_request()
        wall_seconds.append(time.perf_counter() - start_time)
        cpu_seconds.append(sum(server.process.cpu_times()[:2]) - start_cpu_seconds)
    print(
        f"  {title}: median {statistics.median(wall_seconds):.2f} s, worst {max(wall_seconds):.2f} s; "
        f"CPU median {statistics.median(cpu_seconds):.2f} s, worst {max(cpu_seconds):.2f} s",
        flush=True,
    )


def fetch_page(url: str, cookie: str) -> None:
    assert connections.request("GET", url, headers={"Cookie": cookie}).status == 200


def main() -> None:
    if not Path("competition.toml").exists():
        create_competition()
    tokens = {line.split()[0]: line.split()[-1] for line in run_scorer("admin", "team", *TEAMS).splitlines()}
    console_link = run_scorer("admin", "console").strip()
    with run_server(tokens) as server:
        response = connections.request("POST", f"{server.url}/console/sign-in", fields={"token": console_link})
        cookie = response.headers["Set-Cookie"].partition(";")[0]
        for page in CONSOLE_PAGES:
            report(server, f"/console/{page}", partial(fetch_page, f"{server.url}/console/{page}", cookie))
        report(server, "the board", server.time_leaderboard_request)
        stored_count, start_cpu_seconds = server.count_leaderboard_submissions(), server.get_cpu_seconds()
        report(server, "an upload", lambda: server.upload(TEAMS[0], generate_predictions()))
        report(server, "the board, while it is rebuilt", server.time_leaderboard_request)
        server.wait_for_submissions(stored_count + REPEAT_COUNT)
        print(f"  until the board has those uploads: {server.get_cpu_seconds() - start_cpu_seconds:.1f} s of CPU time")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(sys.argv[1] if sys.argv[1:] else temporary_directory).resolve()
        os.environ["XDG_CONFIG_HOME"] = str(directory)  # For the competition's key.
        (directory / "competition").mkdir(parents=True, exist_ok=True)
        os.chdir(directory / "competition")
        main()
