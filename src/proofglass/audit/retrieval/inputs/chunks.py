"""The chunks of LangChain and LlamaIndex, as objects or as they are exported, each with its source."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from proofglass.audit.retrieval.model.questions import Retrieved
from proofglass.core.conversations import structure
from proofglass.core.errors import InputError
from proofglass.core.tables import Table
from proofglass.core.text import read_text

COLUMNS = ("page_content", "pageContent", "kwargs", "node")
"""A table with one of these holds chunks."""
INDEX_FILES = re.compile(r"(index_store|graph_store|property_graph_store|(\w+__)?vector_store)\.json")
"""What LlamaIndex saves beside its docstore.json."""

_WRAPPERS = ("kwargs", "node", "__data__")
_TEXTS = ("page_content", "pageContent", "text")
_SOURCES = ("source", "file_name", "filename", "file_path", "url")
_IDS = ("id_", "id")


def chunk_of(record: object) -> Retrieved | None:
    """Return the passage in a dict or an object. Its `id` is its source, which a question can cite."""
    for wrapper in _WRAPPERS:
        if (inner := structure(_field(record, wrapper))) and not isinstance(inner, str):
            record = inner
    text = next((text for name in _TEXTS if isinstance(text := _field(record, name), str)), None)
    if text is None:
        return None
    about = structure(_field(record, "metadata")) or record
    source, page = _first(about, _SOURCES), _first(about, ["page_label"])
    title = _first(about, ["title"]) or re.split(r"[/\\]", source)[-1].rsplit(".", 1)[0]
    return Retrieved(
        id=source or _first(record, _IDS),
        title=f"{title}, page {page}" if title and page else title,
        text=text,
    )


def chunks_of(records: Iterable[object], name: object) -> list[Retrieved]:
    chunks = []
    for number, record in enumerate(records, 1):
        if (chunk := chunk_of(record)) is None:
            mend = 'Give each a "page_content" or a "text", or remove it'
            raise InputError(str(name), f"chunk {number}", "it has no text", mend)
        chunks.append(chunk)
    return chunks


def table_chunks(table: Table, name: object) -> list[Retrieved] | None:
    """Return a table's chunks, or None for a plain table of passages, which names them by itself."""
    is_named = any(map(table.has, ("id", "passage_id", "title")))
    has_sources = table.has("text") and not is_named and any(map(table.has, ("metadata", "source")))
    if not (has_sources or "id_" in table.columns or any(map(table.has, COLUMNS))):
        return None
    names = filter(table.has, (*_WRAPPERS, *_TEXTS, *_SOURCES, *_IDS, "metadata", "title", "page_label"))
    columns = {name: table.texts(name, allow_missing=True) for name in names}
    return chunks_of(
        (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)), name
    )


def store_chunks(path: Path) -> list[Retrieved] | None:
    """Return the chunks in LlamaIndex's docstore or LangChain's in-memory store, or None for another file."""
    store = structure(read_text(path)) if path.suffix.lower() == ".json" else None
    if not isinstance(store, dict):
        return None
    if isinstance(nodes := store.get("docstore/data"), dict):
        # It may keep whole documents beside their chunks.
        split = {_field(about, "ref_doc_id") for about in store.get("docstore/metadata", {}).values()}
        return chunks_of((node for id, node in nodes.items() if id not in split), path)
    if store and all(
        isinstance(entry, dict) and {"vector", "text"} <= entry.keys() for entry in store.values()
    ):
        return chunks_of(store.values(), path)
    return None


def _field(record: object, name: str) -> Any:
    return record.get(name) if isinstance(record, Mapping) else getattr(record, name, None)


def _first(record: object, names: Iterable[str]) -> str:
    return next((str(value) for name in names if (value := _field(record, name))), "")
