"""Sellers take turns to post their best price, until nobody moves."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from proofglass.core.progress import track
from proofglass.market.inputs.market import ABSENT, Market
from proofglass.market.model.engine import Turn
from proofglass.market.model.outcome import MarketOutcome
from proofglass.market.solve import bundles, engine, knapsack


def settle(market: Market, rounds: int) -> MarketOutcome:
    """In the first round sellers enter one by one. In later ones each answers the prices of all the others."""
    uncertain = (market.low != market.high).any()
    values = np.array([market.values, market.low, market.high] if uncertain else [market.values])
    prices = market.posted.tolist()
    movers = np.flatnonzero(market.posted == ABSENT).tolist()
    thresholds, expected = np.zeros((3, *market.values.shape), np.int64), np.zeros(len(prices), np.int64)
    history = [list(prices)]
    ending: Literal["stable", "cycle", "open"] = "open"
    while ending == "open" and len(history) <= rounds:
        turns = _turns(market, values, prices, movers)
        for dataset, willing in track(turns, f"Pricing, round {len(history)}", len(movers)):
            thresholds[:, :, dataset] = willing
            price, expected[dataset] = engine.best_price(willing[0], int(market.floors[dataset]))
            prices[dataset] = price if price and expected[dataset] >= market.costs[dataset] else ABSENT
        # Whoever moved first saw the old prices of all the others, so only their moves can have misled anyone.
        if all(prices[dataset] == history[-1][dataset] for dataset in movers[1:]):
            ending = "stable"
        elif prices in history:
            ending = "cycle"
        history.append(list(prices))
    bought, gained = _purchases(market, prices)
    bounds = np.array([prices, prices]).clip(0)
    for dataset in movers if uncertain else ():
        _, low, high = thresholds[:, :, dataset]
        floor = int(market.floors[dataset])
        bounds[:, dataset] = price_bounds(low, high, floor)
        if engine.best_price(low, floor)[1] < market.costs[dataset]:
            bounds[0, dataset] = 0
    return MarketOutcome(
        history=history[1:],
        ending=ending,
        thresholds=thresholds,
        expected=expected,
        bought=bought,
        gained=gained,
        bounds=bounds,
    )


def _turns(market: Market, values: np.ndarray, prices: list[int], movers: list[int]) -> Iterator[Turn]:
    budgets = market.budgets.tolist()
    if market.utilities is None:
        yield from engine.turns(values, budgets, prices, movers)
        return
    for dataset in movers:
        shifts = (values - market.values)[:, :, dataset].T
        willing = [
            [bundles.willingness(own, prices, budget, dataset, shift) for shift in asked]
            for own, budget, asked in zip(market.utilities, budgets, shifts, strict=True)
        ]
        yield dataset, np.array(willing).T


def _purchases(market: Market, prices: list[int]) -> tuple[np.ndarray, np.ndarray]:
    budgets = market.budgets.tolist()
    if market.utilities is None:
        rows = zip(market.values.tolist(), budgets, strict=True)
        bought = np.array([knapsack.purchase(own, prices, budget) for own, budget in rows])
        return bought, (bought * market.values).sum(axis=1)
    tables = zip(market.utilities, budgets, strict=True)
    chosen = np.array([bundles.purchase(own, prices, budget) for own, budget in tables])
    return (chosen[:, None] >> np.arange(len(prices))) % 2 == 1, market.utilities[range(len(chosen)), chosen]


def price_bounds(low: np.ndarray, high: np.ndarray, floor: int) -> tuple[int, int]:
    """Bound the best price over all thresholds between `low` and `high`.

    A best price earns at least what the low thresholds guarantee, from at most the buyers that the high allow.
    """
    least = max(floor, 1)
    lows, highs = (np.sort(side[side >= least])[::-1] for side in (low, high))
    if not len(lows):
        return 0, int(highs.max(initial=0))
    assured = (lows * np.arange(1, len(lows) + 1)).max()
    needed = np.maximum(-(-assured // np.arange(1, len(highs) + 1)), max(least, low.min()))
    return int(needed[needed <= highs].min()), int(highs[needed <= highs].max())
