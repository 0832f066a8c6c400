"""Authentication of the current request by session cookie or bearer token, and CSRF protection."""

import hashlib
import hmac
import ipaddress
from datetime import timedelta

from flask import request
from werkzeug import Response
from werkzeug.exceptions import Forbidden, Unauthorized

from scorer.competition.service import CompetitionService
from scorer.competition.tokens import TokenStore, derive_csrf_token, derive_session_id
from scorer.server.rate_limits import INVALID_TOKEN_LIMIT, RateLimiter

_COOKIE_MAX_AGE = timedelta(days=30)
_IPV6_PREFIX_LENGTH = 64  # One subscriber controls a whole network of this size.
_INVALID_TOKEN_MESSAGE = "That token is not valid. A newer one may have replaced it, so ask your team or the organiser."
_INACTIVE_TEAM_MESSAGES = {
    "pending": "Team {team} is awaiting the organiser's approval. It can download and submit once it is approved.",
    "rejected": "The organiser did not approve the registration of team {team}.",
    "disqualified": "Team {team} is disqualified.",
    "unlisted": "Team {team} is not on the roster. Ask the organiser.",
}


class InactiveTeam(Forbidden):
    """The token is valid, and its team may not download or submit."""

    def __init__(self, team: str, status: str) -> None:
        super().__init__(_INACTIVE_TEAM_MESSAGES[status].format(team=team))
        self.team, self.status = team, status


class SessionCookie:
    """The cookie that holds the session id of a signed-in browser."""

    def __init__(self, name: str) -> None:
        self._name = name

    @property
    def session_id(self) -> str:
        return request.cookies.get(self._name, "")

    @property
    def csrf_token(self) -> str:
        return derive_csrf_token(self.session_id)

    def set(self, token: str, response: Response) -> Response:
        response.set_cookie(
            self._name,
            derive_session_id(token),
            max_age=_COOKIE_MAX_AGE,
            secure=request.is_secure,
            httponly=True,
            samesite="Lax",
        )
        return response

    def delete(self, response: Response) -> Response:
        response.delete_cookie(self._name)
        return response

    def check_csrf_token(self) -> None:
        """Raise `Forbidden` unless the posted form comes from a page of this session."""
        if not hmac.compare_digest(request.form.get("csrf_token", "").encode(), self.csrf_token.encode()):
            raise Forbidden("This form has expired, so nothing was changed. Reload the page and try again.")


class Authenticator:
    """Methods raise `CompetitionConfigError`, not `Unauthorized`, if the competition's files cannot be read."""

    def __init__(self, service: CompetitionService) -> None:
        root = service.competition.root
        self.tokens = TokenStore(root)
        self._service = service
        self._invalid_token_limiter = RateLimiter(INVALID_TOKEN_LIMIT, "invalid tokens")
        # Browsers share cookies between the ports of a host, which may serve two competitions.
        suffix = hashlib.sha256(bytes(root)).hexdigest()[:8]
        self.team_cookie, self.organiser_cookie = SessionCookie(f"session-{suffix}"), SessionCookie(f"console-{suffix}")

    def find_session_team(self) -> str | None:
        """Return the current name of the browser's team, whatever its status, or None if it is not signed in."""
        name = self.tokens.find_team_name(self.team_cookie.session_id)
        return self._service.get_team_status(name)[0] if name else None

    def authenticate_bearer_token(self) -> str:
        """Return the team of the Authorization header. Raises `Unauthorized` or `InactiveTeam`."""
        token = request.authorization.token if request.authorization else None
        return self.require_active(self.verify_team_token(token or ""))

    def verify_team_token(self, token: str) -> str:
        """Return the name under which `token` was issued, or raise `Unauthorized`."""
        if name := self.tokens.find_team_name(derive_session_id(token)):
            return name
        # Only invalid tokens are counted, so that nobody can lock out a classroom that shares one IP address.
        self._invalid_token_limiter.record_request(get_client_network())
        raise Unauthorized(_INVALID_TOKEN_MESSAGE)

    def require_active(self, name: str) -> str:
        """Return the current name of the team `name`, or raise `InactiveTeam`."""
        self._service.competition.require_config()
        team, status = self._service.get_team_status(name)
        if status != "active":
            raise InactiveTeam(team, status)
        return team

    def has_organiser_session(self) -> bool:
        return self.tokens.is_organiser(self.organiser_cookie.session_id)

    def verify_organiser_token(self, token: str) -> None:
        """Raise `Unauthorized` unless `token` is the console's."""
        if not self.tokens.is_organiser(derive_session_id(token)):
            self._invalid_token_limiter.record_request(get_client_network())
            raise Unauthorized("That token is not valid for the console. `scorer admin console` prints a new link.")


def get_client_network() -> str:
    """Return the rate limits' key for the client: its IPv4 address, or its IPv6 network."""
    address = request.remote_addr or ""
    try:
        ipv6_address = ipaddress.IPv6Address(address)
    except ValueError:
        return address
    return str(ipv6_address.ipv4_mapped or ipaddress.IPv6Network((ipv6_address, _IPV6_PREFIX_LENGTH), strict=False))


def reject_cross_site_request() -> None:
    """Raise `Forbidden` for a POST that Sec-Fetch-Site, or else Origin, attributes to another site."""
    if request.method != "POST":
        return
    if fetch_site := request.headers.get("Sec-Fetch-Site"):
        is_same_origin = fetch_site in ("same-origin", "none")
    else:
        is_same_origin = not request.origin or request.origin.partition("://")[2] == request.host
    if not is_same_origin:
        raise Forbidden("This form was sent from another site, so it is rejected.")
