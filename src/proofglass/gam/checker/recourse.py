"""Checking `gam recourse`: each change is allowed and works, and none is cheaper than stated."""

import itertools

import numpy as np

from proofglass.core.agreement import agree
from proofglass.core.progress import track
from proofglass.core.run import Run
from proofglass.core.verification import Refuted, Verifier
from proofglass.gam.checker.changes import Actions, ChangeProof
from proofglass.gam.checker.space import Space
from proofglass.gam.checker.stored import (
    corrected_claims,
    read_value,
    reopen,
    require_clear,
    rescore,
    stored_columns,
)
from proofglass.gam.findings.adverse import of_recourse
from proofglass.gam.inputs.actions import Menu, build_menus
from proofglass.gam.inputs.rules import read_rules
from proofglass.gam.model.decision import Side
from proofglass.gam.model.evidence import OfferedChange
from proofglass.gam.model.structure import Floats, differs


def check(run: Run, verifier: Verifier) -> None:
    question, settings = reopen(run, verifier), run.settings
    model, decision, columns = question.model, question.decision, question.cases.columns
    menus = build_menus(model, read_rules(model, settings["rules"], "the rules"))
    target = None if settings["target"] is None else decision.labels.index(settings["target"])
    space, outcomes, totals = rescore(run, question)
    wanting = decision.wanting(outcomes, target)
    names = ["row", "option", "status", "features", "before", "after", "cost", "cost_at_least"]
    table = stored_columns(run, "options", names, None)
    grouped = itertools.groupby(table.to_pylist(), lambda option: option["row"])
    by_row = [list(options) for _, options in grouped]
    if len(by_row) != len(wanting):
        raise Refuted("The table does not have the rows that want another outcome.")
    for k, options in zip(track(wanting, "Checking"), by_row, strict=True):
        offer = _OfferCheck(space, menus, columns[:, k], decision.goals(outcomes[k], target))
        fault = offer.fault(options)
        require_clear(verifier, offer.is_clear)
        verifier.require(fault is None, f"Row {question.cases.rows[k]}: {fault}.")
    cases = np.repeat(wanting, [len(options) for options in by_row])
    findings = of_recourse(question, outcomes, totals, cases, table.drop_columns("row"))
    verifier.compare(
        findings,
        independent="*",
        corrected=corrected_claims(question.model),
        rounding={"options": space.numbers.error},
    )


class _OfferCheck:
    """Goes through one row's options in order."""

    def __init__(self, space: Space, menus: list[Menu], point: Floats, goals: list[tuple[Side, ...]]) -> None:
        self._space, self._point, self._goals = space, point, goals
        self._groups: list[Actions] = []
        for menu in menus:
            values, (costs,) = menu.options(point[list(menu.features), None])
            order = np.argsort(costs)
            self._groups.append(Actions(list(menu.features), values[:, 0, order], costs[order]).below(np.inf))
        self._barred: list[set[int]] = []
        """The groups that each earlier option changes."""
        self.is_clear = True

    def fault(self, options: list[OfferedChange]) -> str | None:
        for number, option in enumerate(options, 1):
            self._space.begin()
            cost, least = option["cost"], np.inf if option["status"] == "none" else option["cost_at_least"]
            if cost is None:
                status = "none" if least == np.inf else "unknown"
            else:
                status = "proved" if cost == least else "unknown"
            if (option["option"], option["status"]) != (number, status) or (
                cost is not None and least > cost
            ):
                return "an option's number, status or bound is wrong"
            if self._has_change_below(least * (1 - 1e-9)):
                return f"a change cheaper than option {number} exists"
            if cost is None:
                return None if number == len(options) and not option["features"] else "an option has no cost"
            if fault := self._replay(option, cost):
                return f"option {number} {fault}"
        if len(options) < self._space.settings["options"] and self._has_change_below(np.inf):
            return "it has a further option"
        return None

    def _has_change_below(self, budget: float) -> bool:
        groups = [group.below(budget) for group in self._groups]
        for goal in self._goals:
            proof = ChangeProof(self._space, self._point, goal, groups, self._barred)
            if not (budget == np.inf and proof.is_out_of_reach()) and proof.exists(budget):
                return True
        return False

    def _replay(self, option: OfferedChange, stated_cost: float) -> str | None:
        model, new = self._space.model, self._point.copy()
        for name, before, after in zip(option["features"], option["before"], option["after"], strict=True):
            i = model.names.index(name)
            new[i] = read_value(model.features[i], after)
            if before != model.features[i].show(self._point[i]):
                return "starts from another value than the row's"
        unexplained, used, cost = differs(new, self._point), set(), 0.0
        for g, (features, values, costs) in enumerate(self._groups):
            if unexplained[features].any():
                is_this_action = ~differs(values, new[features, None]).any(axis=0)
                cost += costs[is_this_action].min(initial=np.inf)
                unexplained[features] = False
                used.add(g)
        if unexplained.any() or not agree(float(cost), stated_cost, 1e-11, absolute=0):
            return "is not allowed at that cost"
        if any(earlier <= used for earlier in self._barred):
            return "repeats an earlier one"
        self._barred.append(used)
        numbers, ends = self._space.numbers, (new[:, None], self._point[:, None])
        reached = [goal for goal in self._goals if numbers.meets(goal, *ends)[0]]
        if not reached:
            return "does not change the outcome"
        self.is_clear &= any(numbers.is_clear(goal, *ends)[0] for goal in reached)
        return None
