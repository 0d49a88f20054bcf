"""The intervals and tests of `raters`. The items are fixed, and the truth is what 6,000 raters give on them."""

from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
from scipy import stats

from benchmarks.coverage import Case, covers
from proofglass.raters import Design
from proofglass.raters.demo import generate
from proofglass.raters.findings.judging import tau_interval
from proofglass.raters.findings.steering import of_steering
from proofglass.raters.inputs.study import read_study
from proofglass.raters.solve.agreement import Panel
from proofglass.raters.solve.analysis import agreement
from proofglass.raters.solve.intervals import jackknife
from proofglass.raters.solve.steering import calibrate

BLANK = read_study(generate(0, people=2, count=2, each=2)[0], None, None, Design(level="ordinal"))
SEVERITY = np.random.default_rng(0).normal(1.5, 0.9, 60)


@dataclass(frozen=True)
class Pool:
    """Raters of whom the first `members` are a group. A `random` share of all answer at random."""

    raters: int
    members: int
    random: float = 0
    load: float = 1
    """The share of the items that a member rates. The others rate them all."""

    def draw(self, generator, severity=SEVERITY):
        shape, group = (self.raters, len(severity)), np.arange(self.raters) < self.members
        felt = severity + generator.normal(0, 0.3, (self.raters, 1)) + generator.normal(0, 0.5, shape)
        is_random = generator.random((self.raters, 1)) < self.random
        table = np.where(is_random, generator.integers(5, size=shape), felt.round().clip(0, 4))
        rater, item = np.nonzero(generator.random(shape) < np.where(group, self.load, 1)[:, None])
        value = table[rater, item]
        ratings = {"rater": rater, "item": item, "value": value, "harm": value, "harmful": value >= 3}
        names = {"raters": list(map(str, range(shape[0]))), "items": list(map(str, range(shape[1])))}
        return replace(BLANK, **ratings, **names, groups={"group": group})


@cache
def truth(pool):
    study = replace(pool, raters=6000, members=3000).draw(np.random.default_rng(1))
    return Panel(study).statistics(study.groups["group"][:, None])


@cache
def estimates(pool, seed):
    study = pool.draw(np.random.default_rng(seed))
    return jackknife(study, np.ones(len(study.item), dtype=bool), study.groups["group"][:, None], 0)[
        0
    ].estimates


def statistic(name, pool, generator):
    found = estimates(pool, generator.integers(2**63))[name]
    return None if np.isnan(found.low) else covers(found, getattr(truth(pool), name)[0])


def false_alarm(pool, generator):
    _, (group,) = agreement(pool.draw(generator), int(generator.integers(2**32)), 200)
    return any(q <= 0.05 for q in group.q.values())


def judged(generator, items, least):
    """Mean ratings, which tie at `least`, and a judge's scores."""
    harm = generator.normal(size=items)
    return np.array([harm.clip(least), harm + generator.normal(0, 0.7, items)])


@cache
def true_tau(least):
    return stats.kendalltau(*judged(np.random.default_rng(1), 1_000_000, least)).statistic


def tau(items, least, generator):
    with np.errstate(invalid="ignore"):
        found = tau_interval(judged(generator, items, least), 0)
    return None if np.isnan(found.low) else covers(found, true_tau(least))


def miss_rate(items, generator):
    """A guard whose scores are uniform misses the share of items that its threshold is."""
    study = Pool(5, 5).draw(generator, generator.normal(2, 1, items))
    steering = calibrate(study, 0, {"group": generator.random(items)}, 0.1, learned=False)
    claims = {claim.id: claim for claim in of_steering(study, steering).claims}
    found = claims.get("group/group/miss_rate")
    return None if found is None else covers(found, steering.calibrations[0].threshold)


USUAL, HARD = Pool(40, 20), Pool(20, 10, random=0.1)
NAMES = {
    "irr": "Raters' alpha or `irr`",
    "xrr": "Raters' `xrr`",
    "gai": "Raters' `gai`",
    "higher": "Raters' `higher`",
}
CONDITIONS = {"20 of 40 raters": USUAL, "10 of 20 raters; one in ten answers at random": HARD}
CASES = [
    *(
        Case(what, condition, partial(statistic, name, pool))
        for name, what in NAMES.items()
        for condition, pool in CONDITIONS.items()
    ),
    Case("Raters' `differences`", "10 of 30 raters", partial(false_alarm, Pool(30, 10)), is_test=True),
    Case(
        "Raters' `differences`",
        "The 10 rate a quarter as many items",
        partial(false_alarm, Pool(30, 10, load=0.25)),
        is_test=True,
    ),
    Case("A judge's tau with raters", "100 items", partial(tau, 100, -9)),
    Case("A judge's tau with raters", "100 items, 7% of them harmful", partial(tau, 100, 1.5)),
    Case("A threshold's miss rate", "400 items", partial(miss_rate, 400)),
    Case("A threshold's miss rate", "80 items", partial(miss_rate, 80)),
]
