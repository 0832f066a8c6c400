"""Explain a model's prediction for one text. The dataclass fields are the keys of `baselines explain --json`."""

import math
import random
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from baselines.core.decoding import Prediction
from baselines.explanations.occlusion import OcclusionScorer, compute_class_log_odds
from baselines.explanations.segmentation import SegmentedText, TextSegment
from baselines.model.model import Model
from scorer.errors import InputError

# A smaller change in log odds moves a probability by at most 2.5 percentage points.
MIN_WEIGHT = 0.1
_MAX_LISTED_TOKENS = 15
_CHECKED_TOKEN_COUNT = 5
_RANDOM_TRIAL_COUNT = 5


class WeightedSpan(NamedTuple):
    """A substring of the text. Its `weight` is 0 if it was not evaluated."""

    text: str
    weight: float


@dataclass
class OcclusionCheck:
    """The change in log odds without all of `parts` (`strongest`), and without as many random tokens (`others`)."""

    parts: list[str]
    strongest: float
    others: float


@dataclass
class ClassExplanation:
    """For a classification track. A weight is in log odds, and is positive if it supports the class `towards`."""

    model: str
    prediction: Prediction
    summary: str
    towards: str
    log_odds: float
    """The detector's raw score for `towards`, which the weights are relative to."""
    is_score_trusted: bool
    """If false, the text is out of distribution: `prediction` has a shrunk probability that differs from `log_odds`."""
    verdict: str | None
    reason: str | None
    pieces: list[WeightedSpan]
    """The complete text as tokens. All occurrences of a word have one weight."""
    sentences: list[WeightedSpan]
    """The complete text as sentences, if it has several."""
    strongest: list[WeightedSpan]
    """The words and marks with at least `MIN_WEIGHT`, by decreasing absolute weight."""
    check: OcclusionCheck | None
    notes: list[str]


@dataclass
class BoundaryExplanation:
    """For a boundary track. `pieces` are the words of `text.split(" ")`, weighted from -1 (human) to 1 (machine)."""

    model: str
    summary: str
    boundary: int
    interval: list[int] | None
    has_word_scores: bool
    """False if the detector predicts only the boundary's position, as a regressor does. All weights are then 0."""
    pieces: list[WeightedSpan]


type Explanation = ClassExplanation | BoundaryExplanation


def explain_prediction(model: Model, text: str, sample_count: int, seed: int) -> Explanation:
    """Evaluate at most `sample_count` segments of `text`. `seed` affects only the random baseline of the check."""
    if not text.strip():
        raise InputError("the text is empty, so there is nothing to explain")
    if model.track.is_boundary:
        return _explain_boundary(model, text)
    return _explain_class(model, text, sample_count, seed)


def _explain_class(model: Model, text: str, sample_count: int, seed: int) -> ClassExplanation:
    (prediction,), (probabilities,) = model.predict([text]), model.scores([text])
    label = 1 if model.track.is_binary else prediction["label"]
    is_score_trusted = "score" not in prediction or math.isclose(prediction["score"], probabilities[1], abs_tol=1e-3)
    segmented = SegmentedText(text)
    scorer = OcclusionScorer(model, segmented, label, compute_class_log_odds(label, probabilities))
    weights = scorer.compute_weights(sample_count)
    token_weights = {segment: weight for segment, weight in weights.items() if segment.kind != "sentence"}
    ranked = [token for token, weight in token_weights.items() if abs(weight) >= MIN_WEIGHT]
    ranked.sort(key=lambda token: -abs(weights[token]))
    weight_by_index = {index: weight for token, weight in token_weights.items() for index in token.token_indices}
    return ClassExplanation(
        model=model.name,
        prediction=prediction,
        summary=_summarize_prediction(model, prediction, is_score_trusted),
        towards=model.track.classes[label],
        log_odds=scorer.log_odds,
        is_score_trusted=is_score_trusted,
        verdict=prediction.get("verdict"),
        reason=prediction.get("reason"),
        pieces=[WeightedSpan(token, weight_by_index.get(index, 0.0)) for index, token in enumerate(segmented.tokens)],
        sentences=[WeightedSpan(segment.text, weights[segment]) for segment in weights if segment.kind == "sentence"],
        strongest=[WeightedSpan(token.text, weights[token]) for token in ranked[:_MAX_LISTED_TOKENS]],
        check=_check_ranking(scorer, ranked, token_weights, seed),
        notes=_build_notes(segmented, weights, prediction),
    )


def _summarize_prediction(model: Model, prediction: Prediction, is_score_trusted: bool) -> str:
    if "label" not in prediction:
        return f"Its score is {prediction['score']:.2f}; it has no threshold, so it gives no label."
    label = prediction["label"]
    if not is_score_trusted:
        return (
            f"Its predicted label is {model.track.classes[label]}, but its score is not reliable for this text, "
            "so no probability is shown."
        )
    probability = prediction["probs"][label]
    # Rounding up to 1.00 would claim certainty.
    formatted = "above 0.99" if probability > 0.99 else f"of {probability:.2f}"
    return f"Its predicted label is {model.track.classes[label]}, with a probability {formatted}."


def _check_ranking(
    scorer: OcclusionScorer, ranked: list[TextSegment], weights: dict[TextSegment, float], seed: int
) -> OcclusionCheck | None:
    """Weights are measured one token at a time, so test whether the top tokens also have an effect together."""
    top_tokens = [token for token in ranked if weights[token] * weights[ranked[0]] > 0][:_CHECKED_TOKEN_COUNT]
    other_tokens = [token for token in weights if token not in top_tokens]
    if not top_tokens or len(other_tokens) < 2 * len(top_tokens):
        return None
    rng = random.Random(seed)
    samples = [rng.sample(other_tokens, len(top_tokens)) for _ in range(_RANDOM_TRIAL_COUNT)]
    top_change, *random_changes = map(abs, scorer.score_removals([top_tokens, *samples]))
    return OcclusionCheck([token.text for token in top_tokens], top_change, fmean(random_changes))


def _build_notes(text: SegmentedText, weights: dict[TextSegment, float], prediction: Prediction) -> list[str]:
    if not weights:
        return ["The text is a single word or mark, so there is nothing to remove from it."]
    notes = []
    relevant_kinds = {segment.kind for segment, weight in weights.items() if abs(weight) >= MIN_WEIGHT}
    if not relevant_kinds:
        notes.append(f"No single part has an effect: none changes the log odds by {MIN_WEIGHT}.")
    elif relevant_kinds == {"sentence"}:
        notes.append(f"Only whole sentences have an effect: no word or mark changes the log odds by {MIN_WEIGHT}.")
    token_count = len(text.get_words()) + len(text.get_marks())
    evaluated_count = sum(segment.kind != "sentence" for segment in weights)
    if evaluated_count < token_count:
        notes.append(
            f"Of the {token_count:,} distinct words and marks, the {evaluated_count:,} most likely to have an effect "
            "were evaluated. A higher number of samples evaluates more."
        )
    if change_count := prediction.get("disguised"):
        notes.append(f"{change_count:,} invisible characters or homoglyphs were normalized before the text was scored.")
    return notes


def _explain_boundary(model: Model, text: str) -> BoundaryExplanation:
    (scores,) = model.scores([text])
    prediction = model.decode(scores)
    words, boundary, interval = text.split(" "), prediction["label"], prediction.get("interval")
    # A detector that predicts only a position encodes it as a step from 0 to 1.
    has_word_scores = bool(((scores > 0) & (scores < 1)).any())
    if boundary >= len(words):
        summary = "It finds no machine text."
    elif boundary == 0:
        summary = "It predicts that the whole text is machine text."
    else:
        summary = f"It predicts that the machine text starts at word {boundary} of {len(words)}, counting from 0."
    if interval:
        summary += f" Its 90% interval for the start is from word {interval[0]} to word {interval[1]}."
    elif has_word_scores:
        summary += " This detector gives no interval."
    else:
        summary += " This detector predicts only that position, with no interval and no score for each word."
    weights = (2 * scores - 1).tolist() if has_word_scores else [0.0] * len(words)
    spans = [f"{word} " for word in words[:-1]] + words[-1:]
    pieces = list(map(WeightedSpan, spans, weights, strict=True))
    return BoundaryExplanation(model.name, summary, boundary, interval, has_word_scores, pieces)
