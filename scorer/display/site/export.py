"""The files of `scorer leaderboard --out`. Other files in the output directory are not modified."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from scorer.checks.overwrite import OutputKind, check_output, format_marker
from scorer.competition.leaderboard.schema import Leaderboard
from scorer.display.leaderboard import format_leaderboard_csv, format_leaderboard_markdown
from scorer.display.site.feed import FEED_FILE, GENERATOR, format_feed
from scorer.display.site.page import OUTPUT_KIND, PREVIEW_MARKER, render_site
from scorer.errors import InputError, Parameter
from scorer.io.atomic import write_file

INDEX_FILE = "index.html"
_MARKER = format_marker(OUTPUT_KIND)


@dataclass(frozen=True)
class SiteFile:
    """A generated file contains one of `signatures`, which include those of the files of format 1."""

    render: Callable[[Leaderboard], str]
    media_type: str
    signatures: tuple[str, ...]

    def is_generated(self, path: Path) -> bool:
        content = path.read_bytes().replace(b"\r\n", b"\n")
        return any(signature.encode() in content for signature in self.signatures)


def _format_marked_markdown(leaderboard: Leaderboard) -> str:
    return f"{format_leaderboard_markdown(leaderboard)}\n<!-- {_MARKER} -->\n"


def _format_json(leaderboard: Leaderboard) -> str:
    return json.dumps(leaderboard, default=vars, indent=1) + "\n"


SITE_FILES = {
    INDEX_FILE: SiteFile(render_site, "text/html", (_MARKER, '<div role="tablist" aria-label="Tracks">')),
    "leaderboard.md": SiteFile(
        _format_marked_markdown, "text/markdown", (_MARKER, "\n= A paired test cannot tell these apart")
    ),
    "leaderboard.csv": SiteFile(
        format_leaderboard_csv, "text/csv", ("track,phase,part,metric,rank,team,run,score,p_value,",)
    ),
    "leaderboard.json": SiteFile(_format_json, "application/json", ('\n "boards": [\n  {\n   "track": ',)),
    FEED_FILE: SiteFile(format_feed, "application/atom+xml", (f"<generator>{GENERATOR}</generator>",)),
}


def check_site(directory: Path, *, inputs: Iterable[Path | None], force: bool) -> None:
    """Raise `InputError` if writing the site to `directory` would replace a file that is not from an earlier site."""
    inputs = list(inputs)
    for name, file in SITE_FILES.items():
        kind = OutputKind(f"an earlier {OUTPUT_KIND}", file.is_generated)
        check_output(directory / name, kind, inputs=inputs, force=force)


def render_site_files(leaderboard: Leaderboard, *, is_served: bool = False, is_preview: bool = False) -> dict[str, str]:
    """Return the content of each of `SITE_FILES`. The keywords are those of `render_site`."""
    renderers = {name: file.render for name, file in SITE_FILES.items()}
    renderers[INDEX_FILE] = partial(render_site, is_served=is_served, is_preview=is_preview)
    return {name: render(leaderboard) for name, render in renderers.items()}


def write_site(leaderboard: Leaderboard, directory: Path, *, is_preview: bool = False) -> None:
    """Write `SITE_FILES` to `directory`. Raises `InputError` if a preview would replace a public site."""
    if is_preview and _contains_public_site(directory):
        raise InputError(
            t"{directory} holds the public site, and {Parameter('reveal', True)} shows private scores; "
            t"set {Parameter('out')} to a directory that is not published"
        )
    for name, content in render_site_files(leaderboard, is_preview=is_preview).items():
        write_file(directory / name, content)


def _contains_public_site(directory: Path) -> bool:
    index_path = directory / INDEX_FILE
    # The marker is an HTML comment, which escaped user text cannot imitate.
    if index_path.is_file() and f"{PREVIEW_MARKER} -->".encode() in index_path.read_bytes():
        return False
    return any(
        (directory / name).is_file() and file.is_generated(directory / name) for name, file in SITE_FILES.items()
    )
