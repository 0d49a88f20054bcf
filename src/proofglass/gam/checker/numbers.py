"""The checker's own scoring: in floating point with a bound on the error, and in fractions inside that bound."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from proofglass.gam.decision import Decision, Side
from proofglass.gam.model import UNSEEN, Array, Columns, Curve, Floats, Model, Table, Term

T = TypeVar("T")


class TooClose(Exception):
    """Floating point cannot tell."""


@dataclass(frozen=True)
class Numbers:
    model: Model
    error: float
    """A bound on the rounding of any sum of scores. Zero means that fractions are in use."""

    def of(self, values: Any) -> Array:
        return np.asarray(values, dtype=float) if self.error else self.model.exact(values)

    def surely(self, proof: Callable[["Numbers"], T]) -> T:
        """Run a proof in floating point, and again in fractions if it was too close."""
        try:
            return proof(self)
        except TooClose:
            return proof(replace(self, error=0))

    def holds(self, margin: Any, side: Side) -> Any:
        return margin > self.error if self.error or side.strict else margin >= 0

    def fails(self, margin: Any, side: Side) -> Any:
        return margin < -self.error if self.error or not side.strict else margin <= 0

    def term(self, term: Term, columns: Columns) -> Array:
        if isinstance(term, Table):
            return self.of(
                term.scores[tuple(bins(c, columns[i]) for i, c in zip(term.features, term.cuts, strict=True))]
            )
        if isinstance(term, Curve):
            values = columns[term.features[0]]
            known = ~np.isnan(values) & (values != UNSEEN)
            piece = np.digitize(values[known], term.breaks)
            distance = (self.of(values[known]) - self.of(term.origins[piece]))[:, None]
            scores = self.of(np.zeros((*values.shape, self.model.outputs)))
            powers = self.of(term.coefficients[piece]).transpose(1, 0, 2)
            scores[known] = sum(coefficient * distance**power for power, coefficient in enumerate(powers))
            if not known.all():
                scores[~known] = self.of(term.missing)
            return scores
        units = self.of(np.stack([columns[i] for i in term.features], axis=-1))
        for weight, bias in term.layers[:-1]:
            units = (units.dot(self.of(weight)) + self.of(bias)).clip(min=0)
        return units.dot(self.of(term.layers[-1][0])) + self.of(term.layers[-1][1])

    def add(self, terms: Iterable[Term], columns: Columns, count: int) -> Array:
        return sum(
            (self.term(term, columns) for term in terms), self.of(np.zeros((count, self.model.outputs)))
        )

    def total(self, columns: Floats) -> Array:
        return self.of(self.model.intercept) + self.add(self.model.terms, columns, columns.shape[1])

    def margin(self, side: Side, totals: Array, own: Array) -> Array:
        return (totals - own if side.relative else totals).dot(np.array(side.weights)) - self.of([side.bar])[
            0
        ]

    def meets(self, sides: Sequence[Side], columns: Floats, own: Floats) -> Array:
        """Return whether each column meets all the sides exactly. `own` is one row, or one for each column."""
        totals = self.total(columns)
        start = self.total(own) if any(side.relative for side in sides) else totals
        margins = [(self.margin(side, totals, start), side) for side in sides]
        meets = np.all([self.holds(*entry) for entry in margins], axis=0)
        if (close := ~meets & ~np.any([self.fails(*entry) for entry in margins], axis=0)).any():
            own = np.broadcast_to(own, columns.shape)
            meets[close] = replace(self, error=0).meets(sides, columns[:, close], own[:, close])
        return meets

    def outcomes(self, decision: Decision, columns: Floats) -> Array:
        found = np.zeros(columns.shape[1], dtype=np.intp)
        for outcome in range(1, len(decision.labels)):
            found[self.meets(decision.sides(outcome), columns, columns)] = outcome
        return found

    def keeps(self, decision: Decision, columns: Floats, point: Floats) -> Array:
        own = point[:, None]
        return self.meets(decision.sides(int(self.outcomes(decision, own)[0])), columns, own)

    def tabulate(
        self, side: Side, point: Floats, groups: Sequence[Sequence[int]], choices: Sequence[Floats]
    ) -> tuple[Any, list[Array], dict[tuple[int, int], Array]]:
        """Return a row's margin, what each group's choices add alone, and what two add beyond that.

        A group's choices are `[feature, choice]`. Choice 0 of each table is the row's own value.
        """
        own, weights = point[:, None], np.array(side.weights)
        columns, group_of = dict(enumerate(own)), {i: g for g, group in enumerate(groups) for i in group}
        for group, values in zip(groups, choices, strict=True):
            columns |= zip(group, np.hstack([own[list(group)], values]), strict=True)
        singles = [self.of(np.zeros(values.shape[1] + 1)) for values in choices]
        joint: dict[tuple[int, int], Array] = {}
        total = self.of(self.model.intercept)
        for term in self.model.terms:
            ends = sorted({group_of[i]: i for i in term.features if i in group_of}.items())
            if len(ends) < 2:
                scores = self.term(term, columns)
                total = total + scores[0]
                for g, _ in ends:
                    singles[g] = singles[g] + (scores - scores[0]).dot(weights)
                continue
            (g, a), (h, b) = ends
            scores = self.term(term, {a: columns[a][:, None], b: columns[b][None]})
            total, table = total + scores[0, 0], (scores - scores[0, 0]).dot(weights)
            singles[g], singles[h] = singles[g] + table[:, 0], singles[h] + table[0]
            joint[g, h] = joint.get((g, h), 0) + table - table[:, :1] - table[0]
        return self.margin(side, total[None], total[None])[0], singles, joint


def bins(cuts: Floats, values: Floats) -> Array:
    return np.where(
        np.isnan(values), 0, np.where(values == UNSEEN, len(cuts) + 2, np.digitize(values, cuts) + 1)
    )


def numbers_for(model: Model, bar: float, *samples: Columns) -> Numbers:
    """Return floating-point scoring whose error bound covers the values in all the samples."""
    size, operations = float(np.abs(model.intercept).max()) + abs(bar), len(model.terms) + 16
    for term in model.terms:
        if isinstance(term, Table):
            size += float(np.nan_to_num(np.abs(term.scores)).max())
        else:
            size += max(float(term.magnitude(columns).max(initial=0)) for columns in samples)
            operations += 0 if isinstance(term, Curve) else sum(len(weight) for weight, _ in term.layers)
    return Numbers(model, max(size * operations * 2.0**-44, 1e-300))
