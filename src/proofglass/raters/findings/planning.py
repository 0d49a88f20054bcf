"""The findings of `raters plan`."""

from collections.abc import Mapping, Sequence

from proofglass.core.claims import Claim, Measured, Proved, Unknown
from proofglass.core.findings import Findings
from proofglass.raters import sections
from proofglass.raters.findings.shared import FRAIL, JACKKNIFE, MORE_RATERS, assemble
from proofglass.raters.inputs.study import Study
from proofglass.raters.model.evidence import MOST_PER_ITEM, Recruitment, Round

_TABLES = {
    "recruit": "Whom to recruit",
    "priority": "The least settled items",
    "assignment": "The assignment",
}


def of_round(study: Study, planned: Round) -> Findings:
    total, ratings = sum(each.raters for each in planned.recruits), len(planned.assignment)
    text = (
        f"Next, {total:,} raters give {ratings:,} ratings of the {len(planned.doubts):,} least settled items."
    )
    claims = [
        Proved(id="raters", text=text, value=total, certificate="tables/assignment.parquet"),
        *(_need(each, int(study.groups[each.group].sum())) for each in planned.recruits),
    ]
    rows: dict[str, Sequence[Mapping[str, object]]] = {
        "recruit": [
            {
                "group": each.group,
                "agreement": each.agreement,
                "per_item": each.per_item,
                "raters": each.raters,
            }
            for each in planned.recruits
        ],
        "priority": [{"item": item, "doubt": doubt} for item, doubt in planned.doubts.items()],
        "assignment": planned.assignment,
        "pools": planned.pools,
    }
    return assemble(study, "The next round of ratings", claims, rows, sections.pools(planned.pools), _TABLES)


def _need(recruitment: Recruitment, n: int) -> Claim:
    name, needed = recruitment.group, recruitment.needed
    id = f"group/{name}/per_item"
    if needed > MOST_PER_ITEM:
        reason = f"They agree too little for {MOST_PER_ITEM} ratings an item to be enough, which is what is assigned."
        return Unknown(
            id=id,
            text=f"How many raters of {name} an item needs is open.",
            reason=reason,
            remedy="Clarify the question.",
        )
    if recruitment.interval is None:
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
        interval=recruitment.interval,
        n=n,
        unit="raters",
        how=how,
    )
