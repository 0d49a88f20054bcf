"""Amounts of money, read into whole cents of one currency."""

import re
from decimal import ROUND_FLOOR, Decimal

import numpy as np
import pyarrow as pa

from proofglass.core.errors import InputError, shown
from proofglass.core.names import loose
from proofglass.core.tables import Table, TableSource, common_unit, read_table, unit_name
from proofglass.market.options import Amount

LARGEST = 10**10
"""The largest amount. Sums over a whole market then fit 64 bits."""

_COMMAND = "the command"
_AMOUNTS = ("price", "cost", "budget", "worth", "value", "low", "high")
_DURATION = re.compile(r"(?:(\d{1,6}) days?,? )?(\d{1,6}):([0-5]\d)(?::([0-5]\d))?")
"""As typed, and as the durations of a workbook or a frame are spelt."""


def to_cents(amounts: np.ndarray) -> np.ndarray:
    """Round down to cents, taking each amount as it is written: 0.29 is 29 cents."""
    nearest = np.rint(amounts * 100)
    # Only a product that lands beside a whole number can have been rounded across it.
    cents = np.floor(amounts * 100)
    for place in np.flatnonzero((np.abs(amounts * 100 - nearest) < 1e-3) & (nearest / 100 != amounts)):
        cents.flat[place] = (Decimal(f"{amounts.flat[place]:.15g}") * 100).to_integral_value(ROUND_FLOOR)
    return np.where(nearest / 100 == amounts, nearest, cents).astype(np.int64)


def read_amounts(source: TableSource, name: str, usual: list[str]) -> Table:
    """Read a table whose header is best found by its `usual` columns, but which may call them otherwise."""
    try:
        return read_table(source, name=name, expect=usual)
    except InputError:
        return read_table(source, name=name)


def amount_column(table: Table, name: str) -> str | None:
    """Return the column of this name, which may state its currency, as "Price (EUR)" and "price_usd" do."""
    if table.has(name):
        return table.find(name)
    found = [column for column in table.columns if _stated_unit(table, column, name)]
    if len(found) > 1:
        problem = f"the {name} could be in {' or '.join(map(shown, found))}"
        raise InputError(table.name, "header", problem, "Keep one of them")
    return next(iter(found), None)


def money_part(table: Table, *names: str) -> Table:
    """Return those of these columns that a table has, and its currency. A run keeps no others."""
    return table.keeping(amount_column(table, name) for name in (*names, "currency"))


def _stated_unit(table: Table, column: str, name: str) -> str:
    found = re.fullmatch(
        rf"{re.escape(loose(name))}(?: ?[(\[](?:in )?(.+)[)\]]| (?:in )?(\S+))", loose(column)
    )
    if found is None or name not in _AMOUNTS:
        return ""
    unit = _one_cell(f"1 {found[1] or found[2]}").unit("amount")
    if found[1] and not unit:
        mend = f"State whole amounts, in a column called {shown(name)}"
        raise InputError(table.name, "header", f"{shown(column)} is not in a currency that is known", mend)
    return unit


def _one_cell(amount: Amount) -> Table:
    return read_table(pa.table({"amount": [amount]}), name=_COMMAND)


class Till:
    """Reads the amounts of all of a market's tables, and holds them to one currency."""

    def __init__(self) -> None:
        self.currency = ""
        self._first = ""

    def show(self, cents: int) -> str:
        whole, part = divmod(abs(int(cents)), 100)
        return f"{'-' * (int(cents) < 0)}{whole:,}.{part:02} {self.currency}".strip()

    def amounts(
        self, table: Table, name: str, *, estimate: bool = False, optional: bool = False
    ) -> np.ndarray:
        """Return a column in currency units, with NaN for the blanks of an `optional` one.

        Money has no third decimal, so 4.500 is not taken for four and a half unasked. An `estimate` may have
        one, and may be negative.
        """
        column = amount_column(table, name) or name
        if optional and not table.has(column):
            return np.full(len(table), np.nan)
        if table.has("currency"):
            cells = table.texts("currency", allow_missing=True)
            for sign in filter(None, dict.fromkeys(cells)):
                self._note(unit_name(sign.strip()), table, cells.index(sign), "currency")
        found = table.numbers(column, allow_missing=optional, money=not estimate)
        if estimate and not (np.rint(np.clip(found, -LARGEST, LARGEST) * 1000) % 10 > 0).any():
            found = table.numbers(column, allow_missing=optional, money=True)
        for unit in filter(None, (_stated_unit(table, column, name), table.unit(column))):
            self._note(unit, table, int(np.isfinite(found).argmax()), column)
        for row in np.flatnonzero((np.abs(found) > LARGEST) | ((found < 0) & (not estimate))).tolist():
            if found[row] < 0 and not estimate:
                raise table.error(row, column, f"the {name} {found[row]:g} is negative", "Write 0 or more")
            raise table.error(
                row, column, f"{found[row]:g} is over the limit of {LARGEST:,}", "Use a larger unit"
            )
        return found

    def prices(self, table: Table, column: str, *, optional: bool = False) -> np.ndarray:
        """Return amounts that will be paid, and so must be whole cents. A blank gives -1."""
        found = self.amounts(table, column, optional=optional)
        known = np.nan_to_num(found)
        cents = np.rint(known * 100)
        for row in np.flatnonzero(~np.isclose(cents, known * 100, rtol=1e-14, atol=1e-9)).tolist():
            raise table.error(row, column, f"{known[row]} is not a whole number of cents", "Round it")
        return np.where(np.isnan(found), -1, cents).astype(np.int64)

    def typed(self, option: str, amount: Amount) -> float:
        """Return the amount of an option. The market's currency may settle what 5,000 means."""
        table = _one_cell(amount)
        try:
            try:
                table.numbers("amount", money=True)
            except InputError:
                if _one_cell(signed := f"{amount} {self.currency}").unit("amount"):
                    table = _one_cell(signed)
            return float(self.amounts(table, "amount")[0])
        except InputError as error:
            problem = error.args[2].replace(f'{amount} {self.currency}"', f'{amount}"')
            is_unsure = "--read decimal" in error.args[3]
            mend = "Write it without separators, as 4500 or 4.50" if is_unsure else error.args[3]
            raise InputError(option, "", problem, mend + ", or pass --read decimal" * is_unsure) from None

    def _note(self, unit: str, table: Table, row: int, column: str) -> None:
        if unit == "%":
            raise table.error(row, column, "this is a percentage", "Write an amount of money")
        if (common := common_unit(self.currency, unit)) is None:
            problem = f"currencies are mixed: {shown(unit)} here, {shown(self.currency)} in {self._first}"
            raise table.error(row, column, problem, "Convert every amount to one currency")
        if common != self.currency:
            self.currency = common
            self._first = table.name if table.name == _COMMAND else f"{table.name}, {table.place(row)}"


def _refuse_days(table: Table, hours: np.ndarray) -> None:
    """A workbook keeps a duration as a number of days, and pandas writes one with no format that says so."""

    def is_whole(numbers: np.ndarray) -> np.ndarray:
        return np.isclose(numbers, numbers.round(), rtol=0, atol=1e-6)

    given = np.nan_to_num(hours, posinf=0, neginf=0)
    for parts in (60, 3600):
        is_odd = ~is_whole(given * parts) & ~is_whole(given * 1000)
        if is_odd.any() and is_whole(given * 24 * parts).all():
            row = int(is_odd.argmax())
            problem = f"{given[row]:g} looks like a duration in days, which is {given[row] * 24:.4g} hours"
            mend = (
                "Multiply the column by 24, or format it as a time. If these are hours, round them to 0.001"
            )
            raise table.error(row, "hours", problem, mend)


def _hours(table: Table) -> np.ndarray:
    hours, is_text = table.numbers_or_text("hours")
    if table.path and table.path.suffix.lower() == ".xlsx" and not is_text.any():
        _refuse_days(table, hours)
    cells = table.texts("hours", allow_missing=True)
    for row in np.flatnonzero(is_text).tolist():
        if not (found := _DURATION.fullmatch(cells[row].strip())):
            raise table.error(
                row, "hours", f"{shown(cells[row])} is not a time worked", "Write it as 7.5 or 7:30"
            )
        days, whole, minutes, seconds = (int(part or 0) for part in found.groups())
        hours[row] = (((days * 24 + whole) * 60 + minutes) * 60 + seconds) / 3600
    return hours


def wages(table: Table, wage: Amount, till: Till) -> tuple[np.ndarray, np.ndarray]:
    """Return the column "hours", with NaN for a blank, and the cents that they earn, rounded up."""
    rate, hours = till.typed("--wage", wage), _hours(table)
    for row in np.flatnonzero((hours < 0) | np.isinf(hours) | (hours * rate > LARGEST)).tolist():
        raise table.error(row, "hours", f"{hours[row]:g} hours is out of range", "Write the hours worked")
    return hours, -to_cents(-rate * np.nan_to_num(hours))
