"""The request handling that the JSON API and the HTML pages share."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import PureWindowsPath

from flask import g, request, send_file
from werkzeug import Response
from werkzeug.exceptions import NotFound

from scorer.competition.submissions.storage import SubmissionMetadata
from scorer.errors import CompetitionConfigError, InputError, SubmissionError, escape_unprintable
from scorer.io.columns import ColumnMapping
from scorer.server.context import get_context
from scorer.server.parsing import UploadRequest
from scorer.server.schemas import SubmitResponse

_MAX_FILE_NAME_LENGTH = 120


@contextmanager
def attribute_errors_to_request() -> Iterator[None]:
    """Re-raise an `InputError` as a `SubmissionError` (status 422), unless it is in the competition's own files."""
    try:
        yield
    except CompetitionConfigError:
        raise
    except InputError as error:
        raise SubmissionError(error.message) from error


def send_data_file(path: str) -> Response:
    """Send a file that the competition lists as public. No other `path` reaches the file system."""
    competition = get_context().service.competition
    if path not in [file.path for file in competition.list_public_files()]:
        raise NotFound("The competition has no such file, or its phase has not opened.")
    response = send_file((competition.root / path).absolute(), "application/octet-stream", as_attachment=True)
    response.cache_control.private = True
    return response


def submit_upload(team: str, column_names: Mapping[str, str]) -> SubmitResponse:
    """Submit the files and form fields of the current request. Raises `SubmissionError` if they are rejected."""
    context, form = get_context(), request.form
    context.write_limiter.record_request(team)
    metadata = SubmissionMetadata(
        phase=form.get("phase", ""),
        split=form.get("split", ""),
        description=form.get("description", "").strip(),
        link=form.get("link", "").strip(),
    )
    # PureWindowsPath splits at both kinds of slash.
    streams = [
        (escape_unprintable(PureWindowsPath(file.filename).name)[-_MAX_FILE_NAME_LENGTH:], file.stream)
        for file in request.files.getlist("file")
        if file.filename
    ]
    if not streams:
        raise SubmissionError("no file was sent; select your prediction file")
    with attribute_errors_to_request():
        columns = ColumnMapping.from_arguments(column_names)
        upload = UploadRequest(metadata, form.get("subtask"), columns, g.arrival_time)
        return context.uploads.submit(team, upload, streams)


def save_finals(team: str, phase: str, track: str | None, runs: Sequence[str]) -> None:
    """Replace the finals of `team`. Raises `SubmissionError` if the selection is rejected."""
    context = get_context()
    context.write_limiter.record_request(team)
    with attribute_errors_to_request():
        context.service.select_finals(team, phase, runs, track=track, time=g.arrival_time)
