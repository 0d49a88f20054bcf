"""Which operations are affine or piecewise linear, and what their pieces are."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from proofglass.models.devices import exact
from proofglass.repair.gradients.model.tape import (
    Arguments,
    Keywords,
    Operation,
    Slot,
    TapeStep,
    leaves,
    mapped,
)

EDITABLE = ("linear", "conv1d", "conv2d", "conv3d")
CASTS = ("to", "float", "double", "type_as")
_IN_ALL = ("add", "sub", "rsub", "neg", "cat", "stack")
_IN_FIRST = (
    *EDITABLE,
    *CASTS,
    *("conv_transpose1d", "conv_transpose2d", "avg_pool1d", "avg_pool2d", "avg_pool3d", "mean", "sum"),
    *("adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d", "div", "pad", "getitem"),
    *("reshape", "flatten", "unflatten", "squeeze", "unsqueeze", "permute", "transpose", "t", "T"),
    *("contiguous", "clone", "expand", "split", "chunk", "unbind", "batch_norm", "dropout", "dropout2d"),
)
_IN_ONE = ("mul", "matmul")
AFFINE = (*_IN_ALL, *_IN_FIRST, *_IN_ONE)
PIECEWISE = ("relu", "relu6", "leaky_relu", "prelu", "hardtanh", "clamp", "abs", "max_pool1d", "max_pool2d")
SMOOTH = (
    *("tanh", "sigmoid", "gelu", "silu", "mish", "sin", "cos", "exp", "log", "log1p", "sqrt", "rsqrt", "pow"),
    *("square", "reciprocal", "softmax", "log_softmax", "layer_norm", "group_norm", "rms_norm", "bmm"),
    *("einsum", "embedding", "scaled_dot_product_attention"),
)

Frozen = Callable[[Tensor], tuple[Tensor, Tensor]]
"""An operation held to one of its pieces. It returns the result, and margins that are >= 0 on that piece."""


class Pieces(NamedTuple):
    """A continuous function of one number: where it bends, and its slopes before, between and after."""

    kinks: list[float]
    slopes: list[Any]

    def spans(self) -> list[tuple[Any, float, float]]:
        """Return each piece's slope, start and end."""
        return list(zip(self.slopes, [-math.inf, *self.kinks], [*self.kinks, math.inf], strict=True))


def is_affine(step: TapeStep, varying: Collection[int]) -> bool:
    """Say whether a step is affine in the slots that vary."""
    moves = [isinstance(leaf, Slot) and leaf.number in varying for leaf in leaves((step.args, step.kwargs))]
    if any(map(step.kwargs.get, ("training", "train", "rounding_mode"))) or step.function is torch.batch_norm:
        return False
    if step.name.startswith("dropout") and any(step.args[2:3]):
        return False
    if step.narrows_to is not None and not step.narrows_to.is_floating_point:
        return False
    if step.name in _IN_FIRST:
        return not any(moves[1:]) and (bool(step.args) or next(iter(step.kwargs)) == "input")
    return step.name in _IN_ALL or (step.name in _IN_ONE and sum(moves) == 1)


def pieces(name: str, args: Arguments, kwargs: Keywords) -> Pieces | None:
    """Return the pieces of an elementwise operation, or None for any other."""
    if name in ("relu", "abs"):
        return Pieces([0.0], [0.0 if name == "relu" else -1.0, 1.0])
    if name == "leaky_relu":
        return Pieces([0.0], [options_of(args, kwargs, negative_slope=0.01)[0], 1.0])
    if name == "prelu":
        return Pieces([0.0], [args[1].detach().reshape(-1, *[1] * (args[0].ndim - 2)), 1.0])
    if name == "relu6":
        low, high = 0.0, 6.0
    elif name == "hardtanh":
        low, high = options_of(args, kwargs, min_val=-1.0, max_val=1.0)
    elif name == "clamp":
        low, high = options_of(args, kwargs, min=None, max=None)
    else:
        return None
    kinks = [end for end in (low, high) if end is not None]
    if any(isinstance(end, Tensor) for end in kinks) or kinks != sorted(kinks):
        return None
    return Pieces(kinks, [0.0] * (low is not None) + [1.0] + [0.0] * (high is not None))


def freeze(name: str, function: Operation, args: Arguments, kwargs: Keywords) -> Frozen | None:
    """Hold an operation to the piece that its argument is on. None if it is not piecewise linear."""
    if name not in PIECEWISE:
        return None
    start = args[0].detach()
    if name.startswith("max_pool"):
        return _freeze_pooling(start, int(name[-2]), args, kwargs)
    if (found := pieces(name, args, kwargs)) is None:
        return None
    slope = torch.zeros_like(start) + found.slopes[0]
    for kink, after in zip(found.kinks, found.slopes[1:], strict=True):
        slope = torch.where(start > kink, after, slope)
    sides = [(kink, (start > kink).to(start.dtype) * 2 - 1) for kink in found.kinks]
    offset = function(start.clone(), *args[1:], **kwargs).detach() - slope * start
    return lambda x: (slope * x + offset, torch.stack([(x - kink) * side for kink, side in sides], dim=-1))


def _freeze_pooling(start: Tensor, axes: int, args: Arguments, kwargs: Keywords) -> Frozen | None:
    options = options_of(args, kwargs, kernel_size=1, stride=None, padding=0, dilation=1, ceil_mode=False)
    kernel, stride, padding, dilation, ceil_mode = options
    if ceil_mode or start.ndim != axes + 2:
        return None
    pool = F.max_pool2d if axes == 2 else F.max_pool1d
    winners = pool(start, kernel, stride, padding, dilation, return_indices=True)[1]
    shape = [kernel, dilation, padding, stride or kernel]
    if axes == 1:
        shape = [(fill, next(leaves(size))) for fill, size in zip((1, 1, 0, 1), shape, strict=True)]
    # Unfolding the positions, counted from 1, tells which elements each window holds. Padding gives 0.
    positions = torch.arange(1.0, start[0, 0].numel() + 1).reshape(1, 1, -1, start.shape[-1])
    members = F.unfold(positions, *shape)[0].long().to(start.device) - 1

    def frozen(x: Tensor) -> tuple[Tensor, Tensor]:
        flat = x.flatten(2)
        best = flat.gather(2, winners.flatten(2))
        margins = torch.where(members >= 0, best[:, :, None] - flat[:, :, members], 1.0)
        return best.reshape(winners.shape), margins

    return frozen


def options_of(args: Arguments, kwargs: Keywords, **defaults: Any) -> list[Any]:
    given = {**defaults, **dict(zip(defaults, args[1:], strict=False)), **kwargs}
    return [given[name] for name in defaults]


def in_float64(steps: Sequence[TapeStep]) -> list[TapeStep]:
    """Return the steps with their constants widened and their casts taken out."""

    def widen(tensor: Tensor) -> Tensor:
        return exact(tensor) if tensor.is_floating_point() else tensor.to(exact(tensor).device)

    return [
        replace(step, function=lambda x: x, args=step.args[:1], kwargs={})
        if step.name in CASTS
        else replace(step, args=mapped(step.args, Tensor, widen), kwargs=mapped(step.kwargs, Tensor, widen))
        for step in steps
    ]
