"""The command that fits a model's threshold on a user's own texts."""

from pathlib import Path

import click

from baselines.cli.options import model_loading_options
from scorer.cli.base import PATH, add_column_option, force_option
from scorer.io.columns import ColumnMapping
lazy from baselines.data.loading import read_texts
lazy from baselines.model import persistence
lazy from baselines.runtime.distributed import is_main_process, log_info
lazy from baselines.verdicts.summary import format_guarantee


@click.command()
@click.argument("model_dir")
@click.option(
    "--human",
    multiple=True,
    required=True,
    metavar="TEXTS",
    help="Human-written texts, in any form that `predict` reads. Of a labelled file, the human rows are used.",
)
@click.option("--out", type=PATH, required=True, metavar="MODEL_DIR", help="Where to save. It may be MODEL_DIR itself.")
@model_loading_options
@add_column_option
@force_option
def calibrate(
    model_dir: str,
    human: tuple[str, ...],
    out: Path,
    detector: tuple[str, ...],
    subtask: str | None,
    labels: str,
    columns: ColumnMapping,
    force: bool,
) -> None:
    """Fit the verdict threshold on your own human texts.

    The texts should be like those that you will classify. Those that the model was trained on are left out. With
    99 or more, a new human text of the same kind gets the verdict "machine" with a probability of at most 1%. The
    command prints the guarantee for the number that you give. The model's labels do not change.
    """
    persistence.check_model_output(out, inputs=human, force=force)
    model = persistence.load(model_dir, detector, subtask=subtask, labels=labels)
    batch = read_texts(human, columns=columns, require_ids=False)
    calibration = model.calibrate(batch)
    if is_main_process():
        persistence.save(model, out, force=force)
        click.echo(format_guarantee(calibration.buckets))
    log_info(f"Saved {out}.")


COMMANDS: list[click.Command] = [calibrate]
