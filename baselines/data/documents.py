"""Extract the text of one document: a plain text file, a Word file or a PDF."""

import io
import zipfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

lazy import docx
lazy import pypdfium2

from scorer.errors import InputError, escape_unprintable
from scorer.io.sources import MAX_LINE_BYTES
lazy from baselines.data.pdf_layout import extract_lines, join_lines

TEXT_SUFFIXES = (".txt", ".md")
MAX_DOCUMENT_BYTES = 50 * 2**20
MAX_DOCX_UNPACKED_BYTES = 100 * 2**20
MAX_DOCX_XML_BYTES = 20 * 2**20
MAX_PDF_PAGES = 500
MAX_PDF_CHARACTERS = 3_000_000
_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"  # Word uses this container for .doc files, and for encrypted .docx files.
# A text box is stored twice, the second time in a Fallback element. Moved text is also stored at its old position.
_PARAGRAPHS_XPATH = ".//w:p[not(ancestor::*[local-name() = 'Fallback'])]"
_RUNS_XPATH = ".//w:r[count(ancestor::w:p) = {depth}][not(ancestor::w:moveFrom or ancestor::w:del)]"


class UnreadableDocumentError(InputError):
    """A document has no text that can be extracted. `reason` says why, without the path."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"cannot read {escape_unprintable(str(path))}: {reason}")
        self.reason = reason


def read_document(path: Path) -> str:
    """Return the text of the file at `path`, whose suffix selects the format, or raise `UnreadableDocumentError`.

    The paragraphs of a Word file or a PDF are separated by blank lines, and contain no line wraps.
    """
    read = _READERS.get(path.suffix.lower())
    if read is None:
        raise UnreadableDocumentError(path, f"unsupported file type; save it as one of {', '.join(_READERS)}")
    if not path.is_file():
        raise UnreadableDocumentError(path, "it is not a regular file, or is a broken link")
    max_bytes = MAX_LINE_BYTES if path.suffix.lower() in TEXT_SUFFIXES else MAX_DOCUMENT_BYTES
    try:
        if path.stat().st_size > max_bytes:
            raise UnreadableDocumentError(path, f"the file is over the limit of {max_bytes // 2**20} MiB")
        content = path.read_bytes()
    except OSError as error:
        raise UnreadableDocumentError(path, error.strerror or str(error)) from error
    return read(path, content)


def _read_plain_text(path: Path, content: bytes) -> str:
    try:
        return content.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        raise UnreadableDocumentError(path, "the file is not UTF-8 text; save it as UTF-8") from error


def _read_docx(path: Path, content: bytes) -> str:
    """Return the body text with tracked changes accepted. Headers, footers, footnotes and comments are omitted."""
    if content.startswith(_OLE_SIGNATURE):
        reason = "the file is encrypted or in the old .doc format; save it as .docx without a password"
        raise UnreadableDocumentError(path, reason)
    with _translate_parser_errors(path, "Word document"):
        _check_docx_size(path, zipfile.ZipFile(io.BytesIO(content)).filelist)
        paragraphs = []
        # `Document.paragraphs` omits tables, content controls and tracked insertions.
        for paragraph in docx.Document(io.BytesIO(content)).element.body.xpath(_PARAGRAPHS_XPATH):
            depth = int(paragraph.xpath("count(ancestor-or-self::w:p)"))
            paragraphs.append("".join(run.text for run in paragraph.xpath(_RUNS_XPATH.format(depth=depth))).strip())
    if not any(paragraphs):
        raise UnreadableDocumentError(path, "the document contains no text")
    return "\n\n".join(filter(None, paragraphs))


def _check_docx_size(path: Path, members: list[zipfile.ZipInfo]) -> None:
    xml_members = [member for member in members if member.filename.lower().endswith((".xml", ".rels"))]
    limits = [("XML", xml_members, MAX_DOCX_XML_BYTES), ("content", members, MAX_DOCX_UNPACKED_BYTES)]
    for name, selected, max_bytes in limits:
        if sum(member.file_size for member in selected) > max_bytes:
            raise UnreadableDocumentError(path, f"the unpacked {name} is over the limit of {max_bytes // 2**20} MiB")


def _read_pdf(path: Path, content: bytes) -> str:
    with _translate_parser_errors(path, "PDF"), closing(_open_pdf(path, content)) as pdf:
        if len(pdf) > MAX_PDF_PAGES:
            raise UnreadableDocumentError(path, f"the PDF has {len(pdf):,} pages, over the limit of {MAX_PDF_PAGES}")
        pages, character_count = [], 0
        for page in pdf:
            with closing(page), closing(page.get_textpage()) as text_page:
                character_count += text_page.count_chars()
                if character_count > MAX_PDF_CHARACTERS:
                    reason = f"the PDF is over the limit of {MAX_PDF_CHARACTERS:,} characters"
                    raise UnreadableDocumentError(path, reason)
                pages.append(extract_lines(text_page))
    if not (text := join_lines(pages)):
        raise UnreadableDocumentError(path, "the PDF contains no text; if it is a scan, run OCR on it first")
    return text


def _open_pdf(path: Path, content: bytes) -> pypdfium2.PdfDocument:
    try:
        return pypdfium2.PdfDocument(content)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY):
            raise UnreadableDocumentError(path, "the PDF is encrypted; save a copy without a password") from error
        raise


@contextmanager
def _translate_parser_errors(path: Path, format_name: str) -> Iterator[None]:
    """Report a parser's failure as a damaged file. The parsers raise exceptions of many types."""
    try:
        yield
    except UnreadableDocumentError, ImportError:
        raise
    except Exception as error:
        raise UnreadableDocumentError(path, f"the file is damaged, or is not a {format_name}") from error


_READERS: dict[str, Callable[[Path, bytes], str]] = {
    **dict.fromkeys(TEXT_SUFFIXES, _read_plain_text),
    ".docx": _read_docx,
    ".pdf": _read_pdf,
}
DOCUMENT_SUFFIXES = tuple(_READERS)
