"""The Flask application: its blueprints, error handlers and response headers."""

import logging
from datetime import UTC, datetime

from flask import Flask, g, request
from werkzeug import Response
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge, ServiceUnavailable, UnprocessableEntity

from scorer.errors import InputError, Message, SubmissionError
from scorer.server.auth import reject_cross_site_request
from scorer.server.context import CONFIG_KEY, ServerContext
from scorer.server.routes import api, console, decisions, pages, public, registration
from scorer.server.schemas import MAX_UPLOAD_BYTES, UPLOAD_TOO_LARGE_MESSAGE

_logger = logging.getLogger(__name__)
_MAX_FORM_PARTS = 100
_SECURITY_HEADERS = {
    "Content-Security-Policy": "frame-ancestors 'none'",  # The rest of the policy is in each page's meta tag.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def create_app(context: ServerContext) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.config.update({CONFIG_KEY: context}, MAX_CONTENT_LENGTH=MAX_UPLOAD_BYTES, MAX_FORM_PARTS=_MAX_FORM_PARTS)
    for module in (public, api, pages, registration, console, decisions):
        app.register_blueprint(module.blueprint)
    app.register_blueprint(console.sign_in_blueprint)
    app.before_request(_record_arrival_time)
    app.before_request(reject_cross_site_request)
    app.after_request(_add_headers)
    app.register_error_handler(HTTPException, _handle_http_error)
    app.register_error_handler(SubmissionError, _handle_submission_error)
    app.register_error_handler(InputError, _handle_competition_error)
    return app


def _record_arrival_time() -> None:
    """Runs before the request can wait for a lock. Waitress has received the whole body by then."""
    g.arrival_time = datetime.now(UTC)


def _handle_http_error(error: HTTPException) -> Response:
    is_too_large = isinstance(error, RequestEntityTooLarge)
    return _build_error_response(error, UPLOAD_TOO_LARGE_MESSAGE if is_too_large else str(error.description))


def _handle_submission_error(error: SubmissionError) -> Response:
    return _build_error_response(UnprocessableEntity(), error.message)


def _handle_competition_error(error: InputError) -> Response:
    """The message may name private files, so it goes only to the log."""
    _logger.error("%s", error)
    message = "The competition's files have an error that the organiser must fix. The server's log has the details."
    return _build_error_response(ServiceUnavailable(), message)


def _build_error_response(error: HTTPException, message: Message) -> Response:
    is_json = request.path.startswith("/api/") or request.path == public.HEALTH_PATH
    response = api.build_error_response(message) if is_json else pages.render_error_page(error, message)
    response.status_code = error.code or 500
    response.headers.extend((name, value) for name, value in error.get_headers() if name != "Content-Type")
    return response


def _add_headers(response: Response) -> Response:
    response.headers.update(_SECURITY_HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
    return response
