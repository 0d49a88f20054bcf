"""The findings of `market value`."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from proofglass.core.claims import Claim, Measured, Proved, Unknown
from proofglass.core.errors import counted, some
from proofglass.core.findings import Columns, Findings
from proofglass.core.intervals import ENOUGH_UNBOUNDED, SKEWED, UNBOUNDED, mean_interval
from proofglass.market.findings.agreement import row_intervals
from proofglass.market.inputs.examples import Data
from proofglass.market.inputs.likeness import SIMILARITY
from proofglass.market.model.scores import BASE, DUPLICATE, VALIDATION, Copies, Scores
from proofglass.market.options import share_method
from proofglass.market.sections.valuation import score_sections


def of_scores(data: Data, scores: Scores, cut: int) -> Findings:
    """`cut` counts the examples that were too long for the model."""
    method, count, copies = next(iter(scores.examples)), len(data.sellers), scores.copies
    shared_by = share_method(list(scores.examples))
    # Adding in the order of the content gives equal work the same total, down to the last digit.
    rows = np.argsort(data.parts["pool"].distinct()[1], kind="stable")
    totals = {
        name: np.bincount(data.owner[rows], (own * copies.credit)[rows], count)
        for name, own in scores.examples.items()
    }
    intervals = {name: row_intervals(by_target) for name, by_target in scores.by_target.items()}
    ends = dict(zip(("low", "high"), intervals.get(method, ()), strict=False))
    share_low, share_high = intervals.get(shared_by, np.full((2, count), np.nan))
    total = totals[method]
    sellers: Columns = {
        "seller": data.sellers,
        "examples": np.bincount(data.owner, minlength=count),
        "counted": np.bincount(data.owner[copies.credit > 0], minlength=count),
        "score": total,
        **ends,
        "share": totals[shared_by],
        "share_low": share_low,
        "share_high": share_high,
        **totals,
    }
    examples: Columns = {
        "id": data.ids,
        "seller": [data.sellers[owner] for owner in data.owner],
        "flag": copies.flags,
        "copy_of": copies.sources,
        "credit": copies.credit,
        **scores.examples,
    }
    order = np.argsort(-total, kind="stable").tolist()
    claims = [
        *_counts(data, copies),
        *_seller_claims(data, method, order, total, scores.by_target.get(method)),
    ]
    claims.append(
        Unknown(
            id="validated",
            text=f"Whether {method} scores predict what this data does for the model is not known.",
            reason="They have not been compared with retraining on a test set.",
            remedy="Run `proofglass market validate` on this run.",
        )
    )
    return Findings(
        title=f"What the data of {counted(count, 'seller')} is worth",
        answer=next((claim.text for claim in claims if claim.id == "score/highest"), ""),
        labels={"score/*": "score", "counted": "examples count"},
        claims=claims,
        tables={"sellers": sellers, "examples": examples},
        sections=score_sections(data.sellers, method, order, total, ends),
        warnings=_warnings(data, copies, cut),
    )


def _warnings(data: Data, copies: Copies, cut: int) -> list[str]:
    warnings = (
        [f"{counted(cut, 'example')} had to be cut short. --max-tokens sets the length."] if cut else []
    )
    if copies.paraphrasers:
        warnings.append(
            f"Unusually many examples of {some(copies.paraphrasers)} mean the same as another, and are taken for"
            " copies. See `copy_of` in the table `examples`. If they are honest work, pass --no-paraphrases."
        )
    if data.sellers is data.ids:
        warnings.append('There is no column "seller", so each example is its own. --seller names one.')
    return warnings if data.setup.arrived else [*warnings, *_doubts_about_who_came_first(data, copies)]


def _doubts_about_who_came_first(data: Data, copies: Copies) -> Iterator[str]:
    def much_affected(rows: ArrayLike) -> list[str]:
        is_much = np.bincount(data.owner, np.asarray(rows)) > np.bincount(data.owner) / 4
        return [data.sellers[seller] for seller in np.flatnonzero(is_much)]

    if sharing := much_affected(_is_shared(copies)):
        yield (
            f"{some(sharing)} share the credit for much of their"
            " work with others, as raters of the same items should. If one copied it, --arrived says who came first."
        )
    owners = dict(zip(data.ids, data.owner.tolist(), strict=True))
    lost = [owners.get(source, own) != own for source, own in zip(copies.sources, data.owner, strict=True)]
    if losing := much_affected(lost):
        yield (
            f"Much of the work of {some(losing)} is taken for"
            " copies of other sellers', and is not paid. If it came first, say so with --arrived."
        )


def _counts(data: Data, copies: Copies) -> list[Claim]:
    found = Counter(copies.flags)
    same = (
        "Copies are rows that are equal in every column, but for a slight change of numbers."
        if data.features
        else f"Copies share {SIMILARITY:.0%} of the shorter's words and word pairs, in question and answer alike."
        " Instructions that many examples share are left out."
    )
    if copies.paraphrasers:
        same += " Texts of like meaning are copies too, for a seller who has unusually many."
    first = (
        "Of copies, the earliest counts, and then the shortest."
        if data.setup.arrived
        else "Of copies, the shortest counts, unless its seller took many from sellers listed before it."
    )
    wording = {
        "counted": (found[""], f"Examples that count, of {len(copies.flags):,} on offer"),
        "copies/duplicate": (found[DUPLICATE], "Repeats of another example, which are not paid twice"),
        "copies/shared": (
            int(_is_shared(copies).sum()),
            "Examples whose credit is shared among several sellers",
        ),
        "copies/validation": (found[VALIDATION], "Copies of the validation set, which are not paid"),
        "copies/base": (found[BASE], "Copies of data that the buyer has, which are not paid"),
    }
    return [
        Proved(
            id=id,
            text=f"{text}: {number:,}.",
            value=number,
            certificate="tables/examples.parquet",
            assumptions=(same, first),
            detail=id in ("copies/base", "copies/shared") and not number,
        )
        for id, (number, text) in wording.items()
    ]


def _is_shared(copies: Copies) -> np.ndarray:
    return (copies.credit > 0) & (copies.credit < 1)


def _seller_claims(
    data: Data, method: str, order: list[int], total: np.ndarray, by_target: np.ndarray | None
) -> list[Claim]:
    claims: list[Claim] = []
    count = 0 if by_target is None else by_target.shape[1]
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
