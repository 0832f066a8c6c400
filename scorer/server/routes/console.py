"""The organiser's console: sign-in and the pages that only read. The forms post to `decisions`."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from http import HTTPStatus
from pathlib import PurePosixPath
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

from flask import Blueprint, request, send_file
from werkzeug import Response
from werkzeug.exceptions import NotFound, Unauthorized

from scorer.competition import encryption
from scorer.competition.config import Phase
from scorer.server import console_data
from scorer.server.contacts import format_contacts_csv
from scorer.server.context import get_context
from scorer.server.rejections import RejectionStore
from scorer.server.routes.common import attribute_errors_to_request
from scorer.server.routes.html import get_posted_token, get_redirect_messages, redirect_to, render_page

PAGE_SIZE = 50
blueprint = Blueprint("console", __name__)
sign_in_blueprint = Blueprint("console_sign_in", __name__)


@dataclass(frozen=True)
class _ResultPage[Item]:
    items: Sequence[Item]
    start: int
    total: int
    previous_url: str
    next_url: str


@sign_in_blueprint.get("/console/sign-in")
def show_sign_in_form(error: str = "") -> Response:
    return render_page("console/sign-in.html", HTTPStatus.UNAUTHORIZED if error else HTTPStatus.OK, error=error)


@sign_in_blueprint.post("/console/sign-in")
def sign_in() -> Response:
    auth, token = get_context().auth, get_posted_token()
    try:
        auth.verify_organiser_token(token)
    except Unauthorized as error:
        return show_sign_in_form(str(error.description))
    return auth.organiser_cookie.set(token, redirect_to("console/"))


@blueprint.before_request
def require_organiser() -> Response | None:
    """Guard every other route of the console. A POST also needs the session's CSRF token."""
    context = get_context()
    if not context.auth.has_organiser_session():
        if request.method == "POST":
            return show_sign_in_form("You are no longer signed in, so nothing was changed.")
        return redirect_to("console/sign-in")
    if request.method == "POST":
        context.auth.organiser_cookie.check_csrf_token()
    context.service.competition.require_config()
    return None


@blueprint.post("/console/sign-out")
def sign_out() -> Response:
    return get_context().auth.organiser_cookie.delete(redirect_to("console/sign-in"))


@blueprint.get("/console")
@blueprint.get("/console/<form_action>")
def redirect_to_console(form_action: str = "") -> Response:
    """The address bar shows a form's URL on a confirmation page, and the user may open that URL again."""
    return redirect_to("console/")


@blueprint.get("/console/")
def show_teams() -> Response:
    service = get_context().service
    all_rows = console_data.list_team_rows(service)
    groups = {
        "": all_rows,
        "pending": [row for row in all_rows if row.status == "pending"],
        "duplicates": [row for row in all_rows if row.duplicates],
    }
    group, query = request.args.get("filter", ""), request.args.get("query", "").strip()
    page = _paginate([row for row in groups.get(group, all_rows) if not query or row.matches(query)])
    return render_console_page(
        "teams.html",
        page=page,
        filter=group,
        query=query,
        counts={name: len(rows) for name, rows in groups.items()},
        contact_count=sum(len(row.contacts) for row in all_rows),
        registration=service.competition.config.registration,
    )


@blueprint.get("/console/team")
def show_team() -> Response:
    service = get_context().service
    snapshot = service.get_snapshot()
    config, team = snapshot.config, snapshot.state.get_team(request.args["name"])
    row = next((row for row in console_data.list_team_rows(service) if row.name == team.names[0]), None)
    if not row:
        raise NotFound("There is no team of that name.")
    store = RejectionStore(snapshot.competition)
    deadlines = {phase.name: team.get_deadline(phase) for phase in config.phases}
    return render_console_page(
        "team.html",
        team=row,
        submissions=console_data.list_submission_rows(snapshot, row.name),
        rejections=list(map(store.read_record, store.list_ids(team.names))),
        get_current_name=snapshot.state.get_current_name,
        deadlines={phase: config.format_time(deadline) for phase, deadline in deadlines.items() if deadline},
        timezone=config.timezone,
    )


@blueprint.get("/console/submissions")
def show_submissions() -> Response:
    snapshot = get_context().service.get_snapshot()
    page = _paginate(console_data.list_submission_records(snapshot))
    positions = {record.event.path: index for index, record in enumerate(page.items)}
    teams = {snapshot.state.get_current_name(record.event.team) for record in page.items}
    rows = [row for team in teams for row in console_data.list_submission_rows(snapshot, team) if row.path in positions]
    rows.sort(key=lambda row: positions[row.path])
    return render_console_page("submissions.html", page=page, submissions=rows)


@blueprint.get("/console/rejections")
def show_rejections() -> Response:
    snapshot = get_context().service.get_snapshot()
    store = RejectionStore(snapshot.competition)
    page = _paginate(store.list_ids())
    return render_console_page(
        "rejections.html",
        page=page,
        rejections=list(map(store.read_record, page.items)),
        get_current_name=snapshot.state.get_current_name,
    )


@blueprint.get("/console/settings")
def show_settings() -> Response:
    snapshot = get_context().service.get_snapshot()
    timezone = snapshot.config.timezone
    phases = [
        {
            "name": phase.name,
            "is_revealed": bool(snapshot.state.get_reveal(phase.name)),
            "settings": _format_phase_inputs(phase, ZoneInfo(timezone)),
        }
        for phase in snapshot.config.phases
    ]
    return render_console_page("settings.html", phases=phases, timezone=timezone)


@blueprint.get("/preview")
def show_preview() -> Response:
    """The only route that serves private scores. It is beside the public site, whose relative links it shares."""
    return Response(get_context().page_cache.render_preview().encode(errors="backslashreplace"), mimetype="text/html")


@blueprint.get("/console/file")
def download_submission() -> Response:
    snapshot = get_context().service.get_snapshot()
    if not (file := console_data.find_stored_file(snapshot, request.args["path"])):
        raise NotFound("No such file is stored.")
    with attribute_errors_to_request():
        content = console_data.read_plain_content(snapshot, file)
    return _send_attachment(content, PurePosixPath(file.path).name.removesuffix(encryption.ENCRYPTED_SUFFIX))


@blueprint.get("/console/rejected-file")
def download_rejected_upload() -> Response:
    files = dict(enumerate(RejectionStore(get_context().service.competition).read_files(request.args["id"])))
    if not (file := files.get(request.args.get("index", 0, type=int))):
        raise NotFound("This upload is no longer stored.")
    return _send_attachment(file.content, file.name)


@blueprint.get("/console/contacts.csv")
def download_contacts() -> Response:
    context = get_context()
    table = format_contacts_csv(context.contacts.list_contacts(), context.service.get_state().get_current_name)
    return _send_attachment(table.encode(), "contacts.csv")


def render_console_page(template: str, /, **values: object) -> Response:
    query = urlencode({name: value for name, value in request.args.items() if name not in ("messages", "error")})
    return render_page(
        f"console/{template}",
        csrf_token=get_context().auth.organiser_cookie.csrf_token,
        messages=get_redirect_messages(),
        is_error="error" in request.args,
        current_page=request.form.get("return_to") or f"{request.path.rpartition('/')[2]}?{query}",
        **values,
    )


def _paginate[Item](items: Sequence[Item]) -> _ResultPage[Item]:
    last_number = max(len(items) - 1, 0) // PAGE_SIZE + 1
    number = min(max(request.args.get("page", 1, type=int), 1), last_number)
    query = {name: request.args[name] for name in ("filter", "query") if name in request.args}
    previous_url, next_url = (
        f"?{urlencode(query | {'page': str(target)})}" if 1 <= target <= last_number else ""
        for target in (number - 1, number + 1)
    )
    start = (number - 1) * PAGE_SIZE
    return _ResultPage(items[start : start + PAGE_SIZE], start, len(items), previous_url, next_url)


def _format_phase_inputs(phase: Phase, timezone: ZoneInfo) -> dict[str, str]:
    """Return the values of the phase form's inputs, spelled as a browser posts them if they are not edited."""

    def format_time(time: datetime | None) -> str:
        return f"{time.astimezone(timezone):%Y-%m-%dT%H:%M:%S}".removesuffix(":00") if time else ""

    return {
        "opens": format_time(phase.opens),
        "closes": format_time(phase.closes),
        "daily_cap": str(phase.daily_cap or ""),
        "total_cap": str(phase.total_cap or ""),
        "late_submissions": "on" if phase.late_submissions else "",
    }


def _send_attachment(content: bytes, name: str) -> Response:
    response = send_file(
        io.BytesIO(content), "application/octet-stream", as_attachment=True, download_name=name or "file"
    )
    response.headers["Cache-Control"] = "no-store"
    return response
