"""Count the words of a text in any script, and group rows by length."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise

# Word processors count each Chinese or Japanese character as a word.
_CJK_CHARACTER = "[\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003134f]"
# Thai, Lao, Tibetan, Burmese and Khmer have no spaces between words, which have about four characters.
_UNSPACED_WORD = "[\u0e00-\u109f\u1780-\u17ff]{1,4}"
_CJK_PUNCTUATION = re.compile("[\u3001-\u303f\uff01-\uff0f\uff1a-\uff20]")
_WORD_WITHOUT_SPACES = re.compile(f"{_CJK_CHARACTER}|{_UNSPACED_WORD}")
_BUCKET_STARTS = (0, 50, 100, 200, 400, 800)

_ASCII_SPACES = b" \t\n\v\f\r"
# The UTF-8 lead bytes of all characters in the scripts above.
_UNSPACED_LEAD_BYTES = b"\xe0\xe1\xe3\xe4\xe5\xe6\xe7\xe8\xe9\xef\xf0"
_BYTE_CLASSES = b"".join(
    b" " if byte in _ASCII_SPACES else b"?" if byte in _UNSPACED_LEAD_BYTES else b"w" for byte in range(256)
)


def count_reading_words(text: str) -> int:
    """Return the word count that a word processor gives. Boundary labels index a different count."""
    byte_classes = f" {text}".encode(errors="replace").translate(_BYTE_CLASSES)
    if b"?" not in byte_classes:
        return byte_classes.count(b" w")  # This is several times faster than `str.split`.
    remainder, unspaced_count = _WORD_WITHOUT_SPACES.subn(" ", text)
    return unspaced_count + len(_CJK_PUNCTUATION.sub(" ", remainder).split())


def group_rows_by_length(lengths: Sequence[int | None]) -> dict[str, list[int]]:
    """Return the row indices in each non-empty length bucket, shortest first. A length of None is in no bucket."""
    buckets: list[list[int]] = [[] for _ in _BUCKET_STARTS]
    for row, length in enumerate(lengths):
        if length is not None:
            buckets[bisect_right(_BUCKET_STARTS, length) - 1].append(row)
    names = [f"{start} to {end - 1}" for start, end in pairwise(_BUCKET_STARTS)] + [f"{_BUCKET_STARTS[-1]} or more"]
    return {name: rows for name, rows in zip(names, buckets, strict=True) if rows}
