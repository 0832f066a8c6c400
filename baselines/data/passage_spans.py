"""Split a document into passages that end with a sentence, and pool the passages' scores."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import regex

TARGET_PASSAGE_WORDS = 90
_MAX_SHIFT_WORDS = 20
_MAX_WORD_CHARACTERS = 40

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = regex.compile(rf"[{_UNSPACED}]{{1,2}}|[^\s{_UNSPACED}]{{1,{_MAX_WORD_CHARACTERS}}}")
_SENTENCE_END = regex.compile(r"""(?<!\b\p{Lu}|\b(?:Mr|Mrs|Ms|Dr|St|e\.g|i\.e))[.!?。！？؟۔।]+["'”’»)\]*_]*$""")


class PassageSpan(NamedTuple):
    """The character offsets of a passage, which is `text[start:end]`."""

    start: int
    end: int
    word_count: int


def find_passage_spans(text: str) -> list[PassageSpan]:
    """Split `text` into passages of about `TARGET_PASSAGE_WORDS` words. Every word is in exactly one passage.

    Each split moves to the nearest sentence end within `_MAX_SHIFT_WORDS` words. White space has no effect, so a
    hard-wrapped copy of a text gives the same passages. A text without words gives one empty span.
    """
    words = list(_WORD.finditer(text))
    if not words:
        return [PassageSpan(0, 0, 0)]
    passage_count = max(round(len(words) / TARGET_PASSAGE_WORDS), 1)
    splits = [_find_split(words, len(words) * index // passage_count) for index in range(1, passage_count)]
    return [
        PassageSpan(words[start].start(), words[end - 1].end(), end - start)
        for start, end in pairwise([0, *splits, len(words)])
    ]


def _find_split(words: Sequence[regex.Match[str]], target: int) -> int:
    """Return the index of the word nearest to `target` that starts a sentence, or `target` if none is near."""
    nearby = sorted(range(target - _MAX_SHIFT_WORDS, target + _MAX_SHIFT_WORDS + 1), key=lambda i: abs(i - target))
    return next((index for index in nearby if _SENTENCE_END.search(words[index - 1][0])), target)


def pool_log_odds(spans: Sequence[PassageSpan], log_odds: Sequence[float]) -> float:
    """Return a document's log odds: the mean of its passages' `log_odds`, weighted by their word counts."""
    weights = [max(span.word_count, 1) for span in spans]
    return sum(weight * value for weight, value in zip(weights, log_odds, strict=True)) / sum(weights)
