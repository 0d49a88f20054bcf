"""A buyer's best purchase among quotes, and how often it stays the best within the values' uncertainty."""

from dataclasses import dataclass

import numpy as np

from proofglass.core.progress import track
from proofglass.market.inputs.market import draw_values
from proofglass.market.inputs.quotes import Quotes
from proofglass.market.model.engine import Engine


@dataclass(frozen=True)
class Purchase:
    taken: np.ndarray
    offers: np.ndarray
    """Rows for the fair offer at each value, and at the two ends of its interval."""
    drawn: np.ndarray
    """A row of values for each draw, if they are uncertain."""
    best: np.ndarray
    """What to take under each draw."""


def decide(quotes: Quotes, draws: int, seed: int, engine: Engine) -> Purchase:
    taken = engine.purchase(quotes.values[0].tolist(), quotes.prices, quotes.budget)
    turns = engine.turns(quotes.values[:, None, :], [quotes.budget], quotes.prices, range(len(quotes.prices)))
    offers = np.array([thresholds[:, 0] for _, thresholds in turns]).T
    (middle, low, high), generator = quotes.values, np.random.default_rng(seed)
    drawn = np.array(
        [draw_values(middle, low, high, generator) for _ in range(draws if quotes.are_uncertain else 0)]
    )
    best = [engine.purchase(row, quotes.prices, quotes.budget) for row in track(drawn.tolist(), "Draws")]
    return Purchase(np.array(taken), offers, drawn, np.array(best))
