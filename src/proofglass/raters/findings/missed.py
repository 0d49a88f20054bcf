"""The claims on whose view the majority misses."""

from proofglass.core.claims import Claim, Measured, Proved, Unknown
from proofglass.core.errors import counted, some
from proofglass.raters.inputs.study import Study
from proofglass.raters.model.evidence import NAMING, Excess, Missed

_MORE = "Recruit more raters of the groups in question; `raters plan` says where their ratings settle most."


def missed_claims(study: Study, missed: Missed | None, permutations: int) -> list[Claim]:
    if not study.groups:
        return []
    if missed is None:
        reason, remedy = "It is not known which ratings mean harm.", "Give --harmful, and --scale for words."
        return [
            Unknown(id="missed_items", text="What the majority misses is open.", reason=reason, remedy=remedy)
        ]
    judges = {
        "missed_items": ("the majority", missed.majority),
        "missed_by_policy": ("the policy label", missed.policy),
    }
    claims: list[Claim] = []
    for id, (who, found) in judges.items():
        if found:
            claims += _counted(study, id, who, found, missed.heard, permutations)
    return [*claims, _groups(missed, permutations), _items(missed)] if missed.heard else claims


def _counted(study: Study, id: str, who: str, found: Excess, heard: int, permutations: int) -> list[Claim]:
    least = study.design.min_group
    if not heard:
        reason, remedy = (
            f"No item has {least} raters of one group.",
            f"Give items {least} raters of each group.",
        )
        text = f"What {who} misses is open."
        return [
            Unknown(id=f"{id}/excess", text=text, reason=reason, remedy=remedy, detail=True),
            Unknown(id=id, text=text, value=0, reason=reason, remedy=remedy),
        ]
    chance, excess = found.by_chance, found.excess
    verdict = "which is more than noise" if excess.low > 0 else "which could be noise"
    return [
        Measured(
            id=f"{id}/excess",
            text=f"{who.capitalize()} passes {counted(found.count, 'item')} that most of some group find harmful, and "
            f"chance alone gives {chance.value:,.0f} ({chance.low:,.0f} to {chance.high:,.0f}). The excess is "
            f"{round(excess.value):,}, {verdict}.",
            value=excess.value,
            interval=excess.interval,
            level=found.level,
            n=len(study.raters),
            unit="raters",
            how=f"{permutations:,} shuffles of the raters' demographics, widened by a bootstrap of raters",
            detail=id != "missed_items",
        ),
        Proved(
            id=id,
            text=f"Of the {heard:,} items with {least} raters or more of one group, {found.count:,} are harmful to "
            f"most of such a group, but safe by {who}.",
            value=found.count,
            certificate="the ratings",
            assumptions=(f"This counts what chance gives too: {id}/excess is the part beyond it.",),
            detail=id == "missed_items",
        ),
    ]


def _groups(missed: Missed, permutations: int) -> Claim:
    views = sorted(missed.views, key=lambda view: (view["p"], view["by_chance"] - view["missed"]))
    said = [
        f"{view['group']} ({counted(view['missed'], 'item')}, against {view['by_chance']:,.0f} by chance)"
        for view in views
    ]
    if named := sum(view["beyond_noise"] for view in views):
        return Measured(
            id="missed_groups",
            text=f"The majority misses the view of {some(said[:named], 6)}.",
            value=named,
            interval=(named, len(views)),
            n=len(views),
            unit="groups",
            how=f"{permutations:,} shuffles and exact tests of items, which name any group wrongly in {NAMING:.1%} of "
            "studies at most; from those named to all",
        )
    nearest = f" The nearest is {said[0]}." if views[0]["missed"] > views[0]["by_chance"] else ""
    return Unknown(
        id="missed_groups",
        text="No single group's view is missed more than noise can explain.",
        value=0,
        bounds=(0, len(views)),
        reason=f"That allows for looking at {counted(len(views), 'group')}, and does not show that none is.{nearest}",
        remedy=_MORE,
    )


def _items(missed: Missed) -> Claim:
    id, rows = "missed_items/beyond_noise", [row for row in missed.items if row["beyond_noise"]]
    items = list(dict.fromkeys(row["item"] for row in sorted(rows, key=lambda row: row["q"])))
    if not items:
        return Unknown(
            id=id,
            text="No single item is missed more than noise can explain.",
            value=0,
            bounds=(0, missed.heard),
            reason="An item is listed only for a group that is named, and if its own votes are unlikely by chance.",
            remedy=_MORE,
            detail=not any(view["beyond_noise"] for view in missed.views),
        )
    return Measured(
        id=id,
        text=f"A named group's votes are more than noise on {counted(len(items), 'item')}: {some(items)}.",
        value=len(items),
        interval=(missed.certain, missed.heard),
        n=missed.heard,
        unit="items",
        how="Fisher's exact test of each item, at a false discovery rate of 5% in each group that is named; from those "
        "that pass Bonferroni's correction to all",
    )
