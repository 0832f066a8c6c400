"""The `baselines experiment` and `baselines explain` commands."""

from pathlib import Path

import click

from baselines.cli.options import enable_user_imports, model_loading_options, settings_options, subtask_option
from baselines.core.settings import Settings
from scorer.checks.overwrite import check_output, make_marked_file_kind
from scorer.cli.base import (
    PATH,
    add_column_option,
    add_columns_options,
    force_option,
    json_option,
    print_json,
    print_message,
)
from scorer.errors import InputError, format_value
from scorer.io.atomic import write_file
from scorer.io.columns import ColumnMapping
from scorer.tracks.discovery import discover_track
lazy from baselines.data.loading import read_texts
lazy from baselines.experiments.experiment import ExperimentConfig, run_experiment
lazy from baselines.experiments.results import RESULT_FILES, check_results_directory, write_results
lazy from baselines.explanations import render
lazy from baselines.explanations.explanation import explain_prediction
lazy from baselines.model.persistence import load
lazy from baselines.runtime.distributed import is_main_process
lazy from scorer.display.templating import check_html_suffix

DEFAULT_SAMPLE_COUNT = 100


def _parse_filters(context: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> list[tuple[str, str]]:
    filters = []
    for pair in pairs:
        field, separator, value = pair.partition("=")
        if not separator:
            raise click.BadParameter(f"expected FIELD=VALUE, such as source=arxiv, got {pair!r}")
        filters.append((field, value))
    return filters


@click.command()
@click.argument("protocol", type=click.Choice(["matrix", "leave-out", "length", "robustness"]))
@click.argument("names", nargs=-1, required=True, metavar="NAME...")
@subtask_option
@click.option("--data", type=PATH, multiple=True, required=True, metavar="FILE", help="Labelled rows. Repeatable.")
@click.option("--by", multiple=True, metavar="FIELD", help="The field to group by. A matrix can take two.")
@click.option(
    "--where", multiple=True, metavar="FIELD=VALUE", callback=_parse_filters, help="Use only this group. Repeatable."
)
@click.option(
    "--seeds", type=click.IntRange(1), default=1, show_default=True, help="The number of seeds, starting at --seed."
)
@click.option("--from-generators", is_flag=True, help="Read subtask B's labels as human or machine.")
@add_columns_options
@click.option("--out", type=PATH, required=True, metavar="DIR", help="The directory for the tables and the figure.")
@force_option
@settings_options
def experiment(
    protocol: str,
    names: tuple[str, ...],
    subtask: str,
    data: tuple[Path, ...],
    by: tuple[str, ...],
    where: list[tuple[str, str]],
    seeds: int,
    from_generators: bool,
    columns: ColumnMapping,
    out: Path,
    force: bool,
    settings: Settings,
) -> None:
    """Measure how detectors generalize and resist attacks.

    The protocols are those of M4, M4GT-Bench and RAID. Each NAME is a preset, or a custom model as module:name.

    \b
    matrix      train on each group and test on each
    leave-out   test on each group after training on the others
    length      train and test on the first 1,000, 500, 250 and 125 characters
    robustness  test on texts under each of seven attacks
    """
    enable_user_imports(click.get_current_context(), names)
    track = discover_track(subtask)
    config = ExperimentConfig(protocol, names, track, data, columns, by, where, from_generators, seeds, settings)
    check_results_directory(config, out, force=force)
    results = run_experiment(config, out)
    if is_main_process():
        click.echo(write_results(results, config, out))
        print_message(f"Wrote {', '.join(RESULT_FILES)} to {out}.")


@click.command()
@click.argument("model_dir")
@click.argument("file", required=False)
@click.option("--text", help="The text itself, instead of FILE.")
@click.option("--id", "row_id", metavar="ID", help="The row to explain, if FILE has several.")
@add_column_option
@click.option(
    "--samples",
    type=click.IntRange(10, 100_000),
    help=f"The limit on evaluated sentences, words and marks, one prediction each. [default: {DEFAULT_SAMPLE_COUNT}]",
)
@click.option(
    "--seed",
    type=click.IntRange(0),
    default=0,
    show_default=True,
    help="Selects the random parts that the strongest are compared with. The weights do not depend on it.",
)
@click.option("--out", type=PATH, metavar="PAGE", help="Also write an HTML page.")
@force_option
@json_option
@model_loading_options
def explain(
    model_dir: str,
    file: str | None,
    text: str | None,
    row_id: str | None,
    columns: ColumnMapping,
    samples: int | None,
    seed: int,
    out: Path | None,
    force: bool,
    as_json: bool,
    detector: tuple[str, ...],
    subtask: str | None,
    labels: str,
) -> None:
    """Show which parts of a text affected a prediction.

    MODEL_DIR is a saved model, or the directory or hub id of a fine-tuned transformers model. For subtask C, the
    command shows the predicted boundary, with the detector's word scores and interval if it has them.
    """
    if (file is None) == (text is None):
        raise click.UsageError("give either FILE or --text")
    if out:
        check_html_suffix(out)
        check_output(out, make_marked_file_kind(render.OUTPUT_KIND), inputs=[file, model_dir], force=force)
    text = _read_one_text(file, row_id, columns) if file else text or ""
    model = load(model_dir, detector, subtask=subtask, labels=labels)
    if model.detector.hosted and not samples:
        raise click.UsageError(f"each sample is a request to {model.name}, which may be billed; pass --samples")
    explanation = explain_prediction(model, text, samples or DEFAULT_SAMPLE_COUNT, seed)
    if out:
        write_file(out, render.render_html(explanation))
    if as_json:
        print_json(explanation)
    else:
        click.echo(render.render_text(explanation))


def _read_one_text(file: str, row_id: str | None, columns: ColumnMapping) -> str:
    batch = read_texts([file], columns=columns)
    if reason := batch.errors.get(row_id or batch.ids[0]):
        raise InputError(f"cannot read {row_id or batch.ids[0]}: {reason}")
    texts = [text for text_id, text in zip(batch.ids, batch.texts, strict=True) if row_id in (None, str(text_id))]
    if len(texts) != 1:
        problem = f"has {len(texts):,} texts" if row_id is None else f"has no id {format_value(row_id)}"
        raise InputError(f"{file} {problem}; select one with --id, such as {format_value(batch.ids[0])}")
    return texts[0]


COMMANDS: list[click.Command] = [experiment, explain]
