"""The smooth functions of one number through which a box can be proved. `rewriting` spells all others by these."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import handle_torch_function, has_torch_function_unary

GELU_SCALE, GELU_CUBIC = math.sqrt(2 / math.pi), 0.044715
"""The constants of GELU's approximation by tanh."""

_PLAIN: dict[str, Callable[[Tensor], Tensor]] = {
    **{name: getattr(F, name) for name in ("softplus", "gelu", "silu", "mish", "softsign", "hardswish")},
    **{
        name: getattr(torch, name)
        for name in ("tanh", "sigmoid", "erf", "exp", "log", "sin", "atan", "asinh")
    },
}
_WITH_PARAMETER: dict[str, Callable[[Tensor, float], Tensor]] = {
    "elu": F.elu,
    "power": torch.pow,
    "gelu_tanh": lambda x, cubic: x * torch.sigmoid(2 * GELU_SCALE * (x + cubic * x**3)),
}


@dataclass(frozen=True)
class Smooth:
    name: str
    parameter: float = 0.0
    """The alpha of ELU, the exponent of a power, or the weight of the cube in GELU's approximation."""

    def __call__(self, x: Tensor) -> Tensor:
        return _PLAIN[self.name](x) if self.name in _PLAIN else _WITH_PARAMETER[self.name](x, self.parameter)


def activate(x: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
    """Apply a function, which a recording then holds as one step."""
    if has_torch_function_unary(x):
        return handle_torch_function(activate, (x,), x, function)
    return function(x)
