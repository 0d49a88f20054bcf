"""The checker's own rounds of pricing."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from proofglass.core.progress import track
from proofglass.market.checker.choices import REFEREE, bundle_purchase, bundle_threshold
from proofglass.market.inputs.market import ABSENT, Market
from proofglass.market.model.engine import Turn
from proofglass.market.model.outcome import MarketOutcome


def price(market: Market, rounds: int) -> MarketOutcome:
    prices, movers = market.posted.tolist(), np.flatnonzero(market.posted == ABSENT).tolist()
    thresholds, expected = np.zeros((3, *market.values.shape), np.int64), np.zeros(len(prices), np.int64)
    history: list[list[int]] = []
    ending: Literal["stable", "cycle", "open"] = "open"
    while ending == "open" and len(history) < rounds:
        is_stale = False
        for dataset, willing in track(_turns(market, prices, movers), "Checking", len(movers)):
            thresholds[:, :, dataset] = willing
            best, expected[dataset] = REFEREE.best_price(willing[0], int(market.floors[dataset]))
            posted = best if expected[dataset] >= max(market.costs[dataset], 1) else ABSENT
            # An earlier mover has then answered a price that no longer stands.
            is_stale |= posted != prices[dataset] and dataset != movers[0]
            prices[dataset] = posted
        if not is_stale:
            ending = "stable"
        elif prices in (market.posted.tolist(), *history):
            ending = "cycle"
        history.append(prices.copy())

    bought, gained = np.zeros(market.values.shape, bool), np.zeros(len(market.buyers), np.int64)
    for buyer, budget in enumerate(market.budgets.tolist()):
        if market.utilities is None:
            bought[buyer] = REFEREE.purchase(market.values[buyer].tolist(), prices, budget)
            gained[buyer] = market.values[buyer, bought[buyer]].sum()
        else:
            bundle = bundle_purchase(market.utilities[buyer], prices, budget)
            bought[buyer] = [bundle & 2**dataset for dataset in range(len(prices))]
            gained[buyer] = market.utilities[buyer][bundle]

    bounds = np.maximum([prices, prices], 0)
    for dataset in movers if (market.low != market.high).any() else ():
        _, low, high = thresholds[:, :, dataset]
        bounds[:, dataset] = _bounds(low, high, int(market.floors[dataset]), int(market.costs[dataset]))
    return MarketOutcome(
        history=history,
        ending=ending,
        thresholds=thresholds,
        expected=expected,
        bought=bought,
        gained=gained,
        bounds=bounds,
    )


def _turns(market: Market, prices: list[int], movers: list[int]) -> Iterator[Turn]:
    versions = [market.values, market.low, market.high][: 3 if (market.low != market.high).any() else 1]
    budgets = market.budgets.tolist()
    if market.utilities is None:
        yield from REFEREE.turns(np.array(versions), budgets, prices, movers)
        return
    for dataset in movers:
        willing = np.zeros((len(versions), len(budgets)), np.int64)
        for version, buyer in np.ndindex(willing.shape):
            shift = versions[version][buyer, dataset] - market.values[buyer, dataset]
            willing[version, buyer] = bundle_threshold(
                market.utilities[buyer], prices, budgets[buyer], dataset, shift
            )
        yield dataset, willing


def _bounds(low: np.ndarray, high: np.ndarray, floor: int, cost: int) -> tuple[int, int]:
    """A price can be the best only if, at the high thresholds, it earns what the low ones assure."""
    assured, least = REFEREE.best_price(low, floor)[1], max(floor, 1)

    def can_be_best(price: int) -> bool:
        return price >= least and price * int((high >= price).sum()) >= max(assured, 1)

    most = max(filter(can_be_best, high.tolist()), default=0)
    if assured < max(cost, 1):
        return 0, most
    shared = (max(-(-assured // buyers), least, int(low.min())) for buyers in range(1, len(high) + 1))
    return min(filter(can_be_best, shared)), most
