"""The claims, tables and report of a validation."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from proofglass.core.claims import Claim, Measured, Unknown
from proofglass.core.errors import counted
from proofglass.core.findings import Columns, Findings
from proofglass.core.intervals import ENOUGH_UNBOUNDED, Estimate
from proofglass.market.findings.agreement import (
    FISHER,
    agreement,
    fit_mapping,
    independent_sellers,
    lead_interval,
    row_intervals,
    spearman,
)
from proofglass.market.findings.worth import shares_of_the_gain
from proofglass.market.inputs.examples import Data
from proofglass.market.inputs.payroll import Shares
from proofglass.market.model.scores import CONTROLS, stored_credit
from proofglass.market.sections.valuation import validation_sections

_LEAST_LEARNT = 0.1
"""Shuffled answers cost any language model a little, by spoiling its habit of repeating the question's words."""


def of_retrainings(
    data: Data,
    scores: pa.Table,
    methods: Sequence[str],
    drawn: np.ndarray,
    by_example: np.ndarray,
    seed: int,
    shares: Shares | None,
) -> Findings:
    """`by_example` has each retraining's losses on the test examples that are no copies, the controls first."""
    credit, tested = stored_credit(scores), by_example.shape[1]
    totals = {name: np.bincount(data.owner, scores[name].to_numpy() * (credit > 0)) for name in methods}
    sizes, losses = np.bincount(data.owner, credit > 0), by_example[CONTROLS:].mean(axis=1)
    repeated = losses[0] - losses[1:].reshape(len(drawn), -1)
    gains, method = repeated.mean(axis=1), methods[0]
    gain_ends = row_intervals(
        by_example[CONTROLS] - by_example[CONTROLS + 1 :].reshape(*repeated.shape, -1).mean(axis=1)
    )
    if np.ptp(sizes[drawn].sum(axis=1)):
        totals["size"] = sizes
    summed = {name: total[drawn].sum(axis=1) for name, total in totals.items()}
    agreements = {name: agreement(total, drawn, gains, seed) for name, total in totals.items()}
    unit = "sellers" if drawn.shape[1] == 1 else f"subsets of {drawn.shape[1]} of these sellers"

    def measured(id: str, text: str, found: Estimate, how: str = FISHER, detail: bool = False) -> Claim:
        return Measured(
            id=id,
            text=text,
            value=found.value,
            interval=found.interval,
            n=len(drawn),
            unit=unit,
            how=how,
            detail=detail,
        )

    learns = _learns(by_example[0], by_example[1], least=0 if data.setup.target else _LEAST_LEARNT)
    passed = isinstance(learns, Measured) and agreements[method].low > 0
    verdict = f"The valuation by {method} is {_standing(agreements[method])} at ranking these sellers."
    if isinstance(learns, Unknown):
        text = f"Whether the valuation by {method} tells good data from bad is not known."
        reason = "The model was not shown to learn this task, so retraining it cannot tell either."
        validated: Claim = Unknown(
            id="validated", text=text, value=False, reason=reason, remedy=learns.remedy
        )
    elif passed:
        how = "1 where the model learns, and the rank correlation's whole interval is above 0"
        validated = measured("validated", verdict, Estimate(1, 1, 1), how)
    else:
        validated = _not_validated(verdict, agreements[method], independent_sellers(drawn))
    claims = [validated, learns]
    for name, found in agreements.items():
        subject = "The number of examples" if name == "size" else f"The {name} score"
        ending = "" if name == "random" else f": {_standing(found)}"
        text = f"{subject} has rank correlation {found.value:.2f} with retraining{ending}."
        claims.append(measured(f"{name}/spearman", text, found))
    if repeated.shape[1] > 1:
        ceiling = spearman(repeated[:, 0], repeated[:, 1], independent_sellers(drawn))
        text = f"Two retrainings with different seeds have rank correlation {ceiling.value:.2f}."
        claims.append(measured("seeds/spearman", text, ceiling))
    mapping = fit_mapping(totals[method], sizes, drawn, gains)
    for id, what, found in (
        ("mapping/slope", f"one unit of {method} score", mapping.slope),
        ("mapping/per_example", "one more example, whatever its score", mapping.per_example),
    ):
        text = f"The test loss falls by {found.value:.3g} for {what}."
        claims.append(
            measured(
                id,
                text,
                found,
                "least squares over sellers, with unequal variances",
                detail=id != "mapping/slope",
            )
        )
    names = [", ".join(data.sellers[seller] for seller in row) for row in drawn]
    utilities = mapping.utility + np.outer([0, -1, 1], mapping.margin)
    is_measured = np.zeros(len(sizes), bool)
    if drawn.shape[1] == 1:
        utilities[:, drawn[:, 0]], is_measured[drawn[:, 0]] = [gains, *gain_ends], True
    mean_credit = np.bincount(data.owner, credit) / np.maximum(sizes, 1)
    utilities, worth = utilities * mean_credit, {}
    if shares:
        together, is_exact = losses[0] - by_example[0].mean(), bool(data.setup.target)
        found_shares = shares_of_the_gain(shares, data.sellers, utilities, together, is_exact=is_exact)
        worth = dict(zip(("share", "share_low", "share_high"), found_shares, strict=True))
    tables: dict[str, Columns] = {
        "utilities": {
            "seller": data.sellers,
            "counted": sizes.astype(int),
            "score": totals[method] * mean_credit,
            **dict(zip(("utility", "low", "high"), utilities, strict=True)),
            "measured": is_measured,
            **worth,
        },
        "subsets": {
            "subset": range(len(drawn)),
            "sellers": names,
            "gain": gains,
            "low": gain_ends[0],
            "high": gain_ends[1],
            **summed,
        },
        "retrainings": {
            "retraining": range(len(losses)),
            "subset": [None, *np.repeat(np.arange(len(drawn)), repeated.shape[1]).tolist()],
            "loss": losses,
        },
    }
    warnings = []
    if copies := len(data.parts["test"]) - tested:
        warnings.append(
            f"Left out as copies of the validation set, the pool or the base data: {counted(copies, 'test example')}."
            f" The losses are on the other {tested:,}."
        )
    if passed and "size" in agreements and agreements["size"].value >= agreements[method].value:
        warnings.append("Counting each seller's examples ranks them at least as well as the scores do.")
    return Findings(
        title="Does the valuation agree with retraining?",
        labels={"*/spearman": "rank correlation"},
        claims=claims,
        tables=tables,
        sections=validation_sections(
            agreements, method, summed[method], gains, mapping.utility[drawn].sum(axis=1)
        ),
        warnings=warnings,
    )


def _learns(taught: np.ndarray, shuffled: np.ndarray, least: float) -> Claim:
    """Compare the test losses after training on the answers as given, and on the same answers shuffled."""
    lead = lead_interval(shuffled, taught)
    losses = f"its test loss is {taught.mean():.3g} after training, and {shuffled.mean():.3g} with the answers shuffled"
    if len(taught) < ENOUGH_UNBOUNDED:
        reason = f"With {counted(len(taught), 'test example')}, the difference has no interval."
        remedy = f"Add {ENOUGH_UNBOUNDED - len(taught)} more to the test set."
    elif lead.low <= 0 or lead.value < least * shuffled.mean():
        reason = (
            "The difference may be chance."
            if lead.low <= 0
            else f"The difference is under {least:.0%} of the loss."
        )
        remedy = "Try a stronger model, more data or more test examples."
    else:
        return Measured(
            id="learns",
            text=f"The model learns the task: {losses}.",
            value=lead.value,
            interval=lead.interval,
            n=len(taught),
            unit="test examples",
            how="Student's interval",
        )
    text = f"The model was not shown to learn the task: {losses}."
    return Unknown(id="learns", text=text, value=lead.value, reason=reason, remedy=remedy)


def _not_validated(text: str, found: Estimate, sellers: float) -> Claim:
    reason = f"Its rank correlation with retraining may be anywhere from {found.low:.2f} to {found.high:.2f}."
    remedy = "Try another method."
    if found.value > 0.1:
        needed = 3 + 1.96**2 * (1 + found.value**2 / 2) / np.arctanh(min(found.value, 0.99)) ** 2
        remedy = f"A correlation of {found.value:.2f} needs about {max(needed, sellers + 1):.0f} sellers."
    return Unknown(id="validated", text=text, value=False, reason=reason, remedy=remedy)


def _standing(found: Estimate) -> str:
    if found.low > 0:
        return "better than random"
    return "worse than random" if found.high < 0 else "not shown to be better than random"
