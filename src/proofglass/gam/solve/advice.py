"""`gam recourse`: the cheapest allowed changes for many rows."""

import time
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from proofglass.gam.inputs.actions import Menu
from proofglass.gam.model.decision import Side
from proofglass.gam.model.evidence import TEXTS
from proofglass.gam.model.structure import Floats, Ints, differs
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
    }
)


@dataclass(frozen=True)
class Adviser:
    """Solves one shard. It carries all that a worker process needs."""

    scores: ScaledScores
    menus: list[Menu]
    target: int | None
    options: int
    seconds: float

    @property
    def _is_knapsack(self) -> bool:
        model = self.scores.model
        return bool(self.menus) and not model.pairs and (self.target is None or model.outputs == 1)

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
        outcomes, lines = self.scores.outcomes(columns, totals), []
        known = self._by_knapsack(columns, outcomes) if self._is_knapsack else {}
        known |= {k: BestChange() for k in np.flatnonzero(self.scores.in_doubt(totals)).tolist()}
        for k, (case, point) in enumerate(zip(cases.tolist(), columns.T, strict=True)):
            goals = self.scores.decision.goals(int(outcomes[k]), self.target)
            barred: list[frozenset[int]] = []
            for number in range(1, self.options + 1):
                found = known.pop(k, None) or self._by_search(point, goals, barred)
                if number == 1 or found.least < np.inf:
                    lines.append((case, number, *self._describe(point, found)))
                if found.point is None or number == self.options:
                    break
                moved = differs(found.point, point)
                used = (m for m, menu in enumerate(self.menus) if moved[list(menu.features)].any())
                barred.append(frozenset(used))
        by_column = list(map(list, zip(*lines, strict=True))) or [[]] * len(_SCHEMA)
        return pa.table(by_column, schema=_SCHEMA)

    def _by_search(
        self, point: Floats, goals: list[tuple[Side, ...]], barred: list[frozenset[int]]
    ) -> BestChange:
        """Return the cheapest change that reaches a goal without using all the menus of any barred set."""
        best, deadline = BestChange(), time.monotonic() + self.seconds
        try:
            searches = [
                ChangeSearch(self.scores, self.menus, point, goal, barred, best, deadline) for goal in goals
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
