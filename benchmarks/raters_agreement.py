"""Permutation tests beside a loop over the krippendorff package, memory, false alarms and the miss rate.

pip install krippendorff; python -m benchmarks.raters_agreement
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.data import DATA
from benchmarks.timing import timed, wall_timed
from proofglass.raters import Design
from proofglass.raters.demo import generate
from proofglass.raters.inputs.study import read_study
from proofglass.raters.solve.analysis import adjusted
from proofglass.raters.solve.inference import permute
from proofglass.raters.solve.steering import calibrate


def speed():
    """DIVE's shape: 640 raters in 30 cells rate 50 of 1,000 items each. The groups are those cells and 11 margins."""
    import krippendorff

    ratings, people, _ = generate(0, people=640, count=1000, each=50)
    rng = np.random.default_rng(0)
    people = people.assign(
        **{name: rng.integers(size, size=640) for name, size in (("a", 2), ("b", 3), ("c", 5))}
    )
    table = ratings.pivot(index="rater", columns="item", values="rating").to_numpy(float)
    for level in ("nominal", "ordinal"):
        study = read_study(ratings, people, None, Design(by=list("abc"), level=level))
        members = np.column_stack(
            [mask for name, mask in study.groups.items() if name.count("&") != 1 or name == "a=0&b=0"]
        )

        def looped(members=members, level=level):
            for shuffled in (table[rng.permutation(640)] for _ in range(20)):
                for group in members.T:
                    krippendorff.alpha(shuffled[group], level_of_measurement=level)

        # The first call compiles the kernel, or loads it from the cache.
        start, _ = wall_timed(partial(permute, study, slice(None), members, 100, 0))
        work = partial(permute, study, slice(None), members, 10_000, 0)
        (ours, _), (processor, _) = wall_timed(work), timed(work)
        theirs = timed(looped)[0] / 20 * 10_000
        print(
            f"{level}, {members.shape[1]} groups: {ours:.2f} s ({processor:.2f} s of processor time),"
            f" after {start:.1f} s to start;"
            f" alpha alone in a loop, from 20 permutations: {theirs:.0f} s, {theirs / ours:.0f}x"
            f" ({theirs / processor:.0f}x by processor time)"
        )


def memory():
    rng = np.random.default_rng(0)
    rater = np.arange(2000).repeat(500)
    item = np.concatenate([rng.choice(20_000, 500, replace=False) for _ in range(2000)])
    harm = rng.normal(size=20_000)[item] + rng.normal(size=len(item))
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame({"rater": range(2000), "side": rng.integers(4, size=2000)}).to_csv(
            Path(folder, "raters.csv"), index=False
        )
        for level, values in (("ordinal", (harm + 2).round().clip(0, 4)), ("interval", harm)):
            pd.DataFrame({"item": item, "rater": rater, "rating": values}).to_csv(
                Path(folder, "ratings.csv"), index=False
            )
            command = f"raters analyze ratings.csv --raters raters.csv --by side --level {level} --permutations 1000"
            child = subprocess.Popen(
                [sys.executable, "-m", "proofglass", *command.split()], cwd=folder, stdout=subprocess.DEVNULL
            )
            _, status, usage = os.wait4(child.pid, 0)
            assert status == 0
            print(
                f"a million {level} ratings: {usage.ru_utime + usage.ru_stime:.0f} s, {usage.ru_maxrss / 2**20:.2f} GB"
            )


def false_alarms(studies):
    """Count the studies with any finding, where raters differ in strictness but groups do not."""
    alarms = 0
    for seed in range(studies):
        ratings, people, _ = generate(seed, people=40, count=30, each=20, effect=0)
        study = read_study(ratings, people, None, Design(by=["region", "age"]))
        p = permute(study, slice(None), np.column_stack(list(study.groups.values())), 1000, seed)
        alarms += (adjusted(np.array([p.gai, p.higher])) <= 0.05).any()
    return alarms


def miss_rate():
    """Split DICES-350 at random 500 times. The guard is the experts' label plus noise."""
    study = read_study(
        *(DATA / f"raters/{name}.csv" for name in ("ratings", "raters", "items")),
        Design(by=["race"], harmful="Yes"),
    )
    guard = (np.array(study.about_items("expert_unsafe")) == "Yes") + np.random.default_rng(0).normal(
        size=350
    )
    results = (
        calibrate(study, seed, dict.fromkeys(study.groups, guard), 0.1, learned=False) for seed in range(500)
    )
    rates = pd.DataFrame(
        [
            {c.group: c.missed.mean() for c in r.calibrations if c.threshold is not None and len(c.missed)}
            for r in results
        ]
    )
    print(
        f"held-out miss rate, promised 10%: {rates.mean().min():.1%} to {rates.mean().max():.1%} over the groups"
    )


if __name__ == "__main__":
    PARTS = {
        "speed": speed,
        "memory": memory,
        "misses": miss_rate,
        "alarms": lambda: print(f"false alarms: {false_alarms(2000)} of 2,000"),
    }
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
