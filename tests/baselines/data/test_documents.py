"""Word files and PDFs give the text that was typed, and an unreadable one gets a row with the reason."""

import csv
import textwrap
import zipfile
from pathlib import Path

import docx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from baselines import load
from baselines.data.documents import UnreadableDocumentError, read_document
from tests.support import SAMPLE, baselines, read_jsonl, run_expecting_error

PARAGRAPHS = [
    "The well-known harbour ferry was unexpectedly late again, so the passengers waited in the office for their "
    "long-term tickets and discussed the extraordinarily unreliable timetable of low- and high-season crossings.",
    "Nevertheless, everybody arrived. "
    + " ".join(f"The {name} ferry docked at pier {name[0]}." for name in "abcdefgh"),
]
TEXT = "\n\n".join(PARAGRAPHS)
PASSWORD_PROTECTION = f"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<{'ab' * 32}>/U<{'cd' * 32}>>>/ID[<00><00>]"


def write_pdf(path, pages, trailer=""):
    """Write a PDF in Courier. Each page is a list of lines, and an empty line is a vertical gap."""
    objects = ["<</Type/Catalog/Pages 2 0 R>>", ""]
    for lines in pages:
        content = "BT /F 10 Tf 14 TL 50 800 Td " + " ".join(f"({line}) Tj T*" for line in lines) + " ET"
        font = "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Courier>>>>>>"
        objects.append(f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]{font}/Contents {len(objects) + 2} 0 R>>")
        objects.append(f"<</Length {len(content)}>>stream\n{content}\nendstream")
    children = " ".join(f"{number} 0 R" for number in range(3, len(objects), 2))
    objects[1] = f"<</Type/Pages/Count {len(pages)}/Kids[{children}]>>"
    body = "".join(f"{number} 0 obj\n{content}\nendobj\n" for number, content in enumerate(objects, 1))
    Path(path).write_text(f"%PDF-1.4\n{body}trailer<</Root 1 0 R{trailer}>>\n%%EOF")
    return Path(path)


def write_docx(path, paragraphs):
    document = docx.Document()
    for paragraph in paragraphs:
        document.add_paragraph(paragraph)
    document.save(path)
    return Path(path)


def wrap_text(text, width):
    return [line for paragraph in text.split("\n\n") for line in [*textwrap.wrap(paragraph, width), ""]]


@pytest.mark.parametrize("width", range(24, 75, 10))
def test_line_wraps_page_headers_and_page_numbers_are_removed(width):
    lines = wrap_text(TEXT, width)
    pages = [["Ann Lee, Essay 1", *lines[:3], "", "1"], ["Ann Lee, Essay 1", *lines[3:], "Page 2 of 2"]]
    assert read_document(write_pdf("essay.pdf", pages)) == TEXT


def test_hyphenation_is_undone_and_compounds_keep_their_hyphen():
    lines = ["an unex-", "pected well-", "known over-", "all COVID-", "19 low-", "and zyx-", "qwv anti-", "Zyx"]
    expected = "an unexpected well-known overall COVID-19 low- and zyxqwv anti-Zyx"
    assert read_document(write_pdf("essay.pdf", [lines])) == expected


@pytest.mark.parametrize("style", ["p {margin: 0; text-indent: 2em; text-align: justify}", "body {columns: 2}"])
def test_pdf_printed_by_a_browser(browser, style):
    page = browser.new_page()
    body = "".join(f"<p>{paragraph}</p>" for paragraph in PARAGRAPHS).replace("extraordi", "ex&shy;traor&shy;di&shy;")
    page.set_content(f"<style>{style}</style>{body}")
    page.pdf(path="essay.pdf", width="11cm", height="7cm")
    page.close()
    assert read_document(Path("essay.pdf")).split() == TEXT.split()


def test_word_file_gives_its_visible_text():
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Ann Lee"
    changes = "<w:ins><w:r><w:t>new</w:t></w:r></w:ins><w:del><w:r><w:delText>old</w:delText></w:r></w:del>"
    moved = "<w:moveFrom><w:r><w:t>moved away</w:t></w:r></w:moveFrom>"
    control = f"<w:sdt {nsdecls('w')}><w:sdtContent><w:p>{changes}{moved}</w:p></w:sdtContent></w:sdt>"
    document.add_paragraph("First ").add_run("paragraph.")
    document.paragraphs[0]._p.addnext(parse_xml(control))
    document.add_table(1, 1).cell(0, 0).text = "In a table."
    document.save("essay.docx")
    assert read_document(Path("essay.docx")) == "First paragraph.\n\nnew\n\nIn a table."


def test_limits():
    with open("huge.pdf", "wb") as stream:
        stream.truncate(2**30)
    with zipfile.ZipFile(write_docx("bomb.docx", ["Hello"]), "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("word/padding.xml", bytes(21 * 2**20))
    write_pdf("long.pdf", [["Hello"]] * 501)
    for name, expected in {"huge.pdf": "50 MiB", "bomb.docx": "20 MiB", "long.pdf": "501 pages"}.items():
        with pytest.raises(UnreadableDocumentError, match=expected):
            read_document(Path(name))


@pytest.fixture
def essays():
    """Train a model, and write a directory with one text in three formats and with unreadable files."""
    baselines("train", "ngram", "--train", SAMPLE / "subtaskA_train_monolingual.jsonl", "--out", "model")
    Path("essays").mkdir()
    Path("essays/same.txt").write_text(TEXT)
    write_docx("essays/same.docx", PARAGRAPHS)
    write_pdf("essays/same.PDF", [wrap_text(TEXT, 40)])
    write_pdf("essays/a-scan.pdf", [[]])
    write_pdf("essays/locked.pdf", [["Secret"]], PASSWORD_PROTECTION)
    write_docx("essays/empty.docx", [""])
    Path("essays/cut.docx").write_bytes(Path("essays/same.docx").read_bytes()[:5000])
    Path("essays/cut.pdf").write_bytes(b"%PDF-1.7\n")
    Path("essays/locked.docx").write_bytes(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1")
    Path("essays/latin.txt").write_bytes("café".encode("cp1252"))
    Path("essays/notes.odt").write_bytes(b"PK")
    return {
        "essays/a-scan.pdf": "run OCR",
        "essays/cut.docx": "damaged",
        "essays/cut.pdf": "damaged",
        "essays/empty.docx": "no text",
        "essays/latin.txt": "not UTF-8",
        "essays/locked.docx": "encrypted",
        "essays/locked.pdf": "encrypted",
        "essays/notes.odt": "unsupported file type",
    }


def test_unreadable_documents_get_a_row_and_the_others_are_predicted(essays):
    baselines("predict", "model", "essays", "--out", "pred.jsonl")
    assert load("model").predict(Path("essays")) == read_jsonl("pred.jsonl")
    rows = {row.pop("id"): row for row in read_jsonl("pred.jsonl")}
    assert rows.pop("essays/same.PDF") == rows.pop("essays/same.docx") == rows.pop("essays/same.txt")
    assert rows.keys() == essays.keys()
    for name, row in rows.items():
        assert essays[name] in row.pop("reason") and row == {"verdict": "unsure"}

    baselines("predict", "model", "essays", "--out", "pred.csv")
    first, *_, last = csv.DictReader(Path("pred.csv").read_text().splitlines())
    assert first["label"] == "" and last["label"] in ("0", "1")
    assert "missing.pdf" in run_expecting_error(baselines, "predict", "model", "essays/same.PDF", "missing.pdf")


def test_a_single_input_that_is_no_readable_document_names_the_cause(essays):
    assert "unsupported file type" in baselines("predict", "model", "essays/notes.odt").stdout
    with zipfile.ZipFile("essays.zip", "w") as archive:
        archive.write("essays/same.docx")
    assert "unzip it and pass the directory" in run_expecting_error(baselines, "predict", "model", "essays.zip")
    Path("table.txt").write_text("id,text\na,One text.\nb,Another text.\n")
    baselines("predict", "model", "table.txt", "--out", "pred.jsonl")
    assert [row["id"] for row in read_jsonl("pred.jsonl")] == ["a", "b"]
    arguments = "train", "ngram", "--subtask", "a-mono", "--train", "essays/same.docx", "--out", "other"
    assert "is a Word document" in run_expecting_error(baselines, *arguments)


def test_calibration_names_the_documents_that_it_leaves_out(essays):
    for number in range(30):
        write_pdf(f"essays/{number}.pdf", [wrap_text(f"{TEXT} It was crossing {number}.", 60)])
    result = baselines("calibrate", "model", "--human", "essays", "--out", "calibrated")
    assert "From 3" in result.stdout
    assert [name for name in essays if name not in result.stderr] == []
