"""The public site's files, rebuilt in a separate process so that ranking never delays an upload."""

import gzip
import hashlib
import logging
import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from scorer.competition.leaderboard.schema import Leaderboard
from scorer.competition.service import CompetitionService
from scorer.display.site.export import render_site_files
from scorer.display.site.page import render_site
from scorer.errors import InputError
from scorer.server.workers import JobFailed, Worker

_logger = logging.getLogger(__name__)
_COMPRESSION_LEVEL = 3
_POLL_INTERVAL_SECONDS = 2
_WAIT_INTERVAL_SECONDS = 0.01
# A request waits for a pending rebuild. A large site takes too long for that, so its previous version is served.
_REBUILD_TIMEOUT_SECONDS = 5
_LARGE_SITE_REBUILD_TIMEOUT_SECONDS = 0.4
_LARGE_SITE_RUN_COUNT = 1_000


@dataclass(frozen=True)
class CachedPage:
    gzipped: bytes
    etag: str


@dataclass(frozen=True)
class _SiteBuild:
    version: Hashable
    pages: dict[str, CachedPage]
    run_count: int


class PageCache:
    """Holds the latest files that could be built. `is_busy` returns whether any upload is queued or being parsed."""

    def __init__(self, submissions_directory: Path, gold_directory: Path | None, is_busy: Callable[[], bool]) -> None:
        self._directories = submissions_directory, gold_directory
        self._is_busy = is_busy
        self._worker, self._worker_lock = Worker(), threading.Lock()
        self._build = _SiteBuild(None, {}, 0)
        self._poll_requested, self._stopping = threading.Event(), threading.Event()
        self._polls_started = self._polls_finished = 0

    def start(self) -> None:
        """Build the files, or raise `InputError`, and then keep them up to date in a thread."""
        self._refresh()
        threading.Thread(target=self._poll_forever, daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()
        self._worker.stop()

    def get_page(self, name: str) -> CachedPage:
        """Return the file `name` as of this call, or its previous version on a timeout or while uploads are queued."""
        is_large = self._build.run_count > _LARGE_SITE_RUN_COUNT
        deadline = time.monotonic() + (_LARGE_SITE_REBUILD_TIMEOUT_SECONDS if is_large else _REBUILD_TIMEOUT_SECONDS)
        next_poll = self._polls_started + 1
        while self._polls_finished < next_poll and not self._is_busy() and time.monotonic() < deadline:
            if self._polls_started < next_poll:
                self._poll_requested.set()
            time.sleep(_WAIT_INTERVAL_SECONDS)
        return self._build.pages[name]

    def render_preview(self) -> str:
        """Return the site with private scores, as if every phase were revealed. It is never cached."""
        with self._worker_lock:
            return self._worker.run(partial(_render_preview, *self._directories))

    def _poll_forever(self) -> None:
        last_error = ""
        while True:
            self._poll_requested.wait(_POLL_INTERVAL_SECONDS)
            if self._stopping.is_set():
                return
            self._polls_started += 1
            self._poll_requested.clear()
            try:
                self._refresh()
                last_error = ""
            except (InputError, OSError, JobFailed) as error:
                if str(error) != last_error and not self._stopping.is_set():
                    _logger.error("Cannot update the leaderboard: %s", error)
                last_error = str(error)
            self._polls_finished += 1

    def _refresh(self) -> None:
        with self._worker_lock:
            build = self._worker.run(partial(_build_if_changed, *self._directories, self._build.version))
        self._build = build or self._build


@cache
def _get_service(submissions_directory: Path, gold_directory: Path | None) -> CompetitionService:
    """Return the worker's one service, which caches what it has read and scored."""
    return CompetitionService(submissions_directory, gold_directory)


def _build_if_changed(submissions_directory: Path, gold_directory: Path | None, version: Hashable) -> _SiteBuild | None:
    service = _get_service(submissions_directory, gold_directory)
    current_version = service.get_version()
    if current_version == version:
        return None
    leaderboard = service.get_leaderboard()
    service.competition.require_config()  # Without the file, the default configuration would hide no score.
    pages = {}
    for name, text in render_site_files(leaderboard, is_served=True).items():
        content = text.encode(errors="backslashreplace")
        pages[name] = CachedPage(gzip.compress(content, _COMPRESSION_LEVEL), hashlib.sha256(content).hexdigest())
    return _SiteBuild(current_version, pages, _count_runs(leaderboard))


def _render_preview(submissions_directory: Path, gold_directory: Path | None) -> str:
    leaderboard = _get_service(submissions_directory, gold_directory).get_leaderboard(reveal=True)
    return render_site(leaderboard, is_served=True, is_preview=True)


def _count_runs(leaderboard: Leaderboard) -> int:
    return sum(len(standing.history) for board in leaderboard.boards for standing in board.standings)
