"""Playing a market under every pricing policy and leaving rule, for several seeds."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from proofglass.core.executor import map_shards
from proofglass.market.inputs.market import Market, draw_values
from proofglass.market.model.dynamics import LEAVING, POLICIES, Path, World
from proofglass.market.model.engine import Engine
from proofglass.market.options import Leaving

Paths = Mapping[tuple[Leaving, str], list[Path]]
"""A path for each seed, by leaving rule and policy."""


def play(market: Market | None, rounds: int, seeds: int, seed: int, engine: Engine) -> Paths:
    worlds = list(map_shards(_Player(market, rounds, seed, engine), range(seeds), "Simulating"))
    return {key: [world[key] for world in worlds] for key in worlds[0]}


@dataclass(frozen=True)
class _Player:
    market: Market | None
    rounds: int
    seed: int
    engine: Engine

    def __call__(self, number: int) -> dict[tuple[Leaving, str], Path]:
        generator, market = np.random.default_rng([self.seed, number, 0]), self.market
        if market:
            values = draw_values(market.values, market.low, market.high, generator)
            budgets, costs = market.budgets, market.costs
        else:
            # Sellers differ in quality and buyers in taste. One buyer can afford nearly all, the other a quarter.
            values = (generator.uniform(200, 1000, 10) * generator.uniform(0.6, 1.4, (2, 10))).astype(
                np.int64
            )
            budgets = (values.sum(axis=1) * generator.uniform([0.95, 0.25], [1, 0.3])).astype(np.int64)
            costs = np.zeros(10, np.int64)
        world = World(values, budgets.tolist(), costs, self.rounds, [self.seed, number, 1], self.engine)
        return {(leaving, policy): world.play(policy, leaving) for leaving in LEAVING for policy in POLICIES}
