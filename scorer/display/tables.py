"""Format tables as Markdown, LaTeX or CSV, with all text escaped. The first row of a table is its header."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

from scorer.errors import escape_unprintable
from scorer.io.formats.spreadsheet import escape_formula

DAGGER = "†"

_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]<>|&~$@{}]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.")
_LATEX_ESCAPES = str.maketrans(
    {char: "\\" + char for char in "#$%&_{}"}
    | {char: "{" + char + "}" for char in "[]*`"}  # These would combine with the preceding command or character.
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': "''",
        "–": r"\textendash{}",
        "±": r"$\pm$",
        DAGGER: r"$\dagger$",
    }
)
_PDFLATEX_LETTERS = f"ßøØłŁæÆœŒ–—±{DAGGER}"
_PDFLATEX_ACCENTS = "\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327"
_MAX_ACCENTED_LETTER = "\u017e"


@dataclass(frozen=True)
class TableCell:
    """`text`, optionally followed by a `superscript` such as a dagger, and by a `note` in small print."""

    text: str
    bold: bool = False
    superscript: str = ""
    note: str = ""

    def __str__(self) -> str:
        return f"{self.text}{self.superscript} {self.note}".rstrip()


def escape_markdown(text: str) -> str:
    """Escape with character references, which no dialect parses as markup, an autolink or a mention."""
    return _MARKDOWN_SPECIAL.sub(lambda match: f"&#{ord(match[0])};", escape_unprintable(text))


def format_markdown_table(rows: Sequence[Sequence[object]], align: str = "") -> str:
    """`align` has "l" or "r" for each column. The remaining columns get the renderer's default."""
    lines = [f"| {' | '.join(map(_format_markdown_cell, row))} |" for row in rows]
    delimiter_row = "|" + "".join("---:|" if side == "r" else "---|" for side in align.ljust(len(rows[0])))
    return "\n".join([lines[0], delimiter_row, *lines[1:]])


def _format_markdown_cell(cell: object) -> str:
    if not isinstance(cell, TableCell):
        return escape_markdown(str(cell))
    text = f"**{escape_markdown(cell.text)}**" if cell.bold else escape_markdown(cell.text)
    return text + escape_markdown(f"{cell.superscript} {cell.note}".rstrip())


def escape_latex(text: str) -> str:
    """Escape `text` for any engine. pdfLaTeX fails on most scripts, so it gets their code points instead."""
    parts = []
    for is_supported, run in groupby(escape_unprintable(text), _is_supported_by_pdflatex):
        chars = "".join(run)
        if is_supported:
            parts.append(re.sub("-(?=-)", "-{}", chars.translate(_LATEX_ESCAPES)))
        else:
            code_points = " ".join(f"U+{ord(char):04X}" for char in chars)
            parts.append(rf"\ifdefined\Umathchar{{}}{chars}\else{{}}{code_points}\fi{{}}")
    return "".join(parts)


def _is_supported_by_pdflatex(char: str) -> bool:
    if char.isascii() or char in _PDFLATEX_LETTERS:
        return True
    accent = unicodedata.normalize("NFD", char)[1:]
    return char <= _MAX_ACCENTED_LETTER and len(accent) == 1 and accent in _PDFLATEX_ACCENTS


def format_latex_table(rows: Sequence[Sequence[object]], caption: str = "", align: str = "l") -> str:
    """Return a table that needs only the booktabs package. Columns beyond `align` are right-aligned."""
    header, *body = [" & ".join(map(_format_latex_cell, row)) + r" \\" for row in rows]
    lines = [
        r"\begin{table}[htbp]",
        r"\centering\small",
        rf"\begin{{tabular}}{{{align.ljust(len(rows[0]), 'r')}}}",
        r"\toprule",
        header,
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}",
        *([rf"\caption{{{escape_latex(caption)}}}"] if caption else []),
        r"\end{table}",
    ]
    return "\n".join(lines)


def _format_latex_cell(cell: object) -> str:
    if not isinstance(cell, TableCell):
        text = escape_latex(str(cell))
        # After a booktabs rule, "(" would start an optional argument.
        return "{}" + text if text.startswith("(") else text
    text = rf"\textbf{{{escape_latex(cell.text)}}}" if cell.bold else escape_latex(cell.text)
    if cell.superscript:
        # \rlap has zero width, so the digits stay aligned.
        text += rf"\rlap{{\textsuperscript{{{escape_latex(cell.superscript)}}}}}"
    if not cell.note:
        return text
    # The note goes on a second line, which keeps the columns narrow enough for a page.
    note = rf"{{\scriptsize {escape_latex(cell.note)}}}"
    return rf"\begin{{tabular}}[t]{{@{{}}r@{{}}}}{text}\\[-3pt]{note}\end{{tabular}}"


def format_csv_table(rows: Iterable[Sequence[object]]) -> str:
    """Strings that a spreadsheet would evaluate as formulas are escaped, so pass numbers as numbers."""
    buffer = io.StringIO()
    for row in rows:
        csv.writer(buffer).writerow(escape_formula(str(cell) if isinstance(cell, TableCell) else cell) for cell in row)
    return buffer.getvalue()
