"""The routes that need no sign-in: the site's files and the health check."""

import gzip

from flask import Blueprint, request
from werkzeug import Response

from scorer.display.site.export import INDEX_FILE, SITE_FILES
from scorer.server.context import get_context

HEALTH_PATH = "/healthz"
blueprint = Blueprint("public", __name__)


@blueprint.get("/")
@blueprint.get(f"/<any({', '.join(map(repr, SITE_FILES))}):name>")
def send_site_file(name: str = INDEX_FILE) -> Response:
    page = get_context().page_cache.get_page(name)
    accepts_gzip = request.accept_encodings["gzip"] > 0
    content = page.gzipped if accepts_gzip else gzip.decompress(page.gzipped)
    response = Response(content, mimetype=SITE_FILES[name].media_type)
    if accepts_gzip:
        response.content_encoding = "gzip"
    response.vary.add("Accept-Encoding")
    response.cache_control.no_cache = True
    response.set_etag(page.etag, weak=True)
    return response.make_conditional(request)


@blueprint.get(HEALTH_PATH)
def check_health() -> dict[str, str]:
    """Respond 200 if the configuration, key, gold, event log and tokens can be read, and otherwise 503."""
    context = get_context()
    context.service.competition.require_config()
    context.service.get_snapshot()
    context.auth.tokens.list_team_names()
    return {"status": "ok"}
