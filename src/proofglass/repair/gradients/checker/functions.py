"""An activation's values and slopes over intervals, from PyTorch's own functions and autograd.

Between two of its corners, a function and its slope each go one way. So their extremes are at the ends of an interval,
or at a corner inside it.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch

from proofglass.repair.gradients.model.constraints import Floats
from proofglass.repair.gradients.model.smooth import Smooth
from proofglass.repair.gradients.model.stages import Bent

GRAIN = 2.0**-310
"""No end of an interval lies between this and zero, so that no product of two underflows."""
_ERROR, _LARGE_ERROR = 4e-12, 4e-9
"""More than the error of the functions. It is large where terms cancel, and where PyTorch cuts softplus off."""
_DIPPING = ("gelu", "gelu_tanh", "silu", "mish")
_CANCELLING = (*_DIPPING, "hardswish", "sin")
_FAR_SLOPES = {
    # Autograd subtracts to get these, and so loses their digits far from zero.
    "tanh": lambda x: np.cosh(x) ** -2,
    "sigmoid": lambda x: np.cosh(x / 2) ** -2 / 4,
    "softsign": lambda x: 1 / np.square(np.abs(x) + 1),
}

Interval = tuple[Floats, Floats]


class Behaviour(NamedTuple):
    values: Interval
    slopes: Interval
    at_ends: Interval
    """The values at the low and the high end."""
    bend: Floats
    """Positive where the function is known to be convex, and negative where concave."""
    noise: float
    share: float
    """With `noise`, the absolute and the relative error of a value."""


def outwards(low: Floats, high: Floats, share: float) -> Interval:
    """Widen an interval by a share of each end, without carrying one across zero."""

    def down(end: Floats) -> Floats:
        end = np.minimum(end, 1 / GRAIN)
        return np.where(end >= 0, end * (end >= GRAIN) * (1 - share), np.minimum(end, -GRAIN) * (1 + share))

    return down(low), -down(-high)


def behaviour(function: Bent | Smooth, low: Floats, high: Floats) -> Behaviour:
    return _of_bent(function, low, high) if isinstance(function, Bent) else _of_smooth(function, low, high)


def _of_bent(function: Bent, low: Floats, high: Floats) -> Behaviour:
    spans, kinks = function.pieces.spans(), function.pieces.kinks
    met = np.array([np.where((high < start) | (low > end), np.nan, slope) for slope, start, end in spans])
    values = np.array([function(x) for x in (low, high, *(np.clip(kink, low, high) for kink in kinks))])
    steps = np.nan_to_num(np.diff(met, axis=0))
    bend = np.where((steps > 0).any(axis=0) & (steps < 0).any(axis=0), 0, steps.sum(axis=0))
    noise = 2.0**-51 * abs(function.at_zero)
    span = outwards(values.min(axis=0) - noise, values.max(axis=0) + noise, 2.0**-51)
    return Behaviour(
        span, (np.fmin.reduce(met), np.fmax.reduce(met)), (values[0], values[1]), bend, noise, _ERROR
    )


def _of_smooth(function: Smooth, low: Floats, high: Floats) -> Behaviour:
    bends, levels = _corners(function)
    if function.name == "sin":
        bends, levels = (
            [at + 2 * math.pi * np.ceil((low - at) / (2 * math.pi)) for at in c] for c in (bends, levels)
        )
    # A kink at the very end counts from both sides.
    inside = [(low - 5e-16 <= at) & (at <= high + 5e-16) for at in bends]
    places = [low, high, *(np.where(meets, at, low) for meets, at in zip(inside, bends, strict=True))]
    values, slopes = _evaluate(function, np.array([*places, *(np.clip(at, low, high) for at in levels)]))
    noise = _LARGE_ERROR * (function.name in _CANCELLING)
    share = _LARGE_ERROR if function.name == "softplus" else _ERROR
    least, most = _hull(np.delete(values, range(2, len(places)), axis=0), noise, share)
    if function.name == "power" and function.parameter < 0:
        most = np.where(low * np.sign(high) > 0, most, np.nan)
    bend = np.where(np.any(inside, axis=0), 0, slopes[1] - slopes[0])
    return Behaviour((least, most), _hull(slopes, noise, share), (values[0], values[1]), bend, noise, share)


def _hull(found: Floats, noise: float, share: float) -> Interval:
    """A zero may be an underflow, whose sign it keeps."""
    least = np.where(np.signbit(found), np.minimum(found, -GRAIN), found).min(axis=0)
    most = np.where(np.signbit(found), found, np.maximum(found, GRAIN)).max(axis=0)
    return outwards(least - noise, most + noise, share)


@torch.enable_grad()
def _evaluate(function: Smooth, places: Floats) -> Interval:
    x = torch.tensor(places + 0.0, requires_grad=True)
    value = function(x)
    if function.name in _FAR_SLOPES:
        return value.detach().numpy(), _FAR_SLOPES[function.name](places)
    return value.detach().numpy(), torch.autograd.grad(value.sum(), x)[0].numpy()


@cache
def _corners(function: Smooth) -> tuple[list[Any], list[Any]]:
    """Return where the slope turns or jumps, and where the function itself turns."""
    name, parameter = function.name, function.parameter
    if name in _DIPPING:
        # Each has one dip, with one least and one greatest slope. A miss by a step costs the square of that.
        grid = np.linspace(-3, 3, 300_001)
        values, slopes = _evaluate(function, grid)
        return [grid[slopes.argmin()], grid[slopes.argmax()]], [grid[values.argmin()]]
    corners: dict[str, tuple[list[float], list[float]]] = {
        "hardswish": ([math.nextafter(at, side) for at in (-3, 3) for side in (-4, 4)], [-1.5]),
        "sin": ([0, math.pi], [math.pi / 2, -math.pi / 2]),
        "elu": ([] if parameter == 1 else [-GRAIN, GRAIN], [0]),
        "power": ([0] if parameter % 2 == 1 else [], [0]),
        **{each: ([], []) for each in ("softplus", "exp", "log")},
        **{each: ([0], []) for each in ("tanh", "sigmoid", "softsign", "erf", "atan", "asinh")},
    }
    return corners[name]
