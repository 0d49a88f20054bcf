"""Sellers take turns to post their best price, until nobody moves."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from proofglass.core.progress import track
from proofglass.market.pricing.engine import Engine
from proofglass.market.pricing.market import ABSENT, Market


@dataclass(frozen=True, kw_only=True)
class Outcome:
    history: list[list[int]]
    """All prices after each round."""
    ending: Literal["stable", "cycle", "open"]
    thresholds: np.ndarray
    """(stated, low and high values; buyers; datasets), at each dataset's last turn."""
    expected: np.ndarray
    """The revenue of each best response, at that turn."""
    bought: np.ndarray
    """Buyers by datasets, at the final prices."""


def settle(market: Market, rounds: int, engine: Engine) -> Outcome:
    """In the first round sellers enter one by one. In later ones each answers the prices of all the others."""
    uncertain = (market.low != market.high).any()
    values = np.array([market.values, market.low, market.high] if uncertain else [market.values])
    prices, budgets = market.posted.tolist(), market.budgets.tolist()
    movers = np.flatnonzero(market.posted == ABSENT).tolist()
    thresholds, expected = np.zeros((3, *market.values.shape), np.int64), np.zeros(len(prices), np.int64)
    history = [list(prices)]
    ending: Literal["stable", "cycle", "open"] = "open"
    while ending == "open" and len(history) <= rounds:
        turns = engine.turns(values, budgets, prices, movers)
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
    bought = [
        engine.purchase(row, prices, budget)
        for row, budget in zip(market.values.tolist(), budgets, strict=True)
    ]
    return Outcome(
        history=history[1:], ending=ending, thresholds=thresholds, expected=expected, bought=np.array(bought)
    )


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
