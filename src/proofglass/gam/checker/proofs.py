"""Proofs about one row: that a set is safe to free, that no larger one is, and that no smaller one flips it."""

from collections.abc import Mapping, Sequence

import numpy as np

from proofglass.gam.checker.minimum import always_holds
from proofglass.gam.checker.numbers import Arithmetic, Margins, TooClose
from proofglass.gam.checker.sets import SetFunction, allowed_sets
from proofglass.gam.checker.space import Space
from proofglass.gam.model.decision import Side
from proofglass.gam.model.structure import Amount, Amounts, Floats, Mask

_MOST_TABLE = 20_000_000
Witness = tuple[int, Floats]
"""The number of a side, and an input that is bad for it."""


class RowProofs:
    """Each method returns whether its statement is true, or raises `TooClose`."""

    def __init__(self, space: Space, numbers: Arithmetic, point: Floats, sides: Sequence[Side]) -> None:
        self._space, self._numbers, self._point, self._sides = space, numbers, point, sides
        self._band = numbers.of([numbers.band])[0]
        self.margins: list[Margins] = []
        self._gaps: list[Amounts] = []
        for side in sides:
            points, gaps = space.worst(numbers, side)
            self.margins.append(numbers.tabulate(side, point, space.groups, points))
            self._gaps.append(gaps)

    def safe(self, free: Mask) -> bool:
        """The outcome stands for every value of the free units, in the library's own arithmetic too."""
        return not free.any() or all(self._keeps_side(s, free) for s in range(len(self._sides)))

    def none_flips(self, size: int) -> bool:
        """Every set of this size is safe. Only those that a bound does not clear are looked at."""
        for s in range(len(self._sides) if size else 0):
            for sets in allowed_sets([self._threat(s, size)], size, self._space.tick):
                if not all(self._keeps_side(s, free) for free in sets):
                    return False
        return True

    def none_safe(self, size: int, witnesses: Sequence[Witness], unless: Sequence[Mask] = ()) -> bool:
        """Every set of this size is refuted by mixing the row with a witness, or lies inside one of `unless`."""
        if witnesses:
            mixtures = [self._mixture(s, witness) for s, witness in witnesses]
        else:
            mixtures = [self._worst_mixture(s) for s in range(len(self._sides))]
        if (
            len(mixtures) > 1
            and not (witnesses or unless)
            and self._numbers.error
            and self._none_fits(mixtures, size)
        ):
            return True
        # A safe set is allowed by every mixture, and so by a sum of them. A few narrow down the sets to list.
        narrowing = mixtures[: len(self._sides)]
        if len(narrowing) > 1:
            narrowing.append(SetFunction.sum(narrowing))
        narrowing += [SetFunction(-1, self._numbers.of(~free)) for free in unless]
        for sets in allowed_sets(narrowing, size, self._space.tick):
            for mixture in mixtures:
                sets = sets[mixture.allows(sets)]
            if len(sets) and self._numbers.error:
                raise TooClose
            if len(sets):
                return False
        return True

    def _none_fits(self, mixtures: Sequence[SetFunction], size: int) -> bool:
        """Without pairs the mixtures are a knapsack, which a compiled search can show to have no room for so many."""
        from scipy.optimize import linprog

        from proofglass.gam.checker.covers import GOING_ON, fit_all

        drops, rooms = (
            -np.array([each.linear for each in mixtures]),
            np.array([each.constant for each in mixtures], float),
        )
        count, scale = drops.shape[1], np.abs(drops).max() or 1.0
        if drops.size * count > _MOST_TABLE:
            return False
        # Any weights give a sum that a safe set must keep too, and those of the linear relaxation give a good one.
        relaxed = linprog(-np.ones(count), drops / scale, rooms.clip(min=0) / scale, bounds=(0, 1))
        weights = (-relaxed.ineqlin.marginals).clip(min=0) + 1e-9 if relaxed.success else np.ones(len(rooms))
        weights /= weights.sum()
        drops, rooms = (
            np.vstack([drops, weights @ drops]).T,
            np.append(rooms, weights @ rooms + self._numbers.error),
        )
        drops, least = drops[np.argsort(drops[:, -1])], np.full((count + 1, size + 1, len(rooms)), np.inf)
        least[:, 0] = 0
        for unit in reversed(range(count)):
            least[unit, 1:] = np.minimum(least[unit + 1, 1:], least[unit + 1, :-1] + drops[unit])
        left, chosen = np.tile(rooms, (size + 1, 1)), np.zeros(size + 2, np.int64)
        while (found := fit_all(np.ascontiguousarray(drops), least, left, chosen)) == GOING_ON:
            self._space.tick()
        return not found

    def _keeps_side(self, s: int, free: Mask) -> bool:
        start, singles, joint = self.margins[s]
        place = {u: k for k, u in enumerate(np.flatnonzero(free).tolist())}
        of_free_units = Margins(
            start - self._gaps[s][free].sum() - self._band,
            [singles[u] for u in place],
            {(place[g], place[h]): table for (g, h), table in joint.items() if free[g] and free[h]},
        )
        return always_holds(self._numbers, self._sides[s], of_free_units, self._space.tick)

    def _threat(self, s: int, size: int) -> SetFunction:
        """Bound from above how far a set of this size can push the margin below zero."""
        start, singles, joint = self.margins[s]
        least, harm = np.array([table.min() for table in singles]), {}
        if size > 1:
            # What a choice adds beyond its unit's least is shared among the unit's partners in the set.
            excess = [(table - table.min()) / (size - 1) for table in singles]
            for (g, h), table in joint.items():
                harm[g, h] = -(table + excess[g][:, None] + excess[h]).min()
        zero_is_safe = not (self._numbers.error or self._sides[s].strict)
        return SetFunction.of(
            self._numbers.error + self._band - start, self._gaps[s] - least, harm, strict=zero_is_safe
        )

    def _mixture(self, s: int, witness: Floats) -> SetFunction:
        """Return the margin, rounded up, when a set takes the witness's values and the rest keep the row's."""
        groups = self._space.groups
        choices = [witness[list(group), None] for group in groups]
        _, singles, joint = self._numbers.tabulate(self._sides[s], self._point, groups, choices)
        together = {edge: table[1, 1] for edge, table in joint.items()}
        return self._from_the_margin(s, [table[1] for table in singles], together)

    def _worst_mixture(self, s: int) -> SetFunction:
        """Without pairs each unit's worst value is known, and is the only witness that a side needs."""
        if self.margins[s].joint:
            raise ValueError("a row of a model with pairs has no witness")
        return self._from_the_margin(s, [table.min() for table in self.margins[s].singles], {})

    def _from_the_margin(
        self, s: int, alone: list[Amount], together: Mapping[tuple[int, int], Amount]
    ) -> SetFunction:
        error = self._numbers.error
        strict = self._sides[s].strict and not error
        return SetFunction.of(
            self.margins[s].start + error + self._band, np.array(alone), together, strict=strict
        )
