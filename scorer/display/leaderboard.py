"""A leaderboard as terminal text, Markdown and CSV, and the helpers that these share with the site."""

from collections.abc import Callable, Iterator

from scorer.competition.leaderboard.schema import Board, Leaderboard, Standing
from scorer.display import terminal
from scorer.display.tables import escape_markdown, format_csv_table, format_markdown_table
from scorer.errors import escape_unprintable
from scorer.metrics.base import Metric
from scorer.metrics.intervals import SIGNIFICANCE_LEVEL
from scorer.metrics.registry import METRICS

TIE_EXPLANATION = (
    "Any of these teams could be the best: the gaps between them may be chance "
    f"(a paired test at {SIGNIFICANCE_LEVEL:.0%})."
)
LATE_EXPLANATION = "These were submitted after the reveal, and do not affect the ranks."
_PART_CAPTIONS = {
    "all": "{rows:,} rows",
    "public": "the public part, {rows:,} rows",
    "private": "the private part, {rows:,} rows",
    "hidden": "scores are hidden until the reveal",
}
_COUNTING_CAPTIONS = {
    "best": "the best submission counts",
    "last": "the last submission counts",
    "finals": "the selected finals count",
}
_CSV_BOARD_COLUMNS = ("track", "phase", "part", "metric")
_CSV_RANK_COLUMNS = ("rank", "team", "run", "score", "p_value", "tied_with_leader", "rank_change", "baseline")
_CSV_RUN_COLUMNS = ("public_score", "description", "link")

type _Table = list[list[str]]


def get_metric(board: Board) -> Metric:
    """Return the metric that ranks `board`."""
    return METRICS[board.metric]


def get_extra_metrics(board: Board) -> dict[str, Metric]:
    """Return the metrics of the board's further columns, by their keys in `Standing.extra_metrics`."""
    return {} if board.part == "hidden" else {name: METRICS[name] for name in board.extra_metrics}


def find_tied_teams(board: Board) -> set[str]:
    """Return the teams that share the lead, or an empty set if the leader is tied with no other team."""
    teams = {standing.team for standing in board.standings if standing.tied_with_leader and not standing.baseline}
    return teams if len(teams) > 1 else set()


def format_leaderboard_text(leaderboard: Leaderboard) -> str:
    parts = []
    for board in leaderboard.boards:
        if lines := list(
            _format_board(board, lambda table: terminal.format_table(table, "rll".ljust(len(table[0]) - 1, "r") + "l"))
        ):
            parts.append("\n".join([escape_unprintable(board.title), _format_caption(board), *lines]))
    if not parts:
        parts.append("No valid submissions yet." if leaderboard.invalid else "No submissions yet.")
    parts += [f"Announcement: {escape_unprintable(item.text)}" for item in leaderboard.announcements]
    parts += [f"Notice: {escape_unprintable(notice.text)}" for notice in leaderboard.notices]
    for item in leaderboard.invalid:
        path = "/".join(filter(None, [item.team, item.run, item.file]))
        parts.append(f"{'Withdrawn' if item.withdrawn else 'Invalid'}: {escape_unprintable(path)}: {item.reason}")
    return "\n\n".join(parts)


def format_leaderboard_markdown(leaderboard: Leaderboard) -> str:
    parts = [f"# {escape_markdown(leaderboard.title)}"]
    for board in leaderboard.boards:
        if blocks := list(_format_board(board, format_markdown_table)):
            parts += [f"## {escape_markdown(board.title)}", escape_markdown(_format_caption(board)), *blocks]
    if leaderboard.announcements:
        rows = [[item.time, " ".join(item.text.split())] for item in leaderboard.announcements]
        parts += ["## Announcements", format_markdown_table([["time", "announcement"], *rows])]
    if leaderboard.notices:
        rows = [[notice.time, notice.text] for notice in leaderboard.notices]
        parts += ["## Notices", format_markdown_table([["time", "decision"], *rows])]
    if leaderboard.invalid:
        rows = [[item.team, item.run, item.file, " ".join(item.reason.split())] for item in leaderboard.invalid]
        parts += ["## Invalid submissions", format_markdown_table([["team", "run", "file", "reason"], *rows])]
    return "\n\n".join(parts) + "\n"


def format_leaderboard_csv(leaderboard: Leaderboard) -> str:
    """Return one row for each standing of each board. Late submissions are not included."""
    extra_names = list(dict.fromkeys(name for board in leaderboard.boards for name in board.extra_metrics))
    header = [*_CSV_BOARD_COLUMNS, *_CSV_RANK_COLUMNS, "low", "high", "entries", *_CSV_RUN_COLUMNS, *extra_names]
    rows = [
        [
            *(getattr(board, name) for name in _CSV_BOARD_COLUMNS),
            *(getattr(standing, name) for name in _CSV_RANK_COLUMNS),
            *(standing.interval or (None, None)),
            len(standing.history),
            *(getattr(standing, name) for name in _CSV_RUN_COLUMNS),
            *map(standing.extra_metrics.get, extra_names),
        ]
        for board in leaderboard.boards
        for standing in board.standings
    ]
    return format_csv_table([header, *rows])


def _format_caption(board: Board) -> str:
    scope = _PART_CAPTIONS[board.part].format(rows=board.rows or 0)
    return f"{board.phase} phase: {scope}; {_COUNTING_CAPTIONS[board.counts]}"


def _format_board(board: Board, format_table: Callable[[_Table], str]) -> Iterator[str]:
    """Yield the tables of `board` and their legends, or nothing if it is empty."""
    tied_teams = find_tied_teams(board)
    if board.standings:
        yield format_table(_build_table(get_metric(board), board.standings, tied_teams, get_extra_metrics(board)))
    if tied_teams:
        yield f"= {TIE_EXPLANATION}"
    if board.late_standings:
        yield f"Late submissions. {LATE_EXPLANATION}"
        yield format_table(_build_table(get_metric(board), board.late_standings, set(), {}))


def _build_table(metric: Metric, standings: list[Standing], tied_teams: set[str], extras: dict[str, Metric]) -> _Table:
    rows = [
        ["#", "team", "run", metric.title, "95% interval", *(extra.title for extra in extras.values()), "runs", "notes"]
    ]
    for standing in standings:
        tie_marker = "= " if standing.team in tied_teams and not standing.baseline else ""
        rank = f"{tie_marker}{standing.rank or '-'}"
        score = "" if standing.score is None else metric.format(standing.score)
        interval = metric.format_interval(standing.interval or ())
        values = standing.extra_metrics
        extra_cells = [extra.format(values[name]) if name in values else "" for name, extra in extras.items()]
        cells = [score, interval, *extra_cells, str(len(standing.history))]
        rows.append([rank, standing.team, standing.run, *cells, _format_note(standing)])
    return rows


def _format_note(standing: Standing) -> str:
    if standing.baseline:
        return "baseline"
    if change := standing.rank_change:
        return f"{'up' if change > 0 else 'down'} {abs(change)}"
    return ""
