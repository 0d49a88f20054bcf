"""Whether one feature of a model of trees moves the score the wrong way, or can decide an outcome.

Both are asked of each step from one of its values to the next. Only the trees with a test between the two differ, and
their difference is a small sum of trees, which the search bounds.
"""

import itertools
import math
import time
from collections.abc import Iterator, Sequence
from fractions import Fraction

import numpy as np

from proofglass.gam.model.decision import Side
from proofglass.gam.model.structure import Floats, Ints
from proofglass.gam.solve.monotone import any_input
from proofglass.gam.solve.redundancy import WitnessOrProof, by_walking, is_witness
from proofglass.gam.solve.scores import ScaledScores
from proofglass.gam.solve.trees.arrays import (
    MINUS,
    PLUS,
    Forest,
    free_case,
    going_right,
    with_tests,
    work_for,
)
from proofglass.gam.solve.trees.search import FOUND, NONE, UNLIMITED, find_input
from proofglass.gam.solve.trees.space import TreeSpace, start_clock

_MOST_NODES = 200_000
_FIRST_EFFORT = 300_000
_FIRST_STEPS = 64


class TreeExaminer:
    def __init__(self, scores: ScaledScores, seconds: float, seed: int) -> None:
        self._scores, self._space, self._seconds, self._seed = scores, TreeSpace(scores), seconds, seed
        self._space.load_search()
        self._start, self._outputs = any_input(scores), scores.model.outputs
        self._own = self._space.own(self._start[:, None])[0]
        self._nodes, self._onward = self._space.plain.nodes.tolist(), self._space.plain.onward.tolist()

    def falls(
        self, u: int, sides: Sequence[Side], proof: str, *, with_missing: bool = False
    ) -> WitnessOrProof:
        """Find a step at which a side falls by more than the rounding, or prove that none falls at all."""
        band = math.floor(Fraction(self._scores.model.rounding) / Fraction(self._space.term.step))
        goals = [np.array([[*self._outputs_of(side, 0, 1), 0, -band]]) for side in sides]
        deadline, proofs, is_proved = time.monotonic() + self._seconds, [], True
        for step in self._steps(u, with_missing):
            for found, own in self._search(self._difference(u, step), goals, deadline, UNLIMITED):
                if found is not None:
                    return WitnessOrProof(self._pair(u, step, found))
                is_proved &= own is not None
                proofs += own or []
            if not is_proved and time.monotonic() > deadline:
                break
        return WitnessOrProof(proof=proof, certificate=proofs) if is_proved else WitnessOrProof()

    def decides(self, u: int) -> WitnessOrProof:
        deadline, steps = time.monotonic() + self._seconds, self._steps(u, True)
        if len(steps) <= _FIRST_STEPS:
            found = self._by_search(u, steps, deadline, _FIRST_EFFORT)
            if found.proof or found.witness is not None:
                return found
        if (
            witness := by_walking(self._scores, u, (time.monotonic() + deadline) / 2, self._seed)
        ) is not None:
            return WitnessOrProof(witness)
        return self._by_search(u, steps, deadline, UNLIMITED)

    def _by_search(self, u: int, steps: list[Floats], deadline: float, effort: int) -> WitnessOrProof:
        decision, proofs, is_proved = self._scores.decision, [], True
        outcomes = map(decision.sides, range(len(decision.labels)))
        goals = [self._leaving(sides, side) for sides in outcomes for side in sides]
        for step in steps:
            difference = self._difference(u, step)
            both = difference and _joined([*(self._pinned(u, value) for value in step), difference])
            for found, own in self._search(both, goals, deadline, effort):
                if found is not None and is_witness(self._scores, pair := self._straddling(u, step, found)):
                    return WitnessOrProof(pair)
                is_proved &= own is not None
                proofs += own or []
            if not is_proved and time.monotonic() > deadline:
                break
        return WitnessOrProof(proof="no step decides", certificate=proofs) if is_proved else WitnessOrProof()

    def _leaving(self, sides: Sequence[Side], lost: Side) -> Ints:
        """Return the goals of having an outcome before a step, and of losing one of its sides after it.

        Each takes the end of an offset that suits it, which leaves out no input.
        """
        asked = [*(side.opposite() for side in sides), lost]
        goals = np.max([self._space.goals(asked, end) for end in self._space.offset_ends()], axis=0)
        for k, side in enumerate(asked):
            goals[k, [PLUS, MINUS]] = self._outputs_of(side, k // len(sides), 3)
        return np.vstack([[*self._outputs_of(lost, 2, 3), 0, 0], goals])

    def _outputs_of(self, side: Side, part: int, parts: int) -> list[int]:
        """Return what counts for a side and against it, in one of several sums that stand side by side."""
        return [
            part * self._outputs + side.weights.index(sign) if sign in side.weights else parts * self._outputs
            for sign in (1, -1)
        ]

    def _steps(self, u: int, with_missing: bool) -> list[Floats]:
        values = self._scores.units[u].points[0]
        return list(map(np.array, itertools.pairwise(values if with_missing else values[~np.isnan(values)])))

    def _search(
        self, forest: Forest | None, problems: Sequence[Ints], deadline: float, effort: int
    ) -> Iterator[tuple[Ints | None, list[int] | None]]:
        """Yield a witness or a proof for each set of goals, or neither."""
        if forest is None:
            yield None, None
            return
        case, work = free_case(forest, self._own, self._space.points >= 0), work_for(forest, len(problems[0]))
        start_clock(work, deadline - time.monotonic())
        for goals in problems:
            end, length = find_input(forest, case, work, goals, (np.inf, forest.size, False), effort, 0)
            yield work.best if end == FOUND else None, work.proof[:length].tolist() if end == NONE else None

    def _pair(self, u: int, step: Floats, choices: Ints) -> Floats:
        pair = np.where(choices == self._own, self._start, self._space.values[choices])[:, None].repeat(
            2, axis=1
        )
        pair[u] = step
        return pair

    def _straddling(self, u: int, step: Floats, choices: Ints) -> Floats:
        """Return the two inputs, with any offset where it puts the threshold halfway between their scores."""
        pair, model, i = self._pair(u, step, choices), self._scores.model, self._space.offset
        if i is not None:
            ends = np.array([model.features[i].domain.low, model.features[i].domain.high])
            wanted = model.alone(i, pair[i]).mean() + self._scores.decision.bar - model.total(pair).mean()
            order = np.argsort(model.alone(i, ends))
            pair[i] = np.interp(wanted, model.alone(i, ends)[order], ends[order])
        return pair

    def _going_right(self, u: int, value: float) -> np.ndarray:
        choices = self._own.copy()
        choices[u] = self._space.choices(u, np.array([value]))[0]
        return going_right(self._space.plain, choices)

    def _pinned(self, u: int, value: float) -> Forest:
        """Return the trees with each test of this feature replaced by one that always goes as it does at this value."""
        forest, count = self._space.plain, len(self._space.plain.variables)
        size = forest.firsts[u + 1] - forest.firsts[u] - 1
        tests = np.where(forest.variables == u, count + self._going_right(u, value), np.arange(count))
        forest = with_tests(forest, u, [np.full(size, False), np.full(size, True)])
        return forest._replace(nodes=np.append(tests, -1)[forest.nodes])

    def _difference(self, u: int, step: Floats) -> Forest | None:
        """Return trees that give the scores after a step less those before it, or None if they are too large."""
        forest, nodes, onward = self._space.plain, self._nodes, self._onward
        before, after = (self._going_right(u, value) for value in step)
        differing = np.flatnonzero(np.append(before != after, False)[forest.nodes])
        is_pinned = forest.variables == u
        tests: list[int] = []
        rights: list[int] = []
        pairs: list[tuple[int, int]] = []
        roots = [0]
        for tree in np.unique(np.searchsorted(forest.roots, differing, side="right") - 1):
            stack = [(int(forest.roots[tree]), int(forest.roots[tree]), -1)]
            while stack:
                a, b, parent = stack.pop()
                while nodes[a] >= 0 and is_pinned[nodes[a]]:
                    a = onward[a] if before[nodes[a]] else a + 1
                while nodes[b] >= 0 and is_pinned[nodes[b]]:
                    b = onward[b] if after[nodes[b]] else b + 1
                if parent >= 0:
                    rights[parent] = len(tests)
                # Where the two walks are together, and nothing below can part them, the difference is zero.
                is_over = a == b and not _holds(differing, a, nodes, onward)
                test = -1 if is_over else nodes[a] if nodes[a] >= 0 else nodes[b]
                if test < 0:
                    rights.append(len(pairs))
                    pairs.append((0, 0) if is_over else (onward[a], onward[b]))
                else:
                    rights.append(0)
                    (a_left, a_right), (b_left, b_right) = (
                        (node + 1, onward[node]) if nodes[node] == test else (node, node) for node in (a, b)
                    )
                    stack += [(a_right, b_right, len(tests)), (a_left, b_left, -1)]
                tests.append(test)
                if len(tests) > _MOST_NODES:
                    return None
            roots.append(len(tests))
        first, second = np.array(pairs, dtype=np.int64).reshape(-1, 2).T
        return forest._replace(
            roots=np.array(roots),
            nodes=np.array(tests, dtype=np.int64),
            onward=np.array(rights, dtype=np.int64),
            leaves=forest.leaves[second] - forest.leaves[first],
            feeds=np.ones((len(roots) - 1, forest.leaves.shape[1]), dtype=bool),
        )


def _holds(marked: Ints, node: int, nodes: list[int], onward: list[int]) -> bool:
    """Whether any of the marked nodes, which are in order, is this one or lies below it."""
    last = node
    while nodes[last] >= 0:
        last = onward[last]
    return bool(np.searchsorted(marked, node) < np.searchsorted(marked, last))


def _joined(forests: Sequence[Forest]) -> Forest:
    """Return one forest in which each of these has outputs of its own. The first has all the tests."""
    nodes, leaves = (
        np.cumsum([0, *(len(getattr(each, name)) for each in forests)]) for name in ("nodes", "leaves")
    )

    def side_by_side(tables: Sequence[np.ndarray]) -> np.ndarray:
        width = tables[0].shape[1] - 1
        margins = [((0, 0), (k * width, (len(tables) - 1 - k) * width + 1)) for k in range(len(tables))]
        return np.vstack(
            [np.pad(table[:, :-1], margin) for table, margin in zip(tables, margins, strict=True)]
        )

    return forests[0]._replace(
        roots=np.concatenate([*(each.roots[:-1] + nodes[k] for k, each in enumerate(forests)), nodes[-1:]]),
        nodes=np.concatenate([each.nodes for each in forests]),
        onward=np.concatenate(
            [each.onward + np.where(each.nodes < 0, leaves[k], nodes[k]) for k, each in enumerate(forests)]
        ),
        leaves=side_by_side([each.leaves for each in forests]),
        feeds=side_by_side([each.feeds for each in forests]),
    )
