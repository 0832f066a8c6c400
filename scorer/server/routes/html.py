"""Rendering and redirects for the HTML routes. URLs are relative, so a proxy may serve the site under any path."""

import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlencode

from flask import redirect, request
from werkzeug import Response

from scorer.display.site.page import load_site_templates
from scorer.display.templating import PageRenderer
from scorer.errors import InputError
from scorer.server.context import get_context

_PACKAGE_DIRECTORY = Path(__file__).parents[1]


def render_page(template: str, status_code: int = HTTPStatus.OK, /, **values: object) -> Response:
    context = get_context()
    with suppress(InputError):
        context.title = context.service.competition.config.title
    page = _get_renderer().render(template, competition_title=context.title, home=_get_home_url(), **values)
    return Response(page.encode(errors="backslashreplace"), status_code, mimetype="text/html")


def redirect_to(path: str, query: Mapping[str, object] | None = None, messages: Sequence[str] = ()) -> Response:
    """Redirect to `path`, relative to the site's root. There, `get_redirect_messages` returns `messages`."""
    query = dict(query or {})
    if messages:
        query["messages"] = key = secrets.token_urlsafe(12)
        get_context().messages.put(key, list(messages))
    return redirect(
        _get_home_url() + path + (f"?{urlencode(query, doseq=True)}" if query else ""), HTTPStatus.SEE_OTHER
    )


def get_redirect_messages() -> list[str]:
    return get_context().messages.get(request.args.get("messages", "")) or []


def get_link_base_urls() -> dict[str, str]:
    """Return the values that sign-in-link.html needs, besides the token."""
    configured_url = get_context().service.competition.config.server
    return {"configured_url": configured_url.rstrip("/"), "request_url": request.url_root.rstrip("/")}


def get_posted_token() -> str:
    """Return the token of a sign-in form, in which users also paste the whole link."""
    return request.form.get("token", "").rpartition("#")[2]


def _get_home_url() -> str:
    return "../" * (request.path.count("/") - 1) or "./"


@cache
def _get_renderer() -> PageRenderer:
    static_directory = _PACKAGE_DIRECTORY / "static"
    return load_site_templates([_PACKAGE_DIRECTORY / "templates", static_directory], [static_directory / "forms.js"])
