"""Amounts and tables of values as spreadsheets hold them and people type them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import proofglass
from proofglass import market
from proofglass.core.errors import InputError
from proofglass.core.tables import reading

CASES = Path(__file__).parent / "cases"
VALUES = pd.DataFrame({"buyer": list("xxxyyy"), "dataset": list("abcabc"), "value": [6, 5, 7, 5, 4, 8]})
BUYERS = pd.DataFrame({"buyer": ["x", "y"], "budget": [10, 7]})
QUOTES = pd.DataFrame({"dataset": ["a", "b"], "price": [4000, 3], "value": [9000, 5]})


def saved(folder, text, name="table.csv"):
    (folder / name).write_text(text, encoding="utf-8")
    return folder / name


def prices(values, buyers=BUYERS, **options):
    run = market.price(values, buyers=buyers, **options)
    assert proofglass.verify(run).ok
    return run.table("prices").set_index("dataset")[["price", "revenue"]].to_dict()


def test_euros_with_points_are_never_taken_for_small_change():
    with pytest.raises(InputError, match=r"reading.decimal"):
        market.buy(CASES / "quotes_eur.csv", budget=5000)
    with reading(decimal=","):
        run = market.buy(CASES / "quotes_eur.csv", budget="5.000 €")
    assert run.claim("purchase").text == "Buy photos for 4,500.00 EUR, with a budget of 5,000.00 EUR."
    assert proofglass.verify(run).ok


def test_the_total_of_the_quotes_is_not_for_sale():
    run = market.buy(CASES / "quotes_with_total.csv", budget=1000)
    assert run.claim("purchase").value == ["photos", "maps", "audio"]
    assert "for 350.00 $" in run.claim("purchase").text


@pytest.mark.parametrize(
    "text",
    [
        "buyer,a,b,c\nx,6,5,7\ny,5,4,8",
        "buyer,a,b,c,Total\nx,$6,$5,$7,$18\ny,$5,$4,$8,$17\nTotal,$11,$9,$15,$35",
        "Buyer,Grand Total,a,b,c,Average,remark\nx,18,6,5,7,6,new\ny,17,5,4,8,5.67,",
        "dataset,x,y,Total\na,6,5,11\nb,5,4,9\nc,7,8,15\nTotal,18,17,35",
        ",buyer,a,b,c\n0,x,6,5,7\n1,y,5,4,8",
        "buyer,dataset,value\nx,a,6\nx,b,5\nx,c,7\nx,Total,18\ny,a,5\ny,b,4\ny,c,8\ny,Total,17",
        "dataset,buyer,value\na,x,6\na,y,5\na,Total,11\nb,x,5\nb,y,4\nb,Total,9\nc,x,7\nc,y,8\nc,Total,15",
        "buyer,dataset,Value (EUR)\nx,a,6\nx,b,5\nx,c,7\ny,a,5\ny,b,4\ny,c,8",
    ],
)
def test_every_layout_of_values_gives_the_same_prices(tmp_path, text):
    path = saved(tmp_path, text)
    assert prices(path) == prices(pd.read_csv(path)) == prices(VALUES)


def test_random_grids_with_margins_equal_their_lists():
    generator = np.random.default_rng(0)
    for _ in range(5):
        values = VALUES.assign(value=generator.integers(-300, 900, 6) / 100)
        for down, across in (("buyer", "dataset"), ("dataset", "buyer")):
            grid = values.pivot_table(
                "value", down, across, aggfunc="sum", margins=True, margins_name="Total"
            )
            assert prices(grid) == prices(values)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("buyer,a,b,Total\nx,6,5,90\ny,5,4,80", "reading.totals"),
        ("dataset,x,z\na,6,5", '"z" is not in'),
        ("buyer,a,b\nx,6,five\ny,5,4", '"five" is not a number'),
        ("buyer,data,amount\nx,a,6\ny,b,4", 'no column "dataset"'),
        ("buyer,budget\nx,6", "holds no values"),
        ("buyer,dataset,value (thousands)\nx,a,6", "not in a currency"),
        ("buyer,dataset,value\nx,a,2.000\nx,b,900", "reading.decimal"),
        ("buyer,dataset,value\nx,a,12%", "percentage"),
    ],
)
def test_values_that_could_mean_something_else_are_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        market.price(saved(tmp_path, text), buyers=BUYERS)


def test_an_estimate_may_have_three_decimals_and_a_budget_may_not(tmp_path):
    values = saved(tmp_path, "buyer,dataset,value\nx,a,2.125\ny,a,2.500")
    assert prices(values)["price"] == {"a": 2.12}
    with pytest.raises(InputError, match=r'"budget".*reading.decimal'):
        market.price(values, buyers=saved(tmp_path, "buyer,budget\nx,4.500\ny,900", "buyers.csv"))


def test_a_cost_that_names_its_currency_counts():
    costs = pd.DataFrame({"dataset": ["a"], "seller": ["s"], "cost_usd": [500]})
    assert prices(VALUES, sellers=costs)["price"]["a"] == 0
    with pytest.raises(InputError, match="currencies are mixed"):
        market.price(VALUES.assign(currency="EUR"), buyers=BUYERS, sellers=costs)


@pytest.mark.parametrize(
    "typed", ["4500", "$4,500", "4,500", "4,500.00", "4 500", "USD 4500", "4.500,00", "4.5e3"]
)
def test_a_budget_is_read_as_it_is_typed(typed):
    run = market.buy(QUOTES.assign(currency="USD"), budget=typed)
    assert run.claim("purchase").text.endswith("with a budget of 4,500.00 USD.")
    assert proofglass.verify(run).ok


@pytest.mark.parametrize("typed", ["4.500", "4,500", "4.500 €", "4.5k", "12%", "(40)", ""])
def test_a_budget_that_is_unclear_is_refused(typed):
    with pytest.raises(InputError, match=r"^`budget`"):
        market.buy(QUOTES, budget=typed)


def test_a_wage_is_read_as_it_is_typed(cli, tmp_path):
    hours = saved(tmp_path, "dataset,hours\na,0.5\nb,0.5\nc,0.5")
    assert (
        prices(VALUES, sellers=hours, wage="12,50 €")
        == prices(VALUES, sellers=hours, wage=12.5)
        != prices(VALUES)
    )
    files = [
        saved(tmp_path, table.to_csv(index=False), name) for table, name in ((VALUES, "v"), (BUYERS, "b"))
    ]
    done = cli("market", "price", files[0], "--buyers", files[1], "--sellers", hours, "--wage", "1.250")
    assert (done.status, "--wage" in done.err) == (2, True)


def test_a_bundle_may_name_a_dataset_with_a_plus_sign():
    def priced(name):
        bundles = pd.DataFrame({"buyer": ["x"], "datasets": [f"{name} + b"], "value": [7]})
        return list(prices(VALUES.replace("a", name), bundles=bundles)["price"].values())

    assert priced("C++") == priced("a+ grade") == priced("a")


@pytest.mark.parametrize(
    "call",
    [
        lambda: market.buy(QUOTES, budget=9, draws=50),
        lambda: market.price(VALUES, buyers=BUYERS, sellers=pd.DataFrame({"dataset": ["a"], "hours": [1]})),
        lambda: market.price(
            VALUES, buyers=BUYERS, sellers=pd.DataFrame({"dataset": list("abc"), "price": 1}), rounds=3
        ),
        lambda: market.simulate(
            VALUES, buyers=BUYERS, sellers=pd.DataFrame({"dataset": ["a"], "seller": ["s"]})
        ),
    ],
)
def test_an_option_without_effect_is_refused(call):
    with pytest.raises(InputError, match="no effect"):
        call()
