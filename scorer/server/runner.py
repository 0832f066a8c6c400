"""Starts the server on Waitress, and stops it with its workers."""

import ipaddress
import json
import socket
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
lazy import resource

from waitress.channel import HTTPChannel
from waitress.server import TcpWSGIServer, create_server
from waitress.task import ErrorTask
from waitress.utilities import RequestEntityTooLarge

from scorer.competition.service import CompetitionService
from scorer.errors import InputError, Parameter
from scorer.server.app import create_app
from scorer.server.context import ServerContext
from scorer.server.page_cache import PageCache
from scorer.server.schemas import MAX_UPLOAD_BYTES, UPLOAD_TOO_LARGE_MESSAGE
from scorer.server.uploads import UploadService

# A queued upload holds a thread. With one thread for each connection, every upload is timestamped on arrival, and
# the leaderboard is served however long the queue is.
_MAX_CONNECTIONS = 500
_OPEN_FILES_PER_CONNECTION = 4
_IDLE_TIMEOUT_SECONDS = 20
# Waitress closes the connection above this size. The margin lets Flask answer a slightly larger upload in full.
_MAX_BODY_BYTES = MAX_UPLOAD_BYTES + 2**20
_RECEIVE_BUFFER_BYTES = 2**18
_MAX_BODY_BYTES_IN_MEMORY = 2**16


@dataclass(frozen=True)
class RunningServer:
    """`run` serves requests until the process is interrupted."""

    url: str
    is_loopback: bool
    run: Callable[[], None]


class _JsonErrorTask(ErrorTask):
    """Reports in the API's JSON format the requests that Waitress rejects before they reach the application."""

    def execute(self) -> None:
        error = self.request.error  # type: ignore[attr-defined]  # The stubs have the wrong type for `request`.
        assert error
        message = UPLOAD_TOO_LARGE_MESSAGE if isinstance(error, RequestEntityTooLarge) else error.body
        body = json.dumps({"error": message}).encode()
        self.status, self.content_length = f"{error.code} {error.reason}", len(body)
        self.response_headers = [("Content-Type", "application/json")]
        self.set_close_on_finish()
        self.write(body)


class _JsonErrorChannel(HTTPChannel):
    error_task_class = _JsonErrorTask


@contextmanager
def open_server(submissions: Path, gold: Path | None, host: str, port: int) -> Iterator[RunningServer]:
    """Port 0 selects a free port. Raises `InputError` if the port is in use or the competition cannot be ranked."""
    service = CompetitionService(submissions, gold)
    service.competition.require_config()
    with ExitStack() as cleanup:
        listener = cleanup.enter_context(_create_listener(host, port))
        _raise_open_file_limit(_MAX_CONNECTIONS * _OPEN_FILES_PER_CONNECTION)
        uploads = UploadService(service)
        cleanup.callback(uploads.stop)
        page_cache = PageCache(submissions, gold, is_busy=lambda: uploads.is_busy)
        cleanup.callback(page_cache.stop)
        with ThreadPoolExecutor(1) as executor:
            first_build = executor.submit(page_cache.start)
            uploads.warm_up()
        first_build.result()
        bound_host, bound_port = listener.getsockname()[:2]
        server = create_server(
            create_app(ServerContext(service, uploads, page_cache)),
            sockets=[listener],
            threads=_MAX_CONNECTIONS,
            connection_limit=_MAX_CONNECTIONS,
            channel_timeout=_IDLE_TIMEOUT_SECONDS,
            cleanup_interval=_IDLE_TIMEOUT_SECONDS // 4,
            max_request_body_size=_MAX_BODY_BYTES,
            recv_bytes=_RECEIVE_BUFFER_BYTES,
            inbuf_overflow=_MAX_BODY_BYTES_IN_MEMORY,
            asyncore_use_poll=True,
            trusted_proxy="::1" if listener.family == socket.AF_INET6 else "127.0.0.1",
            trusted_proxy_headers={"x-forwarded-for", "x-forwarded-proto"},
            ident="scorer",
        )
        assert isinstance(server, TcpWSGIServer)
        server.channel_class = _JsonErrorChannel
        url_host = f"[{host}]" if ":" in host else host
        yield RunningServer(f"http://{url_host}:{bound_port}", ipaddress.ip_address(bound_host).is_loopback, server.run)


def _raise_open_file_limit(count: int) -> None:
    """Raise the soft limit to `count` if the hard limit allows it. On macOS it is 256 by default."""
    if sys.platform != "win32":
        soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft_limit, count), hard_limit))


def _create_listener(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        message = t"cannot listen on {host}, port {port}: {error.strerror}; try another {Parameter('port')}"
        raise InputError(message) from error
