"""What the readers of users' prompts share: ids, clusters and sampling."""

import random
from collections.abc import Sequence
from typing import TypeVar

from proofglass.core.errors import InputError
from proofglass.core.tables import Table, fold

T = TypeVar("T")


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
