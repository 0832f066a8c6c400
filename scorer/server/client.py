"""The HTTP client for `scorer serve`. It prints nothing, and imports none of the server's libraries."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import PurePath
from urllib.parse import quote, urlsplit

import msgspec
import urllib3

from scorer.competition.dataset import PublicFile
from scorer.errors import InputError, Message, Parameter, UsageError, escape_unprintable, format_value
from scorer.http import get_pool_manager
from scorer.io.columns import DEFAULT_COLUMNS, ColumnMapping
from scorer.io.sources import Source
from scorer.server.schemas import (
    MAX_UPLOAD_BYTES,
    UPLOAD_TOO_LARGE_MESSAGE,
    ErrorResponse,
    SubmitResponse,
    TeamStatus,
    format_quota,
)

TOKEN_VARIABLE = "SCORER_TOKEN"
type ApiResponse = TeamStatus | SubmitResponse | ErrorResponse
type FormFields = Sequence[tuple[str, str | tuple[str, bytes]]]

# Retries are safe, since the server stores identical predictions once. Redirects are not followed, so the token is
# sent only to the URL that the user named.
_RETRIES = urllib3.Retry(
    total=4,
    redirect=False,
    backoff_factor=0.5,
    status_forcelist=(HTTPStatus.BAD_GATEWAY, HTTPStatus.GATEWAY_TIMEOUT),
    allowed_methods=None,
    raise_on_status=False,
    respect_retry_after_header=False,
)
_TIMEOUT = urllib3.Timeout(connect=10, read=120)
_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")


class Client:
    """Calls the server at `address` with the token in SCORER_TOKEN. Every failed request raises `InputError`."""

    def __init__(self, address: str) -> None:
        # The address may be a pasted sign-in link, whose token must not appear in a message.
        self.address = address.partition("#")[0].removesuffix("/sign-in").rstrip("/")
        if not self.address.startswith(("http://", "https://")):
            raise UsageError(
                t"{Parameter('server')} must start with https:// or http://, got {format_value(self.address)}"
            )
        token = os.environ.get(TOKEN_VARIABLE, "").rpartition("#")[2].strip()
        if not (token.isascii() and token.isprintable() and token):
            raise InputError(f"set {TOKEN_VARIABLE} to your team's token, which is the end of its sign-in link")
        self._headers = {"Authorization": f"Bearer {token}"}

    @property
    def warnings(self) -> list[str]:
        """What the user should be told before the first request."""
        if self.address.startswith("https://") or urlsplit(self.address).hostname in _LOOPBACK_HOSTS:
            return []
        return [f"{self.address} is not https, so others on the network can read your token"]

    def get_team_status(self, team: str | None = None) -> TeamStatus:
        """Return the status of the token's team. If `team` is given, the token must belong to that team."""
        status = self._call("team", TeamStatus)
        if team and status.team.casefold() != team.casefold():
            raise InputError(f"the token belongs to team {format_value(status.team)}, not {format_value(team)}")
        return status

    def check_can_submit(self, track: str, split: str, team: str | None = None) -> None:
        """Raise `InputError` if the token, a deadline or a limit would reject a submission now."""
        status = self.get_team_status(team)
        boards = [board for board in status.boards if (board.track, board.split) == (track, split) and board.open]
        if not boards:
            raise InputError(f"the server has no open phase for track {track}, split {split}")
        if all(0 in (board.left_today, board.left_total) for board in boards):
            raise InputError(f"your team has reached its submission limit for track {track}: {format_quota(boards[0])}")

    def submit(
        self,
        sources: Sequence[Source],
        details: Mapping[str, str | None],
        columns: ColumnMapping = DEFAULT_COLUMNS,
        team: str | None = None,
    ) -> SubmitResponse:
        """Upload `sources` as one submission. The keys of `details` are subtask, phase, split, description and link."""
        if sum(source.size for source in sources) > MAX_UPLOAD_BYTES:
            raise InputError(UPLOAD_TOO_LARGE_MESSAGE)
        if team:
            self.get_team_status(team)
        text_fields = [(name, escape_unprintable(value)) for name, value in details.items() if value]
        text_fields += [("column", f"{field}={name}") for field, name in columns.names.items()]
        file_fields = [("file", (PurePath(source.name).name, source.read())) for source in sources]
        return self._call("entries", SubmitResponse, [*text_fields, *file_fields])

    def select_finals(self, phase: str, runs: Sequence[str], track: str | None = None) -> TeamStatus:
        """Replace the team's finals with `runs`, in `track` or else in all tracks."""
        fields = [("phase", phase), ("track", track or ""), *(("run", run) for run in runs)]
        return self._call("finals", TeamStatus, fields)

    def download(self, file: PublicFile) -> Iterator[bytes]:
        """Yield the content of `file` in blocks."""
        with self._request(f"download/{quote(file.path)}") as response:
            yield from response.stream()

    def _call[Body: ApiResponse](self, endpoint: str, body_type: type[Body], fields: FormFields | None = None) -> Body:
        with self._request(endpoint, fields) as response:
            return self._decode(response, body_type)

    @contextmanager
    def _request(self, endpoint: str, fields: FormFields | None = None) -> Iterator[urllib3.BaseHTTPResponse]:
        try:
            method, url = "POST" if fields else "GET", f"{self.address}/api/{endpoint}"
            with get_pool_manager(url).request(
                method,
                url,
                fields=fields,
                headers=self._headers,
                retries=_RETRIES,
                timeout=_TIMEOUT,
                redirect=False,
                preload_content=False,
            ) as response:
                if response.status != HTTPStatus.OK:
                    raise InputError(self._describe_error(response))
                yield response
        except urllib3.exceptions.HTTPError as error:
            raise InputError(f"cannot reach {self.address}: {getattr(error, 'reason', error)}") from error

    def _describe_error(self, response: urllib3.BaseHTTPResponse) -> Message:
        if location := response.get_redirect_location():
            target = format_value(location, 200)
            return t"{self.address} redirects to {target}; if you trust that URL, pass it as {Parameter('server')}"
        if response.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
            return f"the server, or a proxy in front of it, rejected the upload's size. {UPLOAD_TOO_LARGE_MESSAGE}"
        return self._decode(response, ErrorResponse).build_message()

    def _decode[Body: ApiResponse](self, response: urllib3.BaseHTTPResponse, body_type: type[Body]) -> Body:
        try:
            return msgspec.json.decode(response.read(), type=body_type)
        except msgspec.DecodeError as error:
            raise InputError(
                f"{self.address} returned status {response.status}, with a body that is not from `scorer serve`"
            ) from error
