"""Remove the markup that a web page or a chat interface leaves in a text, as in section 3.1 of the M4 paper.

Human and machine texts get the same cleaning, so the cleaning itself does not correlate with the label.
"""

import html

import regex

# A URL ends at the first non-ASCII character, because Chinese has no space after it.
_URL = r"(?:(?:https?://|www\.)[!-~]*[\w/--[^!-~]]|_URL_\d+_)"
_LINK = regex.compile(rf"\[([^\[\]\n]*)\] ?\(\s*(?:{_URL}[^()]{{0,200}})?\)+", regex.V1)
_BARE_URL_OR_CITATION = regex.compile(rf"{_URL}|\[\d+\]", regex.V1)
_EMPHASIS = regex.compile(r"(?<![\p{Latin}\d*])(\*{1,3}|~~|__|`)(?=[^\s*])([^\n]{0,2000}?[^\s*])\1")
_BULLET_HEADING_OR_QUOTE = regex.compile(r"^(?:(?:,+|>+|[-*•] |#{1,6} |\d{1,2}[.)] ) *)+", regex.MULTILINE)
_HORIZONTAL_RULE = regex.compile(r"^[-*_=|: ]{3,}$", regex.MULTILINE)
_HTML_ENTITY = regex.compile(r"&#?\w{2,8};")
# Punctuation that remains after a link or a Wikipedia template is removed.
_EMPTY_PARENTHESES = regex.compile(r" \([ ;,]*\)")
_SEPARATOR_AFTER_PARENTHESIS = regex.compile(r"(?<=\()[;,][ ;,]*")
_SPACE_BEFORE_PUNCTUATION = regex.compile(r" (?=[.,;](?:\s|$))")

_NEWLINE_BEFORE_LOWERCASE = regex.compile(r"(?<![.!?:\n])\n(?=\p{Ll})")
_NEWLINE_INSIDE_SENTENCE = regex.compile(r"(?<![.!?:。！？\n])\n(?!\n)")
_CLOSING_MARKS = r"""["'”’»)\]」』]*"""
# A period must be followed by white space, which excludes decimal points.
_LAST_SENTENCE_END = regex.compile(rf"[.!?]{_CLOSING_MARKS}(?!\S)|[。！？؟۔।]{_CLOSING_MARKS}", regex.REVERSE)

_WIKIPEDIA_APPENDIX = regex.compile(
    r"(?im:^(?:References|See also|External links?|Further reading|Notes|Footnotes|Bibliography|Sources):?$)"
    # In an article without line breaks, only these two headings are distinguishable from prose.
    r"| (?:References|External links) (?=[\p{Lu}\d])"
)
_MIN_PARAGRAPH_CHARACTERS = 50
_MAX_LIST_ITEM_CHARACTERS = 300


def clean_corpus_text(text: str, source: str, *, one_line: bool) -> str:
    """Return `text` without links, Markdown and hard wraps. With `one_line`, paragraph breaks are removed too.

    If `source` contains "wikipedia", only the paragraphs of the article are kept.
    """
    text = _remove_markup("\n".join(" ".join(line.split()) for line in text.splitlines()))
    if "wikipedia" in source.lower():
        lines = _extract_article_paragraphs(text)
    else:
        lines = _NEWLINE_INSIDE_SENTENCE.sub(" ", text).split("\n")
    separator = " " if one_line or "arxiv" in source.lower() else "\n"
    text = separator.join(" ".join(line.split()) for line in lines if line.strip())
    for pattern in (_EMPTY_PARENTHESES, _SEPARATOR_AFTER_PARENTHESIS, _SPACE_BEFORE_PUNCTUATION):
        text = pattern.sub("", text)
    return text


def trim_incomplete_sentence(text: str) -> str:
    """Return `text` up to its last sentence end. A text with none, as is usual in Thai, is returned unchanged."""
    match = _LAST_SENTENCE_END.search(text)
    return text[: match.end()] if match else text


def _remove_markup(text: str) -> str:
    text = _HTML_ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    text = _LINK.sub(r"\1", text)
    for pattern in (_BARE_URL_OR_CITATION, _HORIZONTAL_RULE, _BULLET_HEADING_OR_QUOTE):
        text = pattern.sub("", text)
    # The second pass removes italics nested in bold.
    return _EMPHASIS.sub(r"\2", _EMPHASIS.sub(r"\2", text))


def _extract_article_paragraphs(text: str) -> list[str]:
    """Drop the appendix, and the headings, tables and lists: lines that are short or have no sentence end."""
    article = _WIKIPEDIA_APPENDIX.split(text, maxsplit=1)[0]
    lines = _NEWLINE_BEFORE_LOWERCASE.sub(" ", article).split("\n")
    prose_lines = (line for line in lines if _is_complete_sentence(line) or len(line) > _MAX_LIST_ITEM_CHARACTERS)
    return [line for line in map(trim_incomplete_sentence, prose_lines) if len(line) >= _MIN_PARAGRAPH_CHARACTERS]


def _is_complete_sentence(text: str) -> bool:
    match = _LAST_SENTENCE_END.search(text)
    return match is not None and not text[match.end() :].strip()
