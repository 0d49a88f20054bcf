"""The matrices of an adapter whose gradients make a score. An adapter that learns in any other way is refused."""

from collections import defaultdict
from contextlib import ExitStack
from typing import NoReturn

import torch
from peft import PeftModel

from proofglass.core.errors import InputError
from proofglass.market.options import Setup
from proofglass.market.solve.gradients import answer_losses

_TRIAL = [([0], [1, 2, 3]), ([3], [2, 1, 0])]
_TRIAL_TOKENS = sum(len(answer) for _, answer in _TRIAL)


def scored_matrices(model: PeftModel, setup: Setup) -> list[torch.nn.Linear]:
    """Return the LoRA matrices that a text can move. It never reaches those of an image encoder.

    A trial shows which weights learn. An example's gradient can be read off only if the layer sees each token once.
    """
    modules, tokens = dict(model.named_modules()), defaultdict[torch.nn.Module, list[int]](list)
    weights = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}

    def count(module: torch.nn.Module, inputs: tuple[torch.Tensor, ...]) -> None:
        tokens[module].append(inputs[0].shape[:-1].numel())

    with ExitStack() as hooks:
        for name, module in modules.items():
            if isinstance(module, torch.nn.Linear) and (".lora_A." in name or ".lora_B." in name):
                hooks.enter_context(module.register_forward_pre_hook(count))
        loss = answer_losses(model, _TRIAL).sum()
    if not loss.requires_grad:
        _refuse(setup, "none of the adapter's weights acts on text")
    gradients = torch.autograd.grad(loss, list(weights.values()), allow_unused=True)
    matrices = []
    for name in (name for name, gradient in zip(weights, gradients, strict=True) if gradient is not None):
        owner, _, kind = name.rpartition(".")
        if kind != "weight" or tokens[modules[owner]] != [_TRIAL_TOKENS]:
            what = name.removeprefix("base_model.model.")
            _refuse(setup, f"{what} is trained, and is no plain LoRA matrix of a linear layer")
        # While B is zero, as in a new adapter, so is the gradient of A.
        if ".lora_B." in name or weights[name.replace("_A.", "_B.")].any():
            matrices.append(model.get_submodule(owner))
    return matrices


def _refuse(setup: Setup, problem: str) -> NoReturn:
    if setup.adapter:
        raise InputError(
            setup.adapter, "", problem, "Merge it into the model, and value that without --adapter"
        )
    raise InputError(str(setup.model), "", problem, "Give a LoRA --adapter on its attention layers alone")
