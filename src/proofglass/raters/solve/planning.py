"""`raters plan`: which ratings to get next, and from whom."""

import math
from functools import partial

import numpy as np

from proofglass.core.intervals import Estimate
from proofglass.raters.inputs.roster import Roster
from proofglass.raters.inputs.study import Study
from proofglass.raters.model.evidence import MOST_PER_ITEM, Need, Orders, Round
from proofglass.raters.solve.intervals import jackknife
from proofglass.raters.solve.pools import pool_curve
from proofglass.raters.solve.settling import Beliefs, spend

_COUNT = 100


def next_round(
    study: Study, roster: Roster, seed: int, *, reliability: float, count: int | None, budget: int | None
) -> Round:
    found = needs(study, roster.groups, seed, reliability)
    per_item = np.array([need.per_item for need in found])
    return Round(
        needs=found,
        orders=order_ratings(study, roster, seed, per_item=per_item, count=count, budget=budget),
        pools=pool_curve(study, study.require(study.harmful, "--harmful", has_roster=roster.is_given), seed),
    )


def needs(study: Study, groups: dict[str, np.ndarray], seed: int, reliability: float) -> list[Need]:
    """A group that has too few raters yet to be shown is taken to agree as everyone does."""
    shown = {name: members for name, members in groups.items() if name in study.groups}
    members = np.column_stack([np.ones(len(study.raters), dtype=bool), *shown.values()])
    jackknifed = jackknife(study, np.ones(len(study.item), dtype=bool), members, seed)
    everyone, *each = (own.estimates["irr"] for own in jackknifed)
    agreements = dict(zip(shown, each, strict=True))
    return [
        _need(name, agreements.get(name, everyone), reliability, study.design.min_group) for name in groups
    ]


def _need(group: str, agreement: Estimate, reliability: float, least: int) -> Need:
    alpha, low, high = agreement
    needed = _needed(alpha, reliability)
    return Need(
        group=group,
        agreement=alpha,
        needed=needed,
        interval=None if math.isnan(low) else (_needed(high, reliability), _needed(low, reliability)),
        per_item=int(min(max(needed, least), MOST_PER_ITEM)),
    )


def _needed(alpha: float, reliability: float) -> float:
    """The Spearman-Brown formula."""
    return (
        max(math.ceil(reliability * (1 - min(alpha, 1)) / (alpha * (1 - reliability)) - 1e-9), 1)
        if alpha > 0
        else math.inf
    )


def order_ratings(
    study: Study, roster: Roster, seed: int, *, per_item: np.ndarray, count: int | None, budget: int | None
) -> Orders:
    """Spend the budget where it settles most. Without one, bring the least settled items up to `per_item`."""
    harmful = study.require(study.harmful, "--harmful", has_roster=roster.is_given)
    inside = [members[study.rater] for members in roster.groups.values()]
    by_item = partial(np.bincount, study.item, minlength=len(roster.items))
    have, votes = (
        np.array([by_item(own & wanted) for own in inside], dtype=int) for wanted in (True, harmful)
    )
    beliefs = Beliefs(votes, have, by_item(harmful), by_item(), study.design.min_group)
    doubts = beliefs.doubts()
    doubt = doubts[:, :, 0].mean(axis=0).round(9)
    chosen = np.argsort(-doubt, kind="stable")[: count or (_COUNT if budget is None else None)]
    staff = _Staff(roster, seed, may_recruit=budget is None or not roster.is_given)
    if budget is None:
        for item in chosen:
            for group in np.arange(len(have)).repeat(np.maximum(per_item - have[:, item], 0)).tolist():
                staff.order(group, item)
    else:
        spend(doubts, budget, chosen, staff.room, staff.order)
        chosen = chosen[staff.ordered[:, chosen].any(axis=0)]
    return Orders(
        items=chosen,
        doubt=doubt,
        have=have,
        more=staff.ordered,
        unstaffed=staff.unstaffed,
        wrong_now=beliefs.wrong(0 * have),
        wrong_after=beliefs.wrong(staff.ordered),
        unheard_now=beliefs.unheard(0 * have),
        unheard_after=beliefs.unheard(staff.ordered),
        assignment=sorted(staff.assignment),
    )


class _Staff:
    """Gives each rating to the least loaded person of its group who has room, and has not seen the item."""

    def __init__(self, roster: Roster, seed: int, *, may_recruit: bool) -> None:
        order = np.random.default_rng(seed).permutation(len(roster.names))
        self._members = [order[roster.group[order] == group] for group in range(len(roster.groups))]
        self._limits, self._loads = roster.loads, np.zeros(len(roster.names), dtype=int)
        self._seen, self._may_recruit = roster.seen.T.toarray(), may_recruit
        self.ordered, self.unstaffed = np.zeros((2, len(roster.groups), len(self._seen)), dtype=int)
        self.assignment: list[tuple[int, int]] = []

    def _free(self, group: int, item: int) -> np.ndarray:
        members = self._members[group]
        return members[(self._loads[members] < self._limits[members]) & ~self._seen[item, members]]

    def room(self, group: int, item: int) -> int:
        return MOST_PER_ITEM if self._may_recruit else len(self._free(group, item))

    def order(self, group: int, item: int) -> None:
        self.ordered[group, item] += 1
        if len(free := self._free(group, item)):
            person = int(free[self._loads[free].argmin()])
            self._loads[person] += 1
            self._seen[item, person] = True
            self.assignment.append((person, int(item)))
        else:
            self.unstaffed[group, item] += 1
