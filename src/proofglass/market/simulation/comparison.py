"""The claims, tables and report of a simulation."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from proofglass.core import blocks
from proofglass.core.claims import Claim, Measured, Proved, Unknown
from proofglass.core.intervals import Estimate, mean_interval
from proofglass.market.findings import Findings
from proofglass.market.pricing.market import Market
from proofglass.market.runs import standing
from proofglass.market.simulation.dynamics import LEAVING, POLICIES, Path

Paths = Mapping[tuple[str, str], list[Path]]
"""A path for each seed, by leaving rule and policy."""

_DISCOUNTS = (0.4, 0.7, 0.9, 0.95, 0.98, 1.0)
_MEASURES = {
    "buyer_utility": "buyers' discounted value less spending",
    "seller_profit": "sellers' discounted profit",
    "participation": "the share of sellers left in the last round",
    "value_per_dollar": "value bought per unit of money",
}
_CURVES = {
    "buyer_utility": "buyers' utility so far",
    "seller_profit": "sellers' profit so far",
    "participation": "share of sellers left",
    "value_per_dollar": "value per unit spent so far",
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


def describe(paths: Paths, market: Market | None, leaving: str, discount: float) -> Findings:
    runs = {policy: [curves(path, discount) for path in paths[leaving, policy]] for policy in POLICIES}
    series = {(p, m): np.array([run[m] for run in runs[p]]) for p in POLICIES for m in _MEASURES}
    seeds, rounds = series["fairshare", "participation"].shape
    ends = {key: _mean(values[:, -1]) for key, values in series.items()}
    assumed = f"a seller offered the share r of its fair price stays with chance {LEAVING[leaving][0]}"

    def measured(id: str, text: str, found: Estimate, detail: bool, missing: int = 0) -> Claim:
        how = f"Student's interval over seeds, with discount factor {discount:g}, assuming that {assumed}"
        return Measured(
            id=id, text=text, value=found.value, interval=found.interval, n=seeds - missing, unit="seeds",
            errors=missing, how=how, detail=detail,
        )  # fmt: skip

    claims: list[Claim] = []
    for policy in POLICIES[1:]:
        gap = mean_interval(
            series["fairshare", "buyer_utility"][:, -1] - series[policy, "buyer_utility"][:, -1]
        )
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
    grid = _sensitivity(paths, discounts)
    wins = {name: grid["winner"].count(name) for name in ("fairshare", "exploitative")}
    claims.append(
        Proved(
            id="sensitivity",
            text=f"Of {len(grid['winner'])} pairs of leaving rule and discount factor, buyers do clearly best by"
            f" fairshare in {wins['fairshare']} and by exploiting in {wins['exploitative']}.",
            value=wins,
            certificate="tables/sensitivity.parquet",
            assumptions=(
                "Clearly best: the 95% interval of its paired lead over each other policy is above 0.",
            ),
        )
    )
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
    by_buyer = [
        (
            policy,
            name,
            *mean_interval(
                [weights @ (path.value - path.spent)[:, buyer] for path in paths[leaving, policy]]
            ),
        )
        for policy in POLICIES
        for buyer, name in enumerate(names)
    ]
    timeline = {key: np.array([_mean(column) for column in values.T]) for key, values in series.items()}
    tables: dict[str, dict[str, Any]] = {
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
    sections = [_over_time(timeline, ends), _assumptions(grid, discounts)]
    sections.append(
        blocks.Section(title="Each buyer's utility", blocks=[blocks.Rows(table="buyers")], folded=True)
    )
    return Findings(f"Four ways to price data, over {rounds} rounds", claims, tables, sections, warnings)


def _mean(values: np.ndarray) -> Estimate:
    known = values[~np.isnan(values)]
    return mean_interval(known) if len(known) else Estimate(np.nan, np.nan, np.nan)


def _sensitivity(paths: Paths, discounts: list[float]) -> dict[str, list[Any]]:
    rows = []
    for leaving in LEAVING:
        for discount in discounts:
            utility = {
                policy: np.array(
                    [curves(path, discount)["buyer_utility"][-1] for path in paths[leaving, policy]]
                )
                for policy in POLICIES
            }
            best = max(POLICIES, key=lambda policy: utility[policy].mean())
            clear = all(
                mean_interval(utility[best] - utility[other]).low > 0 for other in POLICIES if other != best
            )
            lead = mean_interval(utility["fairshare"] - utility["exploitative"])
            rows.append(
                {
                    "leaving": leaving,
                    "discount": discount,
                    "winner": best if clear else "unclear",
                    **{policy: values.mean() for policy, values in utility.items()},
                    "lead": lead.value,
                    "lead_low": lead.low,
                    "lead_high": lead.high,
                }
            )
    return {column: [row[column] for row in rows] for column in rows[0]}


def _over_time(
    timeline: Mapping[tuple[str, str], np.ndarray], ends: Mapping[tuple[str, str], Estimate]
) -> blocks.Section:
    def line(policy: str, measure: str) -> blocks.Series:
        mean, low, high = timeline[policy, measure].T
        return blocks.Series(name=policy, x=range(1, len(mean) + 1), y=mean, low=low, high=high)

    def cell(found: Estimate) -> str:
        return (
            "undefined"
            if np.isnan(found.value)
            else f"{found.value:,.2f} ({found.low:,.2f} to {found.high:,.2f})"
        )

    summary = blocks.Table(
        columns=["pricing", *(measure.replace("_", " ") for measure in _MEASURES)],
        rows=[[policy, *(cell(ends[policy, measure]) for measure in _MEASURES)] for policy in POLICIES],
        caption="Means over seeds with 95% intervals. Reduced is half the fair price, random a uniform share of"
        " it, and exploitative a flat tenth of the mean value.",
    )
    plots = [
        blocks.Plot(
            title=label.capitalize(),
            series=[line(p, measure) for p in POLICIES],
            x_label="round",
            y_label=label,
        )
        for measure, label in _CURVES.items()
    ]
    return blocks.Section(title="The market over time", blocks=[summary, *plots])


def _assumptions(grid: Mapping[str, list[Any]], discounts: list[float]) -> blocks.Section:
    shape, columns = (len(LEAVING), len(discounts)), [f"{discount:g}" for discount in discounts]
    fair, mean = np.array(grid["fairshare"]), np.array(grid["exploitative"])
    lead = blocks.HeatMap(
        title="Fairshare against exploiting, for buyers",
        rows=list(LEAVING),
        columns=columns,
        values=np.reshape((fair - mean) / np.where(fair + mean > 0, fair + mean, np.inf), shape).round(2),
        x_label="discount factor",
        y_label="leaving rule",
        value_label="lead",
        diverging=True,
        caption="The difference in buyers' utility over its sum. Below 0, exploiting wins.",
    )
    winners = np.reshape(grid["winner"], shape).tolist()
    best = blocks.Table(
        title="The policy that is best for buyers, by discount factor",
        columns=["leaving rule", "chance of staying", *columns],
        rows=[[name, rule[0], *row] for (name, rule), row in zip(LEAVING.items(), winners, strict=True)],
        caption="r is the price offered as a share of the fair price.",
    )
    return blocks.Section(title="How the conclusion depends on the assumptions", blocks=[lead, best])
