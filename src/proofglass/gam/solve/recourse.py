"""The cheapest recourse for one row of any model, by branch and bound over the menus.

Bounds are computed in floating point and padded. A change is accepted only when it reaches the goal exactly.
"""

import itertools
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from proofglass.gam.inputs.actions import Menu
from proofglass.gam.model.decision import Side
from proofglass.gam.model.structure import Amounts, Floats, Ints, TableTerm
from proofglass.gam.solve.energy import OutOfTime, find_loss
from proofglass.gam.solve.scores import Bar, NearTie, ScaledScores

PRECISION = 1e-9
"""A change counts as cheaper only if it is so by this share of the cost."""
_PRICES = np.append(0, 2.0 ** np.arange(-4, 5))


@dataclass
class BestChange:
    """The best change found, and a proved lower bound on any. Both costs are infinite if there is none."""

    cost: float = np.inf
    point: Floats | None = None
    least: float = 0.0
    doubtful: float = np.inf
    """The least cost of a change that only an imported model's rounding decides."""
    proof: Sequence[int] = ()
    """For trees, that nothing costs less than `least`."""


class ChangeSearch:
    def __init__(
        self,
        scores: ScaledScores,
        menus: list[Menu],
        point: Floats,
        goal: tuple[Side, ...],
        barred: list[frozenset[int]],
        cap: int,
        best: BestChange,
        deadline: float,
    ) -> None:
        self._scores, self._menus, self._point, self._goal = scores, menus, point, goal
        self._barred, self._cap, self._best, self._deadline = barred, cap, best, deadline
        self._own = scores.total(point[:, None])
        self._margin = np.array([scores.margin(side, self._own)[0] for side in goal])
        self._pad = scores.slack + 2.0**20
        parts = [self._actions(menu) for menu in menus]
        self._owner = np.repeat(np.arange(len(menus)), [len(costs) for _, costs, _ in parts]).astype(np.intp)
        self._values = [values for values, _, _ in parts]
        self._starts = np.searchsorted(self._owner, np.arange(len(menus) + 1))
        self._blocks = [slice(*ends) for ends in itertools.pairwise(self._starts)]
        self._costs = np.concatenate([np.empty(0), *(costs for _, costs, _ in parts)])
        self._gains = np.hstack([scores.zeros(len(goal), 0), *(gains for _, _, gains in parts)])
        self.dearest = sum(costs.max(initial=0) for _, costs, _ in parts)
        self._budget = np.inf
        self._finish([], self._open([], np.arange(len(self._costs)), 0.0), self._margin, self._gains, 0.0)
        self._joint = self._interactions()

    def possible(self) -> bool:
        """Return False if some side of the goal is out of reach at any cost."""
        for s, side in enumerate(self._goal):
            singles = [-np.append(0, self._gains[s, block]) for block in self._blocks]
            edges = {edge: -np.pad(table[s], ((1, 0), (1, 0))) for edge, table in self._joint.items()}
            try:
                bar = Bar(not side.strict, self._scores.slack)
                if find_loss(-self._margin[s], singles, edges, bar, self._deadline) is None:
                    return False
            except NearTie:
                continue
        return True

    def within(self, budget: float) -> None:
        self._budget = budget
        actions = self._open([], np.arange(len(self._costs)), 0.0)
        cheap = np.zeros(len(self._costs), dtype=bool)
        cheap[actions] = True
        # Each action is credited with the most that it could gain together with each later menu.
        self._bonus = np.zeros(self._gains.shape)
        for (i, j), table in self._joint.items():
            partners = cheap[self._blocks[j]]
            self._bonus[:, self._blocks[i]] += table[:, :, partners].max(axis=2, initial=0)
        self._visit([], actions, self._margin, self._gains, 0.0)

    def _actions(self, menu: Menu) -> tuple[Floats, Floats, Amounts]:
        features, own = list(menu.features), self._point[:, None]
        values, costs = menu.options(own[features])
        order = np.argsort(costs[0], kind="stable")[: int(np.isfinite(costs).sum())]
        values, costs = values[:, 0, order], costs[0, order]
        columns = {**dict(enumerate(own)), **dict(zip(features, values, strict=True))}
        change = self._scores.main(menu.terms, columns, len(costs)) - self._scores.main(menu.terms, own, 1)
        gains = np.array([side.weigh(change) for side in self._goal])
        # Among actions that pairs cannot tell apart, one that gains clearly less than a cheaper one is useless.
        pairs = [term for term in menu.terms if isinstance(term, TableTerm) and len(term.features) == 2]
        keep = np.ones(len(costs), dtype=bool)
        if len(self._goal) == 1 and len(costs) > 64:
            bins = [np.broadcast_to(b, len(costs)) for pair in pairs for b in pair.bins(columns)]
            cells = [np.zeros(len(costs), dtype=int), *bins]
            kinds = np.unique(cells, axis=1, return_inverse=True)[1].ravel()
            for members in (np.flatnonzero(kinds == kind) for kind in range(kinds.max() + 1)):
                record = np.maximum.accumulate(gains[0, members])
                keep[members] = gains[0, members] >= record - self._scores.slack
        return values[:, keep], costs[keep], gains[:, keep]

    def _interactions(self) -> dict[tuple[int, int], Amounts]:
        """Return `[side, action, action]`: what two actions gain together beyond each alone."""
        menu_of = {i: m for m, menu in enumerate(self._menus) for i in menu.features}
        joint: dict[tuple[int, int], Amounts] = {}
        for pair in self._scores.model.pairs:
            ends = sorted((menu_of.get(i, -1), i) for i in pair.features)
            if ends[0][0] < 0 or ends[0][0] == ends[1][0]:
                continue
            a, b = (
                np.append(self._point[i], self._values[m][self._menus[m].features.index(i)]) for m, i in ends
            )
            table = self._scores.term(pair, {ends[0][1]: a[:, None], ends[1][1]: b[None]})
            table = table[1:, 1:] - table[1:, :1] - table[:1, 1:] + table[0, 0]
            edge = (ends[0][0], ends[1][0])
            joint[edge] = joint.get(edge, 0) + np.array([side.weigh(table) for side in self._goal])
        return joint

    def _room(self, spent: float) -> float:
        return min(self._budget, self._best.cost * (1 - PRECISION / 2)) - spent

    def _open(self, chosen: list[int], actions: Ints, spent: float) -> Ints:
        actions = actions[(self._costs[actions] < self._room(spent)) & (len(chosen) < self._cap)]
        used = set(self._owner[chosen].tolist())
        for lacking in (menus - used for menus in self._barred):
            if len(lacking) == 1:
                actions = actions[self._owner[actions] != min(lacking)]
        return actions

    def _finish(
        self, chosen: list[int], actions: Ints, margin: Amounts, gains: Amounts, spent: float
    ) -> None:
        """Record the cheapest action that completes the change, if any does."""
        final = actions[(margin[:, None] + gains[:, actions] >= -self._scores.slack).all(axis=0)]
        for action in final[np.argsort(self._costs[final], kind="stable")]:
            point = self._point.copy()
            for taken in (*chosen, action):
                m = self._owner[taken]
                point[list(self._menus[m].features)] = self._values[m][:, taken - self._starts[m]]
            is_clear = (margin + gains[:, action] > self._scores.slack).all()
            if not is_clear and self._scores.model.rounding:
                self._best.doubtful = min(self._best.doubtful, spent + self._costs[action])
            elif is_clear or self._reaches(point):
                self._best.cost, self._best.point = spent + self._costs[action], point
                return

    def _reaches(self, point: Floats) -> bool:
        exact = self._scores.exact if self._scores.slack else self._scores
        new, own = exact.total(point[:, None]), exact.total(self._point[:, None])
        return all(exact.bar(side).kept(exact.margin(side, new, own)[0]) for side in self._goal)

    def _visit(self, chosen: list[int], actions: Ints, margin: Amounts, gains: Amounts, spent: float) -> None:
        if time.monotonic() > self._deadline:
            raise OutOfTime
        self._finish(chosen, actions, margin, gains, spent)
        actions = actions[self._costs[actions] < self._room(spent)]
        if not len(actions) or len(chosen) + 1 == self._cap:
            return
        owner, costs = self._owner[actions], self._costs[actions]
        prices = (
            _PRICES[:, None, None] * (np.abs(margin) + 1.0)[:, None] / min(self._room(spent), self.dearest)
        )
        profit = gains[:, actions] + self._bonus[:, actions] - prices * costs
        firsts = np.flatnonzero(np.diff(owner, prepend=-1))
        tops = np.maximum(np.maximum.reduceat(profit, firsts, axis=2), 0)
        later = np.cumsum(tops[..., ::-1], axis=2)[..., ::-1] - tops
        if (spare := self._cap - len(chosen) - 1) < len(firsts):
            later = np.minimum(later, np.sort(tops)[..., -spare:].sum(axis=2, keepdims=True))
        hope = margin[:, None] + profit + np.repeat(later, np.diff(firsts, append=len(owner)), axis=2)

        def prospects(part: Ints | slice) -> Floats:
            return (hope[:, :, part] + prices * min(self._room(spent), self.dearest)).min(axis=(0, 1))

        outlook = prospects(slice(None))
        for k in np.argsort(-outlook)[: int((outlook >= -self._pad).sum())]:
            if prospects(slice(k, k + 1))[0] < -self._pad:
                continue
            action, m, paid = actions[k], owner[k], spent + costs[k]
            rest = self._open([*chosen, action], actions[owner > m], paid)
            if len(rest):
                changed = gains.copy()
                for (i, j), table in self._joint.items():
                    if i == m:
                        changed[:, self._blocks[j]] += table[:, action - self._starts[m]]
                self._visit([*chosen, action], rest, margin + gains[:, action], changed, paid)
