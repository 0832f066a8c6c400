"""The scoring program that runs on Codabench, with no library but msgspec."""

import json
import sys
from pathlib import Path

import msgspec

from scorer.checks.inputs import select_source
from scorer.checks.schema import check_predictions, check_reference, read_new_predictions
from scorer.errors import InputError
from scorer.io.records import read_table
from scorer.io.sources import get_single_source, may_hold_predictions
from scorer.scoring import compute_metrics
from scorer.tracks.definitions import Track

_PLACEHOLDER_ERROR = 10**6


def get_metric_columns(track: Track) -> list[str]:
    """Return the metrics on Codabench's leaderboard. The first is the ranking metric."""
    extra_metrics = [] if track.is_boundary or track.needs_scores else ["accuracy", "macro_f1"]
    return list(dict.fromkeys([track.metric, *extra_metrics]))


def score_upload(app: Path) -> None:
    """Score the upload in Codabench's directory `app`, and write scores.json there."""
    reference, upload = app / "input" / "ref", app / "input" / "res"
    track = msgspec.json.decode((reference / "track.json").read_bytes(), type=Track)
    gold = check_reference(read_table(get_single_source(reference / "gold.jsonl"), ["id"], ["label"]), "gold")
    files = [path for path in sorted(upload.rglob("*")) if path.is_file() and may_hold_predictions(path.as_posix())]
    table = read_new_predictions(select_source([get_single_source(path) for path in files], track))
    predictions = check_predictions(table, track, gold)

    if rows := [row for row, label in enumerate(gold.table["label"]) if label is not None]:
        labels = predictions.labels and [predictions.labels[row] for row in rows]
        scores = predictions.scores and [predictions.scores[row] for row in rows]
        metrics = compute_metrics(track, [gold.table["label"][row] for row in rows], labels, scores).metrics
    else:
        # Codabench always shows teams their own scores, so a phase without feedback has no labels until the reveal.
        print(
            "The submission is valid. It is scored after the phase closes, and until then its score is a placeholder."
        )
        metrics = dict.fromkeys(get_metric_columns(track), 0 if track.higher_is_better else _PLACEHOLDER_ERROR)
    (app / "output" / "scores.json").write_text(json.dumps(metrics))


if __name__ == "__main__":
    try:
        score_upload(Path.cwd().parent)  # Codabench starts the program in /app/program.
    except InputError as error:
        sys.exit(f"Error: {error}")
