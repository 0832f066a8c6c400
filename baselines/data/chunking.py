"""Split texts into passages, so that a detector can read any length in pieces like those it was trained on."""

import random
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain, pairwise

import numpy as np
import regex

from baselines.core.detector import FloatArray, Row
from scorer.text.normalization import extract_non_ascii

MAX_PASSAGE_WORDS = 160
_MIN_CROP_WORDS = 50
_MAX_WORD_LENGTH = 40  # Characters. A longer run counts as several words.

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
# In a script without spaces, two characters count as one word.
_WORD = regex.compile(rf"[{_UNSPACED}]{{1,2}}|[^\s{_UNSPACED}]{{1,{_MAX_WORD_LENGTH}}}")
# The Unicode blocks of those scripts, as a fast prefilter.
_UNSPACED_RANGE = re.compile(r"[\u0e00-\u19ff\u2e80-\U0003ffff]")


def measure_length(text: str) -> int:
    """Return the number of words, in a measure that is comparable between scripts with and without spaces."""
    words = text.split()
    if not _UNSPACED_RANGE.search(extract_non_ascii(text)) and max(map(len, words), default=0) <= _MAX_WORD_LENGTH:
        return len(words)  # The same count, many times faster.
    return len(_WORD.findall(text))


def split_passages(text: str, max_words: int = MAX_PASSAGE_WORDS) -> list[str]:
    """Split `text` into the fewest passages of equal length that have at most `max_words` words each."""
    starts = [word.start() for word in _WORD.finditer(text)]
    passage_count = max(-(-len(starts) // max_words), 1)
    offsets = [starts[len(starts) * index // passage_count] for index in range(1, passage_count)]
    return [text[start:end].strip() for start, end in pairwise([0, *offsets, len(text)])]


def crop_text(text: str, max_words: int = MAX_PASSAGE_WORDS) -> str:
    """Return one passage of random length and position. It is a function of the text, so it can be cached."""
    rng = random.Random(text)
    return rng.choice(split_passages(text, rng.randint(min(_MIN_CROP_WORDS, max_words), max_words)))


def crop_rows(rows: Sequence[Row], max_words: int | None) -> Sequence[Row]:
    """Return the rows with each text cropped, or unchanged if `max_words` is None."""
    return [replace(row, text=crop_text(row.text, max_words)) for row in rows] if max_words else rows


def map_passages(
    transform: Callable[[Sequence[str]], FloatArray], texts: Sequence[str], max_words: int
) -> list[FloatArray]:
    """Call `transform` once on the passages of all `texts`, and return its output rows grouped by text."""
    passages_by_text = [split_passages(text, max_words) for text in texts]
    outputs = transform(list(chain.from_iterable(passages_by_text)))
    ends = np.cumsum([len(passages) for passages in passages_by_text])
    return np.split(outputs, ends[:-1])
