"""A model of trees as the search sees it: its variables, the choices that the domain allows, and its goals."""

import math
import threading
import time
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from proofglass.core.errors import InputError
from proofglass.gam.model.decision import Side
from proofglass.gam.model.structure import Floats, Ints, bin_of
from proofglass.gam.solve.scores import ScaledScores
from proofglass.gam.solve.trees.arrays import Forest, Work, forest_of, free_case, with_tests, work_for
from proofglass.gam.solve.trees.hitting import Pool, pool_for
from proofglass.gam.solve.trees.search import find_input

_FAR = 1 << 61
_OFFSET_ROUNDING = 3


class TreeSpace:
    """Each feature is a variable, whose choices are its bins.

    An offset has three: the row's own value, and the two ends of its domain. One more tree gives what they add.
    """

    def __init__(self, scores: ScaledScores) -> None:
        self.scores, self.model = scores, scores.model
        assert self.model.trees is not None
        self.term = self.model.trees
        self._cuts = dict(zip(self.term.features, self.term.cuts, strict=True))
        self.offset = next(
            (i for i, f in enumerate(self.model.features) if f.offset and i not in self._cuts), None
        )
        self.plain = forest_of(self.term, [len(self._cuts.get(i, ())) + 3 for i in range(len(scores.units))])
        """The trees alone."""
        self.firsts = self.plain.firsts[:-1]
        self.points = np.full(self.plain.firsts[-1], -1)
        """For each choice, the place of a value of it among its unit's points, or -1 if the domain has none."""
        self.values = np.full(len(self.points), np.nan)
        for i in self._cuts:
            self._allow(i, self.choices(i, scores.units[i].points[0]), np.arange(scores.units[i].size))
        self._with_offset = self.plain
        if self.offset is not None:
            values = scores.units[self.offset].points[0]
            self._allow(self.offset, self.firsts[self.offset] + np.array([1, 2]), np.argsort(values)[[0, -1]])
            self._with_offset = _offset_tree(self.plain, self.offset)
        self._local = threading.local()
        self._known_goals: dict[tuple[Side, ...], Ints] = {}

    def _allow(self, i: int, choices: Ints, places: Ints) -> None:
        self.points[choices], self.values[choices] = places, self.scores.units[i].points[0, places]

    def __reduce__(self) -> tuple[type, tuple[ScaledScores]]:
        return TreeSpace, (self.scores,)

    def choices(self, i: int, values: Floats) -> Ints:
        return self.firsts[i] + (
            bin_of(self._cuts[i], values) if i in self._cuts else np.zeros(len(values), int)
        )

    def own(self, columns: Floats) -> Ints:
        """Return `[row, variable]`: each row's own choices."""
        return np.column_stack([self.choices(i, values) for i, values in enumerate(columns)])

    def offset_at(self, point: Floats) -> Fraction:
        if self.offset is None:
            return Fraction(0)
        return self.model.terms_of[self.offset][0].evaluate(point[:, None], self.model.exact)[0, 0]

    def offset_ends(self) -> list[Fraction]:
        """Return what the offset adds at the low and at the high end of its domain."""
        if self.offset is None:
            return [Fraction(0)] * 2
        ends = self.values[self.firsts[self.offset] + np.array([1, 2])]
        return [self.offset_at(np.full(len(self.firsts), end)) for end in ends]

    def forest(self, point: Floats) -> Forest:
        """Return the trees for one row, with what its offset can add."""
        if self.offset is None:
            return self.plain
        leaves, own = self._with_offset.leaves.copy(), self.offset_at(point)
        moves = [round((end - own) / Fraction(self.term.step)) for end in self.offset_ends()]
        if max(map(abs, moves)) > _FAR >> 6:
            problem = "its range is over a hundred times all that the trees add"
            raise InputError("the model", self.model.names[self.offset], problem, "Narrow it with --domain")
        leaves[-1, 0], leaves[-2, 0] = moves
        return self._with_offset._replace(leaves=leaves)

    def goals(self, sides: Sequence[Side], offset: Fraction, own: Ints | None = None) -> Ints:
        """Return the goal of losing each side. `own` is what the trees add to the row."""
        if self.offset is not None or sides[0].relative:
            return self._goals(sides, offset, own)
        if (key := tuple(sides)) not in self._known_goals:
            self._known_goals[key] = self._goals(sides, offset, own)
        return self._known_goals[key]

    def _goals(self, sides: Sequence[Side], offset: Fraction, own: Ints | None) -> Ints:
        step, rounding = Fraction(self.term.step), Fraction(self.model.rounding)
        found = np.empty((len(sides), 4), np.int64)
        for k, side in enumerate(sides):
            weights = (*side.weights, -side.weights[0]) if self.model.outputs == 1 else side.weights
            plus, minus = weights.index(1), weights.index(-1)
            if side.relative:
                assert own is not None
                start: Fraction = -int(own[0]) * step * weights[0]
            else:
                intercept = [Fraction(value) for value in (*self.model.intercept.tolist(), 0)]
                start = intercept[plus] - intercept[minus] + offset * weights[0]
            tie, doubt = (Fraction(side.bar) - start) / step, rounding / step
            doubt += 0 if self.offset is None else _OFFSET_ROUNDING
            kept = math.floor(tie + doubt) + 1 if doubt or side.strict else math.ceil(tie)
            lost = math.ceil(tie - doubt) if doubt else kept
            found[k] = plus, minus, min(max(kept, -_FAR), _FAR), min(max(lost, -_FAR), _FAR)
        return found

    def load_search(self) -> None:
        """Have Numba compile or load `find_input` before any clock starts."""
        if not find_input.signatures:
            case, work = free_case(self.plain, self.firsts, self.points >= 0), self.room()[0]
            start_clock(work, 0)
            find_input(self.plain, case, work, np.zeros((1, 4), np.int64), (np.inf, 0, False), 0, 0)

    def room(self) -> tuple[Work, Pool]:
        """Return this thread's room for the searches of one row, which have one goal each."""
        if not hasattr(self._local, "room"):
            self._local.room = work_for(self._with_offset, 1), pool_for(len(self.firsts))
        return self._local.room


def start_clock(work: Work, seconds: float) -> None:
    work.state["deadline"], work.state["next_look"] = time.monotonic() + seconds, 0


def _offset_tree(forest: Forest, variable: int) -> Forest:
    """Add a test for each end of the offset, and a tree whose leaves are its own value, the high and the low end."""
    low, leaf = len(forest.variables), len(forest.leaves)
    forest = with_tests(forest, variable, [np.arange(3) == end for end in (1, 2)])
    return forest._replace(
        roots=np.append(forest.roots, len(forest.nodes) + 5),
        nodes=np.append(forest.nodes, [low, low + 1, -1, -1, -1]),
        onward=np.append(
            forest.onward, [len(forest.nodes) + 4, len(forest.nodes) + 3, leaf, leaf + 1, leaf + 2]
        ),
        leaves=np.pad(forest.leaves, ((0, 3), (0, 0))),
        feeds=np.vstack([forest.feeds, [True, False]]),
    )
