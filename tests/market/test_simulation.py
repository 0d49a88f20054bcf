import pandas as pd
import pytest

import proofglass
from proofglass import market
from proofglass.core.errors import InputError
from tests.support import copy_run, edit_table

VALUES = pd.DataFrame({"buyer": ["b"], "dataset": ["d"], "value": [2]})
BUYERS = pd.DataFrame({"buyer": ["b"], "budget": [1]})


@pytest.fixture(scope="module")
def pair():
    """Value 2 and budget 1, where a constant price p is worth (2 - p) / (1 - discount p) to the buyer."""
    return market.simulate(VALUES, buyers=BUYERS, rounds=20, seeds=200, discount=0.9)


def test_utilities_match_the_closed_form(pair):
    assert pair.claim("fairshare/buyer_utility").value == pytest.approx((1 - 0.9**20) / 0.1)
    for policy, price in (("reduced", 0.5), ("exploitative", 0.2)):
        claim = pair.claim(f"{policy}/buyer_utility")
        width = claim.interval[1] - claim.interval[0]
        assert claim.value == pytest.approx((2 - price) / (1 - 0.9 * price), abs=width) and width < 0.5
        assert pair.claim(f"{policy}/value_per_dollar").value == pytest.approx(2 / price)
    assert pair.claim("fairshare/participation").value == 1


def test_exploiting_wins_below_the_critical_discount_or_when_nobody_leaves(pair):
    grid = pair.table("sensitivity").set_index(["leaving", "discount"])
    assert grid.lead_high["proportional", 0.4] < 0 < grid.lead_low["proportional", 0.7]
    assert set(grid.winner["never"]) == {"exploitative"}
    assert grid.winner["proportional", 0.98] == "fairshare"


def test_a_generated_market_verifies_and_a_forged_one_does_not(tmp_path):
    run = market.simulate(rounds=6, seeds=3)
    assert proofglass.verify(run).ok
    edit_table(
        folder := copy_run(run, tmp_path / "run"),
        "sensitivity",
        lambda rows: rows[-1].update(winner="fairshare"),
    )
    assert proofglass.verify(folder).failures


def test_a_market_with_no_trade_says_so():
    run = market.simulate(VALUES.assign(value=-1), buyers=BUYERS, rounds=3, seeds=2)
    assert run.claim("fairshare/value_per_dollar").status == "unknown"
    assert proofglass.verify(run).ok


@pytest.mark.parametrize(
    "options", [{"discount": 1.5}, {"seeds": 1}, {"leaving": "soon"}, {"buyers": BUYERS}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(InputError):
        market.simulate(**options)


def test_a_departure_that_no_seed_saw_is_allowed_for():
    run = market.simulate(VALUES, buyers=BUYERS, rounds=2, seeds=10, leaving="rare", seed=1)
    claim = run.claim("reduced/participation")
    assert claim.value == 1 and claim.interval[0] < 0.995 and claim.interval[1] == 1
    assert run.claim("fairshare/participation").interval == (1, 1)
    assert run.claim("sensitivity").status == "measured"
    assert market.simulate(rounds=3, seeds=4).claim("advantage/reduced").remedy == "Raise --seeds to 10."
