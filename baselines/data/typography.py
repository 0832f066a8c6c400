"""Removes typography that shows where a text was typed or stored, and not who wrote it."""

import unicodedata

import regex

_CHARACTERS = str.maketrans(dict.fromkeys("“”„‟«»", '"') | dict.fromkeys("‘’‚‛′`", "'") | dict.fromkeys("‐‑‒−", "-"))
_RULES = [
    (regex.compile(pattern), replacement)
    for pattern, replacement in [
        (r"\s+", " "),
        (r"''", '"'),
        (r"\[([^\[\]]{1,200})\]\(https?://[^\s)]{1,500}\)", r"\1"),  # A Markdown link.
        (r" ?\[\d{1,3}(?:[,–-] ?\d{1,3}){0,20}\]", ""),  # A numbered citation.
        (r"\*+|(?<!\w)_+|(?<!_)_++(?!\w)", ""),  # Emphasis.
        (r"(?<!\S)(?:#+|>+|[-=]{3,}|[|•·▪●])(?!\S)", ""),  # Headings, quotations, rules, tables and bullets.
        (r" +", " "),
        (r"(?<=\d)–(?=\d)", "-"),
        (r" ?(?:[—―–]+|-{2,}) ?| - ", " - "),
        (r" (?=[,.;:!?%)\]]+(?:[\s\"']|$)|n't\b|'(?:s|re|ve|ll|d|m)\b)|(?<=[(\[]) ", ""),
        (r"(?<=\p{Ll}{2}[.!?,])(?=\p{Lu}\p{Ll})", " "),  # A line break that was deleted.
    ]
]


def normalize_typography(text: str) -> str:
    """Return `text` on one line, without Markdown, with ASCII quotes and dashes and regular spacing."""
    text = unicodedata.normalize("NFKC", text).translate(_CHARACTERS)
    for pattern, replacement in _RULES:
        text = pattern.sub(replacement, text)
    return text.strip()
