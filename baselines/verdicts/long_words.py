"""The long-word rule, which protects short texts with a simple vocabulary, as language learners write them.

Detectors mistake such prose for machine text, and a training file of edited prose has too little of it to set a
threshold for it.
"""

import re
from collections.abc import Iterable

import numpy as np

from baselines.features.words import WORD_PATTERN

_MAX_SHORT_TEXT_WORDS = 200
_MIN_LONG_WORD_LETTERS = 7
_RATIO_QUANTILE = 0.25
_PREFIX_CHARACTERS = 1500
_LATIN_WORD = re.compile("[A-Za-z]+")


def fit_min_long_word_ratio(human_texts: Iterable[str]) -> float:
    """Return the first quartile of the texts' fractions of long words."""
    ratios = [ratio for ratio in map(_compute_long_word_ratio, human_texts) if ratio is not None]
    return float(np.quantile(ratios, _RATIO_QUANTILE)) if ratios else 0.0


def has_few_long_words(text: str, word_count: int, min_ratio: float) -> bool:
    ratio = _compute_long_word_ratio(text) if word_count <= _MAX_SHORT_TEXT_WORDS else None
    return ratio is not None and ratio < min_ratio


def _compute_long_word_ratio(text: str) -> float | None:
    """Return None for a text that is not in the Latin script."""
    prefix = text[:_PREFIX_CHARACTERS]
    words = _LATIN_WORD.findall(prefix)
    if 2 * len(words) <= len(WORD_PATTERN.findall(prefix)):
        return None
    return sum(len(word) >= _MIN_LONG_WORD_LETTERS for word in words) / len(words)
