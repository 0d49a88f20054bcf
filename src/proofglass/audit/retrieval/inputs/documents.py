"""The text of one document: plain text, Markdown, HTML, PDF or Word."""

import re
import zipfile
from dataclasses import dataclass
from pathlib import Path

from proofglass.core.errors import InputError, counted, some
from proofglass.core.markup import without_markup
from proofglass.core.text import TEXT_LIMIT, read_text

TEXTS = (".txt", ".md", ".markdown", ".rst", ".html", ".htm")
EXTRACTED = (".pdf", ".docx")
"""A library gives their text, and another version of it may give another."""
UNREAD = (".doc", ".odt", ".rtf", ".ppt", ".pptx", ".epub", ".xls")

_STAMP = 25
"""A scan may have this many letters as text, such as a page number or the scanner's name."""
_NO_LETTER = re.compile("[\x00-\x08\x0e-\x1f\ue000-\uf8ff\ufffd]")
_BREAK = re.compile(r"\ufffe|(?<=[^\W\d])[\u2010\u00ad]\r?\n(?=[^\W\dA-Z])")
"""A hyphen that breaks a word at the end of a line: PDFium's mark for "-", or one that a browser printed."""
_LIGATURES = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl"})


@dataclass(frozen=True, slots=True)
class DocumentText:
    text: str
    missing: str = ""
    """The pages that could not be read, in words."""


def read_document(path: Path) -> DocumentText:
    match path.suffix.lower():
        case ".pdf":
            return _pdf(path)
        case ".docx":
            return DocumentText(_word(path))
        case ".html" | ".htm":
            return DocumentText(without_markup(read_text(path)))
        case suffix if suffix in UNREAD:
            raise _unreadable(path, "this kind of document cannot be read")
    return DocumentText(read_text(path))


def _unreadable(path: Path, problem: str) -> InputError:
    mend = f"Save its text beside it as {path.stem}.txt, or move it out of the corpus"
    return InputError(path, "", problem, mend)


def _pdf(path: Path) -> DocumentText:
    import pypdfium2

    texts, unread, has_read = [], [], False
    try:
        with pypdfium2.PdfDocument(path) as document:
            for number, page in enumerate(document, 1):
                text = _BREAK.sub("", page.get_textpage().get_text_range()).translate(_LIGATURES)
                letters = sum(map(str.isalnum, text))
                # A font that does not name its characters gives codes in the place of letters.
                is_garbled = 2 * len(_NO_LETTER.findall(text)) > letters
                drawn = (part.type != pypdfium2.raw.FPDF_PAGEOBJ_TEXT for part in page.get_objects())
                if is_garbled or (letters < _STAMP and any(drawn)):
                    unread.append(str(number))
                elif letters:
                    has_read = True
                texts.append("" if is_garbled else _NO_LETTER.sub(" ", text))
                page.close()
    except (pypdfium2.PdfiumError, OSError) as error:
        raise _unreadable(path, f"it cannot be opened as a PDF ({error})") from None
    if not has_read:
        raise _unreadable(path, "it has no text that can be read, as in a scan")
    missing = f"{counted(len(unread), 'page')} ({some(unread)})" if unread else ""
    return DocumentText("\n".join(texts), missing)


def _word(path: Path) -> str:
    import mammoth

    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(part.file_size for part in archive.infolist() if part.filename.endswith(".xml"))
        if size > TEXT_LIMIT:
            raise _unreadable(path, f"it unpacks to more than the limit of {TEXT_LIMIT >> 20} MB")
        with path.open("rb") as file:
            page = mammoth.convert_to_html(file, convert_image=lambda _: [], include_embedded_style_map=False)
    except InputError:
        raise
    except Exception as error:  # A damaged file fails anywhere in the library.
        raise _unreadable(path, f"it cannot be opened as a Word document ({error})") from None
    if not (text := without_markup(page.value)).strip():
        raise _unreadable(path, "it has no text")
    return text
