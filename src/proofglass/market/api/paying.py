"""Paying for work that has been done, out of a fixed budget."""

from typing import TYPE_CHECKING, Annotated

from proofglass.core.commands import command
from proofglass.core.options import Argument, Force, Option, Out, Seed
from proofglass.core.types import RunSource, TableSource
from proofglass.market.options import Amount

if TYPE_CHECKING:
    from proofglass.core.run import Run


@command("market pay", claims="payout wages unspent unhelpful shares valuation intervals")
def pay(
    valuation: Annotated[
        RunSource, Argument("A run of `market value`, `market validate` or `raters analyze`.")
    ],
    *,
    budget: Annotated[Amount, Option("What there is to pay out.", "AMOUNT")],
    sellers: Annotated[TableSource | None, Option("A table of seller and hours.")] = None,
    wage: Annotated[Amount | None, Option("Per hour. Every seller gets this first.", "AMOUNT")] = None,
    seed: Seed = 0,
    out: Out = None,
    force: Force = False,
) -> "Run":
    """Share out a budget: a wage for the hours, and the rest by sellers' gains or raters' quality."""
    from proofglass.core.work import begin
    from proofglass.market.findings.pay import of_payouts
    from proofglass.market.inputs.payroll import Shares, read_payroll
    from proofglass.market.solve.apportioning import apportion

    payroll = read_payroll(Shares.of(valuation), budget, sellers, wage)
    with begin(payroll.inputs) as work:
        return work.store(of_payouts(payroll, apportion(payroll.rest, payroll.weights)))
