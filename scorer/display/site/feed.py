"""The announcements as an Atom feed (RFC 4287)."""

import re
import uuid
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from scorer.competition.leaderboard.schema import Leaderboard

FEED_FILE = "announcements.atom"
GENERATOR = "scorer leaderboard"
_MAX_TITLE_LENGTH = 80
_EPOCH = "1970-01-01T00:00:00+00:00"
_ILLEGAL_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def format_feed(leaderboard: Leaderboard) -> str:
    """Return the feed, newest entry first. An entry's id never changes, so a reader shows it once."""
    announcements = leaderboard.announcements
    feed = Element("feed", xmlns="http://www.w3.org/2005/Atom")
    _add_children(
        feed,
        id=_derive_urn(leaderboard.server, leaderboard.repository, leaderboard.title),
        title=leaderboard.title,
        updated=announcements[-1].time if announcements else _EPOCH,
        generator=GENERATOR,
    )
    _add_children(SubElement(feed, "author"), name=leaderboard.title)
    for announcement in reversed(announcements):
        title = " ".join(announcement.text.split())
        entry = SubElement(feed, "entry")
        _add_children(
            entry,
            id=_derive_urn(announcement.id),
            title=title if len(title) <= _MAX_TITLE_LENGTH else title[: _MAX_TITLE_LENGTH - 1] + "…",
            updated=announcement.time,
            content=announcement.text,
        )
        SubElement(entry, "link", href="./#announcements")
    indent(feed)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(feed, encoding="unicode")}\n'


def _add_children(parent: Element, **texts: str) -> None:
    for tag, text in texts.items():
        SubElement(parent, tag).text = _ILLEGAL_IN_XML.sub("\N{REPLACEMENT CHARACTER}", text)


def _derive_urn(*parts: str) -> str:
    return uuid.uuid5(uuid.NAMESPACE_URL, ascii(parts)).urn
