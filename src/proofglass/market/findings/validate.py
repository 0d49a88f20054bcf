"""The claims, tables and report of a validation."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from proofglass.core.claims import Claim, Measured, Proved
from proofglass.core.findings import Columns, Findings
from proofglass.core.intervals import Estimate
from proofglass.market.findings.agreement import fit_mapping, spearman
from proofglass.market.inputs.examples import Data
from proofglass.market.sections.valuation import validation_sections


def of_retrainings(
    data: Data, scores: pa.Table, methods: Sequence[str], drawn: np.ndarray, losses: np.ndarray, seed: int
) -> Findings:
    counts = np.array(scores["flag"].to_pylist()) == ""
    totals = {name: np.bincount(data.owner, scores[name].to_numpy() * counts) for name in methods}
    sizes = np.bincount(data.owner, counts)
    repeated = losses[0] - losses[1:].reshape(len(drawn), -1)
    gains, method = repeated.mean(axis=1), methods[0]
    summed = {name: total[drawn].sum(axis=1) for name, total in totals.items()}
    if np.ptp(amounts := sizes[drawn].sum(axis=1)):
        summed["size"] = amounts
    agreements = {name: spearman(own, gains, seed) for name, own in summed.items()}
    unit = "sellers" if drawn.shape[1] == 1 else f"subsets of {drawn.shape[1]} of these sellers"

    def measured(id: str, text: str, found: Estimate, how: str = "bootstrap", detail: bool = False) -> Claim:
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
    claims: list[Claim] = [
        Proved(
            id="validated",
            text=f"The valuation by {method} is {_standing(agreements[method])} at ranking these sellers.",
            value=passed,
            certificate="tables/retrainings.parquet",
            assumptions=(
                "Better than random means that the 95% interval of the rank correlation is above 0.",
            ),
        )
    ]
    for name, found in agreements.items():
        subject = "The number of examples" if name == "size" else f"The {name} score"
        ending = "" if name == "random" else f": {_standing(found)}"
        text = f"{subject} has rank correlation {found.value:.2f} with retraining{ending}."
        claims.append(measured(f"{name}/spearman", text, found))
    if repeated.shape[1] > 1:
        ceiling = spearman(repeated[:, 0], repeated[:, 1], seed)
        text = f"Two retrainings with different seeds have rank correlation {ceiling.value:.2f}."
        claims.append(measured("seeds/spearman", text, ceiling))
    mapping = fit_mapping(totals[method], sizes, drawn, gains)
    for id, what, found in (
        ("mapping/slope", f"one unit of {method} score", mapping.slope),
        ("mapping/per_example", "one more example, whatever its score", mapping.per_example),
    ):
        text = f"The test loss falls by {found.value:.3g} for {what}."
        claims.append(measured(id, text, found, "least squares", detail=id != "mapping/slope"))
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


def _standing(found: Estimate) -> str:
    return "better than random" if found.low > 0 else "no better than random"
