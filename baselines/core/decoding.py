"""Convert a detector's scores to labels and prediction rows."""

from collections.abc import Sequence
from typing import Literal, TypedDict

import numpy as np

from baselines.core.detector import FloatArray, IntArray
from scorer.scoring import compute_metrics
from scorer.tracks.definitions import Track

_MIN_PROBABILITY = 1e-9
_MIN_POSITIVE_FLOAT = 1e-300


class Prediction(TypedDict, total=False):
    """One row of a prediction file. Which fields it has depends on the track and the detector."""

    id: str | int
    label: int
    score: float  # Subtask A: the probability that a machine wrote the text.
    probs: list[float]  # Subtasks A and B: the probability of each class.
    interval: list[int]  # Subtask C: the words between which the boundary lies, with a probability of 90%.
    verdict: Literal["machine", "human", "unsure"]
    reason: str
    disguised: int  # The number of invisible characters and homoglyphs that were normalized, if any.


def aggregate_word_scores(scores: FloatArray, word_indices: Sequence[int] | IntArray, word_count: int) -> FloatArray:
    """Return a score for each word, from the `scores` of pieces (tokens or cleaned words) at `word_indices`.

    A word gets the maximum score of its pieces. A word with no piece repeats the previous word's score.
    """
    if not len(word_indices):
        return np.ones(word_count)
    word_scores = np.full(word_count, -1.0)
    np.maximum.at(word_scores, word_indices, scores)
    word_scores = np.append(0.0, word_scores)  # A human score precedes the first word.
    scored_indices = np.where(word_scores >= 0, np.arange(word_count + 1), 0)
    last_scored_indices = np.maximum.accumulate(scored_indices)
    return word_scores[last_scored_indices[1:]]


def build_step_scores(boundary: float, word_count: int) -> FloatArray:
    """Return word scores that are 0 before `boundary` and 1 from it on."""
    return (np.arange(word_count) >= np.clip(round(boundary), 0, word_count)).astype(float)


def compute_log_odds(probabilities: FloatArray) -> FloatArray:
    probabilities = np.clip(probabilities, _MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
    return np.log(probabilities / (1 - probabilities))


def compute_machine_log_odds(probabilities: FloatArray) -> FloatArray:
    """Return the log odds of one or more (human, machine) pairs. Using both keeps precision near 0 and 1."""
    logs = np.log(np.maximum(probabilities, _MIN_POSITIVE_FLOAT, dtype=float))
    return logs[..., 1] - logs[..., 0]


def find_first_above(scores: FloatArray, threshold: float = 0.5) -> int:
    """Return the index of the first score above `threshold`, or `len(scores)` if there is none."""
    return int(np.argmax(np.append(scores > threshold, True)))


def find_best_cut(scores: FloatArray) -> int:
    """Return the maximum-likelihood boundary, given each word's machine probability, in linear time."""
    cost = np.cumsum(np.append(0, compute_log_odds(scores)))
    return int(np.argmin(cost))


def decode_label(track: Track, scores: FloatArray, rule: str = "first") -> int:
    if not track.is_boundary:
        return int(np.argmax(scores))
    return find_best_cut(scores) if rule == "cut" else find_first_above(scores)


def build_prediction(track: Track, scores: FloatArray, rule: str = "first") -> Prediction:
    """Return one row of a prediction file, without its id and verdict."""
    row = Prediction(label=decode_label(track, scores, rule))
    if track.is_binary:
        row["score"] = float(scores[1])
    if not track.is_boundary:
        row["probs"] = scores.tolist()
    return row


def evaluate_scores(track: Track, labels: Sequence[int], scores: Sequence[FloatArray], rule: str = "first") -> float:
    """Return the track's ranking metric for a detector's `scores`."""
    predicted = [decode_label(track, row, rule) for row in scores]
    machine_scores = [float(row[1]) for row in scores] if track.is_binary else None
    return compute_metrics(track, labels, predicted, machine_scores).metrics[track.metric]
