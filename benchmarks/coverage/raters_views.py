"""Missed views, labels and quality in `raters`. The items are fixed, and each study has new raters."""

from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from benchmarks.coverage import Case, covers
from benchmarks.coverage.raters import BLANK
from proofglass.raters.solve.consensus import consensus
from proofglass.raters.solve.missed import missed_views
from proofglass.raters.solve.quality import quality

ITEMS = 60
SEVERITY = np.random.default_rng(0).normal(1.9, 0.7, ITEMS)
SENSITIVE = np.arange(ITEMS) % 3 == 0


@dataclass(frozen=True)
class Pool:
    """Groups of these sizes. The first sees more harm, by `effect`, in a third of the items."""

    sizes: tuple[int, ...]
    effect: float = 0
    each: tuple[int, ...] = ()
    """How many of each group rate an item. By default all do."""

    def felt(self, group):
        return SEVERITY + self.effect * SENSITIVE * (group[:, None] == 0)

    def draw(self, generator):
        group = np.repeat(np.arange(len(self.sizes)), self.sizes)
        noise = generator.normal(0, 0.35, (len(group), 1)) + generator.normal(0, 0.7, (len(group), ITEMS))
        rates = [
            generator.random((size, ITEMS)).argsort(axis=0) < each
            for size, each in zip(self.sizes, self.each or self.sizes, strict=True)
        ]
        rater, item = np.nonzero(np.vstack(rates))
        value = (self.felt(group) + noise).round().clip(0, 4)[rater, item]
        groups = {str(k): group == k for k in range(len(self.sizes))}
        return study_of(rater, item, value, groups=groups)


def study_of(rater, item, value, level="ordinal", **more):
    ratings = {"rater": rater, "item": item, "value": value, "harm": value, "harmful": value >= 3}
    names = {"raters": list(map(str, range(rater.max() + 1))), "items": list(map(str, range(item.max() + 1)))}
    return replace(BLANK, **ratings, **names, design=replace(BLANK.design, level=level), **more)


def is_reported(found):
    """Whether a run would say in any way that a view is missed."""
    return found.majority.excess.low > 0 or any(row["beyond_noise"] for row in (*found.views, *found.items))


@cache
def analysed(pool, seed):
    study = pool.draw(np.random.default_rng(seed))
    return missed_views(study, study.harmful, seed, policy=None, permutations=400)


def reported(pool, generator):
    return is_reported(analysed(pool, int(generator.integers(2**32))))


def count_missed(study, harmful):
    shares = [study.means(harmful, members) for members in study.groups.values()]
    harms = np.any([(share > 0.5) & (count >= 5) for share, count in shares], axis=0)
    return (harms & (study.means(harmful)[0] <= 0.5)).sum()


@cache
def true_excess(pool):
    generator, found = np.random.default_rng(1), []
    for _ in range(3000):
        study = pool.draw(generator)
        dealt = study.harmful.copy()
        dealt[np.argsort(study.item)] = dealt[np.argsort(study.item + generator.random(len(dealt)))]
        found.append(count_missed(study, study.harmful) - count_missed(study, dealt))
    return np.mean(found) if pool.effect else 0


def excess(pool, generator):
    return covers(analysed(pool, int(generator.integers(2**32))).majority.excess, true_excess(pool))


def wrongly_listed(pool, generator):
    """Is an item that is drawn from the list one on which its group is like the others?"""
    listed = [row for row in analysed(pool, int(generator.integers(2**32))).items if row["beyond_noise"]]
    row = listed[generator.integers(len(listed))] if listed else None
    return bool(row) and not (row["group"] == "0" and SENSITIVE[int(row["item"])])


def labelled(level, shares, raters, generator):
    """Return the row of an item whose answers have these shares. A second item shows every answer."""
    answers = np.arange(len(shares))
    value = np.append(generator.choice(answers, raters, p=shares), answers) * 1.0
    item, rater = np.repeat([0, 1], [raters, len(answers)]), np.append(np.arange(raters), answers)
    return consensus(study_of(rater, item, value, level)).to_pylist()[0]


def label(level, shares, raters, generator):
    could_be = labelled(level, shares, raters, generator)["could_be"]
    if level == "nominal":
        return str(np.argmax(shares)) in could_be.split(" or ")
    return int(could_be[0]) <= np.searchsorted(np.cumsum(shares), 0.5) <= int(could_be[-1])


def share(level, shares, raters, generator):
    row = labelled(level, shares, raters, generator)
    return covers((row["share_low"], row["share_high"]), shares[int(row["label"])])


@cache
def true_quality(pool):
    """The correlation of a rating from the first group with what that group gives on average."""
    generator, felt = np.random.default_rng(1), pool.felt(np.zeros(20_000))
    noise = generator.normal(0, 0.35, (len(felt), 1)) + generator.normal(0, 0.7, felt.shape)
    table = (felt + noise).round().clip(0, 4)
    return np.mean([np.corrcoef(row, table.mean(axis=0))[0, 1] for row in table[:2000]])


def score(pool, recorded, generator):
    study = pool.draw(generator)
    row = quality(study if recorded else replace(study, groups={}), 0).to_pylist()[0]
    return covers((row["quality_low"], row["quality_high"]), true_quality(pool))


ALIKE = {
    "Groups of 8, 12 and 20 rate every item": Pool((8, 12, 20)),
    "Each item has 5 raters from each of three groups of 15": Pool((15, 15, 15), each=(5, 5, 5)),
    "A group of 8 rates every item, and 40 others a quarter each": Pool((8, 20, 20), each=(8, 5, 5)),
}
APART = {
    "8 of 40 raters see more harm in a third of the items": Pool((8, 12, 20), effect=1.2),
    "One of three groups sees a little more; 5 of each rate an item": Pool((15, 15, 15), 0.7, (5, 5, 5)),
}
CLOSE = {
    "25 ratings of three categories, nearly tied": ("nominal", (0.36, 0.34, 0.3), 25),
    "18 ratings on five steps, with the median near a step's edge": (
        "ordinal",
        (0.2, 0.29, 0.21, 0.2, 0.1),
        18,
    ),
}
SEED = 3102
"""The rows on missed views share their studies."""
MINORITY = Pool((6, 34), effect=2)
CASES = [
    *(
        Case("A missed view is reported", name, partial(reported, pool), is_test=True, seed=SEED)
        for name, pool in ALIKE.items()
    ),
    *(
        Case("`missed_items/excess`", name, partial(excess, pool), seed=SEED)
        for name, pool in (ALIKE | APART).items()
    ),
    *(
        Case("A listed item is wrongly listed", name, partial(wrongly_listed, pool), is_test=True, seed=SEED)
        for name, pool in APART.items()
    ),
    *(Case("A label's `could_be`", name, partial(label, *case)) for name, case in CLOSE.items()),
    *(Case("A label's `share`", name, partial(share, *case)) for name, case in CLOSE.items()),
    Case("A rater's `quality`", "40 raters who are alike", partial(score, Pool((20, 20)), True)),
    Case("A rater's `quality`", "One of 6 in 40 with a view of their own", partial(score, MINORITY, True)),
    Case("A rater's `quality`", "The same, where no column records the 6", partial(score, MINORITY, False)),
]
