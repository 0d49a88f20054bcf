"""The claims, tables and report of a validation."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from proofglass.core.claims import Claim, Measured, Unknown
from proofglass.core.errors import counted
from proofglass.core.findings import Columns, Findings
from proofglass.core.intervals import Estimate
from proofglass.market.findings.agreement import FISHER, agreement, fit_mapping, independent_sellers, spearman
from proofglass.market.inputs.examples import Data
from proofglass.market.sections.valuation import validation_sections


def of_retrainings(
    data: Data,
    scores: pa.Table,
    methods: Sequence[str],
    drawn: np.ndarray,
    tested: int,
    losses: np.ndarray,
    seed: int,
) -> Findings:
    """`tested` counts the test examples that are no copies, on which the losses were measured."""
    counts = np.array(scores["flag"].to_pylist()) == ""
    totals = {name: np.bincount(data.owner, scores[name].to_numpy() * counts) for name in methods}
    sizes = np.bincount(data.owner, counts)
    repeated = losses[0] - losses[1:].reshape(len(drawn), -1)
    gains, method = repeated.mean(axis=1), methods[0]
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

    passed = agreements[method].low > 0
    verdict = f"The valuation by {method} is {_standing(agreements[method])} at ranking these sellers."
    claims: list[Claim] = [
        measured(
            "validated",
            verdict,
            Estimate(1, 1, 1),
            "1 where the rank correlation's whole interval is above 0",
        )
        if passed
        else _not_validated(verdict, agreements[method], independent_sellers(drawn))
    ]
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
    tables: dict[str, Columns] = {
        "utilities": {
            "seller": data.sellers,
            "counted": sizes.astype(int),
            "score": totals[method],
            "utility": mapping.utility,
            "low": mapping.utility - mapping.margin,
            "high": mapping.utility + mapping.margin,
        },
        "subsets": {"subset": range(len(drawn)), "sellers": names, "gain": gains, **summed},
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
        claims=claims,
        tables=tables,
        sections=validation_sections(
            agreements, method, summed[method], gains, mapping.utility[drawn].sum(axis=1)
        ),
        warnings=warnings,
    )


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
