"""The site as one HTML page, which is a function of a leaderboard alone."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from scorer.checks.overwrite import format_marker
from scorer.competition.leaderboard.schema import Board, Leaderboard
from scorer.display.leaderboard import LATE_EXPLANATION, TIE_EXPLANATION, find_tied_teams, get_extra_metrics, get_metric
from scorer.display.site import chart, teams
from scorer.display.site.feed import FEED_FILE
from scorer.display.site.markdown import render_markdown
from scorer.display.templating import PageRenderer
from scorer.io.gitignore import MAX_COMMITTED_BYTES

OUTPUT_KIND = "leaderboard"
PREVIEW_MARKER = format_marker("preview of private scores")
_TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")
_STATIC_DIRECTORY = Path(__file__).with_name("static")
_COMMON_SCRIPTS = [_STATIC_DIRECTORY / "times.js", _STATIC_DIRECTORY / "own-team.js"]


def load_site_templates(directories: Sequence[Path] = (), scripts: Sequence[Path] = ()) -> PageRenderer:
    """Return a renderer with the site's layout and macros, the templates in `directories`, and `scripts`."""
    functions = [
        capitalize_first,
        chart.build_chart,
        chart.format_tick_label,
        chart.has_public_scores,
        filter_web_url,
        find_tied_teams,
        format_utc_time,
        get_extra_metrics,
        get_metric,
        teams.build_team_fragment,
        teams.compute_avatar_hue,
        teams.count_teams,
        teams.format_gap,
    ]
    helpers = {function.__name__: function for function in functions} | {
        "parse_time": datetime.fromisoformat,
        "CHART_HEIGHT": chart.HEIGHT,
        "CHART_WIDTH": chart.WIDTH,
        "FEED_FILE": FEED_FILE,
        "LATE_EXPLANATION": LATE_EXPLANATION,
        "MAX_COMMITTED_BYTES": MAX_COMMITTED_BYTES,
        "TIE_EXPLANATION": TIE_EXPLANATION,
    }
    return PageRenderer([*directories, _TEMPLATE_DIRECTORY, _STATIC_DIRECTORY], [*_COMMON_SCRIPTS, *scripts], helpers)


def render_site(leaderboard: Leaderboard, *, is_served: bool = False, is_preview: bool = False) -> str:
    """Return the page. `is_served` links it to the server that serves it; `is_preview` labels its scores private."""
    tracks: dict[str, list[Board]] = {}
    for board in leaderboard.boards:
        tracks.setdefault(board.track, []).append(board)
    return _get_site_renderer().render(
        "site.html",
        leaderboard=leaderboard,
        marker=format_marker(OUTPUT_KIND) + (f"; {PREVIEW_MARKER}" if is_preview else ""),
        is_served=is_served,
        is_preview=is_preview,
        description=render_markdown(leaderboard.description, leaderboard.title),
        tracks=tracks,
        needs_scores=any(get_metric(board).needs_scores for board in leaderboard.boards),
        teams=teams.summarize_teams(leaderboard),
    )


@cache
def _get_site_renderer() -> PageRenderer:
    return load_site_templates(scripts=[_STATIC_DIRECTORY / "lists.js", _STATIC_DIRECTORY / "views.js"])


def format_utc_time(time: str) -> str:
    """Format an ISO 8601 time for a reader whose time zone is unknown."""
    return datetime.fromisoformat(time).astimezone(UTC).strftime("%Y-%m-%d %H:%M UTC")


def capitalize_first(text: str) -> str:
    """Unlike `str.capitalize`, this keeps the case of the other letters, as in macro-F1."""
    return text[:1].upper() + text[1:]


def filter_web_url(url: str) -> str:
    """Return `url` if its scheme is http or https, and otherwise an empty string."""
    return url if url.startswith(("https://", "http://")) else ""
