"""The objects that all requests of one server share."""

from flask import current_app

from scorer.competition.service import CompetitionService
from scorer.server.auth import Authenticator
from scorer.server.contacts import ContactStore
from scorer.server.page_cache import PageCache
from scorer.server.rate_limits import REGISTRATION_LIMIT, WRITE_LIMIT, RateLimiter
from scorer.server.recent import RecentItems
from scorer.server.uploads import UploadService

CONFIG_KEY = "SCORER_CONTEXT"


class ServerContext:
    def __init__(self, service: CompetitionService, uploads: UploadService, page_cache: PageCache) -> None:
        self.service, self.uploads, self.page_cache = service, uploads, page_cache
        self.auth = Authenticator(service)
        self.contacts = ContactStore(service.competition.root)
        self.write_limiter = RateLimiter(WRITE_LIMIT, "requests from your team")
        self.registration_limiter = RateLimiter(REGISTRATION_LIMIT, "registrations from your network")
        self.messages: RecentItems[list[str]] = RecentItems()
        """Text for the page that follows a redirect: an upload's warnings, or the result of a decision."""
        self.registrations: RecentItems[tuple[str, str]] = RecentItems()
        """The team and token that each recent registration form produced."""
        self.title = service.competition.config.title
        """The last title that could be read, since the page that reports an invalid configuration needs one."""


def get_context() -> ServerContext:
    context: ServerContext = current_app.config[CONFIG_KEY]
    return context
