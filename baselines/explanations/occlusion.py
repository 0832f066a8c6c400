"""Attribute a prediction to the segments of a text, by removing each segment and scoring the rest.

A weight is a change in log odds. Unlike a change in probability, it does not saturate for a confident detector, so it
is comparable between texts. The weights are deterministic.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched

import numpy as np

from baselines.core.detector import FloatArray
from baselines.explanations.segmentation import SegmentedText, TextSegment
from baselines.model.model import Model
from baselines.runtime.distributed import create_progress_bar

_MIN_PROBABILITY = 1e-16  # The spacing of float64 just below 1.
_MIN_SENTENCES = 3
_MARK_FRACTION = 0.2
_SENTENCE_FRACTION = 0.3
_BATCH_SIZE = 16


def compute_class_log_odds(label: int, probabilities: FloatArray) -> float:
    """Return the log odds of the class `label` against all other classes."""
    others = float(np.delete(probabilities, label).sum())
    return float(np.log(max(probabilities[label], _MIN_PROBABILITY) / max(others, _MIN_PROBABILITY)))


@dataclass
class OcclusionScorer:
    """Measures how far `log_odds`, of the class `label` for the complete `text`, fall when segments are removed."""

    model: Model
    text: SegmentedText
    label: int
    log_odds: float

    def score_removals(self, removals: Sequence[Sequence[TextSegment]]) -> list[float]:
        """Return the decrease in log odds for each set of segments in `removals`."""
        decreases: list[float] = []
        with create_progress_bar("explaining", len(removals)) as bar:
            for batch in batched(removals, _BATCH_SIZE, strict=False):
                scores = self.model.scores([self.text.remove_segments(segments) for segments in batch])
                decreases += [self.log_odds - compute_class_log_odds(self.label, row) for row in scores]
                bar.update(len(batch))
        return decreases

    def compute_weights(self, sample_count: int) -> dict[TextSegment, float]:
        """Return the weights of at most `sample_count` segments: sentences and marks first, and then words."""
        sentences = self.text.get_sentences(max(int(_SENTENCE_FRACTION * sample_count), _MIN_SENTENCES))
        weights = self._score_segments(sentences if len(sentences) >= _MIN_SENTENCES else [])
        # A word's priority is the total absolute weight of the sentences of its occurrences.
        priorities = {index: abs(weight) for sentence, weight in weights.items() for index in sentence.token_indices}
        words = self.text.get_words()
        words.sort(key=lambda word: -sum(priorities.get(index, 0) for index in word.token_indices))
        remaining_count = sample_count - len(weights)
        marks = self.text.get_marks()[: max(int(_MARK_FRACTION * sample_count), remaining_count - len(words))]
        # Removing the only token would leave an empty text, which a detector may reject.
        tokens = [*marks, *words] if len(marks) + len(words) > 1 else []
        return weights | self._score_segments(tokens[:remaining_count])

    def _score_segments(self, segments: Sequence[TextSegment]) -> dict[TextSegment, float]:
        return dict(zip(segments, self.score_removals([[segment] for segment in segments]), strict=True))
