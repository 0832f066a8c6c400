"""The rule that turns a detector's score into a verdict. It is stored in model.json."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import msgspec

from baselines.data.chunking import measure_length
from baselines.verdicts.languages import ANY_LANGUAGE, detect_language
from baselines.verdicts.long_words import has_few_long_words
from baselines.verdicts.out_of_distribution import OutOfDistributionFilter
from baselines.verdicts.thresholds import (
    DEFAULT_TAIL_SCALE,
    MIN_WORDS,
    TARGET_FALSE_NEGATIVE_RATE,
    TARGET_FALSE_POSITIVE_RATE,
    LengthBucket,
)

_MAX_LENGTH_RATIO = 2  # Thresholds apply to texts up to this factor shorter or longer than the calibration texts.
_MAX_SHRUNK_PROBABILITY = 0.7
_SHRINK_HALF_POINT = 2.0  # The log odds that map to halfway between 0.5 and that maximum.


class Verdict(NamedTuple):
    """If `is_in_distribution` is false, the text is unlike the calibration texts, and its score is unreliable."""

    name: Literal["machine", "human", "unsure"]
    reason: str
    is_in_distribution: bool = True


NOT_CALIBRATED = Verdict("unsure", "The model has no threshold; set one with `baselines calibrate`.")
NO_HUMAN_LABEL = Verdict("unsure", "The label names do not say that label 0 is human, so the model has no threshold.")
TRUNCATED_INPUT = Verdict(
    "unsure", "The start scores as human, but this detector does not read to the end of the text."
)


class Calibration(msgspec.Struct):
    """Thresholds, and the checks on whether they apply to a text.

    Attributes:
        distribution_filter: Rejects texts that are unlike the calibration texts.
        buckets: Sorted by language and length. Empty if too few human texts could be held out.
        covers_longer_texts: Whether the last bucket applies to texts of any length.
        min_long_word_ratio: A short text below this ratio never gets the verdict "machine". Zero disables the rule.
        passage_buckets: Thresholds for passages of a document, if `buckets` were fitted on whole texts only.
        tail_scale: The mean excess of human passages' log odds over their 90th percentile.
    """

    distribution_filter: OutOfDistributionFilter | None = msgspec.field(default=None, name="familiarity")
    buckets: list[LengthBucket] = msgspec.field(default_factory=list, name="bands")
    covers_longer_texts: bool = False
    min_long_word_ratio: float = msgspec.field(default=0.0, name="plainness_limit")
    passage_buckets: list[LengthBucket] = []
    tail_scale: float = DEFAULT_TAIL_SCALE

    def decide_verdict(self, text: str, log_odds: float, *, margin: float = 0.0, is_passage: bool = False) -> Verdict:
        """Return the verdict on `text`. `margin`, in log odds, is added to the threshold for "machine"."""
        word_count = measure_length(text)
        if word_count < MIN_WORDS:
            return _abstain(f"The text has fewer than {MIN_WORDS} words.")
        if self.distribution_filter and (reason := self.distribution_filter.get_abstain_reason(text)):
            return _abstain(reason)
        buckets = (is_passage and self.passage_buckets) or self.buckets
        if not buckets:
            return NOT_CALIBRATED
        if buckets[0].language != ANY_LANGUAGE:
            language = detect_language(text)
            if not (buckets := [bucket for bucket in buckets if bucket.language == language]):
                return Verdict("unsure", f"The model has no threshold for the text's language ({language}).")
        if word_count * _MAX_LENGTH_RATIO < buckets[0].min_words:
            return _abstain("The text is far shorter than the calibration texts.")
        if word_count > buckets[-1].max_words * _MAX_LENGTH_RATIO and not self.covers_longer_texts:
            return _abstain("The text is far longer than the calibration texts.")

        bucket = find_bucket(buckets, word_count)
        if log_odds <= bucket.human_threshold:
            return Verdict("human", f"{_describe_human_threshold(bucket)} This is no proof of human authorship.")
        if log_odds <= min(bucket.machine_threshold, 0):
            return Verdict("unsure", "The score leans to human, but not enough to rule out a machine.")
        if log_odds <= bucket.machine_threshold + margin:
            return Verdict("unsure", "The score leans to machine, but not enough to rule out a human writer.")
        if has_few_long_words(text, word_count, self.min_long_word_ratio):
            return Verdict("unsure", "The score is high, but so is that of many short texts in such plain words.")
        return Verdict("machine", f"{_describe_machine_threshold(bucket)} Other kinds of text were not measured.")


def find_bucket(buckets: Sequence[LengthBucket], word_count: int) -> LengthBucket:
    """Return the bucket for a text of this length, among the sorted buckets of one language."""
    return next((bucket for bucket in buckets if word_count <= bucket.max_words), buckets[-1])


def _abstain(reason: str) -> Verdict:
    return Verdict("unsure", reason, is_in_distribution=False)


def _describe_machine_threshold(bucket: LengthBucket) -> str:
    if bucket.domain_count > 1:
        return (
            f"In each of {bucket.domain_count} domains, at most {TARGET_FALSE_POSITIVE_RATE:.0%} of the held-out human "
            "texts of similar length scored this high."
        )
    rate = format_upper_bound(bucket.false_positive_rate)
    return f"At most {rate} of {bucket.text_count:,} held-out human texts of similar length scored this high."


def _describe_human_threshold(bucket: LengthBucket) -> str:
    if not bucket.machine_text_count:
        return "The score is in the usual range of human texts; how often machine texts score as low was not measured."
    result = f"at most {TARGET_FALSE_NEGATIVE_RATE:.0%} of the machine texts of similar length scored this low."
    match bucket.generator_count:
        case 0:
            return f"For the generators that the model was trained on, {result}"
        case 1:
            return f"For one held-out generator, {result}"
        case count:
            return f"For each of {count} held-out generators, {result}"


def shrink_probability(log_odds: float) -> float:
    """Map log odds to a probability between 0.3 and 0.7. The label and the order of texts are preserved."""
    return 0.5 + (_MAX_SHRUNK_PROBABILITY - 0.5) * log_odds / (abs(log_odds) + _SHRINK_HALF_POINT)


def format_upper_bound(fraction: float) -> str:
    """Format a fraction as a percentage, rounded up to one decimal place."""
    return f"{math.ceil(round(fraction * 1000, 6)) / 10:g}%"
