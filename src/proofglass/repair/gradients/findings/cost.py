"""The claims on what an edit cost on held-out data."""

import math
from collections.abc import Mapping

import numpy as np

from proofglass.core.claims import Claim, Measured, Unknown
from proofglass.core.intervals import exact_interval, mean_interval
from proofglass.repair.gradients.model.constraints import Floats

_NO_DATA = Unknown(
    id="held_out/drift",
    text="What the edit cost elsewhere is not known.",
    reason="No held-out data was given.",
    remedy="Give held_out.",
)


def cost_claims(columns: Mapping[str, Floats]) -> list[Claim]:
    if not columns:
        return [_NO_DATA]
    claims: list[Claim] = [
        _mean("drift", "Mean absolute change of an output, on held-out data", columns["drift"])
    ]
    if "changed" in columns:
        claims.append(_rate("changed", "Share of held-out predictions that changed", columns["changed"]))
    for when in ("before", "after"):
        if f"correct_{when}" in columns:
            claims.append(
                _rate(f"accuracy/{when}", f"Held-out accuracy {when} the edit", columns[f"correct_{when}"])
            )
        if f"squared_error_{when}" in columns:
            squares = columns[f"squared_error_{when}"]
            value, low, high = (math.sqrt(max(end, 0)) for end in mean_interval(squares))
            text, how = f"Held-out root mean squared error {when} the edit", "root of Student's interval"
            claims.append(_measured(f"rmse/{when}", text, value, (low, high), len(squares), how))
    return claims


def _mean(name: str, text: str, values: Floats, *, most: float = math.inf) -> Claim:
    value, low, high = mean_interval(values)
    return _measured(name, text, value, (max(low, 0), min(high, most)), len(values), "Student's interval")


def _rate(name: str, text: str, shares: Floats) -> Claim:
    if not np.isin(shares, (0, 1)).all():
        return _mean(name, text, shares, most=1)
    interval = exact_interval(int(shares.sum()), len(shares))
    return _measured(name, text, float(shares.mean()), interval, len(shares), "Clopper-Pearson")


def _measured(name: str, text: str, value: float, interval: tuple[float, float], n: int, how: str) -> Claim:
    text = f"{text}: {value:.3g}."
    return Measured(
        id=f"held_out/{name}", text=text, value=value, interval=interval, n=n, unit="inputs", how=how
    )
