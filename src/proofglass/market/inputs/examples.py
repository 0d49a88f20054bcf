"""Reading the sellers' and the buyer's examples."""

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from proofglass.core.bm25 import has_marks
from proofglass.core.errors import InputError, shown
from proofglass.core.tables import Table, TableSource, read_table
from proofglass.market.inputs.columns import Columns, choose_columns, holds_numbers
from proofglass.market.inputs.gaps import with_gaps_filled
from proofglass.market.inputs.names import labels, refuse_repeats, unique_labels
from proofglass.market.inputs.texts import TextExamples, read_dialogues
from proofglass.market.options import Setup


@dataclass(frozen=True)
class Examples:
    """The rows of one table. For tabular data a prompt is the row's features, spelt out."""

    table: Table
    used: list[str]
    """The columns that were read."""
    prompts: list[str]
    answers: list[str]
    source: TextExamples | None = None

    def __len__(self) -> int:
        return len(self.prompts)

    @property
    def texts(self) -> list[str]:
        return [f"{prompt}\n{answer}" for prompt, answer in zip(self.prompts, self.answers, strict=True)]

    @cached_property
    def items(self) -> list[tuple[str, str]]:
        """Each prompt and answer, without what an export changes: spacing, composed accents, an answer's case."""
        if not self.source:
            return list(zip(self.prompts, self.answers, strict=True))
        return [
            (_plain(prompt), _plain(answer).casefold())
            for prompt, answer in zip(self.prompts, self.answers, strict=True)
        ]

    def distinct(self) -> tuple[np.ndarray, np.ndarray]:
        """Return a row for each different example, in the order of their content, and each row's place among those.

        What is computed on these does not depend on the order of the table, down to the last digit.
        """
        turns = map(repr, self.source.dialogues) if self.source else self.prompts
        contents = np.array(
            [f"{said}\n{answer}" for said, answer in zip(turns, self.answers, strict=True)], object
        )
        _, rows, places = np.unique(contents, return_index=True, return_inverse=True)
        return rows, places


@dataclass(frozen=True)
class Data:
    """The tables of a valuation by role: pool, validation, and perhaps base and test."""

    parts: dict[str, Examples]
    columns: Columns
    ids: list[str]
    sellers: list[str]
    owner: NDArray[np.int64]
    """Each pool example's position in `sellers`."""
    arrival: NDArray[np.float64]
    """When each pool example came. All are equal if that is not known."""
    setup: Setup

    @property
    def features(self) -> list[str]:
        return self.columns.features

    @property
    def tables(self) -> dict[str, Table]:
        return {role: part.table for role, part in self.parts.items()}

    @property
    def is_chat(self) -> bool:
        """Whether conversations are valued. The test set has no say, as it comes later."""
        return any(part.source and part.source.is_chat for role, part in self.parts.items() if role != "test")

    def misread_earlier(self, *, test: bool) -> str | None:
        """Say what the first release made of these tables that it should not have, if anything."""
        if self.columns.identifiers:
            return f'took the id "{self.columns.identifiers[0]}" for a feature'
        if any(has_marks(text) for part in self.parts.values() for text in part.texts):
            return "split words at their marks"
        sources = (part.source for role, part in self.parts.items() if test or role != "test")
        return "scored lists and objects as text" if any(s and s.is_structured for s in sources) else None


def read_tables(sources: Mapping[str, TableSource | None]) -> dict[str, Table]:
    return {role: read_table(s, name=f"the {role} table") for role, s in sources.items() if s is not None}


def read_data(sources: Mapping[str, TableSource | None], setup: Setup) -> Data:
    tables = read_tables(sources)
    pool = tables["pool"]
    if setup.target and "base" not in tables:
        mend = "Give the training data that the buyer already has"
        raise InputError("--base", "", "a linear model is valued at its fit, so it needs data to fit", mend)
    seller = setup.seller or ("seller" if pool.has("seller") else None)
    ids = _ids(pool, seller)
    owner, sellers = labels(pool, seller) if seller else (np.arange(len(pool)), ids)
    columns = (
        choose_columns(tables, setup, (setup.target, seller, setup.arrived, "id"))
        if setup.tabular
        else Columns()
    )
    if setup.tabular:
        tables = with_gaps_filled(tables, columns)
    parts = {}
    for role, table in tables.items():
        if setup.target:
            parts[role] = _labelled(table, setup, setup.target, columns, tables["base"])
        else:
            texts = read_dialogues(table, setup)
            parts[role] = Examples(
                table, texts.columns, _said(texts, "user"), _said(texts, "assistant"), texts
            )
    parts["pool"].used.extend(name for name in (seller, setup.arrived, "id") if name and pool.has(name))
    return Data(parts, columns, ids, sellers, owner, _arrival(pool, setup.arrived), setup)


def _ids(pool: Table, seller: str | None) -> list[str]:
    """Name the examples. Where sellers share ids, as raters of the same items do, each is SELLER/ID."""
    if not pool.has("id"):
        return [str(row) for row in range(len(pool))]
    items, names = labels(pool, "id")
    if seller is None or len(names) == len(pool):
        return unique_labels(pool, "id")
    owner, sellers = labels(pool, seller)
    refuse_repeats(pool, "id", owner * len(names) + items)
    return [f"{sellers[own]}/{names[item]}" for own, item in zip(owner, items, strict=True)]


def _labelled(table: Table, setup: Setup, target: str, columns: Columns, base: Table) -> Examples:
    if table.is_numeric(target) or holds_numbers(base, target):
        answers = [repr(number).removesuffix(".0") for number in table.numbers(target).tolist()]
    else:
        answers = [text.casefold().replace("\r\n", "\n").strip() for text in table.texts(target)]
    if not setup.tabular:
        texts = read_dialogues(table, setup)
        return Examples(
            table, [*texts.columns, target], _said(texts, "system", "user", "assistant"), answers, texts
        )
    cells = [
        list(map(repr, table.numbers(name, allow_missing=True).tolist()))
        if name in columns.numeric
        else table.texts(name)
        for name in columns.features
    ]
    return Examples(
        table, [*columns.features, target], list(map("\t".join, zip(*cells, strict=True))), answers
    )


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def _said(texts: TextExamples, *roles: str) -> list[str]:
    return ["\n".join(turn.content for turn in turns if turn.role in roles) for turns in texts.dialogues]


def _arrival(pool: Table, column: str | None) -> NDArray[np.float64]:
    if column is None:
        return np.zeros(len(pool))
    if pool.is_numeric(column):
        return pool.numbers(column)
    times = []
    for row, text in enumerate(pool.texts(column)):
        try:
            time = datetime.fromisoformat(text.strip())
        except ValueError:
            mend = "Write every row's as a number, or as in 2025-03-14 or 2025-03-14T09:30"
            raise pool.error(row, column, f"{shown(text)} is not a time", mend) from None
        times.append(time.replace(tzinfo=time.tzinfo or UTC).timestamp())
    return np.array(times)
