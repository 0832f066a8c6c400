"""Features of each cut, from a tagger's logits and a language model's statistics, in linear time.

A tagger's mean logit varies between texts, so most features are contrasts between the two sides of a cut.
"""

from typing import NamedTuple

import numpy as np

from baselines.core.detector import BoolArray, FloatArray, IntArray
from baselines.detectors.boundary.augmentation import find_sentence_starts
from baselines.features.token_statistics import TokenStatistic

_TYPICALITY_RANGE = (-6, 3)  # Limits the effect of one rare word.
_EDGE_WORDS = 3  # Added to each side of a cut, so that a side of one word does not look like a clear contrast.
_MIN_STD = 1e-3
_TAIL_LOG_RANK = 4  # About rank 50, the usual limit of top-k sampling.
_MAX_TAIL_DEPTH = 4
_TAIL_DEPTH_PER_SQUARED_ENTROPY = 0.04
_NEAR_WORDS = 6
_FAR_WORDS = 24

# The decoder's weights share one penalty, so these scale each feature to about 1.
_CONTRAST_UNIT = 3
_SQUARED_CONTRAST_UNIT = 30
_SUM_WEIGHT = 0.03
_CONFIDENT_TAG = 4
_CONFIDENT_START = 3
_STEP_WEIGHT = 3
_TYPICAL_STEP = 2


class WordSignals(NamedTuple):
    """Each field has one value for each word of a text."""

    tags: FloatArray  # The tagger's logit of "machine word".
    starts: FloatArray  # The tagger's logit of "first machine word".
    typicality: FloatArray  # The log-probability under the language model, minus its expected value.
    log_rank: FloatArray  # Of the word's rank under the language model.
    tail_excess: FloatArray  # How far its tokens reach into the tail that samplers truncate, less the expected value.
    is_sentence_start: BoolArray

    @classmethod
    def from_statistics(
        cls, text: str, tags: FloatArray, starts: FloatArray, token_statistics: FloatArray, word_indices: IntArray
    ) -> WordSignals:
        """Return the signals of `text`. `word_indices` has the word of each row of `token_statistics`."""
        tail_depth = (np.log1p(token_statistics[:, TokenStatistic.RANK]) - _TAIL_LOG_RANK).clip(0, _MAX_TAIL_DEPTH)
        expected_depth = _TAIL_DEPTH_PER_SQUARED_ENTROPY * token_statistics[:, TokenStatistic.ENTROPY] ** 2
        tail_excess = np.bincount(word_indices, tail_depth - expected_depth, len(tags)).astype(float)
        statistics = average_by_word(token_statistics, word_indices, len(tags))
        typicality = statistics[:, TokenStatistic.LOG_PROBABILITY] + statistics[:, TokenStatistic.ENTROPY]
        log_rank = np.log1p(statistics[:, TokenStatistic.RANK])
        is_sentence_start = np.isin(np.arange(len(tags)), find_sentence_starts(text.split(" "))[1:])
        return cls(tags, starts, typicality.clip(*_TYPICALITY_RANGE), log_rank, tail_excess, is_sentence_start)


def compute_cut_features(signals: WordSignals) -> FloatArray:
    """Return a row of features for each cut. Saved models depend on the order of the columns."""
    # A generator's words can be more or less likely than a human's, so a change counts in either direction.
    change = (compute_contrast(signals.typicality) - compute_contrast(signals.log_rank)) / 2
    is_first_word = np.arange(len(change)) == 0
    columns = [np.logaddexp(change, -change), signals.starts, is_first_word, *compute_tag_features(signals.tags)]
    return np.column_stack(columns)


def compute_tag_features(tags: FloatArray) -> list[FloatArray]:
    """Return the features of each cut that depend on the tag logits."""
    contrast = compute_contrast(tags)
    return [
        contrast / _CONTRAST_UNIT,
        contrast * abs(contrast) / _SQUARED_CONTRAST_UNIT,
        compute_local_difference(tags, _NEAR_WORDS),
        compute_local_difference(tags, _FAR_WORDS),
        _SUM_WEIGHT * sum_suffixes(tags),
    ]


def compute_gate_features(signals: WordSignals) -> FloatArray:
    """Return a constant 1, and measures of how closely the tags form one confident step from human to machine."""
    tags = signals.tags
    contrast = compute_contrast(tags)
    step = contrast.max() / np.sqrt(len(tags))  # About 1 for a perfect step.
    after_step = tags[contrast.argmax() :]
    second_half = tags[len(tags) // 2 :]
    return np.array(
        [
            1,
            _STEP_WEIGHT * step - _TYPICAL_STEP,
            after_step.mean() / _CONFIDENT_TAG - 1,
            second_half.mean() / _CONFIDENT_TAG - 1,
            second_half.std() - 1,
            signals.starts.max() / _CONFIDENT_START,
        ]
    )


def compute_contrast(series: FloatArray) -> FloatArray:
    """Return, for each cut, a t-like statistic of how much higher the series is after it than before."""
    words_before = np.arange(len(series))
    words_after = len(series) - words_before
    noise = np.sqrt((words_before + _EDGE_WORDS) * (words_after + _EDGE_WORDS) / len(series))
    excess_after = -_sum_centered_prefixes(series)[:-1]
    return excess_after / noise / (series.std() + _MIN_STD)


def compute_local_difference(series: FloatArray, window_size: int) -> FloatArray:
    """Return, for each cut, the mean of the next `window_size` values minus the mean of the previous ones."""
    sums = _sum_centered_prefixes(series)
    cuts = np.arange(len(series))
    sums_after = sums[np.minimum(cuts + window_size, len(series))] - sums[cuts]
    sums_before = sums[cuts] - sums[np.maximum(cuts - window_size, 0)]
    return (sums_after - sums_before) / window_size


def average_by_word(token_values: FloatArray, word_indices: IntArray, word_count: int) -> FloatArray:
    """Return the mean of each word's rows of `token_values`, or zeros for a word without tokens."""
    sums = np.zeros((word_count, token_values.shape[1]))
    np.add.at(sums, word_indices, token_values)
    return sums / np.maximum(np.bincount(word_indices, minlength=word_count), 1)[:, None]


def sum_suffixes(series: FloatArray) -> FloatArray:
    return np.cumsum(series[::-1])[::-1]


def standardize_series(series: FloatArray) -> FloatArray:
    return (series - series.mean()) / (series.std() + _MIN_STD)


def _sum_centered_prefixes(series: FloatArray) -> FloatArray:
    return np.append(0, np.cumsum(series - series.mean()))
