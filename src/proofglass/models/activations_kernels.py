"""Faster arithmetic on a CPU that changes results only by rounding."""

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from transformers.pytorch_utils import Conv1D

from proofglass.models.devices import has_fast_bfloat16

# oneDNN keeps a kernel for each shape it has met. Batches by length have hundreds of shapes, each used for
# a moment, so with the default of 1,024 kernels memory would grow with the corpus.
for _variable in ("LRU_CACHE_CAPACITY", "ONEDNN_PRIMITIVE_CACHE_CAPACITY"):
    os.environ.setdefault(_variable, "16")

_FEWEST_ROWS = 32
"""Below this, packing the weights costs more than oneDNN saves."""


class _OneDnnProducts(TorchFunctionMode):
    """Sends float32 linear layers to oneDNN, which uses AVX-512 where the default library does not."""

    def __torch_function__(
        self,
        func: Callable[..., object],
        types: object,
        args: Sequence[Any] = (),
        kwargs: dict[str, object] | None = None,
    ) -> object:
        if not kwargs and not torch.is_grad_enabled():
            if func is torch.nn.functional.linear and _suits(args[0]):
                return _linear(*args)
            if func is torch.addmm and args[0].dim() == 1 and _suits(args[1]):
                return _linear(args[1], args[2].T, args[0])
        return func(*args, **(kwargs or {}))


def _suits(inputs: Tensor) -> bool:
    return inputs.is_cpu and inputs.dtype == torch.float32 and inputs.shape[:-1].numel() >= _FEWEST_ROWS


def _linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")


@cache
def _has_one_dnn() -> bool:
    usable = torch.backends.mkldnn.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise")
    return usable and torch.backends.cpu.get_cpu_capability() == "AVX512"


def fast_products() -> AbstractContextManager[object]:
    """Speed up the linear layers called inside the block, wherever no gradient is wanted."""
    return _OneDnnProducts() if _has_one_dnn() else nullcontext()


def fuse_gelu(model: torch.nn.Module) -> None:
    """Replace GPT-2's GELU, which is eight separate operations, by the one kernel for the same formula."""
    for name, module in list(model.named_modules(remove_duplicate=False)):
        if type(module).__name__ == "NewGELUActivation":
            model.set_submodule(name, torch.nn.GELU(approximate="tanh"))


class _GeluLayer(torch.nn.Module):
    """GPT-2's first feed-forward product, with its GELU applied while each block of the result is in the cache."""

    def __init__(self, layer: Conv1D) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight, layer.bias

    def forward(self, inputs: Tensor) -> Tensor:
        if torch.is_grad_enabled() or inputs.shape[:-1].numel() < _FEWEST_ROWS:
            product = torch.nn.functional.linear(inputs, self.weight.T, self.bias)
            return torch.nn.functional.gelu(product, approximate="tanh")
        return torch.ops.mkldnn._linear_pointwise(inputs, self.weight.T, self.bias, "gelu", [], "tanh")


def arrange_for_reading(model: torch.nn.Module) -> bool:
    """Make a GPT-2 that will be neither trained nor saved faster on this CPU, and say whether that was done.

    Its weights keep their names and values, but lie in memory as oneDNN reads them, which saves a copy at each call.
    """
    layers = [module for module in model.modules() if isinstance(module, Conv1D)]
    if not (layers and layers[0].weight.is_cpu and _has_one_dnn()):
        return False
    dtype, device = layers[0].weight.dtype, layers[0].weight.device
    if dtype != torch.float32 and not (dtype == torch.bfloat16 and has_fast_bfloat16(device)):
        return False
    for layer in layers:
        layer.weight.data = layer.weight.data.T.contiguous().T
    for module in list(model.modules()):
        expand, act = getattr(module, "c_fc", None), getattr(module, "act", None)
        if isinstance(expand, Conv1D) and isinstance(act, torch.nn.GELU) and act.approximate == "tanh":
            module.c_fc, module.act = _GeluLayer(expand), torch.nn.Identity()
    return True
