"""Shared prefixes. Two texts that continue one human passage diverge at its end, which reveals the boundary."""

import unicodedata

MAX_PREFIX_WORDS = 12
_MIN_DISTINCTIVE_WORDS = 6
_MIN_PREFIX_WORDS = 2


def extract_prefix(text: str, boundary: int | None = None) -> str:
    """Return the first 12 words of `text`, normalized in case, Unicode form and white space.

    With `boundary`, an index into `text.split(" ")`, only the human words before it are taken.
    """
    if boundary is not None:
        text = " ".join(text.split(" ", boundary)[:boundary])
    text = text.replace("\ufeff", "").replace("\u200b", "")  # A byte order mark and a zero-width space are invisible.
    prefix = " ".join(text.split(None, MAX_PREFIX_WORDS)[:MAX_PREFIX_WORDS])
    return unicodedata.normalize("NFC", prefix.casefold())


class PrefixIndex:
    """A set of texts, with the project's one definition of a shared prefix.

    Two texts share a prefix if one starts with the human words of the other, as `extract_prefix` returns them. Fewer
    than six words can agree by chance, so they count only if they are all the human words of both texts. A text with
    no boundary, or with no human words, is passed with `boundary=0`.
    """

    def __init__(self) -> None:
        self._human_prefixes: set[str] = set()
        self._text_prefixes: set[str] = set()

    def add(self, text: str, boundary: int) -> None:
        self._text_prefixes.update(_list_distinctive_prefixes(text))
        human_prefix = extract_prefix(text, boundary)
        if len(human_prefix.split()) >= _MIN_PREFIX_WORDS:
            self._human_prefixes.add(human_prefix)

    def has_shared_prefix(self, text: str, boundary: int = 0) -> bool:
        """Return whether `text` shares a prefix with a text that was added."""
        if self._human_prefixes and not self._human_prefixes.isdisjoint(_list_distinctive_prefixes(text)):
            return True
        if not boundary:
            return False
        human_prefix = extract_prefix(text, boundary)
        is_distinctive = len(human_prefix.split()) >= _MIN_DISTINCTIVE_WORDS
        return human_prefix in (self._text_prefixes if is_distinctive else self._human_prefixes)


def _list_distinctive_prefixes(text: str) -> list[str]:
    words = extract_prefix(text).split()
    return [" ".join(words[:count]) for count in range(min(_MIN_DISTINCTIVE_WORDS, len(words)), len(words) + 1)]
