"""One side of the decision as a pairwise energy, and how it looks from one row.

Each unit has a cell for each bin of its pair terms. Within a cell only the unit's own terms vary, so the cell
keeps the point where they are worst. Without pairs that leaves one cell per unit.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from proofglass.core.errors import InputError
from proofglass.gam.model.decision import Side
from proofglass.gam.model.structure import UNSEEN, Amount, Amounts, Floats, Ints, Mask, bin_of
from proofglass.gam.solve.energy import find_loss
from proofglass.gam.solve.scores import HUGE, ScaledScores
from proofglass.gam.solve.subsets import Quadratic

if TYPE_CHECKING:
    from proofglass.gam.solve.pairs import Pairwise

MOST_CELLS = 8000


class CellGrid:
    """The cells of all units, numbered in one run."""

    def __init__(self, scores: ScaledScores) -> None:
        self.scores = scores
        model, units = scores.model, scores.units
        unit_of = {unit.features[0]: u for u, unit in enumerate(units)}
        self.cuts: dict[int, Floats] = {}
        for pair in model.pairs:
            for feature, cuts in zip(pair.features, pair.cuts, strict=True):
                self.cuts[unit_of[feature]] = np.union1d(self.cuts.get(unit_of[feature], []), cuts)
        self.pairs = [(unit_of[pair.features[0]], unit_of[pair.features[1]], pair) for pair in model.pairs]
        self.edges = sorted({(min(i, j), max(i, j)) for i, j, _ in self.pairs})
        sizes = np.array([len(self.cuts[u]) + 3 if u in self.cuts else 1 for u in range(len(units))])
        if sizes.sum() > MOST_CELLS:
            problem = f"its pair terms have {sizes.sum():,} bins, and the limit is {MOST_CELLS:,}"
            raise InputError("the model", "", problem, "Fit it with fewer interactions")
        self.starts = np.cumsum(sizes) - sizes
        self.blocks = [slice(start, start + size) for start, size in zip(self.starts, sizes, strict=True)]
        self.owner = np.repeat(np.arange(len(units)), sizes)
        self.padded = self.starts[:, None] + np.minimum(np.arange(sizes.max()), sizes[:, None] - 1)
        self.alone = [scores.alone(unit) for unit in units]
        """What each unit's own terms give at its points."""
        self._landscapes: dict[tuple[int, ...], Landscape] = {}

    def cells_of(self, unit: int, values: Floats) -> Ints:
        bins = bin_of(self.cuts[unit], values) if unit in self.cuts else np.zeros(len(values), dtype=np.intp)
        return self.starts[unit] + bins

    def landscape(self, side: Side) -> "Landscape":
        if side.weights not in self._landscapes:
            self._landscapes[side.weights] = Landscape(self, side)
        return self._landscapes[side.weights]

    def pairwise(self, side: Side) -> "Pairwise":
        """Return a side of a model with pairs as the compiled search takes it."""
        from proofglass.gam.solve.pairs import Pairwise

        land, (sure, possible) = self.landscape(side), self.scores.bar(side).rooms(0)
        assert land.double is not None
        starts = np.append(self.starts, len(self.owner))
        return Pairwise(land.single, land.double, starts, np.array(self.edges), -int(sure), -int(possible))


class Landscape:
    """For one weighting of the outputs: each cell's worst point and its score, and the pair scores."""

    def __init__(self, grid: CellGrid, side: Side) -> None:
        scores, count = grid.scores, len(grid.owner)
        self.single, self.point = scores.zeros(count) + HUGE, np.full(count, -1)
        for u, unit in enumerate(scores.units):
            values = side.weigh(grid.alone[u])
            order = np.argsort(values, kind="stable")
            cells, first = np.unique(grid.cells_of(u, unit.points[0])[order], return_index=True)
            self.single[cells], self.point[cells] = values[order[first]], order[first]
        self.gaps = scores.gaps(side)
        self.double = scores.zeros(count, count) if grid.pairs else None
        for i, j, pair in grid.pairs if self.double is not None else ():
            a, b = (np.concatenate([[np.nan, -np.inf], grid.cuts[u], [UNSEEN]]) for u in (i, j))
            table = side.weigh(
                scores.term(pair, dict(zip(pair.features, (a[:, None], b[None]), strict=True)))
            )
            assert self.double is not None
            self.double[grid.blocks[i], grid.blocks[j]] += table
            self.double[grid.blocks[j], grid.blocks[i]] += table.T


class RowView:
    """A landscape from one row. A `choice` is a cell for each unit, and counts only for the free ones."""

    def __init__(self, grid: CellGrid, side: Side, own: Ints, mains: Amounts, margin: Amount) -> None:
        self.grid, self.side, self.own, self.mains, self.margin = grid, side, own, mains, margin
        self.land = land = grid.landscape(side)
        self.bar = grid.scores.bar(side)
        # The row's own value is always a choice, even where it lies outside the domain.
        self.stays = land.single[own] >= mains
        self._single = land.single - mains[grid.owner]
        self._single[own[self.stays]] = 0
        self.change = self._single
        """What moving one unit alone to each cell adds to the margin."""
        if land.double is not None:
            field = land.double[own].sum(axis=0)
            self.change = self._single + field - field[own][grid.owner]

    def points(self, choice: Ints) -> Ints:
        """Return the index of each unit's point, or -1 for the row's own value."""
        return np.where((choice == self.own) & self.stays, -1, self.land.point[choice])

    def costs(self, choice: Ints) -> Amounts:
        """Return a score for each cell, with the other units at `choice`, up to a constant per unit."""
        double = self.land.double
        return self._single if double is None else self._single + double[choice].sum(axis=0)

    def descend(self, choice: Ints, free: Mask) -> Ints:
        """Return a local minimum over the free units, with the others at the row's own cells."""
        choice, owner, double = np.where(free, choice, self.own), self.grid.owner, self.land.double
        if double is None:
            return choice
        costs, movable = self.costs(choice), free[owner]
        while True:
            steps = (costs - costs[choice][owner]) * movable
            cell = steps.argmin()
            if steps[cell] >= 0:
                return choice
            costs = costs + double[cell] - double[choice[owner[cell]]]
            choice[owner[cell]] = cell

    def extend(self, choice: Ints, free: Mask) -> Ints:
        """Give the held units their worst cells too, so that the choice also refutes neighbouring sets."""
        padded = self.grid.padded
        worst = padded[np.arange(len(padded)), self.costs(choice)[padded].argmin(axis=1)]
        return np.where(free, choice, worst)

    def hybrid(self, choice: Ints) -> Quadratic:
        """Return the margin as a function of which units take their cell of `choice`.

        It is raised by the slack, so that a set which it rules out is surely lost.
        """
        double = self._interactions(choice) if self.land.double is not None else None
        strict = self.bar.strict and not self.bar.slack
        return Quadratic(self.margin + self.bar.slack, self.change[choice], double, strict)

    def loses(self, choice: Ints, free: Mask) -> bool:
        hybrid = self.hybrid(choice)
        return not hybrid.allows(hybrid.values(free[None]))[0]

    def threat(self, size: int) -> Quadratic:
        """Return a function that allows every set of this size that could lose the side."""
        grid = self.grid
        least = np.minimum.reduceat(self.change, grid.starts)
        double = None
        if self.land.double is not None and size > 1:
            # Each unit's excess over its best cell is shared among the pairs that it is in.
            excess = (self.change - least[grid.owner]) // (size - 1)
            double = grid.scores.zeros(len(least), len(least))
            for i, j in grid.edges:
                table = self._between(i, j, grid.blocks[i], grid.blocks[j])
                table = table + excess[grid.blocks[i], None] + excess[grid.blocks[j]]
                double[i, j] = double[j, i] = -table.min()
        strict = not (self.bar.strict or self.bar.slack or self.land.gaps.any())
        return Quadratic(self.bar.slack - self.margin, self.land.gaps - least, double, strict)

    def search(self, free: Mask, deadline: float) -> Ints | None:
        """Return a choice for the free units that loses the side, or None if there is none."""
        units = np.flatnonzero(free).tolist()
        blocks = self.grid.blocks
        cells = {u: blocks[u].start + np.flatnonzero(self._single[blocks[u]] < HUGE // 2) for u in units}
        position = {u: k for k, u in enumerate(units)}
        edges = {
            (position[i], position[j]): self._between(i, j, cells[i], cells[j])
            for i, j in self.grid.edges
            if i in position and j in position
        }
        bar = replace(self.bar, gap=int(self.land.gaps[free].sum()))
        found = find_loss(self.margin, [self.change[cells[u]] for u in units], edges, bar, deadline)
        if found is None:
            return None
        choice = self.own.copy()
        choice[units] = [cells[u][k] for u, k in zip(units, found, strict=True)]
        return choice

    def _interactions(self, choice: Ints) -> Amounts:
        assert self.land.double is not None
        double, own = self.land.double, self.own
        mixed = double[choice[:, None], own]
        return double[choice[:, None], choice] - mixed - mixed.T + double[own[:, None], own]

    def _between(self, i: int, j: int, first: Ints | slice, second: Ints | slice) -> Amounts:
        """Return what moving two units together adds, beyond moving each alone."""
        assert self.land.double is not None
        rows, own_row = self.land.double[first], self.land.double[self.own[i]]
        return rows[:, second] - rows[:, self.own[j], None] - own_row[second] + own_row[self.own[j]]
