"""The cheapest recourse for one row of a model of trees."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from proofglass.gam.inputs.actions import Menu
from proofglass.gam.model.decision import Side
from proofglass.gam.model.structure import Floats, Ints
from proofglass.gam.solve.compiled import on_cores
from proofglass.gam.solve.recourse import BestChange
from proofglass.gam.solve.scores import ScaledScores
from proofglass.gam.solve.trees.arrays import Case, Forest, Work, priced_case, work_for
from proofglass.gam.solve.trees.search import PRECISION, STOPPED, UNLIMITED, find_input
from proofglass.gam.solve.trees.space import TreeSpace, start_clock

_FIRST_EFFORT = 100_000
_LADDER = 2.0 ** np.arange(-12, 0)


class TreeChanges:
    """A feature's choice is the cheapest action into one of its bins. Linked features are one further variable."""

    map = staticmethod(on_cores)

    def __init__(self, scores: ScaledScores, menus: list[Menu], cap: int | None, seconds: float) -> None:
        self._space, self._menus, self._cap, self._seconds = TreeSpace(scores), menus, cap, seconds

    def __call__(
        self, point: Floats, goals: list[tuple[Side, ...]], barred: list[frozenset[int]]
    ) -> BestChange:
        """Return the cheapest change that reaches a goal without using all the menus of any barred set."""
        space, own = self._space, self._space.own(point[:, None])
        forest, case, moves = self._actions(point, own[0], barred)
        sums, offset = space.term.add_up(own - space.firsts)[0], space.offset_at(point)
        ways = [space.goals([side.opposite() for side in goal], offset, sums) for goal in goals]
        work = (
            space.room()[0] if forest is space.plain and len(ways[0]) == 1 else work_for(forest, len(ways[0]))
        )
        best = BestChange()
        space.load_search()
        start_clock(work, self._seconds)

        def within(budget: float, effort: int) -> list[int] | None:
            """Look for cheaper changes below a budget. Return the proof that there is no more, if that ends."""
            written, cap = 0, self._cap or forest.size
            for way in ways:
                limits = (min(budget, best.cost * (1 - PRECISION / 2)), cap, True)
                end, written = find_input(forest, case, work, way, limits, effort, written)
                _record(best, work, point, moves)
                if end == STOPPED:
                    return None
            return work.proof[:written].tolist()

        # A short search finds some change. Small budgets then prune well, and leave a bound if time runs out.
        if (proof := within(np.inf, _FIRST_EFFORT)) is not None:
            best.least, best.proof = best.cost, proof
        dearest = np.maximum.reduceat(np.where(case.allowed, case.costs, 0), forest.firsts[:-1]).sum()
        for budget in (*(dearest * _LADDER if best.point is None else best.cost * _LADDER[-3:]), np.inf):
            if best.least == best.cost or (proof := within(budget, UNLIMITED)) is None:
                break
            best.least, best.proof = min(budget, best.cost), proof
        best.least = min(best.least, best.doubtful)
        best.proof = best.proof if best.least else ()
        return best

    def _actions(
        self, point: Floats, own: Ints, barred: Sequence[frozenset[int]]
    ) -> tuple[Forest, Case, "_Moves"]:
        space, forest = self._space, self._space.plain
        costs, owners, moves = np.full(forest.firsts[-1], np.inf), [], {}
        for menu in self._menus:
            features = list(menu.features)
            values, (prices,) = menu.options(point[features, None])
            order = np.argsort(-prices, kind="stable")[np.isinf(prices).sum() :]
            values, prices = values[:, 0, order], prices[order]
            if len(features) == 1:
                variable, choices = features[0], space.choices(features[0], values[0])
                costs[choices] = prices  # The cheapest of a bin comes last.
            else:
                variable, choices = forest.size, forest.firsts[-1] + 1 + np.arange(len(prices))
                own, costs = np.append(own, forest.firsts[-1]), np.concatenate([costs, [0], prices, [np.inf]])
                forest = self._linked(forest, features, np.column_stack([point[features], values]))
            owners.append(variable)
            moves[variable] = (features, choices, values)
        costs[own] = 0
        sets = np.zeros((len(barred), forest.size), dtype=bool)
        for row, menus in zip(sets, barred, strict=True):
            row[[owners[m] for m in menus]] = True
        return forest, priced_case(forest, own, costs, sets), _Moves(own, moves)

    def _linked(self, forest: Forest, features: list[int], values: Floats) -> Forest:
        """Return the trees with these features' tests moved to a new variable, whose choices have these values."""
        variable, first = forest.size, forest.firsts[-1]
        spans, variables = np.split(forest.spans, forest.starts[1:-1]), forest.variables.copy()
        for i, row in zip(features, values, strict=True):
            choices = self._space.choices(i, row)
            for test in np.flatnonzero(forest.variables == i).tolist():
                right = np.searchsorted(spans[test].ravel(), choices, side="right") % 2 == 1
                spans[test] = first + np.flatnonzero(np.diff(right, prepend=False, append=False)).reshape(
                    -1, 2
                )
                variables[test] = variable
        return forest._replace(
            variables=variables,
            starts=np.cumsum([0, *map(len, spans)]),
            spans=np.concatenate(spans),
            firsts=np.append(forest.firsts, first + values.shape[1] + 1),
        )


class _Moves(NamedTuple):
    own: Ints
    actions: dict[int, tuple[list[int], Ints, Floats]]
    """By variable: its features, and each action's choice and `[feature, action]` values, the cheapest last."""


def _record(best: BestChange, work: Work, point: Floats, moves: _Moves) -> None:
    best.doubtful = min(best.doubtful, float(work.state["doubtful_cost"][0]))
    if (cost := float(work.state["best_cost"][0])) < best.cost:
        best.cost, best.point = cost, point.copy()
        for variable in np.flatnonzero(work.best != moves.own).tolist():
            features, choices, values = moves.actions[variable]
            best.point[features] = values[:, np.flatnonzero(choices == work.best[variable])[-1]]
