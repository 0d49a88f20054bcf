"""What an edit cost on held-out data"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from proofglass.core.claims import Claim, Measured, Unknown
from proofglass.core.errors import InputError
from proofglass.core.intervals import exact_interval, mean_interval
from proofglass.models.patch import Change, changed
from proofglass.repair.gradients.calling import batches, exact, raw_outputs
from proofglass.repair.gradients.constraints import Floats
from proofglass.repair.gradients.problem import Problem

_NO_DATA = Unknown(
    id="held_out/drift",
    text="What the edit cost elsewhere is not known.",
    reason="No held-out data was given.",
    remedy="Give held_out.",
)


def cost_of(
    model: Any, changes: Mapping[str, Change], problem: Problem
) -> tuple[list[Claim], dict[str, dict[str, list[Any]]]]:
    """Return the claims, and a table with a row for each held-out input."""
    if problem.held_out is None:
        return [_NO_DATA], {}
    columns = _compare(model, changes, problem.held_out, problem.held_out_targets)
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
    table = {"row": list(range(len(problem.held_out))), **{name: c.tolist() for name, c in columns.items()}}
    return claims, {"held_out": table}


@torch.no_grad()
def _compare(model: Any, changes: Mapping[str, Change], inputs: Any, targets: Any) -> dict[str, Floats]:
    with changed(model, changes):
        # Lending the patched weights to each call avoids holding a language model's logits for all inputs.
        weights = {name: model.get_parameter(name) for name in changes}

    def patched(batch: Any) -> Any:
        return torch.func.functional_call(model, weights, batch, tie_weights=False)

    parts: dict[str, list[Any]] = {}
    for rows, batch in batches(model, inputs):
        old, new = (exact(raw_outputs(each, batch.clone())).cpu() for each in (model, patched))
        # A language model predicts at every position, and all of them count.
        shape = (len(batch), -1, old.shape[-1]) if not batch.is_floating_point() else (len(batch), 1, -1)
        old, new = old.reshape(shape), new.reshape(shape)
        found = {"drift": (new - old).abs().mean(dim=(1, 2))}
        if not found["drift"].isfinite().all():
            place = f"row {rows.start + int(found['drift'].isfinite().int().argmin())}"
            raise InputError("held_out", place, "the model gives a NaN or an infinity", "Remove that row")
        if old.shape[2] > 1:
            found["changed"] = (old.argmax(dim=2) != new.argmax(dim=2)).double().mean(dim=1)
        if targets is not None:
            for when, result in (("before", old[:, -1]), ("after", new[:, -1])):
                name, scores = score(result, targets[rows])
                found[f"{name}_{when}"] = scores
        for name, column in found.items():
            parts.setdefault(name, []).append(column)
    return {name: torch.cat(columns).numpy() for name, columns in parts.items()}


def are_classes(result: Any, targets: Any) -> bool:
    """Say whether targets are class numbers or values to match, and refuse those that are neither."""
    if targets[0].numel() == result.shape[1]:
        return False
    if targets[0].numel() != 1 or not torch.isin(targets, torch.arange(result.shape[1]).to(targets)).all():
        mend = f"Give a class from 0 to {result.shape[1] - 1}, or {result.shape[1]} values, for each row"
        raise InputError("the targets", "", "they do not fit the model's outputs", mend)
    return True


def score(result: Any, targets: Any) -> tuple[str, Any]:
    if are_classes(result, targets):
        return "correct", (result.argmax(dim=1) == targets.flatten()).double()
    return "squared_error", (result - targets.reshape(result.shape)).square().mean(dim=1)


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
