"""Classify label names as human or machine. Detectors assume that label 0 is human, so the order matters."""

import re
from collections.abc import Sequence
from itertools import permutations
from typing import Literal

Author = Literal["human", "machine"]

_HUMAN_WORDS = frozenset({"human", "humans", "person", "people", "student", "students", "pupil", "real", "authentic"})
_MACHINE_WORDS = frozenset({"machine", "machines", "ai", "llm", "bot", "fake", "synthetic", "artificial"})
_GENERATOR_WORDS = frozenset(
    {"gpt", "chatgpt", "openai", "claude", "gemini", "llama", "copilot", "cohere", "davinci", "bloomz", "dolly"}
)
_WORDS_BY_AUTHOR: dict[Author, frozenset[str]] = {"human": _HUMAN_WORDS, "machine": _MACHINE_WORDS | _GENERATOR_WORDS}
_MACHINE_NAME_AFFIXES = {"generated", "written", "o", "b", "turbo", "mini"}
_NEGATIONS = {"no", "non", "not"}


def classify_label_name(name: str) -> Author | None:
    """Return the author that a name such as "Student" or "AI-generated" means, or None for neither or both."""
    words = set(re.findall("[a-z]+", name.lower()))
    authors = [author for author, keywords in _WORDS_BY_AUTHOR.items() if not words.isdisjoint(keywords)]
    return authors[0] if len(authors) == 1 and words.isdisjoint(_NEGATIONS) else None


def is_human_name(name: str) -> bool:
    return name.strip().lower() in _HUMAN_WORDS


def is_machine_name(name: str) -> bool:
    """Return whether `name` names only a machine, as "AI-generated" and "gpt-4o" do, and "ai-news" does not."""
    words = set(re.findall("[a-z]+", name.lower()))
    return classify_label_name(name) == "machine" and words <= _WORDS_BY_AUTHOR["machine"] | _MACHINE_NAME_AFFIXES


def find_overlapping_labels(names: Sequence[str]) -> tuple[str, str] | None:
    """Return two names of which the first includes the second, as "AI" includes "ChatGPT", if there are any."""
    for general, specific in permutations(names, 2):
        for general_words, specific_words in (
            (_HUMAN_WORDS, _HUMAN_WORDS),
            (_MACHINE_WORDS, _WORDS_BY_AUTHOR["machine"]),
        ):
            if general.lower() in general_words and specific.lower() in specific_words:
                return general, specific
    return None


def find_human_label(names: Sequence[str]) -> int | None:
    """Return the index of the only human name, if any. Of two names, a machine's implies that the other is human."""
    match authors := list(map(classify_label_name, names)):
        case [None, "machine"]:
            return 0
        case ["machine", None]:
            return 1
    return authors.index("human") if authors.count("human") == 1 else None


def sort_human_first(names: Sequence[str]) -> tuple[str, ...]:
    """Return `names` in the label order of a new track: the human name first, and the rest alphabetically."""
    ordered = sorted(names, key=lambda name: (classify_label_name(name) != "human", name.casefold()))
    return tuple(reversed(ordered) if find_human_label(ordered) == 1 else ordered)
