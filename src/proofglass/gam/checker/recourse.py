"""Checking `gam recourse`: each change is allowed and works, and none is cheaper than stated."""

import itertools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from proofglass.core.agreement import agree
from proofglass.core.progress import track
from proofglass.core.run import Run
from proofglass.core.verification import Refuted, Verifier
from proofglass.gam.checker.changes import Actions, ChangeProof
from proofglass.gam.checker.setting import predictions
from proofglass.gam.checker.space import Space
from proofglass.gam.checker.stored import (
    compare_setting,
    corrected_claims,
    read_value,
    reopen,
    require_clear,
    rescore,
    stored_columns,
    stored_rule,
)
from proofglass.gam.checker.views import tree_view
from proofglass.gam.findings.recourse import of_recourse
from proofglass.gam.findings.rows import beside
from proofglass.gam.inputs.applicants import with_spreads
from proofglass.gam.inputs.changes import Changes, read_changes
from proofglass.gam.inputs.question import unit_mask
from proofglass.gam.model.decision import Decision, Side
from proofglass.gam.model.evidence import CHANGE_CERTIFICATES, OfferedChange
from proofglass.gam.model.structure import Floats, Model, differs

if TYPE_CHECKING:
    from proofglass.gam.checker.tree_proofs import TreeView


def check(run: Run, verifier: Verifier) -> None:
    question, settings = reopen(run, verifier), run.settings
    if verifier.older:
        compare_setting(run, verifier, question, ["recourse", "no_recourse"])
        return
    background = verifier.input("background") if "background" in run.inputs else None
    question = with_spreads(question, background, None, settings["spreads_of_the_table"])
    model, columns = question.model, question.cases.columns
    asked = (settings["rules"], settings["protected"], settings["target"])
    changes = read_changes(model, question.decision, stored_rule(run), *asked, columns)
    decision, target = changes.decision, changes.target
    verifier.require(_keeps_the_margin(model, decision, settings), "The margin is not the one in the rules.")
    space, outcomes, totals = rescore(run, question)
    wanting = decision.wanting(outcomes, target)
    names = ["row", "option", "status", "features", "before", "after", "cost", "cost_at_least"]
    table, view = stored_columns(run, "options", names, None), tree_view(space)
    if view is not None:
        table = beside(table, stored_columns(run, "proofs", CHANGE_CERTIFICATES, len(table)))
    grouped = itertools.groupby(table.to_pylist(), lambda option: option["row"])
    by_row = [list(options) for _, options in grouped]
    if len(by_row) != len(wanting):
        raise Refuted("The table does not have the rows that want another outcome.")
    for k, options in zip(track(wanting, "Checking"), by_row, strict=True):
        offer = _OfferCheck(space, view, changes, columns[:, k], decision.goals(outcomes[k], target))
        fault = offer.fault(options)
        require_clear(verifier, offer.is_clear)
        verifier.require(fault is None, f"Row {question.cases.rows[k]}: {fault}.")
    cases = np.repeat(wanting, [len(options) for options in by_row])
    findings = of_recourse(question, changes, outcomes, totals, cases, table.drop_columns("row"))
    verifier.compare(
        findings,
        independent="*",
        corrected=corrected_claims(question.model),
        rounding={"options": space.numbers.error},
    )


def _keeps_the_margin(model: Model, decision: Decision, settings: Mapping[str, Any]) -> bool:
    """The solver inverts the link. This puts the aims through it."""
    margin = settings["rules"].get("margin", 0)
    if decision.aims is None or decision.kind != "threshold":
        return (decision.aims or (0, 0)) == (margin, margin)
    levels = np.array([[decision.bar], *([aim] for aim in decision.aims)])
    if settings["threshold"] is None or model.classes is None:
        levels = predictions(model, levels)
    at_the_bar, *aims = levels[:, -1]
    closed = (
        decision.adverse,
        None if settings["target"] is None else 1 - decision.labels.index(settings["target"]),
    )
    wanted = [at_the_bar + sign * margin * (outcome not in closed) for outcome, sign in enumerate((-1, 1))]
    return agree(aims, wanted, absolute=1e-6 * margin)


class _OfferCheck:
    """Goes through one row's options in order."""

    def __init__(
        self,
        space: Space,
        view: "TreeView | None",
        changes: Changes,
        point: Floats,
        goals: list[tuple[Side, ...]],
    ) -> None:
        self._space, self._point, self._goals, menus = space, point, goals, changes.menus
        self._trees, self._cap = (
            view and view.row(point),
            space.settings["rules"].get("max_changes") or len(point),
        )
        self._protected = unit_mask(space.model, space.settings["protected"], "--protected")
        self._protected |= unit_mask(space.model, space.settings["rules"].get("protected", ()), "protected")
        self._groups: list[Actions] = []
        for menu in menus:
            values, (costs,) = menu.options(point[list(menu.features), None])
            order = np.argsort(costs)
            self._groups.append(Actions(list(menu.features), values[:, 0, order], costs[order]).below(np.inf))
        self._barred: list[set[int]] = []
        """The groups that each earlier option changes."""
        self.is_clear = True

    def fault(self, options: list[OfferedChange]) -> str | None:
        last_proof = options[-1].get("last_proof", [])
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
            if self._has_change_below(least * (1 - 1e-9), option.get("proof", [])):
                return f"a change cheaper than option {number} is not ruled out"
            if cost is None:
                return None if number == len(options) and not option["features"] else "an option has no cost"
            if fault := self._replay(option, cost):
                return f"option {number} {fault}"
        budget = np.inf if len(options) < self._space.settings["options"] else 0
        return "it may have a further option" if self._has_change_below(budget, last_proof) else None

    def _has_change_below(self, budget: float, certificate: list[int]) -> bool:
        if not budget:
            return bool(certificate)
        groups = [group.below(budget) for group in self._groups]
        if self._trees:
            return not self._trees.has_no_change(
                self._goals, groups, budget, self._cap, self._barred, certificate
            )
        for goal in self._goals:
            proof = ChangeProof(self._space, self._point, goal, groups, self._barred, self._cap)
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
        moved = [differs(new, self._point)[list(group)].any() for group in self._space.groups]
        if len(used) > self._cap or (self._protected & moved).any():
            return "changes too much, or something protected"
        if any(earlier <= used for earlier in self._barred):
            return "repeats an earlier one"
        self._barred.append(used)
        numbers, ends = self._space.numbers, (new[:, None], self._point[:, None])
        reached = [goal for goal in self._goals if numbers.meets(goal, *ends)[0]]
        if not reached:
            return "does not change the outcome"
        self.is_clear &= any(numbers.is_clear(goal, *ends)[0] for goal in reached)
        return None
