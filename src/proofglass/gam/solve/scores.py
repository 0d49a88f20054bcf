"""Scores as 64-bit integers with a known rounding error, or as fractions where that error could matter.

Integer sums add no error of their own, so one bound, the slack, covers every search. A comparison that falls
inside the slack raises `NearTie`, and the row is done again with the same code on exact fractions. An imported
model's slack includes its `rounding`, which no arithmetic removes, so there a near tie stays open.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from proofglass.gam.model.decision import Decision, Side
from proofglass.gam.model.structure import (
    Amount,
    Amounts,
    Binned,
    Columns,
    CurveTerm,
    Floats,
    Ints,
    Mask,
    Model,
    TableTerm,
    Term,
    TreesTerm,
)
from proofglass.gam.solve.units import Unit, build_units

_BITS = 49
HUGE = 1 << 56
"""Above every sum of scores, and far enough below overflow to be added a few times."""


class NearTie(Exception):
    """A comparison is too close for the arithmetic in use."""


@dataclass(frozen=True)
class Bar:
    """Says whether a margin keeps a side of the decision. Near zero it is neither surely kept nor lost."""

    strict: bool
    slack: int
    gap: int = 0
    """How far below the values found a network's true minimum may lie."""

    def kept(self, margin: Amounts | Amount) -> Mask | bool:
        doubt = self.slack + self.gap
        return margin > doubt if doubt or self.strict else margin >= 0

    def lost(self, margin: Amounts | Amount) -> Mask | bool:
        return margin < -self.slack if self.slack or not self.strict else margin <= 0

    def rooms(self, margin: Amounts | int) -> tuple[Amounts | int, Amounts | int]:
        """Return the most that can be taken from a whole margin while it is surely kept, and while it may be."""
        doubt = self.slack + self.gap
        return margin - doubt - bool(doubt or self.strict), margin + self.slack - (
            self.strict and not self.slack
        )


class ScaledScores:
    """A model's terms on one scale. `columns` are the rows that must fit on it beside the domain."""

    def __init__(self, model: Model, decision: Decision, columns: Floats) -> None:
        self.model, self.decision, self.units = model, decision, build_units(model)
        size = float(np.abs(model.intercept).max()) + max(map(abs, [decision.bar, *decision.further_bars]))
        size += sum(_magnitude(term, model, unit, columns) for unit in self.units for term in unit.terms)
        size += sum(float(np.abs(pair.scores).max()) for pair in model.pairs)
        size += model.trees.size if model.trees else 0
        # With a factor of a million, a scorecard's typed decimals are whole numbers on this scale.
        decimals = 1e6 if model.decimal else 1.0
        self.scale = decimals * 2.0 ** (_BITS - math.ceil(math.log2(max(size * decimals, 1e-100))))
        self.is_exact = False
        # Two rounded numbers meet in each term of a margin, and curves and networks round as they go.
        rounding = 2 * (len(model.terms) + 2) + sum(map(_operations, model.terms))
        is_whole = not model.rounding and self._on_the_grid()
        self.slack = 0 if is_whole else rounding + math.ceil(model.rounding * self.scale)

    @cached_property
    def exact(self) -> "ScaledScores":
        """The same scores, unrounded."""
        twin = object.__new__(ScaledScores)
        vars(twin).update(vars(self), slack=0, is_exact=True)
        return twin

    def number(self, values: ArrayLike) -> Amounts:
        """Return floats on this scale."""
        if self.is_exact:
            return self.model.exact(values) * Fraction(self.scale)
        return np.rint(np.multiply(values, self.scale)).astype(np.int64)

    def zeros(self, *shape: int) -> Amounts:
        return np.zeros(shape, dtype=object if self.is_exact else np.int64)

    def term(self, term: Term, columns: Columns) -> Amounts:
        if self.is_exact:
            return term.evaluate(columns, self.model.exact) * Fraction(self.scale)
        return self.number(term.evaluate(columns))

    def main(self, terms: Sequence[Term], columns: Columns, count: int) -> Amounts:
        """Return `[count, output]`: the sum of some terms."""
        return sum((self.term(term, columns) for term in terms), self.zeros(count, self.model.outputs))

    def alone(self, unit: Unit, points: Floats | None = None) -> Amounts:
        """Return `[point, output]`: a unit's own terms at its points, or at these."""
        points = unit.points if points is None else points
        return self.main(unit.terms, dict(zip(unit.features, points, strict=True)), points.shape[1])

    def total(self, columns: Floats) -> Amounts:
        return self.main(self.model.terms, columns, columns.shape[1]) + self.number(self.model.intercept)

    def bar(self, side: Side) -> Bar:
        return Bar(side.strict, self.slack)

    def margin(self, side: Side, totals: Amounts, own: Amounts | None = None) -> Amounts:
        """Return how far scores are inside a side. `own` are the row's scores, if these are not."""
        if side.relative:
            totals = totals - (totals if own is None else own)
        return side.weigh(totals) - self.number([side.bar])[0]

    def gaps(self, side: Side) -> Ints:
        """Return how far each unit's true minimum may lie below its points."""
        gaps = [unit.extremes[side.weights].gap if unit.extremes else 0.0 for unit in self.units]
        return np.ceil(np.array(gaps) * self.scale).astype(np.int64)

    def outcomes(self, columns: Floats, totals: Amounts | None = None) -> Ints:
        """Return each row's exact outcome."""
        decision = self.decision
        if decision.kind == "tolerance":
            return np.zeros(columns.shape[1], dtype=np.intp)
        totals = self.total(columns) if totals is None else totals
        outcomes = decision.outcomes(totals, self.number([decision.bar])[0])
        if self.slack and (close := self.lead(totals) <= self.slack).any():
            outcomes[close] = self.exact.outcomes(columns[:, close])
        return outcomes

    def lead(self, totals: Amounts) -> Amounts:
        """Return how far each row of scores is from the threshold, or from a tie between classes."""
        if self.model.outputs > 1:
            return np.diff(np.sort(totals))[:, -1]
        return np.abs(totals[:, 0] - self.number([self.decision.bar])[0])

    def in_doubt(self, totals: Amounts) -> Mask:
        """Mark the rows of scores to which the source of a converted model may give another outcome."""
        if not self.model.rounding or self.decision.kind == "tolerance":
            return np.zeros(len(totals), dtype=bool)
        return self.lead(totals) <= self.slack

    def keeps(self, columns: Floats, point: Floats) -> Mask:
        """Return whether each of `columns` has exactly the outcome of the row `point`."""
        own = point[:, None]
        if self.decision.kind != "tolerance":
            return self.outcomes(columns) == self.outcomes(own)[0]
        room = self.number([self.decision.bar])[0] - np.abs(self.total(columns) - self.total(own))[:, 0]
        keeps = room >= 0
        if self.slack and (close := np.abs(room) <= self.slack).any():
            keeps[close] = self.exact.keeps(columns[:, close], point)
        return keeps

    def _on_the_grid(self) -> bool:
        """Whether rounding changes nothing, as for whole points."""
        tables = [term.scores.ravel() for term in self.model.terms if isinstance(term, TableTerm)]
        if len(tables) < len(self.model.terms):
            return False
        values = np.concatenate(
            [self.model.intercept, [self.decision.bar, *self.decision.further_bars], *tables]
        )
        values = values[~np.isnan(values)]
        if self.model.decimal:
            return bool((self.model.exact(values) * Fraction(self.scale) == self.number(values)).all())
        return np.array_equal(np.rint(values * self.scale) / self.scale, values)


def _magnitude(term: Term, model: Model, unit: Unit, columns: Floats) -> float:
    if isinstance(term, TableTerm):
        return float(np.nan_to_num(np.abs(term.scores)).max())
    assert not isinstance(term, TreesTerm)
    reach = {}
    for i in term.features:
        domain = model.features[i].domain
        reach[i] = np.concatenate([unit.columns[i], columns[i], [max(domain.low, domain.high, key=abs)]])
    if isinstance(term, CurveTerm):
        reach = {i: values[:-1] for i, values in reach.items()}
    return float(term.magnitude(reach).max())


def _operations(term: Term) -> int:
    """Return a bound on a term's own rounding, in units of 2^-53 of its magnitude."""
    if isinstance(term, Binned):
        return 0
    return 12 if isinstance(term, CurveTerm) else sum(len(weight) + 2 for weight, _ in term.layers)
