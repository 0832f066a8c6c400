"""Map author names to labels. An ambiguous name is an error, because a wrong match is a wrong gold label."""

import re
import unicodedata

from scorer.errors import InputError, format_value
from scorer.labels import is_machine_name
from scorer.tracks.definitions import TRACKS, Track

HUMAN, MACHINE = TRACKS["a-mono"].classes
_SPELLINGS = {
    HUMAN: ("human", "humans", "human written", "human text", "human texts"),
    MACHINE: ("machine", "machines", "machine generated", "machine text", "machine texts"),
}
# The names that M4's files use for two classes of subtask B.
_ALIASES = {"chatGPT": ("gpt-3.5",), "cohere": ("command",)}


def normalize_author(name: str) -> str:
    """Return `HUMAN` or `MACHINE` for a common spelling of either, and otherwise `name` stripped."""
    spelling = re.sub(r"[\W_]+", " ", unicodedata.normalize("NFKC", name)).strip().casefold()
    return next((author for author, spellings in _SPELLINGS.items() if spelling in spellings), name.strip())


def is_known_author(name: str, track: Track | None) -> bool:
    """Return whether `name`, such as a file stem, is a class name or the name of a language model."""
    class_names = [HUMAN, MACHINE, *TRACKS["b"].classes, *(track.classes if track else ())]
    return normalize_author(name).casefold() in map(str.casefold, class_names) or is_machine_name(name)


def get_author_label(author: str, track: Track) -> int:
    """Return 0 for a human, and otherwise the label of the class whose name `author` contains as whole words.

    Raises `InputError` unless exactly one class matches.
    """
    if track.human_label not in (0, None):
        raise InputError(f"a corpus needs label 0 to be human, but in track {track.name} {track.label_hint}")
    if author == HUMAN or author.casefold() == track.classes[0].casefold():
        return 0
    if track.is_binary:
        return 1
    matches = [name for name in track.classes[1:] if _matches_class(author, name)]
    # The most specific class wins: gpt-4-turbo-preview is gpt-4-turbo, not gpt-4.
    specific = [name for name in matches if not any(other != name and _contains_name(other, name) for other in matches)]
    if len(specific) != 1:
        raise InputError(
            f"the generator {format_value(author)} must match exactly one class of track {track.name}, "
            f"but matches {len(specific)}; {track.label_hint}"
        )
    return track.classes.index(specific[0])


def _matches_class(author: str, class_name: str) -> bool:
    return any(_contains_name(author, name) for name in (class_name, *_ALIASES.get(class_name, ())))


def _contains_name(author: str, name: str) -> bool:
    """Match whole words: text-davinci-003 and davinci003 contain davinci; gpt-4o and gpt-4.1 do not contain gpt-4."""
    lookahead = r"(?![a-z0-9]|\.\d)" if name[-1].isdigit() else "(?![a-z])"
    return bool(re.search(rf"(?<![a-z0-9]){re.escape(name)}{lookahead}", author, re.IGNORECASE))
