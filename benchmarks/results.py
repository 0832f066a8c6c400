"""Train and score the presets in results.toml, and rewrite the table in docs/results.md.

Each row is stored in the work directory when it is finished, and the table holds the stored rows. Delete a row's file
to measure it again.
"""

import argparse
import os
import tempfile
import tomllib
from fnmatch import fnmatch
from pathlib import Path

import msgspec
from timing import get_cpu_seconds

import baselines
import scorer
from baselines.data.loading import read_rows
from scorer.display.tables import format_markdown_table
from scorer.io.atomic import write_file
from scorer.tracks.definitions import TRACKS, Track

PAGE = Path(__file__).parents[1] / "docs" / "results.md"
TABLE_START, TABLE_END = "<!-- table -->\n", "\n<!-- end -->"
HEADER = ["Track", "Role", "Preset", "Dev", "Test", "Training, CPU seconds", "Words per CPU second"]


class Measurement(msgspec.Struct):
    """`scores` holds, for each split, the track's metric and the bounds of its 95% interval."""

    scores: dict[str, tuple[float, float, float]]
    training_seconds: float
    words_per_second: float


def measure_preset(preset: str, track: Track, data_directory: Path, model_directory: Path) -> Measurement:
    """Train with an empty feature cache, and then predict the dev and test splits."""
    with tempfile.TemporaryDirectory() as cache_directory:
        os.environ["BASELINES_CACHE"] = cache_directory
        start_seconds = get_cpu_seconds()
        model = baselines.train(preset, track, track.find_data_file(data_directory, "train"), out=model_directory)
        training_seconds = get_cpu_seconds() - start_seconds
        scores, word_count, prediction_seconds = {}, 0, 0.0
        for split in ("dev", "test"):
            rows = read_rows(track.find_data_file(data_directory, split), track)
            start_seconds = get_cpu_seconds()
            predictions = model.predict([row.text for row in rows])
            prediction_seconds += get_cpu_seconds() - start_seconds
            word_count += sum(len(row.text.split()) for row in rows)
            labels = [prediction["label"] for prediction in predictions]
            result = scorer.score(labels, [row.label for row in rows], subtask=track.name)
            scores[split] = (result.metrics[track.metric], *result.interval)
    return Measurement(scores, training_seconds, word_count / prediction_seconds)


def format_cells(measurement: Measurement, track: Track) -> list[str]:
    scale = 1 if track.metric == "mae" else 100
    scores = [
        f"{scale * value:.1f} ({scale * low:.1f} to {scale * high:.1f})"
        for value, low, high in measurement.scores.values()
    ]
    return [*scores, f"{measurement.training_seconds:,.0f}", f"{float(f'{measurement.words_per_second:.2g}'):,.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a directory with each track's train, dev and test files")
    parser.add_argument("patterns", nargs="*", metavar="TRACK/PRESET", help="measure only these rows, as in '*/ngram'")
    parser.add_argument("--work-directory", type=Path, default=Path("runs/results"), help="for models and rows")
    arguments = parser.parse_args()
    table = [HEADER]
    for track_name, presets in tomllib.loads(Path(__file__).with_suffix(".toml").read_text()).items():
        track = TRACKS[track_name]
        for role, preset in presets.items():
            path = arguments.work_directory / f"{preset}-{track_name}.json"
            is_selected = any(fnmatch(f"{track_name}/{preset}", pattern) for pattern in arguments.patterns or ["*"])
            if is_selected and not path.exists():
                measurement = measure_preset(preset, track, arguments.data, path.with_suffix(""))
                write_file(path, msgspec.json.encode(measurement).decode())
            if path.exists():
                measurement = msgspec.json.decode(path.read_bytes(), type=Measurement)
                table.append([track_name, role, preset, *format_cells(measurement, track)])
    print(markdown := format_markdown_table(table))
    before, _, rest = PAGE.read_text().partition(TABLE_START)
    write_file(PAGE, before + TABLE_START + markdown + rest[rest.index(TABLE_END) :])


if __name__ == "__main__":
    main()
