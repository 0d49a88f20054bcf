"""The report's sections on what sellers are paid."""

import numpy as np
import pyarrow as pa

from proofglass.core import blocks
from proofglass.market.inputs.money import Till
from proofglass.market.inputs.payroll import Payroll

_SHOWN = 40
_STATEMENTS = 10_000


def pay_sections(payroll: Payroll, payouts: pa.Table) -> list[blocks.Section]:
    shown = payouts.sort_by([("cents", "descending")])[:_SHOWN].to_pydict()
    terms = payroll.terms
    unit = f"pay {payroll.till.currency}".strip()
    caption = f"The {_SHOWN} best paid. " if len(payouts) > _SHOWN else ""
    chart: blocks.Block = blocks.Bars(
        labels=shown["seller"], values=shown["amount"], value_label=unit, caption=caption
    )
    if np.isfinite(shown["amount_low"]).all():
        chart = blocks.Forest(
            labels=shown["seller"],
            values=shown["amount"],
            low=shown["amount_low"],
            high=shown["amount_high"],
            value_label=unit,
            caption=f"{caption}Whiskers show a {terms.payee}'s pay over the 95% interval of that one share.",
        )
    sheet = blocks.Rows(table="payouts", columns=["seller", "amount", "wage", "for_share"])
    shares = blocks.Rows(
        table="payouts",
        columns=["seller", "share", "share_low", "share_high"],
        caption=terms.shares_caption,
    )
    return [
        blocks.Section(title="Payout sheet", blocks=[chart, sheet]),
        statements_section(payouts, payroll.till),
        blocks.Section(title=f"Shares of {terms.whole}", blocks=[shares], folded=True),
    ]


def statements_section(payouts: pa.Table, till: Till) -> blocks.Section:
    cases = [
        blocks.Case(
            label=f"{row['seller']}: {till.show(row['cents'])}", sentences=row["statement"].split("\n")
        )
        for row in payouts[:_STATEMENTS].to_pylist()
    ]
    every = "Every statement is in the table `payouts`."
    every = f"These are the first {len(cases):,}. {every}" if len(cases) < len(payouts) else every
    return blocks.Section(title="Statements", blocks=[blocks.Cases(cases=cases, caption=every)])
