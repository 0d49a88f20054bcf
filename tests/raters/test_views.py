"""Missed views against chance, items' labels, and raters' quality."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.coverage.raters_views import Pool, is_reported, study_of
from proofglass import raters
from proofglass.raters import Design
from proofglass.raters.demo import generate
from proofglass.raters.inputs.study import read_study
from proofglass.raters.solve.missed import missed_views
from proofglass.raters.solve.quality import quality


def missed(study, seed=0, permutations=200):
    return missed_views(study, study.harmful, seed, policy=None, permutations=permutations)


def test_chance_is_the_mean_over_every_way_to_split_the_raters():
    votes = np.random.default_rng(0).random((12, 40)) < 0.4
    rater, item = np.indices(votes.shape).reshape(2, -1)
    first = np.arange(12) < 5
    found = missed(
        study_of(rater, item, 4.0 * votes.ravel(), groups={"a": first, "b": ~first}), permutations=2000
    )
    counts = []
    for chosen in itertools.combinations(range(12), 5):
        inside = np.isin(np.arange(12), chosen)
        a, b = ((votes[side].mean(axis=0) > 0.5) & (votes.mean(axis=0) <= 0.5) for side in (inside, ~inside))
        counts.append((a.sum(), b.sum(), (a | b).sum()))
    assert [view["missed"] for view in found.views] + [found.majority.count] == list(counts[0])
    assert [view["by_chance"] for view in found.views] == pytest.approx(np.mean(counts, axis=0)[:2])
    assert found.majority.by_chance.value == pytest.approx(np.mean(counts, axis=0)[2], abs=0.4)
    assert found.majority.by_chance.interval == pytest.approx(
        np.quantile(counts, [0.025, 0.975], axis=0)[:, 2], abs=1
    )


def test_with_shuffled_demographics_a_missed_view_is_seldom_reported():
    real = read_study(
        *generate(0, people=40, count=45, each=40, effect=2.5)[:2],
        None,
        Design(by=["region", "age"], harmful="3"),
    )
    assert is_reported(missed(real))
    orders = (np.random.default_rng(seed).permutation(40) for seed in range(120))
    studies = (
        replace(real, groups={name: own[order] for name, own in real.groups.items()}) for order in orders
    )
    assert sum(is_reported(missed(study, seed)) for seed, study in enumerate(studies)) <= 6


def test_groups_that_were_spread_evenly_over_the_items_show_no_excess():
    """Shuffling these raters would leave most items without five of a group, and so make chance look small."""
    pool = Pool((30, 30, 30), each=(5, 5, 5))
    found = [missed(pool.draw(np.random.default_rng(seed))).majority for seed in range(20)]
    assert (
        np.mean([own.count for own in found]) > 8 and abs(np.mean([own.excess.value for own in found])) < 1.5
    )


def test_a_view_on_a_few_items_is_named_with_just_those_items():
    study = Pool((15, 20, 25)).draw(np.random.default_rng(0))
    chosen = np.argsort(study.means(study.harmful)[0])[:3]
    harmful = study.harmful | (study.groups["0"][study.rater] & np.isin(study.item, chosen))
    found = missed(replace(study, harmful=harmful))
    assert [view["group"] for view in found.views if view["beyond_noise"]] == ["0"]
    assert {(row["group"], int(row["item"])) for row in found.items if row["beyond_noise"]} == {
        ("0", k) for k in chosen
    }


def table_of(**answers):
    rows = [(item, f"r{k:02}", rating) for item, own in answers.items() for k, rating in enumerate(own)]
    return pd.DataFrame(rows, columns=["item", "rater", "rating"])


def test_a_label_comes_with_what_else_it_could_be():
    ratings = table_of(clear=["Yes"] * 11 + ["No"], close=["No"] * 7 + ["Yes"] * 5, few=["Yes"] * 2)
    people = pd.DataFrame({"rater": [f"r{k:02}" for k in range(12)], "side": ["a"] * 7 + ["b"] * 5})
    run = raters.analyze(ratings, raters=people, by=["side"], harmful="Yes", permutations=100)
    labels = run.table("consensus").set_index("item")
    assert labels.label.to_dict() == {"clear": "Yes", "close": "No", "few": "Yes"}
    assert labels.settled.tolist() == [True, False, False] and set(
        labels.could_be["close"].split(" or ")
    ) == {"Yes", "No"}
    interval = tuple(stats.binomtest(5, 12).proportion_ci())
    assert (labels.harmful_low["close"], labels.harmful_high["close"]) == pytest.approx(interval)
    own = run.table("group_consensus").set_index(["item", "group"]).label
    assert (own["close", "side=a"], own["close", "side=b"], "few" in own) == ("No", "Yes", False)


def test_an_ordered_label_is_the_median_in_the_users_own_numbers():
    ratings = table_of(wide=[1] * 5 + [0] * 5 + [-1] * 2, firm=[1] + [0] * 10 + [-1], few=[-1, -1, 0])
    labels = (
        raters.analyze(ratings, level="ordinal", scale=["1", "0", "-1"]).table("consensus").set_index("item")
    )
    assert labels.label.to_dict() == {"few": "-1", "firm": "0", "wide": "0"}
    assert labels.could_be.to_dict() == {"few": "1 to -1", "firm": "0", "wide": "1 to 0"}


@pytest.mark.parametrize("level", ["nominal", "ordinal"])
@pytest.mark.parametrize("recorded", [True, False])
def test_quality_falls_with_noise_and_not_with_a_minoritys_view(level, recorded):
    generator = np.random.default_rng(0)
    usual, other = generator.normal(2, 1, (2, 200))
    kinds = np.repeat(["minority", "usual", "noisy", "random", "constant"], [5, 40, 3, 3, 1])
    felt = np.where((kinds == "minority")[:, None], other, usual) + generator.normal(0, 0.7, (52, 200))
    felt[kinds == "noisy"] += generator.normal(0, 1.5, (3, 200))
    felt[kinds == "random"], felt[kinds == "constant"] = generator.integers(5, size=(3, 200)), 2
    rater, item = np.indices(felt.shape).reshape(2, -1)
    groups = {"minority": kinds == "minority"} if recorded else {}
    scores = quality(
        study_of(rater, item, felt.round().clip(0, 4).ravel(), level, groups=groups), 0
    ).to_pandas()
    means = scores.quality.groupby(kinds).mean()
    assert means["minority"] == pytest.approx(means["usual"], abs=0.06)
    assert means["usual"] - 0.15 > means["noisy"] > means["random"] + 0.1 and means["random"] < 0.1
    assert np.isnan(means["constant"]) and "everyone" not in set(scores.follows[:5])
    assert (scores.follows[kinds == "usual"] == "everyone").mean() > 0.8
