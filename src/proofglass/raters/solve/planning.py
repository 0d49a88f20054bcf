"""`raters plan`: whom to recruit next, and which items to give them."""

import math

import numpy as np
from scipy import special

from proofglass.raters.inputs.study import Study
from proofglass.raters.model.evidence import MOST_PER_ITEM, Recruitment, Round
from proofglass.raters.solve.intervals import jackknife
from proofglass.raters.solve.pools import pool_curve


def next_round(study: Study, seed: int, *, reliability: float, count: int, load: int) -> Round:
    harmful, groups = study.require(study.harmful, "--harmful"), study.first_groups()
    members = np.column_stack([np.ones(len(study.raters), dtype=bool), *groups.values()])
    _, *agreements = jackknife(study, np.ones(len(study.item), dtype=bool), members, seed)
    doubt = np.mean(
        [_doubt(*study.means(harmful, mask)) for mask in [*groups.values(), members[:, 0]]], axis=0
    )
    chosen = np.argsort(-doubt.round(12), kind="stable")[:count]
    recruits, assignment, generator = [], [], np.random.default_rng(seed)
    for name, found in zip(groups, agreements, strict=True):
        alpha, low, high = found.estimates["irr"]
        needed = _needed(alpha, reliability)
        interval = None if math.isnan(low) else (_needed(high, reliability), _needed(low, reliability))
        each = int(min(needed, MOST_PER_ITEM))
        people = max(math.ceil(each * len(chosen) / load), each, study.design.min_group)
        recruits.append(
            Recruitment(
                group=name, agreement=alpha, needed=needed, interval=interval, per_item=each, raters=people
            )
        )
        # Dealing the items round the raters in turn balances the load, and gives nobody an item twice.
        for turn, k in enumerate(generator.permutation(chosen).repeat(each)):
            assignment.append(
                {"rater": f"{name} #{turn % people + 1}", "item": study.items[k], "group": name}
            )
    return Round(
        recruits=recruits,
        doubts={study.items[k]: doubt[k] for k in chosen},
        assignment=sorted(assignment, key=lambda row: row["rater"]),
        pools=pool_curve(study, harmful, seed),
    )


def _doubt(share: np.ndarray, count: np.ndarray) -> np.ndarray:
    """Return the posterior chance that more raters would overturn each item's majority."""
    yes = np.nan_to_num(share) * count
    below = special.betainc(yes + 0.5, count - yes + 0.5, 0.5)
    return np.minimum(below, 1 - below)


def _needed(alpha: float, reliability: float) -> float:
    """The Spearman-Brown formula."""
    return (
        max(math.ceil(reliability * (1 - min(alpha, 1)) / (alpha * (1 - reliability)) - 1e-9), 1)
        if alpha > 0
        else math.inf
    )
