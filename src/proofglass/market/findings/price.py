"""The claims, payout sheet and report of a priced market."""

from collections import defaultdict
from collections.abc import Collection, Mapping

import numpy as np
import pyarrow as pa

from proofglass.core.claims import Claim, Proved, Unknown
from proofglass.core.errors import counted
from proofglass.core.findings import Findings
from proofglass.market.findings.shared import ASSUMPTIONS, standing
from proofglass.market.findings.statements import explain
from proofglass.market.inputs.market import ABSENT, Market
from proofglass.market.model.outcome import MarketOutcome
from proofglass.market.sections.pricing import price_sections


def of_prices(market: Market, outcome: MarketOutcome) -> Findings:
    prices = np.array(outcome.history[-1]).clip(0)
    movers = np.flatnonzero(market.posted == ABSENT)
    sales = outcome.bought.sum(axis=0)
    revenue, spent = prices * sales, outcome.bought @ prices
    bounds, uncertain = outcome.bounds, bool((market.low != market.high).any())
    reasons = [explain(market, outcome, dataset) for dataset in range(len(prices))]
    if uncertain:
        for dataset in movers:
            least, most = map(market.till.show, bounds[:, dataset])
            reasons[dataset] += f" Within the uncertainty of its value, the price is {least} to {most}."
    buyers, datasets = np.array(market.buyers, object), np.array(market.datasets, object)
    payer, paid = np.nonzero(outcome.bought)
    columns: dict[str, Mapping[str, Collection[object]]] = {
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
    tables = {name: pa.table(own) for name, own in columns.items()}
    claims = _claims(market, outcome, prices, tables["payouts"]["cents"].to_numpy(), spent)
    if uncertain:
        claims.append(
            Proved(
                id="range",
                text=f"While one dataset's values move within their intervals, a price can move by up to"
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
    return Findings(
        title=f"Prices for {counted(len(datasets), 'dataset')} and {counted(len(buyers), 'buyer')}",
        claims=claims,
        tables=tables,
        sections=price_sections(market, outcome, tables["prices"], tables["payouts"], uncertain),
        warnings=warnings,
        prose=["prices.reason", "payouts.statement"],
    )


def _payouts(market: Market, revenue: np.ndarray, reasons: list[str]) -> dict[str, Collection[object]]:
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
    market: Market, outcome: MarketOutcome, prices: np.ndarray, due: np.ndarray, spent: np.ndarray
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
