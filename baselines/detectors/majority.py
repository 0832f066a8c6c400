"""The constant baseline, which every detector must beat."""

from collections.abc import Mapping, Sequence

import numpy as np

from baselines.core.decoding import build_step_scores
from baselines.core.detector import Detector, Row, Scores
from scorer.text.normalization import count_words


class MajorityBaseline(Detector):
    """The most frequent class, or the median boundary."""

    @property
    def uses_dev(self) -> bool:
        return False

    @property
    def ignored_settings(self) -> Mapping[str, str]:
        return {} if self.track.is_boundary else {"clean": "it does not read the texts"}

    def fit(self, rows: Sequence[Row], dev: Sequence[Row]) -> None:
        labels = [row.label for row in rows]
        if self.track.is_boundary:
            self.boundary_ = float(np.median(labels))
        else:
            self.shares_ = np.bincount(labels, minlength=len(self.track.classes)) / len(labels)

    def predict(self, texts: Sequence[str]) -> Scores:
        if self.track.is_boundary:
            return [build_step_scores(self.boundary_, count_words(text)) for text in texts]
        return [self.shares_] * len(texts)
