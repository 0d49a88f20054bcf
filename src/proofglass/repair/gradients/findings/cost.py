"""The claims on what an edit cost on held-out data."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from proofglass.core.claims import Claim, Measured, Unknown
from proofglass.core.intervals import (
    BOUNDED,
    ENOUGH_UNBOUNDED,
    SKEWED,
    Estimate,
    mean_interval,
    ratio_interval,
)
from proofglass.repair.gradients.model.constraints import Floats
from proofglass.repair.gradients.model.held_out import MOST_OUTPUTS

_FEWEST_MOVED, _MANY_ROWS = 5, 100
_MOST_SHOWN = 3
_NO_DATA = Unknown(
    id="held_out/drift",
    text="What the edit cost elsewhere is not known.",
    reason="No held-out data was given.",
    remedy="Give held_out.",
)


def cost_claims(
    held_out: Mapping[str, Floats], unseen: np.ndarray, *, is_edited: bool, is_check: bool = False
) -> list[Claim]:
    """A check has no cost, and only scores the network."""
    columns = {name: values[unseen] for name, values in held_out.items()}
    if is_check:
        return _scores(columns, "after", "", "")
    if not held_out:
        return [_NO_DATA]
    claims = [_drift(columns["drift"], is_edited)]
    if "changed" in columns and "squared_error_after" not in columns:
        claims.append(
            rate("held_out/changed", "Share of held-out predictions that changed", columns["changed"])
        )
    for when in ("before", "after"):
        claims += _scores(columns, when, f"/{when}", f" {when} the edit")
    return claims


def cost_sentence(claims: Sequence[Claim]) -> str:
    """Say for the verdict what the edit cost, by the most telling figure that there is."""
    values = {claim.id.removeprefix("held_out/"): claim.value for claim in claims if claim.value is not None}
    if "rmse/after" in values:
        apart = {
            output: (values[f"rmse/output_{output}/before"], values[f"rmse/output_{output}/after"])
            for output in range(MOST_OUTPUTS)
            if f"rmse/output_{output}/after" in values
        }
        if not apart:
            return f"The held-out error (RMSE) {_went(values['rmse/before'], values['rmse/after'])}."
        worst = max(apart, key=lambda output: apart[output][1] / (apart[output][0] or 1e-30))
        return f"Output {worst} fared worst: its held-out error (RMSE) {_went(*apart[worst])}."
    if "accuracy/after" in values:
        return (
            f"Held-out accuracy went from {values['accuracy/before']:.1%} to {values['accuracy/after']:.1%}."
        )
    if "drift" not in values:
        return "What the edit cost is not known, for want of held-out data."
    changed = f", and {values['changed']:.1%} of the predictions changed" if "changed" in values else ""
    return f"On held-out data, an output moved by {values['drift']:.3g} on average{changed}."


def _went(before: float, after: float) -> str:
    times = f", which is {after / before:.2f} times as much" if after > 1.1 * before > 0 else ""
    return f"went from {before:.3g} to {after:.3g}{times}"


def _scores(columns: Mapping[str, Floats], when: str, ending: str, words: str) -> list[Claim]:
    if f"correct_{when}" in columns:
        return [rate(f"held_out/accuracy{ending}", f"Held-out accuracy{words}", columns[f"correct_{when}"])]
    if f"squared_error_{when}" not in columns:
        return []
    text = "Held-out root mean squared error"
    apart = [
        _rmse(f"held_out/rmse/output_{output}{ending}", f"{text} of output {output}{words}", squares)
        for output in range(MOST_OUTPUTS)
        if (squares := columns.get(f"output_{output}_squared_error_{when}")) is not None
    ]
    whole = _rmse(f"held_out/rmse{ending}", text + words, columns[f"squared_error_{when}"])
    shows_each = 0 < len(apart) <= _MOST_SHOWN
    return [replace(whole, detail=shows_each), *(replace(each, detail=not shows_each) for each in apart)]


def _drift(values: Floats, is_edited: bool) -> Claim:
    text, moved = "Mean absolute change of an output, on held-out data", int(np.count_nonzero(values))
    if len(values) < ENOUGH_UNBOUNDED:
        return _too_few("held_out/drift", text, values, ENOUGH_UNBOUNDED)
    if is_edited and moved < _FEWEST_MOVED:
        return Unknown(
            id="held_out/drift",
            text=f"{text}: not known.",
            value=float(values.mean()),
            reason=f"The edit moved {moved} of {len(values):,} held-out rows, and a rare row may move far.",
            remedy=f"Give about {2 * _FEWEST_MOVED * len(values) // max(moved, 1):,} held-out rows.",
        )
    return _measured("held_out/drift", text, _mean(values), len(values), SKEWED)


def _rmse(name: str, text: str, squares: Floats) -> Claim:
    if len(squares) < ENOUGH_UNBOUNDED:
        few = _too_few(name, text, squares, ENOUGH_UNBOUNDED)
        return replace(few, value=few.value and math.sqrt(few.value))
    return _measured(name, text, Estimate(*np.sqrt(_mean(squares))), len(squares), f"Root of {SKEWED}")


def _mean(values: Floats) -> Estimate:
    # Errors have long tails, of which a small sample shows too little. It takes a higher level to keep 95%.
    level = 0.95 if len(values) >= _MANY_ROWS else 0.98
    return ratio_interval(values, np.ones(len(values)), within=(0, math.inf), level=level)


def rate(name: str, text: str, shares: Floats, *, detail: bool = False) -> Claim:
    if not len(shares):
        return _too_few(name, text, shares, 1)
    return replace(
        _measured(name, text, mean_interval(shares, within=(0, 1)), len(shares), BOUNDED), detail=detail
    )


def _too_few(name: str, text: str, values: Floats, needed: int) -> Claim:
    return Unknown(
        id=name,
        text=f"{text}: not known.",
        value=float(values.mean()) if len(values) else None,
        reason=f"{len(values)} held-out rows are not among the inputs, and an interval needs {needed}.",
        remedy=f"Give at least {needed - len(values)} more.",
    )


def _measured(name: str, text: str, found: Estimate, n: int, how: str) -> Claim:
    return Measured(
        id=name,
        text=f"{text}: {found.value:.3g}.",
        value=found.value,
        interval=found.interval,
        n=n,
        unit="inputs",
        how=how,
    )
