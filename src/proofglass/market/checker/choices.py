"""The checker's own searches. They follow the definitions, and share no code with the solver's."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from math import isqrt

import numpy as np

from proofglass.market.model.engine import Engine, Turn

Bundles = tuple[np.ndarray, np.ndarray]
"""The cost and the surplus of every affordable bundle that no other beats in both."""

_NOTHING = (np.zeros(1, np.int64), np.zeros(1, np.int64))


def _extend(bundles: Bundles, offers: Iterable[tuple[int, int]], budget: int) -> Bundles:
    cost, surplus = bundles
    for value, price in offers:
        if 0 <= price < value:
            fits = cost + price <= budget
            cost, surplus = (
                np.append(cost, cost[fits] + price),
                np.append(surplus, surplus[fits] + value - price),
            )
            order = np.argsort(cost, kind="stable")
            _, first = np.unique(cost[order], return_index=True)
            cost, surplus = cost[order][first], np.maximum.reduceat(surplus[order], first)
            better = np.append(True, surplus[1:] > np.maximum.accumulate(surplus)[:-1])
            cost, surplus = cost[better], surplus[better]
    return cost, surplus


def _threshold(bundles: Bundles, value: int, budget: int) -> int:
    """Beside each bundle, the price must fit the budget and leave the buyer no worse off than before."""
    cost, surplus = bundles
    return max(0, int(np.minimum(budget - cost, value + surplus - surplus.max()).max()))


def _turns(
    values: np.ndarray, budgets: Sequence[int], prices: list[int], movers: Sequence[int]
) -> Iterator[Turn]:
    stated = values[0].tolist()
    # A buyer who can pay every dataset's full value never has to give one up for another.
    limited = (values.max(axis=0).clip(0).sum(axis=1) > budgets).tolist()

    def extended(held: list[Bundles], datasets: Sequence[int]) -> list[Bundles]:
        offered = [dataset for dataset in datasets if prices[dataset] >= 0]
        return [
            _extend(bundles, ((row[d], prices[d]) for d in offered), budget) if binds else bundles
            for bundles, row, budget, binds in zip(held, stated, budgets, limited, strict=True)
        ]

    earlier = extended([_NOTHING] * len(budgets), sorted(set(range(len(prices))) - set(movers)))
    step = max(1, isqrt(len(movers)))
    for start in range(0, len(movers), step):
        group = movers[start : start + step]
        outside = extended(earlier, movers[start + step :])
        for place, dataset in enumerate(group):
            others = extended(outside, group[place + 1 :])
            asked = values[:, :, dataset].tolist()
            yield dataset, np.array([list(map(_threshold, others, version, budgets)) for version in asked])
            outside = extended(outside, [dataset])
        earlier = extended(earlier, group)


def _best_price(thresholds: np.ndarray, floor: int) -> tuple[int, int]:
    best = (0, 0)
    for price in sorted(set(thresholds.tolist())):
        revenue = price * int((thresholds >= price).sum())
        if price >= floor and revenue > best[1]:
            best = (price, revenue)
    return best


def _purchase(values: Sequence[int], prices: Sequence[int], budget: int) -> list[bool]:
    offers = list(zip(values, prices, strict=True))
    taken = [value > 0 and 0 <= price <= value for value, price in offers]
    if sum(price for price, take in zip(prices, taken, strict=True) if take) <= budget:
        return taken
    before = [_NOTHING]
    for offer in offers[:-1]:
        before.append(_extend(before[-1], [offer], budget))
    for row in reversed(range(len(offers))):
        (cost, surplus), (value, price) = before.pop(), offers[row]
        if taken[row]:
            beside = surplus[cost <= budget - price]
            taken[row] = len(beside) > 0 and bool(
                value - price + beside.max() >= surplus[cost <= budget].max()
            )
            budget -= price * taken[row]
    return taken


def _every_bundle(prices: Sequence[int], budget: int) -> tuple[np.ndarray, np.ndarray]:
    bundles, costs = np.zeros(1, np.int64), np.zeros(1, np.int64)
    for dataset, price in enumerate(prices):
        fits = (costs + price <= budget) & (price >= 0)
        bundles, costs = np.append(bundles, bundles[fits] + 2**dataset), np.append(costs, costs[fits] + price)
    return bundles, costs


def bundle_threshold(
    utilities: np.ndarray, prices: Sequence[int], budget: int, dataset: int, shift: int
) -> int:
    bundles, costs = _every_bundle([*prices[:dataset], -1, *prices[dataset + 1 :]], budget)
    gains = utilities[bundles + 2**dataset] + shift - costs - (utilities[bundles] - costs).max()
    return bisect_left(
        range(1, budget + 1), True, key=lambda p: not ((costs + p <= budget) & (gains >= p)).any()
    )


def bundle_purchase(utilities: np.ndarray, prices: Sequence[int], budget: int) -> int:
    bundles, costs = _every_bundle(prices, budget)
    surplus = utilities[bundles] - costs
    return int(bundles[surplus == surplus.max()].max())


REFEREE = Engine(_turns, _best_price, _purchase)
