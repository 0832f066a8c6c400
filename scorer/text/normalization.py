"""Word counts, and hashes that identify a text regardless of case and white space."""

import hashlib
import string
import unicodedata
from functools import cache

PREFIX_WORD_COUNT = 8
_ASCII = bytes(range(128))
_ASCII_SPACES = bytes(code for code in _ASCII if chr(code).isspace())
_ASCII_SPACES_AND_PUNCTUATION = _ASCII_SPACES + string.punctuation.encode()
_LOWER_CASE = bytes(range(256)).lower()


def count_words(text: str) -> int:
    """Return the length of `text.split(" ")`, which boundaries index. Two spaces make an empty word."""
    return text.count(" ") + 1


def extract_non_ascii(text: str) -> str:
    """Return the non-ASCII characters of `text`. In English they are few, so searching only them is fast."""
    return "" if text.isascii() else text.encode(errors="replace").translate(None, _ASCII).decode()


@cache
def _is_normalization_invariant(character: str) -> bool:
    """Return False for marks and caseless letters too, since some of them combine with the preceding letter."""
    is_standalone = unicodedata.category(character).startswith(("P", "S", "Ll"))
    return is_standalone and unicodedata.normalize("NFKC", character) == character == character.casefold()


def hash_text(text: str) -> str:
    """Return a digest that is equal for texts that differ only in case, white space or how accents are encoded."""
    return _compute_digest(text, _fold_as_ascii(text))


def normalize_text(text: str) -> bytes:
    """Return `text` in lower case, NFKC and UTF-8, without white space and ASCII punctuation."""
    return _remove_punctuation(text, _fold_as_ascii(text))


def hash_and_normalize_text(text: str) -> tuple[str, bytes]:
    """Return `hash_text(text)` and `normalize_text(text)`, at little more than the cost of one."""
    folded = _fold_as_ascii(text)
    return _compute_digest(text, folded), _remove_punctuation(text, folded)


def _fold_as_ascii(text: str) -> bytes | None:
    """Remove case and white space with the faster bytes methods. Return None if other characters would change too."""
    folded = text.encode(errors="replace").translate(_LOWER_CASE, _ASCII_SPACES)
    non_ascii = "" if text.isascii() else folded.translate(None, _ASCII).decode()
    return folded if all(map(_is_normalization_invariant, non_ascii)) else None


def _compute_digest(text: str, folded: bytes | None) -> str:
    if folded is None:
        folded = "".join(unicodedata.normalize("NFC", text.casefold()).split()).encode(errors="replace")
    return hashlib.sha256(folded).hexdigest()[:16]


def _remove_punctuation(text: str, folded: bytes | None) -> bytes:
    if folded is None:
        folded = unicodedata.normalize("NFKC", text).casefold().encode(errors="replace")
    return folded.translate(None, _ASCII_SPACES_AND_PUNCTUATION)


def hash_prefix(text: str, boundary: int) -> str:
    """Return a digest that is equal for boundary rows that continue the same human passage.

    It covers the first human words, or the first words of a text that is entirely machine-written.
    """
    word_count = min(boundary, PREFIX_WORD_COUNT) or PREFIX_WORD_COUNT
    return hash_text(" ".join(text.split(" ", word_count)[:word_count]))
