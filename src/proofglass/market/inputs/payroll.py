"""Who is to be paid out of a fixed budget: their shares of the gain, and their wages."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat

from proofglass.core.errors import InputError, shown, some
from proofglass.core.files import sha256
from proofglass.core.inputs import Embedded, Source
from proofglass.core.run import Run
from proofglass.core.tables import Table, TableSource, read_table
from proofglass.core.text import parse_model, read_json
from proofglass.core.types import RunSource
from proofglass.market.inputs import names
from proofglass.market.inputs.money import Till, amount_column, money_part, to_cents, wages
from proofglass.market.inputs.runs import Valuation, open_run
from proofglass.market.inputs.terms import QUALITY, Terms, terms_of
from proofglass.market.options import Amount, share_method

_DIGITS = 9
"""Shares count to this many digits of the largest, so that floating point cannot tell equal work apart."""


class Share(BaseModel):
    seller: str
    examples: int
    counted: int
    share: FiniteFloat
    interval: tuple[FiniteFloat, FiniteFloat] | None
    helps_alone: bool
    """Whether retraining with its data alone showed a clear gain."""
    overruled: bool = False
    """Whether retraining clearly contradicted the sign of its score, and so decided the share."""


class Shares(BaseModel):
    """What a payout takes from an earlier run, by the sellers' names. The runs that validate and pay keep a copy."""

    format: Literal[1] = 1
    method: str
    sellers: list[Share]
    validation: Valuation | None = None
    """What `validate` found, if the shares came by way of its run."""
    origin: Path | None = Field(default=None, exclude=True)

    @classmethod
    def of(cls, source: RunSource) -> "Shares":
        run = open_run(source, "market value", "market validate", "raters analyze")
        if run.method == "raters":
            return cls(method=QUALITY, sellers=_by_quality(run), origin=run.folder)
        if not has_shares(run):
            raise InputError(
                run.folder, "", "the release that valued the data found no shares", "Value the data again"
            )
        if run.task == "validate":
            path = run.folder / run.inputs["shares"].path
            if not path.exists() or sha256(path) != run.inputs["shares"].sha256:
                raise InputError(
                    path, "", "the shares have changed since the run", "Restore them, or run again"
                )
            valued, validation = cls.read(path), Valuation.of(run)
            sellers = valued.sellers if valued.method == "shapley" else _retrained(valued.sellers, validation)
            return cls(method=valued.method, sellers=sellers, validation=validation, origin=run.folder)
        sellers = []
        for row in sorted(run.arrow("sellers").to_pylist(), key=lambda row: row["seller"]):
            ends = row["share_low"], row["share_high"]
            has_interval = None not in ends and np.isfinite(ends).all()
            helps_alone = run.settings["methods"][0] == "retraining" and has_interval and row["low"] > 0
            sellers.append(
                Share(**row, interval=ends if has_interval else None, helps_alone=bool(helps_alone))
            )
        return cls(method=share_method(run.settings["methods"]), sellers=sellers, origin=run.folder)

    def embedded(self) -> Embedded:
        return Embedded(".json", self.model_dump_json().encode(), self.origin)

    @classmethod
    def read(cls, path: Path) -> "Shares":
        return parse_model(cls, read_json(path, limit=2**28), path)


def _by_quality(analysis: Run) -> list[Share]:
    """Return each rater's quality times their ratings, over all questions. Without a quality, ratings do not count."""
    if "quality" not in analysis.table_names:
        problem = "the release that analysed the ratings did not score the raters"
        raise InputError(analysis.folder, "", problem, "Run `raters analyze` again")
    rows = analysis.table("quality")
    weighed = rows[["quality", "quality_low", "quality_high"]].astype(float).mul(rows["ratings"], axis=0)
    weighed = weighed.assign(ratings=rows["ratings"], scored=rows["ratings"] * rows["quality"].notna())
    return [
        Share(
            seller=own.Index,
            examples=own.ratings,
            counted=own.scored,
            share=own.quality,
            interval=(own.quality_low, own.quality_high),
            helps_alone=False,
        )
        for own in weighed.groupby(rows["rater"]).sum().itertuples()
    ]


def _retrained(scored: list[Share], validation: Valuation) -> list[Share]:
    """Return the validation's shares if retraining changed who has one, and otherwise those of the scores."""
    found = zip(validation.utility, validation.low, validation.high, strict=True)
    by_name, sellers = dict(zip(validation.sellers, found, strict=True)), []
    for own in scored:
        share, low, high = by_name[own.seller]
        overruled = share > 0 >= own.share or share < 0 < own.share
        changes = {"share": share, "interval": own.interval and (low, high), "overruled": overruled}
        sellers.append(own.model_copy(update=changes))
    if not any(own.share > 0 for own in sellers):
        # With no joint gain to scale them to, the others' scores still stand.
        return [new if new.overruled else old for old, new in zip(scored, sellers, strict=True)]
    return sellers if any(own.overruled for own in sellers) else scored


def has_shares(run: Run) -> bool:
    return "shares" in run.inputs if run.task == "validate" else "share" in run.arrow("sellers").column_names


@dataclass(frozen=True, kw_only=True)
class Payroll:
    shares: Shares
    budget: int
    hours: np.ndarray | None
    wages: np.ndarray
    """In cents, as is the budget."""
    till: Till
    inputs: dict[str, Source | None]

    @cached_property
    def terms(self) -> Terms:
        return terms_of(self.shares.method)

    @cached_property
    def rest(self) -> int:
        return self.budget - int(self.wages.sum())

    @cached_property
    def weights(self) -> list[int]:
        """The shares as whole numbers. One that is not positive counts as nothing."""
        shares = np.array([own.share for own in self.shares.sellers]).clip(0)
        return [round(weight) for weight in shares / (shares.max() or 1) * 10**_DIGITS]

    @cached_property
    def total_weight(self) -> int:
        return sum(self.weights)


def _column_of_names(table: Table) -> str:
    """The table that `market price` takes calls them datasets. Beside the hours alone, any heading will do."""
    named = list(filter(table.has, ("seller", "rater", "dataset")))
    others = [column for column in table.columns if column != amount_column(table, "hours")]
    if not named and len(others) != 1:
        raise InputError(table.name, "header", "no column says who worked", 'Rename it "seller" or "rater"')
    return (named or others)[0]


def read_payroll(shares: Shares, budget: Amount, sellers: TableSource | None, wage: Amount | None) -> Payroll:
    if (sellers is None) != (wage is None):
        mend = 'Give both: a table with the columns "seller" and "hours", and the pay for an hour'
        raise InputError("--sellers and --wage", "", "one is missing", mend)
    known, till = [own.seller for own in shares.sellers], Till()
    inputs: dict[str, Source | None] = {"shares": shares.embedded()}
    hours, due = None, np.zeros(len(known), np.int64)
    if sellers is not None and wage is not None:
        table = read_table(sellers, name="the sellers", expect=["hours"])
        if column := amount_column(table, "wage") or amount_column(table, "rate"):
            mend = "Remove it. To pay someone a higher rate, scale up their hours"
            raise InputError(table.name, f"column {shown(column)}", "everyone gets the one --wage", mend)
        key = _column_of_names(table)
        rows, hours = names.known_labels(table, key, known, "the valuation"), np.full(len(known), np.nan)
        names.refuse_repeats(table, key, rows, "Give each seller one row, with all of its hours")
        hours[rows], due[rows] = wages(table, wage, till)
        if missing := [shown(known[place]) for place in np.flatnonzero(np.isnan(hours))]:
            problem = f"there are no hours for {some(missing)}"
            raise InputError(
                table.name, "", problem, "Give every seller's hours, with 0 for one who gets no wage"
            )
        inputs["sellers"] = money_part(table, key, "hours")
    cents = int(to_cents(np.array([till.typed("--budget", budget)]))[0])
    if due.sum() > cents:
        problem = f"the wages alone come to {till.show(due.sum())}, which is more than {till.show(cents)}"
        raise InputError("--budget", "", problem, "Raise it, or lower --wage")
    return Payroll(shares=shares, budget=cents, hours=hours, wages=due, till=till, inputs=inputs)
