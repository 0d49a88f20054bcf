"""What the readers of users' prompts share: ids, clusters and sampling."""

import random
import re
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TypeVar

import pyarrow as pa

from proofglass.core.errors import InputError
from proofglass.core.tables import Table, TableSource, fold, read_table
from proofglass.core.text import read_text

T = TypeVar("T")
_TEXT_COLUMNS = ("prompt", "question", "request", "text")


def read_items(source: TableSource, column: str) -> Table:
    """Read a table of prompts or questions. A .txt file without a header has one to a line."""
    name = f"the {column}s"
    if isinstance(source, str | PathLike) and Path(source).suffix.lower() == ".txt":
        lines = [line.strip() for line in read_text(source).split("\n") if line.strip()]
        if lines and not set(re.split("[,;\t]", lines[0].casefold().replace('"', ""))) & set(_TEXT_COLUMNS):
            source, name = pa.table({column: lines}), str(source)
    try:
        return read_table(source, name=name, expect=[column])
    except InputError:
        table = read_table(source, name=name)
        if any(map(table.has, _TEXT_COLUMNS)):
            return table
        raise


def item_texts(table: Table, column: str) -> list[str]:
    """Return what is asked in each row, from `column` or else from one with a like name."""
    return [text.strip() for text in table.texts(next(filter(table.has, (column, *_TEXT_COLUMNS)), column))]


def optional_texts(table: Table, *names: str) -> list[str]:
    """Return the first of these columns that the table has, or else blanks."""
    column = next(filter(table.has, names), None)
    return [text.strip() for text in table.texts(column, allow_missing=True)] if column else [""] * len(table)


def item_ids(table: Table) -> list[str]:
    """Return the `id` column where it names each row once, and otherwise the rows' numbers."""
    ids = optional_texts(table, "id")
    usable = all(ids) and len(set(ids)) == len(ids) and not any("#" in id for id in ids)
    return ids if usable else [str(row + 1) for row in range(len(table))]


def clusters(table: Table, prompts: Sequence[str], fallback: Sequence[str] | None = None) -> list[str]:
    """Group rows by a `template` or `cluster` column, or by `fallback`. A repeated prompt is one cluster."""
    named = optional_texts(table, "template", "cluster")
    first: dict[str, str] = {}
    return [
        first.setdefault(
            fold(prompt), fold(named[row]) or (fallback[row] if fallback else "") or f"row {row + 1}"
        )
        for row, prompt in enumerate(prompts)
    ]


def sample(items: Sequence[T], limit: int | None, seed: int) -> list[T]:
    """Return a seeded sample, in the original order."""
    if limit is not None and limit < 1:
        raise InputError("--limit", "", f"it is {limit}", "Use 1 or more")
    if limit is None or limit >= len(items):
        return list(items)
    return [items[row] for row in sorted(random.Random(seed).sample(range(len(items)), limit))]
