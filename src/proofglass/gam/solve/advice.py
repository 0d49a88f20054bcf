"""`gam recourse`: the cheapest allowed changes for many rows."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from proofglass.gam.inputs.actions import Menu
from proofglass.gam.model.arrays import Floats, Ints, differs
from proofglass.gam.model.evidence import TEXTS
from proofglass.gam.solve.knapsack import cheapest
from proofglass.gam.solve.recourse import BestChange, best_option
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

    @property
    def shard_size(self) -> int:
        if not self._is_knapsack or self.options > 1:
            return 50
        return int(np.clip(2_000_000 // max(menu.size for menu in self.menus), 50, 2000))

    def solve(self, cases: Ints, columns: Floats, cache: Cache) -> tuple[Ints, pa.Table]:
        """Return the case that each option is for, and the options."""
        found = in_shards(cache, self, cases, columns[:, cases], self.shard_size, "Searching")
        return found["case"].to_numpy(), found.drop_columns("case")

    def __call__(self, shard: Shard) -> pa.Table:
        cases, columns = shard
        outcomes, lines = self.scores.outcomes(columns), []
        known = self._by_knapsack(columns, outcomes) if self._is_knapsack else {}
        for k, (case, point) in enumerate(zip(cases.tolist(), columns.T, strict=True)):
            goals = self.scores.decision.goals(int(outcomes[k]), self.target)
            barred: list[frozenset[int]] = []
            for number in range(1, self.options + 1):
                found = known.pop(k, None) or best_option(
                    self.scores, self.menus, point, goals, barred, self.seconds
                )
                if number == 1 or found.least < np.inf:
                    lines.append((case, number, *self._describe(point, found)))
                if found.point is None or number == self.options:
                    break
                moved = differs(found.point, point)
                barred.append(
                    frozenset(m for m, menu in enumerate(self.menus) if moved[list(menu.features)].any())
                )
        return pa.table(
            [list(column) for column in zip(*lines, strict=True)] or [[]] * len(_SCHEMA), schema=_SCHEMA
        )

    def _by_knapsack(self, columns: Floats, outcomes: Ints) -> dict[int, BestChange]:
        known = {}
        for outcome in np.unique(outcomes):
            group = np.flatnonzero(outcomes == outcome)
            goals = self.scores.decision.goals(int(outcome), self.target)
            tries = [cheapest(self.scores, self.menus, columns[:, group], side) for (side,) in goals]
            best = np.argmin([costs for costs, _, _ in tries], axis=0)
            for k in np.flatnonzero(~np.any([doubt for _, _, doubt in tries], axis=0)).tolist():
                costs, changed, _ = tries[best[k]]
                known[int(group[k])] = BestChange(
                    costs[k], changed[:, k] if costs[k] < np.inf else None, costs[k]
                )
        return known

    def _describe(self, point: Floats, found: BestChange) -> tuple[object, ...]:
        if found.point is None:
            return (
                ("none", [], [], [], None, None)
                if found.least == np.inf
                else ("unknown", [], [], [], None, found.least)
            )
        moved = np.flatnonzero(differs(found.point, point)).tolist()
        features = self.scores.model.features
        before, after = ([features[i].show(values[i]) for i in moved] for values in (point, found.point))
        status = "proved" if found.least == found.cost else "unknown"
        return status, [features[i].name for i in moved], before, after, found.cost, found.least
