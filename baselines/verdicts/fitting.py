"""Fit a calibration, either after training or from a user's own human texts."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from baselines.core.detector import Detector, Row, Scores
from baselines.data.chunking import measure_length
from baselines.data.passage_spans import find_passage_spans
from baselines.data.splits import sample_stratified_rows
from baselines.verdicts.calibration import Calibration, find_bucket
from baselines.verdicts.held_out import HeldOutScores, SupportsHeldOutScores, add_crops
from baselines.verdicts.languages import ANY_LANGUAGE
from baselines.verdicts.long_words import fit_min_long_word_ratio
from baselines.verdicts.out_of_distribution import OutOfDistributionFilter
from baselines.verdicts.thresholds import (
    MIN_CALIBRATION_TEXTS,
    MIN_WORDS,
    LengthBucket,
    ScoredText,
    collect_scored_texts,
    fit_buckets,
    fit_tail_scale,
)
from scorer.errors import InputError
from scorer.text.normalization import hash_text

MIN_USER_TEXTS = 20
_MAX_FILTER_ROWS = 3000
_MAX_DEV_ROWS = 1200  # Of each class.
_MAX_USER_PASSAGES = 500


def calibrate_from_training(detector: Detector, rows: Sequence[Row], dev: Sequence[Row]) -> Calibration:
    """Calibrate a detector that was just fitted on `rows`. It gets no thresholds if too few texts can be held out."""
    if not rows:
        return Calibration()
    generators = {row.model for row in rows if row.label}
    if isinstance(detector, SupportsHeldOutScores):
        held_out = detector.held_out_scores(rows)
    else:
        held_out = _score_dev_rows(detector, dev, {row.source for row in rows}, generators)
    if len(generators) == 1:  # No fit can have excluded the only generator, so it must not be reported as held out.
        held_out.rows = [replace(row, model=None) if row.model in generators else row for row in held_out.rows]
    scored_texts = collect_scored_texts(held_out)
    sample = sample_stratified_rows(rows, _MAX_FILTER_ROWS, detector.seed)
    human_texts = [row.text for row in sample if row.label == 0]
    return Calibration(
        OutOfDistributionFilter.from_rows(sample),
        fit_buckets(scored_texts, min_texts=MIN_CALIBRATION_TEXTS, gives_labels=detector.gives_labels),
        held_out.covers_longer_texts,
        fit_min_long_word_ratio(human_texts) if detector.uses_long_word_rule else 0.0,
        tail_scale=fit_tail_scale(scored_texts),
    )


def _score_dev_rows(
    detector: Detector, dev: Sequence[Row], domains: set[str | None], generators: set[str | None]
) -> HeldOutScores:
    """If training has several `domains` or `generators`, only dev rows from a new one show how far scores shift."""
    humans = [row for row in dev if row.label == 0 and _is_held_out(row.source, domains)]
    machines = [row for row in dev if row.label and _is_held_out(row.model, generators)]
    held_out = HeldOutScores()
    if len(humans) >= MIN_CALIBRATION_TEXTS and not detector.hosted:
        samples = [sample_stratified_rows(rows, _MAX_DEV_ROWS, detector.seed) for rows in (humans, machines)]
        scored_rows = add_crops([*samples[0], *samples[1]])
        held_out.add_rows(scored_rows, detector.predict([row.text for row in scored_rows]))
    return held_out


def _is_held_out(group: str | None, training_groups: set[str | None]) -> bool:
    return len(training_groups) < 2 or (bool(group) and group not in training_groups)


def calibrate_from_human_texts(
    texts: Sequence[str], score: Callable[[list[str]], Scores], detector: Detector, previous: Calibration | None
) -> Calibration:
    """Fit the threshold for "machine" on `texts`. Duplicates count once. Raises `InputError` if too few remain.

    Human texts cannot measure the threshold for "human", so a measured one is kept from `previous`.
    """
    distinct_texts = {hash_text(text): text for text in texts}.values()
    rows = [Row(text, 0) for text in distinct_texts if measure_length(text) >= MIN_WORDS]
    if len(rows) < MIN_USER_TEXTS:
        raise InputError(
            f"a threshold needs at least {MIN_USER_TEXTS} distinct human texts of {MIN_WORDS} words or more, "
            f"and {MIN_CALIBRATION_TEXTS} for a false positive rate of 1%; found {len(rows)}"
        )

    def fit_on(rows: Sequence[Row]) -> tuple[list[LengthBucket], list[ScoredText]]:
        held_out = HeldOutScores()
        held_out.add_rows(rows, score([row.text for row in rows]))
        scored_texts = collect_scored_texts(held_out)
        buckets = fit_buckets(scored_texts, min_texts=MIN_USER_TEXTS, gives_labels=detector.gives_labels)
        for bucket in buckets:
            _copy_human_threshold(previous.buckets if previous else [], bucket)
        return buckets, scored_texts

    calibration = Calibration(OutOfDistributionFilter.from_rows(rows[:_MAX_FILTER_ROWS]), fit_on(rows)[0])
    if not detector.hosted:  # Each passage would be a further paid request.
        sample = sample_stratified_rows(rows, _MAX_USER_PASSAGES, detector.seed)
        passages = [Row(row.text[span.start : span.end], 0) for row in sample for span in find_passage_spans(row.text)]
        passages = sample_stratified_rows(passages, _MAX_USER_PASSAGES, detector.seed)
        calibration.passage_buckets, scored_passages = fit_on(passages)
        calibration.tail_scale = fit_tail_scale(scored_passages)
    return calibration


def _copy_human_threshold(sources: Sequence[LengthBucket], target: LengthBucket) -> None:
    """If only one side has languages, the strictest threshold of any language applies."""
    word_count = (target.min_words + target.max_words) // 2
    candidates = [
        find_bucket([bucket for bucket in sources if bucket.language == language], word_count)
        for language in sorted({bucket.language for bucket in sources})
        if language == target.language or ANY_LANGUAGE in (language, target.language)
    ]
    if measured := [bucket for bucket in candidates if bucket.machine_text_count]:
        source = min(measured, key=lambda bucket: bucket.human_threshold)
        target.human_threshold = min(source.human_threshold, target.machine_threshold)
        target.machine_text_count, target.generator_count = source.machine_text_count, source.generator_count
