"""Measure the time and memory of processes, and generate synthetic texts for them."""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import psutil


class ResourceUsage(NamedTuple):
    """Wall-clock time, user and system CPU time, and peak memory."""

    seconds: float
    cpu_seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s ({self.cpu_seconds:.2f} CPU), {self.megabytes:,.0f} MB"


def get_program_path(name: str) -> str:
    return str(Path(sys.executable).with_name(name))


def get_cpu_seconds() -> float:
    """Return the CPU time used so far by this process and its children, both finished and running."""
    children_seconds = sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True))
    return time.process_time() + os.times().children_user + os.times().children_system + children_seconds


def measure_command(command: Sequence[object], cwd: Path | None = None, *, has_workers: bool = False) -> ResourceUsage:
    """Run `command` under GNU time. With `has_workers`, memory is the sampled sum over the process and its children."""
    with tempfile.NamedTemporaryFile("r") as report, tempfile.TemporaryFile("w+") as log:
        timed_command = ["/usr/bin/time", "-f", "%U %S %M", "-o", report.name, *map(str, command)]
        start_time, peak_bytes = time.perf_counter(), 0.0
        process = subprocess.Popen(timed_command, cwd=cwd, stdout=log, stderr=log)
        while has_workers and process.poll() is None:
            try:
                children = psutil.Process(process.pid).children(recursive=True)
                peak_bytes = max(peak_bytes, sum(child.memory_info().rss for child in children))
            except psutil.NoSuchProcess:
                continue
            time.sleep(0.2)
        if process.wait():
            log.seek(0)
            raise ChildProcessError(f"{command} failed:\n{log.read()}")
        user_seconds, system_seconds, kilobytes = map(float, report.read().split())
        megabytes = max(peak_bytes, kilobytes * 1024) / 1e6
        return ResourceUsage(time.perf_counter() - start_time, user_seconds + system_seconds, megabytes)


def compute_median_usage(usages: Sequence[ResourceUsage]) -> ResourceUsage:
    return ResourceUsage(*map(statistics.median, zip(*usages, strict=True)))


def generate_texts(count: int, word_count: int, seed: int = 0) -> list[str]:
    """Return texts of about `word_count` words from a Zipf distribution, with line breaks and curly quotes."""
    rng = random.Random(seed)
    vocabulary = [
        "".join(rng.choices("etaoinshrdlu", k=min(3 + rank // 12, rng.randint(4, 10)))) for rank in range(50_000)
    ]
    vocabulary[5], vocabulary[20], vocabulary[40] = "end.", "line.\n", "it’s"
    stream = rng.choices(vocabulary, [1 / rank for rank in range(1, len(vocabulary) + 1)], k=3_000_000)
    starts = (rng.randrange(len(stream) - 2 * word_count) for _ in range(count))
    return [" ".join(stream[start : start + rng.randint(word_count // 3, word_count * 5 // 3)]) for start in starts]
