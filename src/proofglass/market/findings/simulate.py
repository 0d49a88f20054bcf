"""The claims, tables and report of a simulation."""

import itertools
import math
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from proofglass.core.claims import Claim, Measured, Unknown
from proofglass.core.findings import Columns, Findings
from proofglass.core.intervals import SKEWED, UNBOUNDED, Estimate, mean_interval
from proofglass.market.findings.shared import standing
from proofglass.market.inputs.market import Market
from proofglass.market.model.dynamics import LEAVING, POLICIES, Path
from proofglass.market.model.simulation import Paths
from proofglass.market.options import Leaving
from proofglass.market.sections import simulation as sections

_DISCOUNTS = (0.4, 0.7, 0.9, 0.95, 0.98, 1.0)
ENOUGH_SEEDS = 10
_MEASURES = {
    "buyer_utility": "buyers' discounted value less spending",
    "seller_profit": "sellers' discounted profit",
    "participation": "the share of sellers left in the last round",
    "value_per_dollar": "value bought per unit of money",
}
_WITHIN = {
    "buyer_utility": (0, math.inf),
    "seller_profit": UNBOUNDED,
    "participation": (0, 1),
    "value_per_dollar": (1, math.inf),
}


def curves(path: Path, discount: float) -> dict[str, np.ndarray]:
    """Return each measure up to every round. Value per unit of money is NaN until something is spent."""
    weights = discount ** np.arange(len(path.present)) / 100
    value, spent = path.value.sum(axis=1), path.spent.sum(axis=1)
    return {
        "buyer_utility": np.cumsum(weights * (value - spent)),
        "seller_profit": np.cumsum(weights * (spent - path.costs)),
        "participation": path.present,
        "value_per_dollar": value.cumsum() / np.where(spent.cumsum() > 0, spent.cumsum(), np.nan),
    }


def of_simulation(paths: Paths, market: Market | None, leaving: Leaving, discount: float) -> Findings:
    runs = {key: [curves(path, discount) for path in own] for key, own in paths.items()}
    stacked = {(*key, m): np.array([run[m] for run in own]) for key, own in runs.items() for m in _MEASURES}
    series = {(p, m): stacked[leaving, p, m] for p in POLICIES for m in _MEASURES}
    seeds, rounds = series["fairshare", "participation"].shape

    timeline = {
        (p, m): np.array(
            [
                over_seeds({rule: stacked[rule, p, m][:, k] for rule in LEAVING}, leaving, _WITHIN[m])
                for k in range(rounds)
            ]
        )
        for p, m in series
    }
    ends = {key: Estimate(*line[-1]) for key, line in timeline.items()}
    assumed = f"a seller offered the share r of its fair price stays with chance {LEAVING[leaving][0]}"

    def measured(id: str, text: str, found: Estimate, detail: bool, missing: int = 0, how: str = "") -> Claim:
        if seeds - missing < ENOUGH_SEEDS:
            reason, remedy = (
                f"{seeds - missing} seeds give no interval.",
                f"Raise --seeds to {ENOUGH_SEEDS + missing}.",
            )
            return Unknown(id=id, text=text, value=found.value, reason=reason, remedy=remedy, detail=detail)
        how = (
            how
            or f"{SKEWED} and unseen departures, over seeds, with discount factor {discount:g}, assuming that {assumed}"
        )
        return Measured(
            id=id, text=text, value=found.value, interval=found.interval, n=seeds - missing, unit="seeds",
            errors=missing, how=how, detail=detail,
        )  # fmt: skip

    claims: list[Claim] = []
    for policy in POLICIES[1:]:
        leads = {
            rule: stacked[rule, "fairshare", "buyer_utility"][:, -1]
            - stacked[rule, policy, "buyer_utility"][:, -1]
            for rule in LEAVING
        }
        gap = over_seeds(leads, leaving, UNBOUNDED)
        way = "less" if gap.value < 0 else "more"
        text = f"Buyers get {abs(gap.value):,.2f} {way} under fairshare than under {policy} pricing."
        claims.append(measured(f"advantage/{policy}", text, gap, False))
    for (policy, measure), found in ends.items():
        id, subject = f"{policy}/{measure}", f"Under {policy} pricing, {_MEASURES[measure]}"
        missing = int(np.isnan(series[policy, measure][:, -1]).sum())
        if missing == seeds:
            remedy = "Give a market with useful data and a budget."
            claims.append(
                Unknown(
                    id=id,
                    text=f"{subject} is undefined.",
                    reason="Nothing was bought.",
                    remedy=remedy,
                    detail=True,
                )
            )
        else:
            headline = policy in ("fairshare", "exploitative") and measure in (
                "seller_profit",
                "participation",
            )
            claims.append(measured(id, f"{subject} is {found.value:,.2f}.", found, not headline, missing))
    discounts = sorted({*_DISCOUNTS, discount})
    grid, wins = _sensitivity(paths, discounts)
    exploiting = grid["winner"].to_pylist().count("exploitative")
    text = (
        f"Of {len(grid)} pairs of leaving rule and discount factor, buyers do best by fairshare in {wins.value},"
        f" and clearly so in {wins.low}. Exploiting is clearly best in {exploiting}."
    )
    how = "Student's intervals of the paired leads, which hold all at once (Bonferroni)"
    claims.append(measured("sensitivity", text, wins, False, how=how))
    claims.append(
        Unknown(
            id="leaving",
            text="How real sellers respond to underpayment is not known.",
            reason=f"The figures above assume that {assumed}.",
            remedy="Compare the rules in the report with your suppliers' turnover.",
        )
    )
    if market and market.valuation:
        claims.append(standing(market.valuation))
    names = market.buyers if market else ["rich", "poor"]
    weights = discount ** np.arange(rounds) / 100
    kept = {
        key: np.array([weights @ (path.value - path.spent) for path in own]) for key, own in paths.items()
    }
    by_buyer = [
        (
            policy,
            name,
            *over_seeds({rule: kept[rule, policy][:, buyer] for rule in LEAVING}, leaving, (0, math.inf)),
        )
        for policy in POLICIES
        for buyer, name in enumerate(names)
    ]
    tables: dict[str, Columns] = {
        "outcomes": {
            "policy": np.repeat(POLICIES, seeds).tolist(),
            "seed": np.tile(np.arange(seeds), len(POLICIES)),
            **{m: np.concatenate([series[p, m][:, -1] for p in POLICIES]) for m in _MEASURES},
        },
        "rounds": {
            "policy": np.repeat(POLICIES, rounds).tolist(),
            "round": np.tile(np.arange(1, rounds + 1), len(POLICIES)),
            **{m: np.concatenate([timeline[p, m][:, 0] for p in POLICIES]) for m in _MEASURES},
        },
        "buyers": dict(
            zip(("policy", "buyer", "utility", "low", "high"), zip(*by_buyer, strict=True), strict=True)
        ),
        "sensitivity": grid,
    }
    warnings = list(market.notes) if market else ["The market is generated: two buyers and ten sellers."]
    if ends["fairshare", "buyer_utility"].value == 0:
        warnings.append(
            "Fairshare prices take all of the value here, so no patience makes them best for buyers."
        )
    return Findings(
        title=f"Four ways to price data, over {rounds} rounds",
        claims=claims,
        tables=tables,
        sections=[sections.over_time(timeline, ends), sections.assumptions(grid, discounts), sections.BUYERS],
        warnings=warnings,
    )


def over_seeds(
    outcomes: Mapping[Leaving, np.ndarray], leaving: Leaving, within: tuple[float, float]
) -> Estimate:
    """Return the mean outcome under one leaving rule, given each seed's under every rule.

    Twenty seeds often lack a rare departure. The other rules show what it would do, and so how far an unseen seed
    may lie from these.
    """
    own = outcomes[leaving][~np.isnan(outcomes[leaving])]
    if not len(own):
        return Estimate(np.nan, np.nan, np.nan)
    if len(own) < ENOUGH_SEEDS:
        return Estimate(float(own.mean()), np.nan, np.nan)
    others = [outcomes["strict"]] if np.ptp(own) else list(outcomes.values())
    # These two rules leave nothing to chance.
    every = np.concatenate([own, *([] if leaving in ("threshold", "never") else others)])
    least, most = np.nanmin(every), np.nanmax(every)
    value, low, high = mean_interval(own, within=UNBOUNDED)
    unseen = mean_interval(own, within=(least, most))
    low, high = (
        min(low, unseen.low if least < own.min() else low),
        max(high, unseen.high if most > own.max() else high),
    )
    return Estimate(value, max(low, min(within[0], value)), min(high, within[1]))


def _sensitivity(paths: Paths, discounts: list[float]) -> tuple[pa.Table, Estimate]:
    """Return the grid, and in how many of its cells fairshare is best: on average, surely and possibly."""
    utilities = {
        (*key, discount): np.array([curves(path, discount)["buyer_utility"][-1] for path in own])
        for key, own in paths.items()
        for discount in discounts
    }
    rows, counts = [], np.zeros(3, int)
    level = 1 - 0.05 / (len(LEAVING) * len(discounts))
    for leaving, discount in itertools.product(LEAVING, discounts):
        utility = {policy: utilities[leaving, policy, discount] for policy in POLICIES}
        best = max(POLICIES, key=lambda policy: utility[policy].mean())
        beaten = [
            other
            for other, theirs in utility.items()
            if len(theirs) >= ENOUGH_SEEDS
            and mean_interval(utility[best] - theirs, within=UNBOUNDED, level=level).low > 0
        ]
        winner = best if len(beaten) == len(POLICIES) - 1 else "unclear"
        counts += [best == "fairshare", winner == "fairshare", "fairshare" not in beaten]
        leads = {
            rule: utilities[rule, "fairshare", discount] - utilities[rule, "exploitative", discount]
            for rule in LEAVING
        }
        lead = over_seeds(leads, leaving, UNBOUNDED)
        rows.append(
            {
                "leaving": leaving,
                "discount": discount,
                "winner": winner,
                **{policy: values.mean() for policy, values in utility.items()},
                "lead": lead.value,
                "lead_low": lead.low,
                "lead_high": lead.high,
            }
        )
    return pa.Table.from_pylist(rows), Estimate(*counts.tolist())
