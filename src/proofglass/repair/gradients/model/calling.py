"""Calling any model the same way: in batches, on its device, for a plain tensor of outputs."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor
from torch.nn import Module

from proofglass.core.errors import InputError, suggest

PADDING = -1
"""Fills the end of the shorter token sequences. It never reaches the model."""
_NUMBERS_IN_A_BATCH = 1 << 20


def batches(model: Module, inputs: Tensor) -> Iterator[tuple[slice, Tensor]]:
    """Yield the inputs on the model's device. Token sequences go one by one, so that none is padded."""
    weight = next(model.parameters())
    if not inputs.is_floating_point():
        for row, tokens in enumerate(inputs):
            yield slice(row, row + 1), tokens[tokens != PADDING][None].to(weight.device)
        return
    size = max(1, min(4096, _NUMBERS_IN_A_BATCH // inputs[0].numel()))
    for first in range(0, len(inputs), size):
        # A copy, since a model may work in place.
        yield slice(first, first + size), inputs[first : first + size].to(weight, copy=True)


def raw_outputs(model: Callable[..., object], batch: Tensor, **options: object) -> Tensor:
    """Return what the model gives, or its logits."""
    found = model(batch, **options)
    found = getattr(found, "logits", found)
    if not isinstance(found, Tensor):
        problem = f"it returns a {type(found).__name__} without logits"
        raise InputError("the model", "", problem, "Wrap it in a module that returns one tensor")
    return found


def outputs(model: Module, batch: Tensor) -> Tensor:
    """Return one row of outputs for each input. For a language model it is the next token's logits."""
    if batch.is_floating_point():
        return raw_outputs(model, batch).reshape(len(batch), -1)
    last_only = "logits_to_keep" in inspect.signature(model.forward).parameters
    found = raw_outputs(model, batch, **({"logits_to_keep": 1} if last_only else {}))
    return found[:, -1] if found.ndim == 3 else found.reshape(len(batch), -1)


@torch.enable_grad()
def under_autograd(model: Module, batch: Tensor) -> Tensor:
    """Return the outputs that the model gives while its gradients are taken."""
    return outputs(model, batch.clone().requires_grad_(batch.is_floating_point()).clone()).detach()


def submodule(model: Module, name: str) -> Module:
    modules = dict(model.named_modules(remove_duplicate=False))
    if name not in modules:
        raise InputError("the model", "", f'it has no layer "{name}"', suggest(name, filter(None, modules)))
    return modules[name]


@contextmanager
def intercepting(module: Module, replace: Callable[[Tensor], Tensor | None]) -> Iterator[None]:
    """Pass the module's output through `replace` for the length of a block."""

    def hook(module: Module, arguments: object, output: object) -> Tensor | None:
        if not isinstance(output, Tensor):
            problem = f"the layer {type(module).__name__} does not return one tensor"
            raise InputError("the model", "", problem, "Name a layer inside it")
        return replace(output)

    with module.register_forward_hook(hook):
        yield
