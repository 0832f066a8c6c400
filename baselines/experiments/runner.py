"""Run a trial, and cache its predictions so that an interrupted experiment resumes."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import msgspec

from baselines.core.detector import Row
from baselines.core.settings import Settings
from baselines.experiments.protocols import Trial
from baselines.model.model import Model
from baselines.model.persistence import find_custom_detectors
from baselines.model.training import build_model, compute_run_id, use_checkpoint_directory
from baselines.runtime.distributed import is_main_process, is_true_on_all_processes, log_info
from scorer.errors import InputError, escape_unprintable
from scorer.io.atomic import write_file
from scorer.metrics.confusion import count_pairs, count_per_class
from scorer.scoring import compute_metrics
from scorer.tracks.definitions import Track

_CACHE_DIRECTORY = "cells"


@dataclass
class TrialResult:
    """One detector's metrics on one test set. `metrics` is empty if there were too few rows to train or test."""

    detector: str
    train: str
    test: str
    seed: int
    row_count: int
    metrics: dict[str, float]


class TrialPredictions(msgspec.Struct):
    """The predictions for the concatenated test sets of a trial. `scores` is empty unless the track is binary."""

    labels: list[int]
    scores: list[float]
    format: int = 2


def run_trial(name: str, track: Track, trial: Trial, settings: Settings, directory: Path) -> Iterator[TrialResult]:
    """Train the detector `name`, or read its predictions from the cache in `directory`, and score each test set."""
    model = build_model(name, track, settings)
    if not (any(trial.tests.values()) and can_train(track, trial.train)):
        predictions = TrialPredictions([], [])
    elif find_custom_detectors(model.detector):
        # User code can read any file, so no cache key can cover its inputs.
        predictions = _fit_and_predict(model, trial)
    else:
        predictions = _get_cached_predictions(model, trial, directory / _CACHE_DIRECTORY)
    all_labels, all_scores = iter(predictions.labels), iter(predictions.scores)
    for test_name, rows in trial.tests.items():
        labels, scores = list(islice(all_labels, len(rows))), list(islice(all_scores, len(rows)))
        metrics = _evaluate_predictions(track, rows, labels, scores) if labels else {}
        yield TrialResult(name, trial.name, test_name, model.detector.seed, len(rows), metrics)


def can_train(track: Track, rows: Sequence[Row]) -> bool:
    return bool(rows) if track.is_boundary else len({row.label for row in rows}) > 1


def _get_cached_predictions(model: Model, trial: Trial, cache_directory: Path) -> TrialPredictions:
    test_rows = [row for rows in trial.tests.values() for row in rows]
    path = cache_directory / f"{compute_run_id(model, trial.train, test_rows)}.json"
    cached = _read_predictions(path, model.track, len(test_rows))
    if is_true_on_all_processes(cached is not None) and cached:
        return cached
    with use_checkpoint_directory(model, path.with_suffix(".checkpoints") / "run"):
        predictions = _fit_and_predict(model, trial)
    if is_main_process():
        write_file(path, msgspec.json.encode(predictions))
    return predictions


def _fit_and_predict(model: Model, trial: Trial) -> TrialPredictions:
    log_info(f"{model.name}, seed {model.detector.seed}: training on {escape_unprintable(trial.name)}")
    try:
        model.fit(trial.train)
    except InputError as error:
        raise type(error)(t"training on {escape_unprintable(trial.name)}: {error}") from error
    rows = []
    for name, test_rows in trial.tests.items():
        predictor = replace(model, unmasks=False) if name in trial.unnormalized_tests else model
        # `Model.predict` would shrink the probabilities of out-of-distribution texts; an experiment needs raw scores.
        rows += [model.decode(scores) for scores in predictor.scores([row.text for row in test_rows])]
    return TrialPredictions([row["label"] for row in rows], [row["score"] for row in rows if "score" in row])


def _read_predictions(path: Path, track: Track, row_count: int) -> TrialPredictions | None:
    """Return the cached predictions, or None if `path` is absent or does not have `row_count` valid rows."""
    if not path.exists():
        return None
    with suppress(ValueError):
        cached = msgspec.json.decode(path.read_bytes(), type=TrialPredictions)
        is_complete = len(cached.labels) == row_count and len(cached.scores) == (row_count if track.is_binary else 0)
        if is_complete and all(track.parse_label(label) is not None for label in set(cached.labels)):
            return cached
    log_info(f"{path} is damaged, so its trial runs again.")
    return None


def _evaluate_predictions(
    track: Track, rows: Sequence[Row], labels: list[int], scores: list[float]
) -> dict[str, float]:
    gold = [row.label for row in rows]
    metrics = compute_metrics(track, gold, labels, scores or None).metrics
    if len(track.classes) > 2:
        class_counts = count_per_class(count_pairs(gold, labels))
        metrics |= {f"f1_{track.classes[label]}": counts.f1 for label, counts in class_counts.items() if counts.support}
    return metrics
