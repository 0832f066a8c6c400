"""How a preset does on texts from other corpora, as a Markdown table.

DATA holds the directories practice/ and shifted/. For subtask A, the preset is trained on the practice set, and kept in
runs/. For B, it is also trained on six_authors.jsonl without each domain in turn, and scored on that domain.
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import click
import numpy as np

from baselines import Model, Row
from baselines.cli.options import parse_setting
from baselines.core.settings import Settings
from baselines.data.chunking import split_passages
from baselines.data.loading import read_rows
from baselines.data.splits import sample_stratified_rows
from baselines.model.training import build_model, load_or_fit_model
from scorer.display.tables import format_markdown_table
from scorer.scoring import compute_metrics
from scorer.tracks.definitions import TRACKS, Track

ENGLISH_SETS = ("recent_models", "newer_generators", "rewritten", "hot_sampling")
HEADER = ["Texts", "Rows", "Accuracy", "AUROC", "Humans labelled machine", "Verdict FPR", "Verdict TPR"]


def format_rate(flags: Sequence[bool]) -> str:
    return f"{100 * np.mean(flags):.1f}" if flags else ""


def evaluate_rows(title: str, model: Model, rows: Sequence[Row]) -> list[str]:
    """Return one table row. The verdict rates count the texts whose verdict is "machine"."""
    predictions = model.predict([row.text for row in rows])
    gold = [row.label for row in rows]
    scores = [prediction["score"] for prediction in predictions] if model.track.is_binary else None
    result = compute_metrics(model.track, gold, [prediction["label"] for prediction in predictions], scores)
    low, high = result.interval
    humans = [prediction for prediction, label in zip(predictions, gold, strict=True) if not label]
    machines = [prediction for prediction, label in zip(predictions, gold, strict=True) if label]
    return [
        title,
        f"{len(rows):,}",
        f"{100 * result.metrics['accuracy']:.1f} ({100 * low:.0f} to {100 * high:.0f})",
        f"{100 * result.metrics['auroc']:.1f}" if scores and humans and machines else "",
        format_rate([prediction["label"] > 0 for prediction in humans]),
        format_rate([prediction["verdict"] == "machine" for prediction in humans if scores]),
        format_rate([prediction["verdict"] == "machine" for prediction in machines if scores]),
    ]


def iter_subsets(name: str, rows: Sequence[Row]) -> Iterator[tuple[str, list[Row]]]:
    """Yield the subsets that are also reported separately."""
    if name in ("recent_models", "newer_generators"):
        for source in sorted({row.source or "" for row in rows}):
            yield f"{name}: {source}", [row for row in rows if row.source == source]
    if name == "hot_sampling":
        passage_rows = [Row(passage, 0) for row in rows if row.label == 0 for passage in split_passages(row.text)]
        yield f"{name}: passages of the students' essays", passage_rows


def evaluate_held_out_domains(preset: str, settings: Settings, rows: Sequence[Row]) -> Iterator[list[str]]:
    for source in sorted({row.source or "" for row in rows}):
        model = build_model(preset, TRACKS["b"], settings)
        model.fit([row for row in rows if row.source != source])
        yield evaluate_rows(f"six_authors: {source}", model, [row for row in rows if row.source == source])


def iter_table_rows(
    preset: str, track: Track, settings: Settings, data_directory: Path, sizes: Mapping[str, int]
) -> Iterator[list[str]]:
    def load_sample(name: str) -> list[Row]:
        path = track.find_data_file(data_directory / "practice", name) or data_directory / "shifted" / f"{name}.jsonl"
        rows = read_rows(path, track)
        return sample_stratified_rows(rows, sizes[name] or len(rows), seed=0)

    if "six_authors" in sizes:
        yield from evaluate_held_out_domains(preset, settings, load_sample("six_authors"))
    if names := [name for name in sizes if name != "six_authors"]:
        training = read_rows(track.find_data_file(data_directory / "practice", "train"), track)
        model, _ = load_or_fit_model(
            build_model(preset, track, settings), training, (), Path("runs", f"{preset}-{track.name}")
        )
        for name in names:
            rows = load_sample(name)
            yield evaluate_rows(name, model, rows)
            yield from (evaluate_rows(title, model, subset) for title, subset in iter_subsets(name, rows))


@click.command(help=__doc__)
@click.argument("preset")
@click.argument("data_directory", metavar="DATA", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("sets", nargs=-1, metavar="[SET[:ROWS]]...")
@click.option("--subtask", type=click.Choice(["a-mono", "a-multi", "b"]), default="a-mono", show_default=True)
@click.option("--set", "pairs", multiple=True, metavar="KEY=VALUE", help="Change a setting of the preset.")
def main(preset: str, data_directory: Path, sets: Sequence[str], subtask: str, pairs: Sequence[str]) -> None:
    defaults = {"a-mono": ENGLISH_SETS, "a-multi": ["dev"], "b": ["six_authors"]}
    set_specs = (argument.partition(":") for argument in sets or defaults[subtask])
    sizes = {name: int(rows or 0) for name, _, rows in set_specs}
    settings = dict(map(parse_setting, pairs))
    click.echo(
        format_markdown_table([HEADER, *iter_table_rows(preset, TRACKS[subtask], settings, data_directory, sizes)])
    )


if __name__ == "__main__":
    main()
