"""Rebuild a PDF's paragraphs from its lines: remove page headers and footers, line wraps and hyphenation."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from statistics import median

import pypdfium2
lazy from spellchecker import SpellChecker

# PDFium replaces a hyphen and the line break after it with U+0002.
_LINE = re.compile(r"[^\s\x02](?:[^\r\n\x02]*[^\s\x02])?\x02?")
_LIGATURE = re.compile("[\ufb00-\ufb06]")
_PAGE_NUMBER = re.compile(r"(?i)[-–\s]*(page\s+)?\d{1,3}(\s*(of|/)\s*\d+)?[-–\s]*")
_SENTENCE_END = re.compile(r"[.!?:…。][\"'”’)\]]*$")
_WORD = re.compile(r"[^\W\d_]+(?:-[^\W\d_]+)*")
_HYPHENATED_BREAK = re.compile(r"(?<![^\W_])([^\W_]*)-\0([^\W_]*)")
_UNSPACED_END = re.compile(r"(?:\S[—–/]|[\u3000-\u30ff\u4e00-\u9fff\uff00-\uffef])$")
# In multiples of the line height.
_MIN_INDENT, _MAX_INDENT = 0.7, 5
_MIN_PARAGRAPH_SPACING_RATIO = 1.25


@dataclass
class PdfLine:
    """One line of a page. Coordinates are in points, and `bottom` increases up the page."""

    text: str
    left: float
    right: float
    bottom: float
    height: float
    first_word_width: float


def extract_lines(text_page: pypdfium2.PdfTextPage) -> list[PdfLine]:
    """Return the non-blank lines of a page in reading order."""
    # Unlike `get_text_range`, this keeps string indices equal to PDFium's character indices.
    codes = (pypdfium2.raw.FPDFText_GetUnicode(text_page, index) for index in range(text_page.count_chars()))
    lines = []
    for match in _LINE.finditer("".join(map(chr, codes))):
        indices = (match.start(), match.start() + len(match[0].split()[0]) - 1, match.end() - 1)
        first, word_end, last = (text_page.get_charbox(index, loose=True) for index in indices)
        left, right = min(first[0], last[0]), max(first[2], last[2])
        lines.append(PdfLine(_clean_line(match[0]), left, right, first[1], first[3] - first[1], word_end[2] - first[0]))
    return lines


def _clean_line(text: str) -> str:
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # Combines surrogate pairs.
    text = _LIGATURE.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)
    return re.sub("[\x02\xad\u2010]$", "-", text).replace("\0", "")


def join_lines(pages: Sequence[list[PdfLine]]) -> str:
    """Return the text of `pages`, with one line for each paragraph and a blank line between paragraphs."""
    pieces: list[str] = []
    previous, previous_slack = None, 0.0
    pages = _remove_headers_and_footers(pages)
    spacings = [upper.bottom - lower.bottom for page in pages for upper, lower in pairwise(page)]
    usual_spacing = median([spacing for spacing in spacings if spacing > 0] or [0])
    for line, indent, slack in _iter_lines_with_margins(pages):
        if previous:
            is_set_apart = indent > _MIN_INDENT * line.height
            is_set_apart |= previous.bottom - line.bottom > _MIN_PARAGRAPH_SPACING_RATIO * usual_spacing
            # A line was not wrapped if the next word would have fitted on it. An overfull line can fake that.
            continues_sentence = previous.text.endswith("-") or line.text[:1].islower()
            is_short = previous_slack > line.first_word_width + line.height and not continues_sentence
            is_break = is_short or (is_set_apart and _SENTENCE_END.search(previous.text))
            pieces.append("\n\n" if is_break else _get_wrap_separator(previous.text))
        pieces.append(line.text)
        previous, previous_slack = line, slack
    return _remove_hyphenation("".join(pieces))


def _iter_lines_with_margins(pages: Sequence[list[PdfLine]]) -> Iterator[tuple[PdfLine, float, float]]:
    """Yield each line with its distances from the left and the right edge of its column."""
    for page in pages:
        right_by_left: dict[int, float] = {}
        for line in page:
            right_by_left[round(line.left)] = max(line.right, right_by_left.get(round(line.left), line.right))
        for line in page:
            lefts = [left for left in right_by_left if abs(left - line.left) <= _MAX_INDENT * line.height + 1]
            yield line, line.left - min(lefts), max(right_by_left[left] for left in lefts) - line.right


def _get_wrap_separator(line: str) -> str:
    """Return what replaces the wrap after `line`. NUL marks a hyphen that `_remove_hyphenation` decides on."""
    if re.search(r"\S-$", line):
        return "\0"
    return "" if _UNSPACED_END.search(line) else " "


def _remove_headers_and_footers(pages: Sequence[list[PdfLine]]) -> list[list[PdfLine]]:
    """Drop the top or bottom line of a page if it is a page number, or if most pages repeat it but for digits."""

    def mask_digits(line: PdfLine) -> tuple[str, int]:
        return re.sub(r"\d+", "0", line.text), round(line.bottom)

    pages = list(filter(None, pages))
    edges = [[extreme(page, key=lambda line: line.bottom) for extreme in (min, max)] for page in pages]
    page_counts = Counter(key for lines in edges for key in set(map(mask_digits, lines)))

    def is_marginal(line: PdfLine) -> bool:
        return bool(_PAGE_NUMBER.fullmatch(line.text)) or page_counts[mask_digits(line)] > max(len(pages) / 2, 1)

    return [
        [line for line in page if not (line in page_edges and is_marginal(line))]
        for page, page_edges in zip(pages, edges, strict=True)
    ]


def _remove_hyphenation(text: str) -> str:
    """Join each word that was split at a line end, and keep the hyphen of a compound such as "well-known".

    A PDF does not record which of the two a hyphen is. The document's spelling elsewhere decides, and otherwise an
    English word list.
    """
    words = set(_WORD.findall(_HYPHENATED_BREAK.sub(" ", text).lower()))

    def is_word(word: str) -> bool:
        return word in words or word in _load_english_words()

    def resolve_hyphen(match: re.Match[str]) -> str:
        head, tail = match[1].lower(), match[2].lower()
        if not (head.isalpha() and tail.isalpha()) or f"{head}-{tail}" in words:
            separator = "-"
        elif is_word(head + tail):
            separator = ""
        elif tail in ("and", "or") and is_word(head):
            separator = "- "  # As in "low- and middle-income".
        else:
            changes_case = match[1][-1].isupper() != match[2][0].isupper()
            separator = "-" if changes_case or (is_word(head) and is_word(tail)) else ""
        return match[1] + separator + match[2]

    return _HYPHENATED_BREAK.sub(resolve_hyphen, text).replace("\0", "")


@cache
def _load_english_words() -> SpellChecker:
    return SpellChecker(language="en")
