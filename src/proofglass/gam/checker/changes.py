"""Whether any allowed change below a budget reaches a goal, by trying all that a bound does not rule out."""

import contextlib
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from proofglass.gam.checker.minimum import always_holds
from proofglass.gam.checker.numbers import TooClose
from proofglass.gam.checker.space import Space
from proofglass.gam.model.decision import Side
from proofglass.gam.model.structure import Floats, Ints

_RATES = np.append(0, 3.0 ** np.arange(-3, 4))


class Actions(NamedTuple):
    """What one group of features may change to, as `[feature, action]`, cheapest first."""

    features: list[int]
    values: Floats
    costs: Floats

    def below(self, budget: float) -> "Actions":
        return Actions(self.features, self.values[:, self.costs < budget], self.costs[self.costs < budget])


class ChangeProof:
    """For one row and one goal. A change takes up to `cap` actions, of different groups and no whole barred set."""

    def __init__(
        self,
        space: Space,
        point: Floats,
        goal: tuple[Side, ...],
        groups: list[Actions],
        barred: list[set[int]],
        cap: int,
    ) -> None:
        self._cap = cap
        self._space, self._point, self._groups, self._barred = space, point, groups, barred
        # A change inside the library's rounding band may reach the goal there, so the proof must leave out none.
        self._goal = goal = tuple(replace(side, bar=side.bar - space.numbers.band) for side in goal)
        features, values = [group.features for group in groups], [group.values for group in groups]
        self._margins = [space.numbers.tabulate(side, point, features, values) for side in goal]

    def is_out_of_reach(self) -> bool:
        """Whether some side of the goal is shown to fail whatever is changed."""
        for side, margins in zip(self._goal, self._margins, strict=True):
            with contextlib.suppress(TooClose):
                if always_holds(self._space.numbers, side.opposite(), margins.negated(), self._space.tick):
                    return True
        return False

    def exists(self, budget: float) -> bool:
        """Search the useful actions of all groups, which are numbered in one run."""
        if not self._groups:
            return False
        margins, error = self._margins, self._space.numbers.error
        self._joint = {edge: np.array([each.joint[edge] for each in margins]) for edge in margins[0].joint}
        owners, choices, prices, gains, bonuses = [], [], [], [], []
        for g, group in enumerate(self._groups):
            alone = np.array([each.singles[g] for each in margins])
            useful = _undominated(g, alone, self._joint, 4 * error)
            # An action is credited with the most that it could add together with each later group.
            together = [table.max(axis=2) for (first, _), table in self._joint.items() if first == g]
            owners.append(np.full(len(useful), g))
            choices.append(useful)
            prices.append(group.costs[useful - 1])
            gains.append(alone[:, useful])
            bonuses.append(sum(together, np.zeros(alone.shape))[:, useful])
        self._owner, self._choice = np.hstack(owners), np.hstack(choices)
        self._price, self._bonus = np.hstack(prices), np.hstack(bonuses)
        start, room = np.array([each.start for each in margins]), min(budget, 2 * self._price.sum() + 1)
        return self._extends([], np.arange(len(self._price)), start, np.hstack(gains), room)

    def _extends(self, chosen: list[int], open_: Ints, margin: Floats, gains: Floats, room: float) -> bool:
        """Whether open actions can complete the chosen ones. `gains` is what each would add to each side now."""
        self._space.tick()
        used = set(self._owner[chosen].tolist())
        blocked = [min(groups - used) for groups in self._barred if len(groups - used) == 1]
        open_ = open_[(self._price[open_] < room) & ~np.isin(self._owner[open_], blocked)]
        if not len(open_):
            return False
        may_complete = (margin[:, None] + gains[:, open_] >= -self._space.numbers.error).all(axis=0)
        if any(self._reaches([*chosen, action]) for action in open_[may_complete]):
            return True
        if not (spare := self._cap - len(chosen) - 1):
            return False
        for action in self._promising(open_, margin, gains, room, spare):
            later, left = open_[self._owner[open_] > self._owner[action]], room - self._price[action]
            if self._extends(
                [*chosen, action], later, margin + gains[:, action], self._after(action, gains), left
            ):
                return True
        return False

    def _promising(self, open_: Ints, margin: Floats, gains: Floats, room: float, spare: int) -> Ints:
        """Return the actions from which later groups might still reach the goal.

        At any rate of exchange between cost and gain, no change beats each group's best bargain.
        """
        rates = _RATES[:, None, None] * np.abs(margin)[:, None] / room
        bargains = gains[:, open_] + self._bonus[:, open_] - rates * self._price[open_]
        groups, firsts, group_of = np.unique(self._owner[open_], return_index=True, return_inverse=True)
        best = np.maximum.reduceat(bargains, firsts, axis=2).clip(min=0)
        of_later_groups = best.sum(axis=2, keepdims=True) - best.cumsum(axis=2)
        of_later_groups = np.minimum(of_later_groups, -np.sort(-best)[..., :spare].sum(axis=2, keepdims=True))
        hope = margin[:, None] + bargains + of_later_groups[:, :, group_of] + rates * room
        is_hopeful = (hope >= -1024 * self._space.numbers.error).all(axis=(0, 1))
        return open_[is_hopeful & (self._owner[open_] < groups[-1])]

    def _after(self, action: int, gains: Floats) -> Floats:
        """Return the gains of later groups' actions once this one is taken."""
        gains = gains.copy()
        for (g, h), table in self._joint.items():
            if g == self._owner[action]:
                theirs = self._owner == h
                gains[:, theirs] += table[:, self._choice[action], self._choice[theirs]]
        return gains

    def _reaches(self, actions: list[int]) -> bool:
        changed = self._point.copy()
        for action in actions:
            group = self._groups[self._owner[action]]
            changed[group.features] = group.values[:, self._choice[action] - 1]
        return bool(self._space.numbers.meets(self._goal, changed[:, None], self._point[:, None])[0])


def _undominated(g: int, gains: Floats, joint: Mapping[tuple[int, int], Floats], error: float) -> Ints:
    """Return a group's choices, less those that gain clearly less than a cheaper one with the same interactions.

    Choice 0 is to stay, and is left out. With several sides no choice is taken to be worse than another.
    """
    sides, count = gains.shape
    if sides > 1:
        return np.arange(1, count)
    tables = [table[0] if edge[0] == g else table[0].T for edge, table in joint.items() if g in edge]
    interactions = [row.tobytes() for row in np.hstack([np.empty((count, 0)), *tables])]
    record: dict[bytes, float] = {}
    kept = []
    for choice, (gain, kind) in enumerate(zip(gains[0].tolist(), interactions, strict=True)):
        record[kind] = max(gain, record.get(kind, gain))
        if choice and gain >= record[kind] - error:
            kept.append(choice)
    return np.array(kept, dtype=np.intp)
