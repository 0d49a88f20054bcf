"""The ONNX operators that are understood, in PyTorch. An operator's attributes are its function's keywords.

Some attributes became inputs in later opsets, and can be given either way. Whole numbers, such as shapes, are
tensors on the CPU.
"""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from proofglass.repair.gradients.model.tape import Operation

MOVING = ("Identity", "Transpose", "Reshape", "Squeeze", "Unsqueeze", "Cast")
"""These change no number, so a constant that passes through them is still a constant."""


def _listed(numbers: Tensor | Sequence[int]) -> list[int]:
    return numbers.flatten().tolist() if isinstance(numbers, Tensor) else list(numbers)


def _gemm(
    a: Tensor,
    b: Tensor,
    c: Any = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    product = alpha * ((a.T if transA else a) @ (b.T if transB else b))
    return product if c is None else product + beta * c


def _divide(a: Tensor, b: Tensor) -> Tensor:
    return a / b if a.is_floating_point() else a.div(b, rounding_mode="trunc")


def _power(x: Tensor, exponent: Tensor) -> Tensor:
    return x ** (exponent.item() if exponent.numel() == 1 and exponent.ndim <= x.ndim else exponent)


def _reshape(x: Tensor, shape: Tensor, *, allowzero: int = 0) -> Tensor:
    return x.reshape(
        [size if size or allowzero else x.shape[axis] for axis, size in enumerate(_listed(shape))]
    )


def _unsqueeze(x: Tensor, axes: Any) -> Tensor:
    return reduce(Tensor.unsqueeze, sorted(axis % (x.ndim + len(_listed(axes))) for axis in _listed(axes)), x)


def _squeeze(x: Tensor, axes: Any = None) -> Tensor:
    return x.squeeze() if axes is None else x.squeeze(_listed(axes))


def _gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    if indices.ndim > 1:
        raise ValueError("its indices have several axes")
    return x[(slice(None),) * (axis % x.ndim) + (indices.tolist(),)]


def _slice(x: Tensor, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Tensor:
    index, count = [slice(None)] * x.ndim, len(_listed(starts))
    axes, steps = range(count) if axes is None else axes, [1] * count if steps is None else steps
    for axis, start, end, step in zip(*map(_listed, (axes, starts, ends, steps)), strict=True):
        index[axis] = slice(start, None if end >= 2**31 - 1 else end, step)
    return x[tuple(index)]


def _split(x: Tensor, split: Any = None, *, axis: int = 0, num_outputs: int) -> Sequence[Tensor]:
    return x.split(math.ceil(x.shape[axis] / num_outputs) if split is None else _listed(split), axis)


def _reducing(function: Operation) -> Operation:
    def reduced(x: Tensor, axes: Any = (), *, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Tensor:
        if not (listed := _listed(() if axes is None else axes)) and noop_with_empty_axes:
            return x
        return function(x, listed or list(range(x.ndim)), keepdim=bool(keepdims))

    return reduced


def _clip(x: Tensor, min: Any = None, max: Any = None) -> Tensor:
    return x.clamp(*(None if end is None else float(end) for end in (min, max)))


def _batch_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
) -> Tensor:
    if training_mode:
        raise ValueError("it is in training mode")
    return F.batch_norm(x, mean, variance, scale, bias, eps=epsilon)


def _layer_norm(
    x: Tensor, scale: Tensor, bias: Any = None, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    return F.layer_norm(x, x.shape[axis:], scale, bias, epsilon)


def _dropout(x: Tensor, ratio: Any = None, training_mode: Any = False, *, seed: int = 0) -> Tensor:
    if training_mode:
        raise ValueError("it is in training mode")
    return x


def _prelu(x: Tensor, slope: Tensor) -> Tensor:
    if x.ndim != 2 and slope.numel() > 1:
        raise ValueError("it has a slope for each unit, of a value with more than two axes")
    return F.prelu(x, slope.flatten())


def _selu(
    x: Tensor, *, alpha: float = 1.67326319217681884765625, gamma: float = 1.05070102214813232421875
) -> Tensor:
    return gamma * F.elu(x, alpha)


def _plain(function: Operation) -> Operation:
    return lambda x: function(x)


OPERATORS: dict[str, Operation] = {
    "Gemm": _gemm,
    "MatMul": lambda a, b: a @ b,
    "Add": lambda a, b: a + b,
    "Sub": lambda a, b: a - b,
    "Mul": lambda a, b: a * b,
    "Div": _divide,
    "Pow": _power,
    "Sum": lambda *terms: reduce(torch.add, terms),
    "Max": lambda a, b: torch.maximum(a, b),
    "Min": lambda a, b: torch.minimum(a, b),
    "Identity": lambda x: x,
    "Cast": lambda x, *, to, saturate=1: x,  # The reader lets only those casts pass that change nothing.
    "Dropout": _dropout,
    "Shape": lambda x, *, start=0, end=None: torch.tensor(x.shape[start:end]),
    "Reshape": _reshape,
    "Flatten": lambda x, *, axis=1: x.reshape(math.prod(x.shape[:axis]), -1),
    "Squeeze": _squeeze,
    "Unsqueeze": _unsqueeze,
    "Transpose": lambda x, *, perm=None: x.permute(perm or list(reversed(range(x.ndim)))),
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Gather": _gather,
    "Slice": _slice,
    "Split": _split,
    "ReduceMean": _reducing(torch.mean),
    "ReduceSum": _reducing(torch.sum),
    "BatchNormalization": _batch_norm,
    "LayerNormalization": _layer_norm,
    "Clip": _clip,
    # The defaults are the standard's, as float32.
    "LeakyRelu": lambda x, *, alpha=0.009999999776482582: F.leaky_relu(x, alpha),
    "HardSigmoid": lambda x, *, alpha=0.20000000298023224, beta=0.5: (alpha * x + beta).clamp(0, 1),
    "PRelu": _prelu,
    "Elu": lambda x, *, alpha=1.0: F.elu(x, alpha),
    "Celu": lambda x, *, alpha=1.0: F.celu(x, alpha),
    "Selu": _selu,
    "Gelu": lambda x, *, approximate="none": F.gelu(x, approximate=approximate),
    "Swish": lambda x, *, alpha=1.0: F.silu(alpha * x) / alpha,
    "Softplus": _plain(F.softplus),
    **{name: _plain(getattr(F, name.lower())) for name in ("Relu", "Mish", "Softsign", "HardSwish")},
    **{
        name: _plain(getattr(torch, name.lower()))
        for name in "Tanh Sigmoid Erf Exp Log Sqrt Reciprocal Abs Neg Sin Cos Atan Asinh".split()  # noqa: SIM905
    },
    "ai.onnx.ml.Scaler": lambda x, offset, scale: (x - offset) * scale,
    "ai.onnx.ml.ArrayFeatureExtractor": lambda x, indices: x[..., _listed(indices)],
}
