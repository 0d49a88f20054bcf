"""Why a dataset has its price, in words for its seller."""

import numpy as np

from proofglass.core.errors import counted, some
from proofglass.market.inputs.market import ABSENT, Market
from proofglass.market.model.outcome import MarketOutcome


def explain(market: Market, outcome: MarketOutcome, dataset: int) -> str:
    show, price = market.till.show, outcome.history[-1][dataset]
    if price == ABSENT:
        return f"Priced at nothing: {_why_not(market, outcome, dataset)}."
    buyers = [market.buyers[buyer] for buyer in np.flatnonzero(outcome.bought[:, dataset])]
    sale = (
        f"Bought by {some(buyers, 8)}, for {show(price * len(buyers))} in all."
        if buyers
        else "Nobody buys it."
    )
    if market.posted[dataset] != ABSENT:
        return f"The price of {show(price)} was given. {sale}"
    willing = outcome.thresholds[0, :, dataset]
    marginal, takers = int(np.flatnonzero(willing == price)[0]), int((willing >= price).sum())
    worth = market.values[marginal, dataset]
    if price == worth:
        limit = "which is all that the data is worth to it"
    elif market.utilities is not None:
        limit = f"given its budget and the data's value beside other datasets ({show(worth)} alone)"
    elif price == market.budgets[marginal]:
        limit = f"which is its whole budget, though the data is worth {show(worth)} to it"
    else:
        limit = f"although the data is worth {show(worth)} to it, because other data competes for its budget"
    sentences = [
        f"The price is {show(price)}, the most that {market.buyers[marginal]} will pay, {limit}.",
        f"{counted(takers, 'buyer')} of {len(willing):,} would pay that, and no other price earns more.",
    ]
    if floor := market.floors[dataset]:
        sentences.append(f"Prices below the wage floor of {show(floor)} were ruled out.")
    if lost := int(((willing >= price) & ~outcome.bought[:, dataset]).sum()):
        cause = (
            "a tie, which one cent less would win" if outcome.ending == "stable" else "a tie or a later price"
        )
        sentences.append(f"A rival took {counted(lost, 'sale')} through {cause}.")
    return " ".join([*sentences, sale])


def _why_not(market: Market, outcome: MarketOutcome, dataset: int) -> str:
    show, worth = market.till.show, market.values[:, dataset].max()
    most = outcome.thresholds[0, :, dataset].max()
    if market.valuation and market.valuation.empty[dataset]:
        return "all of its examples are copies"
    if most == 0 and market.utilities is not None and worth >= 0:
        return "it adds no value to any bundle that a buyer can afford"
    if most == 0 and worth < 0:
        return f"its value is negative for every buyer ({show(worth)} at best), so it would harm their models"
    if most == 0 and worth == 0:
        harm = ", and its value is negative for some" if market.values[:, dataset].min() < 0 else ""
        return f"it is worth nothing to any buyer{harm}"
    if most == 0:
        return f"it is worth up to {show(worth)}, but no buyer who values it has money to spare for it"
    if most < market.floors[dataset]:
        return f"no buyer will pay more than {show(most)}, below the wage floor of {show(market.floors[dataset])}"
    return f"its best revenue, {show(outcome.expected[dataset])}, is below its cost of {show(market.costs[dataset])}"
