"""The claims, tables and report of a simulation."""

import numpy as np
import pyarrow as pa

from proofglass.core.claims import Claim, Measured, Proved, Unknown
from proofglass.core.findings import Columns, Findings
from proofglass.core.intervals import Estimate, mean_interval
from proofglass.market.findings.shared import standing
from proofglass.market.inputs.market import Market
from proofglass.market.model.dynamics import LEAVING, POLICIES, Path
from proofglass.market.model.simulation import Paths
from proofglass.market.options import Leaving
from proofglass.market.sections import simulation as sections

_DISCOUNTS = (0.4, 0.7, 0.9, 0.95, 0.98, 1.0)
_MEASURES = {
    "buyer_utility": "buyers' discounted value less spending",
    "seller_profit": "sellers' discounted profit",
    "participation": "the share of sellers left in the last round",
    "value_per_dollar": "value bought per unit of money",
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
    wins = {name: grid["winner"].to_pylist().count(name) for name in ("fairshare", "exploitative")}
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
    warnings = [] if market else ["The market is generated: two buyers and ten sellers."]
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


def _mean(values: np.ndarray) -> Estimate:
    known = values[~np.isnan(values)]
    return mean_interval(known) if len(known) else Estimate(np.nan, np.nan, np.nan)


def _sensitivity(paths: Paths, discounts: list[float]) -> pa.Table:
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
    return pa.Table.from_pylist(rows)
