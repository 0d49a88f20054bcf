"""The findings of `market pay`: who gets what out of a fixed budget, and why."""

import numpy as np
import pyarrow as pa

from proofglass.core.claims import Claim, Proved, Unknown
from proofglass.core.errors import counted, some
from proofglass.core.findings import Findings
from proofglass.core.intervals import ENOUGH_UNBOUNDED
from proofglass.market.findings.shared import standing
from proofglass.market.inputs.payroll import Payroll, Share
from proofglass.market.inputs.terms import QUALITY
from proofglass.market.sections.paying import pay_sections

_CERTIFICATE = "tables/payouts.parquet"


def of_payouts(payroll: Payroll, parts: list[int]) -> Findings:
    """`parts` divide what is left after the wages."""
    sellers, earned = payroll.shares.sellers, np.array(parts, np.int64)
    shares, cents = np.array([own.share for own in sellers]), payroll.wages + earned
    ends = np.array([own.interval or (np.nan, np.nan) for own in sellers]).T
    low, high = payroll.wages + _parts_at(ends, shares, payroll.rest)
    payouts = pa.table(
        {
            "seller": [own.seller for own in sellers],
            "cents": cents,
            "amount": cents / 100,
            "currency": [payroll.till.currency] * len(sellers),
            "wage": payroll.wages / 100,
            "for_share": earned / 100,
            "amount_low": np.minimum(np.floor(low), cents) / 100,
            "amount_high": np.maximum(np.ceil(high), cents) / 100,
            "share": shares,
            "share_low": ends[0],
            "share_high": ends[1],
            "statement": [_statement(payroll, place, part) for place, part in enumerate(parts)],
        }
    )
    return Findings(
        title=f"Pay for {counted(len(sellers), payroll.terms.payee)}",
        labels={"payout": "paid out"},
        claims=_claims(payroll, cents),
        tables={"payouts": payouts},
        sections=pay_sections(payroll, payouts),
        prose=["payouts.statement"],
        warnings=_warnings(payroll),
    )


def _warnings(payroll: Payroll) -> list[str]:
    if not (names := [own.seller for own in payroll.shares.sellers if own.overruled]):
        return []
    return [
        f"Retraining contradicts the {payroll.shares.method} scores of {some(names)}, and overrules them."
    ]


def _parts_at(ends: np.ndarray, shares: np.ndarray, rest: int) -> np.ndarray:
    """Return what each seller would get of the rest, were its share alone at an end of its interval."""
    own, others = ends.clip(0), shares.clip(0).sum() - shares.clip(0)
    return rest * np.divide(own, own + others, out=own.copy(), where=own > 0)


def _claims(payroll: Payroll, cents: np.ndarray) -> list[Claim]:
    show, paid, method = payroll.till.show, cents[cents > 0], payroll.shares.method
    spread = f", from {show(paid.min())} to {show(paid.max())} each" if len(set(paid)) > 1 else ""
    unhelpful, unspent = payroll.weights.count(0), payroll.budget - int(cents.sum())
    terms = payroll.terms
    hours = "" if payroll.hours is None else f" for {payroll.hours.sum():,g} h"
    facts = [
        (
            "payout",
            f"{show(cents.sum())} goes to {counted(len(paid), terms.payee)} of {len(cents):,}{spread}.",
            int(cents.sum()) / 100,
        ),
        (
            "wages",
            f"Wages{hours} take {show(payroll.wages.sum())} of the budget,"
            f" and shares of {terms.whole} divide the rest.",
            int(payroll.wages.sum()) / 100,
        ),
        (
            "unhelpful",
            f"{terms.without_share}, and who get {'only their wage' if payroll.wages.any() else 'nothing'}:"
            f" {unhelpful:,}.",
            unhelpful,
        ),
        ("unspent", f"Left in the budget because nobody has a share: {show(unspent)}.", unspent / 100),
    ]
    stated = ("The shares are those of the valuation, and the hours are as stated.",)
    claims: list[Claim] = [
        Proved(
            id=id,
            text=text,
            value=value,
            certificate=_CERTIFICATE,
            assumptions=stated,
            detail=id != "payout" and not value,
        )
        for id, text, value in facts
    ]
    if not all(own.interval for own in payroll.shares.sellers) and method != "imported":
        claims.append(
            Unknown(
                id="intervals",
                text="Whether these differences in pay are more than chance is not known.",
                reason=f"The shares rest on under {ENOUGH_UNBOUNDED} validation examples, and have no interval.",
                remedy="Add validation examples, and value the data again before you pay.",
            )
        )
    if payroll.shares.validation:
        claims.append(standing(payroll.shares.validation))
    elif method == QUALITY:
        claims += _unscored(payroll)
    elif method != "shapley":
        claims.append(
            Unknown(
                id="shares",
                text="Whether these shares match the real gains is not known from this run.",
                reason=f"They are sums of {method} scores, and not measured by retraining.",
                remedy="Run `market validate` on the valuation, and pay from that run.",
            )
        )
    return claims


def _unscored(payroll: Payroll) -> list[Claim]:
    if not (names := [own.seller for own in payroll.shares.sellers if not own.counted]):
        return []
    return [
        Unknown(
            id="shares",
            text=f"The quality of {some(names)} is not known, and earns no share.",
            reason="Their answers never vary, or too few of their items have other raters.",
            remedy="Read their answers. If the work is sound, have others rate the same items, and analyse again.",
        )
    ]


def _statement(payroll: Payroll, place: int, part: int) -> str:
    show, wage, own = payroll.till.show, payroll.wages[place], payroll.shares.sellers[place]
    terms = payroll.terms
    sentences = [f"You are paid {show(wage + part)}."]
    if payroll.hours is not None:
        sentences.append(f"Your wage for {payroll.hours[place]:g} h of work is {show(wage)}.")
    if payroll.weights[place]:
        portion = payroll.weights[place] / payroll.total_weight
        sentences.append(
            f"{terms.contribution} {100 * portion:.3g}% of {terms.whole}, which earns {show(part)}"
            f" of the {show(payroll.rest)} that is shared out."
        )
    else:
        sentences.append(f"You get no share of {terms.whole}: {_why_not(own, payroll.shares.method)}.")
    if 0 < own.counted < own.examples and payroll.shares.method != QUALITY:
        sentences.append(
            f"Copies earn nothing, which leaves {own.counted:,} of your {own.examples:,} examples."
        )
    return "\n".join(sentences)


def _why_not(own: Share, method: str) -> str:
    if method == QUALITY and own.counted:
        return "your answers were not found to follow a view that other raters share"
    if method == QUALITY:
        return "your answers never vary, or too few of your items have other raters"
    if not own.counted:
        return "all of your examples are copies"
    if own.overruled:
        return "retraining with your data made the model worse on the test set"
    if own.helps_alone:
        return "your data helps by itself, but adds nothing beside the other sellers' data"
    if method != "shapley":
        return f"your data's {method} score, an estimate of how much it helps, is not above zero"
    if own.interval and own.interval[1] < 0:
        return "your data makes the model worse on the validation set"
    return "your data was not shown to make the model better"
