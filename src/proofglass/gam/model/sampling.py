"""Shares and SHAP values of the decision by sampling, for models on which counting is out of reach.

The estimators take the test of an outcome as an argument, so the checker replays them with its own.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from proofglass.core.intervals import exact_interval
from proofglass.gam.model.segments import bands, segments
from proofglass.gam.model.structure import Floats, Mask, Model

Keeps = Callable[[Floats, Floats], Mask]
"""Says which of some columns have the outcome of one row."""


@dataclass(frozen=True)
class InputSampler:
    """Draws every unit independently: uniformly from its domain, or from the rows of `background`."""

    model: Model
    background: Floats | None
    samples: int
    seed: int

    def draw(self, *key: int) -> Floats:
        generator = np.random.default_rng([self.seed, *key])
        drawn = np.empty((len(self.model.features), self.samples))
        for features in map(list, self.model.groups.values()):
            if self.background is not None:
                rows = generator.integers(self.background.shape[1], size=self.samples)
                drawn[features] = self.background[features][:, rows]
            for i in features if self.background is None else ():
                drawn[i] = _uniform(self.model, i, generator, self.samples)
        return drawn

    def by_feature(self, units: np.ndarray) -> np.ndarray:
        """Spread values that belong to units over their features."""
        owner = {i: u for u, features in enumerate(self.model.groups.values()) for i in features}
        return units[[owner[i] for i in range(len(owner))]]

    def hits(self, keeps: Keeps, point: Floats, held: Mask, drawn: Floats) -> int:
        return int(keeps(np.where(self.by_feature(held)[:, None], point[:, None], drawn), point).sum())

    def share(self, keeps: Keeps, point: Floats, held: Mask, row: int) -> tuple[float, float]:
        """Return a 95% interval for the share of completions that keep the outcome."""
        return exact_interval(self.hits(keeps, point, held, self.draw(row, 0)), self.samples)

    def shap(self, keeps: Keeps, point: Floats, row: int) -> Floats:
        """Return `[unit, 2]` 95% intervals, from the row's values taking over in random orders."""
        drawn, count = self.draw(row, 1), len(self.model.groups)
        generator = np.random.default_rng([self.seed, row, 2])
        turns = generator.permuted(np.tile(np.arange(count)[:, None], self.samples), axis=0)
        spread = self.by_feature(turns)
        kept = np.array([keeps(np.where(spread < k, point[:, None], drawn), point) for k in range(count + 1)])
        steps = np.take_along_axis(np.diff(kept.astype(np.int8), axis=0), turns, axis=0)
        # A value is the rate of gains less the rate of losses, and each rate gets half the risk.
        gains, losses = (
            np.array([exact_interval(int(n), self.samples, level=0.975) for n in (steps == sign).sum(axis=1)])
            for sign in (1, -1)
        )
        return gains - losses[:, ::-1]


def _uniform(model: Model, i: int, generator: np.random.Generator, size: int) -> Floats:
    """A missing value counts as one more value, and so as nothing beside an interval."""
    domain = model.features[i].domain
    if domain.values is not None or domain.is_open:
        return generator.choice(
            [*(bands(model, i) if domain.is_open else domain.values or ()), *domain.extras], size
        )
    if domain.gaps or domain.codes:
        low, high = segments(model, i).T
        whole = domain.integer or domain.low == domain.high
        weights = np.append(high - low + whole, [whole] * len(domain.extras))
        return generator.choice([*low, *domain.extras], size, p=weights / weights.sum())
    if not domain.integer and domain.low < domain.high:
        return generator.uniform(domain.low, domain.high, size)
    offsets = generator.integers(int(domain.high - domain.low) + 1 + domain.missing, size=size)
    return np.where(domain.low + offsets > domain.high, np.nan, domain.low + offsets)
