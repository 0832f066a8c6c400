"""Scores of texts that the detector was not trained on. Verdict thresholds are fitted on them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from baselines.core.decoding import compute_machine_log_odds
from baselines.core.detector import BoolArray, Detector, Row, Scores
from baselines.data.chunking import crop_text
from baselines.data.splits import build_domain_folds, build_generator_folds, build_random_folds, sample_stratified_rows
from baselines.runtime.distributed import create_progress_bar
from baselines.verdicts.languages import ANY_LANGUAGE, detect_languages

_MAX_REFIT_ROWS = 10_000
_MAX_SCORED_ROWS = {0: 1200, 1: 600}  # By label, over all folds.
_SINGLE_DOMAIN_FRACTION = 0.9  # Below 1, because the language identifier misassigns a few texts.


@dataclass
class HeldOutScores:
    """Rows with their machine log odds. Each row's `source` and `model` are used to group them."""

    rows: list[Row] = field(default_factory=list)
    log_odds: list[float] = field(default_factory=list)
    # True if the detector splits long texts into passages like these rows, so the thresholds hold for any length.
    covers_longer_texts: bool = False

    def add_rows(self, rows: Sequence[Row], scores: Scores) -> None:
        """Add rows with their two class probabilities.

        A human row must come from a fit without its domain, and a machine row from a fit without its generator, where
        the training rows have several. `build_calibration_folds` gives such folds.
        """
        self.rows += rows
        self.log_odds += compute_machine_log_odds(np.reshape(scores, (-1, 2))).tolist()


@runtime_checkable
class SupportsHeldOutScores(Protocol):
    """A detector that supplies the scores for its own thresholds."""

    def held_out_scores(self, rows: Sequence[Row]) -> HeldOutScores:
        """Called after `fit`, with the same rows."""


class CalibrationFold(NamedTuple):
    """Masks of the rows to leave out of a fit, and of those among them to score."""

    excluded: BoolArray
    scored: BoolArray


def build_calibration_folds(rows: Sequence[Row]) -> list[CalibrationFold]:
    """Return folds that score the human rows without their domain, and the machine rows without their generator.

    With one domain the folds are random. With one generator, the domain folds score the machine rows too.
    """
    is_human = np.array([row.label == 0 for row in rows])
    domain_folds = _build_domain_folds_by_language(rows)
    if len({row.model for row in rows if row.label}) < 2:
        return [CalibrationFold(mask, mask) for mask in domain_folds]
    return [
        *(CalibrationFold(mask, mask & is_human) for mask in domain_folds),
        *(CalibrationFold(mask, mask & ~is_human) for mask in build_generator_folds(rows, binary=True)),
    ]


def _build_domain_folds_by_language(rows: Sequence[Row]) -> list[BoolArray]:
    """No fold excludes a whole language, since a language's threshold is for a model that was trained on it."""
    languages = np.array(detect_languages([row.text for row in rows]))
    fold_indices = np.full(len(rows), -1)
    for language in np.unique(languages):
        indices = np.flatnonzero(languages == language)
        language_rows = [rows[index] for index in indices.tolist()]
        largest_domain = max(Counter(row.source for row in language_rows).values())
        has_domains = language == ANY_LANGUAGE or largest_domain < _SINGLE_DOMAIN_FRACTION * len(indices)
        masks = (has_domains and build_domain_folds(language_rows)) or build_random_folds(language_rows)
        for fold_index, mask in enumerate(masks):
            fold_indices[indices[mask]] = fold_index
    return [fold_indices == fold_index for fold_index in range(fold_indices.max(initial=-1) + 1)]


def refitted(detector: Detector, rows: Sequence[Row]) -> HeldOutScores:
    """Refit a copy of `detector` for each calibration fold, and score that fold's rows, whole and cropped."""
    if len(rows) > _MAX_REFIT_ROWS:
        rows = sample_stratified_rows(rows, _MAX_REFIT_ROWS, detector.seed)
    folds = build_calibration_folds(rows)
    candidates = [list(compress(rows, fold.scored)) for fold in folds]
    fold_counts = Counter(label for fold_rows in candidates for label in {row.label for row in fold_rows})
    held_out = HeldOutScores()
    with create_progress_bar("fitting the thresholds", len(folds), "fold") as bar:
        for fold, fold_rows in zip(folds, candidates, strict=True):
            train_rows = list(compress(rows, ~fold.excluded))
            if fold_rows and len({row.label for row in train_rows}) > 1:
                copy = type(detector).restore(detector.track, detector.settings)
                copy.fit(train_rows, ())
                size = sum(_MAX_SCORED_ROWS[label] // fold_counts[label] for label in {row.label for row in fold_rows})
                scored_rows = add_crops(sample_stratified_rows(fold_rows, size, detector.seed))
                held_out.add_rows(scored_rows, copy.predict([row.text for row in scored_rows]))
            bar.update()
    return held_out


def add_crops(rows: Sequence[Row]) -> list[Row]:
    """Return the distinct rows with one crop of each. Crops represent short texts, of which training files have few."""
    return list({text: replace(row, text=text) for row in rows for text in (row.text, crop_text(row.text))}.values())
