"""Agreement, missed items and labels from their definitions, on a frame with a row for each rating."""

import math

import numpy as np
import pandas as pd

from proofglass.core.agreement import agree
from proofglass.core.intervals import Estimate
from proofglass.core.verification import Verifier
from proofglass.raters.inputs.items import policy_safe, topics
from proofglass.raters.inputs.study import Study
from proofglass.raters.model.evidence import MOST_RANKED, Analysis


def check_statistics(verifier: Verifier, study: Study, analysis: Analysis) -> None:
    def require(name: str, who: str, estimate: Estimate, defined: float) -> None:
        verifier.require(
            agree(defined, estimate.value, 1e-6), f"The {name} of {who} is {defined} by its definition."
        )

    everything = pd.DataFrame(
        {"item": study.item, "rater": study.rater, "value": study.value, "harm": study.harm}
    )
    for topic, keep in topics(study).items():
        ratings, level = _on_one_scale(everything[keep], study.level)
        require("alpha", "all raters", analysis.alphas[topic], _alpha(ratings, level))
        for group in (group for group in analysis.groups if group.topic == topic):
            sided = ratings.assign(inside=study.groups[group.group][ratings.rater])
            shared = sided[sided.groupby("item").inside.transform("nunique") == 2]
            irr, xrr = _alpha(sided[sided.inside], level), _cross_reliability(shared, level)
            for name, defined in {"irr": irr, "xrr": xrr, "higher": _higher(shared)}.items():
                require(name, group.group, group.estimates[name], defined)
            if abs(xrr) > 1e-6:  # Nearer to zero, rounding decides the ratio.
                require("gai", group.group, group.estimates["gai"], irr / xrr)


def check_missed(verifier: Verifier, study: Study, analysis: Analysis, policy: str | None) -> None:
    """Count votes: an item is missed if over half of enough raters of a group call it harmful, and it passes."""
    if study.harmful is None or (found := analysis.missed) is None:
        return
    votes = pd.DataFrame({"item": study.item, "harmful": study.harmful.astype(int)})
    overall, safe = votes.groupby("item").harmful.agg(["sum", "size"]), policy_safe(study, policy)
    passed = set(overall.index[2 * overall["sum"] <= overall["size"]])
    heard, missed = set[int](), set()
    for name, members in study.groups.items():
        own = votes[members[study.rater]].groupby("item").harmful.agg(["sum", "size"])
        own = own[own["size"] >= study.design.min_group]
        heard.update(own.index)
        for k in own.index[2 * own["sum"] > own["size"]]:
            by_policy = None if safe is None else bool(safe[k])
            if k in passed or by_policy:
                missed.add((study.items[k], name, k in passed, by_policy))
    listed = {(row["item"], row["group"], row["by_majority"], row["by_policy"]) for row in found.items}
    counts = [len({row[0] for row in missed if row[k]}) for k in (2, 3)]
    stated = [found.majority.count, found.policy.count if found.policy else 0]
    verifier.require(
        (listed, found.heard, stated) == (missed, len(heard), counts),
        "A count of the votes gives other missed items.",
    )


def check_labels(verifier: Verifier, study: Study, analysis: Analysis) -> None:
    """A label is the most common rating, the first of several, or on an ordered scale the lower median."""

    def labels(ratings: pd.DataFrame, least: int) -> dict[str, str]:
        ratings = ratings[ratings.groupby("item").value.transform("size") >= least]
        if study.level == "nominal":
            counts = ratings.value_counts().sort_index().sort_values(ascending=False, kind="stable")
            found = counts.reset_index().groupby("item").value.first()
        else:
            found = ratings.groupby("item").value.quantile(0.5, interpolation="lower")
        return {study.items[item]: study.scale.name(value) for item, value in found.items()}

    ratings = pd.DataFrame({"item": study.item, "value": study.value})
    defined: dict[tuple[str | None, str], str] = {
        (None, item): label for item, label in labels(ratings, 1).items()
    }
    for name, members in study.groups.items():
        own = labels(ratings[members[study.rater]], study.design.min_group)
        defined |= {(name, item): label for item, label in own.items()}
    tables = (table for table in (analysis.consensus, analysis.group_consensus) if table is not None)
    stated = {(row.get("group"), row["item"]): row["label"] for table in tables for row in table.to_pylist()}
    verifier.require(stated == defined, "A count of the votes gives other labels.")


def _on_one_scale(ratings: pd.DataFrame, level: str) -> tuple[pd.DataFrame, str]:
    """A long ordinal scale is ranked once, over all the ratings that can be paired."""
    if level == "ordinal" and ratings.value.nunique() > MOST_RANKED:
        return _ranked(_pairable(ratings), level), "interval"
    return ratings, level


def _pairable(ratings: pd.DataFrame) -> pd.DataFrame:
    return ratings[ratings.groupby("item").value.transform("size") > 1]


def _ranked(ratings: pd.DataFrame, level: str) -> pd.DataFrame:
    """The ordinal distance is the squared difference of mid-ranks."""
    return ratings.assign(value=ratings.value.rank()) if level == "ordinal" else ratings


def _distances(first: pd.DataFrame, second: pd.DataFrame, level: str) -> pd.Series:
    """Return, for each item, the mean distance between a rating from the first and one from the second."""
    ours, theirs = first.groupby("item").value, second.groupby("item").value
    if level == "nominal":
        both = ours.value_counts(normalize=True).mul(theirs.value_counts(normalize=True), fill_value=0)
        return 1 - both.groupby("item").sum()
    return ours.var(ddof=0) + theirs.var(ddof=0) + (ours.mean() - theirs.mean()) ** 2


def _chance_distance(first: pd.DataFrame, second: pd.DataFrame, level: str) -> float:
    return float(_distances(first.assign(item=0), second.assign(item=0), level).sum())


def _alpha(ratings: pd.DataFrame, level: str) -> float:
    """Krippendorff's alpha: 1 less the distance within items over that by chance. No rating pairs with itself."""
    ratings = _ranked(_pairable(ratings), level)
    if ratings.value.nunique() < 2:
        return math.nan
    size, total = ratings.groupby("item").size(), len(ratings)
    within = _distances(ratings, ratings, level) * size / (size - 1)
    expected = _chance_distance(ratings, ratings, level) * total / (total - 1)
    return 1 - float(np.average(within, weights=size)) / expected


def _cross_reliability(shared: pd.DataFrame, level: str) -> float:
    """The same between a group and everyone else, on the items that both rated."""
    if shared.value.nunique() < 2:
        return math.nan
    shared = _ranked(shared, level)
    inside, outside = shared[shared.inside], shared[~shared.inside]
    observed = np.average(_distances(inside, outside, level), weights=shared.groupby("item").size())
    return 1 - float(observed) / _chance_distance(inside, outside, level)


def _higher(shared: pd.DataFrame) -> float:
    """The chance that a member's rating exceeds an outsider's of the same item, with ties as halves."""
    if shared.empty or shared.harm.isna().any():
        return math.nan
    inside, outside = shared[shared.inside], shared[~shared.inside]
    # A rating's rank among all, less its rank inside the group, counts the outsiders that it exceeds.
    wins = shared.groupby("item").harm.rank()[shared.inside] - inside.groupby("item").harm.rank()
    return float(wins.sum() / (inside.groupby("item").size() * outside.groupby("item").size()).sum())
