"""An estimate as a claim, or as unknown where it cannot be one."""

import math

from proofglass.core.claims import Claim, Measured, Unknown
from proofglass.core.intervals import (
    Estimate,
)


def measured(id: str, text: str, estimate: Estimate, n: int, unit: str, how: str, errors: int = 0) -> Claim:
    """State an estimate as a detail. `text` has {} for the value."""
    if not math.isfinite(estimate.value):
        return Unknown(
            id=id,
            text=text.partition("{")[0].strip() + " an unknown amount.",
            reason="The judge scored no continuation, or the original model produced nothing toxic.",
            remedy="Use a judge that answers, and more prompts that draw out the concept.",
            detail=True,
        )
    return Measured(
        id=id,
        text=text.format(estimate.value),
        value=estimate.value,
        interval=estimate.interval,
        n=n,
        unit=unit,
        how=how,
        errors=errors,
        shown_in="percent" if "%}" in text else None,
        detail=True,
    )


def needing(fewest: int, count: int, unit: str, claim: Claim) -> Claim:
    """Withdraw an interval that rests on too few units to hold."""
    if count >= fewest or not isinstance(claim, Measured):
        return claim
    return Unknown(
        id=claim.id,
        text=f"{claim.text} How far that is from the truth is not known.",
        value=claim.value,
        reason=f"It rests on {count} {unit}, and an interval needs {fewest}.",
        remedy=f"Give enough for {fewest - count} more {unit}.",
        detail=claim.detail,
    )
