"""Which columns a linear model learns from, and which of them hold numbers."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np

from proofglass.core.errors import InputError, shown
from proofglass.core.tables import Table, common_unit, is_identifier
from proofglass.market.options import Setup

_MOST_GRADES = 20


@dataclass(frozen=True)
class Columns:
    features: list[str] = field(default_factory=list)
    numeric: frozenset[str] = frozenset()
    identifiers: list[str] = field(default_factory=list)
    """The row numbers and ids that were left out."""


def choose_columns(tables: Mapping[str, Table], setup: Setup, others: Collection[str | None]) -> Columns:
    """Take the base data's columns, apart from `others`. The test set has no say, as it comes later."""
    base = tables["base"]
    left_out = {base.find(name) for name in (*others, *setup.drop) if name and base.has(name)}
    chosen, categorical = set(map(base.find, setup.keep)), set(map(base.find, setup.categorical))
    for name in sorted((chosen | categorical) & left_out):
        problem = f"{shown(name)} is the target, the seller or the id, or is dropped"
        raise InputError("--keep" if name in chosen else "--categorical", "", problem, "Name it only once")
    features, numeric, identifiers = [], set(), []
    for name in (name for name in base.columns if name not in left_out):
        holders = [table for role, table in tables.items() if role != "test" and table.has(name)]
        largest = max(holders, key=len)
        if name not in chosen | categorical and is_identifier(largest, name):
            identifiers.append(name)
            continue
        features.append(name)
        has_slips = holds_numbers(largest, name) and base.numbers_or_text(name)[1].any()
        if name not in categorical and (holds_numbers(base, name) or has_slips):
            numeric.add(name)
            _check_numbers(name, tables.values())
    if not features:
        raise InputError(base.name, "", "it has no feature columns", "Add some beside the target and the ids")
    return Columns(features, frozenset(numeric), identifiers)


def holds_numbers(table: Table, name: str) -> bool:
    """Say whether text in a column would be a slip. A few grades such as 1st and 2nd are categories."""
    return table.looks_numeric(name) and (
        not np.isnan(table.numbers_or_text(name)[0]).all() or len(table.categories(name)[1]) > _MOST_GRADES
    )


def _check_numbers(name: str, tables: Collection[Table]) -> None:
    unit = ""
    for table in tables:
        for row in np.flatnonzero(table.numbers_or_text(name)[1]).tolist():
            problem = f"{shown(table.texts(name, allow_missing=True)[row])} is not a number"
            raise table.error(row, name, problem, "Write a number, or name the column with --categorical")
        if (common := common_unit(unit, table.unit(name))) is None:
            problem = f"it is in {shown(table.unit(name))}, and another table's is in {shown(unit)}"
            raise InputError(table.name, f"column {shown(name)}", problem, "Write all of them in one unit")
        unit = common
