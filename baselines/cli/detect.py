"""The `baselines detect` command."""

import sys
from collections import Counter
from pathlib import Path

import click

from baselines.cli.options import model_loading_options
from scorer.cli.base import PATH, add_column_option, force_option, print_message
from scorer.display import terminal
from scorer.io.columns import ColumnMapping
lazy from baselines.commands.detect import check_detection_output, read_inputs, run_detection
lazy from baselines.detection.documents import DEFAULT_MODEL
lazy from baselines.model.persistence import load
lazy from baselines.runtime.distributed import is_main_process

_MAX_ROWS_WITH_OUTPUT_FILE = 200


@click.command()
@click.argument("paths", nargs=-1, metavar="[PATH...]")
@click.option("--text", "texts", multiple=True, help="A text to check. Repeatable.")
@click.option("--model", metavar="MODEL_DIR", help="A model for subtask A. [default: general-english]")
@click.option("--out", type=PATH, metavar="FILE", help="Also write a report (.html) or rows (.csv, .xlsx, .jsonl).")
@model_loading_options
@add_column_option
@force_option
def detect(
    paths: tuple[str, ...],
    texts: tuple[str, ...],
    model: str | None,
    out: Path | None,
    detector: tuple[str, ...],
    subtask: str | None,
    labels: str,
    columns: ColumnMapping,
    force: bool,
) -> None:
    """Check documents for machine-generated text.

    PATH is a .txt, .md, .docx or .pdf file, a directory of them, or a table with a text column. Without PATH and
    --text, standard input is read. Each document gets the verdict machine, human or unsure, and so does each of its
    passages. No verdict is proof of who wrote a text.
    """
    if not paths and not texts and sys.stdin.isatty():
        raise click.UsageError("give a PATH or --text, or pipe a text to standard input")
    if out:
        check_detection_output(out, [*paths, model], force=force)
    inputs = read_inputs(paths if paths or texts else ["-"], texts, columns, out)
    rows = run_detection(load(model or DEFAULT_MODEL, detector, subtask=subtask, labels=labels), inputs, out)
    if not is_main_process():
        return
    if not out or len(rows) <= _MAX_ROWS_WITH_OUTPUT_FILE:
        click.echo(terminal.format_table([("file", "verdict", "reason"), *rows], "lll"))
    counts = Counter(row.verdict for row in rows)
    totals = ", ".join(f"{counts[name]:,} {name}" for name in ("machine", "human", "unsure"))
    print_message(f"Verdicts: {totals}. No verdict is proof of who wrote a text.")
    print_message(f"Wrote {out}." if out else "To see each text with its passages shaded, add --out report.html.")


COMMANDS: list[click.Command] = [detect]
