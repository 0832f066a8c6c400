"""Request limits for each team and IP address. They protect the server, and are separate from a phase's limits."""

import math
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from limits import RateLimitItem, RateLimitItemPerHour, RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import MovingWindowRateLimiter
from werkzeug.exceptions import TooManyRequests

WRITE_LIMIT = RateLimitItemPerMinute(120)
INVALID_TOKEN_LIMIT = RateLimitItemPerMinute(20)
REGISTRATION_LIMIT = RateLimitItemPerHour(20)
MAX_QUEUED_UPLOADS = 32


class RateLimiter:
    """A moving-window limit for each key. `description` completes the message "Too many ..."."""

    def __init__(self, limit: RateLimitItem, description: str) -> None:
        self._limit, self._description = limit, description
        self._limiter = MovingWindowRateLimiter(MemoryStorage())

    def record_request(self, key: str) -> None:
        """Count one request for `key`, or raise `TooManyRequests` with the time until the next is allowed."""
        if not self._limiter.hit(self._limit, key):
            reset_time = self._limiter.get_window_stats(self._limit, key).reset_time
            seconds = max(math.ceil(reset_time - time.time()), 1)
            delay = f"{seconds} seconds" if seconds <= 60 else f"{math.ceil(seconds / 60)} minutes"
            raise TooManyRequests(f"Too many {self._description}. Try again in {delay}.", retry_after=seconds)


class PerTeamQueue:
    """Serializes each team's uploads, so that one team cannot occupy every parser."""

    def __init__(self, max_length: int = MAX_QUEUED_UPLOADS) -> None:
        self._max_length = max_length
        self._state_lock = threading.Lock()
        self._team_locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._lengths: Counter[str] = Counter()

    @property
    def is_busy(self) -> bool:
        """Whether any upload is queued or being parsed."""
        with self._state_lock:
            return self._lengths.total() > 0

    @contextmanager
    def acquire(self, team: str) -> Iterator[None]:
        """Hold the lock of `team`. Raises `TooManyRequests` if its queue is full."""
        with self._state_lock:
            if self._lengths[team] >= self._max_length:
                raise TooManyRequests("Your team's earlier uploads are still queued. Try again soon.", retry_after=5)
            self._lengths[team] += 1
            team_lock = self._team_locks[team]
        try:
            with team_lock:
                yield
        finally:
            with self._state_lock:
                self._lengths[team] -= 1
