"""Amounts of money, read into whole cents of one currency."""

import re
from decimal import ROUND_FLOOR, Decimal

import numpy as np
import pyarrow as pa

from proofglass.core.errors import InputError
from proofglass.core.tables import Table, read_table
from proofglass.core.text import shown

LARGEST = 10**10
"""The largest amount. Sums over a whole market then fit 64 bits."""

_SIGN = re.compile(r"(?:US|[ACR])?\$|[€£¥₹]|(?<![A-Za-z])(?!INF|NAN)[A-Z]{3}(?![A-Za-z])")
_CODES = {"US$": "USD", "A$": "AUD", "C$": "CAD", "R$": "BRL", "€": "EUR", "£": "GBP", "₹": "INR"}
_SHARED_SIGNS = {"$": ("USD", "CAD", "AUD", "NZD", "SGD", "HKD", "MXN"), "¥": ("JPY", "CNY")}


def to_cents(amounts: np.ndarray) -> np.ndarray:
    """Round down to cents, taking each amount as it is written: 0.29 is 29 cents."""
    nearest = np.rint(amounts * 100)
    # Only a product that lands beside a whole number can have been rounded across it.
    cents = np.floor(amounts * 100)
    for place in np.flatnonzero((np.abs(amounts * 100 - nearest) < 1e-3) & (nearest / 100 != amounts)):
        cents.flat[place] = (Decimal(f"{amounts.flat[place]:.15g}") * 100).to_integral_value(ROUND_FLOOR)
    return np.where(nearest / 100 == amounts, nearest, cents).astype(np.int64)


class Till:
    """Reads the amounts of all of a market's tables, and holds them to one currency."""

    def __init__(self) -> None:
        self.currency = ""
        self._first = ""

    def show(self, cents: int) -> str:
        whole, part = divmod(abs(int(cents)), 100)
        return f"{'-' * (int(cents) < 0)}{whole:,}.{part:02} {self.currency}".strip()

    def amounts(
        self, table: Table, column: str, *, signed: bool = False, optional: bool = False
    ) -> np.ndarray:
        """Return a column in currency units, with NaN for the blanks of an `optional` one."""
        if optional and not table.has(column):
            return np.full(len(table), np.nan)
        if table.has("currency"):
            cells = table.texts("currency", allow_missing=True)
            for name in filter(None, dict.fromkeys(cells)):
                self._note(name.strip().upper(), table, cells.index(name), "currency")
        if table.numbers_or_text(column)[1].any() and any(
            map(_SIGN.search, table.texts(column, allow_missing=True))
        ):
            found = self._signed_amounts(table, column, optional)
        else:
            found = table.numbers(column, allow_missing=optional)
        for row in np.flatnonzero((np.abs(found) > LARGEST) | ((found < 0) & (not signed))).tolist():
            if found[row] < 0 and not signed:
                raise table.error(row, column, f"the {column} {found[row]:g} is negative", "Write 0 or more")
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

    def _signed_amounts(self, table: Table, column: str, optional: bool) -> np.ndarray:
        cells = table.texts(column, allow_missing=True)
        for row, cell in enumerate(cells):
            for sign in _SIGN.findall(cell):
                self._note(sign, table, row, column)
        bare = pa.table({column: [_SIGN.sub("", cell).strip() for cell in cells]})
        try:
            return read_table(bare, name=table.name).numbers(column, allow_missing=optional)
        except InputError as error:
            _, place, problem, mend = error.args
            at = re.match(r"row (\d+)", place)
            raise InputError(
                table.name, table.place(int(at[1]) - 1, column) if at else place, problem, mend
            ) from None

    def _note(self, sign: str, table: Table, row: int, column: str) -> None:
        code = _CODES.get(sign, sign)
        if not self.currency or code in _SHARED_SIGNS.get(self.currency, ()):
            self.currency, self._first = code, f"{table.name}, {table.place(row)}"
        elif code != self.currency and self.currency not in _SHARED_SIGNS.get(code, ()):
            problem = f"currencies are mixed: {shown(code)} here, {shown(self.currency)} in {self._first}"
            raise table.error(row, column, problem, "Convert every amount to one currency")
