"""Child processes for work that must not block the server, or whose cost an uploaded file controls."""

import multiprocessing
import queue
import signal
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection

import psutil

from scorer.errors import CompetitionConfigError, InputError, iter_message_parts, join_messages

_MONITOR_INTERVAL_SECONDS = 0.02
# A fork of a multithreaded process can inherit a held lock.
_SPAWN_CONTEXT = multiprocessing.get_context("spawn")


@dataclass(frozen=True)
class ResourceLimits:
    """The limits of one job. CPU time is the main one, since wall-clock time depends on the machine's load."""

    cpu_seconds: float
    timeout_seconds: float
    memory_megabytes: float


class ResourceLimitExceeded(Exception):
    """A job was killed. The message is the limit that it exceeded, such as "more than 10 seconds"."""


class JobFailed(Exception):
    """A job raised an unexpected exception, whose traceback is the message, or its process died."""


class Worker:
    """One process that runs one job at a time. It starts on first use, and again after it was stopped."""

    def __init__(self, limits: ResourceLimits | None = None) -> None:
        self._limits = limits
        self._child: _ChildProcess | None = None

    def run[Result](self, job: Callable[[], Result]) -> Result:
        """Return `job()`; both must be picklable. Raises `InputError`, `ResourceLimitExceeded` or `JobFailed`."""
        if not (self._child and self._child.process.is_alive()):
            self._child = _ChildProcess()
        child = self._child
        try:
            result, exception = child.run(job, self._limits)
        except ResourceLimitExceeded:
            self.stop()
            raise
        except (EOFError, OSError, psutil.Error) as error:
            self.stop()
            raise JobFailed("the worker process exited") from error
        if self._limits and child.get_memory_megabytes() > self._limits.memory_megabytes / 2:
            self.stop()  # Memory that this job retained must not count against the next.
        if exception:
            raise exception
        return result

    def stop(self) -> None:
        child, self._child = self._child, None
        if child:
            child.process.kill()
            child.process.join()


class WorkerPool:
    """Workers that threads share. A job blocks until one is idle."""

    def __init__(self, size: int, limits: ResourceLimits) -> None:
        self._workers = [Worker(limits) for _ in range(size)]
        # LIFO, so that a server under light load starts only one process.
        self._idle_workers: queue.LifoQueue[Worker] = queue.LifoQueue()
        for worker in self._workers:
            self._idle_workers.put(worker)

    def run[Result](self, job: Callable[[], Result]) -> Result:
        worker = self._idle_workers.get()
        try:
            return worker.run(job)
        finally:
            self._idle_workers.put(worker)

    def stop(self) -> None:
        for worker in self._workers:
            worker.stop()


class _ChildProcess:
    def __init__(self) -> None:
        self._connection, child_connection = _SPAWN_CONTEXT.Pipe()
        self.process = _SPAWN_CONTEXT.Process(target=_serve_jobs, args=[child_connection], daemon=True)
        self.process.start()
        child_connection.close()
        self._monitor = psutil.Process(self.process.pid)

    def run[Result](self, job: Callable[[], Result], limits: ResourceLimits | None) -> tuple[Result, Exception | None]:
        start_time, start_cpu_seconds = time.monotonic(), self._get_cpu_seconds()
        self._connection.send(job)
        while limits and not self._connection.poll(_MONITOR_INTERVAL_SECONDS):
            if self.get_memory_megabytes() > limits.memory_megabytes:
                raise ResourceLimitExceeded(f"more than {limits.memory_megabytes:,.0f} MB of memory")
            if self._get_cpu_seconds() - start_cpu_seconds > limits.cpu_seconds:
                raise ResourceLimitExceeded(f"more than {limits.cpu_seconds:g} seconds")
            if time.monotonic() - start_time > limits.timeout_seconds:
                raise ResourceLimitExceeded(f"more than {limits.timeout_seconds:g} seconds")
        response: tuple[Result, Exception | None] = self._connection.recv()
        return response

    def get_memory_megabytes(self) -> float:
        return self._monitor.memory_info().rss / 1e6

    def _get_cpu_seconds(self) -> float:
        times = self._monitor.cpu_times()
        return times.user + times.system


def _serve_jobs(connection: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The server handles Ctrl-C, and then stops its workers.
    with suppress(EOFError, ConnectionError):  # The server has exited.
        while True:
            connection.send(_run_job(connection.recv()))


def _run_job(job: Callable[[], object]) -> tuple[object, Exception | None]:
    try:
        return job(), None
    except InputError as error:
        # Not every subclass is picklable, so send a base class with the same text and parameters.
        error_type = CompetitionConfigError if isinstance(error, CompetitionConfigError) else InputError
        return None, error_type(join_messages("", *(t"{part}" for part in iter_message_parts(error.message))))
    except Exception:
        return None, JobFailed(traceback.format_exc())
