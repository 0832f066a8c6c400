"""The JSON API, which programs call with a bearer token."""

import json

from flask import Blueprint, g, request
from werkzeug import Response

from scorer.errors import Message, Parameter, iter_message_parts, render_message
from scorer.server.context import get_context
from scorer.server.routes.common import save_finals, send_data_file, submit_upload
from scorer.server.schemas import ErrorResponse, SubmitResponse, TeamStatus, format_form_field
from scorer.tracks.custom import TracksConfig, format_tracks_toml

blueprint = Blueprint("api", __name__, url_prefix="/api")
blueprint.get("/download/<path:path>")(send_data_file)


@blueprint.before_request
def authenticate() -> None:
    g.team = get_context().auth.authenticate_bearer_token()


@blueprint.get("/team")
def send_team_status() -> Response:
    service = get_context().service
    view, config = service.get_team_view(g.team), service.competition.config
    data_files = service.competition.list_public_files()
    official_tracks = [name for name in config.tracks if name not in config.custom_tracks]
    tracks = format_tracks_toml(TracksConfig(official_tracks, config.custom_tracks)) if config.custom_tracks else ""
    return _build_response(TeamStatus(view.name, view.boards, view.invalid, data_files, tracks))


@blueprint.post("/entries")
def receive_upload() -> Response:
    column_names = dict(pair.partition("=")[::2] for pair in request.form.getlist("column"))
    return _build_response(submit_upload(g.team, column_names))


@blueprint.post("/finals")
def receive_finals() -> Response:
    save_finals(g.team, request.form["phase"], request.form.get("track") or None, request.form.getlist("run"))
    return send_team_status()


def build_error_response(message: Message) -> Response:
    parts = list(iter_message_parts(message))
    has_parameters = any(isinstance(part, Parameter) for part in parts)
    return _build_response(ErrorResponse(render_message(message, format_form_field), parts if has_parameters else []))


def _build_response(body: TeamStatus | SubmitResponse | ErrorResponse) -> Response:
    return Response(json.dumps(body, default=vars), mimetype="application/json")
