"""Bounds on a network's derivative over cells of its input space, by interval arithmetic.

Every sum is widened by more than float64 can lose in it, so the bounds hold in real arithmetic.
"""

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from proofglass.repair.gradients.model.constraints import Floats
from proofglass.repair.gradients.model.stages import Stage, Staged

_SPLIT_UNITS = 3


class Enclosure:
    def __init__(self, network: Staged) -> None:
        self._stages = network.stages
        # More than the checker allows, so that it can confirm whatever is settled here.
        self._rounding = 1e-12 + 4 * network.rounding

    def bounds(self, low: Floats, high: Floats, directions: Floats, output: int) -> tuple[Floats, Floats]:
        """Return the least and greatest derivative, by cell and direction, on either side of any kink."""
        slopes = self._slopes((low + high) / 2, (high - low) / 2)
        return self._derivatives(slopes, directions, output)

    def settles(self, low: Floats, high: Floats, system: Sequence[Floats], output: int) -> NDArray[np.bool_]:
        """Say for each cell whether the bounds of the system hold throughout it."""
        directions, floor, ceiling = system

        def inside(slopes: list[tuple[Floats, Floats]]) -> NDArray[np.bool_]:
            least, greatest = self._derivatives(slopes, directions, output)
            return np.asarray(((least >= floor) & (greatest <= ceiling)).all(axis=1))

        slopes = self._slopes((low + high) / 2, (high - low) / 2)
        settled = inside(slopes)
        # No bisection separates kinks that cross, so a few units are tried at each of their extreme slopes.
        # The derivative is linear in each slope, which makes those the only cases.
        least, greatest = (np.hstack([stage[end] for stage in slopes]) for end in (0, 1))
        rank = np.cumsum(least < greatest, axis=1)
        hopeful = np.flatnonzero(~settled & (rank[:, -1] <= 2 * _SPLIT_UNITS))
        edges = np.cumsum([stage[0].shape[1] for stage in slopes])[:-1]
        for case in itertools.product([False, True], repeat=_SPLIT_UNITS):
            order, ends = rank[hopeful], (least[hopeful], greatest[hopeful])
            chosen = np.where(np.array(case)[order.clip(1, _SPLIT_UNITS) - 1], *ends)
            fixed = (np.hsplit(np.where(order <= _SPLIT_UNITS, chosen, end), edges) for end in ends)
            hopeful = hopeful[inside(list(zip(*fixed, strict=True)))]
        settled[hopeful] = True
        return settled

    def _slopes(self, centre: Floats, radius: Floats) -> list[tuple[Floats, Floats]]:
        """Each unit is a centre + linear terms in the input + an error, which keeps cancellation."""
        linear = (radius[:, :, None] * np.eye(centre.shape[1]))[:, radius.any(axis=0)]
        values, found = [(centre, linear, self._rounding * (np.abs(centre) + radius))], []
        for stage in self._stages:
            middle = np.zeros((len(centre), 1)) + stage.bias
            terms, error = np.zeros((*linear.shape[:2], len(stage.bias))), self._rounding * stage.bias_size
            for source, weight in stage.weights.items():
                its_middle, its_terms, its_error = values[source]
                middle, terms = middle + its_middle @ weight, terms + its_terms @ weight
                size = np.abs(its_middle) + np.abs(its_terms).sum(axis=1) + its_error
                error = error + its_error @ np.abs(weight) + self._rounding * size @ stage.sizes[source]
            reach = np.abs(terms).sum(axis=1) + error
            least, greatest = self._slope_range(stage, middle - reach, middle + reach)
            slope, doubt = (least + greatest) / 2, (greatest - least) / 2
            values.append(
                (stage.activate(middle), terms * slope[:, None], np.abs(slope) * error + doubt * reach)
            )
            found.append((least, greatest))
        return found

    def _derivatives(
        self, slopes: list[tuple[Floats, Floats]], directions: Floats, output: int
    ) -> tuple[Floats, Floats]:
        """The derivative with middle slopes, plus each unit's doubt times its effect on the output."""
        count = len(slopes[0][0])
        middle = np.repeat(directions[:, None], count, axis=1)
        tangents, doubts = [(middle, np.zeros_like(middle), np.abs(middle))], []
        for stage, (least, greatest) in zip(self._stages, slopes, strict=True):
            middle, spread, size = np.zeros((3, len(directions), count, len(stage.bias)))
            for source, weight in stage.weights.items():
                middle += tangents[source][0] @ weight
                spread += tangents[source][1] @ np.abs(weight)
                size += tangents[source][2] @ stage.sizes[source]
            slope, doubt = (least + greatest) / 2, (greatest - least) / 2
            doubts.append(doubt * (np.abs(middle) + spread))
            tangents.append(
                (slope * middle, np.abs(slope) * spread + doubts[-1], (np.abs(slope) + doubt) * size)
            )
        effects = [np.zeros(part[0].shape[1:]) for part in tangents]
        effects[-1][:, output] = 1
        reach = self._rounding * len(self._stages) * tangents[-1][2][:, :, output]
        for number in reversed(range(len(self._stages))):
            reach += (np.abs(effects[number + 1]) * doubts[number]).sum(axis=2)
            for source, weight in self._stages[number].weights.items():
                effects[source] += (effects[number + 1] * sum(slopes[number]) / 2) @ weight.T
        middle = tangents[-1][0][:, :, output]
        return (middle - reach).T, (middle + reach).T

    def _slope_range(self, stage: Stage, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        if isinstance(stage.activation, str):
            # The slopes of tanh and sigmoid are greatest nearest to zero, and least furthest from it.
            height, rate = (4, 2) if stage.activation == "tanh" else (1, 1)
            far, near = np.maximum(-low, high), np.clip(0, low, high)
            least, greatest = (height * expit(rate * x) * expit(-rate * x) for x in (far, near))
            return least * (1 - self._rounding), greatest * (1 + self._rounding) + 1e-299
        least, greatest = np.full_like(low, np.inf), np.full_like(low, -np.inf)
        for slope, start, end in stage.activation.spans():
            meets = (high >= start) & (low <= end)
            least = np.where(meets, np.minimum(least, slope), least)
            greatest = np.where(meets, np.maximum(greatest, slope), greatest)
        return least, greatest
