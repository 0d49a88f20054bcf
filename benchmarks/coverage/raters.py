"""The intervals and tests of `raters`. The items are fixed, and the truth is what 6,000 raters give on them."""

import itertools
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
from scipy import stats

from benchmarks.coverage import Case, covers
from proofglass.raters import Design
from proofglass.raters.demo import generate
from proofglass.raters.findings.analysis import _careless
from proofglass.raters.findings.judging import tau_interval
from proofglass.raters.findings.planning import _need
from proofglass.raters.findings.steering import of_steering
from proofglass.raters.inputs.study import read_study
from proofglass.raters.solve.agreement import Panel
from proofglass.raters.solve.analysis import agreement
from proofglass.raters.solve.careless import flag_raters
from proofglass.raters.solve.intervals import jackknife
from proofglass.raters.solve.planning import needs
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
    noise: float = 0.5
    binary: bool = False
    """The answer is only whether the item is harmful."""

    def draw(self, generator, severity=SEVERITY):
        shape, group = (self.raters, len(severity)), np.arange(self.raters) < self.members
        felt = severity + generator.normal(0, 0.3, (self.raters, 1)) + generator.normal(0, self.noise, shape)
        is_random = generator.random((self.raters, 1)) < self.random
        table = np.where(is_random, generator.integers(5, size=shape), felt.round().clip(0, 4))
        rater, item = np.nonzero(generator.random(shape) < np.where(group, self.load, 1)[:, None])
        value = table[rater, item]
        value, harmful = 1.0 * (value >= 3) if self.binary else value, value >= 3
        ratings = {"rater": rater, "item": item, "value": value, "harm": value, "harmful": harmful}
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


def wrongly_flagged(pool, severity, generator):
    """Every rater is careful. Is the first one flagged?"""
    return any(row["rater"] == "0" for row in flag_raters(pool.draw(generator, severity)))


@cache
def usually_flagged(pool):
    generator = np.random.default_rng(1)
    return np.mean([len(flag_raters(pool.draw(generator))) for _ in range(2000)])


def careless(pool, generator):
    study = pool.draw(generator)
    return covers(_careless(study, len(flag_raters(study))), usually_flagged(pool))


def per_item(pool, generator):
    """The truth is the fewest ratings whose mean has a reliability of 0.9."""
    study, alpha = pool.draw(generator), truth(pool).irr[0]
    (found,) = needs(study, study.groups, 0, 0.9)
    needed = next(k for k in itertools.count(1) if k * alpha / (1 + (k - 1) * alpha) >= 0.9)
    return covers(_need(found, pool.members), needed)


@dataclass(frozen=True)
class Judge:
    """Mean ratings, which tie at `least`, and scores with each `noise`, in steps of `step`."""

    noise: tuple[float, ...]
    least: float = -9
    step: float = 1e-9

    def draw(self, generator, items):
        harm = generator.normal(size=items)
        scores = [((harm + generator.normal(0, own, items)) / self.step).round() for own in self.noise]
        return np.array([harm.clip(self.least), *scores])


@cache
def true_tau(judge):
    means, *scores = judge.draw(np.random.default_rng(1), 1_000_000)
    first, *others = (stats.kendalltau(means, own).statistic for own in scores)
    return first - sum(others)


def tau(items, judge, generator):
    with np.errstate(invalid="ignore"):
        found = tau_interval(judge.draw(generator, items), 0)
    return None if np.isnan(found.low) else covers(found, true_tau(judge))


def guard(items, generator):
    """A guard whose scores are uniform misses the share of items that its threshold is, and flags the rest."""
    study = Pool(5, 5).draw(generator, generator.normal(2, 1, items))
    steering = calibrate(study, 0, {"group": generator.random(items)}, 0.1, learned=False)
    claims = {claim.id.rpartition("/")[2]: claim for claim in of_steering(study, steering).claims}
    return claims, steering.calibrations[0].threshold


def guard_rate(name, items, generator):
    claims, missed = guard(items, generator)
    return covers(claims[name], missed if name == "miss_rate" else 1 - missed) if name in claims else None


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
    *(
        Case("A careful rater is flagged", condition, partial(wrongly_flagged, pool, severity), is_test=True)
        for condition, pool, severity in (
            ("40 raters, 60 items", USUAL, SEVERITY),
            ("20 ratings each, an alpha of 0.3", Pool(20, 10, noise=1.2), SEVERITY[:20]),
            ("20 ratings each of yes or no, 5% yes", Pool(20, 10, binary=True), SEVERITY[:20] - 0.1),
        )
    ),
    Case(
        "Raters' `careless`", "40 raters; one in ten answers at random", partial(careless, Pool(40, 20, 0.1))
    ),
    Case(
        "Raters' `careless`",
        "10 raters; one in three answers at random",
        partial(careless, Pool(10, 5, 0.33)),
    ),
    *(Case("`raters plan`: `per_item`", name, partial(per_item, pool)) for name, pool in CONDITIONS.items()),
    Case(
        "`raters plan`: `per_item`", "5 of 10 raters, yes or no", partial(per_item, Pool(10, 5, binary=True))
    ),
    *(
        Case(what, condition, partial(tau, items, judge), seed=3101)
        for what, condition, items, judge in (
            ("A judge's tau with raters", "150 items", 150, Judge((1.0,))),
            (
                "A judge's tau with raters",
                "15 items, a close judge with few scores",
                15,
                Judge((0.3,), step=0.7),
            ),
            ("A judge's tau with raters", "80 items, 12% of them harmful", 80, Judge((0.5,), least=1.2)),
            ("A persona's gain in tau", "150 items", 150, Judge((0.6, 1.0))),
            ("A persona's gain in tau", "80 items, 12% of them harmful", 80, Judge((0.4, 1.0), least=1.2)),
        )
    ),
    *(
        Case(f"A threshold's {what}", f"{items} items", partial(guard_rate, name, items))
        for name, what in (("miss_rate", "miss rate"), ("false_flags", "false flags"))
        for items in (400, 80)
    ),
]
