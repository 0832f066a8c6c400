"""Synthetic texts that are long and varied enough for verdicts."""

import random

from baselines import Row

_FUNCTION_WORDS = "the of and a to in is that it was for on with as but they".split()  # noqa: SIM905
_NOUNS = [first + last for first in ("sun", "rain", "sea", "hill", "wood", "fire") for last in ("side", "light", "way")]


def generate_text(seed, word_count=60, formality=0.0):
    """`formality` is the fraction of the words that are "moreover", which the machine texts use more."""
    rng = random.Random(seed)
    words = (rng.choice(rng.choice([_FUNCTION_WORDS, _NOUNS])) for _ in range(word_count))
    return " ".join("moreover" if rng.random() < formality else word for word in words) + "."


def generate_rows(human_formality, rows_per_class=60, machine_formality=0.3):
    """Return equally many human and machine rows for each domain. `human_formality` has a value for each domain."""
    return [
        Row(generate_text(f"{domain} {label} {index}", formality=formality), label, f"domain {domain}")
        for domain, domain_formality in enumerate(human_formality)
        for label, formality in enumerate([domain_formality, machine_formality])
        for index in range(rows_per_class)
    ]
