"""Paying raters by the quality that `raters analyze` finds."""

import numpy as np
import pandas as pd
import pytest

import proofglass
from proofglass import InputError, market, raters


@pytest.fixture(scope="module")
def ratings():
    """Six careful raters, three with their own view, one who did half, one who guesses and one who never varies."""
    generator = np.random.default_rng(0)
    views = generator.random((2, 400)) < 0.4

    def careful(view):
        return views[view] ^ (generator.random(400) < 0.1)

    answers = {f"most-{k}": careful(0) for k in range(6)} | {f"few-{k}": careful(1) for k in range(3)}
    answers |= {"half": careful(0)[:200], "guesses": generator.random(400) < 0.4, "same": np.zeros(400)}
    return pd.concat(
        pd.DataFrame({"item": range(len(own)), "rater": name, "rating": own.astype(int)})
        for name, own in answers.items()
    )


def test_careful_raters_of_any_view_are_paid_by_their_work_and_careless_ones_the_wage(ratings):
    hours = pd.DataFrame({"rater": ratings.rater.unique(), "hours": 2})
    run = market.pay(raters.analyze(ratings), budget=1000.01, sellers=hours, wage=10)
    sheet = run.table("payouts").set_index("seller")
    usual = sheet.for_share.filter(like="most").mean()
    assert sheet.cents.sum() == 100_001 and (sheet.wage == 20).all()
    minority = sheet.for_share.filter(like="few") / usual
    assert minority.mean() == pytest.approx(1, abs=0.15) and minority.min() > 0.85
    assert sheet.for_share["half"] / usual == pytest.approx(0.5, abs=0.1)
    assert sheet.for_share["guesses"] < 0.15 * usual and sheet.for_share["same"] == 0
    assert "never vary" in sheet.statement["same"] and "same" in run.claim("shares").text
    assert proofglass.verify(run).ok


def test_the_order_of_the_ratings_changes_no_pay(ratings):
    first, second = (
        market.pay(raters.analyze(own), budget=1000).table("payouts").set_index("seller").cents
        for own in (ratings, ratings.sample(frac=1, random_state=0))
    )
    assert first.to_dict() == second.to_dict()


def test_another_run_of_ratings_is_refused(ratings):
    people = pd.DataFrame({"rater": ratings.rater.unique(), "side": list("ab") * 6})
    plan = raters.plan(ratings, raters=people, by=["side"], harmful="1", budget=10)
    with pytest.raises(InputError, match="raters analyze"):
        market.pay(plan, budget=100)
