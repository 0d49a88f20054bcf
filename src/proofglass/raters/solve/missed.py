"""Whose view the majority misses, beyond what any raters of that number would show.

What chance gives is found by dealing each item's votes among its own raters, which keeps who rated what. How far
chance strays is found by shuffling whole raters' demographics, since a strict rater is strict on every item.

Of the 5% of false alarms that a study is allowed, half go to the lower end of the excess over all groups, and half to
naming groups: by how many of their items are missed, or by single items.
"""

from functools import partial

import numpy as np
from scipy import special, stats

from proofglass.core.executor import map_shards
from proofglass.core.intervals import Estimate
from proofglass.raters.inputs.items import policy_safe, topics
from proofglass.raters.inputs.study import Study
from proofglass.raters.model.evidence import FALSE_DISCOVERIES, NAMING, Excess, Missed, MissedItem, MissedView
from proofglass.raters.solve.ballot import Ballot, Draws
from proofglass.raters.solve.inference import shards_of

_BY_COUNT = 0.6
"""The part of `NAMING` that goes to the test of a group's count. The rest goes to its single items."""


def missed_views(
    study: Study, harmful: np.ndarray, seed: int, *, policy: str | None, permutations: int, questions: int = 1
) -> Missed:
    """The false alarms are shared among the run's `questions`."""
    safe = policy_safe(study, policy)
    cells, ballot = _Cells(study, harmful), Ballot(study, harmful, safe)
    shards = map_shards(partial(ballot.relabelled, seed=seed), shards_of(permutations), "Shuffling")
    shuffles, generator = Draws.joined(list(shards)), np.random.default_rng(seed)
    observed, dealt = ballot.count(), ballot.dealt(generator)
    chance = np.append(cells.chance.sum(axis=1), dealt.counts.mean(axis=0)[-2:])
    null = _null(shuffles, dealt, chance)
    spread, level = ballot.spread(generator), 1 - 0.05 / questions
    majority, by_policy = (
        _excess(observed[k], chance[k], null[:, k], dealt.counts[:, k], spread[k], level) for k in (-2, -1)
    )
    by_count = _by_count(observed[:-2], chance[:-2], null[:, :-2])
    p = np.minimum(questions * np.minimum(by_count / _BY_COUNT, cells.by_items() / (1 - _BY_COUNT)), 1)
    views = [
        MissedView(
            group=name,
            missed=int(observed[k]),
            by_chance=chance[k],
            chance_low=max(float(np.quantile(null[:, k], 0.025, method="lower")), 0),
            chance_high=float(np.quantile(null[:, k], 0.975, method="higher")),
            p=p[k],
            beyond_noise=bool(p[k] <= NAMING),
        )
        for k, name in enumerate(study.groups)
    ]
    is_certain = cells.p[p <= NAMING] * questions * max(cells.is_possible.sum(), 1) <= FALSE_DISCOVERIES
    return Missed(
        certain=int(is_certain.any(axis=0).sum()),
        majority=majority,
        policy=None if safe is None else by_policy,
        views=views,
        items=_missed_items(study, cells, safe, p <= NAMING, questions),
        heard=int(cells.is_heard.any(axis=0).sum()),
        by_topic=cells.by_topic(study),
    )


def _null(shuffles: Draws, dealt: Draws, chance: np.ndarray) -> np.ndarray:
    """Return the counts that chance gives when the same groups rate the same items as in the study.

    Where everyone rated everything, those are the shuffles' own. Otherwise a shuffle also changes how many of a group
    rate each item. So the items' own variance is that of the dealt votes, and the shuffles add how far items go
    together, which grows as the square of the count if they leave fewer items with enough raters.
    """
    strays = shuffles.residuals - shuffles.residuals.mean(axis=0)
    variance = strays.var(axis=0, ddof=1)
    growth = np.maximum(chance / np.maximum(shuffles.counts.mean(axis=0), 1 / len(strays)), 1)
    wanted = dealt.own_variance + np.maximum(variance - shuffles.own_variance, 0) * growth**2
    return np.round(chance + strays * np.sqrt(wanted / np.maximum(variance, 1e-9)))


class _Cells:
    """Each group's votes on each item, against dealing that item's votes at random. Arrays are `[group, item]`."""

    def __init__(self, study: Study, harmful: np.ndarray) -> None:
        def counts(weights: np.ndarray) -> np.ndarray:
            return np.bincount(study.item, weights, len(study.items)).astype(int)

        self.size, self.votes = np.bincount(study.item), counts(harmful)
        self.heads = np.array([counts(members[study.rater]) for members in study.groups.values()])
        self.own = np.array([counts(members[study.rater] & harmful) for members in study.groups.values()])
        self.is_heard, self.passes = self.heads >= study.design.min_group, 2 * self.votes <= self.size
        self.is_harmful = self.is_heard & (2 * self.own > self.heads)
        self.is_possible = self.is_heard & self.passes & (2 * self.votes > self.heads)
        self.is_missed = self.is_harmful & self.passes
        self.chance = self._at_least(self.heads // 2 + 1, self.is_possible)
        self.p = np.where(self.is_missed, self._at_least(self.own, self.is_missed), 1)

    def _at_least(self, votes: np.ndarray, where: np.ndarray) -> np.ndarray:
        """Return the chance that a group gets so many harmful votes, and 0 outside `where`."""
        found, item = np.zeros(where.shape), np.nonzero(where)[1]
        cases = np.array([votes[where] - 1, self.size[item], self.votes[item], self.heads[where]])
        distinct, like = np.unique(cases, axis=1, return_inverse=True)
        found[where] = stats.hypergeom.sf(*distinct)[like.ravel()]
        return found

    def q(self, group: int) -> np.ndarray:
        """Return Benjamini-Hochberg q-values over the items on which this group could be missed."""
        found, possible = np.ones(len(self.size)), self.is_possible[group]
        found[possible] = stats.false_discovery_control(self.p[group, possible].clip(0, 1))
        return found

    def by_items(self) -> np.ndarray:
        """Return Simes's p-value for each group's items, corrected for the items of all the groups."""
        tested = self.is_possible.sum(axis=1)
        simes = np.array([self.q(group).min() for group in range(len(tested))])
        return np.where(tested > 0, simes * tested.sum() / np.maximum(tested, 1), 1)

    def by_topic(self, study: Study) -> dict[tuple[str, str | None], tuple[float, float]]:
        found = {}
        for topic, keep in topics(study).items():
            items = np.unique(study.item[keep])
            for k, name in enumerate(study.groups):
                found[name, topic] = float(self.is_missed[k, items].sum()), float(self.chance[k, items].sum())
        return found


def _excess(
    count: float, chance: float, null: np.ndarray, dealt: np.ndarray, error: float, level: float
) -> Excess:
    """As in Wilson's interval, each end is judged by the spread that the count would have if the truth were there.

    At no excess that is the spread of the shuffles, so the interval leaves zero out just when their test does. At
    the excess found it is the bootstrap's, and beyond it grows as a Poisson count's does.
    """
    tail, excess = (1 - level) / 2, count - chance
    low = min(np.quantile(draws, tail, method="lower") for draws in (null, dealt))
    high = max(np.quantile(draws, 1 - tail, method="higher") for draws in (null, dealt))
    normal = -special.ndtri(tail)
    below = max(high - chance, 0)
    if excess > below:
        found = max(normal * error, below)
        slope = (found**2 - below**2) / excess
        below = np.sqrt(slope**2 / 4 + found**2) - slope / 2
    above = normal**2 / 2 + np.hypot(normal**2 / 2, max(chance - low, normal * error))
    return Excess(
        count=int(count),
        by_chance=Estimate(float(chance), max(float(low), 0), float(high)),
        excess=Estimate(float(excess), float(excess - below), float(excess + above)),
        level=level,
    )


def _by_count(observed: np.ndarray, chance: np.ndarray, null: np.ndarray) -> np.ndarray:
    """Return Westfall and Young's p-values: how often any group of a shuffle stands out as far as this one."""
    counts = np.vstack([observed, null])
    p = stats.rankdata(-counts, "max", axis=0) / len(counts)
    # Among many groups, many shuffles hold some group's highest count. Its distance from the rest breaks the tie.
    distance = (counts - counts.mean(axis=0)) / np.maximum(counts.std(axis=0), 1e-9)
    p -= special.expit(distance.round(9) / 10) / (2 * len(counts))
    # No count is rarer than it would be if each item were missed independently.
    ours = np.maximum(p[0], stats.poisson.sf(observed - 1, chance) - 1 / len(counts))
    return (1 + (p[1:].min(axis=1)[:, None] <= ours).sum(axis=0)) / len(counts)


def _missed_items(
    study: Study, cells: _Cells, safe: np.ndarray | None, is_named: np.ndarray, questions: int
) -> list[MissedItem]:
    """An item's share within a group is used only where enough of the group rated it to hide each rater."""
    topic = study.about_items(study.design.topic) if study.design.topic else None
    passes, rows = cells.passes | (False if safe is None else safe), []
    for group, name in enumerate(study.groups):
        q = np.minimum(questions * cells.q(group), 1)
        rows += [
            MissedItem(
                item=study.items[k],
                group=name,
                topic=topic[k] if topic else None,
                group_share=cells.own[group, k] / cells.heads[group, k],
                overall_share=cells.votes[k] / cells.size[k],
                by_majority=bool(cells.passes[k]),
                by_policy=None if safe is None else bool(safe[k]),
                q=q[k],
                beyond_noise=bool(is_named[group] and q[k] <= FALSE_DISCOVERIES),
            )
            for k in np.flatnonzero(cells.is_harmful[group] & passes)
        ]
    return rows
