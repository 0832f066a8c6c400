"""Verdict thresholds for each language and range of text length, by split conformal prediction."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import msgspec
import numpy as np
lazy from scipy.special import betaincinv

from baselines.data.chunking import MAX_PASSAGE_WORDS, measure_length
from baselines.verdicts.held_out import HeldOutScores
from baselines.verdicts.languages import ANY_LANGUAGE, detect_languages

TARGET_FALSE_POSITIVE_RATE = 0.01
TARGET_FALSE_NEGATIVE_RATE = 0.05
MIN_WORDS = 25
MIN_CALIBRATION_TEXTS = math.ceil(1 / TARGET_FALSE_POSITIVE_RATE) - 1
CONFIDENCE = 0.95
DEFAULT_TAIL_SCALE = 1.0

_MIN_GROUP_TEXTS = 20  # A smaller domain or generator counts only among the pooled texts.
_MIN_BUCKET_TEXTS = 300
_BUCKET_TEXTS_PER_DOMAIN = 200
_MIN_DOMAINS_FOR_LOWER_THRESHOLDS = 5
_MAX_BUCKETS = 6
_TAIL_QUANTILE = 0.9


class LengthBucket(msgspec.Struct):
    """Thresholds in log odds, fitted on `text_count` human texts of `min_words` to `max_words` words."""

    min_words: int = msgspec.field(name="shortest")
    max_words: int = msgspec.field(name="longest")
    text_count: int = msgspec.field(name="texts")
    machine_threshold: float = msgspec.field(name="machine_above")
    human_threshold: float = msgspec.field(name="human_up_to")
    language: str = ANY_LANGUAGE
    domain_count: int = 0  # The domains that each meet the target false positive rate.
    machine_text_count: int = 0  # Zero if no machine texts were available for `human_threshold`.
    generator_count: int = 0  # The unseen generators that each meet the target false negative rate.

    @property
    def false_positive_rate(self) -> float:
        """An upper bound on the probability that a new human text of the same kind exceeds `machine_threshold`."""
        return _compute_rank(self.text_count, TARGET_FALSE_POSITIVE_RATE) / (self.text_count + 1)

    @property
    def false_positive_rate_bound(self) -> float:
        """An upper confidence bound on that rate, at `CONFIDENCE`, given this particular sample of texts."""
        rank = _compute_rank(self.text_count, TARGET_FALSE_POSITIVE_RATE)
        return float(betaincinv(rank, self.text_count + 1 - rank, CONFIDENCE))


class ScoredText(NamedTuple):
    """`group` is the domain of a human text, or the generator of a machine text."""

    is_human: bool
    group: str | None
    language: str
    word_count: int
    log_odds: float


def collect_scored_texts(held_out: HeldOutScores) -> list[ScoredText]:
    """Return the held-out texts that are long enough for a verdict, shortest first."""
    languages = detect_languages([row.text for row in held_out.rows])
    texts = (
        ScoredText(row.label == 0, row.model if row.label else row.source, language, measure_length(row.text), log_odds)
        for row, language, log_odds in zip(held_out.rows, languages, held_out.log_odds, strict=True)
    )
    return sorted((text for text in texts if text.word_count >= MIN_WORDS), key=lambda text: text.word_count)


def fit_buckets(texts: Sequence[ScoredText], *, min_texts: int, gives_labels: bool) -> list[LengthBucket]:
    """Return the buckets of each language that has `min_texts` human texts. `texts` must be sorted by length."""
    buckets = []
    for language in sorted({text.language for text in texts}):
        humans = [text for text in texts if text.language == language and text.is_human]
        machines = [text for text in texts if text.language == language and not text.is_human]
        if len(humans) >= min_texts:
            for indices in np.array_split(np.arange(len(humans)), _count_buckets(humans)):
                buckets.append(_fit_bucket([humans[index] for index in indices], machines, gives_labels))
    for shorter, longer in pairwise(buckets):
        # Length reduces a score's noise but not its shift in a new domain, which a few domains underestimate.
        if shorter.language == longer.language and 1 < shorter.domain_count < _MIN_DOMAINS_FOR_LOWER_THRESHOLDS:
            longer.machine_threshold = max(longer.machine_threshold, shorter.machine_threshold)
    return buckets


def fit_tail_scale(texts: Sequence[ScoredText]) -> float:
    """Return the scale of an exponential upper tail for the log odds of passage-length human texts."""
    log_odds = np.array([text.log_odds for text in texts if text.is_human and text.word_count <= MAX_PASSAGE_WORDS])
    if len(log_odds) < MIN_CALIBRATION_TEXTS:
        return DEFAULT_TAIL_SCALE
    excesses = log_odds - np.quantile(log_odds, _TAIL_QUANTILE)
    return float(excesses[excesses > 0].mean()) if excesses.max() > 0 else DEFAULT_TAIL_SCALE


def _count_buckets(humans: Sequence[ScoredText]) -> int:
    """Each domain needs enough texts in each bucket, but short texts need their own bucket in any case."""
    by_domains = len(humans) // (_BUCKET_TEXTS_PER_DOMAIN * max(len(_split_groups(humans)), 1))
    return max(min(len(humans) // _MIN_BUCKET_TEXTS, max(by_domains, 2), _MAX_BUCKETS), 1)


def _fit_bucket(humans: Sequence[ScoredText], machines: Sequence[ScoredText], gives_labels: bool) -> LengthBucket:
    min_words, max_words = humans[0].word_count, humans[-1].word_count
    by_domain = [_compute_upper_threshold(domain) for domain in _split_groups(humans)]
    machine_threshold = max([_compute_upper_threshold(humans), *by_domain]) + _compute_margin(by_domain)

    generators = _split_groups(machines)
    groups = [_select_by_length(group, min_words, max_words) for group in [machines, *generators]]
    machine_text_count = len(groups[0]) if len(machines) >= _MIN_GROUP_TEXTS else 0
    if machine_text_count:
        pooled, *by_generator = map(_compute_lower_threshold, groups)
        # Differences among generators that all get the machine label say nothing about those that do not.
        human_threshold = min([pooled, *by_generator]) - _compute_margin([min(value, 0) for value in by_generator])
    else:
        quantile = _TAIL_QUANTILE if gives_labels else 0.5
        human_threshold = float(np.quantile([text.log_odds for text in humans], quantile))
    if gives_labels:  # A verdict never contradicts the label.
        machine_threshold, human_threshold = max(machine_threshold, 0.0), min(human_threshold, 0.0)
    return LengthBucket(
        min_words,
        max_words,
        len(humans),
        machine_threshold,
        min(human_threshold, machine_threshold),
        language=humans[0].language,
        domain_count=len(by_domain),
        machine_text_count=machine_text_count,
        generator_count=len(generators),
    )


def _compute_margin(thresholds: Sequence[float]) -> float:
    """A new group is worse than all k known ones with probability 1 / (k + 1), so add that part of their range."""
    return (max(thresholds) - min(thresholds)) / (len(thresholds) + 1) if thresholds else 0.0


def _split_groups(texts: Sequence[ScoredText]) -> list[list[ScoredText]]:
    groups = defaultdict(list)
    for text in texts:
        groups[text.group].append(text)
    return [group for name, group in groups.items() if name and len(group) >= _MIN_GROUP_TEXTS]


def _select_by_length(texts: Sequence[ScoredText], min_words: int, max_words: int) -> list[ScoredText]:
    """Return the texts within the range of lengths, or the nearest `_MIN_GROUP_TEXTS` if the range has fewer."""

    def compute_distance(text: ScoredText) -> int:
        return max(min_words - text.word_count, text.word_count - max_words, 0)

    in_range_count = sum(compute_distance(text) == 0 for text in texts)
    return sorted(texts, key=compute_distance)[: max(in_range_count, _MIN_GROUP_TEXTS)]


def _compute_upper_threshold(humans: Sequence[ScoredText]) -> float:
    return sorted(text.log_odds for text in humans)[-_compute_rank(len(humans), TARGET_FALSE_POSITIVE_RATE)]


def _compute_lower_threshold(machines: Sequence[ScoredText]) -> float:
    """The result is just below the score at the conformal rank, so that machine texts with that score are excluded."""
    rank = _compute_rank(len(machines), TARGET_FALSE_NEGATIVE_RATE)
    return math.nextafter(sorted(text.log_odds for text in machines)[rank - 1], -math.inf)


def _compute_rank(text_count: int, error_rate: float) -> int:
    """Return the rank of the score that becomes the threshold. The most extreme score has rank 1."""
    return max(math.floor((text_count + 1) * error_rate), 1)
