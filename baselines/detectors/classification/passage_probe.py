"""The detector behind `general-english`: a linear model on a frozen encoder's activations, passage by passage."""

import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import ClassVar

import numpy as np
from scipy.special import expit

from baselines.core.detector import FloatArray, InputLimits, PositiveInt, Row, Scores, SequenceLength
from baselines.data.passage_spans import PassageSpan, find_passage_spans, pool_log_odds
from baselines.data.splits import build_generator_folds
from baselines.data.typography import normalize_typography
from baselines.detectors.classification.frozen import FrozenModelDetector
from baselines.features.activations import extract_activations
from baselines.runtime.distributed import create_progress_bar
from baselines.verdicts.held_out import HeldOutScores

_OUTPUT_LAYER_COUNT = 3
# By label, in each domain. With 199 human texts or more, one outlier cannot set a domain's 1% threshold.
_CALIBRATION_TEXT_COUNTS = {0: 200, 1: 50}
_SHORT_TEXT_WORDS = 45


class PassageProbe(FrozenModelDetector):
    """Scores passages of about 90 words, without their typography, and takes the mean of their log odds."""

    model: str = "FacebookAI/roberta-base"
    max_length: SequenceLength = 384
    layers: PositiveInt = 6
    """The number of encoder layers to run. The feed-forward units of the last three give the features."""
    max_passages: PositiveInt = 10_400
    """The maximum number of training passages. Each class of each domain gets an equal part of them."""
    unverified_domain: str = ""
    """A `source` whose human texts may include machine writing. They are trained on, but set no threshold."""

    pools_passages: ClassVar[bool] = True
    uses_long_word_rule: ClassVar[bool] = False

    @property
    def ignored_settings(self) -> Mapping[str, str]:
        return {"passage_words": "its passages end with sentences"}

    @property
    def input_limits(self) -> InputLimits:
        return InputLimits()

    def features(self, texts: Sequence[str]) -> FloatArray:
        texts = list(map(normalize_typography, texts))
        return extract_activations(texts, self.model, self.max_length, self.precision, self.layers, _OUTPUT_LAYER_COUNT)

    def examples(self, rows: Sequence[Row]) -> Sequence[Row]:
        return [passage for _, passage in self._sample_passages(rows)]

    def predict(self, texts: Sequence[str]) -> Scores:
        return _to_probabilities([pool_log_odds(*passages) for passages in self._score_passages(texts)])

    def held_out_scores(self, rows: Sequence[Row]) -> HeldOutScores:
        """Refit without each fold of generators and human texts, and score that fold's texts at several lengths.

        No domain is left out: on unseen corpora, that halved the recall and removed almost no false positive.
        """
        row_indices, passages = zip(*self._sample_passages(rows), strict=True)
        features = self.features([passage.text for passage in passages])
        labels = np.array([passage.label for passage in passages])
        selected = [
            index
            for (source, label), indices in _group_rows(rows).items()
            if label or source != self.unverified_domain
            for index in indices[: _CALIBRATION_TEXT_COUNTS[label]]
        ]
        folds = build_generator_folds(rows, binary=True)
        held_out = HeldOutScores(covers_longer_texts=True)
        with create_progress_bar("fitting the thresholds", len(folds), "fold") as bar:
            for fold in folds:
                scored_rows = [rows[index] for index in selected if fold[index]]
                is_included = ~fold[list(row_indices)]
                if scored_rows and len(set(labels[is_included])) > 1:
                    copy = self.restore(self.track, self.settings)
                    copy._fit_standardized(features[is_included], labels[is_included])
                    excerpts = dict(copy._score_excerpts(scored_rows))
                    held_out.add_rows(list(excerpts), _to_probabilities(list(excerpts.values())))
                bar.update()
        return held_out

    def _sample_passages(self, rows: Sequence[Row]) -> list[tuple[int, Row]]:
        """Return passages with their rows' indices. No text gives a second one before each in its group gave one."""
        groups, passages = _group_rows(rows), []
        quota = max(self.max_passages // len(groups), 1)
        for indices in groups.values():
            spans = {index: _shuffle_spans(rows[index].text)[0] for index in indices[:quota]}
            candidates = [(turn, index, span) for index in spans for turn, span in enumerate(spans[index])]
            for _, index, span in sorted(candidates, key=lambda candidate: candidate[0])[:quota]:
                passages.append((index, replace(rows[index], text=rows[index].text[span.start : span.end])))
        return passages

    def _score_passages(self, texts: Sequence[str]) -> list[tuple[list[PassageSpan], list[float]]]:
        """Return each text's passages and their log odds."""
        spans = list(map(find_passage_spans, texts))
        passages = [text[span.start : span.end] for text, part in zip(texts, spans, strict=True) for span in part]
        log_odds = iter(np.diff(self._compute_logits(passages))[:, 0].tolist())
        return [(part, list(islice(log_odds, len(part)))) for part in spans]

    def _score_excerpts(self, rows: Sequence[Row]) -> Iterator[tuple[Row, float]]:
        """Yield each row's first words, first passage, first two passages and entire text, with their log odds."""
        openings = [replace(row, text=" ".join(row.text.split()[:_SHORT_TEXT_WORDS])) for row in rows]
        rows = [*openings, *rows]
        for row, (spans, log_odds) in zip(rows, self._score_passages([row.text for row in rows]), strict=True):
            for count in (1, 2, len(spans)):
                excerpt = replace(row, text=row.text[: spans[:count][-1].end])
                yield excerpt, pool_log_odds(spans[:count], log_odds[:count])


def _to_probabilities(log_odds: Sequence[float]) -> FloatArray:
    return expit(np.outer(log_odds, [-1, 1]))


def _shuffle_spans(text: str) -> tuple[list[PassageSpan], float]:
    """Return the passages in a random order, and a random sort key. Both depend only on `text`, so caching works."""
    rng, spans = random.Random(text), find_passage_spans(text)
    rng.shuffle(spans)
    return spans, rng.random()


def _group_rows(rows: Sequence[Row]) -> dict[tuple[str | None, int], list[int]]:
    """Return the row indices of each domain and label, in a random order."""
    groups = defaultdict(list)
    for index in sorted(range(len(rows)), key=lambda index: _shuffle_spans(rows[index].text)[1]):
        groups[rows[index].source, rows[index].label].append(index)
    return groups
