from datetime import timedelta
from fractions import Fraction

import numpy as np
import openpyxl
import pandas as pd
import pytest

import proofglass
from proofglass import InputError, market
from proofglass.market.checker.payouts import divide
from proofglass.market.solve.apportioning import apportion
from tests.support import copy_run, edit_table

NAMES = ["ana", "ben", "cy", "dee", "wrong"]


def rows(generator, count):
    x = generator.normal(size=(count, 4))
    return pd.DataFrame(x, columns=list("abcd")).assign(y=(x.sum(axis=1) > 0).astype(int))


@pytest.fixture(scope="module")
def data():
    generator = np.random.default_rng(0)
    pool = rows(generator, 150).assign(seller=np.repeat(NAMES, 30))
    pool.loc[pool.seller == "wrong", "y"] ^= 1
    pool.loc[pool.seller == "dee", list("abcdy")] = pool.loc[pool.seller == "cy", list("abcdy")].to_numpy()
    return pool, {"validation": rows(generator, 300), "base": rows(generator, 12), "target": "y"}


@pytest.fixture(scope="module")
def valued(data):
    return market.value(data[0], **data[1])


def cents(run):
    return run.table("payouts").set_index("seller").cents


def test_parts_add_up_and_stay_within_a_cent_of_their_exact_amounts():
    generator = np.random.default_rng(0)
    for _ in range(2000):
        weights, total = (
            generator.integers(0, 6, generator.integers(1, 9)).tolist(),
            int(generator.integers(0, 500)),
        )
        parts = apportion(total, weights)
        assert parts == divide(total, weights)
        assert sum(parts) == (total if any(weights) else 0)
        assert all(
            abs(part - Fraction(total * weight, sum(weights) or 1)) < 1
            for part, weight in zip(parts, weights, strict=True)
        )


def test_an_odd_cent_goes_where_it_leaves_equal_work_equally_paid():
    assert apportion(10, [34, 34, 32]) == [3, 3, 4]
    assert apportion(100, [1, 1, 1]) == [34, 33, 33]


def test_the_budget_follows_the_shares_and_none_goes_to_harmful_data(valued):
    run = market.pay(valued, budget="$2,000.00")
    paid, shares = cents(run), valued.table("sellers").set_index("seller").share.clip(0)
    assert paid.sum() == 200_000
    assert (paid - 200_000 * shares / shares.sum()).abs().max() < 1.001
    assert paid["wrong"] == 0 < paid["cy"] == paid["dee"]
    table = run.table("payouts")
    assert ((table.amount_low <= table.amount) & (table.amount <= table.amount_high)).all()
    assert "makes the model worse" in table.statement.iloc[-1]
    assert proofglass.verify(run).ok


def test_everyone_gets_the_wage_first(valued):
    hours = pd.DataFrame({"seller": NAMES, "hours": [2, 2, 1.5, 1.5, 0.333]})
    run = market.pay(valued, budget=2000, sellers=hours, wage=15)
    wages = np.array([3000, 3000, 2250, 2250, 500])
    assert (cents(run) - wages).equals(cents(market.pay(valued, budget=2000 - wages.sum() / 100)))
    assert (run.claim("wages").value, run.claim("payout").value) == (110, 2000)
    assert proofglass.verify(run).ok


def test_a_timesheet_may_have_its_own_heading_for_the_names(valued):
    sheet = pd.DataFrame({"Worker ID": NAMES, "Hours": [1, 2, 3, 3, 5]})
    run = market.pay(valued, budget=2000, sellers=sheet, wage=10)
    assert run.claim("wages").value == 140 and proofglass.verify(run).ok
    with pytest.raises(proofglass.InputError, match='Rename it "seller" or "rater"'):
        market.pay(valued, budget=2000, sellers=sheet.assign(Manager=NAMES[::-1]), wage=10)


def test_the_order_of_the_rows_changes_no_cent(data, valued):
    hours = pd.DataFrame({"seller": NAMES, "hours": [1, 2, 3, 3, 5]})
    shuffled = market.value(data[0].sample(frac=1, random_state=1), **data[1])
    one, other = (
        market.pay(run, budget=1000.01, sellers=sheet, wage=9)
        for run, sheet in ((valued, hours), (shuffled, hours[::-1]))
    )
    assert cents(one).equals(cents(other))


def test_a_budget_is_kept_when_no_data_helps(data):
    run = market.pay(market.value(data[0][data[0].seller == "wrong"], **data[1]), budget=50)
    assert (run.claim("payout").value, run.claim("unspent").value) == (0, 50)
    assert proofglass.verify(run).ok


def test_scores_that_were_not_retrained_are_not_passed_off_as_gains(data, valued):
    assert (
        market.pay(market.value(data[0], methods=["influence"], **data[1]), budget=9).claim("shares").status
        == "unknown"
    )
    assert "shares" not in [claim.id for claim in market.pay(valued, budget=9).claims]


def test_a_validation_pays_as_its_valuation_does_and_says_what_it_found(data):
    generator = np.random.default_rng(1)
    pool = rows(generator, 240).assign(seller=np.repeat(np.arange(12), 20))
    pool.loc[generator.random(240) < pool.seller / 11, "y"] ^= 1
    valued = market.value(pool, methods=["influence"], **data[1])
    validated = market.validate(valued, test=rows(generator, 300))
    run = market.pay(validated, budget=100)
    assert cents(run).equals(cents(market.pay(valued, budget=100)))
    assert run.claim("valuation").value == validated.claim("influence/spearman").value
    assert "shares" not in [claim.id for claim in run.claims]
    assert proofglass.verify(run).ok
    (validated.folder / "inputs" / "shares.json").write_text("{}")
    with pytest.raises(InputError, match="shares have changed"):
        market.pay(validated, budget=100)


def test_a_statement_tells_of_copies_and_claims_no_harm_that_was_not_measured(data):
    pool = pd.concat([data[0], data[0][:4]])
    run = market.pay(market.value(pool, methods=["influence"], **data[1]), budget=9)
    statements = run.table("payouts").set_index("seller").statement
    assert "leaves 30 of your 34 examples" in statements["ana"]
    assert "Copies" not in statements["ben"]
    assert "influence score" in statements["wrong"]


def test_data_that_helps_alone_is_not_called_harmful():
    def around(seed, count, level):
        x, noise = np.random.default_rng(seed).normal(size=(2, count))
        return pd.DataFrame({"x": x, "y": level + noise / 10})

    # The base is too low. One seller overshoots a little, and the other's many rows mend it sooner.
    pool = pd.concat([around(0, 10, 2).assign(seller="high"), around(1, 400, 0.6).assign(seller="many")])
    valued = market.value(
        pool, validation=around(2, 200, 0), base=around(3, 10, -1), target="y", regression=True
    )
    high = valued.table("sellers").iloc[0]
    assert high.share_high < 0 < high.low
    assert "helps by itself" in market.pay(valued, budget=9).table("payouts").statement[0]


def test_pay_from_a_handful_of_validation_examples_may_be_chance(data, valued):
    few = market.value(data[0], **{**data[1], "validation": data[1]["validation"][:8]})
    assert market.pay(few, budget=9).claim("intervals").status == "unknown"
    assert "intervals" not in [claim.id for claim in market.pay(valued, budget=9).claims]


@pytest.mark.parametrize("kind", ["typed", "frame", "workbook"])
def test_hours_may_be_durations(valued, tmp_path, kind):
    times = [timedelta(minutes=minutes) for minutes in (90, 20, 50, 2240, 0)]
    sheet = pd.DataFrame({"seller": NAMES, "hours": ["1:30", "0:20", "00:50:00", "37:20", "0"]})
    if kind == "frame":
        sheet["hours"] = times
    if kind == "workbook":
        book = openpyxl.Workbook()
        for row in [("seller", "hours"), *zip(NAMES, times, strict=True)]:
            book.active.append(row)
        book.save(sheet := tmp_path / "hours.xlsx")
    run = market.pay(valued, budget=2000, sellers=sheet, wage=15)
    assert run.table("payouts").wage.tolist() == [22.5, 5, 12.5, 560, 0]
    assert proofglass.verify(run).ok


@pytest.mark.parametrize(
    ("sellers", "hours", "message"),
    [
        (NAMES, 100, "wages alone come to 5,000.00"),
        (NAMES[1:], 1, 'no hours for "ana"'),
        ([*NAMES, "ana"], 1, '"ana" repeats'),
        ([*NAMES, "anna"], 1, '"anna" is not in the valuation'),
        (NAMES, -1, "out of range"),
        (NAMES, "1:75", "not a time worked"),
    ],
)
def test_hours_that_cannot_be_paid_are_refused(valued, sellers, hours, message):
    with pytest.raises(InputError, match=message):
        market.pay(valued, budget=2000, sellers=pd.DataFrame({"seller": sellers, "hours": hours}), wage=10)


def test_verify_catches_a_cent_moved_between_sellers(valued, tmp_path):
    def move(rows):
        rows[0]["cents"] += 1
        rows[1]["cents"] -= 1

    edit_table(folder := copy_run(market.pay(valued, budget=10**9), tmp_path / "run"), "payouts", move)
    assert "payouts" in " ".join(proofglass.verify(folder).failures)


def test_wages_in_the_sheet_are_not_passed_over(valued):
    sheet = pd.DataFrame({"seller": NAMES, "hours": 1, "Wage": [10, 10, 20, 20, 30]})
    with pytest.raises(InputError, match="everyone gets the one"):
        market.pay(valued, budget=2000, sellers=sheet, wage=10)


@pytest.mark.parametrize("times", [["3h20min", "8h", "40h", "1h", "0h"], ["1h2min7s"] * 5])
def test_durations_that_pandas_wrote_as_days_are_not_paid_as_hours(valued, tmp_path, times):
    worked, sheet = pd.to_timedelta(times), tmp_path / "hours.xlsx"
    pd.DataFrame({"seller": NAMES, "hours": worked}).to_excel(sheet, index=False)
    with pytest.raises(InputError, match="duration in days"):
        market.pay(valued, budget=2000, sellers=sheet, wage=15)
    hours = worked / pd.Timedelta("1h")
    pd.DataFrame({"seller": NAMES, "hours": hours}).to_excel(sheet, index=False)
    wages = market.pay(valued, budget=2000, sellers=sheet, wage=15).table("payouts").wage
    assert wages.tolist() == pytest.approx(list(15 * hours), abs=0.01)
