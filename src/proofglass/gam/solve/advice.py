"""`gam recourse`: the cheapest allowed changes for many rows."""

import itertools
import time

import numpy as np
import pyarrow as pa

from proofglass.gam.inputs.changes import Changes
from proofglass.gam.model.decision import Side
from proofglass.gam.model.evidence import CHANGE_CERTIFICATES, PROOF, TEXTS
from proofglass.gam.model.structure import Floats, Ints, Mask, Model, differs
from proofglass.gam.solve.energy import OutOfTime
from proofglass.gam.solve.knapsack import cheapest
from proofglass.gam.solve.recourse import BestChange, ChangeSearch
from proofglass.gam.solve.scores import ScaledScores
from proofglass.gam.solve.shards import Cache, Shard, in_shards

_SCHEMA = pa.schema(
    {
        "case": pa.int64(),
        "option": pa.int32(),
        "status": pa.string(),
        "features": TEXTS,
        "before": TEXTS,
        "after": TEXTS,
        "cost": pa.float64(),
        "cost_at_least": pa.float64(),
        **dict.fromkeys(CHANGE_CERTIFICATES, PROOF),
    }
)


class Adviser:
    """Solves one shard. It carries all that a worker process needs."""

    def __init__(self, model: Model, changes: Changes, columns: Floats, options: int, seconds: float) -> None:
        self.scores, self.menus, self.target = (
            ScaledScores(model, changes.decision, columns),
            changes.menus,
            changes.target,
        )
        self.options, self.seconds = options, seconds
        self._cap = min(changes.rules.max_changes or len(self.menus), len(self.menus))
        self._is_knapsack = (
            bool(self.menus) and not model.interacts and (self.target is None or model.outputs == 1)
        )
        self._trees = None
        if model.trees is not None:
            from proofglass.gam.solve.trees.recourse import TreeChanges

            self._trees = TreeChanges(self.scores, self.menus, changes.rules.max_changes, seconds)

    def solve(self, cases: Ints, columns: Floats, cache: Cache) -> tuple[Ints, pa.Table]:
        """Return the case that each option is for, and the options."""
        size = 50
        if self._is_knapsack and self.options == 1:
            size = int(np.clip(2_000_000 // max(menu.size for menu in self.menus), 50, 2000))
        found = in_shards(cache, self, cases, columns[:, cases], size, "Searching")
        return found["case"].to_numpy(), found.drop_columns("case")

    def __call__(self, shard: Shard) -> pa.Table:
        cases, columns = shard
        totals = self.scores.total(columns)
        outcomes = self.scores.outcomes(columns, totals)
        known = self._by_knapsack(columns, outcomes) if self._is_knapsack else {}
        known |= {k: BestChange() for k in np.flatnonzero(self.scores.in_doubt(totals)).tolist()}

        def lines(k: int) -> list[list[object]]:
            found = self._options(columns[:, k], int(outcomes[k]), known.get(k))
            last = found.pop().proof if len(found) > 1 and found[-1].least == np.inf else []
            return [
                [
                    int(cases[k]),
                    n,
                    *self._describe(columns[:, k], each),
                    each.proof,
                    last if n == len(found) else [],
                ]
                for n, each in enumerate(found, 1)
            ]

        by_row = (self._trees.map if self._trees else map)(lines, range(len(cases)))
        by_column = list(map(list, zip(*itertools.chain(*by_row), strict=True))) or [[]] * len(_SCHEMA)
        table = pa.table(by_column, schema=_SCHEMA)
        return table if self._trees else table.drop_columns(list(CHANGE_CERTIFICATES))

    def _options(self, point: Floats, outcome: int, first: BestChange | None) -> list[BestChange]:
        """Return a row's options in order, up to the first that has no change."""
        goals, search = self.scores.decision.goals(outcome, self.target), self._trees or self._by_search
        barred: list[frozenset[int]] = []
        found = [first or search(point, goals, barred)]
        while len(found) < self.options and (changed := found[-1].point) is not None:
            barred.append(self._used(differs(changed, point)))
            found.append(search(point, goals, barred))
        return found

    def _used(self, moved: Mask) -> frozenset[int]:
        return frozenset(m for m, menu in enumerate(self.menus) if moved[list(menu.features)].any())

    def _by_search(
        self, point: Floats, goals: list[tuple[Side, ...]], barred: list[frozenset[int]]
    ) -> BestChange:
        """Return the cheapest change that reaches a goal without using all the menus of any barred set."""
        best, deadline = BestChange(), time.monotonic() + self.seconds
        try:
            searches = [
                ChangeSearch(self.scores, self.menus, point, goal, barred, self._cap, best, deadline)
                for goal in goals
            ]
            searches = [search for search in searches if best.point is not None or search.possible()]
            ceiling = min(best.cost, max((search.dearest for search in searches), default=0.0))
            # Small budgets are searched fast, find good changes early, and leave a bound if time runs out.
            for budget in (*(ceiling / 2.0 ** np.arange(4, 0, -1)), np.inf):
                for search in searches:
                    search.within(budget)
                best.least = min(budget, best.cost)
                if best.least == best.cost:
                    break
        except OutOfTime:
            pass
        best.least = min(best.least, best.doubtful)
        return best

    def _by_knapsack(self, columns: Floats, outcomes: Ints) -> dict[int, BestChange]:
        known = {}
        for outcome in np.unique(outcomes):
            group = np.flatnonzero(outcomes == outcome)
            goals = self.scores.decision.goals(int(outcome), self.target)
            tries = [cheapest(self.scores, self.menus, columns[:, group], side) for (side,) in goals]
            best = np.argmin([costs for costs, _, _ in tries], axis=0)
            for k in np.flatnonzero(~np.any([doubt for _, _, doubt in tries], axis=0)).tolist():
                costs, changed, _ = tries[best[k]]
                point = changed[:, k] if costs[k] < np.inf else None
                # The cheapest of all changes is the cheapest within the cap too, if it keeps to that.
                is_capped = point is not None and self._cap < len(self.menus)
                if (
                    not is_capped
                    or len(self._used(differs(changed[:, k], columns[:, group[k]]))) <= self._cap
                ):
                    known[int(group[k])] = BestChange(costs[k], point, costs[k])
        return known

    def _describe(self, point: Floats, found: BestChange) -> tuple[object, ...]:
        if found.least == np.inf:
            return "none", [], [], [], None, None
        if found.point is None:
            return "unknown", [], [], [], None, found.least
        moved = np.flatnonzero(differs(found.point, point)).tolist()
        features = self.scores.model.features
        before, after = ([features[i].show(values[i]) for i in moved] for values in (point, found.point))
        status = "proved" if found.least == found.cost else "unknown"
        return status, [features[i].name for i in moved], before, after, found.cost, found.least
