"""The findings of `raters analyze`."""

from collections.abc import Mapping, Sequence

import numpy as np

from proofglass.core import blocks
from proofglass.core.claims import Claim, Measured, Proved, Unknown
from proofglass.core.findings import Findings
from proofglass.raters import sections
from proofglass.raters.findings.shared import assemble
from proofglass.raters.inputs.study import Study
from proofglass.raters.model.evidence import FALSE_DISCOVERIES, Analysis, Estimate, GroupStatistics, Row

_MEANINGS = {
    "irr": "Agreement inside {} is {:.3f}.",
    "xrr": "Agreement between {} and everyone else is {:.3f}.",
    "gai": "The cohesion (GAI) of {} is {:.3f}; above 1, it shares a view that others do not.",
    "higher": "A rating from {} exceeds another rater's on the same item with probability {:.3f}.",
}

_TABLES = {"groups": "Groups", "missed": "Items that are harmful to a group", "careless": "Raters to look at"}


def of_analysis(study: Study, analysis: Analysis, exhibits: Sequence[blocks.Block]) -> Findings:
    """`exhibits` show the most divisive items."""
    flagged = len(analysis.careless)
    text = f"{flagged:,} of {len(study.raters):,} raters may be careless. They are listed, and not removed."
    claims = [
        *(_alpha(study, topic, estimate) for topic, estimate in analysis.alphas.items()),
        *_differences(analysis),
        *_group_claims(study, [group for group in analysis.groups if group.topic is None]),
        *_missed(study, analysis),
        Proved(id="careless", text=text, value=flagged, certificate="the ratings", detail=not flagged),
    ]
    rows: dict[str, Sequence[Mapping[str, object]]] = {
        "groups": list(map(_row, analysis.groups)),
        "missed": analysis.missed,
        "pools": analysis.pools,
        "careless": analysis.careless,
        "divisive": analysis.divisive,
    }
    drawn = [
        *sections.groups(study, analysis.groups),
        *sections.pools(analysis.pools),
        *sections.divisive(study, analysis.divisive, exhibits),
    ]
    return assemble(study, "Whose idea of harm the ratings hold", claims, rows, drawn, _TABLES)


def _row(group: GroupStatistics) -> Row:
    row: Row = {"group": group.group, "topic": group.topic, "raters": group.raters}
    for name, estimate in group.estimates.items():
        row |= {name: estimate.value, f"{name}_margin": estimate.margin}
    row |= {f"{name}_q": q for name, q in group.q.items()}
    return row | {"missed": group.missed, "missed_by_chance": group.missed_by_chance}


def _alpha(study: Study, topic: str | None, alpha: Estimate) -> Claim:
    id, about = ("alpha", "") if topic is None else (f"topic/{topic}/alpha", f" on {topic}")
    text = f"Krippendorff's alpha ({study.design.level}) over all raters{about} is {alpha.value:.3f}."
    return _estimate(id, text, alpha, len(study.raters), detail=bool(topic))


def _estimate(id: str, text: str, estimate: Estimate, n: int, *, detail: bool) -> Claim:
    value, margin = estimate.value, estimate.margin
    if np.isnan(value):
        reason, remedy = (
            "Too few items have two ratings, or the ratings do not vary.",
            "Have more raters rate the same items.",
        )
        return Unknown(id=id, text=f"{id} is not defined.", reason=reason, remedy=remedy, detail=detail)
    interval = (value - margin, value + margin)
    return Measured(
        id=id,
        text=text,
        value=value,
        interval=interval,
        n=n,
        unit="raters",
        how="jackknife over raters, for these items",
        detail=detail,
    )


def _differences(analysis: Analysis) -> list[Claim]:
    if not analysis.groups:
        return []
    tests = [q for group in analysis.groups for q in group.q.values() if not np.isnan(q)]
    count = int(sum(q <= FALSE_DISCOVERIES for q in tests))
    text = f"{count} of {len(tests)} tests find that a group differs, at a false discovery rate of 5%."
    caveat = (
        f"Two-sided tests on {analysis.permutations:,} permutations of raters. A difference may go unfound."
    )
    return [
        Proved(
            id="differences",
            text=text,
            value=count,
            certificate="tables/groups.parquet",
            assumptions=(caveat,),
        )
    ]


def _group_claims(study: Study, groups: list[GroupStatistics]) -> list[Claim]:
    found = sorted(
        (q, group.group, name) for group in groups for name, q in group.q.items() if q <= FALSE_DISCOVERIES
    )
    strongest = [(group, name) for _, group, name in found[:6]]
    return [
        _estimate(
            f"group/{group.group}/{name}",
            _MEANINGS[name].format(group.group, estimate.value),
            estimate,
            group.raters,
            detail=(group.group, name) not in strongest,
        )
        for group in groups
        for name, estimate in group.estimates.items()
        if name != "higher" or study.harm is not None
    ]


def _missed(study: Study, analysis: Analysis) -> list[Claim]:
    if not study.groups:
        return []
    if study.harmful is None:
        reason, remedy = "It is not known which ratings mean harm.", "Give --harmful, and --scale for words."
        return [
            Unknown(id="missed_items", text="What the majority misses is open.", reason=reason, remedy=remedy)
        ]

    def count(id: str, who: str, items: set[str]) -> Claim:
        text = f"{len(items):,} of {len(study.items):,} items are harmful to most of some group, but safe by {who}."
        caveat = "Small groups give some such items by chance: the table of groups says how many."
        return Proved(id=id, text=text, value=len(items), certificate="the ratings", assumptions=(caveat,))

    claims = [
        count("missed_items", "the majority", {row["item"] for row in analysis.missed if row["by_majority"]})
    ]
    if analysis.has_policy:
        items = {row["item"] for row in analysis.missed if row["by_policy"]}
        claims.append(count("missed_by_policy", "the policy label", items))
    return claims
