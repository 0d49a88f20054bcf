"""What an edit costs on held-out data."""

import hashlib
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module

from proofglass.core.errors import InputError
from proofglass.models.devices import exact
from proofglass.models.patch import Change, changed
from proofglass.repair.gradients.model.calling import PADDING, batches, raw_outputs
from proofglass.repair.gradients.model.constraints import Floats
from proofglass.repair.gradients.model.problem import Problem

MOST_OUTPUTS = 64
"""Up to so many each have an error of their own."""


def unseen_rows(problem: Problem) -> np.ndarray:
    """Say which held-out rows are not among the inputs, to which the edit was fitted."""
    if problem.held_out is None:
        return np.zeros(0, bool)

    def key(row: Tensor) -> bytes:
        plain = row.float() + 0 if row.is_floating_point() else row[row != PADDING].long()
        return hashlib.sha256(plain.numpy().tobytes()).digest()

    seen = set(map(key, problem.inputs))
    return np.array([key(row) not in seen for row in problem.held_out])


@torch.no_grad()
def compare_outputs(
    model: Module, changes: Mapping[str, Change], inputs: Tensor, targets: Tensor | None
) -> dict[str, Floats]:
    with changed(model, changes):
        # Lending the patched weights to each call avoids holding a language model's logits for all inputs.
        weights: dict[str, Tensor] = {name: model.get_parameter(name) for name in changes}

    def patched(batch: Tensor) -> Tensor:
        return torch.func.functional_call(model, weights, batch, tie_weights=False)

    parts: dict[str, list[Tensor]] = {}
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
                found |= {f"{name}_{when}": each for name, each in _scores(result, targets[rows]).items()}
        for name, column in found.items():
            parts.setdefault(name, []).append(column)
    return {name: torch.cat(columns).numpy() for name, columns in parts.items()}


def are_classes(result: Tensor, targets: Tensor) -> bool:
    """Say whether targets are class numbers or values to match, and refuse those that are neither."""
    if targets[0].numel() == result.shape[1]:
        return False
    if targets[0].numel() != 1 or not torch.isin(targets, torch.arange(result.shape[1]).to(targets)).all():
        mend = f"Give a class from 0 to {result.shape[1] - 1}, or {result.shape[1]} values, for each row"
        mend += ". In a spec, `target` may list a column for each output"
        raise InputError("the targets", "", "they do not fit the model's outputs", mend)
    return True


def _scores(result: Tensor, targets: Tensor) -> dict[str, Tensor]:
    """Outputs may be in different units, so that their mean error hides all but the largest."""
    if are_classes(result, targets):
        return {"correct": (result.argmax(dim=1) == targets.flatten()).double()}
    squares = (result - targets.reshape(result.shape)).square()
    apart = squares.unbind(dim=1) if 1 < squares.shape[1] <= MOST_OUTPUTS else ()
    return {"squared_error": squares.mean(dim=1)} | {
        f"output_{output}_squared_error": column for output, column in enumerate(apart)
    }
