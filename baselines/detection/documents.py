"""Predict for each document and each of its passages, and combine both into the document's verdict.

A long human document has many passages, so some would pass a fixed threshold by chance. The Benjamini-Hochberg
procedure corrects for that: k of n passages are flagged only if each is significant at k/n of the usual false positive
rate. The calibration models the upper tail of human log odds as exponential, so that level is the usual threshold
plus `tail_scale * ln(n / k)`. The rate of human documents with a flagged passage then does not grow with n.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Literal, TypedDict, cast

import numpy as np
from scipy.special import expit

from baselines.core.decoding import Prediction, compute_machine_log_odds
from baselines.core.detector import FloatArray
from baselines.data.loading import TextBatch, read_in_memory_texts
from baselines.data.passage_spans import PassageSpan, find_passage_spans, pool_log_odds
from baselines.model.model import Model
from baselines.model.persistence import load
from baselines.model.predictions import Predictions, attach_ids
from scorer.errors import UsageError
from scorer.io.columns import ColumnMapping, ColumnsLike
from scorer.io.sources import StrPath

DEFAULT_MODEL = "general-english"


class PassagePrediction(TypedDict):
    """The prediction for `text[start:end]`, scored without the rest of the text."""

    start: int
    end: int
    score: float
    verdict: Literal["machine", "human", "unsure"]


class DocumentPrediction(Prediction, total=False):
    passages: list[PassagePrediction]


def detect(
    texts: str | StrPath | Iterable[object], model: Model | StrPath = DEFAULT_MODEL, *, columns: ColumnsLike = None
) -> Predictions[DocumentPrediction]:
    """Give a verdict for each text, and for each of its passages.

    Args:
        texts: A string; a list of strings; a table with a "text" column; or the `Path` of a document, a directory or
            a table, or a list of `Path`s of documents.
        model: A model for subtask A, or what `load` opens one from. The default is the ready-made English detector.
        columns: The columns of the fields, where they have other names, as in `{"text": "essay"}`.

    Returns:
        A dict for each text, with the fields of `Model.predict` and `passages`. Each passage has the character offsets
        `start` and `end`, and its own `score` and `verdict`.

    Raises:
        InputError: The texts are not valid, or the model cannot be loaded or is not for subtask A.

    Example:
        model = baselines.train("ngram", "a-mono", frame)
        (document,) = baselines.detect("The text to check.", model)
        print(document["verdict"], document["reason"], document["passages"])
    """
    batch = read_in_memory_texts(texts, columns=ColumnMapping.from_arguments(columns))  # type: ignore[arg-type]
    return Predictions(predict_documents(model if isinstance(model, Model) else load(model), batch), texts)


def predict_documents(model: Model, batch: TextBatch) -> list[DocumentPrediction]:
    """Return a prediction for each text of `batch`, with its id if it has one."""
    if not model.track.is_binary:
        raise UsageError(f"detect needs a model for subtask A, but {model.name} is for track {model.track.name}")
    texts = batch.readable_texts
    spans = [_split_document(model, text) for text in texts]
    predictions = (
        _build_document_prediction(model, text, text_spans, *scores)
        for text, text_spans, scores in zip(texts, spans, _iter_scores(model, texts, spans), strict=True)
    )
    rows = attach_ids(batch, predictions, model.track)
    return [cast(DocumentPrediction, row | {"passages": row.get("passages", [])}) for row in map(dict, rows)]


def _split_document(model: Model, text: str) -> list[PassageSpan]:
    spans = find_passage_spans(text)
    if model.detector.hosted:  # Each passage would be a further billed request.
        return [PassageSpan(spans[0].start, spans[-1].end, sum(span.word_count for span in spans))]
    return spans


def _iter_scores(
    model: Model, texts: Sequence[str], spans: Sequence[Sequence[PassageSpan]]
) -> Iterator[tuple[FloatArray, list[FloatArray]]]:
    """Yield the probabilities of each text and of its passages. A text of one passage is scored once."""
    pools_passages = model.detector.pools_passages
    inputs = []
    for text, text_spans in zip(texts, spans, strict=True):
        if len(text_spans) > 1:
            inputs += [text[span.start : span.end] for span in text_spans]
        if len(text_spans) == 1 or not pools_passages:
            inputs.append(text)
    scores = iter(model.scores(inputs))
    for text_spans in spans:
        passage_scores = list(islice(scores, len(text_spans)))
        if len(text_spans) == 1:
            yield passage_scores[0], passage_scores
        elif pools_passages:
            log_odds = pool_log_odds(text_spans, compute_machine_log_odds(np.array(passage_scores)).tolist())
            yield expit([-log_odds, log_odds]), passage_scores
        else:
            yield next(scores), passage_scores


def _build_document_prediction(
    model: Model, text: str, spans: Sequence[PassageSpan], scores: FloatArray, passage_scores: Sequence[FloatArray]
) -> DocumentPrediction:
    document = model.build_prediction(text, scores)
    passages = [document]
    if len(spans) > 1:
        passage_texts = [text[span.start : span.end] for span in spans]
        passages = [
            model.build_prediction(passage, row, is_passage=True)
            for passage, row in zip(passage_texts, passage_scores, strict=True)
        ]
        # If the whole text is already flagged, its passages cannot add a false positive, so they need no correction.
        if document["verdict"] != "machine" and (uncorrected_count := len(_find_flagged(passages))):
            _correct_for_passage_count(model, passage_texts, passage_scores, passages)
            document |= _decide_from_passages(document, passages, uncorrected_count)
    return DocumentPrediction(
        **document,
        passages=[
            PassagePrediction(start=span.start, end=span.end, score=passage["score"], verdict=passage["verdict"])
            for span, passage in zip(spans, passages, strict=True)
            if span.word_count
        ],
    )


def _find_flagged(passages: Sequence[Prediction]) -> list[int]:
    return [index for index, passage in enumerate(passages) if passage["verdict"] == "machine"]


def _correct_for_passage_count(
    model: Model, texts: Sequence[str], scores: Sequence[FloatArray], passages: list[Prediction]
) -> None:
    """Update `passages` to the largest k for which k of them pass the threshold for the level k/n."""
    assert model.calibration  # Only a calibrated model flags a passage.
    previous_count = len(passages)
    while 0 < len(flagged := _find_flagged(passages)) < previous_count:
        margin = model.calibration.tail_scale * math.log(len(passages) / len(flagged))
        for index in flagged:
            passages[index] = model.build_prediction(texts[index], scores[index], margin=margin, is_passage=True)
        previous_count = len(flagged)


def _decide_from_passages(document: Prediction, passages: Sequence[Prediction], uncorrected_count: int) -> Prediction:
    """Return the fields of `document` that its passages override."""
    if flagged := [passages[index] for index in _find_flagged(passages)]:
        reason = f"{_describe_count(len(flagged), len(passages))} above the threshold for a text of this length."
        fields = Prediction(verdict="machine", reason=reason)
        if document.get("label") == 0:  # A verdict never contradicts the label.
            top_passage = max(flagged, key=lambda passage: passage["score"])
            fields |= Prediction(label=top_passage["label"], score=top_passage["score"], probs=top_passage["probs"])
        return fields
    if document["verdict"] == "human":
        reason = f"{_describe_count(uncorrected_count, len(passages))} high, which can also occur in a human text."
        return Prediction(verdict="unsure", reason=reason)
    return Prediction()


def _describe_count(count: int, total: int) -> str:
    return f"{count:,} of its {total:,} passages {'scores' if count == 1 else 'score'}"
