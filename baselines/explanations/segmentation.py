"""Split a text into the segments that occlusion removes: words, punctuation marks and sentences."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import regex

type SegmentKind = Literal["word", "mark", "sentence"]

_UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED_SCRIPTS}]]"
# A word includes its invisible characters, so that a perturbed word is still one token.
_WORD = rf"{_LETTER}(?:{_LETTER}|\p{{Cf}}|['’](?=\p{{L}}))*|(?=\p{{L}})[{_UNSPACED_SCRIPTS}]\p{{M}}*"
_TOKEN = regex.compile(rf"(?P<word>{_WORD})|\s+|\X", regex.V1)
_SENTENCE_END = regex.compile(r"""(?<!\b\p{Lu}|\b(?:Mr|Mrs|Ms|Dr|St))[.!?]+["'”’»)]*\s+|[。！？؟۔।]+[”」]*\s*|\n\s*""")


@dataclass(frozen=True)
class TextSegment:
    """A sentence, or all occurrences of one word or mark."""

    kind: SegmentKind
    text: str
    token_indices: tuple[int, ...]


class SegmentedText:
    """`tokens` are the words, marks and runs of white space whose concatenation is `text`."""

    def __init__(self, text: str) -> None:
        matches = list(_TOKEN.finditer(text))
        self.text = text
        self.tokens = [match[0] for match in matches]
        self._is_word = [match["word"] is not None for match in matches]
        self._offsets = [match.start() for match in matches]

    def get_words(self) -> list[TextSegment]:
        """Return each distinct word, ignoring case, with the most frequent first."""
        return self._group_tokens("word", (index for index, is_word in enumerate(self._is_word) if is_word))

    def get_marks(self) -> list[TextSegment]:
        """Return each distinct mark, with the most frequent first. White space other than one space is a mark."""
        indices = (index for index, token in enumerate(self.tokens) if not self._is_word[index] and token != " ")
        return self._group_tokens("mark", indices)

    def get_sentences(self, max_count: int) -> list[TextSegment]:
        """Return the sentences in order. If there are more than `max_count`, adjacent ones are merged."""
        end_offsets = {match.end() for match in _SENTENCE_END.finditer(self.text)}
        starts = [index for index, offset in enumerate(self._offsets) if not index or offset in end_offsets]
        if len(starts) > max_count:
            starts = [starts[number * len(starts) // max_count] for number in range(max_count)]
        return [
            TextSegment("sentence", "".join(self.tokens[start:end]), tuple(range(start, end)))
            for start, end in pairwise([*starts, len(self.tokens)])
        ]

    def remove_segments(self, segments: Sequence[TextSegment]) -> str:
        """Return the text without `segments`. The removal creates no double space and joins no two words."""
        removed_indices = {index for segment in segments for index in segment.token_indices}
        output: list[str] = []
        removed = ""
        for index, token in enumerate(self.tokens):
            if index in removed_indices:
                removed += token
                continue
            if removed and output:
                _normalize_spacing(output, removed, token)
            removed = ""
            if output or not (index and token == " "):
                output.append(token)
        return "".join(output).rstrip(" ") if removed else "".join(output)

    def _group_tokens(self, kind: SegmentKind, indices: Iterable[int]) -> list[TextSegment]:
        groups = defaultdict(list)
        for index in indices:
            groups[self.tokens[index].casefold()].append(index)
        segments = [TextSegment(kind, self.tokens[group[0]], tuple(group)) for group in groups.values()]
        return sorted(segments, key=lambda segment: -len(segment.token_indices))


def _normalize_spacing(output: list[str], removed: str, next_token: str) -> None:
    """Drop or add a space at the end of `output`, where the text `removed` stood before `next_token`."""
    if output[-1] == " " and (next_token.isspace() or regex.match(r"[.,;:!?)،؟]", next_token)):
        output.pop()
    elif not output[-1].isspace() and not next_token.isspace():
        joins_words = regex.fullmatch(f"{_LETTER}{{2}}", output[-1][-1] + next_token[0], regex.V1)
        if joins_words or removed.isspace():
            output.append(" ")
