"""Searching a number for a cut at which the risk jumps."""

import numpy as np

from proofglass.causal.model.concepts import Floats
from proofglass.causal.model.logistic import Factor
from proofglass.causal.solve.regression import Regression
from proofglass.causal.solve.terms import Part, Term

_FEWEST_ON_A_SIDE = 20
_AS_LIKELY = 10.0
"""A cut whose score statistic is within this of the best could be the true one. The 95% point is about 7.4."""


def best_step(fit: Regression, name: str, column: Floats) -> Term | None:
    """Return the step that the score test likes best, given the terms that are fitted already."""
    order = np.argsort(column)[: np.count_nonzero(~np.isnan(column))]
    values, first = np.unique(column[order], return_index=True)

    def above(each: Floats) -> Floats:
        """Sum over the rows above each cut. Cut k follows value k."""
        return np.add.reduceat(each[order], first)[:0:-1].cumsum(axis=0)[::-1]

    if len(values) < 3:
        return None
    totals = fit.tallies.sum(axis=1)
    rows = above(totals)
    allowed = np.minimum(rows, totals[order].sum() - rows) >= _FEWEST_ON_A_SIDE
    gaps = np.diff(values)
    allowed &= gaps > 1e-12 * np.abs(values[1:])  # No cut fits between two roundings of one value.
    if not allowed.any():
        return None
    information = 1 + above(fit.information) - (above(fit.explained) ** 2).sum(axis=1)
    jumps = np.linalg.norm(above(fit.residuals), axis=1) / information
    statistics = np.where(allowed, jumps**2 * information, -np.inf)
    best = statistics.argmax()
    step = _factor(name, values[best] + gaps[best] * np.array([0.3, 0.4, 0.6, 0.7]), [0, 0, 1, 1])

    low, high = np.flatnonzero(statistics >= statistics[best] - _AS_LIKELY)[[0, -1]]
    edges = np.array([0.1, 0.2, 0.3])
    knots = np.r_[values[low] + gaps[low] * edges, values[high + 1] - gaps[high] * edges[::-1]]
    # Its column is zero, since the rows that leave the cut in doubt cannot also settle it.
    zone = Part(_factor(name, knots, [0, 0, 1, 1, 0, 0]), np.zeros((len(column), 1)))
    return Term("step", [Part(step, step.at(column))], doubt=Term("doubt", [zone], 0.6 * jumps[best]))


def _factor(name: str, knots: Floats, values: list[float]) -> Factor:
    return Factor(name=name, knots=knots.tolist(), values=[[value] for value in values], otherwise=[0])
