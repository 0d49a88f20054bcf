"""Checking the module and the arrays that were passed."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch.nn import Module

from proofglass.core.errors import InputError
from proofglass.core.inputs import Embedded, Named
from proofglass.core.types import File
from proofglass.models.devices import pick_device
from proofglass.models.loading import weights_sha256
from proofglass.repair.gradients.inputs.loaded import LoadedNetwork
from proofglass.repair.gradients.inputs.naming import RowNaming
from proofglass.repair.gradients.inputs.network import load_network, network_bytes, require_evaluation_mode
from proofglass.repair.gradients.model.calling import PADDING, batches, outputs, under_autograd
from proofglass.repair.gradients.model.constraints import Constraint, box_of
from proofglass.repair.gradients.model.problem import Problem, as_tensor

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase


def as_inputs(model: Module, problem: Problem) -> tuple[dict[str, Embedded | Named], list[str]]:
    """Return what lets `verify` find the base again: its name, or a copy of it."""
    if name := getattr(model, "name_or_path", ""):
        place = str(Path(name).resolve()) if Path(name).is_dir() else name
        return {"model": Named(place, weights_sha256(model))}, []
    if isinstance(model, LoadedNetwork):
        return model.as_inputs(), []
    try:
        return {"model": Embedded(".safetensors", network_bytes(model, problem.inputs[:64]))}, []
    except (InputError, RuntimeError, IndexError, TypeError) as error:
        warning = f"The run holds no copy of the module, so `verify` cannot repeat the check. {error}"
        return {"model": Named("", weights_sha256(model))}, [warning]


@torch.no_grad()
def require_one_function(model: Module, inputs: torch.Tensor) -> None:
    """Refuse a model whose gradients are not those of the function that it computes in use."""
    _, batch = next(batches(model, inputs))
    # Two functions can meet at the inputs, and still have other slopes there.
    beside = [batch + (1 + batch.abs()) / 16] if batch.is_floating_point() else []
    # Attention takes a faster path without gradients, which rounds otherwise.
    rounding = torch.finfo(next(model.parameters()).dtype).eps ** 0.5
    for probe in (batch, *beside):
        try:
            watched, plain = under_autograd(model, probe), outputs(model, probe)
        except (RuntimeError, IndexError, TypeError, ValueError):
            return  # If it cannot be run on the inputs, reading the constraints says so.
        if ((watched - plain).abs() > rounding * plain.nan_to_num(0, 0, 0).abs().max()).any():
            problem = "it gives other outputs when gradients are on, or from one call to the next"
            raise InputError("the model", "", problem, "Make its `forward` depend on its input alone")


def ready(model: Module | File, device: str | None) -> Module:
    if isinstance(model, str | PathLike):
        model = load_network(model)
    if not isinstance(model, torch.nn.Module) or not (weights := dict(model.named_parameters())):
        raise InputError("the model", "", "this is not a module with weights", "Give a torch.nn.Module")
    require_evaluation_mode(model)
    for name, weight in weights.items():
        if not weight.is_floating_point() or not weight.isfinite().all():
            problem = "it holds a NaN or an infinity, or is quantised"
            raise InputError("the model", f'weight "{name}"', problem, "Use a sound, unquantised checkpoint")
    # A module of the user's may hold or make tensors that would not move with it.
    if device is None and not isinstance(model, LoadedNetwork):
        return model
    wanted = device_for(model, device)
    return model if wanted == next(iter(weights.values())).device else copy.deepcopy(model).to(wanted)


def device_for(model: Module, device: str | None = None) -> torch.device:
    return pick_device(device, float64=any(weight.dtype == torch.float64 for weight in model.parameters()))


def read_problem(
    rows: RowNaming,
    inputs: object,
    constraints: Sequence[Constraint],
    held_out: object,
    targets: object,
    tokenizer: "PreTrainedTokenizerBase | None",
) -> Problem:
    tensor = _middle(constraints) if inputs is None else as_tensor(rows.read(inputs, "inputs"), "inputs")
    if tensor.ndim < 2:
        raise InputError("inputs", "", "this is one row of numbers", "Give a batch, such as inputs[:, None]")
    problem = Problem(
        inputs=tensor,
        constraints=list(constraints),
        features=rows.names,
        vocabulary={} if tokenizer is None else _spellings(tokenizer, tensor),
        has_data=inputs is not None,
    )
    return replace(
        problem,
        held_out=None if held_out is None else rows_like(problem, rows, held_out, "held_out"),
        held_out_targets=None if targets is None else as_tensor(targets, "held_out_targets"),
    )


def _middle(constraints: Sequence[Constraint]) -> torch.Tensor:
    boxes = list(filter(None, map(box_of, constraints)))
    if not boxes or len(boxes) < len(constraints):
        raise InputError(
            "inputs", "", "there are none, and not every constraint has a box", "Give the inputs"
        )
    return torch.tensor(np.atleast_1d((boxes[0].low + boxes[0].high) / 2))[None]


def rows_like(problem: Problem, rows: RowNaming, data: object, name: str) -> torch.Tensor:
    tensor, inputs = as_tensor(rows.read(data, name), name), problem.inputs
    if tensor.ndim != inputs.ndim or (inputs.is_floating_point() and tensor.shape[1] != inputs.shape[1]):
        fault = f"its rows have shape {tuple(tensor.shape[1:])}, not {tuple(inputs.shape[1:])}"
        raise InputError(name, "", fault, "Give the same kind of input")
    return tensor.double() if inputs.is_floating_point() and not tensor.is_floating_point() else tensor


def _spellings(tokenizer: "PreTrainedTokenizerBase", inputs: torch.Tensor) -> dict[int, str]:
    """Decoding a token twice shows the space that some tokenizers drop at the start of a text."""
    tokens = (token for token in inputs.unique().tolist() if token != PADDING)
    return {
        token: str(tokenizer.decode([token, token]))[len(tokenizer.decode([token])) :] for token in tokens
    }
