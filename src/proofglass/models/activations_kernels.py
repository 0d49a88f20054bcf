"""Faster arithmetic on a CPU that changes results only by rounding."""

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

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


def fast_products() -> AbstractContextManager[object]:
    """Speed up the linear layers called inside the block, wherever no gradient is wanted."""
    usable = torch.backends.mkldnn.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise")
    return (
        _OneDnnProducts() if usable and torch.backends.cpu.get_cpu_capability() == "AVX512" else nullcontext()
    )


def fuse_gelu(model: torch.nn.Module) -> None:
    """Replace GPT-2's GELU, which is eight separate operations, by the one kernel for the same formula."""
    for module in model.modules():
        if type(getattr(module, "act", None)).__name__ == "NewGELUActivation":
            module.act = torch.nn.GELU(approximate="tanh")
