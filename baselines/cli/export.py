"""The command that exports a model for transformers."""

from pathlib import Path

import click

from scorer.cli.base import PATH, add_columns_options, force_option, print_message
from scorer.io.columns import ColumnMapping
lazy from baselines.commands.export import export_model


@click.command("export")
@click.argument("model_dir", type=PATH)
@click.option("--out", type=PATH, required=True, metavar="DIR", help="The directory to write.")
@click.option(
    "--test", type=PATH, multiple=True, metavar="FILE", help="Labelled rows to score for the card. Repeatable."
)
@add_columns_options
@force_option
def export(model_dir: Path, out: Path, test: tuple[Path, ...], columns: ColumnMapping, force: bool) -> None:
    """Export a fine-tuned model for transformers.

    The directory loads in `transformers.pipeline` with the same probabilities. It has the label names, the trained
    max_length, any LoRA weights merged, and a model card with the settings and scores.
    """
    export_model(model_dir, out, test, columns=columns, force=force)
    print_message(f"Exported {out}.")


COMMANDS: list[click.Command] = [export]
