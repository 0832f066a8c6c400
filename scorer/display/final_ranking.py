"""The final ranking of a board as CSV and LaTeX, for an overview paper."""

from itertools import batched

from scorer.competition.commands.export import FinalRanking
from scorer.display.tables import escape_latex, format_csv_table, format_latex_table
from scorer.display.terminal import format_metric_value, get_metric_title

# What fits on one page.
_MAX_TABLE_ROWS = 45
_MAX_TABLE_METRICS = 5


def format_ranking_files(ranking: FinalRanking) -> dict[str, str]:
    """Return the content of each file by suffix. A metric that a submission lacks the scores for is left empty."""
    metrics = list(dict.fromkeys(name for submission in ranking.submissions for name in submission.metrics))
    return {".csv": _format_csv(ranking, metrics), ".tex": _format_latex(ranking, metrics)}


def _format_csv(ranking: FinalRanking, metrics: list[str]) -> str:
    rows: list[list[object]] = [["rank", "team", "run", *metrics, "description", "link"]]
    for submission in ranking.submissions:
        values = map(submission.metrics.get, metrics)
        rows.append(
            [submission.rank, submission.team, submission.run, *values, submission.description, submission.link]
        )
    return format_csv_table(rows)


def _format_latex(ranking: FinalRanking, metrics: list[str]) -> str:
    """Return page-wide tables of the metrics, and then a list of the descriptions."""
    caption = f"{ranking.track.title}: final results of phase {ranking.phase}, on {ranking.row_count:,} texts"
    parts: list[str] = []
    for names in batched(metrics, _MAX_TABLE_METRICS, strict=False):
        for submissions in batched(ranking.submissions, _MAX_TABLE_ROWS, strict=False):
            rows: list[list[object]] = [["Rank", "Team", *map(get_metric_title, names)]]
            for submission in submissions:
                values = submission.metrics
                cells = [format_metric_value(name, values[name]) if name in values else "" for name in names]
                rows.append([submission.rank or "", submission.team, *cells])
            table = format_latex_table(rows, caption + (" (continued)." if parts else "."), align="rl")
            parts.append(table.replace("{table}[htbp]", "{table*}[tp]").replace(r"\end{table}", r"\end{table*}"))
    items = [
        rf"\item[{{{escape_latex(submission.team)}}}] {escape_latex(' '.join(submission.description.split()))}"
        for submission in ranking.submissions
        if submission.description
    ]
    if items:
        parts.append("\n".join([r"\begin{description}", *items, r"\end{description}"]))
    return "\n\n".join(parts) + "\n"
