"""Read a file or a folder of documents as passages."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from os import PathLike
from pathlib import Path

import pyarrow as pa

from proofglass.audit.inputs.items import first_of, optional_texts, read_table_with
from proofglass.audit.retrieval.inputs import chunks
from proofglass.audit.retrieval.inputs.documents import EXTRACTED, TEXTS, UNREAD, read_document
from proofglass.audit.retrieval.model.design import ArmDesign
from proofglass.audit.retrieval.model.questions import Retrieved, TableQuestion
from proofglass.core.conversations import CONVERSATION_COLUMNS, holds_structures, read_texts
from proofglass.core.errors import InputError, counted, some
from proofglass.core.files import visible_files
from proofglass.core.tables import Table, TableSource
from proofglass.core.verification import Unavailable
from proofglass.models.chat import digest

_MOST_PASSAGES = 1_000_000
_DOCUMENT_WORDS = 200
_ROW_WORDS = 600
"""A table's rows are passages already, so only a very long one is split."""
_TABLES = (".csv", ".tsv", ".jsonl", ".json", ".parquet", ".xlsx")
_DOCUMENTS = TEXTS + EXTRACTED + UNREAD
_TEXT_COLUMNS = ("text", "contents", "content", "passage", *CONVERSATION_COLUMNS)


@dataclass(frozen=True, slots=True)
class Documents:
    passages: list[Retrieved]
    source: Path | Table
    notes: list[str]
    extracted: str = ""
    """The digest of the passages, if any came from a PDF, a Word document or an export of chunks."""


def read_corpus(source: TableSource | Sequence[object], *, extract: bool = True) -> Documents:
    """Read a table of passages or of chunks, a document, or a folder of any of these.

    Without `extract`, PDFs and Word documents are left out and every table is a plain one, as in a run that
    records no `extracted`.
    """
    path = Path(source).expanduser() if isinstance(source, str | PathLike) else None
    reader = _Reader(extract)
    stored: Path | Table
    if path and path.is_dir():
        passages, stored = reader.folder(path), path
    elif path and path.suffix.lower() in _DOCUMENTS:
        passages, stored = reader.file(path, path.name), path
    else:
        passages, stored = reader.table(source, "")
    if not passages:
        mend = f"Give files that end in {', '.join(TEXTS + EXTRACTED)}, or a table with a text column"
        raise InputError(path or "the corpus", "", "it holds no text", mend)
    if len(passages) > _MOST_PASSAGES:
        problem = f"it has more than the limit of {_MOST_PASSAGES:,} passages"
        raise InputError(
            path or "the corpus", "", problem, "Audit your own index with --retriever python:..."
        )
    extracted = digest([(p.id, p.title, p.text) for p in passages]) if reader.has_extracted else ""
    return Documents(passages, stored, reader.notes, extracted)


def citing(questions: Sequence[TableQuestion], corpus: Documents | None) -> list[TableQuestion]:
    """Give each question the corpus's id for its passage, if it names the end of exactly one path."""
    ids = {passage.id for passage in corpus.passages} if corpus else set()
    paths: dict[str, list[str]] = {
        q.passage_id: [] for q in questions if q.passage_id and q.passage_id not in ids
    }
    for id in ids if paths else ():
        parts = re.split(r"[/\\]", id)
        for start in range(1, len(parts)):
            paths.get("/".join(parts[start:]), []).append(id)
    whole = {end: found[0] for end, found in paths.items() if len(found) == 1}
    return [replace(q, passage_id=whole[q.passage_id]) if q.passage_id in whole else q for q in questions]


def stored_corpus(path: Path, design: ArmDesign) -> Documents:
    """Read a run's corpus again, as the run did."""
    corpus = read_corpus(path, extract=bool(design.extracted))
    if corpus.extracted != design.extracted:
        raise Unavailable(
            "The documents now give another text. Install the versions of pypdfium2 and mammoth that made the run."
        )
    return corpus


class _Reader:
    def __init__(self, extract: bool) -> None:
        self._extract = extract
        self.has_extracted = False
        self.notes: list[str] = []

    def folder(self, folder: Path) -> list[Retrieved]:
        names = visible_files(folder)
        left_out = dict.fromkeys(name for name in names if not self._reads(folder / name))
        if left_out:
            self.notes.append(
                f"{counted(len(left_out), 'file')} of the corpus {'was' if len(left_out) == 1 else 'were'} not "
                f"read: {some(list(left_out))}."
            )
        return [p for name in names if name not in left_out for p in self.file(folder / name, name)]

    def _reads(self, path: Path) -> bool:
        """An audit without one of the documents would be of another corpus, so only its text can stand for it."""
        suffix = path.suffix.lower()
        if suffix in EXTRACTED + UNREAD:
            has_text = path.with_suffix(".txt").exists() or path.with_name(f"{path.name}.txt").exists()
            return self._extract and not has_text and not path.name.startswith("~$")  # Word's lock file
        if chunks.INDEX_FILES.fullmatch(path.name) and path.with_name("docstore.json").exists():
            return False
        return suffix in TEXTS + _TABLES

    def file(self, path: Path, name: str) -> list[Retrieved]:
        if path.suffix.lower() in _TABLES:
            return self.table(path, f"{name}:")[0]
        document = read_document(path)
        self.has_extracted |= path.suffix.lower() in EXTRACTED
        if document.missing:
            self.notes.append(f"In {name}, {document.missing} had no text to read, as in a scan.")
        return [Retrieved(id=name, title=path.stem, text=t) for t in _split(document.text, _DOCUMENT_WORDS)]

    def table(
        self, source: TableSource | Sequence[object], prefix: str
    ) -> tuple[list[Retrieved], Path | Table]:
        """Return the passages, and what the run records as its input."""
        path = Path(source).expanduser() if isinstance(source, str | PathLike) else None
        if isinstance(source, Sequence) and not path:
            return self._embedded(chunks.chunks_of(source, "the corpus"))
        found = chunks.store_chunks(path) if path and self._extract else None
        if found is None:
            table = read_table_with(source, "the corpus", (*_TEXT_COLUMNS, *chunks.COLUMNS))
            found = chunks.table_chunks(table, path or "the corpus") if self._extract else None
            if found is None:
                used = (
                    first_of(table, *names) for names in (_TEXT_COLUMNS, ("id", "passage_id"), ("title",))
                )
                return _passages(_rows(table), prefix), table.keeping(used)
        if not path:
            return self._embedded(found)
        self.has_extracted = True
        return _passages(found, prefix), path

    def _embedded(self, found: Sequence[Retrieved]) -> tuple[list[Retrieved], Path | Table]:
        """Chunks in memory are stored as a plain table, without their vectors and the rest of their metadata."""
        return self.table(pa.Table.from_pylist(list(map(asdict, found or [Retrieved(text="")]))), "")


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


def _rows(table: Table) -> list[Retrieved]:
    ids, titles = optional_texts(table, "id", "passage_id"), optional_texts(table, "title")
    texts = read_texts(table, first_of(table, *_TEXT_COLUMNS) or "text", allow_missing=True)
    return [
        Retrieved(id=id, title=title, text=text) for id, title, text in zip(ids, titles, texts, strict=True)
    ]


def _passages(rows: Sequence[Retrieved], prefix: str) -> list[Retrieved]:
    return [
        replace(row, id=row.id or f"{prefix}{number}", text=piece)
        for number, row in enumerate(rows, 1)
        for piece in _split(row.text, _ROW_WORDS)
    ]


def _split(text: str, most: int) -> list[str]:
    """Cut a text into even pieces of at most so many words. Unspaced text has a word every 30 letters."""
    words = [word[start : start + 300] for word in text.split() for start in range(0, len(word), 300)]
    pieces = min(len(words), -(-max(len(words), sum(map(len, words)) // 30) // most))
    return [" ".join(words[n * len(words) // pieces : (n + 1) * len(words) // pieces]) for n in range(pieces)]
