"""Detect texts that are unlike the calibration texts. A detector's score for such a text is unreliable."""

import re
import string
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from itertools import pairwise
from statistics import median
from typing import Self

import msgspec

from baselines.core.detector import Row
from baselines.features.words import WORD_PATTERN
from scorer.text.normalization import extract_non_ascii

_PREFIX_CHARACTERS = 1200  # Words are counted in this prefix, and letters in the entire text.
_ASCII_LETTERS = string.ascii_letters.encode()
_ASCII_WORD = re.compile(r"[a-z0-9]+(?:['’][a-z]+)?")  # What WORD finds where all letters are ASCII, but faster.
_VOCABULARY_SIZE = 200
_MAX_VOCABULARIES = 64
_MIN_SCRIPT_FRACTION = 0.01
_MAX_FOREIGN_FRACTION = 0.2
_MIN_LETTER_FRACTION = 0.5
# Each minimum is this factor times the median over the calibration texts.
_COMMON_WORD_FACTOR = 0.45
_DISTINCT_BIGRAM_FACTOR = 0.5


class OutOfDistributionFilter(msgspec.Struct, dict=True):
    scripts: list[str]
    vocabularies: list[list[str]]  # The most frequent words of each domain, and so of each language.
    min_common_word_ratio: float = msgspec.field(name="least_common_words")
    min_distinct_bigram_ratio: float = msgspec.field(name="least_variety")

    @classmethod
    def from_rows(cls, rows: Sequence[Row]) -> Self:
        words = [_extract_words(row.text) for row in rows]
        domains = defaultdict(list)
        for row, row_words in zip(rows, words, strict=True):
            domains[row.source].append(row_words)
        largest = sorted(domains.values(), key=len, reverse=True)[:_MAX_VOCABULARIES]
        letters = _count_letters_by_script("".join(row.text[:_PREFIX_CHARACTERS] for row in rows))
        scripts = [name for name, count in letters.items() if count >= _MIN_SCRIPT_FRACTION * letters.total()]
        result = cls(sorted(scripts), list(map(_find_common_words, largest)), 0, 0)
        common_word_ratios = (max(result._iter_common_word_ratios(row_words)) for row_words in words)
        result.min_common_word_ratio = _COMMON_WORD_FACTOR * median(common_word_ratios)
        result.min_distinct_bigram_ratio = _DISTINCT_BIGRAM_FACTOR * median(map(_compute_distinct_bigram_ratio, words))
        return result

    def get_abstain_reason(self, text: str) -> str | None:
        """Return a sentence on why `text` is out of distribution, or None if it is not."""
        letters = _count_letters_by_script(text)
        if letters.total() < _MIN_LETTER_FRACTION * (len(text) - text.count(" ")):
            return "The text is mostly digits or symbols."
        foreign = Counter({script: count for script, count in letters.items() if script not in self.scripts})
        if foreign.total() > _MAX_FOREIGN_FRACTION * letters.total():
            ((script, _),) = foreign.most_common(1)
            return f"The text is in a script ({script}) that the model was not calibrated on."
        words = _extract_words(text)
        if _compute_distinct_bigram_ratio(words) < self.min_distinct_bigram_ratio:
            return "The text repeats itself far more than those that the model was calibrated on."
        if all(ratio < self.min_common_word_ratio for ratio in self._iter_common_word_ratios(words)):
            return "The text is not prose in a language that the model was calibrated on."
        return None

    @cached_property
    def _word_sets(self) -> list[frozenset[str]]:
        return list(map(frozenset, self.vocabularies))

    def _iter_common_word_ratios(self, words: Sequence[str]) -> Iterator[float]:
        return (sum(map(common.__contains__, words)) / max(len(words), 1) for common in self._word_sets)


def _extract_words(text: str) -> list[str]:
    prefix = text[:_PREFIX_CHARACTERS].lower()
    return (WORD_PATTERN if WORD_PATTERN.search(extract_non_ascii(prefix)) else _ASCII_WORD).findall(prefix)


def _find_common_words(texts: Sequence[Sequence[str]]) -> list[str]:
    """Return only words that occur in several texts, so that a saved model reveals nothing of a single text."""
    document_counts = Counter(word for words in texts for word in dict.fromkeys(words) if word.isalpha())
    return sorted(word for word, count in document_counts.most_common(_VOCABULARY_SIZE) if count > 1)


def _compute_distinct_bigram_ratio(words: Sequence[str]) -> float:
    bigrams = list(pairwise(words))
    return len(set(bigrams)) / max(len(bigrams), 1)


def _count_letters_by_script(text: str) -> Counter[str]:
    in_ascii = text.encode("ascii", errors="ignore")
    letters = Counter(Latin=len(in_ascii) - len(in_ascii.translate(None, delete=_ASCII_LETTERS)))
    for character, count in Counter(extract_non_ascii(text)).items():
        if script := _get_script(character):
            letters[script] += count
    return letters


@cache
def _get_script(character: str) -> str | None:
    """Return the script of a letter or mark, which is the first word of its Unicode name. Otherwise None."""
    if unicodedata.category(character)[0] not in "LM":
        return None
    script = unicodedata.name(character, "unknown").split()[0].title()
    return "Han" if script == "Cjk" else script
