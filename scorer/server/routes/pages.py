"""A team's pages: sign-in, uploads, finals and downloads."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus

from flask import Blueprint, abort, g, request
from werkzeug import Response
from werkzeug.exceptions import HTTPException, Unauthorized

from scorer.competition.leaderboard.schema import InvalidSubmission, RunSummary, TeamBoard, TeamView
from scorer.errors import (
    CompetitionConfigError,
    Message,
    Parameter,
    SubmissionError,
    iter_message_parts,
    join_messages,
    render_message,
)
from scorer.server.auth import InactiveTeam
from scorer.server.context import get_context
from scorer.server.routes.common import save_finals, send_data_file, submit_upload
from scorer.server.routes.html import get_posted_token, get_redirect_messages, redirect_to, render_page
from scorer.server.schemas import MAX_UPLOAD_BYTES, UPLOAD_TOO_LARGE_MESSAGE, find_run, format_quota

blueprint = Blueprint("pages", __name__)
# The labels of the upload form's inputs, by the parameter or the column that each sets.
_FIELD_LABELS = {"subtask": "Track", "phase": "Phase", "split": "Phase"}
_COLUMN_LABELS = {"id": "Id column", "label": "Label column", "score": "Score column"}


@dataclass(frozen=True)
class _FormError:
    heading: str
    message: Message

    @property
    def text(self) -> str:
        return render_message(self.message, _format_form_input)

    @property
    def mentions_columns(self) -> bool:
        return any(isinstance(part, Parameter) and part.name == "columns" for part in iter_message_parts(self.message))


@dataclass(frozen=True)
class _ReceiptRow:
    """The current state of an uploaded run in one track: its `summary` if it counts, or else why it is `invalid`."""

    board: TeamBoard
    run: str
    summary: RunSummary | None
    invalid: InvalidSubmission | None


@blueprint.get("/sign-in")
def show_sign_in_form(error: str = "") -> Response:
    status = HTTPStatus.UNAUTHORIZED if error else HTTPStatus.OK
    context = get_context()
    team, can_register = None, False
    with suppress(CompetitionConfigError):  # The form needs neither, and the page after it reports the error.
        team = context.auth.find_session_team()
        can_register = context.service.competition.config.registration != "closed"
    return render_page(
        "sign-in.html", status, team=team, can_register=can_register, error=error, is_for_data=_is_sign_in_for_data()
    )


@blueprint.post("/sign-in")
def sign_in() -> Response:
    auth, token = get_context().auth, get_posted_token()
    try:
        auth.verify_team_token(token)
    except Unauthorized as error:
        return show_sign_in_form(str(error.description))
    return auth.team_cookie.set(token, redirect_to("#data" if _is_sign_in_for_data() else "submit"))


@blueprint.post("/sign-out")
def sign_out() -> Response:
    cookie = get_context().auth.team_cookie
    cookie.check_csrf_token()
    return cookie.delete(redirect_to("sign-in"))


@blueprint.get("/finals")
@blueprint.get("/sign-out")
def redirect_to_submit_page() -> Response:
    """The address bar shows a form's URL after an error, and the user may open that URL again."""
    return redirect_to("submit")


@blueprint.get("/submit")
def show_submit_page() -> Response:
    return _render_submit_page(_require_team())


@blueprint.post("/submit")
def receive_upload() -> Response:
    team = _require_posting_team()
    column_names = {
        field: name for field in _COLUMN_LABELS if (name := request.form.get(f"{field}_column", "").strip())
    }
    try:
        result = submit_upload(team, column_names)
    except SubmissionError as error:
        return _render_submit_page(
            team, _FormError("Your file was rejected, and no submission was used", error.message)
        )
    query = {
        "receipt": [f"{board.track}/{board.phase}/{result.runs[board.track]}" for board in result.boards],
        "outcome": "updated" if result.updated_details else "repeated" if result.repeated else "stored",
    }
    return redirect_to("submit", query, result.warnings)


@blueprint.post("/finals")
def receive_finals() -> Response:
    """Save each board that the user changed, so that a teammate's newer selection on another board is kept."""
    team, form = _require_posting_team(), request.form
    errors: list[Message] = []
    for board_key in form.getlist("board"):
        track, _, phase = board_key.partition("/")
        runs = form.getlist(f"finals/{board_key}")
        if set(runs) != set(form.getlist(f"previous/{board_key}")):
            try:
                save_finals(team, phase, track, runs)
            except SubmissionError as error:
                errors.append(t"Track {track} was not saved: {error}")
    if errors:
        return _render_submit_page(team, _FormError("Check your finals", join_messages("\n", *errors)))
    return redirect_to("submit", {"finals": "saved"})


@blueprint.get("/download/<path:path>")
def download_data_file(path: str) -> Response:
    _require_team({"next": "data"})
    return send_data_file(path)


def render_error_page(error: HTTPException, message: Message) -> Response:
    text = render_message(message, _format_form_input)
    if isinstance(error, InactiveTeam):
        csrf_token = get_context().auth.team_cookie.csrf_token
        return render_page("inactive.html", team=error.team, status=error.status, message=text, csrf_token=csrf_token)
    return render_page("error.html", heading=error.name, message=text)


def _require_team(sign_in_query: Mapping[str, str] | None = None) -> str:
    auth = get_context().auth
    return auth.require_active(auth.find_session_team() or abort(redirect_to("sign-in", sign_in_query)))


def _require_posting_team() -> str:
    auth = get_context().auth
    if not (team := auth.find_session_team()):
        abort(show_sign_in_form("You are no longer signed in, so nothing was sent. Sign in, and send it again."))
    auth.team_cookie.check_csrf_token()
    return auth.require_active(team)


def _is_sign_in_for_data() -> bool:
    return request.args.get("next") == "data"


def _render_submit_page(team: str, error: _FormError | None = None) -> Response:
    context = get_context()
    view = context.service.get_team_view(team)
    return render_page(
        "submit.html",
        HTTPStatus.UNPROCESSABLE_ENTITY if error else HTTPStatus.OK,
        team=view.name,
        view=view,
        phases=context.service.competition.config.phases,
        state=context.service.get_state(),
        now=g.arrival_time,
        receipt=_build_receipt(view),
        outcome=request.args.get("outcome"),
        warnings=get_redirect_messages(),
        error=error,
        finals_saved="finals" in request.args,
        form=request.form,
        column_labels=_COLUMN_LABELS,
        csrf_token=context.auth.team_cookie.csrf_token,
        format_quota=format_quota,
        max_bytes=MAX_UPLOAD_BYTES,
        too_large_message=UPLOAD_TOO_LARGE_MESSAGE,
    )


def _build_receipt(view: TeamView) -> list[_ReceiptRow]:
    """Look up the runs that the URL names, so that a receipt is independent of later uploads and shows withdrawals."""
    rows = []
    for board in view.boards:
        prefix = f"{board.track}/{board.phase}/"
        for run in (key.removeprefix(prefix) for key in request.args.getlist("receipt") if key.startswith(prefix)):
            invalid = next((item for item in view.invalid if item.run == run and item.track in ("", board.track)), None)
            if (summary := find_run(board, run)) or invalid:
                rows.append(_ReceiptRow(board, run, summary, invalid))
    return rows


def _format_form_input(parameter: Parameter) -> str:
    """Word `parameter` as an input of the upload form. The result follows "pass" in a message."""
    if parameter.name == "columns" and isinstance(parameter.value, Mapping):
        label = _COLUMN_LABELS.get(next(iter(parameter.value)), _COLUMN_LABELS["label"])
        return f"the column's name in “{label}” below"
    label = "Column names" if parameter.name == "columns" else _FIELD_LABELS.get(parameter.name, parameter.name)
    return f"a value in “{label}” below"
