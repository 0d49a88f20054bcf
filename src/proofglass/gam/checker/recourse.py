"""Checking `gam recourse`: each change is allowed and works, and none is cheaper than stated."""

import itertools
import math
from typing import Any

import numpy as np

from proofglass.core.progress import track
from proofglass.core.run import Run
from proofglass.core.verification import Refuted, Verifier
from proofglass.gam import claims
from proofglass.gam.actions import Menu, build_menus, differs
from proofglass.gam.checker.numbers import TooClose
from proofglass.gam.checker.proofs import always_holds
from proofglass.gam.checker.space import Space, read_value, reopen, require_columns
from proofglass.gam.decision import Side
from proofglass.gam.model import Array, Floats
from proofglass.gam.rules import read_rules

_OWN = ["option", "status", "features", "before", "after", "cost", "cost_at_least"]
_RATES = np.append(0, 3.0 ** np.arange(-3, 4))


def check(run: Run, verifier: Verifier) -> None:
    question, settings, table = reopen(run, verifier), run.settings, run.arrow("options")
    model, decision, columns = question.model, question.decision, question.cases.columns
    menus, space = (
        build_menus(model, read_rules(model, settings["rules"], "the rules")),
        Space(run, model, decision.bar, columns),
    )
    target = None if settings["target"] is None else decision.outcome(settings["target"], "target")
    outcomes = space.numbers.outcomes(decision, columns)
    wanting = decision.wanting(outcomes, target)
    lines = [list(group) for _, group in itertools.groupby(table.to_pylist(), lambda line: line["row"])]
    if len(lines) != len(wanting):
        raise Refuted("The table does not have the rows that want another outcome.")
    cases = np.repeat(wanting, [len(options) for options in lines])
    head = question.head(outcomes[cases], space.numbers.total(columns[:, cases]), cases)
    require_columns(verifier, table, head, _OWN, space.numbers.error)
    for k, options in zip(track(wanting, "Checking"), lines, strict=True):
        fault = _Row(space, menus, columns[:, k], decision.goals(outcomes[k], target)).fault(options)
        verifier.require(fault is None, f"Row {options[0]['row']}: {fault}.")
    verifier.expect([*claims.about_rows(question, outcomes), *claims.offered(table)])


class _Row:
    def __init__(self, space: Space, menus: list[Menu], point: Floats, goals: list[tuple[Side, ...]]) -> None:
        self._space, self._point, self._goals = space, point, goals
        self._groups = [list(menu.features) for menu in menus]
        self._actions: list[tuple[Floats, Floats]] = []
        for menu, group in zip(menus, self._groups, strict=True):
            values, (costs,) = menu.options(point[group, None])
            order = np.argsort(costs)[: np.isfinite(costs).sum()]
            self._actions.append((values[:, 0, order], costs[order]))
        self._barred: list[set[int]] = []

    def fault(self, options: list[dict[str, Any]]) -> str | None:
        for number, option in enumerate(options, 1):
            self._space.begin()
            cost, least = option["cost"], np.inf if option["status"] == "none" else option["cost_at_least"]
            wanted = "proved" if cost == least else "none" if least == np.inf and cost is None else "unknown"
            if (
                option["option"] != number
                or option["status"] != wanted
                or (cost is not None and least > cost)
            ):
                return "an option's number, status or bound is wrong"
            if any(self._exists(goal, least * (1 - 1e-9)) for goal in self._goals):
                return f"a change cheaper than option {number} exists"
            if cost is None:
                return None if number == len(options) and not option["features"] else "an option has no cost"
            if fault := self._replay(option):
                return f"option {number} {fault}"
        more = len(options) < self._space.settings["options"] and any(
            self._exists(goal, np.inf) for goal in self._goals
        )
        return "it has a further option" if more else None

    def _replay(self, option: dict[str, Any]) -> str | None:
        model, new = self._space.model, self._point.copy()
        for name, before, after in zip(option["features"], option["before"], option["after"], strict=True):
            i = model.names.index(name)
            new[i] = read_value(model.features[i], after)
            if before != model.features[i].show(self._point[i]):
                return "starts from another value than the row's"
        moved, cost = differs(new, self._point), 0.0
        used = {g for g, group in enumerate(self._groups) if moved[group].any()}
        for g in used:
            values, costs = self._actions[g]
            cost += costs[~differs(values, new[self._groups[g], None]).any(axis=0)].min(initial=np.inf)
            moved[self._groups[g]] = False
        if moved.any() or not math.isclose(cost, option["cost"], rel_tol=1e-11):
            return "is not allowed at that cost"
        if any(earlier <= used for earlier in self._barred):
            return "repeats an earlier one"
        self._barred.append(used)
        return (
            None if any(self._reaches(goal, new) for goal in self._goals) else "does not change the outcome"
        )

    def _reaches(self, goal: tuple[Side, ...], new: Floats) -> bool:
        return bool(self._space.numbers.meets(goal, new[:, None], self._point[:, None])[0])

    def _exists(self, goal: tuple[Side, ...], budget: float) -> bool:
        """Return whether some allowed change below the budget reaches the goal."""
        numbers, space = self._space.numbers, self._space
        values = [choices[:, prices < budget] for choices, prices in self._actions]
        costs = [np.append(0, prices[prices < budget]) for _, prices in self._actions]
        tables = [numbers.tabulate(side, self._point, self._groups, values) for side in goal]
        for side, (margin, singles, joint) in zip(goal, tables, strict=True) if budget == np.inf else ():
            try:
                negated = [-table for table in singles], {edge: -table for edge, table in joint.items()}
                if always_holds(numbers, side.opposite(), -margin, *negated, space.tick):
                    return False
            except TooClose:
                continue
        gains = [np.array([singles[g] for _, singles, _ in tables]) for g in range(len(costs))]
        joint = {edge: np.array([pairs[edge] for _, _, pairs in tables]) for edge in tables[0][2]}
        useful = [_undominated(g, gains[g], joint, 4 * numbers.error) for g in range(len(costs))]
        bonus = [np.zeros(table.shape) for table in gains]
        for (g, _), table in joint.items():
            bonus[g] += table.max(axis=2)
        owner = np.repeat(np.arange(len(costs)), [len(kept) for kept in useful]).astype(np.intp)
        place = np.concatenate([np.empty(0, dtype=np.intp), *useful])
        price, gain, extra = (
            np.concatenate(
                [np.empty((*shape, 0)), *(t[..., kept] for t, kept in zip(parts, useful, strict=True))],
                axis=-1,
            )
            for parts, shape in ((costs, ()), (gains, (len(goal),)), (bonus, (len(goal),)))
        )

        def extend(chosen: list[int], open_: Array, margin: Floats, gain: Floats, room: float) -> bool:
            space.tick()
            used = set(owner[chosen].tolist())
            blocked = [min(earlier - used) for earlier in self._barred if len(earlier - used) == 1]
            open_ = open_[(price[open_] < room) & ~np.isin(owner[open_], blocked)]
            for action in open_[(margin[:, None] + gain[:, open_] >= -numbers.error).all(axis=0)]:
                new = self._point.copy()
                for taken in (*chosen, action):
                    new[self._groups[owner[taken]]] = values[owner[taken]][:, place[taken] - 1]
                if self._reaches(goal, new):
                    return True
            if not len(open_):
                return False
            # At any rate of exchange between cost and gain, no plan beats each group's best bargain.
            rates = _RATES[:, None, None] * np.abs(margin)[:, None] / room
            bargain = gain[:, open_] + extra[:, open_] - rates * price[open_]
            groups, firsts, group_of = np.unique(owner[open_], return_index=True, return_inverse=True)
            best = np.maximum.reduceat(bargain, firsts, axis=2).clip(min=0)
            after = best.sum(axis=2, keepdims=True) - best.cumsum(axis=2)
            hope = margin[:, None] + bargain + after[:, :, group_of] + rates * room
            for action in open_[
                (hope >= -1024 * numbers.error).all(axis=(0, 1)) & (owner[open_] < groups[-1])
            ]:
                moved = gain.copy()
                for (g, h), table in joint.items():
                    if g == owner[action]:
                        moved[:, owner == h] += table[:, place[action], useful[h]]
                if extend(
                    [*chosen, action],
                    open_[owner[open_] > owner[action]],
                    margin + gain[:, action],
                    moved,
                    room - price[action],
                ):
                    return True
            return False

        start = np.array([margin for margin, _, _ in tables])
        return extend([], np.arange(len(price)), start, gain, min(budget, 2 * price.sum() + 1))


def _undominated(g: int, gains: Floats, joint: dict[tuple[int, int], Floats], error: float) -> Array:
    """Return a group's actions, less those that gain clearly less than a cheaper one with the same interactions."""
    if len(gains) > 1:
        return np.arange(1, gains.shape[1])
    parts = [table[0] if edge[0] == g else table[0].T for edge, table in joint.items() if g in edge]
    record: dict[bytes, float] = {}
    kept = []
    for k, (gain, row) in enumerate(
        zip(gains[0].tolist(), np.hstack([np.empty((gains.shape[1], 0)), *parts]), strict=True)
    ):
        best = record[row.tobytes()] = max(gain, record.get(row.tobytes(), gain))
        if k and gain >= best - error:
            kept.append(k)
    return np.array(kept, dtype=np.intp)
