"""The findings of `market value`."""

from collections import Counter

import numpy as np

from proofglass.core.claims import Claim, Measured, Proved, Unknown
from proofglass.core.errors import counted
from proofglass.core.findings import Columns, Findings
from proofglass.core.intervals import ENOUGH_UNBOUNDED, SKEWED, UNBOUNDED, mean_interval
from proofglass.market.inputs.examples import Data
from proofglass.market.model.scores import BASE, DUPLICATE, SIMILARITY, VALIDATION, Scores
from proofglass.market.sections.valuation import score_sections


def of_scores(data: Data, scores: Scores, cut: int) -> Findings:
    """`cut` counts the examples that were too long for the model."""
    method, count = next(iter(scores.examples)), len(data.sellers)
    counts = np.array(scores.flags) == ""
    totals = {name: np.bincount(data.owner, own * counts, count) for name, own in scores.examples.items()}
    total, ends = totals[method], {}
    if scores.by_target is not None:
        low, high = np.full((2, count), np.nan)
        if scores.by_target.shape[1] >= ENOUGH_UNBOUNDED:
            low, high = np.array(
                [mean_interval(row, within=UNBOUNDED).interval for row in scores.by_target]
            ).T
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
    claims = [*_counts(data, scores.flags), *_seller_claims(data, method, order, total, scores.by_target)]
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
        warnings=_warnings(data, cut),
    )


def _warnings(data: Data, cut: int) -> list[str]:
    warnings = (
        [f"{counted(cut, 'example')} had to be cut short. --max-tokens sets the length."] if cut else []
    )
    if data.sellers is data.ids:
        warnings.append('There is no column "seller", so each example is its own. --seller names one.')
    return warnings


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
    data: Data, method: str, order: list[int], total: np.ndarray, by_target: np.ndarray | None
) -> list[Claim]:
    claims: list[Claim] = []
    count = len(data.parts["validation"])
    for end, seller in (("highest", order[0]), ("lowest", order[-1])):
        id, text = f"score/{end}", f"The {end} {method} score is that of {data.sellers[seller]}."
        if by_target is None:
            sums = ("It is the sum of the scores as they stand, and says nothing of their worth.",)
            claims.append(
                Proved(
                    id=id,
                    text=text,
                    value=total[seller],
                    certificate="tables/sellers.parquet",
                    assumptions=sums,
                )
            )
        elif count < ENOUGH_UNBOUNDED:
            reason = f"With {counted(count, 'validation example')}, scores have no interval."
            remedy = f"Add {ENOUGH_UNBOUNDED - count} more to the validation set."
            claims.append(Unknown(id=id, text=text, value=total[seller], reason=reason, remedy=remedy))
        else:
            claims.append(
                Measured(
                    id=id,
                    text=text,
                    value=total[seller],
                    interval=extreme_interval(by_target, seller),
                    n=count,
                    unit="validation examples",
                    how=f"{SKEWED} and for having picked the extreme (Bonferroni)",
                )
            )
    return claims


def extreme_interval(by_target: np.ndarray, seller: int) -> tuple[float, float]:
    """Return an interval for the score of a seller who was picked for it."""
    return mean_interval(by_target[seller], within=UNBOUNDED, level=1 - 0.05 / len(by_target)).interval
