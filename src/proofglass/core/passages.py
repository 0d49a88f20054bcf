"""Running text for a model to read: the lines of a text file, or a table's column of texts or conversations."""

import re
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from proofglass.core.conversations import (
    CONVERSATION_COLUMNS,
    holds_structures,
    read_answers,
    read_texts,
    structure,
)
from proofglass.core.errors import InputError
from proofglass.core.tables import Table, TableSource, read_table
from proofglass.core.text import read_text

JSON_AS_TEXT = "An earlier release took the syntax of this run's JSON or table for text. Make the run again."
_TABLES = (".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".parquet", ".xlsx")
_OPENS_RECORDS = re.compile(r'\s*+\[\s*+\{\s*+"')
_OPENS_OBJECT = re.compile(r'\s*+\{\s*+"')
_HEADER = re.compile(r'[\w"]*+([,;\t][\w"]++)++')


def read_text_table(source: TableSource, column: str = "text", *, name: str = "the table") -> Table:
    """Read a table that has this column, or a column of conversations in its place."""
    try:
        return read_table(source, name=name, expect=[column])
    except InputError:
        with suppress(InputError):
            if any(map((table := read_table(source, name=name)).has, CONVERSATION_COLUMNS)):
                return table
        raise


def text_column(table: Table, column: str = "text") -> str:
    return table.find(next(filter(table.has, (column, *CONVERSATION_COLUMNS)), column))


def is_named_as_table(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith(_TABLES)


def open_passages(path: Path) -> Table | list[str]:
    """Return a file's lines if all are plain text, and otherwise a table with a column of texts."""
    if is_named_as_table(path):
        return read_text_table(path)
    lines = (text := read_text(path)).split("\n")
    filled = [line.strip() for line in lines if line.strip()]
    if not filled:
        return lines
    has_header = _HEADER.fullmatch(filled[0]) and "text" in re.findall(r"\w+", filled[0].lower())
    is_one_list = _OPENS_RECORDS.match(text) and (len(filled) == 1 or structure(filled[0]) is filled[0])
    if has_header or is_one_list or sum(bool(_OPENS_OBJECT.match(line)) for line in filled) > len(filled) / 2:
        return read_text_table(path)
    if isinstance(whole := structure(text), dict):
        return read_text_table(path)
    if isinstance(whole, list) and all(isinstance(item, str) for item in whole):
        lines = whole
    elif not any(isinstance(structure(line), list | dict) for line in filled):
        return lines
    return read_table(pa.table({"text": pa.array(lines, pa.string())}), name=str(path))


def passages_in(found: Table | list[str]) -> list[str]:
    """Return the distinct passages of what `open_passages` gave."""
    texts = read_texts(found, text_column(found), allow_missing=True) if isinstance(found, Table) else found
    return list(dict.fromkeys(filter(None, map(str.strip, texts))))


def single_answers(table: Table, col: str, *, allow_missing: bool = False) -> list[str]:
    """Return one short answer for each row, which may be wrapped in a list or an object."""
    cells = table.texts(col, allow_missing=allow_missing)
    if not holds_structures(table, col):
        return cells
    answers = read_answers(table, col)
    for row, own in enumerate(answers):
        if len(own) > 1 or not (own or allow_missing):
            raise table.error(row, col, f"it holds {len(own)} answers", "Give one")
    return ["".join(own) for own in answers]


def reference_prose() -> list[str]:
    """Return the paragraphs of the Python language reference (PSF licence), which every Python has."""
    from pydoc_data.topics import topics

    paragraphs = {" ".join(part.split()) for text in topics.values() for part in text.split("\n\n")}
    return sorted(part for part in paragraphs if len(re.findall(r" [a-z]{2,}", part)) > 15)
