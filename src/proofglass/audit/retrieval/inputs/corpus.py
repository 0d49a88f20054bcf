"""Read a file or a folder of documents as passages."""

from dataclasses import dataclass
from html.parser import HTMLParser
from os import PathLike
from pathlib import Path

from proofglass.audit.inputs.items import first_of, optional_texts, read_table_with
from proofglass.audit.retrieval.model.questions import Retrieved
from proofglass.core.conversations import CONVERSATION_COLUMNS, holds_structures, read_texts
from proofglass.core.errors import InputError
from proofglass.core.files import visible_files
from proofglass.core.tables import Table, TableSource
from proofglass.core.text import read_text

_MOST_PASSAGES = 1_000_000
_DOCUMENT_WORDS = 200
_ROW_WORDS = 600
"""A table's rows are passages already, so only a very long one is split."""
_DOCUMENTS = (".txt", ".md", ".markdown", ".rst", ".html", ".htm")
_TABLES = (".csv", ".tsv", ".jsonl", ".json", ".parquet", ".xlsx")
_UNREAD = (".pdf", ".doc", ".docx", ".odt", ".rtf", ".ppt", ".pptx", ".epub", ".xls")
_TEXT_COLUMNS = ("text", "contents", "content", "passage", *CONVERSATION_COLUMNS)


@dataclass(frozen=True, slots=True)
class Documents:
    passages: list[Retrieved]
    source: Path | Table
    notes: list[str]


def read_corpus(source: TableSource) -> Documents:
    """Read a table with a `text` column, a text, Markdown or HTML file, or a folder of any of these."""
    path = Path(source).expanduser() if isinstance(source, str | PathLike) else None
    notes = []
    if path and path.is_dir():
        names = visible_files(path)
        readable = [name for name in names if name.lower().endswith(_DOCUMENTS + _TABLES)]
        if others := sorted(set(names) - set(readable)):
            notes.append(
                f"{len(others):,} files of the corpus are not text and were left out, such as {others[0]}."
            )
        corpus = Documents(
            [passage for name in readable for passage in _file(path / name, name)], path, notes
        )
    elif path and path.suffix.lower() in _DOCUMENTS:
        corpus = Documents(_file(path, path.name), path, notes)
    else:
        table = read_table_with(source, "the corpus", _TEXT_COLUMNS)
        used = (first_of(table, *names) for names in (_TEXT_COLUMNS, ("id", "passage_id"), ("title",)))
        corpus = Documents(_rows(table, ""), table.keeping(used), notes)
    if not corpus.passages:
        mend = f"Give files that end in {', '.join(_DOCUMENTS)}, or a table with a text column"
        raise InputError(path or "the corpus", "", "it holds no text", mend)
    if len(corpus.passages) > _MOST_PASSAGES:
        problem = f"it has more than the limit of {_MOST_PASSAGES:,} passages"
        raise InputError(
            path or "the corpus", "", problem, "Audit your own index with --retriever python:..."
        )
    return corpus


def refuse_unread_documents(corpus: Documents) -> None:
    """An audit without a folder's PDFs would be of another corpus. A text of the same name stands for one."""
    if not (isinstance(corpus.source, Path) and corpus.source.is_dir()):
        return
    files = [corpus.source / name for name in visible_files(corpus.source)]
    texts = {file.with_suffix("") for file in files if file.suffix.lower() in _DOCUMENTS + _TABLES}
    for file in files:
        if file.suffix.lower() in _UNREAD and not texts & {file, file.with_suffix("")}:
            mend = f"Save its text beside it as {file.stem}.txt, or move it out of the corpus"
            raise InputError(file, "", "this kind of document cannot be read", mend)


def holds_structured_rows(path: Path) -> bool:
    """Say whether a corpus has a table whose texts are lists or objects."""
    files = (
        [path / name for name in visible_files(path) if name.lower().endswith(_TABLES)]
        if path.is_dir()
        else [path]
    )
    tables = (
        read_table_with(file, "", _TEXT_COLUMNS) for file in files if file.suffix.lower() not in _DOCUMENTS
    )
    return any(table.has("text") and holds_structures(table, "text") for table in tables)


def _file(path: Path, name: str) -> list[Retrieved]:
    if path.suffix.lower() in _TABLES:
        return _rows(read_table_with(path, name, _TEXT_COLUMNS), f"{name}:")
    text = read_text(path)
    if path.suffix.lower() in (".html", ".htm"):
        page = _PageText()
        page.feed(text)
        page.close()
        text = "".join(page.parts)
    return [Retrieved(id=name, title=path.stem, text=piece) for piece in _split(text, _DOCUMENT_WORDS)]


def _rows(table: Table, prefix: str) -> list[Retrieved]:
    ids, titles = optional_texts(table, "id", "passage_id"), optional_texts(table, "title")
    texts = read_texts(table, first_of(table, *_TEXT_COLUMNS) or "text", allow_missing=True)
    return [
        Retrieved(id=ids[row] or f"{prefix}{row + 1}", title=titles[row], text=piece)
        for row, text in enumerate(texts)
        for piece in _split(text, _ROW_WORDS)
    ]


def _split(text: str, most: int) -> list[str]:
    """Cut a text into even pieces of at most so many words. Unspaced text has a word every 30 letters."""
    words = [word[start : start + 300] for word in text.split() for start in range(0, len(word), 300)]
    pieces = min(len(words), -(-max(len(words), sum(map(len, words)) // 30) // most))
    return [" ".join(words[n * len(words) // pieces : (n + 1) * len(words) // pieces]) for n in range(pieces)]


class _PageText(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._hidden = False

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self._hidden = tag in ("script", "style")
        if tag not in ("a", "b", "i", "em", "strong", "span", "code"):
            self.parts.append(" ")

    def handle_endtag(self, tag: str) -> None:
        self.handle_starttag("" if tag in ("script", "style") else tag, ())

    def handle_data(self, data: str) -> None:
        if not self._hidden:
            self.parts.append(data)
