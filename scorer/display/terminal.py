"""Format results as text for a terminal."""

import os
from collections.abc import Iterator, Sequence
from unicodedata import combining, east_asian_width

from scorer.errors import InputError, InvalidFileError, ParameterFormatter, escape_unprintable, render_message
from scorer.metrics.registry import METRICS
from scorer.results import Comparison, Score


def get_metric_title(metric: str) -> str:
    return METRICS[metric].title if metric in METRICS else metric.replace("_", " ")


def format_metric_value(metric: str, value: float) -> str:
    return METRICS[metric].format(value)


def format_table(rows: Sequence[Sequence[object]], align: str = "l") -> str:
    """Return `rows` in padded columns. `align` has "l" or "r" for each column, and the default is "r"."""
    cells = [[escape_unprintable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(_get_display_width, column)) for column in zip(*cells, strict=True)]
    alignments = align.ljust(len(widths), "r")
    return "\n".join("  ".join(map(_pad_cell, row, widths, alignments, strict=False)).rstrip() for row in cells)


def _get_display_width(text: str) -> int:
    """Return the number of terminal cells that `text` fills: two for a wide character, none for a combining one."""
    if text.isascii():
        return len(text)
    return sum(2 if east_asian_width(char) in ("W", "F") else 1 for char in text if not combining(char))


def _pad_cell(text: str, width: int, alignment: str) -> str:
    padding = " " * (width - _get_display_width(text))
    return text + padding if alignment == "l" else padding + text


def format_score(score: Score) -> str:
    return "\n\n".join(
        [format_table(score.figures(), "lrl"), *map(format_table, score.details()), "\n".join(score.summary())]
    )


def format_official_line(score: Score) -> str:
    """Return the line that the official scorer prints, or every metric in that style for scores alone."""
    if "mae" in score.metrics:
        return f"Mean Absolute Error={score.metrics['mae']:.5f}"
    names = ("macro_f1", "micro_f1", "accuracy") if "accuracy" in score.metrics else score.metrics
    return "\t".join(f"{get_metric_title(name)}={score.metrics[name]:.5f}" for name in names)


def format_comparison(result: Comparison) -> str:
    return format_table(result.figures(), "lrl") + "\n\n" + "\n".join(result.summary())


def format_github_annotations(name: str, error: InputError, format_parameter: ParameterFormatter) -> list[str]:
    """Return workflow commands that annotate a pull request's lines, or nothing outside GitHub Actions."""
    if os.environ.get("GITHUB_ACTIONS") != "true":
        return []
    file = _escape_percent(name, "%\r\n:,")
    commands = []
    for line, message in _iter_annotations(error, format_parameter):
        location = f"file={file},line={line}" if line else f"file={file}"
        commands.append(f"::error {location}::" + _escape_percent(message, "%\r\n"))
    return commands


def _iter_annotations(error: InputError, format_parameter: ParameterFormatter) -> Iterator[tuple[int | None, str]]:
    """Yield a line number and a message for each invalid line, and for each issue that has no line."""
    if not isinstance(error, InvalidFileError):
        yield None, render_message(error.message, format_parameter)
        return
    for issue in error.issues:
        for number, (line, detail) in enumerate(issue.examples):
            if line or number == 0:
                yield (
                    line,
                    "; ".join(filter(None, [issue.problem, detail, render_message(issue.hint, format_parameter)])),
                )


def _escape_percent(text: str, special: str) -> str:
    return text.translate({ord(char): f"%{ord(char):02X}" for char in special})
