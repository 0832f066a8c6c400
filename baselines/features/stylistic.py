"""Stylistic features after Li et al. (2014): characters, words, syntax and structure."""

import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np

from baselines.core.detector import FloatArray
from baselines.features.words import FUNCTION_WORDS, WORD_PATTERN, split_sentences

# Unicode's categories count letters, digits, marks and symbols alike in every script.
_CATEGORIES = "Lu Ll Lo Mn Mc Nd Pd Ps Pe Pi Pf Po Sm Sc So Zs Cc".split()  # noqa: SIM905
_PUNCTUATION_GROUPS = [
    ".。۔।",
    ",，،、",
    "?？؟",
    "!！",
    ":：",
    ";；؛",
    "'’",
    '"“”«»',
    "-",
    "–—",
    "(（",
    "\n",
    "\t",
    "*•",
    "/",
    "%",
]
_MAX_WORD_LENGTH = 15


def extract_stylistic_features(texts: Sequence[str]) -> FloatArray:
    return np.array([_compute_text_features(text) for text in texts], np.float32)


def _compute_text_features(text: str) -> list[float]:
    """Return one text's features. Saved models depend on their order."""
    words = Counter(WORD_PATTERN.findall(text.lower()))
    sentences = split_sentences(text) or [""]
    line_count = sum(bool(line.strip()) for line in text.splitlines())
    words_per_sentence = max(words.total(), 1) / len(sentences)
    sizes = np.log1p([len(text), words.total(), len(words), len(sentences), line_count, words_per_sentence])
    return [
        *sizes,
        *_compute_character_features(text),
        *_compute_word_features(words),
        *_compute_sentence_features(sentences),
        line_count / len(sentences),
    ]


def _compute_character_features(text: str) -> list[float]:
    """Return the relative frequency of each Unicode category and each punctuation group."""
    characters = Counter(text)
    categories: Counter[str] = Counter()
    for character, count in characters.items():
        categories[unicodedata.category(character)] += count
    counts = [categories[category] for category in _CATEGORIES]
    counts += [sum(characters[form] for form in forms) for forms in _PUNCTUATION_GROUPS]
    return [count / max(len(text), 1) for count in counts]


def _compute_word_features(words: Counter[str]) -> list[float]:
    total = max(words.total(), 1)
    lengths: Counter[int] = Counter()
    for word, count in words.items():
        lengths[min(len(word), _MAX_WORD_LENGTH)] += count
    length_frequencies = [lengths[length] / total for length in range(1, _MAX_WORD_LENGTH + 1)]
    function_word_frequencies = [words.get(word, 0) / total for word in FUNCTION_WORDS]
    mean_length = sum(length * count for length, count in lengths.items()) / total
    frequency_spectrum = Counter(words.values())
    type_token_ratio, hapax_ratio, dis_ratio = (
        len(words) / total,
        frequency_spectrum[1] / total,
        frequency_spectrum[2] / total,
    )
    simpsons_index = sum(count * (count - 1) for count in words.values()) / total**2
    return [
        *length_frequencies,
        *function_word_frequencies,
        mean_length,
        type_token_ratio,
        hapax_ratio,
        dis_ratio,
        simpsons_index,
    ]


def _compute_sentence_features(sentences: Sequence[str]) -> list[float]:
    log_sizes = np.log1p([len(sentence) for sentence in sentences])
    capitalised = sum(sentence[:1].isupper() for sentence in sentences) / len(sentences)
    return [log_sizes.mean(), log_sizes.std(), capitalised]
