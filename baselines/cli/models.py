"""Commands that list, train, run and combine detectors."""

import json
import sys
import textwrap
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import asdict
from functools import partial
from pathlib import Path

import click

from baselines.cli.options import (
    add_layout_options,
    model_loading_options,
    name_argument,
    report_to_option,
    seeds_option,
    settings_options,
)
from baselines.commands.output_layouts import OutputLayout, list_label_fields
from scorer.cli.base import (
    PATH,
    add_column_option,
    add_columns_options,
    force_option,
    json_option,
    print_json,
    print_warnings,
    subtask_option,
)
from scorer.display import terminal
from scorer.io.columns import ColumnMapping
from scorer.tracks.discovery import discover_competition_tracks, discover_track
lazy from baselines.commands.destinations import DirectoryDestination, ServerDestination
lazy from baselines.commands.ensemble import combine_files, compute_dev_weights, resolve_files_track
lazy from baselines.commands.predict import check_predictions_output, predict_to_output, write_prediction_rows
lazy from baselines.commands.run import resolve_data_track, run_baseline
lazy from baselines.commands.seeds import train_seeds
lazy from baselines.data.loading import stream_texts
lazy from baselines.model import training
lazy from baselines.model.persistence import load
lazy from baselines.model.presets import Preset, SettingInfo, describe_settings, get_preset, load_presets
lazy from baselines.runtime.distributed import is_main_process, log_info
lazy from scorer.cli.remote import print_submit_response
lazy from scorer.server.client import Client
lazy from scorer.server.schemas import SubmitResponse

_LINE_WIDTH = 100
_MAX_WEIGHT = 1e9

out_option = click.option(
    "--out",
    type=PATH,
    metavar="PRED",
    help="A file: JSON Lines, or by its suffix .json, .csv, .tsv, .xlsx or .parquet. [default: standard output]",
)


@click.command("list")
@click.argument("name", required=False)
@json_option
def list_presets(name: str | None, as_json: bool) -> None:
    """List the presets, or describe all the settings of one."""
    if not name:
        print_json(load_presets()) if as_json else click.echo(_format_presets(list(load_presets().values())))
        return
    preset = get_preset(name)
    if as_json:
        print_json({name: asdict(preset) | {"all_settings": describe_settings(name)}})
        return
    click.echo(_format_presets([preset]))
    for setting in describe_settings(name):
        click.echo("\n" + _format_setting(setting))


def _format_presets(presets: Sequence[Preset]) -> str:
    rows = [["preset", "for", "what", "source", "published, on the official data"]]
    for preset in presets:
        published = "; ".join(f"{track} {score}" for track, score in preset.published.items())
        rows.append([preset.name, preset.subtasks, preset.about, preset.source, published])
    return terminal.format_table(rows, "lllll")


def _format_setting(setting: SettingInfo) -> str:
    values = {track: json.dumps(value) for track, value in setting.values.items()}
    distinct = set(values.values())
    formatted_value = (
        distinct.pop() if len(distinct) == 1 else "; ".join(f"{value} on {track}" for track, value in values.items())
    )
    lines = textwrap.wrap(setting.description, _LINE_WIDTH, initial_indent="    ", subsequent_indent="    ")
    return "\n".join([f"{setting.name} = {formatted_value}  ({setting.type})", *lines])


@click.command()
@name_argument
@subtask_option
@click.option(
    "--train", "rows", type=PATH, multiple=True, metavar="FILE", help="Rows with a text and a label. Repeatable."
)
@click.option(
    "--dev",
    type=PATH,
    multiple=True,
    metavar="FILE",
    help="Rows that select the epoch or the weights. Repeatable. [default: part of --train]",
)
@click.option("--out", type=PATH, required=True, metavar="MODEL_DIR", help="The directory to save the model in.")
@seeds_option
@report_to_option
@settings_options
@add_columns_options
@force_option
def train(
    name: str,
    subtask: str | None,
    rows: tuple[Path, ...],
    dev: tuple[Path, ...],
    out: Path,
    seed_count: int | None,
    report_to: tuple[str, ...],
    settings: dict[str, object],
    columns: ColumnMapping,
    force: bool,
) -> None:
    """Train a detector and save it.

    NAME is a preset, or the module:name of your own scikit-learn pipeline, function or Detector class. A zero-shot
    preset needs no --train. If the command is killed, run it again to resume.
    """
    track = discover_track(subtask, map(str, rows))
    if not seed_count:
        training.train(name, track, rows, dev, out, settings, columns=columns, report_to=report_to, force=force)
        log_info(f"Saved {out}.")
        return
    scores = train_seeds(
        name, track, rows, dev, out, settings, seed_count, columns=columns, report_to=report_to, force=force
    )
    if scores and is_main_process():
        click.echo(str(scores))


@click.command()
@click.argument("model", metavar="MODEL_DIR")
@click.argument("texts", nargs=-1, required=True)
@out_option
@add_layout_options
@model_loading_options
@add_column_option
@force_option
def predict(
    model: str,
    texts: tuple[str, ...],
    out: Path | None,
    layout: OutputLayout | None,
    detector: tuple[str, ...],
    subtask: str | None,
    labels: str,
    columns: ColumnMapping,
    force: bool,
) -> None:
    """Predict with a saved model or a transformers model.

    MODEL_DIR is what `train` saved, or the directory or hub id of a fine-tuned transformers classifier or tagger.
    TEXTS is a file of rows that have a text, or .txt, .md, .docx and .pdf files and directories of them.
    """
    check_predictions_output(out, [*texts, model], force=force, layout=layout)
    batches = stream_texts(texts, columns=columns)
    predict_to_output(load(model, detector, subtask=subtask, labels=labels), batches, out, layout)


@click.command("run")
@name_argument
@subtask_option
@click.option(
    "--data", type=PATH, required=True, metavar="DIR", help="Files named train, dev and test, or the official files."
)
@click.option("--split", type=click.Choice(["dev", "test"]), default="dev", show_default=True, help="What to predict.")
@click.option("--team", help="The submitting team. [default: baselines, or on a server the token's team]")
@click.option("--submissions", type=PATH, metavar="DIR", help="Where to store the submission. [default: submissions]")
@click.option("--server", metavar="URL", help="Or upload it to this competition, with the token in SCORER_TOKEN.")
@click.option("--adapt", is_flag=True, help="Subtask B: also train on the split's texts, with pseudo-labels.")
@json_option
@seeds_option
@report_to_option
@settings_options
@add_columns_options
@force_option
def run_preset(
    name: str,
    subtask: str | None,
    data: Path,
    split: str,
    team: str | None,
    submissions: Path | None,
    server: str | None,
    adapt: bool,
    as_json: bool,
    seed_count: int | None,
    report_to: tuple[str, ...],
    settings: dict[str, object],
    columns: ColumnMapping,
    force: bool,
) -> None:
    """Train, predict, submit, and print the score.

    The model is kept in runs/, and reused by a run with the same settings and training file. With --seeds, the
    mean of the seeds' predictions is submitted.
    """
    if server and submissions:
        raise click.UsageError("give either --server or --submissions, not both")
    destination: DirectoryDestination | ServerDestination
    if server:
        client = Client(server)
        print_warnings(client.warnings)
        destination = ServerDestination(client, team, partial(_print_response, as_json=as_json))
    else:
        destination = DirectoryDestination(submissions or Path("submissions"), team or "baselines")
    result = run_baseline(
        name,
        resolve_data_track(subtask, data, discover_competition_tracks(subtask)),
        data,
        split,
        settings,
        destination,
        columns,
        seed_count=seed_count,
        report_to=report_to,
        adapt=adapt,
        force=force,
    )
    if result and as_json:
        print_json(asdict(result.score) | {"seeds": result.seed_scores} if result.seed_scores else result.score)
    elif result:
        click.echo(terminal.format_score(result.score) + (f"\n\n{result.seed_scores}" if result.seed_scores else ""))


def _print_response(response: SubmitResponse, *, as_json: bool) -> None:
    with redirect_stdout(sys.stderr if as_json else sys.stdout):  # With --json, standard output is only the score.
        print_submit_response(response)


@click.command()
@click.argument("predictions", nargs=-1, required=True, metavar="PRED...")
@subtask_option
@click.option(
    "--method",
    type=click.Choice(["vote", "mean"]),
    default="vote",
    show_default=True,
    help="Count the labels, or average the probabilities.",
)
@click.option("--dev", multiple=True, metavar="PRED", help="Each system's dev predictions, in the same order.")
@click.option("--gold", metavar="FILE", help="The dev labels. With --dev, systems are weighted by their score.")
@click.option("--weight", multiple=True, type=click.FloatRange(0, _MAX_WEIGHT, min_open=True), help="Or each weight.")
@out_option
@add_layout_options
@add_columns_options
@force_option
def ensemble(
    predictions: tuple[str, ...],
    subtask: str | None,
    method: str,
    dev: tuple[str, ...],
    gold: str | None,
    weight: tuple[float, ...],
    out: Path | None,
    layout: OutputLayout | None,
    columns: ColumnMapping,
    force: bool,
) -> None:
    """Combine prediction files by vote or by mean probability.

    For boundaries, the vote is the weighted median and the mean is the weighted mean.
    """
    if bool(dev) != bool(gold):
        raise click.UsageError("--dev and --gold go together")
    if dev and weight:
        raise click.UsageError("give either --dev or --weight, not both")
    if len(dev or weight) not in (0, len(predictions)):
        raise click.UsageError(f"give one {'--dev' if dev else '--weight'} for each file")
    check_predictions_output(out, [*predictions, *dev, gold], force=force, layout=layout)
    track = resolve_files_track(predictions, subtask, gold, columns, discover_competition_tracks(subtask))
    if layout:
        layout.check_fields(track, list_label_fields(track))
    weights = compute_dev_weights(track, dev, gold, columns) if gold else weight or [1.0] * len(predictions)
    for path, dev_path, dev_weight in zip(predictions, dev, weights, strict=True) if dev else ():
        log_info(f"{path} has the weight {dev_weight:.3g}, from {dev_path}.")
    write_prediction_rows(combine_files(predictions, track, weights, method, columns), out, layout)


COMMANDS: list[click.Command] = [list_presets, train, predict, run_preset, ensemble]
