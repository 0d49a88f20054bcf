"""Spelling a recording in few words: affine steps, piecewise-linear ones, `activate`, and products of two values.

Each rule is an identity in real arithmetic. What has no rule stays as it is, for the reader of stages to refuse.
"""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from proofglass.repair.gradients.model.fusing import Fusing, number
from proofglass.repair.gradients.model.smooth import GELU_CUBIC, Smooth, activate
from proofglass.repair.gradients.model.tape import Operation, Recorder, Slot, TapeStep, replay

_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772
_SOFTPLUS_THRESHOLD = 20
"""From here on PyTorch takes softplus for the identity, which moves it by less than the bounds allow for."""


def _of(name: str, x: Tensor, parameter: float = 0.0) -> Tensor:
    return activate(x, Smooth(name, parameter))


def _plain(name: str) -> Operation:
    return lambda x, inplace=False: _of(name, x)


def _softplus(x: Tensor, beta: float = 1, threshold: float = _SOFTPLUS_THRESHOLD) -> Tensor:
    if threshold < _SOFTPLUS_THRESHOLD:
        return torch.nn.functional.softplus(x, beta, threshold)
    return _of("softplus", x * beta) / beta


def _celu(x: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    return _of("elu", x / alpha, 1.0) * alpha if alpha > 0 else torch.nn.functional.celu(x, alpha)


def _power(x: Any, exponent: Any) -> Tensor:
    if (constant := number(exponent)) not in (None, 0):
        return x if constant == 1 else _of("power", x, constant or 0)
    if (base := number(x)) and base > 0:
        return _of("exp", exponent * math.log(base))
    return torch.pow(x, exponent)


def _prelu(x: Tensor, weight: Tensor) -> Tensor:
    slope, positive = weight.reshape(-1, *[1] * (x.ndim - 2)), x.relu()
    return slope * x + (positive - slope * positive)


def _product(first: Tensor, second: Tensor) -> Tensor:
    shape = torch.broadcast_shapes(first.shape, second.shape)
    return first.expand(shape) * second.expand(shape)


def _layer_norm(
    x: Tensor, shape: Sequence[int], weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Tensor:
    axes = list(range(-len(shape), 0))
    centred = x - x.mean(axes, keepdim=True)
    variance = _of("power", centred, 2).mean(axes, keepdim=True)
    scaled = _product(centred, _of("power", variance + eps, -0.5))
    return scaled * (1 if weight is None else weight) + (0 if bias is None else bias)


_RULES: dict[str, Operation] = {
    **{
        name: _plain(name)
        for name in "tanh sigmoid silu mish softsign hardswish erf exp log sin atan asinh".split()  # noqa: SIM905
    },
    "arctan": _plain("atan"),
    "arcsinh": _plain("asinh"),
    "gelu": lambda x, approximate="none": (
        _of("gelu", x) if approximate == "none" else _of("gelu_tanh", x, GELU_CUBIC)
    ),
    "softplus": _softplus,
    "log_sigmoid": lambda x: -_of("softplus", -x),
    "elu": lambda x, alpha=1.0, inplace=False: _of("elu", x, alpha),
    "celu": _celu,
    "selu": lambda x, inplace=False: _of("elu", x, _SELU_ALPHA) * _SELU_SCALE,
    "hardsigmoid": lambda x, inplace=False: (x + 3).clamp(0, 6) / 6,
    "prelu": _prelu,
    "clamp_min": lambda x, min: x.clamp(min=min),
    "clamp_max": lambda x, max: x.clamp(max=max),
    "maximum": lambda x, other: other + (x - other).relu(),
    "minimum": lambda x, other: other - (other - x).relu(),
    "log1p": lambda x: _of("log", x + 1),
    "log2": lambda x: _of("log", x) / math.log(2),
    "log10": lambda x: _of("log", x) / math.log(10),
    "expm1": lambda x: _of("exp", x) - 1,
    "cos": lambda x: _of("sin", x + math.pi / 2),
    "pow": _power,
    "rpow": lambda x, base: _power(base, x),
    "sqrt": lambda x: _of("power", x, 0.5),
    "rsqrt": lambda x: _of("power", x, -0.5),
    "square": lambda x: _of("power", x, 2),
    "reciprocal": lambda x: _of("power", x, -1),
    "rdiv": lambda x, numerator: _of("power", x, -1) * numerator,
    "layer_norm": _layer_norm,
}


def rewritten(steps: Sequence[TapeStep], output: int, sample: Tensor) -> tuple[list[TapeStep], int]:
    """Return the steps of one input in the few words, and the slot of their result."""
    fusing = Fusing({slot: step for step in steps for slot in step.results})
    with Recorder([sample]) as recorder:
        result = recorder.slot(replay([_respelt(step, fusing) for step in steps], output, [sample]))
    assert result is not None
    return recorder.steps_to(result), result


def _respelt(step: TapeStep, fusing: Fusing) -> TapeStep:
    if step.narrows_to:
        return step
    if step.name in ("mul", "div") and len(step.args) == 2 and isinstance(step.args[1], Slot):
        return step if step.kwargs else _multiplied(step, fusing)
    rule = _RULES.get(step.name)
    return replace(step, function=rule) if rule and _takes(rule, step) else step


def _multiplied(step: TapeStep, fusing: Fusing) -> TapeStep:
    first, second = step.args
    if not isinstance(first, Slot):
        return step if step.name == "mul" else replace(step, function=lambda a, b: a * _of("power", b, -1))
    if fused := fusing.fuse(step):
        root, function, inner, outer = fused
        return replace(step, function=lambda x: activate(x * inner, function) * outer, args=(root,))
    if step.name == "div":
        return replace(step, function=lambda a, b: _product(a, _of("power", b, -1)))
    return replace(step, function=(lambda a, _: _of("power", a, 2)) if first == second else _product)


def _takes(rule: Callable[..., object], step: TapeStep) -> bool:
    try:
        inspect.signature(rule).bind(*step.args, **step.kwargs)
    except TypeError:
        return False
    return True
