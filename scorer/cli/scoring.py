"""The `score` and `validate` commands."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

import click

import scorer
from scorer.checks.inputs import load_aligned_inputs
from scorer.cli.analysis import by_option, metric_option
from scorer.cli.base import (
    add_columns_options,
    json_option,
    print_json,
    print_message,
    print_validation_results,
    print_warnings,
    subtask_option,
)
from scorer.display import terminal
from scorer.io.columns import ColumnMapping
from scorer.scoring import score_aligned_inputs
from scorer.tracks.discovery import discover_competition_tracks


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Columns hold no reference cycles, and traversing them takes a tenth of the time at a million rows."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@click.command()
@click.argument("files", nargs=-1, metavar="PRED GOLD")
@subtask_option
@metric_option
@by_option
@add_columns_options
@json_option
@click.option(
    "--pred_file_path",
    "--prediction_file_path",
    "-p",
    metavar="PRED",
    help="The official scorer's flag; prints its line.",
)
@click.option("--gold_file_path", "-g", metavar="GOLD", help="The official scorer's flag; prints its line.")
@_pause_garbage_collection()
def score(
    files: tuple[str, ...],
    subtask: str | None,
    metric: str | None,
    by: tuple[str, ...],
    columns: ColumnMapping,
    as_json: bool,
    pred_file_path: str | None,
    gold_file_path: str | None,
) -> None:
    """Score predictions against gold labels.

    Files are JSON Lines, CSV, TSV, Excel, Parquet or JSON, under any name, and may be gzipped or zipped.
    The name - is standard input.
    """
    paths = [path for path in (pred_file_path, *files, gold_file_path) if path]
    if len(paths) != 2:
        raise click.UsageError("give two files: PRED GOLD")
    has_official_flags = bool(pred_file_path or gold_file_path)
    inputs = load_aligned_inputs(
        paths[:1],
        paths[1],
        subtask,
        by,
        declared=discover_competition_tracks(subtask),
        columns=columns,
        check_order=not has_official_flags,
        allow_scores_only=True,
    )
    result = score_aligned_inputs(inputs, by, metric)
    print_warnings(result.warnings)
    if as_json:
        print_json(result)
    else:
        click.echo(terminal.format_official_line(result) if has_official_flags else terminal.format_score(result))


@click.command()
@click.argument("paths", nargs=-1, metavar="PATH...")
@subtask_option
@click.option("--against", metavar="FILE", help="A test file, with or without labels, whose ids must be covered.")
@click.option(
    "--pred_files_path",
    "--pred_file_path",
    "--prediction_file_path",
    "-p",
    "official_paths",
    multiple=True,
    help="The official format checker's flag for PATH.",
)
@add_columns_options
def validate(
    paths: tuple[str, ...],
    subtask: str | None,
    against: str | None,
    official_paths: tuple[str, ...],
    columns: ColumnMapping,
) -> None:
    """Check prediction files without gold labels.

    Each PATH is a file, a zip or a directory. Every file is reported as valid, invalid or skipped. In a competition's
    submissions directory, the competition's rules apply.
    """
    if not paths and not official_paths:
        raise click.UsageError("give at least one PATH")
    result = scorer.validate(*official_paths, *paths, subtask=subtask, against=against, columns=columns)
    for note in result.skipped:
        print_message(f"Skipped {note}")
    print_validation_results(result.verdicts)


COMMANDS: list[click.Command] = [score, validate]
