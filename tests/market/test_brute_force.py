"""Purchases, thresholds and prices against trying every bundle at every price."""

import itertools

import numpy as np
import pytest

from proofglass.market.checker.choices import REFEREE, bundle_purchase, bundle_threshold
from proofglass.market.solve import bundles, knapsack
from proofglass.market.solve.engine import SOLVER
from proofglass.market.solve.rounds import price_bounds

ENGINES = {"solver": SOLVER, "referee": REFEREE}


def best_bundles(values, prices, budget):
    """Every affordable bundle of most surplus, as rows of 0 and 1."""
    values, prices = np.asarray(values), np.asarray(prices)
    bundles = (np.arange(2 ** len(values))[:, None] >> np.arange(len(values))) & 1
    bundles = bundles[(bundles @ prices <= budget) & (bundles @ ((prices < 0) | (values <= 0)) == 0)]
    surplus = bundles @ (values - prices)
    return bundles[surplus == surplus.max()]


def takes(values, prices, budget, dataset, price):
    offered = [*prices[:dataset], price, *prices[dataset + 1 :]]
    return best_bundles(values, offered, budget)[:, dataset].any()


@pytest.fixture(params=["tables", "lists"])
def either_form(request, monkeypatch):
    if request.param == "lists":
        monkeypatch.setattr(knapsack, "_LARGEST_TABLE", 0)


def test_purchases_equal_brute_force(either_form):
    generator = np.random.default_rng(0)
    for _ in range(2000):
        count = generator.integers(1, 8)
        values, prices = generator.integers(-2, 12, count).tolist(), generator.integers(-1, 9, count).tolist()
        budget = int(generator.integers(0, 20))
        # The last row is the one that favours later datasets.
        expected = best_bundles(values, prices, budget)[-1].tolist()
        for engine in ENGINES.values():
            assert engine.purchase(values, prices, budget) == expected


def test_prices_equal_brute_force_over_every_price(either_form):
    generator = np.random.default_rng(1)
    for _ in range(1000):
        buyers, count = generator.integers(1, 4), generator.integers(1, 6)
        values, budgets = (
            generator.integers(-2, 10, (buyers, count)),
            generator.integers(0, 16, buyers).tolist(),
        )
        prices, dataset = generator.integers(-1, 8, count).tolist(), int(generator.integers(count))
        floor = int(generator.integers(0, 4))
        demand = np.array(
            [
                [takes(row, prices, b, dataset, p) for p in range(1, 11)]
                for row, b in zip(values, budgets, strict=True)
            ]
        )
        revenue = demand.sum(axis=0) * np.arange(1, 11) * (np.arange(1, 11) >= floor)
        expected = (revenue.argmax() + 1, revenue.max()) if revenue.any() else (0, 0)
        for engine in ENGINES.values():
            ((_, thresholds),) = engine.turns(values[None], budgets, prices, [dataset])
            assert thresholds[0].tolist() == demand.sum(axis=1).tolist()
            assert engine.best_price(thresholds[0], floor) == expected


@pytest.mark.parametrize("name", ENGINES)
def test_each_turn_sees_the_moves_before_it(name):
    generator = np.random.default_rng(2)
    for _ in range(60):
        values, budget = generator.integers(0, 10, (1, 1, 7)), int(generator.integers(3, 25))
        prices = generator.integers(-1, 6, 7).tolist() if generator.random() < 0.6 else [-1] * 7
        for dataset, thresholds in ENGINES[name].turns(values, [budget], prices, [0, 1, 2, 4, 5, 6]):
            assert thresholds[0, 0] == sum(
                takes(values[0, 0], prices, budget, dataset, p) for p in range(1, 10)
            )
            prices[dataset] = int(generator.integers(-1, 6))


def test_large_purchases_reach_the_optimum_of_an_integer_program():
    from scipy.optimize import Bounds, LinearConstraint, milp

    generator = np.random.default_rng(3)
    for scale in (100, 10_000, 10**8):
        values, prices = generator.integers(1, scale, (2, 120))
        budget = int(prices.sum() // 10)
        taken = SOLVER.purchase(values.tolist(), prices.tolist(), budget)
        limit = LinearConstraint(prices, ub=budget)
        best = milp(
            prices - values, constraints=limit, integrality=1, bounds=Bounds(0, 1), options={"mip_rel_gap": 0}
        )
        assert prices @ taken <= budget
        assert (values - prices) @ taken == (values - prices) @ best.x.round()


def test_price_bounds_hold_for_every_threshold_in_the_intervals():
    generator = np.random.default_rng(4)
    for _ in range(300):
        low = generator.integers(0, 9, generator.integers(1, 4))
        high, floor = low + generator.integers(0, 4, len(low)), int(generator.integers(0, 4))
        boxes = itertools.product(*map(range, low, high + 1))
        found = [SOLVER.best_price(np.array(point), floor)[0] for point in boxes]
        least, most = price_bounds(low, high, floor)
        assert least <= min(found) and max(found) <= most
        if len(low) == 1:
            assert (least, most) == (min(found), max(found))


def test_thresholds_of_values_that_do_not_add_up_equal_brute_force():
    def best(utilities, prices, budget):
        costs = {
            mask: sum(p for j, p in enumerate(prices) if mask >> j & 1) for mask in range(len(utilities))
        }
        surplus = {mask: utilities[mask] - cost for mask, cost in costs.items() if cost <= budget}
        return [mask for mask in surplus if surplus[mask] == max(surplus.values())]

    generator = np.random.default_rng(5)
    for _ in range(300):
        utilities, budget = np.r_[0, generator.integers(-3, 15, 7)], int(generator.integers(0, 12))
        prices = generator.integers(0, 7, 3).tolist()
        expected = sum(
            any(mask & 1 for mask in best(utilities, [p, *prices[1:]], budget)) for p in range(1, 13)
        )
        for willingness, purchase in (
            (bundles.willingness, bundles.purchase),
            (bundle_threshold, bundle_purchase),
        ):
            assert willingness(utilities, prices, budget, 0, 0) == expected
            assert purchase(utilities, prices, budget) == best(utilities, prices, budget)[-1]
