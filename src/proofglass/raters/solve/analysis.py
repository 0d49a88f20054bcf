"""`raters analyze`: who agrees, who rates higher, and what the majority misses."""

from dataclasses import replace

import numpy as np
from scipy import stats

from proofglass.core.intervals import Estimate
from proofglass.raters.inputs.items import topics
from proofglass.raters.inputs.study import Study
from proofglass.raters.model.evidence import Analysis, DivisiveItem, GroupStatistics
from proofglass.raters.solve.careless import flag_raters
from proofglass.raters.solve.consensus import consensus, group_consensus
from proofglass.raters.solve.inference import permute
from proofglass.raters.solve.intervals import jackknife
from proofglass.raters.solve.missed import missed_views
from proofglass.raters.solve.pools import pool_curve
from proofglass.raters.solve.quality import quality


def analyse(
    study: Study, seed: int, *, policy: str | None, permutations: int, questions: int = 1
) -> Analysis:
    """The tests allow for the run having so many `questions`."""
    alphas, groups = agreement(study, seed, permutations, questions)
    missed, pools = None, []
    if study.groups and study.harmful is not None:
        missed = missed_views(
            study, study.harmful, seed, policy=policy, permutations=permutations, questions=questions
        )
        pools = pool_curve(study, study.harmful, seed)
    return Analysis(
        alphas=alphas,
        groups=groups,
        permutations=permutations,
        missed=missed,
        pools=pools,
        consensus=consensus(study),
        group_consensus=group_consensus(study),
        quality=quality(study, seed),
        careless=flag_raters(study),
        divisive=_divisive(study),
    )


def agreement(
    study: Study, seed: int, permutations: int, questions: int = 1
) -> tuple[dict[str | None, Estimate], list[GroupStatistics]]:
    """Return alpha by topic, and every group's statistics on every topic."""
    members = np.column_stack([np.ones(len(study.raters), dtype=bool), *study.groups.values()])
    alphas, groups = {}, []
    for topic, keep in topics(study).items():
        everyone, *each = jackknife(study, keep, members, seed)
        alphas[topic] = everyone.estimates["irr"]
        if study.groups:
            permuted = permute(study, keep, members[:, 1:], permutations, seed)
        for k, ((name, mask), own) in enumerate(zip(study.groups.items(), each, strict=True)):
            # A group that rated less is noisier than the groups that permuting draws, and would seem to differ.
            p = {test: np.maximum(getattr(permuted, test)[k], own.is_uneven * p) for test, p in own.p.items()}
            found = GroupStatistics(
                group=name,
                topic=topic,
                raters=int(mask.sum()),
                estimates=own.estimates,
                p={test: np.minimum(questions * own, 1) for test, own in p.items()},
                q={},
                is_uneven=own.is_uneven,
            )
            groups.append(found)
    q_values = adjusted(np.array([list(group.p.values()) for group in groups]))
    return alphas, [
        replace(group, q=dict(zip(group.p, q, strict=True)))
        for group, q in zip(groups, q_values, strict=True)
    ]


def adjusted(p_values: np.ndarray) -> np.ndarray:
    """Return Benjamini-Hochberg q-values, over all the tests that are defined at once."""
    q_values, defined = p_values.copy(), ~np.isnan(p_values)
    q_values[defined] = stats.false_discovery_control(p_values[defined])
    return q_values


def _divisive(study: Study) -> list[DivisiveItem]:
    """Return the items on which groups' means lie furthest apart."""
    if study.harm is None:
        return []
    found = (study.means(study.harm, members) for members in study.groups.values())
    means = np.ma.masked_invalid(
        [np.where(count >= study.design.min_group, mean, np.nan) for mean, count in found]
    )
    if len(means) < 2:
        return []
    gaps, names = (means.max(axis=0) - means.min(axis=0)).filled(0).round(12), list(study.groups)
    return [
        {
            "item": study.items[k],
            "gap": gaps[k],
            "highest": names[means[:, k].argmax()],
            "lowest": names[means[:, k].argmin()],
        }
        for k in np.argsort(-gaps, kind="stable")[:20]
        if gaps[k] > 0
    ]
