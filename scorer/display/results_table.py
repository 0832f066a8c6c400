"""Format a `ResultsTable` as Markdown, LaTeX or CSV."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import batched
from typing import NamedTuple

from scorer.analysis.results_table import OfficialRanks, ResultsColumn, ResultsTable
from scorer.display.tables import (
    DAGGER,
    TableCell,
    escape_markdown,
    format_csv_table,
    format_latex_table,
    format_markdown_table,
)
from scorer.metrics.base import Metric, MetricUnit
from scorer.metrics.intervals import SIGNIFICANCE_LEVEL
from scorer.slices import describe_slice_rule

_NO_RESULT = "–"
_MAX_LATEX_COLUMNS = 4  # With the system names, these fit the text width of the article class.


class _FormattedColumn(NamedTuple):
    """`cells` is keyed by system, and omits a system without predictions for this column."""

    heading: TableCell
    cells: dict[str, TableCell]


class _CaptionedTable(NamedTuple):
    """The main table, or the table of one field's slices."""

    caption: str
    columns: list[_FormattedColumn]


def format_markdown(table: ResultsTable, show_intervals: bool) -> str:
    blocks = []
    for caption, columns in _build_tables(table, show_intervals):
        blocks.append(format_markdown_table(_build_rows(table.systems, columns), "l" + "r" * len(columns)))
        blocks.append(escape_markdown(caption))
    return "\n\n".join(blocks) + "\n"


def format_latex(table: ResultsTable, show_intervals: bool) -> str:
    blocks = [r"% These tables need \usepackage{booktabs}."]
    for caption, columns in _build_tables(table, show_intervals):
        for index, batch in enumerate(batched(columns, _MAX_LATEX_COLUMNS, strict=False)):
            rows = _build_rows(table.systems, batch)
            blocks.append(format_latex_table(rows, "The table above, continued." if index else caption))
    return "\n".join(blocks) + "\n"


def format_csv(table: ResultsTable, show_intervals: bool) -> str:
    """Return one row for each system. The value, the interval bounds and the p-value each have a column."""
    has_several_golds = len({column.gold for column in table.columns}) > 1
    numbers: dict[str, dict[str, float]] = defaultdict(dict)
    for column in table.columns:
        prefixes = [column.gold if has_several_golds else "", f"{column.by}={column.group}" if column.by else ""]
        heading = " ".join([*filter(None, prefixes), _format_title(column.metric)])
        for system, result in column.results.items():
            values = {heading: result.value}
            if result.deviation is not None:
                values[f"{heading} std"] = result.deviation
            if show_intervals and result.interval:
                values[f"{heading} low"], values[f"{heading} high"] = result.interval
            for name, value in values.items():
                numbers[name][system] = float(column.metric.unit.format_number(value))
            numbers[f"{heading} p"][system] = round(result.p_value, 4)
            if result.run_count > 1:
                numbers[f"{heading} runs"][system] = result.run_count
    for official in table.official_ranks:
        prefix = f"{official.gold} " if has_several_golds else ""
        numbers[f"{prefix}place in 2024 among {official.team_count} teams"].update(official.ranks)
    rows = [[system, *(column.get(system, "") for column in numbers.values())] for system in table.systems]
    return format_csv_table([["system", *numbers], *rows])


FORMATTERS: dict[str, Callable[[ResultsTable, bool], str]] = {
    "markdown": format_markdown,
    "latex": format_latex,
    "csv": format_csv,
}


def _build_rows(systems: Sequence[str], columns: Sequence[_FormattedColumn]) -> list[list[object]]:
    rows: list[list[object]] = [["System", *(column.heading for column in columns)]]
    for system in systems:
        if any(system in column.cells for column in columns):
            rows.append([system, *(column.cells.get(system, _NO_RESULT) for column in columns)])
    return rows


def _build_tables(table: ResultsTable, show_intervals: bool) -> list[_CaptionedTable]:
    slice_columns = defaultdict(list)
    for column in table.columns:
        if column.by:
            slice_columns[column.gold, column.by].append(column)
    slice_tables = (_build_slice_table(columns, show_intervals) for columns in slice_columns.values())
    return [_build_main_table(table, show_intervals), *slice_tables]


def _build_main_table(table: ResultsTable, show_intervals: bool) -> _CaptionedTable:
    main_columns = [column for column in table.columns if not column.by]
    row_counts = {column.gold: column.row_count for column in main_columns}
    formatted = []
    for gold in row_counts:
        columns = [
            (_format_title(column.metric), _format_cells(column, show_intervals))
            for column in main_columns
            if column.gold == gold
        ]
        columns += [_format_ranks(official) for official in table.official_ranks if official.gold == gold]
        for title, cells in columns:
            heading = TableCell(f"{gold}:", note=title) if len(row_counts) > 1 else TableCell(title)
            formatted.append(_FormattedColumn(heading, cells))
    golds = ", ".join(f"{gold} ({row_count:,} texts)" for gold, row_count in row_counts.items())
    sentences = [f"Results on {golds}.", *_build_legend(main_columns, show_intervals, "the number of systems")]
    if table.official_ranks:
        sentences.append("A place is the rank that the score would have had among the teams of SemEval-2024 Task 8.")
    return _CaptionedTable(" ".join(sentences), formatted)


def _build_slice_table(columns: list[ResultsColumn], show_intervals: bool) -> _CaptionedTable:
    first = columns[0]
    formatted = [
        _FormattedColumn(
            TableCell(column.group, note=f"(n = {column.row_count:,})"), _format_cells(column, show_intervals)
        )
        for column in columns
    ]
    sentences = [f"{_format_title(first.metric)} on {first.gold}, by {first.by}.", describe_slice_rule(first.metric)]
    sentences += _build_legend(columns, show_intervals, "the numbers of systems and slices")
    return _CaptionedTable(" ".join(filter(None, sentences)), formatted)


def _format_ranks(official: OfficialRanks) -> tuple[str, dict[str, TableCell]]:
    cells = {system: TableCell(str(rank)) for system, rank in official.ranks.items()}
    return f"Place in 2024 ({official.team_count} teams)", cells


def _format_cells(column: ResultsColumn, show_intervals: bool) -> dict[str, TableCell]:
    format_number = column.metric.unit.format_number
    return {
        system: TableCell(
            " ± ".join(format_number(number) for number in (result.value, result.deviation) if number is not None),
            bold=result.is_best and len(column.results) > 1,
            superscript=DAGGER if result.p_value < SIGNIFICANCE_LEVEL else "",
            note=f"({'–'.join(map(format_number, result.interval))})" if show_intervals and result.interval else "",
        )
        for system, result in column.results.items()
    }


def _build_legend(columns: Sequence[ResultsColumn], show_intervals: bool, corrected_for: str) -> list[str]:
    results = [item for column in columns for item in column.results.items()]
    has_intervals = show_intervals and any(result.interval for _, result in results)
    sentences = ["95% intervals are in parentheses."] if has_intervals else []
    run_counts = dict.fromkeys(f"{name}: {result.run_count}" for name, result in results if result.run_count > 1)
    if run_counts:
        sentences.append(f"A value with ± is the mean and standard deviation over runs ({', '.join(run_counts)}).")
    test = "paired test over the texts and Welch's t-test over the runs, both" if run_counts else "paired test"
    if any(len(column.results) > 1 for column in columns):
        sentences.append(
            f"The best in each column is bold, and {DAGGER} marks a system that is significantly worse than the best "
            f"({test} at the {SIGNIFICANCE_LEVEL:.0%} level, corrected for {corrected_for})."
        )
    return sentences


def _format_title(metric: Metric) -> str:
    title = metric.title if "@" in metric.title else metric.title[0].upper() + metric.title[1:]
    return f"{title} (%)" if metric.unit is MetricUnit.RATE else title
