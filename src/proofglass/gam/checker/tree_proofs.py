"""Statements about the rows of a model of trees, each held against its certificate."""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction

import numpy as np

from proofglass.gam.checker import walks
from proofglass.gam.checker.changes import Actions
from proofglass.gam.checker.covers import GOING_ON, hit_all
from proofglass.gam.checker.numbers import bins, tree_bins
from proofglass.gam.checker.proofs import Witness
from proofglass.gam.checker.space import Space
from proofglass.gam.checker.trees import Goal, Inputs, Limits, Trees, Variable, trees_of
from proofglass.gam.model.decision import Side
from proofglass.gam.model.structure import Floats, Ints, Mask, differs


class TreeView:
    """The bins that each feature's domain meets, and the bars that a decision sets for the trees' sum."""

    def __init__(self, space: Space) -> None:
        self.space, self.model = space, space.model
        assert self.model.trees is not None
        self.term, self.trees = self.model.trees, trees_of(self.model.trees)
        self._cuts = dict(zip(self.term.features, self.term.cuts, strict=True))
        self.domains = [self.bins(i, values) for i, (values,) in enumerate(space.points)]
        self.offset = next(
            (i for i, f in enumerate(self.model.features) if f.offset and i not in self._cuts), None
        )

    def bins(self, i: int, values: Floats) -> Ints:
        return bins(self._cuts[i], values) if i in self._cuts else np.zeros(len(values), dtype=np.int64)

    def offsets(self, value: float | None = None) -> list[Fraction]:
        """Return what the offset adds at a value, or else at the ends of its domain."""
        if self.offset is None:
            return [Fraction(0)]
        ends = self.space.points[self.offset][0] if value is None else np.array([value])
        return self.space.alone(self.space.numbers.exact, self.offset, np.sort(ends)[None, [0, -1]])[
            :, 0
        ].tolist()

    def bar(self, side: Side, offset: Fraction, own: Fraction = Fraction(0)) -> int:
        """Return the sum of trees from which a side holds beyond the library's rounding. `own` is the row's score."""
        rest = sum(
            weight * Fraction(start) for weight, start in zip(side.weights, self.model.intercept, strict=True)
        )
        rest += side.weights[0] * (offset - own * side.relative)
        band = Fraction(self.space.numbers.band)
        level = (Fraction(side.bar) + band - rest) / Fraction(self.term.step)
        return math.floor(level) + 1 if band or side.strict else math.ceil(level)

    def free(self, i: int, own: Ints) -> Variable:
        """Return a feature that may take any value of its domain for a cost of 1, after its own."""
        return Variable({i: np.append(own, self.domains[i])}, np.append(0.0, np.ones(len(self.domains[i]))))

    def row(self, point: Floats) -> "TreeRow":
        return TreeRow(self, point)

    def proofs(
        self, point: Floats, sides: Sequence[Side], proofs: Mapping[bytes, list[int]], flips: list[int]
    ) -> "TreeRowProofs":
        return TreeRowProofs(self, point, sides, proofs, flips)


class TreeRow:
    """Statements about one row. Each method returns whether its statement is shown."""

    def __init__(self, view: TreeView, point: Floats) -> None:
        self._view, self._point, self._space = view, point, view.space
        self._own = tree_bins(view.term, point[:, None], len(point))
        self._offset = view.offsets(None if view.offset is None else point[view.offset])[0]

    def keeps(self, sides: Sequence[Side], free: Mask, proof: Sequence[int], cap: int | None = None) -> bool:
        """The sides hold for every value of the free units, or of up to `cap` of them."""
        if cap == 0 or (not free.any() and not proof):
            return not proof
        view, trees = self._view, self._view.trees
        variables = [view.free(i, own) if free[i] else held(i, own) for i, own in enumerate(self._own)]
        if view.offset is not None:
            moves = [round((end - self._offset) / Fraction(view.term.step)) for end in view.offsets()]
            trees = _with_offset(trees, view.offset, moves)
            if free[view.offset]:
                variables[view.offset] = Variable({view.offset: np.arange(3)}, np.array([0.0, 1, 1]))
        goals = [[Goal(side.weights, self._bar(side) + (view.offset is not None))] for side in sides]
        return Inputs(trees, variables, proof, Limits(cap=cap)).none_meets(goals, self._space.tick)

    def has_no_change(
        self,
        goals: Sequence[Sequence[Side]],
        groups: Sequence[Actions],
        budget: float,
        cap: int,
        barred: Sequence[set[int]],
        proof: Sequence[int],
    ) -> bool:
        """No change within the limits takes the row to any of the goals, or into the rounding band around one."""
        view, variables = self._view, []
        for features, values, costs in groups:
            own = {
                i: np.append(self._own[i], view.bins(i, row)) for i, row in zip(features, values, strict=True)
            }
            variables.append(Variable(own, np.append(0.0, costs)))
        moving = {i for group in groups for i in group.features}
        variables += [held(i, own) for i, own in enumerate(self._own) if i not in moving]
        limits = Limits(budget, cap, barred)
        opposites = [[side.opposite() for side in goal] for goal in goals]
        problems = [[Goal(side.weights, self._bar(side)) for side in sides] for sides in opposites]
        return view.offset not in moving and Inputs(view.trees, variables, proof, limits).none_meets(
            problems, self._space.tick
        )

    def _bar(self, side: Side) -> int:
        own = self._space.numbers.exact.total(self._point[:, None])[0, 0] if side.relative else Fraction(0)
        return self._view.bar(side, self._offset, own)


class TreeRowProofs:
    """Has the interface of `RowProofs`, and takes each proof from the certificate."""

    def __init__(
        self,
        view: TreeView,
        point: Floats,
        sides: Sequence[Side],
        proofs: Mapping[bytes, list[int]],
        flips: list[int],
    ) -> None:
        """`proofs` are by the bytes of their free set, and `flips` shows that few changes flip nothing."""
        self._row, self._space, self._point, self._sides = TreeRow(view, point), view.space, point, sides
        self._proofs, self._flips = proofs, flips

    def safe(self, free: Mask) -> bool:
        return self._row.keeps(self._sides, free, self._proofs[free.tobytes()])

    def none_flips(self, size: int) -> bool:
        return self._row.keeps(self._sides, np.ones(len(self._point), dtype=bool), self._flips, size)

    def none_safe(self, size: int, witnesses: Sequence[Witness], unless: Sequence[Mask] = ()) -> bool:
        count, numbers = len(self._point), self._space.numbers
        inputs, own = np.array([bad for _, bad in witnesses]).reshape(-1, count).T, self._point[:, None]
        for s, side in enumerate(self._sides):
            theirs = inputs[:, [k for k, (number, _) in enumerate(witnesses) if number == s]]
            if numbers.meets([side], theirs, own).any() or not numbers.is_clear([side], theirs, own).all():
                return False
        if not {number for number, _ in witnesses} <= set(range(len(self._sides))):
            return False
        changed, known = differs(inputs, own).T, ~np.array(unless, dtype=bool).reshape(-1, count)
        # Units that many witnesses change are tried first, and small witnesses are counted first.
        order = np.argsort(-changed.sum(axis=0), kind="stable")
        changed, known = changed[np.argsort(changed.sum(axis=1))][:, order].copy(), known[:, order].copy()
        state, trail = np.zeros(count, np.int8), np.zeros(count + 1, np.int64)
        while (found := hit_all(changed, known, count - size, state, trail)) == GOING_ON:
            self._space.tick()
        return not found


def held(i: int, own: Ints) -> Variable:
    return Variable({i: own}, np.zeros(1))


def _with_offset(trees: Trees, feature: int, moves: Sequence[int]) -> Trees:
    """Add a test for each end of an offset, whose bins are the row's own value and the two ends, and a tree of them."""
    count = len(trees.reads)
    trees = trees._replace(
        reads=np.append(trees.reads, [feature, feature]),
        starts=np.append(trees.starts, trees.starts[-1] + np.array([2, 3])),
        edges=np.append(trees.edges, [1, 2, 2]),
    )
    nodes, roots = walks.link(np.array([count, count + 1, -1, -1, -1]))
    return trees.beside(nodes, roots, np.array([[0], moves[1:], moves[:1]]))
