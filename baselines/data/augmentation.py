"""Data augmentation with the errors of learners of English, which a training file of edited prose lacks."""

import random
import zlib
from collections.abc import Callable, Sequence

from baselines.core.detector import Row

_ERROR_RATE_RANGE = (0.03, 0.1)  # Errors per word.
_ARTICLES = ("a", "an", "the")
_PREPOSITIONS = ("in", "on", "at", "to", "for", "of", "with")
_WRONG_VERB = {"is": "are", "are": "is", "was": "is", "were": "was", "has": "have", "have": "has", "be": "is"}
_MIN_STEM_LENGTH = 4

WordPerturbation = Callable[[str, random.Random], str]


def build_error_augmented_rows(rows: Sequence[Row], fraction: float) -> list[Row]:
    """Return copies of about `fraction` of the rows, with errors and the human label. A text's hash selects it."""
    selected = [row for row in rows if zlib.crc32(row.text.encode()) < fraction * 2**32]
    copies = [Row(inject_errors(row.text), 0, row.source) for row in selected]
    return [copy for copy, row in zip(copies, selected, strict=True) if copy.text != row.text]


def inject_errors(text: str) -> str:
    """Return `text` with grammar, spelling and punctuation errors. The result is a function of the text alone."""
    rng = random.Random(text)
    words = text.split(" ")
    perturbations = rng.sample(_PERTURBATIONS, rng.randint(2, len(_PERTURBATIONS)))
    remaining_errors = round(rng.uniform(*_ERROR_RATE_RANGE) * len(words))
    for index in rng.sample(range(len(words)), len(words)):
        if not remaining_errors:
            break
        perturbed = rng.choice(perturbations)(words[index], rng)
        remaining_errors -= perturbed != words[index]
        words[index] = perturbed
    return " ".join(filter(None, words))


def _perturb_article(word: str, rng: random.Random) -> str:
    if word in _PREPOSITIONS and rng.random() < 0.3:
        return f"{word} the"
    return "" if word in _ARTICLES else word


def _perturb_preposition(word: str, rng: random.Random) -> str:
    return rng.choice(("", *_PREPOSITIONS)) if word in _PREPOSITIONS else word


def _perturb_suffix(word: str, rng: random.Random) -> str:
    for suffix in ("s", "ed", "ing", "ly"):
        if word.endswith(suffix) and len(word) - len(suffix) >= _MIN_STEM_LENGTH:
            return word.removesuffix(suffix)
    return _WRONG_VERB.get(word, word)


def _perturb_spelling(word: str, rng: random.Random) -> str:
    if len(word) <= _MIN_STEM_LENGTH or not word.isalpha() or rng.random() < 0.7:
        return word
    index = rng.randrange(1, len(word) - 1)
    start, letter, following, end = word[:index], word[index], word[index + 1], word[index + 2 :]
    return start + rng.choice([following, following + letter, letter + letter + following]) + end


def _perturb_punctuation(word: str, rng: random.Random) -> str:
    if word.endswith("."):
        return word.removesuffix(".") + ","
    return word.removesuffix(",").replace("'", "").lower()


_PERTURBATIONS: list[WordPerturbation] = [
    _perturb_article,
    _perturb_preposition,
    _perturb_suffix,
    _perturb_spelling,
    _perturb_punctuation,
]
