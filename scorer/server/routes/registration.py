"""Self-service registration, which ends with the team's sign-in link on the page."""

import secrets
from http import HTTPStatus

from flask import Blueprint, g, request
from werkzeug import Response
from werkzeug.exceptions import Forbidden

from scorer.competition.commands.teams import register_team
from scorer.errors import SubmissionError
from scorer.server.auth import get_client_network
from scorer.server.contacts import MAX_FIELD_LENGTH, Contact
from scorer.server.context import get_context
from scorer.server.routes.common import attribute_errors_to_request
from scorer.server.routes.html import get_link_base_urls, render_page

blueprint = Blueprint("registration", __name__)


@blueprint.before_request
def require_open_registration() -> None:
    competition = get_context().service.competition
    competition.require_config()
    if competition.config.registration == "closed":
        raise Forbidden("Registration is closed. Ask the organiser for your team's sign-in link.")


@blueprint.get("/register")
def show_form(error: str = "") -> Response:
    context = get_context()
    return render_page(
        "register.html",
        HTTPStatus.UNPROCESSABLE_ENTITY if error else HTTPStatus.OK,
        error=error,
        form=request.form,
        request_id=secrets.token_urlsafe(),
        max_length=MAX_FIELD_LENGTH,
        needs_approval=context.service.competition.config.registration == "approval",
        signed_in_team=context.auth.find_session_team(),
    )


@blueprint.post("/register")
def register() -> Response:
    """The token is shown only here, so a double click or a reload of the same form gets the same token again."""
    context = get_context()
    request_id = request.form.get("request_id") or secrets.token_urlsafe()
    key = repr((request_id, _read_field("team"), _read_field("email")))
    with context.registrations.lock:
        if not (credentials := context.registrations.get(key)):
            try:
                credentials = _create_team()
            except SubmissionError as error:
                return show_form(str(error))
            context.registrations.put(key, credentials)
    name, token = credentials
    team, status = context.service.get_team_status(name)
    page = render_page("registered.html", team=team, status=status, token=token, **get_link_base_urls())
    return context.auth.team_cookie.set(token, page)


def _create_team() -> tuple[str, str]:
    """Register the team of the posted form, and return its name and token."""
    context = get_context()
    members = tuple(filter(None, (" ".join(line.split()) for line in request.form.get("members", "").splitlines())))
    contact = Contact(
        team=_read_field("team"),
        members=members,
        email=_read_field("email"),
        affiliation=_read_field("affiliation"),
        time=g.arrival_time,
        signed_in_as=context.auth.find_session_team() or "",
    )
    contact.validate()
    if not request.form.get("accept_rules"):
        raise SubmissionError("accept the competition's rules to register")
    context.registration_limiter.record_request(get_client_network())
    with attribute_errors_to_request():
        team, _ = register_team(context.service, contact.team)
    context.contacts.add(contact)
    return team, context.auth.tokens.issue([team], context.service.get_state().get_current_name)[team]


def _read_field(name: str) -> str:
    return " ".join(request.form.get(name, "").split())
