"""The console's forms. Each calls a function of the competition package, which checks and records the decision."""

from collections.abc import Callable
from datetime import datetime
from functools import wraps
from urllib.parse import parse_qsl

from flask import Blueprint, abort, request
from werkzeug import Response

from scorer.competition.commands import access, admin, teams
from scorer.competition.service import CompetitionService
from scorer.errors import InputError, Message, SubmissionError, format_value, render_message
from scorer.server.context import get_context
from scorer.server.routes.common import attribute_errors_to_request
from scorer.server.routes.console import render_console_page, require_organiser
from scorer.server.routes.html import get_link_base_urls, redirect_to

blueprint = Blueprint("decisions", __name__, url_prefix="/console")
blueprint.before_request(require_organiser)
_RETURN_PAGES = ("team", "settings")

type _Handler = Callable[[CompetitionService], Message | Response]


def _route_decision(action: str) -> Callable[[_Handler], Callable[[], Response]]:
    """Route POST /console/`action` to a handler. The page of its form then shows the handler's message or error."""

    def decorate(handler: _Handler) -> Callable[[], Response]:
        @blueprint.post(f"/{action}")
        @wraps(handler)
        def handle_request() -> Response:
            page, _, query_string = request.form.get("return_to", "").partition("?")
            path, query = f"console/{page if page in _RETURN_PAGES else ''}", dict(parse_qsl(query_string))
            try:
                with attribute_errors_to_request():
                    result = handler(get_context().service)
            except SubmissionError as error:
                return redirect_to(path, query | {"error": "yes"}, [str(error)])
            return result if isinstance(result, Response) else redirect_to(path, query, [render_message(result)])

        return handle_request

    return decorate


def _require_confirmation(question: str, describe_effect: Callable[[], Message]) -> None:
    """Unless the user has confirmed the form, end the request with a page that shows the effect and asks."""
    if "confirmed" not in request.form:
        effect = render_message(describe_effect())
        abort(render_console_page("confirm.html", question=question, effect=effect, form=request.form))


def _read_field(name: str) -> str:
    return request.form.get(name, "").strip()


@_route_decision("approve")
def approve_team(service: CompetitionService) -> Message:
    return teams.approve_team(service, _read_field("team"))


@_route_decision("reject")
def reject_team(service: CompetitionService) -> Message:
    return teams.reject_team(service, _read_field("team"))


@_route_decision("issue-link")
def issue_link(service: CompetitionService) -> Response:
    team, _ = service.get_team_status(_read_field("team"))
    if team in access.list_token_holders(service):
        effect = "Its current link and token stop working permanently, and its browsers are signed out."
        _require_confirmation(f"Replace the sign-in link of {team}?", lambda: effect)
    token = access.issue_team_tokens(service, [team])[team]
    return render_console_page("link.html", team=team, token=token, **get_link_base_urls())


@_route_decision("revoke-link")
def revoke_link(service: CompetitionService) -> Message:
    team = _read_field("team")
    effect = "Its link and token stop working permanently. Its submissions stay on the leaderboard."
    _require_confirmation(f"Revoke the sign-in link of {team}?", lambda: effect)
    message = access.revoke_team_tokens(service, [team])
    abort(redirect_to("console/", messages=[message]))  # A team that had only a token no longer has a page.


@_route_decision("delete-contacts")
def delete_contacts(service: CompetitionService) -> Message:
    name = _read_field("team")
    effect = "The members, e-mail addresses and affiliations are deleted permanently. Links and submissions stay."
    _require_confirmation(f"Delete the contact details of {name or 'all teams'}?", lambda: effect)
    get_current_name = service.get_state().get_current_name
    count = get_context().contacts.delete({get_current_name(name)} if name else None, get_current_name)
    return f"Registrations whose contact details were deleted: {count}."


@_route_decision("extend")
def extend_deadline(service: CompetitionService) -> Message:
    until = service.competition.config.parse_time(_read_field("until"))
    return admin.extend_deadline(service, _read_field("team"), until, _read_field("phase"))


@_route_decision("withdraw")
def withdraw_run(service: CompetitionService) -> Message:
    team, run = _read_field("team"), _read_field("run")
    return admin.withdraw_run(service, team, run, reason=_read_field("reason"), refund="refund" in request.form)


@_route_decision("restore")
def restore_run(service: CompetitionService) -> Message:
    return admin.restore_run(service, _read_field("team"), _read_field("run"))


@_route_decision("rename")
def rename_team(service: CompetitionService) -> Message:
    return teams.rename_team(service, _read_field("team"), _read_field("new_name"))


@_route_decision("merge")
def merge_teams(service: CompetitionService) -> Message:
    team, into_team = _read_field("team"), _read_field("into_team")
    question = f"Merge {team} into {into_team}? This cannot be undone."
    _require_confirmation(question, lambda: teams.merge_teams(service, team, into_team, dry_run=True))
    return teams.merge_teams(service, team, into_team)


@_route_decision("disqualify")
def disqualify_team(service: CompetitionService) -> Message:
    team, reason = _read_field("team"), _read_field("reason")
    effect = "The team leaves every board and cannot submit until you reinstate it. The site shows a permanent notice"
    _require_confirmation(f"Disqualify {team}?", lambda: effect + (f" with the reason: {reason}" if reason else "."))
    return teams.disqualify_team(service, team, reason=reason)


@_route_decision("reinstate")
def reinstate_team(service: CompetitionService) -> Message:
    return teams.reinstate_team(service, _read_field("team"))


@_route_decision("announce")
def post_announcement(service: CompetitionService) -> Message:
    text = _read_field("text")
    _require_confirmation("Publish this announcement? It cannot be edited or removed.", lambda: text)
    return admin.post_announcement(service, text)


@_route_decision("change-phase")
def change_phase(service: CompetitionService) -> Message:
    """Apply only the edited inputs, so that a stale page does not revert another change."""
    parse_time = service.competition.config.parse_time
    parsers: dict[str, Callable[[str], datetime | int | None]] = {
        "opens": lambda text: parse_time(text) if text else None,
        "closes": lambda text: parse_time(text) if text else None,
        "daily_cap": _parse_limit,
        "total_cap": _parse_limit,
        "late_submissions": bool,
    }
    edited_names = [name for name in parsers if _read_field(name) != _read_field(f"previous_{name}")]
    if not edited_names:
        return "No setting was edited."
    changes = {name: parsers[name](_read_field(name)) for name in edited_names}
    return admin.change_phase(service, _read_field("phase"), changes)


@_route_decision("reveal")
def reveal_phase(service: CompetitionService) -> Message:
    phase = _read_field("phase")
    question = f"Reveal phase {phase}? This cannot be undone."
    _require_confirmation(question, lambda: admin.reveal_phase(service, phase, dry_run=True))
    return admin.reveal_phase(service, phase)


def _parse_limit(text: str) -> int | None:
    try:
        return int(text) if text else None
    except ValueError:
        raise InputError(f"a limit must be a whole number or empty, got {format_value(text)}") from None
