"""One buyer's exact choices: the most surplus that each amount of money can buy."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from math import isqrt

import numpy as np

from proofglass.core.errors import InputError

_SPARSE_COST = 128
"""A listed bundle costs about this many times as much to update as one cent of a full table."""
_PIECE = 32_768
_SMALL_TABLE = 4096
_LARGEST_TABLE = 20_000_000
_MOST_BUNDLES = 2_000_000


class Frontier:
    """The best surplus at every spend up to a budget. Adding a dataset returns a new frontier.

    It starts as the list of bundles that no cheaper one matches, and becomes a table by the cent once that is
    less work. A buyer who can afford all that it values needs neither.
    """

    __slots__ = ("_ample", "_costs", "_gains", "budget")

    def __init__(self, budget: int, gains: np.ndarray, costs: np.ndarray | None, ample: bool = False) -> None:
        self.budget, self._gains, self._costs, self._ample = budget, gains, costs, ample

    @classmethod
    def empty(cls, budget: int, total_value: int) -> "Frontier":
        """Start with nothing on sale. `total_value` bounds the sum of all the positive values to come."""
        gains = np.zeros(1, np.int32 if total_value < 2**31 else np.int64)
        return cls(budget, gains, np.zeros(1, np.int64), total_value <= budget)

    def best(self, spend: int) -> int:
        return self._gains.item(
            spend if self._costs is None else self._costs.searchsorted(spend, "right") - 1
        )

    def adding(self, offers: Iterable[tuple[int, int]]) -> "Frontier":
        """Return the frontier with these (value, price) pairs on sale too. A negative price is no offer."""
        gains, costs, budget = self._gains, self._costs, self.budget
        for value, price in () if self._ample else offers:
            if not 0 <= price <= budget or value <= price:
                continue
            if costs is not None and budget < min(_SMALL_TABLE + _SPARSE_COST * len(costs), _LARGEST_TABLE):
                gains, costs = np.repeat(gains, np.diff(costs, append=budget + 1)), None
            if costs is None:
                gains = _extend(gains, value - price, price)
            else:
                gains, costs = _merge(gains, costs, value - price, price, budget)
        return self if gains is self._gains else Frontier(budget, gains, costs)

    def willingness(self, value: int) -> int:
        """Return the highest price at which one more dataset of this value belongs to a best purchase."""
        budget, best = self.budget, self.best
        most = max(0, min(value, budget))
        needed = best(budget) - value
        if best(budget - most) - most >= needed:
            return most
        return bisect_left(range(1, most), True, key=lambda price: best(budget - price) - price < needed)


def _extend(gains: np.ndarray, gain: int, price: int) -> np.ndarray:
    """Add a dataset to a table by the cent, in pieces that stay in the processor's cache."""
    extended = np.empty_like(gains)
    extended[:price] = gains[:price]
    for start in range(price, len(gains), _PIECE):
        piece = extended[start : start + _PIECE]
        np.add(gains[start - price : start - price + len(piece)], gain, out=piece)
        np.maximum(piece, gains[start : start + _PIECE], out=piece)
    return extended


def _merge(
    gains: np.ndarray, costs: np.ndarray, gain: int, price: int, budget: int
) -> tuple[np.ndarray, np.ndarray]:
    fits = costs.searchsorted(budget - price, "right")
    costs, gains = np.concatenate([costs, costs[:fits] + price]), np.concatenate([gains, gains[:fits] + gain])
    order = costs.argsort(kind="stable")
    costs, gains = costs[order], np.maximum.accumulate(gains[order])
    rises = np.concatenate([[True], gains[1:] > gains[:-1]])
    costs, gains = costs[rises], gains[rises]
    last = np.concatenate([costs[1:] > costs[:-1], [True]])
    if len(costs) > _MOST_BUNDLES:
        problem = f"one buyer has over {_MOST_BUNDLES:,} bundles to compare"
        raise InputError("the market", "", problem, "State all amounts in a larger unit, such as hundreds")
    return gains[last], costs[last]


def purchase(values: Sequence[int], prices: Sequence[int], budget: int) -> list[bool]:
    """Return the bundle of most surplus within a budget. Ties go to buying, and then to later datasets."""
    wanted = [
        row for row, (value, price) in enumerate(zip(values, prices, strict=True)) if 0 <= price <= value > 0
    ]
    offers = [(values[row], prices[row]) for row in wanted]
    taken = [False] * len(values)
    if sum(price for _, price in offers) <= budget:
        for row in wanted:
            taken[row] = True
        return taken
    # Keeping a frontier only at the start of each block trades one more pass for most of the memory.
    block = max(16, isqrt(len(offers)))
    starts = range(0, len(offers), block)
    saved = [Frontier.empty(budget, sum(value for value, _ in offers))]
    for start in starts[:-1]:
        saved.append(saved[-1].adding(offers[start : start + block]))
    left = budget
    for start in reversed(starts):
        before = [saved.pop()]
        for offer in offers[start : start + block][:-1]:
            before.append(before[-1].adding([offer]))
        for place, earlier in reversed(list(enumerate(before, start))):
            value, price = offers[place]
            if price <= left and value - price + earlier.best(left - price) >= earlier.best(left):
                taken[wanted[place]], left = True, left - price
    return taken
