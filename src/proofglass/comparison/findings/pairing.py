"""Pairing the rows of two runs' tables."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from proofglass.core.intervals import Estimate, mean_interval

_MOST_ARMS = 20
_FEWEST_ITEMS = 10


@dataclass(frozen=True)
class Paired:
    """One column over the rows that both runs have. `shift` is the mean of the second less the first."""

    name: str
    rows: int
    differing: int
    items: int
    shift: Estimate | None
    errors: int


def pair(name: str, first: pa.Table, second: pa.Table) -> Iterator[Paired]:
    """Pair rows on the leading columns that tell them apart.

    The key with the most values is the item, and is the unit of the interval. Other text keys with few values are
    arms, and are compared apart.
    """
    shared = [
        column.name
        for column in first.schema
        if column.name in second.column_names and column.type == second[column.name].type
    ]
    a, b = (table.select(shared).to_pandas() for table in (first, second))
    keys: list[str] = []
    for column in shared:
        if not (
            pa.types.is_integer(kind := first[column].type)
            or pa.types.is_string(kind)
            or pa.types.is_large_string(kind)
        ):
            return
        keys.append(column)
        if not (a.duplicated(keys).any() or b.duplicated(keys).any()):
            break
    else:
        return
    item, both = max(keys, key=lambda key: a[key].nunique()), a.merge(b, on=keys, suffixes=("", "\0"))
    arms = [
        key
        for key in keys
        if key != item and not pa.types.is_integer(first[key].type) and a[key].nunique() <= _MOST_ARMS
    ]
    for arm, part in both.groupby(arms, dropna=False) if arms else [((), both)] * (len(both) > 0):
        for column in shared[len(keys) :]:
            if not _is_evidence(first[column].type):
                numeric = (
                    pa.types.is_floating(kind := first[column].type)
                    or pa.types.is_integer(kind)
                    or pa.types.is_boolean(kind)
                )
                yield _column(
                    "/".join([name, *map(str, arm), column]),
                    part[column],
                    part[f"{column}\0"],
                    part[item],
                    numeric,
                )


def _is_evidence(kind: pa.DataType) -> bool:
    return pa.types.is_nested(kind) and not (
        pa.types.is_list(kind) and not pa.types.is_nested(kind.value_type)
    )


def _column(name: str, first: pd.Series, second: pd.Series, items: pd.Series, numeric: bool) -> Paired:
    if not numeric:
        a, b = (
            values.map(lambda cell: repr(cell.tolist() if hasattr(cell, "tolist") else cell))
            for values in (first, second)
        )
        return Paired(name, len(a), int((a != b).sum()), items.nunique(), None, 0)
    a, b = (values.to_numpy(dtype=float, na_value=np.nan) for values in (first, second))
    known = np.isfinite(a) & np.isfinite(b)
    differing, count = int((~np.isclose(a, b, 1e-12, 0, equal_nan=True)).sum()), items[known].nunique()
    shift = (
        mean_interval(b[known] - a[known], clusters=pd.factorize(items[known])[0])
        if differing and count >= _FEWEST_ITEMS
        else None
    )
    return Paired(name, len(a), differing, count, shift, int((~known).sum()))
