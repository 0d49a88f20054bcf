"""The report's sections on a simulation."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from proofglass.core import blocks
from proofglass.core.intervals import Estimate
from proofglass.market.model.dynamics import LEAVING, POLICIES

_CURVES = {
    "buyer_utility": "buyers' utility so far",
    "seller_profit": "sellers' profit so far",
    "participation": "share of sellers left",
    "value_per_dollar": "value per unit spent so far",
}
BUYERS = blocks.Section(title="Each buyer's utility", blocks=[blocks.Rows(table="buyers")], folded=True)


def over_time(
    timeline: Mapping[tuple[str, str], np.ndarray], ends: Mapping[tuple[str, str], Estimate]
) -> blocks.Section:
    def line(policy: str, measure: str) -> blocks.Series:
        mean, low, high = timeline[policy, measure].T
        return blocks.Series(name=policy, x=range(1, len(mean) + 1), y=mean, low=low, high=high)

    def cell(found: Estimate) -> str:
        if np.isnan(found.value):
            return "undefined"
        interval = "" if np.isnan(found.low) else f" ({found.low:,.2f} to {found.high:,.2f})"
        return f"{found.value:,.2f}{interval}"

    summary = blocks.Table(
        columns=["pricing", *(measure.replace("_", " ") for measure in _CURVES)],
        rows=[[policy, *(cell(ends[policy, measure]) for measure in _CURVES)] for policy in POLICIES],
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


def assumptions(grid: pa.Table, discounts: list[float]) -> blocks.Section:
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
    winners = np.reshape(grid["winner"].to_pylist(), shape).tolist()
    best = blocks.Table(
        title="The policy that is best for buyers, by discount factor",
        columns=["leaving rule", "chance of staying", *columns],
        rows=[[name, rule[0], *row] for (name, rule), row in zip(LEAVING.items(), winners, strict=True)],
        caption="r is the price offered as a share of the fair price.",
    )
    return blocks.Section(title="How the conclusion depends on the assumptions", blocks=[lead, best])
