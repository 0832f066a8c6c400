"""NELA's six groups (Horne et al., 2019): style, complexity, bias, affect, moral and event.

The lexicons are those of the nela_features and vaderSentiment packages. Their code needs NLTK's downloaded models,
so parts of speech, locations and dates are found by word lists and patterns instead.
"""

import math
import re
import string
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, lru_cache

import numpy as np
lazy from nela_features.nela_features import ACL13_DICT, MORAL_FOUNDATION_DICT
lazy from nltk.stem import PorterStemmer
lazy from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

from baselines.core.detector import FloatArray
from baselines.features.words import WORD_CLASSES, WORD_PATTERN, split_sentences

_SUFFIXES = (
    "ly",
    "ing",
    "ed",
    "s",
    "est",
    "er",
    ("tion", "sion", "ment", "ness", "ity"),
    ("ous", "ive", "ful", "al", "ble"),
)
_MAX_STEMMED_LENGTH = 50
_SYLLABLE = re.compile(r"[aeiouy]+(?!$)|[aiouy]$|le$")
_CAPITALS = re.compile(r"\b[A-Z]{2,}\b")
_NAME = re.compile(r"[a-z,] [A-Z][a-z]")
_LOCATION = re.compile(r" (?:in|at|near|from|across) (?:the )?[A-Z][a-z]")
_DATE = re.compile(
    r"\b(?:1[0-9]{3}|20[0-9]{2}|[0-9]{1,2}[/:][0-9]{2}|January|February|March|April|May|June|July|August|"
    r"September|October|November|December|(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day)\b"
)


class _Lexicons:
    def __init__(self) -> None:
        self.word_sets = [*WORD_CLASSES.values(), *(frozenset(ACL13_DICT[name]) for name in sorted(ACL13_DICT))]
        self.stem_sets = [frozenset(MORAL_FOUNDATION_DICT[name]) for name in sorted(MORAL_FOUNDATION_DICT)]
        self.hedges = re.compile("|".join(sorted(re.escape(hedge) for hedge in ACL13_DICT["hedges"] if " " in hedge)))
        self.valence: dict[str, float] = SentimentIntensityAnalyzer().lexicon
        self.stem: Callable[[str], str] = PorterStemmer().stem


_load_lexicons = cache(_Lexicons)


def extract_nela_features(texts: Sequence[str]) -> FloatArray:
    return np.array([_compute_text_features(text) for text in texts], np.float32)


@lru_cache(maxsize=200_000)
def _compute_word_features(word: str) -> FloatArray:
    """Return one word's contribution to its text's counts. Saved models depend on the order of the features."""
    lexicons = _load_lexicons()
    syllables = max(len(_SYLLABLE.findall(word)), 1)
    stem = lexicons.stem(word[:_MAX_STEMMED_LENGTH])
    valence = lexicons.valence.get(word, 0.0)
    complexity = [len(word), syllables, syllables >= 3, len(word) > 6]
    style = [word.isdigit(), *(word.endswith(suffix) for suffix in _SUFFIXES)]
    classes_and_bias = [word in words for words in lexicons.word_sets]
    affect = [max(valence, 0), max(-valence, 0), valence == 0]
    moral = [stem in stems for stems in lexicons.stem_sets]
    return np.array([*complexity, *style, *classes_and_bias, *affect, *moral], np.float32)


def _compute_text_features(text: str) -> list[float]:
    words = Counter(WORD_PATTERN.findall(text.lower()))
    word_count = max(words.total(), 1)
    word_features = np.array([_compute_word_features(word) for word in words or [""]])
    means = np.array(list(words.values()) or [0], np.float32) @ word_features / word_count
    readability = _compute_readability(word_count / max(len(split_sentences(text)), 1), *means[:4])
    rates = [count / word_count for count in _count_patterns(text)]
    return [*means, *np.arcsinh(readability), len(words) / word_count, math.log(word_count), *rates]


def _compute_readability(
    sentence_length: float, letters: float, syllables: float, polysyllabic_ratio: float, long_ratio: float
) -> list[float]:
    """Return four published readability scores, from means per sentence and per word."""
    flesch_kincaid = 0.39 * sentence_length + 11.8 * syllables - 15.59
    smog = 1.043 * math.sqrt(30 * polysyllabic_ratio * sentence_length) + 3.1291
    coleman_liau = 5.88 * letters - 29.6 / sentence_length - 15.8
    lix = sentence_length + 100 * long_ratio
    return [flesch_kincaid, smog, coleman_liau, lix]


def _count_patterns(text: str) -> list[int]:
    punctuation_counts = [text.count(character) for character in '"!?,.:(']
    punctuation_total = sum(map(text.count, string.punctuation))
    hedges = len(_load_lexicons().hedges.findall(text.lower()))
    events = [len(pattern.findall(text)) for pattern in (_CAPITALS, _NAME, _LOCATION, _DATE)]
    return [*punctuation_counts, punctuation_total, hedges, *events]
