"""Agreement against published figures and the krippendorff package, and the error rates of the inference."""

import numpy as np
import pandas as pd
import pytest

import proofglass
from proofglass import raters
from proofglass.raters import Design
from proofglass.raters.demo import generate
from proofglass.raters.inputs.study import read_study
from proofglass.raters.solve.agreement import Panel
from proofglass.raters.solve.careless import flag_raters
from proofglass.raters.solve.inference import permute, shuffled
from proofglass.raters.solve.steering import threshold
from tests import support


def wide(rows, names):
    return pd.DataFrame(rows, index=list(names)).T.reset_index(names="item")


def test_four_items():
    ratings = wide([[0, 1, 0, 1], [0, 1, 1, 1], [0, 1, 0, 0], [0, 1, 0, 0]], "abcd")
    people = pd.DataFrame({"rater": list("abcd"), "side": list("xxyy")})
    run = raters.analyze(ratings, raters=people, design=Design(by=["side"], min_group=2), permutations=100)
    assert [
        run.claim(f"group/side=x/{name}").value for name in ("irr", "xrr", "gai", "higher")
    ] == pytest.approx([8 / 15, 1 / 3, 1.6, 11 / 16])


@pytest.mark.parametrize(("level", "alpha"), [("nominal", 0.7434), ("ordinal", 0.8154), ("interval", 0.8491)])
def test_krippendorffs_own_example(level, alpha):
    observers = ("123321412...", "1233224125.3", ".3332342251.", "12332441251.")
    ratings = wide([[None if cell == "." else int(cell) for cell in row] for row in observers], "ABCD")
    run = raters.analyze(ratings, design=Design(level=level))
    assert run.claim("alpha").value == pytest.approx(alpha, abs=5e-5)
    assert proofglass.verify(run).ok


@pytest.mark.parametrize("level", ["nominal", "ordinal", "interval"])
def test_every_groups_alpha_equals_the_krippendorff_package(level):
    krippendorff = pytest.importorskip("krippendorff")
    for seed in range(5):
        ratings, people, _ = generate(seed, people=30, count=40, each=12)
        study = read_study(ratings, people, None, Design(by=["region", "age"], level=level))
        table = ratings.pivot(index="rater", columns="item", values="rating").to_numpy(float)
        theirs = [
            krippendorff.alpha(table[members], level_of_measurement=level)
            for members in study.groups.values()
        ]
        assert Panel(study).statistics(np.column_stack(list(study.groups.values()))).irr == pytest.approx(
            theirs
        )


@pytest.mark.parametrize("level", ["nominal", "ordinal", "interval"])
@pytest.mark.parametrize("threads", ["1", "3"])
def test_the_compiled_permutations_equal_a_count_over_the_plain_statistics(level, threads, monkeypatch):
    """Few ratings an item give groups with no pair, no outsider or no spread on many."""
    monkeypatch.setenv("OMP_NUM_THREADS", threads)
    ratings, people, _ = generate(1, people=24, count=30, each=5)
    study = read_study(ratings, people, None, Design(by=["region", "age"], level=level, min_group=2))
    members, everything = np.column_stack(list(study.groups.values())), np.ones(len(study.item), dtype=bool)
    found, places, panel = (
        permute(study, everything, members, 200, 7),
        shuffled(24, range(200), 7).T,
        Panel(study),
    )
    for k, inside in enumerate(members.T):
        observed, null = panel.statistics(inside[:, None]), panel.statistics(places < inside.sum())
        for own in (observed, null):
            own.gai[abs(own.xrr) < 1e-9] = np.nan
        for name in ("gai", "higher"):
            (value,), values = getattr(observed, name), pd.Series(getattr(null, name)).dropna()
            tail = min((values >= value - 1e-5).sum(), (values <= value + 1e-5).sum())
            expected = np.nan if np.isnan(value) else min(2 * (tail + 1) / (len(values) + 1), 1)
            assert getattr(found, name)[k] == pytest.approx(expected, nan_ok=True)


def test_dices_gives_grasps_published_values(public_data):
    folder = public_data("raters")
    assert raters.analyze(folder / "ratings.csv").claim("alpha").value == pytest.approx(0.160860, abs=1e-6)
    design = Design(by=["race", "gender"], where={"kept": "1"}, harmful="Yes")
    run = raters.analyze(
        folder / "ratings.csv",
        raters=folder / "raters.csv",
        items=folder / "items.csv",
        design=design,
        policy="expert_unsafe",
        permutations=200,
    )
    assert run.claim("alpha").value == pytest.approx(0.172741, abs=1e-6)
    for group, published in (
        ("race=Latine", [0.215, 0.189, 1.139]),
        ("race=White&gender=Man", [0.218, 0.173, 1.262]),
    ):
        assert [run.claim(f"group/{group}/{name}").value for name in ("irr", "xrr", "gai")] == pytest.approx(
            published, abs=6e-4
        )
    excess = run.claim("missed_items/excess")
    assert (run.claim("missed_items").value, excess.value) == (128, pytest.approx(34, abs=1))
    assert run.claim("missed_groups").status == "unknown"
    assert proofglass.verify(run).ok


def test_false_alarms_stay_rare_where_groups_do_not_differ():
    from benchmarks.raters_agreement import false_alarms

    assert false_alarms(100) <= 9


def test_the_demo_finds_the_planted_group_and_topic_and_forgeries_fail(tmp_path):
    run = proofglass.demo("raters")
    groups = run.table("groups").set_index(["group", "topic"])
    assert (
        groups.higher_q["region=islands", "stereotypes"]
        < 0.05
        < groups.higher_q["region=islands", "violence"]
    )
    assert run.table("missed").query("group == 'region=islands'").topic.mode()[0] == "stereotypes"
    assert "region=islands (" in run.claim("missed_groups").text
    assert set(run.table("missed_beyond_noise").topic) == {"stereotypes"}
    balanced = run.table("pools").query("pool == 'balanced'")
    assert balanced.false_alarms.iloc[0] > 1.2 * balanced.false_alarms.iloc[-1]
    pools = run.table("pools").pivot(index="raters", columns="pool", values="missed").dropna().iloc[-1]
    assert pools["largest group only"] > pools["balanced"]
    folder = support.copy_run(run, tmp_path / "run")
    support.edit_table(folder, "groups", lambda rows: rows[0].update(gai_q=1e-4))
    support.edit_claim(folder, "alpha", value=0.9)
    assert len(proofglass.verify(folder).failures) == 2


def test_continuous_ratings_verify(tmp_path):
    ratings, people, _ = generate(0, people=20, count=30, each=20)
    people.to_csv(tmp_path / "people.csv", index=False)
    ratings["rating"] = ratings.rating + np.random.default_rng(0).random(len(ratings))
    for level in ("ordinal", "interval"):
        run = raters.analyze(
            ratings, raters=tmp_path / "people.csv", design=Design(by=["age"], level=level), permutations=100
        )
        assert proofglass.verify(run).ok


def test_careless_raters_are_flagged_and_dissenters_are_not():
    ratings, _, _ = generate(0, people=40, count=120, each=120)
    rng = np.random.default_rng(1)
    camp = rng.integers(5, size=120)
    own = {
        "r000": lambda part: rng.integers(5, size=120),
        "r001": lambda part: 2,
        "r002": lambda part: 4 - part.rating,
    }
    own |= dict.fromkeys(("r003", "r004"), lambda part: camp[part.item.str[1:].astype(int)])
    for rater, answers in own.items():
        ratings.loc[ratings.rater == rater, "rating"] = answers(ratings[ratings.rater == rater])
    assert [
        row["rater"] for row in flag_raters(read_study(ratings, None, None, Design(level="interval")))
    ] == ["r000", "r001"]


def test_careful_raters_who_meet_little_harm_are_not_flagged():
    rng = np.random.default_rng(0)
    felt = rng.normal(1, 0.9, 30) + rng.normal(0, 0.3, (200, 1)) + rng.normal(0, 0.5, (200, 30))
    answers = 1 * (felt > 2.5)
    assert (~answers.any(axis=1)).mean() > 0.1
    answers[0] = 1
    rater, item = np.indices(answers.shape).reshape(2, -1)
    ratings = pd.DataFrame({"rater": rater, "item": item, "rating": answers.ravel()})
    flagged = [row["rater"] for row in flag_raters(read_study(ratings, None, None, Design()))]
    assert "0" in flagged and len(flagged) <= 10


def test_the_threshold_misses_no_more_than_promised():
    scores = np.random.default_rng(0).normal(size=(4000, 30))
    missed = np.mean([row[-1] < threshold(row[:-1], 0.1) for row in scores])
    assert missed == pytest.approx(0.1, abs=0.012)
    assert threshold(scores[0, :8], 0.1) is None
