"""Text normalization: the levels of the `clean` setting, and the removal of invisible characters and homoglyphs."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple
from unicodedata import normalize

import regex

from scorer.text.normalization import extract_non_ascii

_LINK = regex.compile(r"(?:https?://|www\.)\S+")
_SPECIAL = regex.compile(r"[^\p{L}\p{M}\p{N}\s.,!?;:'’\"()\-。，！？]")
_LINE_BREAKS = regex.compile(r"\s+")


class CleanedText(NamedTuple):
    """`source_indices[i]` is the index, in the original's `split(" ")`, of word i of the cleaned text."""

    text: str
    source_indices: list[int]


def clean_text(text: str, level: str, *, map_words: bool = True) -> CleanedText:
    """Clean `text` at a level of the `clean` setting. Without `map_words`, `source_indices` may be empty."""
    if level in ("links", "all"):
        text = _LINK.sub("", text)
    if level == "all":
        text = _SPECIAL.sub("", text)
    if not map_words and level != "all":
        return CleanedText(" ".join(text.split()) if level == "spaces" else text, [])
    words = text.split(" ")  # The steps above neither add nor remove a space.
    if level == "spaces":
        pieces = [(piece, index) for index, word in enumerate(words) for piece in word.split()]
    elif level == "all":
        pieces = [(_LINE_BREAKS.sub("\n", word), index) for index, word in enumerate(words) if word]
    else:
        return CleanedText(text, list(range(len(words))))
    pieces = pieces or [("", 0)]
    return CleanedText(" ".join(piece for piece, _ in pieces), [index for _, index in pieces])


def replace_surrogates(text: str) -> str:
    """Replace lone surrogates, which JSON can contain and tokenizers reject."""
    if text.isascii():
        return text
    replaced = text.encode(errors="replace").decode()
    return text if replaced == text else replaced  # Returning the original avoids a copy of every training text.


_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")
# Beside these scripts and emoji, joiners and selectors change what a reader sees.
_SHAPED_SCRIPT = regex.compile(
    r"[\p{Arabic}\p{Syriac}\p{Mongolian}\p{Extended_Pictographic}\p{Emoji_Modifier}"
    r"\u0900-\u0dff\u20e3\ufe0f]"  # The scripts of India and Sri Lanka, and parts of emoji.
)
_SHAPING_CONTROL = regex.compile(r"[\p{Join_Control}\p{Variation_Selector}]")
_DIRECTION_MARK = regex.compile(r"\p{Bidi_Control}")
_RIGHT_TO_LEFT = regex.compile(r"[\p{Arabic}\p{Hebrew}\p{Syriac}\p{Thaana}]")
# Whole words in the bold, italic and wide alphabets. A single such letter is more likely mathematics.
_STYLED_LETTER = regex.compile(r"[\U0001d400-\U0001d6a3\uff21-\uff3a\uff41-\uff5a]")
_STYLED_WORD = regex.compile(_STYLED_LETTER.pattern + "{2,}")
_UNUSUAL_SPACE = regex.compile(r"[\u00a0\u2000-\u200a\u202f\u205f]")

_WORD = regex.compile(r"([\p{Latin}\p{Cyrillic}\p{Greek}]+)")
_LETTER_BY_SCRIPT = {script: regex.compile(rf"\p{{{script}}}") for script in ("Latin", "Cyrillic", "Greek")}
# Letters of other scripts, and below them the Latin letters that they look like.
_HOMOGLYPHS = {
    "Cyrillic": (
        "аеорсухіјѕԁһԛԝАВЕКМНОРСТХУІЈЅ",
        "aeopcyxijsdhqwABEKMHOPCTXYIJS",
    ),
    "Greek": (
        "οΑΒΕΖΗΙΚΜΝΟΡΤΥΧανρι",
        "oABEZHIKMNOPTYXavpi",
    ),
}
# Scientific text puts these beside Latin letters, as in TNFα, so they count as homoglyphs only inside a word.
_SYMBOL = regex.compile(r"(?<![a-z])[ανρι]|[ανρι](?![a-z])")
_TRANSLATION_BY_SCRIPT = {script: str.maketrans(latin, native) for script, (native, latin) in _HOMOGLYPHS.items()}
_TRANSLATION_BY_SCRIPT["Latin"] = str.maketrans(*map("".join, zip(*_HOMOGLYPHS.values(), strict=True)))
_HOMOGLYPH_LETTERS = frozenset(letter for pair in _HOMOGLYPHS.values() for letters in pair for letter in letters)


class NormalizedText(NamedTuple):
    text: str
    change_count: int  # The number of characters that were removed or replaced.


def normalize_confusables(text: str) -> NormalizedText:
    """Remove invisible characters and replace homoglyphs. Genuine Cyrillic and Greek are kept, also in quotations."""
    if not any(map(_is_confusable, set(extract_non_ascii(text)))):
        return NormalizedText(text, 0)
    # Word processors write these by themselves, so they are not counted.
    text = _UNUSUAL_SPACE.sub(" ", text.removeprefix("\ufeff"))
    visible = _remove_invisibles(text)
    unstyled = _STYLED_WORD.sub(lambda word: normalize("NFKC", word[0]), visible)
    normalized = _replace_homoglyphs(unstyled)
    replaced = 0 if normalized == visible else sum(old != new for old, new in zip(visible, normalized, strict=True))
    return NormalizedText(normalized, len(text) - len(visible) + replaced)


@cache
def _is_confusable(character: str) -> bool:
    """A cached prefilter, since most texts contain no such character and need no search."""
    patterns = (_INVISIBLE, _STYLED_LETTER, _UNUSUAL_SPACE, _LETTER_BY_SCRIPT["Cyrillic"], _LETTER_BY_SCRIPT["Greek"])
    return any(kind.match(character) for kind in patterns)


def _remove_invisibles(text: str) -> str:
    has_right_to_left = bool(_RIGHT_TO_LEFT.search(text))

    def keep_if_functional(match: regex.Match[str]) -> str:
        neighbours = text[max(match.start() - 1, 0) : match.start()] + text[match.end() : match.end() + 1]
        affects_shape = _SHAPING_CONTROL.match(match[0]) and _SHAPED_SCRIPT.search(neighbours)
        affects_direction = has_right_to_left and _DIRECTION_MARK.match(match[0])
        return match[0] if affects_shape or affects_direction else ""

    return _INVISIBLE.sub(keep_if_functional, text)


def _replace_homoglyphs(text: str) -> str:
    if sum(bool(letter.search(text)) for letter in _LETTER_BY_SCRIPT.values()) < 2:
        return text
    pieces = _WORD.split(text)
    words = pieces[1::2]
    if not any(map(_is_mixed, words)):
        return text
    pieces[1::2] = map(_transliterate, words, _infer_scripts(words), strict=True)
    return "".join(pieces)


def _find_scripts(letters: str) -> list[str]:
    return [script for script, letter in _LETTER_BY_SCRIPT.items() if letter.search(letters)]


def _is_mixed(word: str) -> bool:
    return len(_find_scripts(_SYMBOL.sub("", word))) > 1


def _infer_scripts(words: Sequence[str]) -> list[str | None]:
    """Infer each word's script from its letters that have no homoglyph, or else from its neighbours if they agree."""
    evident_scripts = [_find_scripts("".join(set(word) - _HOMOGLYPH_LETTERS)) for word in words]
    native = [scripts[0] if len(scripts) == 1 else None for scripts in evident_scripts]
    before = _fill_forward([None, *native])[:-1]
    after = _fill_forward([None, *reversed(native)])[-2::-1]
    return list(map(_infer_script, words, native, before, after, strict=True))


def _infer_script(word: str, native: str | None, before: str | None, after: str | None) -> str | None:
    context_scripts = {script for script in (before, after) if script}
    if native:
        return (
            native if native in context_scripts or not context_scripts else None
        )  # A lone foreign word is left as it is.
    # Russian and Greek do quote short Latin words, such as XX and OK, so those change only if they are mixed.
    if context_scripts == {"Latin"} or (len(context_scripts) == 1 and _is_mixed(word)):
        return context_scripts.pop()
    return None


def _fill_forward(scripts: Sequence[str | None]) -> list[str | None]:
    latest, filled = None, []
    for script in scripts:
        latest = script or latest
        filled.append(latest)
    return filled


def _transliterate(word: str, script: str | None) -> str:
    """Return `word` in `script`, if replacing its homoglyphs is enough to put it there."""
    if script is None or _find_scripts(_SYMBOL.sub("", word)) in ([], [script]):
        return word
    converted = word.translate(_TRANSLATION_BY_SCRIPT[script])
    return converted if _find_scripts(converted) == [script] else word
