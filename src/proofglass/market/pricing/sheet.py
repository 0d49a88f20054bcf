"""The claims, payout sheet and report of a priced market."""

from collections import defaultdict
from typing import Any

import numpy as np

from proofglass.core import blocks
from proofglass.core.claims import Claim, Proved, Unknown
from proofglass.market.findings import Findings, counted
from proofglass.market.pricing.market import ABSENT, Market
from proofglass.market.pricing.rounds import Outcome, price_bounds
from proofglass.market.pricing.statements import explain
from proofglass.market.runs import standing

ASSUMPTIONS = (
    "The values and budgets are as stated, rounded down to cents.",
    "The values of datasets add up, except in bundles that are given a value of their own.",
    "A buyer takes the bundle of most value less price that its budget allows.",
)
_SHOWN = 30
_STATEMENTS = 200


def describe(market: Market, outcome: Outcome) -> Findings:
    prices = np.array(outcome.history[-1]).clip(0)
    movers = np.flatnonzero(market.posted == ABSENT)
    sales = outcome.bought.sum(axis=0)
    revenue, spent = prices * sales, outcome.bought @ prices
    bounds = np.array([prices, prices])
    uncertain = bool((market.low != market.high).any())
    for dataset in movers if uncertain else ():
        _, low, high = outcome.thresholds[:, :, dataset]
        floor, cost = int(market.floors[dataset]), market.costs[dataset]
        bounds[:, dataset] = price_bounds(low, high, floor)
        assured = np.sort(low[low >= floor])[::-1]
        if (assured * np.arange(1, len(assured) + 1)).max(initial=0) < cost:
            bounds[0, dataset] = 0
    reasons = [explain(market, outcome, dataset) for dataset in range(len(prices))]
    if uncertain:
        for dataset in movers:
            least, most = map(market.till.show, bounds[:, dataset])
            reasons[dataset] += f" Within the uncertainty of its value, the price is {least} to {most}."
    buyers, datasets = np.array(market.buyers, object), np.array(market.datasets, object)
    payer, paid = np.nonzero(outcome.bought)
    tables: dict[str, dict[str, Any]] = {
        "prices": {
            "dataset": market.datasets,
            "price": prices / 100,
            "revenue": revenue / 100,
            "buyers": sales,
            "expected_revenue": np.where(market.posted == ABSENT, outcome.expected * (prices > 0), revenue)
            / 100,
            "price_low": bounds[0] / 100,
            "price_high": bounds[1] / 100,
            "reason": reasons,
        },
        "payouts": _payouts(market, revenue, reasons),
        "purchases": {
            "buyer": buyers[payer].tolist(),
            "dataset": datasets[paid].tolist(),
            "cents": prices[paid],
        },
        "buyers": {
            "buyer": market.buyers,
            "budget": market.budgets / 100,
            "datasets": outcome.bought.sum(axis=1),
            "spent": spent / 100,
            "value": outcome.gained / 100,
            "surplus": (outcome.gained - spent) / 100,
        },
        "willingness": {
            "dataset": np.repeat(datasets[movers], len(buyers)).tolist(),
            "buyer": np.tile(buyers, len(movers)).tolist(),
            "value": market.values[:, movers].T.ravel() / 100,
            "willingness": outcome.thresholds[0][:, movers].T.ravel() / 100,
        },
        "rounds": {
            "round": np.repeat(np.arange(1, len(outcome.history) + 1), len(datasets)),
            "dataset": market.datasets * len(outcome.history),
            "price": np.ravel(outcome.history).clip(0) / 100,
        },
    }
    claims = _claims(market, outcome, prices, tables["payouts"]["cents"], spent)
    if uncertain:
        claims.append(
            Proved(
                id="range",
                text=f"Under the valuation's uncertainty, a price can move by up to"
                f" {market.till.show(np.abs(bounds - prices).max())}.",
                value=np.abs(bounds - prices).max() / 100,
                certificate="tables/prices.parquet",
                assumptions=(
                    "One dataset's values move within their intervals, and all else stays. This is a bound.",
                ),
            )
        )
    warnings = list(market.notes)
    if short := int((revenue < outcome.expected * (prices > 0)).sum()):
        warnings.append(
            f"Datasets that earn less than their best response counted on, having lost a tie or been undercut"
            f" since: {short:,}. The payouts are what buyers really take."
        )
    title = f"Prices for {counted(len(datasets), 'dataset')} and {counted(len(buyers), 'buyer')}"
    return Findings(title, claims, tables, _sections(market, outcome, tables, uncertain), warnings)


def _payouts(market: Market, revenue: np.ndarray, reasons: list[str]) -> dict[str, Any]:
    owned = defaultdict(list)
    for dataset, seller in enumerate(market.sellers):
        owned[seller].append(dataset)
    cents = np.array([revenue[datasets].sum() for datasets in owned.values()])
    statements = [
        "\n".join(
            [
                f"You are paid {market.till.show(due)}.",
                *(f"{market.datasets[d]}: {reasons[d]}" for d in datasets),
            ]
        )
        for due, datasets in zip(cents, owned.values(), strict=True)
    ]
    currency = [market.till.currency] * len(owned)
    return {
        "seller": list(owned),
        "cents": cents,
        "amount": cents / 100,
        "currency": currency,
        "statement": statements,
    }


def _claims(
    market: Market, outcome: Outcome, prices: np.ndarray, due: np.ndarray, spent: np.ndarray
) -> list[Claim]:
    show, found = market.till.show, market.posted == ABSENT
    rivals = (
        "its rivals' final prices"
        if outcome.ending == "stable"
        else "the rival prices that stood at its turn"
    )
    ties = "A buyer who is indifferent buys from the seller who is setting its price."
    claims: list[Claim] = [
        Proved(
            id="prices",
            text=f"Each of {counted(int(found.sum()), 'price')} is its seller's best response to {rivals}.",
            value=int(found.sum()),
            certificate="tables/willingness.parquet",
            assumptions=(*ASSUMPTIONS, ties),
        ),
        Proved(
            id="purchases",
            text=f"Every buyer's purchase is the best within its budget: {counted(int(outcome.bought.sum()), 'sale')}.",
            value=int(outcome.bought.sum()),
            certificate="tables/purchases.parquet",
            assumptions=ASSUMPTIONS,
        ),
        Proved(
            id="payout",
            text=f"Buyers pay {show(spent.sum())}, and {show(due.sum())} goes to"
            f" {counted(int((due > 0).sum()), 'seller')} of {len(due):,}.",
            value=int(due.sum()) / 100,
            certificate="tables/payouts.parquet",
        ),
        Proved(
            id="unpriced",
            text=f"Datasets priced at nothing, each with its reason: {(found & (prices == 0)).sum():,}.",
            value=int((found & (prices == 0)).sum()),
            certificate="tables/prices.parquet",
            detail=bool(prices[found].all()),
        ),
    ]
    rounds = counted(len(outcome.history), "round")
    if outcome.ending == "open":
        reason = f"Sellers were still changing their prices after {rounds}."
        text = "Whether these prices would last is not known."
        claims.append(Unknown(id="stable", text=text, reason=reason, remedy="Raise --rounds."))
    else:
        stable = outcome.ending == "stable"
        text = f"After {rounds}, " + (
            "no best response changes any more." if stable else "the prices repeat in a cycle."
        )
        claims.append(
            Proved(
                id="stable", text=text, value=stable, certificate="tables/rounds.parquet", assumptions=(ties,)
            )
        )
    return claims + ([standing(market.valuation)] if market.valuation else [])


def _sections(
    market: Market, outcome: Outcome, tables: dict[str, Any], uncertain: bool
) -> list[blocks.Section]:
    prices, payouts, unit = tables["prices"], tables["payouts"], f"price {market.till.currency}".strip()
    shown = np.argsort(-prices["price"], kind="stable")[:_SHOWN]
    names, caption = [market.datasets[dataset] for dataset in shown], f"The {len(shown)} highest prices."
    chart: blocks.Block = blocks.Bars(
        labels=names, values=prices["price"][shown], value_label=unit, caption=caption
    )
    if uncertain:
        chart = blocks.Forest(
            labels=names,
            values=prices["price"][shown],
            low=prices["price_low"][shown],
            high=prices["price_high"][shown],
            value_label=unit,
            caption=f"{caption} Whiskers bound each price over the interval of its value.",
        )
    curves = [
        _revenue_curve(market.datasets[dataset], outcome.thresholds[0, :, dataset], prices["price"][dataset])
        for dataset in shown[:6]
        if market.posted[dataset] == ABSENT and prices["price"][dataset]
    ]
    cases = [
        blocks.Case(label=f"{seller}: {market.till.show(cents)}", sentences=statement.split("\n"))
        for seller, cents, statement in zip(
            payouts["seller"], payouts["cents"], payouts["statement"], strict=True
        )
    ]
    listing = blocks.Rows(
        table="prices",
        columns=["dataset", "price", "buyers", "revenue", "expected_revenue"],
        caption="Expected revenue counts every tie as won. The statements below give the reasons.",
    )
    every = "Every seller's statement is in the table `payouts`."
    sections = [
        blocks.Section(title="Prices", blocks=[chart, listing]),
        blocks.Section(
            title="Payout sheet", blocks=[blocks.Rows(table="payouts", columns=["seller", "cents", "amount"])]
        ),
        blocks.Section(title="Statements", blocks=[blocks.Cases(cases=cases[:_STATEMENTS], caption=every)]),
        blocks.Section(title="Buyers", blocks=[blocks.Rows(table="buyers")]),
    ]
    if curves:
        why = "Revenue rises with the price, and drops each time that a buyer's willingness to pay is passed."
        evidence: list[blocks.Block] = [
            blocks.Gallery(charts=curves, caption=why),
            blocks.Rows(table="willingness"),
        ]
        sections.append(blocks.Section(title="Why no other price earns more", blocks=evidence, folded=True))
    return sections


def _revenue_curve(name: str, thresholds: np.ndarray, price: float) -> blocks.Plot:
    corners = [(0.0, 0.0)]
    for level in np.unique(thresholds[thresholds > 0]):
        corners += [
            (level / 100, level / 100 * takers.sum()) for takers in (thresholds >= level, thresholds > level)
        ]
    x, y = zip(*corners, strict=True)
    rules = [blocks.Rule(value=price, label="price", axis="x")]
    return blocks.Plot(
        title=name, series=[blocks.Series(x=x, y=y)], x_label="price", y_label="revenue", rules=rules
    )
