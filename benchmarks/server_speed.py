"""`scorer serve` on loopback, at the size of the real A monolingual track: one upload, a burst, and a full store.

Usage: python benchmarks/server_speed.py [STORED], where STORED is the number of submissions in the full store (5,000).
Filling the store takes most of the time, about 30 seconds for each 1,000 submissions.
"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import urllib3
from timing import get_program_path

from scorer.competition.service import CompetitionService
from scorer.competition.submissions.uploads import validate_upload
from scorer.io.records import write_rows
from scorer.io.sources import Source

ROW_COUNT = 34_272
TEAMS = [f"team-{index}" for index in range(126)]
BURST_SECONDS = 10
SINGLE_UPLOADS = 9
DEFAULT_STORED_COUNT = 5_000
CONFIG = """
title = "Benchmark"
tracks = ["a-mono"]
[[phase]]
name = "test"
sealed = true
public_share = 0.3
daily_cap = 100
"""

rng = np.random.default_rng(0)
GOLD = rng.integers(2, size=ROW_COUNT)
LINES = np.array(
    [[f'{{"id": {row}, "label": {label}}}\n'.encode() for label in (0, 1)] for row in range(ROW_COUNT)], object
)
connections = urllib3.PoolManager(maxsize=len(TEAMS), retries=False, timeout=120)


def generate_predictions() -> bytes:
    labels = GOLD ^ (rng.random(ROW_COUNT) < rng.uniform(0.03, 0.5))
    return b"".join(LINES[np.arange(ROW_COUNT), labels])


def run_scorer(*arguments: str) -> str:
    return subprocess.run([get_program_path("scorer"), *arguments], check=True, capture_output=True, text=True).stdout


def start_competition() -> dict[str, str]:
    """A sealed phase with a private part, which is the most work for an upload. Returns the teams' tokens."""
    rows = ({"id": row, "text": f"text number {row}", "label": int(label)} for row, label in enumerate(GOLD))
    write_rows(Path("../labelled/subtaskA_test_monolingual.jsonl"), rows)
    run_scorer("init", "--gold", "../labelled", "--as-is")
    config_path = Path("competition.toml")
    config_path.write_text(
        "\n".join([*re.findall(r"(?m)^(?:format|public_key) = .*", config_path.read_text()), CONFIG])
    )
    return {line.split()[0]: line.split()[-1] for line in run_scorer("admin", "team", *TEAMS).splitlines()}


@dataclass
class RunningServer:
    url: str
    tokens: dict[str, str]
    process: psutil.Process
    peak_megabytes: float = 0

    def upload(self, team: str, content: bytes) -> float:
        """The seconds until the score is there."""
        headers = {"Authorization": f"Bearer {self.tokens[team]}"}
        start_time = time.perf_counter()
        response = connections.request(
            "POST", f"{self.url}/api/entries", fields={"file": ("p", content)}, headers=headers
        )
        seconds = time.perf_counter() - start_time
        assert response.status == 200 and response.json()["boards"][0]["attempts"][-1]["score"], response.data
        assert not response.json()["repeated"]
        return seconds

    def time_leaderboard_request(self) -> float:
        start_time = time.perf_counter()
        assert connections.request("GET", self.url, headers={"Accept-Encoding": "gzip"}).status == 200
        return time.perf_counter() - start_time

    def count_leaderboard_submissions(self) -> int:
        (board,) = connections.request("GET", f"{self.url}/leaderboard.json").json()["boards"]
        return sum(len(standing["history"]) for standing in board["standings"])

    def wait_for_submissions(self, submission_count: int) -> None:
        for _ in range(60):
            if self.count_leaderboard_submissions() == submission_count:
                return
            time.sleep(0.5)
        sys.exit(f"the leaderboard has {self.count_leaderboard_submissions():,} submissions, not {submission_count:,}")

    def list_processes(self) -> list[psutil.Process]:
        return [self.process, *self.process.children()]

    def get_cpu_seconds(self) -> float:
        return sum(sum(process.cpu_times()[:2]) for process in self.list_processes())

    def sample_memory(self) -> None:
        with suppress(psutil.NoSuchProcess):
            while True:
                megabytes = sum(process.memory_info().rss for process in self.list_processes()) / 1e6
                self.peak_megabytes = max(self.peak_megabytes, megabytes)
                time.sleep(0.2)


@contextmanager
def run_server(tokens: dict[str, str]) -> Iterator[RunningServer]:
    start_time = time.perf_counter()
    command = [get_program_path("scorer"), "serve", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            server = RunningServer("", tokens, psutil.Process(process.pid))
            threading.Thread(target=server.sample_memory, daemon=True).start()
            server.url = process.stdout.readline().split()[-1]
            print(f"  start: {time.perf_counter() - start_time:.1f} s", flush=True)
            yield server
            print(f"  peak memory, all processes together: {server.peak_megabytes:.0f} MB", flush=True)
        finally:
            process.terminate()


def time_single_uploads(server: RunningServer) -> None:
    stored_count, seconds = server.count_leaderboard_submissions(), []
    for index, team in enumerate(TEAMS[:SINGLE_UPLOADS], 1):
        seconds.append(server.upload(team, generate_predictions()))
        server.wait_for_submissions(stored_count + index)
    print(f"  one upload: median {statistics.median(seconds):.3f} s, worst {max(seconds):.3f} s", flush=True)


def time_burst(server: RunningServer, period: float) -> None:
    """Every team uploads at a random moment of the period, while a visitor keeps reloading the leaderboard."""
    stored_count, initial_cpu_seconds = server.count_leaderboard_submissions(), server.get_cpu_seconds()
    jobs = [(team, generate_predictions(), rng.uniform(0, period)) for team in TEAMS]

    def upload_later(team: str, content: bytes, delay: float) -> float:
        time.sleep(delay)
        return server.upload(team, content)

    with ThreadPoolExecutor(len(TEAMS)) as threads:
        uploads, reads = [threads.submit(upload_later, *job) for job in jobs], []
        while not all(upload.done() for upload in uploads):
            reads.append(server.time_leaderboard_request())
            time.sleep(0.1)
    seconds = [upload.result() for upload in uploads]
    server.wait_for_submissions(stored_count + len(TEAMS))
    print(
        f"  {len(TEAMS)} uploads in {period} s: none lost, 95% within {np.percentile(seconds, 95):.2f} s, "
        f"worst {max(seconds):.2f} s; the leaderboard within {max(reads):.2f} s; "
        f"{server.get_cpu_seconds() - initial_cpu_seconds:.1f} s of CPU time",
        flush=True,
    )


def store_submissions(submission_count: int) -> None:
    """Store submissions of full size, each different, through the call that the server uses."""
    service = CompetitionService(Path("submissions"))
    upload = validate_upload(service.competition, [Source.from_bytes("p", generate_predictions())])
    for index in range(submission_count):
        upload.files[0].content = generate_predictions()
        service.submit(TEAMS[index % len(TEAMS)], upload)


def main(stored_count: int) -> None:
    tokens = start_competition()
    print(f"A new competition, {ROW_COUNT:,} rows:")
    with run_server(tokens) as server:
        time_single_uploads(server)
        time_burst(server, BURST_SECONDS)
        time_burst(server, 0)
        missing_count = stored_count - server.count_leaderboard_submissions()
    store_submissions(missing_count)
    print(f"Started again, with {stored_count:,} submissions:")
    with run_server(tokens) as server:
        time_single_uploads(server)
        time_burst(server, BURST_SECONDS)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        os.environ["XDG_CONFIG_HOME"] = temporary_directory  # For the competition's key.
        Path(temporary_directory, "competition").mkdir()
        os.chdir(Path(temporary_directory, "competition"))
        main(int(sys.argv[1]) if sys.argv[1:] else DEFAULT_STORED_COUNT)
