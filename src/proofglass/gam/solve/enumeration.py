"""Answers by listing every input, for small models with pairs or several classes."""

import math
from collections.abc import Sequence

import numpy as np

from proofglass.gam.model.structure import Floats, Mask
from proofglass.gam.solve.marginals import marginal
from proofglass.gam.solve.scores import ScaledScores
from proofglass.gam.solve.units import Unit

MOST_INPUTS = 100_000
_ROUNDING = 1e-9


def every_input(units: Sequence[Unit], points: Sequence[Floats]) -> Floats:
    """Return the columns of all combinations of the units' points, the last unit varying fastest."""
    index = np.unravel_index(np.arange(math.prod(p.shape[1] for p in points)), [p.shape[1] for p in points])
    columns = np.empty((sum(len(unit.features) for unit in units), len(index[0])))
    for unit, values, chosen in zip(units, points, index, strict=True):
        columns[list(unit.features)] = values[:, chosen]
    return columns


class Enumerator:
    """Has the interface of `Convolver`. Its brackets allow only for the rounding of the weights."""

    def __init__(self, scores: ScaledScores, background: Floats | None) -> None:
        self._scores = scores
        self._marginals = [marginal(scores, unit, background) for unit in scores.units]
        self.inputs = math.prod(len(spread.weights) + 1 for spread in self._marginals)

    def share(self, columns: Floats, held: Mask, target: float | None = None) -> tuple[Floats, float]:
        shares = np.array([self._mean(self._kept(point), held) for point in columns.T])
        return np.clip(shares[:, None] + [-_ROUNDING, _ROUNDING], 0, 1), 0.0

    def shap(self, point: Floats) -> tuple[Floats, float]:
        kept, count = self._kept(point), len(self._marginals)
        values = np.zeros(count)
        for node, weight in zip(*np.polynomial.legendre.leggauss(count // 2 + 1), strict=True):
            for u in range(count):
                with_, without = (
                    np.where(np.arange(count) == u, chance, (node + 1) / 2) for chance in (1, 0)
                )
                values[u] += weight / 2 * (self._mean(kept, with_) - self._mean(kept, without))
        return values[:, None] + [-_ROUNDING, _ROUNDING], 0.0

    def _kept(self, point: Floats) -> Floats:
        """Return whether each input keeps the outcome. Each unit's last point is the row's own."""
        units = self._scores.units
        points = [
            np.column_stack([spread.first, point[list(unit.features)]])
            for unit, spread in zip(units, self._marginals, strict=True)
        ]
        return self._scores.keeps(every_input(units, points), point).astype(float)

    def _mean(self, kept: Floats, chances: Floats | Mask) -> float:
        """Return the share when each unit is held with the given chance."""
        for spread, chance in zip(self._marginals, chances.astype(float), strict=True):
            weights = np.append((1 - chance) * spread.weights, chance)
            kept = weights @ kept.reshape(len(weights), -1)
        return float(kept[0])
