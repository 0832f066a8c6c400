"""Queues uploads, parses them in worker processes, and submits them to the competition."""

import logging
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import IO

from scorer.competition.service import CompetitionService
from scorer.competition.staging import SubmitPolicy
from scorer.competition.submissions.uploads import ValidatedUpload
from scorer.errors import CompetitionConfigError, InputError, SubmissionError, escape_unprintable, render_message
from scorer.server.parsing import UploadedFile, UploadRequest, get_competition_version, parse_upload, preload_ids
from scorer.server.rate_limits import PerTeamQueue
from scorer.server.rejections import RejectionStore
from scorer.server.schemas import SubmitResponse, format_form_field
from scorer.server.workers import JobFailed, ResourceLimitExceeded, ResourceLimits, WorkerPool

PARSER_COUNT = 3
PARSER_LIMITS = ResourceLimits(cpu_seconds=10, timeout_seconds=60, memory_megabytes=400)
_logger = logging.getLogger(__name__)

type NamedStreams = Sequence[tuple[str, IO[bytes]]]


class UploadService:
    """Never writes an upload to a named file in plain text, so that a killed server leaves none on the disk."""

    def __init__(self, service: CompetitionService) -> None:
        self._service = service
        self._queue = PerTeamQueue()
        self._parsers = WorkerPool(PARSER_COUNT, PARSER_LIMITS)
        # Queued uploads stay in Werkzeug's unlinked temporary files, so at most PARSER_COUNT of them are in memory.
        self._executor = ThreadPoolExecutor(PARSER_COUNT)
        # Scoring holds the GIL, so concurrent submits add latency and no throughput.
        self._submit_lock = threading.Lock()

    @property
    def is_busy(self) -> bool:
        return self._queue.is_busy

    def warm_up(self) -> None:
        """Start a parser and read the gold, so that the first upload waits for neither."""
        version = get_competition_version(self._service.competition)
        preload = self._executor.submit(self._parsers.run, partial(preload_ids, version))
        self._service.get_snapshot()
        preload.result()

    def stop(self) -> None:
        self._executor.shutdown(cancel_futures=True)
        self._parsers.stop()

    def submit(self, team: str, request: UploadRequest, streams: NamedStreams) -> SubmitResponse:
        """Validate `streams` and store them as a run of `team`. Raises `InputError` if they are rejected."""
        with self._queue.acquire(team):
            return self._executor.submit(self._process, team, request, streams).result()

    def _process(self, team: str, request: UploadRequest, streams: NamedStreams) -> SubmitResponse:
        files = [UploadedFile(name, stream.read()) for name, stream in streams]
        try:
            return self._store(team, self._parse(team, request, files))
        except InputError as error:
            if not isinstance(error, CompetitionConfigError):
                reason = render_message(error.message, format_form_field)
                RejectionStore(self._service.competition).add(team, request.time, files, reason)
            raise

    def _parse(self, team: str, request: UploadRequest, files: list[UploadedFile]) -> ValidatedUpload:
        version = get_competition_version(self._service.competition)
        try:
            return self._parsers.run(partial(parse_upload, version, request, files))
        except ResourceLimitExceeded as error:
            _logger.warning("Stopped parsing an upload from %s, which took %s", escape_unprintable(team), error)
            raise SubmissionError(f"parsing this upload took {error}; send only the ids, labels and scores") from None
        except JobFailed as error:
            _logger.error("Failed to parse an upload from %s: %s", escape_unprintable(team), error)
            raise SubmissionError("this upload could not be parsed; save it again as JSON Lines or CSV") from None

    def _store(self, team: str, upload: ValidatedUpload) -> SubmitResponse:
        with self._submit_lock:
            result = self._service.submit(team, upload, policy=SubmitPolicy.UPLOAD)
            boards = self._service.get_team_view(team).boards
        outcome = "was sent again" if result.is_duplicate else "is stored"
        _logger.info("%s/%s %s", escape_unprintable(team), result.run, outcome)
        return SubmitResponse(
            team=result.team,
            run=result.run,
            repeated=result.is_duplicate,
            boards=[board for board in boards if board.phase == result.phase and board.track in upload.tracks],
            warnings=[render_message(warning, format_form_field) for warning in upload.warnings],
            runs=result.runs,
            updated_details=result.updated_details,
        )
