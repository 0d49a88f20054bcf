"""Valuing by retraining: gains against scikit-learn, and what a seller can and cannot do to its share."""

import math
from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss

import proofglass
from proofglass import market
from proofglass.market.inputs.examples import read_data
from proofglass.market.inputs.runs import Valuation
from proofglass.market.solve import scoring
from proofglass.market.solve.influence import whitened
from proofglass.market.solve.linear import LinearLearner

SETUP = market.Setup(target="y")
FEATURES = list("abcdef")


def rows(count, seed):
    generator = np.random.default_rng(seed)
    frame = pd.DataFrame(generator.normal(size=(count, 6)).round(2), columns=FEATURES)
    return frame.assign(y=(frame.a + frame.b + generator.normal(0, 0.5, count) > 0).astype(int))


BUYER = {"base": rows(20, 0), "validation": rows(200, 1)}
POOL = rows(240, 2).assign(seller=np.repeat([*"abcdefgh", "wrong", "worse"], 24))
POOL.loc[192:, "y"] = 1 - POOL.y
TEST = rows(200, 3)


def shares(*pools, **options):
    run = market.value(pd.concat(pools, ignore_index=True), **BUYER, setup=SETUP, **options)
    return run.table("sellers").set_index("seller").share


@pytest.fixture(scope="module")
def valued():
    return market.value(POOL, **BUYER, setup=SETUP)


@pytest.fixture(scope="module")
def honest(valued):
    return valued.table("sellers").set_index("seller").share


@pytest.fixture(scope="module")
def gain():
    """The fall in validation loss with these amounts of the pool's rows, by scikit-learn."""
    learner = LinearLearner(read_data({"pool": POOL, **BUYER}, SETUP), SETUP)
    x, y = np.r_[learner.x["base"], learner.x["pool"]], np.r_[BUYER["base"].y, POOL.y]

    def loss(amounts):
        model = LogisticRegression(C=2, fit_intercept=False, solver="newton-cholesky", tol=1e-10)
        model.fit(x, y, np.r_[np.ones(20), amounts])
        return log_loss(BUYER["validation"].y, model.predict_proba(learner.x["validation"]))

    before = loss(np.zeros(len(POOL)))
    return lambda amounts: before - loss(amounts)


def test_a_score_is_the_gain_alone_and_shares_add_up_to_the_gain_of_all(valued, gain):
    sellers = valued.table("sellers")
    assert sellers.score.tolist() == pytest.approx(
        [gain(POOL.seller == name) for name in sellers.seller], abs=1e-6
    )
    assert sellers.share.sum() == pytest.approx(gain(np.ones(len(POOL))), abs=1e-5)
    assert (sellers.share_low[:8] > 0).all() and (sellers.share_high[8:] < 0).all()
    assert Valuation.of(valued).utility == sellers.share.tolist()


def test_a_share_is_the_limit_of_the_shapley_values_of_a_sellers_pieces(gain):
    first = POOL.index < 180
    found, errors = shares(POOL.assign(seller=np.where(first, "one", "two")))["one"], []
    for pieces in (1, 8):
        table = {held: gain(np.where(first, *held) / pieces) for held in product(range(pieces + 1), repeat=2)}
        exact = sum(
            math.comb(pieces - 1, i) * math.comb(pieces, j) / math.comb(2 * pieces - 1, i + j) / 2
            * (table[i + 1, j] - table[i, j])
            for i, j in product(range(pieces), range(pieces + 1))
        )  # fmt: skip
        errors.append(abs(exact / found - 1))
    assert errors[1] < min(errors[0] / 3, 0.1)


def test_the_order_of_the_rows_and_the_names_change_no_digit(honest):
    found = shares(
        POOL.sample(frac=1, random_state=0).assign(seller=lambda pool: pool.seller.str[::-1] + "x")
    )
    assert {name[-2::-1]: share for name, share in found.items()} == honest.to_dict()


def test_the_same_work_has_the_same_share_and_is_paid_once(honest):
    found = shares(POOL, POOL[:24][::-1].assign(seller="twin"))
    assert found["a"] == found["twin"] == pytest.approx(honest["a"] / 2) and found["b"] == honest["b"]


def test_splitting_in_two_earns_the_same(honest):
    found = shares(POOL[:10].assign(seller="other half"), POOL[10:])
    assert found["a"] + found["other half"] == pytest.approx(honest["a"], rel=1e-9)


@pytest.mark.parametrize("source", [POOL[:24], POOL[24:48], BUYER["validation"][:24], BUYER["base"]])
def test_jittered_copies_earn_nothing(honest, source):
    jittered = source.assign(seller="a")
    jittered[FEATURES] += np.random.default_rng(0).normal(0, 0.005, (len(source), 6))
    assert shares(jittered, POOL).to_dict() == pytest.approx(honest.to_dict(), rel=1e-9)


def test_padding_with_repeats_or_guesses_earns_no_more(honest):
    assert shares(POOL, POOL[:24], POOL[:24])["a"] == honest["a"]
    assert shares(POOL, rows(100, 4).assign(seller="a", y=[0, 1] * 50))["a"] < honest["a"]


def test_a_measured_gain_wins_over_the_fitted_line():
    noise = pd.DataFrame({"id": POOL.index, "score": np.random.default_rng(0).normal(size=len(POOL))})
    run = market.validate(market.value(POOL, **BUYER, setup=SETUP, scores=noise), test=TEST, subsets=8)
    utilities, subsets = run.table("utilities").set_index("seller"), run.table("subsets")
    assert utilities.measured.sum() == 8 and utilities.measured[subsets.sellers].all()
    for ours, theirs in (("utility", "gain"), ("low", "low"), ("high", "high")):
        assert utilities[ours][subsets.sellers].tolist() == subsets[theirs].tolist()
    assert Valuation.of(run).utility == utilities.share.tolist()
    assert (utilities.share[utilities.low > 0] > 0).all()


def validated(pool, **options):
    run = market.validate(market.value(pool, **BUYER, setup=SETUP, **options), test=TEST)
    return run, run.table("utilities").set_index("seller")


def test_validated_values_add_up_to_the_gain_of_the_helpful_sellers_and_splitting_earns_the_same():
    run, whole = validated(POOL)
    losses = np.load(run.path("losses_by_test_example.npy")).mean(axis=1)
    assert whole.share[:8].sum() == pytest.approx(losses[2] - losses[0])
    assert (whole.share[8:] < 0).all() and proofglass.verify(run).ok
    _, split = validated(POOL.assign(seller=np.where(POOL.index < 12, "half", POOL.seller)))
    assert split.utility["a"] + split.utility["half"] > 1.2 * whole.utility["a"]
    assert split.share["a"] + split.share["half"] == pytest.approx(whole.share["a"])


def test_a_clear_measured_gain_is_paid_whatever_the_score_said():
    scores = pd.DataFrame({"id": POOL.index, "score": np.where(POOL.seller.isin([*"bcd"]), 1, -1)})
    _, found = validated(POOL, scores=scores, methods=["imported"])
    assert found.low["a"] > 0 and found.share["a"] > 0 > found.share["wrong"]


def test_a_task_that_is_not_learnt_validates_nothing(valued):
    assert market.validate(valued, test=TEST).claim("learns").interval[0] > 0
    tables = {"pool": POOL, **BUYER, "test": TEST}
    blind = {role: table.drop(columns=["a", "b"]) for role, table in tables.items()}
    test = blind.pop("test")
    run = market.validate(market.value(**blind, setup=SETUP), test=test)
    assert run.claim("learns").status == run.claim("validated").status == "unknown"
    priced = market.price(run, buyers=pd.DataFrame({"buyer": ["b"], "budget": [9], "worth": [9]}))
    assert "learn the task" in priced.claim("valuation").reason and proofglass.verify(run).ok


def test_retraining_is_the_default_only_where_it_is_cheap(valued, monkeypatch):
    assert valued.settings["methods"][:3] == ["retraining", "shapley", "influence"]
    monkeypatch.setattr(scoring, "_CHEAP", 1e9)
    assert market.value(POOL, **BUYER, setup=SETUP).settings["methods"][0] == "shapley"
    asked = market.value(POOL, **BUYER, setup=SETUP, methods=["retraining"])
    assert asked.table("sellers").share.equals(valued.table("sellers").share)


def test_whitening_is_ridge_regression_with_its_jackknife():
    right, wrong = np.random.default_rng(0).normal(size=(2, 9, 30))
    ridge = Ridge(0.05 * np.square([right, wrong]).sum() / 18, fit_intercept=False)

    def step(kept):
        return ridge.fit(np.r_[right[kept], wrong[kept]], np.repeat([1, -1], len(right[kept]))).coef_

    without = np.array([step(np.arange(9) != row) for row in range(9)])
    assert whitened(right, wrong) == pytest.approx(step(slice(None)) - 8 * (without - without.mean(axis=0)))
    assert (right @ whitened(right, right).mean(axis=0) > 0.5).all()


def test_raters_of_the_same_items_earn_less_the_more_labels_they_get_wrong():
    items = rows(80, 5)
    raters = [
        items.assign(seller=f"{wrong}", y=items.y ^ np.roll(items.index < wrong, 2 * wrong))
        for wrong in (0, 6, 16, 40)
    ]
    run = market.value(pd.concat(raters, ignore_index=True), **BUYER, setup=SETUP)
    sellers, credit = run.table("sellers"), run.table("examples").credit.to_numpy().reshape(4, 80)
    assert sellers.share.is_monotonic_decreasing and sellers.share.iloc[0] > 0 > sellers.share.iloc[-1]
    assert (credit == credit[0]).all() and proofglass.verify(run).ok


def test_an_overfitted_model_is_tempered_so_that_random_labels_gain_it_less():
    generator = np.random.default_rng(0)

    def wide(count):
        frame = pd.DataFrame(generator.integers(0, 2, (count, 50))).add_prefix("x")
        return frame.assign(y=(frame.x0 + frame.x1 + generator.normal(0, 1, count) > 1).astype(int))

    items, buyer = wide(60), {"base": wide(60), "validation": wide(400)}
    pool = pd.concat(
        [
            items.assign(seller="careful"),
            items.assign(seller="also"),
            items.assign(seller="random", y=generator.integers(0, 2, 60)),
        ]
    )
    fixed, tempered = (market.value(pool, **buyer, target="y", **given) for given in ({"l2": 1}, {}))
    assert fixed.settings["l2"] == 1 < tempered.settings["l2"]
    before, after = (run.table("sellers").set_index("seller").share for run in (fixed, tempered))
    assert before["random"] > before["careful"] / 2 and after["random"] < after["careful"] / 4
    assert proofglass.verify(tempered).ok


def test_a_clear_measured_harm_is_neither_priced_nor_paid_whatever_the_score_said():
    scores = pd.DataFrame({"id": POOL.index, "score": np.where(POOL.seller == "a", -1, 1)})
    run, found = validated(POOL, scores=scores, methods=["imported"])
    assert found.high["wrong"] < 0 and (found.share[["wrong", "worse"]] < 0).all()
    paid = market.pay(run, budget=100)
    sheet = paid.table("payouts").set_index("seller")
    assert sheet.cents[["wrong", "worse"]].sum() == 0 < sheet.cents["a"] and sheet.cents.sum() == 10_000
    assert "worse on the test set" in sheet.statement["wrong"] and "a, worse" in paid.warnings[0]
    assert proofglass.verify(run).ok and proofglass.verify(paid).ok
