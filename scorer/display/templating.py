"""Render self-contained HTML pages. Every value is escaped, and a page can load no other resource."""

import base64
import hashlib
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import jinja2

from scorer.errors import Parameter, UsageError

_SHARED_DIRECTORY = Path(__file__).with_name("templates")
_SHARED_SCRIPT = _SHARED_DIRECTORY / "page.js"
HTML_SUFFIXES = (".html", ".htm")


class PageRenderer:
    """Renders templates from `directories` that extend base.html. `scripts` run after page.js on every page."""

    def __init__(
        self, directories: Sequence[Path], scripts: Sequence[Path] = (), helpers: Mapping[str, object] | None = None
    ) -> None:
        self._environment = jinja2.Environment(
            loader=jinja2.FileSystemLoader([*directories, _SHARED_DIRECTORY]),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        script = "\n".join(path.read_text("utf-8") for path in [_SHARED_SCRIPT, *scripts])
        # The page's content security policy allows only the script with this hash.
        script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
        self._environment.globals.update(helpers or {}, script=script, script_hash=script_hash)
        self._environment.filters["direction"] = detect_text_direction

    def render(self, template: str, /, **values: object) -> str:
        return self._environment.get_template(template).render(values)


def render_page(template: Path | str, script: Path | None = None, /, **values: object) -> str:
    """Render one template, given by its path or by its name in the shared directory."""
    path = _SHARED_DIRECTORY / template
    return PageRenderer([path.parent], [script] if script else []).render(path.name, **values)


def detect_text_direction(text: str) -> str:
    """Return "rtl" if most letters of `text` are right-to-left, else "ltr". `dir="auto"` uses only the first letter."""
    counts = Counter(map(unicodedata.bidirectional, "" if text.isascii() else text))
    return "rtl" if counts["R"] + counts["AL"] > counts["L"] else "ltr"


def check_html_suffix(out: Path) -> None:
    """Raise `UsageError` if the suffix of `out` names a format other than HTML."""
    if out.suffix.lower() not in ("", *HTML_SUFFIXES):
        expected = Parameter("out", str(out.with_suffix(".html")))
        raise UsageError(t"the output is an HTML page, but {out} ends in {out.suffix}; pass {expected}")
