"""The findings of `market value`."""

from collections import Counter

import numpy as np

from proofglass.core.claims import Claim, Measured, Proved, Unknown
from proofglass.core.errors import counted
from proofglass.core.findings import Columns, Findings
from proofglass.core.intervals import mean_interval
from proofglass.market.inputs.examples import Data
from proofglass.market.model.scores import BASE, DUPLICATE, SIMILARITY, VALIDATION, Scores
from proofglass.market.sections.valuation import score_sections


def of_scores(data: Data, scores: Scores) -> Findings:
    method, count = next(iter(scores.examples)), len(data.sellers)
    counts = np.array(scores.flags) == ""
    totals = {name: np.bincount(data.owner, own * counts, count) for name, own in scores.examples.items()}
    total, ends = totals[method], {}
    if scores.by_target is not None:
        low, high = np.array([mean_interval(row).interval for row in scores.by_target]).T
        ends = {"low": low, "high": high}
    sellers: Columns = {
        "seller": data.sellers,
        "examples": np.bincount(data.owner, minlength=count),
        "counted": np.bincount(data.owner[counts], minlength=count),
        "score": total,
        **ends,
        **totals,
    }
    examples: Columns = {
        "id": data.ids,
        "seller": [data.sellers[owner] for owner in data.owner],
        "flag": scores.flags,
        "copy_of": [source or "" for source in scores.copy_of],
        **scores.examples,
    }
    order = np.argsort(-total, kind="stable").tolist()
    claims = [*_counts(data, scores.flags), *_seller_claims(data, method, order, total, ends)]
    claims.append(
        Unknown(
            id="validated",
            text=f"Whether {method} scores predict what this data does for the model is not known.",
            reason="Scores have no unit, and nothing was retrained.",
            remedy="Run `proofglass market validate` on this run.",
        )
    )
    return Findings(
        title=f"What the data of {counted(count, 'seller')} is worth",
        claims=claims,
        tables={"sellers": sellers, "examples": examples},
        sections=score_sections(data.sellers, method, order, total, ends),
    )


def _counts(data: Data, flags: list[str]) -> list[Claim]:
    found = Counter(flags)
    same = "equal in every column" if data.features else f"sharing {SIMILARITY:.0%} of their word pairs"
    wording = {
        "counted": ("", f"Examples that count, of {len(flags):,} on offer"),
        "copies/duplicate": (DUPLICATE, "Repeats of an earlier example, which are not paid twice"),
        "copies/validation": (VALIDATION, "Copies of the validation set, which are not paid"),
        "copies/base": (BASE, "Copies of data that the buyer has, which are not paid"),
    }
    return [
        Proved(
            id=id,
            text=f"{text}: {found[flag]:,}.",
            value=found[flag],
            certificate="tables/examples.parquet",
            assumptions=(f"Copies are examples {same}. Of equal ones, the first in the file counts.",),
            detail=flag == BASE and not found[flag],
        )
        for id, (flag, text) in wording.items()
    ]


def _seller_claims(
    data: Data, method: str, order: list[int], total: np.ndarray, ends: dict[str, np.ndarray]
) -> list[Claim]:
    claims: list[Claim] = []
    for end, seller in (("highest", order[0]), ("lowest", order[-1])):
        text = f"The {end} {method} score is that of {data.sellers[seller]}."
        if ends:
            claims.append(
                Measured(
                    id=f"score/{end}",
                    text=text,
                    value=total[seller],
                    interval=(ends["low"][seller], ends["high"][seller]),
                    n=len(data.parts["validation"]),
                    unit="validation examples",
                    how="Student's interval, not adjusted for having picked the extreme",
                )
            )
        else:
            claims.append(
                Proved(
                    id=f"score/{end}", text=text, value=total[seller], certificate="tables/sellers.parquet"
                )
            )
    return claims
