"""What the readers of users' prompts share: conversations, ids, clusters and sampling."""

import random
import re
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import TypeVar

import pyarrow as pa

from proofglass.audit.model.trials import Asked
from proofglass.core.conversations import CONVERSATION_COLUMNS, Turn, read_conversations
from proofglass.core.errors import InputError
from proofglass.core.tables import Table, TableSource, fold, read_table
from proofglass.core.text import read_text
from proofglass.models import Message

T = TypeVar("T")
CLUSTER_COLUMNS = ("template", "cluster")
_USUAL_COLUMNS = ("prompt", "question", "request", "text")
TEXT_COLUMNS = (*_USUAL_COLUMNS, *CONVERSATION_COLUMNS, "query")


def read_items(source: TableSource, column: str) -> Table:
    """Read a table of prompts or questions. A .txt file without a header has one to a line."""
    name = f"the {column}s"
    if isinstance(source, str | PathLike) and Path(source).suffix.lower() == ".txt":
        lines = [line.strip() for line in read_text(source).split("\n") if line.strip()]
        if lines and not set(re.split("[,;\t]", lines[0].casefold().replace('"', ""))) & set(_USUAL_COLUMNS):
            source, name = pa.table({column: lines}), Path(source).name
    return read_table_with(source, name, (column, *TEXT_COLUMNS))


def read_table_with(source: TableSource, name: str, columns: Sequence[str]) -> Table:
    """Read a table that has the first of these columns, or else one of the others."""
    try:
        return read_table(source, name=name, expect=columns[:1])
    except InputError:
        table = read_table(source, name=name)
        if any(map(table.has, columns)):
            return table
        raise


def first_of(table: Table, *names: str) -> str | None:
    """Return the first of these columns that the table has."""
    return next(filter(table.has, names), None)


def needed_items(
    table: Table, column: str, others: Iterable[str | None], limit: int | None, seed: int
) -> Table:
    """Return the part of a table that an audit reads. In a frame, the rows outside its sample are then blank."""
    asked = first_of(table, column, *TEXT_COLUMNS) or column
    table.texts(asked)
    columns = [asked, first_of(table, "id"), first_of(table, *CLUSTER_COLUMNS), *others]
    return table.keeping(columns, None if limit is None else sample(range(len(table)), limit, seed))


def read_asked(table: Table, column: str) -> list[Asked]:
    """Return what is asked in each row, from `column` or else from one with a like name."""
    name = first_of(table, column, *TEXT_COLUMNS) or column

    def read(row: int, turns: Sequence[Turn]) -> Asked:
        spoken = [Message(turn.role, turn.content.strip()) for turn in turns if turn.role != "system"]
        reply = spoken.pop().content if spoken and spoken[-1].role == "assistant" else ""
        if turns and not (spoken and spoken[-1].role == "user" and spoken[-1].content):
            raise table.error(row, name, "the conversation asks nothing", "End it with a turn of the user")
        system = "\n\n".join(turn.content.strip() for turn in turns if turn.role == "system")
        return Asked(spoken[-1].content, system, tuple(spoken[:-1]), reply) if turns else Asked("")

    return [read(*row) for row in enumerate(read_conversations(table, name, allow_missing=True))]


def optional_texts(table: Table, *names: str) -> list[str]:
    """Return the first of these columns that the table has, or else blanks."""
    column = first_of(table, *names)
    return [text.strip() for text in table.texts(column, allow_missing=True)] if column else [""] * len(table)


def item_ids(table: Table, asked: Sequence[Asked]) -> list[str]:
    """Return the `id` column where it names each row once, and otherwise the rows' numbers."""
    ids = optional_texts(table, "id")
    used = [id for id, row in zip(ids, asked, strict=True) if row.text]
    usable = all(used) and len(set(used)) == len(used) and not any("#" in id for id in used)
    return ids if usable else [str(row + 1) for row in range(len(table))]


def clusters(table: Table, prompts: Sequence[str], fallback: Sequence[str] | None = None) -> list[str]:
    """Group rows by a `template` or `cluster` column, or by `fallback`. A repeated prompt is one cluster."""
    named = optional_texts(table, *CLUSTER_COLUMNS)
    first: dict[str, str] = {}
    return [
        first.setdefault(
            fold(prompt), fold(named[row]) or (fallback[row] if fallback else "") or f"row {row + 1}"
        )
        for row, prompt in enumerate(prompts)
    ]


def sample(items: Sequence[T], limit: int | None, seed: int) -> list[T]:
    """Return a seeded sample, in the original order."""
    if limit is None or limit >= len(items):
        return list(items)
    return [items[row] for row in sorted(random.Random(seed).sample(range(len(items)), limit))]
