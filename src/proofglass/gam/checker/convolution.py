"""The checker's own brackets on shares: distributions are added one unit at a time."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
from scipy import signal

from proofglass.core.verification import Refuted
from proofglass.gam.checker.measure import stretches
from proofglass.gam.checker.space import Space
from proofglass.gam.decision import Decision
from proofglass.gam.model import Array, Floats

Spread = tuple[int, Floats]
"""The first multiple of the step, and the mass at each one from there."""

_ERROR = 1e-10
"""Above the rounding of these convolutions and sums."""
_MOST_BINS = 1 << 27


class Convolution:
    def __init__(self, space: Space, decision: Decision, background: Floats | None) -> None:
        if space.model.pairs or space.model.outputs > 1:
            raise Refuted("This model's completions cannot be counted by convolution.")
        self._space, self._decision, self._background = space, decision, background
        self._exact = replace(space.numbers, error=0)
        self._spreads: dict[Fraction, list[tuple[Spread, Spread]]] = {}

    def share(self, columns: Floats, outcomes: Array, held: Array, size: float) -> Floats:
        if held.all():
            return np.ones((len(outcomes), 2))
        step, own = self._exact.of([size])[0], self._own(columns)
        tails = []
        for spreads in zip(
            *(pair for pair, fixed in zip(self._rounded(step), held, strict=True) if not fixed), strict=True
        ):
            total: Spread = (0, np.ones(1))
            for spread in spreads:
                total = _added(total, spread)
            tails.append(total)
        low, high = np.zeros(len(outcomes)), np.zeros(len(outcomes))
        for sign, level, inclusive in self._levels(own, outcomes):
            first = _first_above((level - own[held].sum(axis=0)) / step, inclusive)
            least, most = (_from(total, first) for total in tails)
            low, high = (
                low + np.minimum(sign * least, sign * most),
                high + np.maximum(sign * least, sign * most),
            )
        constant = (outcomes == 0) * (self._decision.kind == "threshold")
        return np.clip(np.column_stack([constant + low - _ERROR, constant + high + _ERROR]), 0, 1)

    def shap(self, point: Floats, outcome: int, size: float) -> Floats:
        """Integrate over the chance of being held, with one pass forward for sums and one back for tails."""
        step, own = self._exact.of([size])[0], self._own(point[:, None])
        count, levels = len(own), self._levels(own, np.array([outcome]))
        firsts = [int(_first_above(level / step, inclusive)[0]) for _, level, inclusive in levels]
        tails = np.zeros((2, count, 2, len(levels)))
        for up in (0, 1):
            free = [pair[up] for pair in self._rounded(step)]
            held = [(int(-(-value // step) if up else value // step), np.ones(1)) for value in own[:, 0]]
            for node, weight in zip(*np.polynomial.legendre.leggauss((count + 1) // 2), strict=True):
                mixed = [_mixed(a, b, (1 + node) / 2) for a, b in zip(held, free, strict=True)]
                before, after = [(0, np.ones(1))], (0, np.ones(1))
                for spread in mixed[:-1]:
                    before.append(_added(before[-1], spread))
                for u in reversed(range(count)):
                    with_, without = (_added(after, spread) for spread in (held[u], free[u]))
                    sums = before[u][0] + np.arange(len(before[u][1]))
                    tails[up, u] += [
                        [weight / 2 * before[u][1] @ _from(rest, first - sums) for first in firsts]
                        for rest in (with_, without)
                    ]
                    after = _mixed(with_, without, (1 + node) / 2)
        signed = tails * np.array([np.ravel(sign)[0] for sign, _, _ in levels])
        least, most = signed.min(axis=0).sum(axis=2), signed.max(axis=0).sum(axis=2)
        return np.column_stack([least[:, 0] - most[:, 1] - _ERROR, most[:, 0] - least[:, 1] + _ERROR])

    def _own(self, columns: Floats) -> Array:
        return np.array(
            [self._exact.add(terms, columns, columns.shape[1])[:, 0] for terms in self._space.mains]
        )

    def _levels(self, own: Array, outcomes: Array) -> list[tuple[Array | int, Array, bool]]:
        """Return the share, up to a constant, as signed chances that the units' sum passes a level."""
        bar, total = self._exact.of([self._decision.bar])[0], own.sum(axis=0)
        if self._decision.kind == "tolerance":
            return [(1, total - bar, True), (-1, total + bar, False)]
        level = 0 * total + bar - self._exact.of(self._space.model.intercept)[0]
        return [(2 * outcomes - 1, level, self._decision.ties_above)]

    def _rounded(self, step: Fraction) -> list[tuple[Spread, Spread]]:
        if step not in self._spreads:
            self._spreads[step] = [self._unit(u, step) for u in range(len(self._space.groups))]
        return self._spreads[step]

    def _unit(self, u: int, step: Fraction) -> tuple[Spread, Spread]:
        space = self._space
        *values, weights = stretches(space, u, self._background, float(step))
        numbers = self._exact if len(weights) <= 5000 else space.numbers
        ends = [
            numbers.add(space.mains[u], dict(zip(space.groups[u], v, strict=True)), len(weights))[:, 0]
            for v in values
        ]
        size: Array = float(step) if numbers.error else step
        down = ((np.minimum(*ends) - numbers.error) // size).astype(np.int64)
        up = -((-np.maximum(*ends) - numbers.error) // size).astype(np.int64)
        if up.max() - down.min() > _MOST_BINS:
            raise Refuted("The stated step is finer than any that the solver uses.")
        return (down.min(), np.bincount(down - down.min(), weights)), (
            up.min(),
            np.bincount(up - up.min(), weights),
        )


def _added(total: Spread, unit: Spread) -> Spread:
    (places,) = unit[1].nonzero()
    if len(places) > 64:
        return total[0] + unit[0], signal.oaconvolve(total[1], unit[1])
    masses = np.zeros(len(total[1]) + len(unit[1]) - 1)
    for place in places:
        masses[place : place + len(total[1])] += unit[1][place] * total[1]
    return total[0] + unit[0], masses


def _mixed(first: Spread, second: Spread, chance: float) -> Spread:
    start = min(first[0], second[0])
    masses = np.zeros(max(offset + len(part) for offset, part in (first, second)) - start)
    for (offset, part), weight in ((first, chance), (second, 1 - chance)):
        masses[offset - start : offset - start + len(part)] += weight * part
    return start, masses


def _first_above(levels: Array, inclusive: bool) -> Array:
    return (-(-levels // 1) if inclusive else levels // 1 + 1).astype(np.int64)


def _from(total: Spread, first: Array) -> Floats:
    """Return the mass at each multiple `first` and above."""
    below = np.append(0, total[1].cumsum())
    return below[-1] - below[(first - total[0]).clip(0, len(total[1]))]
