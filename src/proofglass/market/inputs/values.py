"""What each dataset is worth to each buyer, from a list of pairs or from a grid."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from proofglass.core.errors import InputError, shown, some, suggest
from proofglass.core.names import matches
from proofglass.core.tables import Table, TableSource, read_table
from proofglass.market.inputs import names
from proofglass.market.inputs.money import Till, amount_column, money_part, read_amounts, to_cents

MOST_PAIRS = 2_000_000
ENDS = ("value", "low", "high")

_NOT_VALUES = ("buyer", "dataset", "currency", "budget", "worth")
_UNNAMED = re.compile(r"(?i)column \d+|unnamed: \d+")


@dataclass(frozen=True)
class Stated:
    table: Table
    """The columns that were read."""
    datasets: list[str]
    ends: np.ndarray
    """The value and the ends of its interval, by buyer and dataset, in cents."""
    notes: list[str]


@dataclass(frozen=True)
class _Pairs:
    """Every value in a table, totals included, with the positions of its buyer and its dataset."""

    table: Table
    buyers: list[str]
    datasets: list[str]
    buyer: np.ndarray
    dataset: np.ndarray
    ends: np.ndarray


def read_values(source: TableSource, buyers: list[str], where: str, till: Till) -> Stated:
    """Read the values of the `buyers`, who are listed in `where`."""
    table = read_amounts(source, "the values", ["buyer", "dataset", "value"])
    is_grid = table.has("buyer") != table.has("dataset") and amount_column(table, "value") is None
    pairs = _grid(table, till) if is_grid else _list(table, till)
    refuse_size(table.name, len(buyers), len(pairs.datasets))
    places = read_table(pa.table({"buyer": pairs.buyers})).categories("buyer", buyers)[0]
    is_known = places < len(buyers)
    is_buyer = is_known if is_known.all() else is_known | _records(pairs, pairs.buyers, pairs.buyer)
    for stranger in np.flatnonzero(is_buyer & ~is_known).tolist():
        name = pairs.buyers[stranger]
        if table.has("buyer"):
            place = table.place(int((names.labels(table, "buyer")[0] == stranger).argmax()), "buyer")
        else:
            place = "header"
        raise InputError(table.name, place, f"{shown(name)} is not in {where}", suggest(name, buyers))
    is_dataset = _records(pairs, pairs.datasets, pairs.dataset)
    counts = is_buyer[pairs.buyer] & is_dataset[pairs.dataset]
    ends = np.zeros((3, len(buyers), len(pairs.datasets)), np.int64)
    ends[:, places[pairs.buyer[counts]], pairs.dataset[counts]] = pairs.ends[:, counts]
    totals = [
        name
        for axis, kept in ((pairs.buyers, is_buyer), (pairs.datasets, is_dataset))
        for name, keep in zip(axis, kept, strict=True)
        if not keep
    ]
    notes = [f"Skipped as totals in the values: {some(totals)}."] if totals else []
    if absent := len(buyers) * int(is_dataset.sum()) - int(counts.sum()):
        notes.append(f"Pairs of buyer and dataset with no value, taken as worth nothing: {absent:,}.")
    datasets = [name for name, keep in zip(pairs.datasets, is_dataset, strict=True) if keep]
    return Stated(pairs.table, datasets, ends[:, :, is_dataset], notes)


def stated_values(table: Table, till: Till) -> np.ndarray:
    """Return the columns `value`, `low` and `high` in cents. A blank end equals the value."""
    middle, low, high = (till.amounts(table, end, estimate=True, optional=end != "value") for end in ENDS)
    for column, wrong in (("low", low > middle), ("high", high < middle)):
        for row in np.flatnonzero(wrong).tolist():
            raise table.error(row, column, "the value is outside its interval", "Keep low ≤ value ≤ high")
    return to_cents(np.array([middle, np.fmin(low, middle), np.fmax(high, middle)]))


def refuse_size(source: str, buyers: int, datasets: int) -> None:
    if buyers * datasets > MOST_PAIRS:
        problem = f"{buyers:,} buyers times {datasets:,} datasets is over the limit of {MOST_PAIRS:,}"
        raise InputError(source, "", problem, "Group the examples by seller, or split the market")


def _list(table: Table, till: Till) -> _Pairs:
    (buyer, buyers), (dataset, datasets) = names.labels(table, "buyer"), names.labels(table, "dataset")
    names.refuse_repeats(table, "dataset", buyer * len(datasets) + dataset)
    part = money_part(table, "buyer", "dataset", *ENDS)
    return _Pairs(part, buyers, datasets, buyer, dataset, stated_values(table, till))


def _grid(table: Table, till: Till) -> _Pairs:
    """Read a row for each buyer and a column for each dataset, or the other way round."""
    key = "buyer" if table.has("buyer") else "dataset"
    down = names.unique_labels(table, key)
    # Before the names, an unnamed column numbers the rows.
    others = {amount_column(table, name) for name in _NOT_VALUES}
    others |= {
        name for name in table.columns[: table.columns.index(table.find(key))] if _UNNAMED.fullmatch(name)
    }
    across = [name for name in table.columns if name not in others and _holds_values(table, name)]
    if not across:
        mend = 'Give the columns "buyer", "dataset" and "value", or a column of values for each dataset'
        raise InputError(table.name, "", "it holds no values", mend)
    if len(across) == 1 and set(table.columns) - others - set(across):
        # One column of numbers beside one of text is a list of pairs under other names.
        table.find("dataset" if key == "buyer" else "buyer")
    if len(read_table(pa.table({"name": across})).categories("name")[1]) < len(across):
        raise InputError(table.name, "header", "two columns differ only in case", "Rename or remove one")
    amounts = np.array([till.amounts(table, name, estimate=True, optional=True) for name in across])
    columns, rows = np.nonzero(~np.isnan(amounts))
    part, ends = money_part(table, key, *across), np.tile(to_cents(amounts[columns, rows]), (3, 1))
    if key == "buyer":
        return _Pairs(part, down, across, rows, columns, ends)
    return _Pairs(part, across, down, columns, rows, ends)


def _holds_values(table: Table, column: str) -> bool:
    """Say whether a column of a grid has numbers. One that has none is a remark."""
    if np.isnan(table.numbers_or_text(column)[0]).all() and not table.looks_numeric(column):
        return False
    if _UNNAMED.fullmatch(column) or matches(column, ["id", "low", "high", "price", "cost", "hours"]):
        mend = 'Name it or remove it, or give the columns "buyer", "dataset" and "value"'
        raise InputError(table.name, "header", f"{shown(column)} is neither a buyer nor a dataset", mend)
    return True


def _records(pairs: _Pairs, labels: list[str], codes: np.ndarray) -> np.ndarray:
    """Mark the buyers or datasets that are no totals, by holding their sums to the rule for a table's rows."""
    sums = np.bincount(codes, pairs.ends[0], len(labels))
    try:
        kept = set(read_table(pa.table({"name": labels, "sum": sums})).texts("name"))
    except InputError as error:
        problem = f"{shown(labels[-1])} may hold totals, but the other values do not add up to it"
        raise InputError(pairs.table.name, "", problem, error.args[3]) from None
    return np.array([label in kept for label in labels])
