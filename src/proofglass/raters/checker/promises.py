"""What a plan and a threshold promise, checked by counting."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from proofglass.core.findings import Findings, as_arrow
from proofglass.core.verification import Verifier
from proofglass.raters.inputs.roster import Roster
from proofglass.raters.inputs.study import Study
from proofglass.raters.model.evidence import CALIBRATE, Thresholds, split


def check_round(
    verifier: Verifier, study: Study, roster: Roster, findings: Findings, budget: int | None
) -> None:
    """Count the tables of a plan against the ratings, the roster, the budget and the plan's own claims."""
    rows = {name: as_arrow(table).to_pylist() for name, table in findings.tables.items()}
    pairs, groups = [(row["rater"], row["item"]) for row in rows["assignment"]], list(roster.groups)
    group_of = {
        name: groups[place] for name, place in zip(roster.names, roster.group, strict=True) if place >= 0
    }
    seen = {
        (study.raters[rater], study.items[item]) for rater, item in zip(study.rater, study.item, strict=True)
    }
    loads = Counter(rater for rater, _ in pairs)
    verifier.require(
        len(set(pairs) - seen - set(roster.passed)) == len(pairs),
        "The assignment gives a rater an item twice.",
    )
    verifier.require(
        all(loads[name] <= most for name, most in zip(roster.names, roster.loads, strict=True)),
        "The assignment gives a rater more than their load.",
    )
    have = Counter(
        (name, study.items[item])
        for name, members in roster.groups.items()
        for item in study.item[members[study.rater]]
    )
    more, unstaffed = (
        Counter({(row["group"], row["item"]): row[name] for row in rows["orders"]})
        for name in ("more", "unstaffed")
    )
    verifier.require(
        all(row["have"] == have[row["group"], row["item"]] for row in rows["orders"])
        and Counter((group_of.get(rater, ""), item) for rater, item in pairs) + unstaffed == more,
        "The orders do not match the ratings that are there and the assignment.",
    )
    if budget is None:
        wanted = {
            (own["group"], row["item"]): own["per_item"]
            for own in rows["recruit"]
            for row in rows["priority"]
        }
        verifier.require(more == Counter(wanted) - have, "The orders are not what the items lack.")
    else:
        verifier.require(more.total() <= budget, "The orders exceed the budget.")
    lacking = [[count for (own, _), count in unstaffed.items() if own == group] for group in groups]
    recruits = sum(max([-(-sum(counts) // roster.usual_load), *counts]) for counts in lacking)
    counted = {"ratings": more.total(), "raters": len(loads) + recruits, "recruits": recruits}
    for claim in (claim for claim in findings.claims if claim.id in counted):
        verifier.require(
            claim.value == counted[claim.id], f'A count gives {counted[claim.id]} for "{claim.id}".'
        )


def check_thresholds(
    verifier: Verifier,
    study: Study,
    steering: Thresholds,
    scores: Mapping[str, np.ndarray],
    seed: int,
    *,
    learned: bool,
) -> None:
    """If k - 1 of n calibration scores are below the threshold, a new one is with a chance of k / (n + 1) at most."""
    calibrating = split(len(study.items), seed, learned) == CALIBRATE
    vote = np.where(study.require(study.harmful, "--harmful"), 1, -1)
    for each in steering.calibrations:
        if each.threshold is not None:
            harms = np.bincount(study.item, study.groups[each.group][study.rater] * vote) > 0
            own = scores[each.group][calibrating & harms]
            below, count = (own < each.threshold).sum(), np.isfinite(own).sum()
            holds = (below + 1) / (count + 1) <= steering.miss_rate + 1e-12
            verifier.require(holds, f"The threshold of {each.group} is too high for the guarantee.")
