"""The findings of `raters plan`."""

import math
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pyarrow as pa

from proofglass.core.claims import Claim, Measured, Proved, Unknown
from proofglass.core.errors import counted, listed
from proofglass.core.findings import Findings
from proofglass.raters import sections
from proofglass.raters.findings.shared import FRAIL, JACKKNIFE, MORE_RATERS, Rows, assemble
from proofglass.raters.inputs.roster import Roster
from proofglass.raters.inputs.study import Study
from proofglass.raters.model.evidence import MOST_PER_ITEM, Need, Round

_TABLES = {
    "recruit": "What each group gives, and whom to recruit",
    "orders": "The ratings to get",
    "priority": "The least settled items",
    "assignment": "The assignment",
}


def of_round(study: Study, roster: Roster, planned: Round, budget: int | None) -> Findings:
    orders, groups, items = planned.orders, list(roster.groups), np.array(roster.items, dtype=object)
    people, assigned = np.array(orders.assignment, dtype=int).reshape(-1, 2).T
    working = np.bincount(roster.group[np.unique(people)], minlength=len(groups))
    # Nobody rates an item twice, or more items than their load.
    recruits = [max(math.ceil(own.sum() / roster.usual_load), int(own.max())) for own in orders.unstaffed]
    rank, group = np.nonzero(orders.more[:, orders.items].T)
    cells = group, orders.items[rank]
    tables: dict[str, dict[str, object]] = {
        "recruit": {
            "group": groups,
            "agreement": [need.agreement for need in planned.needs],
            "per_item": [need.per_item for need in planned.needs],
            "raters": working + recruits,
            "recruits": recruits,
            "have": orders.have[:, orders.items].sum(axis=1),
            "more": orders.more.sum(axis=1),
            "unstaffed": orders.unstaffed.sum(axis=1),
            "wrong_now": orders.wrong_now,
            "wrong_after": orders.wrong_after,
            "unheard_now": orders.unheard_now,
            "unheard_after": orders.unheard_after,
        },
        "orders": {
            "item": _texts(items[cells[1]]),
            "group": _texts([groups[k] for k in group]),
            "have": orders.have[cells],
            "more": orders.more[cells],
            "unstaffed": orders.unstaffed[cells],
        },
        "priority": {"item": _texts(items[orders.items]), "doubt": orders.doubt[orders.items]},
        # It has no column of groups, which would tell each rater's demographics.
        "assignment": {"rater": _texts([roster.names[k] for k in people]), "item": _texts(items[assigned])},
    }
    rows: dict[str, Rows] = {name: pa.table(columns) for name, columns in tables.items()}
    rows["pools"] = planned.pools
    claims = [
        _ratings(planned, budget),
        *_staffing(planned, roster, int(working.sum()), recruits),
        *(
            _need(need, int(study.groups[need.group].sum()))
            for need in planned.needs
            if need.group in study.groups
        ),
    ]
    drawn = [*sections.settled(groups, orders), *sections.pools(planned.pools)]
    found = assemble(study, "The next round of ratings", claims, rows, drawn, _TABLES)
    return replace(found, warnings=[*found.warnings, *roster.warnings])


def _texts(texts: Collection[str]) -> pa.Array:
    return pa.array(texts, pa.string())


def _ratings(planned: Round, budget: int | None) -> Claim:
    orders = planned.orders
    more, items = int(orders.more.sum()), counted(len(orders.items), "item")
    if budget is None:
        asked = sum(need.per_item for need in planned.needs) * len(orders.items)
        text = (
            f"For a reliable mean from each group, the least settled {items} need {asked:,} ratings. The data hold "
            f"{asked - more:,} of them, and the next round gets {more:,}."
        )
    else:
        text = f"The next round gets {counted(more, 'rating')} of {items}, where they settle most."
        if more < budget:
            text += f" {budget - more:,} of the budget are left: nobody is free to give one that would settle anything."
    forecast = (
        "The counts are exact. How settled an item is, and what a rating adds, is the planner's forecast."
    )
    return Proved(
        id="ratings", text=text, value=more, certificate="tables/orders.parquet", assumptions=(forecast,)
    )


def _staffing(planned: Round, roster: Roster, working: int, recruits: list[int]) -> list[Claim]:
    given, lacking = len(planned.orders.assignment), int(planned.orders.unstaffed.sum())
    whose = "on the roster" if roster.is_given else "already in the study"
    assigned = f" The assignment gives {counted(given, 'rating')} to {working:,} who are {whose}."
    wanted = listed(
        f"{count:,} of {name}" for name, count in zip(roster.groups, recruits, strict=True) if count
    )
    text = f"Recruit {wanted} for the {counted(lacking, 'rating')} that nobody {whose} can give"
    return [
        Proved(
            id="raters",
            text=f"The round takes {counted(working + sum(recruits), 'rater')}.{assigned if given else ''}",
            value=working + sum(recruits),
            certificate="tables/assignment.parquet",
        ),
        Proved(
            id="recruits",
            text=f"{text}, and plan again with them on --roster."
            if lacking
            else "Nobody needs to be recruited.",
            value=sum(recruits),
            certificate="tables/recruit.parquet",
            detail=not lacking,
        ),
    ]


def _need(need: Need, n: int) -> Claim:
    name, needed = need.group, need.needed
    id = f"group/{name}/per_item"
    if needed > MOST_PER_ITEM:
        reason = f"They agree too little for {MOST_PER_ITEM} ratings an item to be enough."
        return Unknown(
            id=id,
            text=f"How many raters of {name} an item needs is open.",
            reason=reason,
            remedy="Clarify the question.",
        )
    if need.interval is None:
        return Unknown(
            id=id,
            text=f"An item may need {needed} raters of {name}.",
            value=needed,
            reason=FRAIL,
            remedy=MORE_RATERS,
        )
    how = f"Spearman-Brown on the group's alpha: {JACKKNIFE}"
    return Measured(
        id=id,
        text=f"An item needs {needed} raters of {name}.",
        value=needed,
        interval=need.interval,
        n=n,
        unit="raters",
        how=how,
    )
