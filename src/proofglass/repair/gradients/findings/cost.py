"""The claims on what an edit cost on held-out data."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from torch import Tensor

from proofglass.core.claims import Claim, Measured, Unknown
from proofglass.core.intervals import (
    BOUNDED,
    ENOUGH_UNBOUNDED,
    SKEWED,
    Estimate,
    mean_interval,
    ratio_interval,
)
from proofglass.repair.gradients.model.calling import PADDING
from proofglass.repair.gradients.model.constraints import Floats
from proofglass.repair.gradients.model.problem import Problem

_FEWEST_MOVED, _MANY_ROWS = 5, 100
_NO_DATA = Unknown(
    id="held_out/drift",
    text="What the edit cost elsewhere is not known.",
    reason="No held-out data was given.",
    remedy="Give held_out.",
)


def unseen_rows(problem: Problem) -> np.ndarray:
    """Say which held-out rows are not among the inputs, to which the edit was fitted."""
    if problem.held_out is None:
        return np.zeros(0, bool)

    def key(row: Tensor) -> bytes:
        plain = row.float() + 0 if row.is_floating_point() else row[row != PADDING].long()
        return hashlib.sha256(plain.numpy().tobytes()).digest()

    seen = set(map(key, problem.inputs))
    return np.array([key(row) not in seen for row in problem.held_out])


def cost_claims(held_out: Mapping[str, Floats], unseen: np.ndarray, *, is_edited: bool) -> list[Claim]:
    if not held_out:
        return [_NO_DATA]
    columns = {name: values[unseen] for name, values in held_out.items()}
    claims = [_drift(columns["drift"], is_edited)]
    if "changed" in columns:
        claims.append(_rate("changed", "Share of held-out predictions that changed", columns["changed"]))
    for when in ("before", "after"):
        if f"correct_{when}" in columns:
            text = f"Held-out accuracy {when} the edit"
            claims.append(_rate(f"accuracy/{when}", text, columns[f"correct_{when}"]))
        if f"squared_error_{when}" in columns:
            claims.append(_rmse(when, columns[f"squared_error_{when}"]))
    return claims


def _drift(values: Floats, is_edited: bool) -> Claim:
    text, moved = "Mean absolute change of an output, on held-out data", int(np.count_nonzero(values))
    if len(values) < ENOUGH_UNBOUNDED:
        return _too_few("drift", text, values, ENOUGH_UNBOUNDED)
    if is_edited and moved < _FEWEST_MOVED:
        return Unknown(
            id="held_out/drift",
            text=f"{text}: not known.",
            value=float(values.mean()),
            reason=f"The edit moved {moved} of {len(values):,} held-out rows, and a rare row may move far.",
            remedy=f"Give about {2 * _FEWEST_MOVED * len(values) // max(moved, 1):,} held-out rows.",
        )
    return _measured("drift", text, _mean(values), len(values), SKEWED)


def _rmse(when: str, squares: Floats) -> Claim:
    name, text = f"rmse/{when}", f"Held-out root mean squared error {when} the edit"
    if len(squares) < ENOUGH_UNBOUNDED:
        few = _too_few(name, text, squares, ENOUGH_UNBOUNDED)
        return replace(few, value=few.value and math.sqrt(few.value))
    return _measured(name, text, Estimate(*np.sqrt(_mean(squares))), len(squares), f"Root of {SKEWED}")


def _mean(values: Floats) -> Estimate:
    # Errors have long tails, of which a small sample shows too little. It takes a higher level to keep 95%.
    level = 0.95 if len(values) >= _MANY_ROWS else 0.98
    return ratio_interval(values, np.ones(len(values)), within=(0, math.inf), level=level)


def _rate(name: str, text: str, shares: Floats) -> Claim:
    if not len(shares):
        return _too_few(name, text, shares, 1)
    return _measured(name, text, mean_interval(shares, within=(0, 1)), len(shares), BOUNDED)


def _too_few(name: str, text: str, values: Floats, needed: int) -> Claim:
    return Unknown(
        id=f"held_out/{name}",
        text=f"{text}: not known.",
        value=float(values.mean()) if len(values) else None,
        reason=f"{len(values)} held-out rows are not among the inputs, and an interval needs {needed}.",
        remedy=f"Give at least {needed - len(values)} more.",
    )


def _measured(name: str, text: str, found: Estimate, n: int, how: str) -> Claim:
    return Measured(
        id=f"held_out/{name}",
        text=f"{text}: {found.value:.3g}.",
        value=found.value,
        interval=found.interval,
        n=n,
        unit="inputs",
        how=how,
    )
