"""`baselines ensemble`: combine the prediction files of any systems."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeGuard

import numpy as np

from baselines.core.decoding import Prediction, build_prediction
from baselines.core.detector import FloatArray
from baselines.ensembles.voting import combine_boundaries, compute_member_weight, compute_weighted_mean, encode_one_hot
from scorer.checks.inputs import load_aligned_inputs, select_source
from scorer.checks.schema import check_predictions, check_reference, read_predictions
from scorer.errors import InputError, Parameter, format_value
from scorer.io.columns import ColumnMapping
from scorer.io.records import read_table
from scorer.io.sources import list_sources
from scorer.io.table import Table, check_named_columns
from scorer.metrics.score_direction import ScoreDirection, infer_score_direction
from scorer.scoring import compute_metrics
from scorer.tracks.definitions import Track
from scorer.tracks.resolution import DeclaredTracks, resolve_track

_SUM_TOLERANCE = 0.02  # Rounded probabilities do not sum to exactly 1.
_VOTE = Parameter("method", "vote")


def resolve_files_track(
    paths: Sequence[str], subtask: str | None, gold: str | None, columns: ColumnMapping, declared: DeclaredTracks
) -> Track:
    if not gold:
        return resolve_track(subtask, paths, None, declared).track
    return resolve_track(subtask, [*paths, gold], read_table(gold, ["label"], columns=columns), declared).track


def compute_dev_weights(track: Track, dev_predictions: Sequence[str], gold: str, columns: ColumnMapping) -> list[float]:
    inputs = load_aligned_inputs(dev_predictions, gold, track, columns=columns)
    gold_labels = inputs.gold.table["label"]
    system_metrics = [
        compute_metrics(track, gold_labels, system.labels, system.scores).metrics for system in inputs.predictions
    ]
    if any(track.metric not in metrics for metrics in system_metrics):
        raise InputError(f"cannot weight the files: {track.metric} is undefined on {gold}")
    return [compute_member_weight(track, metrics[track.metric]) for metrics in system_metrics]


def combine_files(
    paths: Sequence[str], track: Track, weights: Sequence[float], method: str, columns: ColumnMapping
) -> Iterator[Prediction]:
    """Return the combined rows in the first file's order. Raises `InputError` first, if a file is invalid."""
    tables = [
        read_predictions(select_source(list_sources(path), track), columns, extra_fields=["probs"]) for path in paths
    ]
    check_named_columns(columns, tables, ["id", "prediction", "score", "probs"])
    ids = list(tables[0]["id"])  # Copied first, since validation converts their types.
    _align_tables(tables, track, require_labels=method == "vote")
    rows: Iterable[Prediction]
    if track.is_boundary:
        boundaries = combine_boundaries(np.array([table["label"] for table in tables], np.int64), weights, method)
        rows = (Prediction(label=boundary) for boundary in boundaries.tolist())
    else:
        member_scores = [
            _read_votes(table, track) if method == "vote" else _read_probabilities(table, track) for table in tables
        ]
        rows = (build_prediction(track, row) for row in compute_weighted_mean(np.array(member_scores), weights))
    return (Prediction(id=row_id) | row for row_id, row in zip(ids, rows, strict=True))


def _align_tables(tables: Sequence[Table], track: Track, *, require_labels: bool) -> None:
    """Validate each table, and sort its rows into the first table's order."""
    for table in tables:
        # One number in "probs" is the probability of the machine class, as a score is.
        if track.is_binary and not any(isinstance(value, list | None) for value in table["probs"]):
            table.columns["score"] = table["probs"]
    check_predictions(tables[0], track, allow_scores_only=not require_labels)
    reference = check_reference(tables[0], "first")
    for table in tables[1:]:
        check_predictions(table, track, reference, allow_scores_only=not require_labels)


def _read_votes(table: Table, track: Track) -> FloatArray:
    if None in table["label"]:
        raise InputError(t"{table.name} has scores but no labels to vote with; use {Parameter('method', 'mean')}")
    return encode_one_hot(np.array(table["label"]), len(track.classes))


def _read_probabilities(table: Table, track: Track) -> FloatArray:
    rows = []
    for index, (probs, score) in enumerate(zip(table["probs"], table["score"], strict=True)):
        row = _parse_probabilities(probs, score, track)
        if row is None:
            actual = "nothing" if probs is None and score is None else format_value(score if probs is None else probs)
            raise InputError(
                t'{table.name} needs probabilities in "probs" or "score" to be averaged, but id '
                t"{format_value(table['id'][index])} has {actual}; use {_VOTE}"
            )
        rows.append(row)
    if track.is_binary and None not in table["label"]:
        direction = infer_score_direction(table["label"], [machine for _, machine in rows])
        if direction is not ScoreDirection.MACHINE:
            raise InputError(t"{table.name} cannot be averaged: {direction.value}. Or use {_VOTE}.")
    return np.array(rows, float)


def _parse_probabilities(probs: object, score: object, track: Track) -> list[float] | None:
    """Return the probability of each class, or None if the row has no valid probabilities."""
    values = probs if isinstance(probs, list) else [score]
    probabilities = [value for value in values if _is_number(value) and 0 <= value <= 1]
    if len(probabilities) < len(values):
        return None
    if track.is_binary and len(probabilities) == 1:
        return [1 - probabilities[0], probabilities[0]]
    return (
        probabilities
        if len(probabilities) == len(track.classes) and abs(sum(probabilities) - 1) <= _SUM_TOLERANCE
        else None
    )


def _is_number(value: object) -> TypeGuard[float]:
    return type(value) in (int, float)
