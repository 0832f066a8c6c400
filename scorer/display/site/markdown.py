"""Renders the organiser's Markdown as a part of a page."""

import re
from collections import Counter
from itertools import pairwise
from urllib.parse import quote, unquote

from markdown_it import MarkdownIt
from markdown_it.common.normalize_url import validateLink
from markdown_it.token import Token
from markupsafe import Markup

_MIN_HEADING_LEVEL = 2  # The competition's title is the page's only h1.
_MAX_HEADING_LEVEL = 6
_HEADING_TOKEN_COUNT = 3  # Open, inline content and close.
# A heading such as "Data" must not take the id of one of the site's views.
_ID_PREFIX = "overview/"


def render_markdown(markdown: str, page_title: str) -> Markup:
    """Return `markdown` as HTML. Raw HTML is escaped, and a `javascript:` link stays text."""
    parser = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
    # An SVG in an <img> runs no script, and browsers do not navigate to a data URI.
    parser.validateLink = lambda url: url.startswith("data:image/svg+xml;") or validateLink(url)  # type: ignore[method-assign]
    tokens = _remove_title(parser.parse(markdown), page_title)
    _renumber_headings(tokens)
    _link_headings(tokens)
    for token in tokens:
        if token.children:
            token.children = [part for child in token.children for part in _replace_remote_image(child)]
    html = parser.renderer.render(tokens, parser.options, {})
    # A wide table scrolls, so that no cell breaks inside a word or a number.
    return Markup(
        html.replace("<table>", '<div class="scroll" tabindex="0"><table>').replace("</table>", "</table></div>")
    )


def _remove_title(tokens: list[Token], page_title: str) -> list[Token]:
    """Return `tokens` without a first heading that equals `page_title`."""
    repeats_title = tokens and tokens[0].type == "heading_open" and tokens[1].content == page_title
    return tokens[_HEADING_TOKEN_COUNT:] if repeats_title else tokens


def _renumber_headings(tokens: list[Token]) -> None:
    """Keep the nesting of the headings, but start at h2 and skip no level, as screen readers expect."""
    open_tags: list[str] = []
    for token in tokens:
        if token.type == "heading_open":
            open_tags = [*(tag for tag in open_tags if tag < token.tag), token.tag]
        if token.type in ("heading_open", "heading_close"):
            token.tag = f"h{min(_MIN_HEADING_LEVEL + len(open_tags) - 1, _MAX_HEADING_LEVEL)}"


def _link_headings(tokens: list[Token]) -> None:
    """Give each heading an id, and point to it the links that use GitHub's anchor for that heading."""
    slug_counts: Counter[str] = Counter()
    anchors = set()
    for token, content in pairwise(tokens):
        if token.type == "heading_open":
            text = "".join(child.content for child in content.children or ())
            slug = re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
            anchor = f"{slug}-{slug_counts[slug]}" if slug_counts[slug] else slug
            slug_counts[slug] += 1
            anchors.add(anchor)
            token.attrs |= {"id": _ID_PREFIX + anchor, "tabindex": "-1"}
    for link in (child for token in tokens for child in token.children or () if child.type == "link_open"):
        url, _, anchor = unquote(str(link.attrs["href"])).lower().partition("#")
        if not url and anchor in anchors:
            link.attrs["href"] = f"#{_ID_PREFIX}{quote(anchor)}"


def _replace_remote_image(token: Token) -> list[Token]:
    """Return a link in place of an image that is not a data URI, since the page loads no other resource."""
    url = str(token.attrGet("src"))
    if token.type != "image" or url.startswith("data:"):
        return [token]
    return [
        Token("link_open", "a", 1, attrs={"href": url}),
        Token("text", "", 0, content=token.content or url),
        Token("link_close", "a", -1),
    ]
