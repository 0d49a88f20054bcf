"""The checker's own brackets on shares: distributions are added one unit at a time.

Each unit's score is rounded down to a step, and again up. The true sum lies between the two rounded ones.
"""

import itertools
import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from scipy import signal

from proofglass.core.verification import Refuted
from proofglass.gam.checker.measure import stretches
from proofglass.gam.checker.space import Space
from proofglass.gam.model.decision import Decision
from proofglass.gam.model.structure import Amounts, Floats, Ints, Mask

_ERROR = 1e-10
"""Above the rounding of these convolutions and sums."""
_MOST_BINS = 1 << 27


class Spread(NamedTuple):
    """A distribution over the multiples of a step, from the multiple `first` up."""

    first: int
    masses: Floats

    @staticmethod
    def of(multiples: Ints, weights: Floats) -> "Spread":
        first = int(multiples.min())
        return Spread(first, np.bincount(multiples - first, weights).astype(float, copy=False))

    def plus(self, other: "Spread") -> "Spread":
        """Return the distribution of the sum of two independent draws."""
        (places,) = other.masses.nonzero()
        if len(places) > 64:
            return Spread(self.first + other.first, signal.oaconvolve(self.masses, other.masses))
        masses = np.zeros(len(self.masses) + len(other.masses) - 1)
        for place in places:
            masses[place : place + len(self.masses)] += other.masses[place] * self.masses
        return Spread(self.first + other.first, masses)

    def or_else(self, other: "Spread", chance: float) -> "Spread":
        """Return the distribution that is this one with some chance, and otherwise the other."""
        first = min(self.first, other.first)
        masses = np.zeros(max(each.first + len(each.masses) for each in (self, other)) - first)
        for each, weight in ((self, chance), (other, 1 - chance)):
            masses[each.first - first :][: len(each.masses)] += weight * each.masses
        return Spread(first, masses)

    def tail(self, multiples: Ints) -> Floats:
        """Return the mass at each of these multiples and above."""
        below = np.append(0, self.masses.cumsum())
        return below[-1] - below[(multiples - self.first).clip(0, len(self.masses))]


_ZERO = Spread(0, np.ones(1))


class _Level(NamedTuple):
    """One part of each row's share: `signs` times the chance that the units' sum passes `values`."""

    signs: Ints
    values: Amounts
    inclusive: bool

    def first_passing(self, step: Fraction, given: Amounts | int = 0) -> Ints:
        """Return the least multiple of the step that passes, when so much is given already."""
        steps = (self.values - given) / step
        return (-(-steps // 1) if self.inclusive else steps // 1 + 1).astype(np.int64)


class Convolution:
    def __init__(self, space: Space, decision: Decision, background: Floats | None) -> None:
        if space.model.interacts or space.model.outputs > 1:
            raise Refuted("This model's completions cannot be counted by convolution.")
        self._space, self._decision, self._background = space, decision, background
        self._exact = space.numbers.exact
        self._spreads: dict[Fraction, list[tuple[Spread, Spread]]] = {}

    def share(self, columns: Floats, outcomes: Ints, held: Mask, size: float) -> Floats:
        """Return `[row, 2]`: brackets on the share of completions that keep each outcome."""
        if held.all():
            return np.ones((len(outcomes), 2))
        step, own = self._exact.of([size])[0], self._own(columns)
        down = up = _ZERO
        for unit_down, unit_up in itertools.compress(self._rounded(step), ~held):
            down, up = down.plus(unit_down), up.plus(unit_up)
        # The outcome below a threshold has one less the chance of passing it.
        low = high = np.where((outcomes == 0) & (self._decision.kind == "threshold"), 1.0, 0.0)
        for level in self._levels(own, outcomes):
            first = level.first_passing(step, own[held].sum(axis=0))
            ends = level.signs * down.tail(first), level.signs * up.tail(first)
            low, high = low + np.minimum(*ends), high + np.maximum(*ends)
        return np.clip(np.column_stack([low - _ERROR, high + _ERROR]), 0, 1)

    def shap(self, point: Floats, outcome: int, size: float) -> Floats:
        """Return `[unit, 2]`: brackets on the mean share with a unit held, less that with it free."""
        step, own = self._exact.of([size])[0], self._own(point[:, None])
        levels = self._levels(own, np.array([outcome]))
        firsts = [int(level.first_passing(step)[0]) for level in levels]
        both_roundings = []
        for rounding, to_whole in enumerate((math.floor, math.ceil)):
            held = [Spread(to_whole(score / step), np.ones(1)) for score in own[:, 0]]
            free = [spreads[rounding] for spreads in self._rounded(step)]
            both_roundings.append(_mean_tails(held, free, firsts) * [level.signs[0] for level in levels])
        least_held, least_free = np.min(both_roundings, axis=0).sum(axis=2).T
        most_held, most_free = np.max(both_roundings, axis=0).sum(axis=2).T
        return np.column_stack([least_held - most_free - _ERROR, most_held - least_free + _ERROR])

    def _own(self, columns: Floats) -> Amounts:
        """Return `[unit, row]` scores."""
        count = columns.shape[1]
        return np.array([self._exact.add(terms, columns, count)[:, 0] for terms in self._space.mains])

    def _levels(self, own: Amounts, outcomes: Ints) -> list[_Level]:
        bar, total = self._exact.of([self._decision.bar])[0], own.sum(axis=0)
        if self._decision.kind == "tolerance":
            ones = np.ones_like(outcomes)
            return [_Level(ones, total - bar, inclusive=True), _Level(-ones, total + bar, inclusive=False)]
        level = np.full(len(total), bar - self._exact.of(self._space.model.intercept)[0])
        return [_Level(2 * outcomes - 1, level, inclusive=self._decision.ties_above)]

    def _rounded(self, step: Fraction) -> list[tuple[Spread, Spread]]:
        """Return each unit's distribution, rounded down and rounded up."""
        if step not in self._spreads:
            self._spreads[step] = [self._unit(u, step) for u in range(len(self._space.groups))]
        return self._spreads[step]

    def _unit(self, u: int, step: Fraction) -> tuple[Spread, Spread]:
        first, last, weights = stretches(self._space, u, self._background, float(step))
        numbers = self._exact if len(weights) <= 5000 else self._space.numbers
        ends = [self._space.alone(numbers, u, values)[:, 0] for values in (first, last)]
        size = float(step) if numbers.error else step
        down = ((np.minimum(*ends) - numbers.error) // size).astype(np.int64)
        up = -((-np.maximum(*ends) - numbers.error) // size).astype(np.int64)
        if up.max() - down.min() > _MOST_BINS:
            raise Refuted("The stated step is finer than any that the solver uses.")
        return Spread.of(down, weights), Spread.of(up, weights)


def _mean_tails(held: list[Spread], free: list[Spread], firsts: list[int]) -> Floats:
    """Return `[unit, held or free, first]`: the sum's tails, averaged over the other units' coalitions.

    Shapley's weights are those of holding each other unit with a chance that is drawn uniformly. The tails are
    polynomials in that chance, which Gauss-Legendre quadrature integrates exactly.
    """
    count = len(held)
    tails = np.zeros((count, 2, len(firsts)))
    for node, weight in zip(*np.polynomial.legendre.leggauss((count + 1) // 2), strict=True):
        chance = (1 + node) / 2
        earlier, later = [_ZERO], _ZERO
        for u in range(count - 1):
            earlier.append(earlier[u].plus(held[u].or_else(free[u], chance)))
        for u in reversed(range(count)):
            if_held, if_free = later.plus(held[u]), later.plus(free[u])
            sums = earlier[u].first + np.arange(len(earlier[u].masses))
            for k, rest in enumerate((if_held, if_free)):
                tails[u, k] += [weight / 2 * earlier[u].masses @ rest.tail(first - sums) for first in firsts]
            later = if_held.or_else(if_free, chance)
    return tails
