"""Text perturbations that try to evade a detector, after RAID (Dugan et al., 2024), at the rates of its code."""

import random
import re
from collections.abc import Callable
from dataclasses import replace

from baselines.core.detector import Row
from scorer.text.normalization import count_words

type Attack = Callable[[str, random.Random], str]

_HOMOGLYPHS = str.maketrans(
    "aceiopxyABCEHIKMOPTX" + "NZ",
    # Cyrillic letters, followed by two Greek letters.
    "\u0430\u0441\u0435\u0456\u043e\u0440\u0445\u0443"
    "\u0410\u0412\u0421\u0415\u041d\u0406\u041a\u041c\u041e\u0420\u0422\u0425"
    "\u039d\u0396",
)
_ZERO_WIDTH_SPACE = "\u200b"
_CASE_SWAP_RATE = 0.05
_SPACE_INSERTION_RATE = 0.2
_MISSPELLING_RATE = 0.2
_ARTICLE_DELETION_RATE = 0.5
_TRUNCATED_FRACTION = 0.25

_FIRST_LETTER = re.compile(r"\b[^\W\d_]")
_LONG_WORD = re.compile(r"[^\W\d_]{4,}")
_ARTICLE = re.compile(r"(?<!\S)(?:a|an|the) ", re.IGNORECASE)


def replace_with_homoglyphs(text: str, rng: random.Random) -> str:
    return text.translate(_HOMOGLYPHS)


def insert_zero_width_spaces(text: str, rng: random.Random) -> str:
    return "".join(character + _ZERO_WIDTH_SPACE for character in text)


def invert_case(text: str, rng: random.Random) -> str:
    return _replace_at_random(_FIRST_LETTER, text, _CASE_SWAP_RATE, str.swapcase, rng)


def insert_spaces(text: str, rng: random.Random) -> str:
    return _replace_at_random(re.compile(" "), text, _SPACE_INSERTION_RATE, lambda space: 2 * space, rng)


def inject_misspellings(text: str, rng: random.Random) -> str:
    """Delete, repeat or transpose letters, which works in any alphabet. RAID uses a list of English misspellings."""

    def inject_typo(word: str) -> str:
        index = rng.randrange(1, len(word) - 1)
        letter, next_letter = word[index], word[index + 1]
        replacement = rng.choice([next_letter, 2 * letter + next_letter, next_letter + letter])
        return word[:index] + replacement + word[index + 2 :]

    return _replace_at_random(_LONG_WORD, text, _MISSPELLING_RATE, inject_typo, rng)


def delete_articles(text: str, rng: random.Random) -> str:
    return _replace_at_random(_ARTICLE, text, _ARTICLE_DELETION_RATE, lambda article: "", rng)


def truncate_text(text: str, rng: random.Random) -> str:
    """Keep the first `_TRUNCATED_FRACTION` of `text`, up to its last space if it has one."""
    prefix = text[: max(round(_TRUNCATED_FRACTION * len(text)), 1)]
    return prefix.rpartition(" ")[0] or prefix


ATTACKS: dict[str, Attack] = {
    "homoglyphs": replace_with_homoglyphs,
    "zero-width": insert_zero_width_spaces,
    "case": invert_case,
    "white space": insert_spaces,
    "misspellings": inject_misspellings,
    "articles": delete_articles,
    "truncation": truncate_text,
}


def apply_attack(row: Row, attack: Attack, seed: int, *, is_boundary: bool) -> Row:
    """Return `row` with its text perturbed. A boundary label is updated to index the same word."""
    rng = random.Random(f"{seed} {row.text}".encode(errors="replace"))
    if not is_boundary:
        return replace(row, text=attack(row.text, rng))
    words = row.text.split(" ")
    human, machine = (attack(" ".join(part), rng) for part in (words[: row.label], words[row.label :]))
    if row.label == 0:
        return replace(row, text=machine)
    text = human if row.label == len(words) else f"{human} {machine}"
    return replace(row, text=text, label=count_words(human))


def _replace_at_random(
    pattern: re.Pattern[str], text: str, rate: float, transform: Callable[[str], str], rng: random.Random
) -> str:
    return pattern.sub(lambda match: transform(match[0]) if rng.random() < rate else match[0], text)
