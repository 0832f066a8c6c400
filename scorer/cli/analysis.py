"""The `scorer compare`, `scorer table` and `scorer report` commands."""

from pathlib import Path

import click

import scorer
from scorer.cli.base import (
    PATH,
    add_columns_options,
    force_option,
    json_option,
    print_json,
    print_message,
    print_warnings,
    subtask_option,
)
from scorer.display import terminal
from scorer.errors import UsageError
from scorer.io.columns import ColumnMapping
from scorer.metrics.registry import METRICS
from scorer.tracks.discovery import discover_competition_tracks
lazy from scorer.analysis.error_analysis import ErrorAnalysis, make_export_output_kind, make_rereadable
lazy from scorer.analysis.results_table import build_results_table
lazy from scorer.checks.overwrite import check_output
lazy from scorer.display.report import REPORT_OUTPUT_KIND, render_report
lazy from scorer.display.results_table import FORMATTERS
lazy from scorer.display.templating import check_html_suffix
lazy from scorer.io.atomic import write_file
lazy from scorer.io.records import write_rows

_METRIC_HELP = f"One of {', '.join(METRICS)}; or your function, as module:function[:highest|:lowest][:scores]."
metric_option = click.option("--metric", metavar="NAME", help=f"{_METRIC_HELP} [default: the track's metric]")
seed_option = click.option(
    "--seed", type=click.IntRange(0), default=0, show_default=True, help="The seed of the significance test."
)
by_option = click.option(
    "--by", multiple=True, metavar="FIELD", help="Also score each value of a gold field. Repeatable."
)


@click.command()
@click.argument("pred_1")
@click.argument("pred_2")
@click.argument("gold")
@subtask_option
@metric_option
@seed_option
@add_columns_options
@json_option
def compare(
    pred_1: str,
    pred_2: str,
    gold: str,
    subtask: str | None,
    metric: str | None,
    seed: int,
    columns: ColumnMapping,
    as_json: bool,
) -> None:
    """Test whether two systems differ significantly.

    It prints both values, the first minus the second with a 95% interval, and the p-value of a paired test.
    """
    result = scorer.compare(pred_1, pred_2, gold, subtask, seed, metric=metric, columns=columns)
    print_warnings(result.warnings)
    if as_json:
        print_json(result)
    else:
        click.echo(terminal.format_comparison(result))


@click.command()
@click.argument("predictions", nargs=-1, required=True, metavar="PRED...")
@click.option("--gold", "golds", multiple=True, required=True, metavar="GOLD", help="A gold file. Repeatable.")
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["markdown", "latex", "csv"]),
    default="markdown",
    show_default=True,
    help="The output format. LaTeX needs the booktabs package.",
)
@by_option
@click.option(
    "--metric",
    "metrics",
    metavar="NAME",
    multiple=True,
    help=f"{_METRIC_HELP} Repeatable; slices use the first. [default: the track's metric]",
)
@click.option("--intervals/--no-intervals", default=True, help="Whether to show 95% intervals. [default: show them]")
@subtask_option
@seed_option
@add_columns_options
def table(
    predictions: tuple[str, ...],
    golds: tuple[str, ...],
    output_format: str,
    by: tuple[str, ...],
    metrics: tuple[str, ...],
    intervals: bool,
    subtask: str | None,
    seed: int,
    columns: ColumnMapping,
) -> None:
    """Print the results table of a paper.

    Each system gets a row, named after its file, or explicitly with NAME=PRED. Several files with one NAME, as in
    'ours=seed-*/pred.jsonl', give their mean and standard deviation. With several gold files, each prediction file is
    scored against the one that has its ids. The best value is bold, and a dagger marks those that are significantly
    worse.
    """
    results = build_results_table(
        predictions, golds, subtask, by, metrics, columns, seed, discover_competition_tracks(subtask)
    )
    print_warnings(results.warnings)
    # Writing bytes keeps a redirected table in UTF-8, with the right line ends, on Windows too.
    click.echo(FORMATTERS[output_format](results, intervals).encode(errors="backslashreplace"), nl=False)


@click.command()
@click.argument("pred")
@click.argument("gold")
@click.option("--out", type=PATH, default="report.html", show_default=True, help="The HTML file to write.")
@by_option
@click.option(
    "--errors",
    "errors_file",
    type=PATH,
    help="Also write every error, with its text, to this file: .csv, .xlsx, .parquet or .jsonl.",
)
@subtask_option
@metric_option
@add_columns_options
@force_option
def report(
    pred: str,
    gold: str,
    out: Path,
    by: tuple[str, ...],
    errors_file: Path | None,
    subtask: str | None,
    metric: str | None,
    columns: ColumnMapping,
    force: bool,
) -> None:
    """Write an HTML page of error analysis.

    It shows the metrics of each class, plots, the results by domain, generator and length, and the worst errors of
    each type. It is one file, which opens offline.
    """
    if pred == gold == "-":
        raise UsageError("only one file can come from standard input")
    check_html_suffix(out)
    check_output(out, REPORT_OUTPUT_KIND, inputs=[pred, gold], force=force)
    if errors_file:
        if errors_file.resolve() == out.resolve():
            raise UsageError(f"--out and --errors are both {out}; give them different files")
        check_output(errors_file, make_export_output_kind(by), inputs=[pred, gold], force=force)
    with make_rereadable(pred) as pred_file, make_rereadable(gold) as gold_file:
        analysis = ErrorAnalysis(
            pred_file, gold_file, subtask, by, metric, columns, discover_competition_tracks(subtask)
        )
        print_warnings(analysis.score.warnings)
        write_file(out, render_report(analysis))
        if errors_file:
            write_rows(errors_file, analysis.export_errors(), analysis.export_header)
    outputs = f"{out} and {errors_file}. They show" if errors_file else f"{out}. It shows"
    print_message(f"Wrote {outputs} gold labels, which must stay private during a competition.")


COMMANDS: list[click.Command] = [compare, table, report]
