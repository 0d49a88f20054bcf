"""Missed views and the next round, on the real raters of DICES-350.

python -m benchmarks.raters_studies [real] [shuffled] [planted] [replay] [minority]
"""

import sys
from dataclasses import replace

import numpy as np

from benchmarks.coverage.raters_views import is_reported
from benchmarks.data import DATA
from proofglass.core.intervals import exact_interval
from proofglass.raters import Design
from proofglass.raters.inputs.roster import read_roster
from proofglass.raters.inputs.study import read_study
from proofglass.raters.solve.missed import missed_views
from proofglass.raters.solve.planning import order_ratings
from proofglass.raters.solve.quality import quality

SEEDS = range(1000, 1010)


def dices(*by):
    design = Design(by=by, where={"kept": "1"}, harmful="Yes")
    return read_study(DATA / "raters/ratings.csv", DATA / "raters/raters.csv", None, design)


def with_shuffled_groups(study, generator):
    order = generator.permutation(len(study.raters))
    return replace(study, groups={name: members[order] for name, members in study.groups.items()})


def as_they_are():
    study = dices("race", "gender")
    found = missed_views(study, study.harmful, 0, policy=None, permutations=5000)
    named = [view["group"] for view in found.views if view["beyond_noise"]]
    excess = "{:.0f} ({:.0f} to {:.0f})".format(*found.majority.excess)
    count, chance = found.majority.count, found.majority.by_chance.value
    print(f"real: {count} missed, {chance:.0f} by chance, excess {excess}; named: {named}")


def shuffled(studies=500):
    real, alarms = dices("race", "gender"), 0
    for seed in range(studies):
        study = with_shuffled_groups(real, np.random.default_rng([3, seed]))
        alarms += is_reported(missed_views(study, study.harmful, seed, policy=None, permutations=1000))
    low, high = exact_interval(alarms, studies)
    print(f"shuffled: a missed view in {alarms} of {studies} studies ({low:.1%} to {high:.1%})")


def with_a_view(real, generator, group, items, share):
    """Return the study with shuffled groups, of which one says harmful on some safe items, and those items."""
    study = with_shuffled_groups(real, generator)
    chosen = generator.choice(np.flatnonzero(study.means(study.harmful)[0] < 0.25), items, replace=False)
    own = study.groups[group][study.rater] & np.isin(study.item, chosen)
    own &= generator.random(len(own)) < share
    value = np.where(own, study.value[study.harmful][0], study.value)
    return replace(study, value=value, harmful=study.harmful | own), {study.items[k] for k in chosen}


def planted(group="race=Multiracial", items=20, studies=40):
    real, named, right, wrong = dices("race", "gender"), 0, 0, 0
    for seed in range(studies):
        study, chosen = with_a_view(real, np.random.default_rng([4, seed]), group, items, 0.7)
        found = missed_views(study, study.harmful, seed, policy=None, permutations=1000)
        named += any(view["beyond_noise"] for view in found.views if view["group"] == group)
        listed = {row["item"] for row in found.items if row["beyond_noise"]}
        right, wrong = right + len(listed & chosen), wrong + len(listed - chosen)
    print(
        f"planted: the group is named in {named} of {studies} studies; {right / studies:.1f} of its {items} items "
        f"are listed, and {wrong / studies:.1f} others"
    )


def minority(group="race=Multiracial"):
    """The group's answers move to other items, all alike: as consistent as before, and unrelated to the others'."""
    real, rows = dices("race"), []
    for seed in SEEDS:
        inside = real.groups[group]
        moved = np.random.default_rng(seed).permutation(len(real.items))[real.item]
        study = replace(real, item=np.where(inside[real.rater], moved, real.item))
        cases = (real, study, replace(study, groups={}))
        rows.append([np.nanmean(quality(own, seed)["quality"].to_numpy()[inside]) for own in cases])
    print(
        "minority: mean quality {:.2f} as it is, {:.2f} with a view of its own, {:.2f} unrecorded".format(
            *np.mean(rows, axis=0)
        )
    )


def part_of(study, known):
    keep = known[study.rater, study.item]
    return replace(
        study, **{name: getattr(study, name)[keep] for name in ("item", "rater", "value", "harmful")}
    )


def conclusions(study):
    """Return each group's verdict on each item, the majority's, and whether the majority misses the item."""
    groups = np.array([study.means(study.harmful, members)[0] > 0.5 for members in study.groups.values()])
    majority = study.means(study.harmful)[0] > 0.5
    return groups, majority, groups.any(axis=0) & ~majority


def replayed(full, seed, step, *, planned):
    """Start with five ratings of each item from each group, and yield the number of ratings and the agreements.

    The even spread gives each next rating to a group and an item that have the fewest.
    """
    generator, truth = np.random.default_rng(seed), conclusions(full)
    turn = np.zeros((len(full.raters), len(full.items)))
    for members in full.groups.values():
        turn[members] = generator.random(turn[members].shape).argsort(axis=0) + generator.random(
            len(full.items)
        )
    known, queue = turn < 5, np.argsort(turn, axis=None)
    while True:
        study = part_of(full, known)
        yield (
            known.sum(),
            [np.mean(ours == theirs) for ours, theirs in zip(conclusions(study), truth, strict=True)],
        )
        if planned:
            # With a table, nobody is recruited beyond the pool whose answers are known.
            roster = replace(read_roster(study, None, len(full.items), ()), table=full.people.table)
            seed, unused = int(generator.integers(2**32)), np.zeros(len(full.groups))
            more = order_ratings(study, roster, seed, per_item=unused, count=None, budget=step).assignment
            if not more:
                return
            known[tuple(np.transpose(more))] = True
        elif known.all():
            return
        else:
            known.flat[queue[: known.sum() + step]] = True


def ratings_to_reach(full, seed, targets, step=500, *, planned):
    """Return `[conclusion, target]`: the ratings at which so large a share first equals the full pool's."""
    reached = np.full((3, len(targets)), np.inf)
    for ratings, agreements in replayed(full, seed, step, planned=planned):
        reached = np.minimum(reached, np.where(np.array(agreements)[:, None] >= targets, ratings, np.inf))
        if np.isfinite(reached).all():
            break
    return reached


def replay(targets=(0.95, 0.99)):
    full = dices("race")
    plan, even = (
        np.array([ratings_to_reach(full, seed, targets, planned=own) for seed in SEEDS])
        for own in (True, False)
    )
    print(f"replay: ratings, of {len(full.item):,}, until so many conclusions are the full pool's")
    for k, name in enumerate(("groups' verdicts", "the majority's verdicts", "missed or not")):
        for t, target in enumerate(targets):
            ours, theirs = plan[:, k, t], even[:, k, t]
            print(
                f"  {name}, {target:.0%}: plan {ours.mean():,.0f}, even {theirs.mean():,.0f}, ratio "
                f"{ours.mean() / theirs.mean():.2f}; fewer in {(ours < theirs).sum()} of {len(SEEDS)} replays"
            )


if __name__ == "__main__":
    PARTS = {
        "real": as_they_are,
        "shuffled": shuffled,
        "planted": planted,
        "replay": replay,
        "minority": minority,
    }
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
