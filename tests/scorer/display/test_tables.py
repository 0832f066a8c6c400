"""Every table format escapes its cells."""

import csv
import io
import subprocess
from pathlib import Path

from markdown_it import MarkdownIt

from scorer.display import terminal
from scorer.display.tables import TableCell, format_csv_table, format_latex_table, format_markdown_table
from tests.support import find_program

NAMES = ["(a)", "[1] a_b", "*x* _y_ __z__", r"\input{x}", "$5 & 10% #1 ~^", "<b>|</b>", "a--b", "Müller ± ð", "中文"]


def compile_latex(tables):
    """Compile `tables` with pdfLaTeX, assert that they fit the page, and return the text of the PDF."""
    preamble = "\\documentclass{article}\n\\usepackage{booktabs}\n"
    Path("paper.tex").write_text(f"{preamble}\\begin{{document}}\n{tables}\n\\end{{document}}\n", "utf-8")
    command = [find_program("pdflatex"), "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", "paper.tex"]
    process = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert process.returncode == 0 and "Overfull" not in process.stdout, process.stdout
    return subprocess.run(
        [find_program("pdftotext"), "-layout", "paper.pdf", "-"], capture_output=True, text=True
    ).stdout


def test_markdown_escapes_markup():
    text = format_markdown_table([["name", "x"], *([name, TableCell(name, bold=True)] for name in NAMES)])
    cells = [token.children for token in MarkdownIt().enable("table").parse(text) if token.type == "inline"][2:]
    assert [[(part.type, part.content) for part in cell] for cell in cells[::2]] == [[("text", n)] for n in NAMES]
    assert ["".join(part.content for part in cell) for cell in cells[1::2]] == NAMES


def test_latex_escapes_commands_and_unsupported_scripts():
    rows = [
        ["train \\ test", "†"],
        *([name, TableCell("1.0", bold=True, superscript="†", note="(0–2)")] for name in NAMES),
    ]
    text = compile_latex(format_latex_table(rows, caption="100% of a_b"))
    for expected in (
        "(a)",
        "[1] a",
        "*x*",
        "\\input{x}",
        "$5 & 10% #1",
        "<b>|</b>",
        "a--b",
        "±",
        "U+4E2D U+6587",
        "100%",
    ):
        assert expected in text


def test_csv_escapes_formulas():
    text = format_csv_table([["=1+1", "-x", " @a", TableCell("+2"), -1.5, 'a,"b"\nc']])
    assert list(csv.reader(io.StringIO(text))) == [["'=1+1", "'-x", "' @a", "'+2", "-1.5", 'a,"b"\nc']]


def test_terminal_columns_align_with_wide_characters():
    assert terminal.format_table([["中文", 1], ["abc", 22], ["\x1b", 3]]).splitlines() == [
        "中文   1",
        "abc   22",
        "\\x1b   3",
    ]
