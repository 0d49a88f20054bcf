"""The checker's own scoring: in floating point with a bound on the error, and in fractions inside that bound."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from proofglass.gam.model.decision import Decision, Side
from proofglass.gam.model.structure import (
    UNSEEN,
    Amount,
    Amounts,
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

T = TypeVar("T")


class TooClose(Exception):
    """Floating point cannot tell."""


class Margins(NamedTuple):
    """A side's margin as a function of one choice for each group of features."""

    start: Amount
    singles: list[Amounts]
    """What each choice of a group adds alone."""
    joint: dict[tuple[int, int], Amounts]
    """What the choices of two groups add beyond that."""

    def only(self, kept: Sequence[Mask | slice]) -> "Margins":
        """Return it with only these choices for each group."""
        singles = [table[part] for table, part in zip(self.singles, kept, strict=True)]
        joint = {(g, h): table[kept[g]][:, kept[h]] for (g, h), table in self.joint.items()}
        return Margins(self.start, singles, joint)

    def negated(self) -> "Margins":
        joint = {edge: -table for edge, table in self.joint.items()}
        return Margins(-self.start, [-table for table in self.singles], joint)


@dataclass(frozen=True)
class Arithmetic:
    model: Model
    error: float
    """A bound on the rounding of any sum of scores. Zero means that fractions are in use."""

    @property
    def band(self) -> float:
        """How far the arithmetic of the model's own library may be from the exact one."""
        return self.model.band + self.model.link_band

    @property
    def exact(self) -> "Arithmetic":
        return replace(self, error=0)

    def of(self, values: ArrayLike) -> Amounts:
        return np.asarray(values, dtype=float) if self.error else self.model.exact(values)

    def surely(self, proof: Callable[["Arithmetic"], T]) -> T:
        """Run a proof in floating point, and again in fractions if it was too close."""
        try:
            return proof(self)
        except TooClose:
            return proof(self.exact)

    def holds(self, margin: Amounts | Amount, side: Side) -> Mask | bool:
        """Whether the side surely holds."""
        return margin > self.error if self.error or side.strict else margin >= 0

    def fails(self, margin: Amounts | Amount, side: Side) -> Mask | bool:
        """Whether it surely fails. In floating point a margin near zero does neither."""
        return margin < -self.error if self.error or not side.strict else margin <= 0

    def term(self, term: Term, columns: Columns) -> Amounts:
        if isinstance(term, CurveTerm):
            return self._curve(term, columns[term.features[0]])
        if isinstance(term, TableTerm):
            cells = (bins(cuts, columns[i]) for i, cuts in zip(term.features, term.cuts, strict=True))
            return self.of(term.scores[tuple(cells)])
        if isinstance(term, TreesTerm):
            from proofglass.gam.checker.trees import add_up

            return self.of(add_up(term, tree_bins(term, columns, len(self.model.features))))
        *hidden, (last_weight, last_bias) = term.layers
        units = self.of(np.stack([columns[i] for i in term.features], axis=-1))
        for weight, bias in hidden:
            units = (units.dot(self.of(weight)) + self.of(bias)).clip(min=0)
        return units.dot(self.of(last_weight)) + self.of(last_bias)

    def _curve(self, curve: CurveTerm, values: Floats) -> Amounts:
        known = ~np.isnan(values) & (values != UNSEEN)
        piece = np.digitize(values[known], curve.breaks)
        distance = (self.of(values[known]) - self.of(curve.origins[piece]))[:, None]
        by_power = self.of(curve.coefficients[piece]).transpose(1, 0, 2)
        scores = self.of(np.zeros((*values.shape, self.model.outputs)))
        scores[known] = sum(coefficient * distance**power for power, coefficient in enumerate(by_power))
        if not known.all():
            scores[~known] = self.of(curve.missing)
        return scores

    def add(self, terms: Iterable[Term], columns: Columns, count: int) -> Amounts:
        zeros = self.of(np.zeros((count, self.model.outputs)))
        return sum((self.term(term, columns) for term in terms), zeros)

    def total(self, columns: Floats) -> Amounts:
        return self.of(self.model.intercept) + self.add(self.model.terms, columns, columns.shape[1])

    def margin(self, side: Side, totals: Amounts, own: Amounts) -> Amounts:
        scores = totals - own if side.relative else totals
        return scores.dot(np.array(side.weights)) - self.of([side.bar])[0]

    def meets(self, sides: Sequence[Side], columns: Floats, own: Floats) -> Mask:
        """Return whether each column meets all the sides exactly. `own` is one row, or one for each column."""
        totals = self.total(columns)
        start = self.total(own) if any(side.relative for side in sides) else totals
        margins = [(self.margin(side, totals, start), side) for side in sides]
        meets = np.asarray(np.array([self.holds(margin, side) for margin, side in margins]).all(axis=0))
        fails = np.array([self.fails(margin, side) for margin, side in margins]).any(axis=0)
        if (close := ~meets & ~fails).any():
            own = np.broadcast_to(own, columns.shape)
            meets[close] = self.exact.meets(sides, columns[:, close], own[:, close])
        return meets

    def is_clear(self, sides: Sequence[Side], columns: Floats, own: Floats) -> Mask:
        """Return whether meeting or failing the sides does not hang on the rounding of the model's source."""
        if not self.model.rounding:
            return np.ones(columns.shape[1], dtype=bool)
        totals, start = self.total(columns), self.total(own)
        least = np.min([self.margin(side, totals, start) for side in sides], axis=0)
        return np.abs(least) > max(self.model.rounding / 2, self.band - self.error)

    def outcomes(self, decision: Decision, columns: Floats) -> Ints:
        found = np.zeros(columns.shape[1], dtype=np.intp)
        for outcome in range(1, len(decision.labels)):
            found[self.meets(decision.sides(outcome), columns, columns)] = outcome
        return found

    def keeps(self, decision: Decision, columns: Floats, point: Floats) -> Mask:
        own = point[:, None]
        return self.meets(decision.sides(int(self.outcomes(decision, own)[0])), columns, own)

    def tabulate(
        self, side: Side, point: Floats, groups: Sequence[Sequence[int]], choices: Sequence[Floats]
    ) -> Margins:
        """Return a row's margin under every choice of values for the groups.

        A group's choices are `[feature, choice]`. Choice 0 of each table is the row's own value.
        """
        own, weights = point[:, None], np.array(side.weights)
        columns, group_of = dict(enumerate(own)), {i: g for g, group in enumerate(groups) for i in group}
        for group, values in zip(groups, choices, strict=True):
            columns |= zip(group, np.hstack([own[list(group)], values]), strict=True)
        singles = [self.of(np.zeros(values.shape[1] + 1)) for values in choices]
        joint: dict[tuple[int, int], Amounts] = {}
        total = self.of(self.model.intercept)
        for term in self.model.terms:
            # The groups that the term reads, each with one of its features.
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
        return Margins(self.margin(side, total[None], total[None])[0], singles, joint)


def bins(cuts: Floats, values: Floats) -> Ints:
    if_present = np.where(values == UNSEEN, len(cuts) + 2, np.digitize(values, cuts) + 1)
    return np.where(np.isnan(values), 0, if_present)


def tree_bins(term: TreesTerm, columns: Columns, features: int) -> Ints:
    """Return `[feature, row]`, with zeros for a feature that the trees do not read."""
    found = np.zeros((features, len(columns[term.features[0]])), dtype=np.int64)
    for i, cuts in zip(term.features, term.cuts, strict=True):
        found[i] = bins(cuts, columns[i])
    return found


def numbers_for(model: Model, bar: float, *samples: Columns) -> Arithmetic:
    """Return floating-point scoring whose error bound covers the values in all the samples."""
    size, operations = float(np.abs(model.intercept).max()) + abs(bar), len(model.terms) + 16
    for term in model.terms:
        if isinstance(term, TableTerm):
            size += float(np.nan_to_num(np.abs(term.scores)).max())
        elif isinstance(term, TreesTerm):
            size += term.size
        else:
            size += max(float(term.magnitude(columns).max(initial=0)) for columns in samples)
            operations += 0 if isinstance(term, CurveTerm) else sum(len(weight) for weight, _ in term.layers)
    return Arithmetic(model, max(size * operations * 2.0**-44, 1e-300))
