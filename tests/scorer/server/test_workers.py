"""Resource limits of parser processes, and the per-team upload queue."""

import os
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial

import pytest
from werkzeug.exceptions import TooManyRequests

from scorer.server.rate_limits import PerTeamQueue
from scorer.server.workers import JobFailed, ResourceLimitExceeded, ResourceLimits, WorkerPool


def allocate_memory():
    buffer = b"x" * 300_000_000
    time.sleep(20)
    return len(buffer)


@pytest.mark.parametrize(
    ("job", "exception_type", "message"),
    [
        (partial(sum, range(3 * 10**9)), ResourceLimitExceeded, "more than 1.5 seconds"),
        (allocate_memory, ResourceLimitExceeded, "more than 250 MB"),
        (partial(os._exit, 1), JobFailed, "exited"),
        (partial(int, "one"), JobFailed, "ValueError"),
    ],
)
def test_failed_job_does_not_affect_the_next(job, exception_type, message):
    pool = WorkerPool(1, ResourceLimits(cpu_seconds=1.5, timeout_seconds=60, memory_megabytes=250))
    with pytest.raises(exception_type, match=message):
        pool.run(job)
    assert pool.run(partial(int, "1")) == 1
    pool.stop()


def test_queue_blocks_only_the_same_team():
    queue, order = PerTeamQueue(max_length=2), []

    def upload(team):
        with queue.acquire(team):
            order.append(team)

    with ThreadPoolExecutor(3) as executor, queue.acquire("owls"):
        queued = [executor.submit(upload, "owls") for _ in range(2)]
        executor.submit(upload, "larks").result(10)
        rejected = next(as_completed(queued, 10))
        assert isinstance(rejected.exception(), TooManyRequests) and order == ["larks"]
    assert order == ["larks", "owls"] and not queue.is_busy
