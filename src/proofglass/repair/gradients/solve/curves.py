"""What each activation does over an interval: its values, its slopes, and a band around a line that holds it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from typing import NamedTuple

import numpy as np
from scipy.special import erf, expit, ndtr

from proofglass.repair.gradients.model.constraints import Floats
from proofglass.repair.gradients.model.smooth import GELU_SCALE, Smooth
from proofglass.repair.gradients.model.stages import Bent
from proofglass.repair.gradients.solve.intervals import TINY, Span

_SLACK, _COARSE = 1e-11, 1e-8
"""Far more than the error of any library's functions. The second also covers PyTorch's cut of softplus at 20."""


@dataclass(frozen=True)
class Curve:
    value: Callable[[Floats], Floats]
    slope: Callable[[Floats], Floats]
    turns: Sequence[float] = ()
    """Where the slope stops rising or falling. Beside a kink, each side has an entry."""
    lowest: float = -math.inf
    highest: float = math.inf
    noise: float = 0.0
    """An absolute error, for formulas in which terms cancel."""
    slack: float = _SLACK
    """A relative error."""
    period: float = 0.0
    has_pole: bool = False


class Band(NamedTuple):
    """Over an interval, the function minus `line` times its argument stays within `rest`."""

    values: Span
    slopes: Span
    line: Floats
    rest: Span


def _bell(x: Floats) -> Floats:
    return expit(x) * expit(-x)


def _mish_slope(x: Floats) -> Floats:
    gate = np.tanh(np.logaddexp(0, x))
    return gate + x * (1 - gate**2) * expit(x)


def _gelu_tanh(cubic: float) -> Curve:
    def inner(x: Floats) -> Floats:
        return 2 * GELU_SCALE * x * (1 + cubic * x * x)

    return Curve(
        lambda x: x * expit(inner(x)),
        lambda x: expit(inner(x)) + x * _bell(inner(x)) * 2 * GELU_SCALE * (1 + 3 * cubic * x * x),
        turns=(-1.418504009, 1.418504009),
        lowest=-0.1701,
        noise=_COARSE,
    )


def _elu(alpha: float) -> Curve:
    return Curve(
        lambda x: np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0))),
        lambda x: np.where(x > 0, 1, alpha * np.exp(np.minimum(x, 0))),
        turns=() if alpha == 1 else (0, TINY),
    )


def _power(exponent: float) -> Curve:
    return Curve(
        lambda x: (x + 0.0) ** exponent,
        lambda x: exponent * (x + 0.0) ** (exponent - 1),
        turns=(0,) if exponent % 2 == 1 else (),
        lowest=-math.inf if exponent % 2 == 1 else 0,
        has_pole=exponent < 0,
    )


_CURVES = {
    "tanh": Curve(np.tanh, lambda x: 4 * _bell(2 * x), (0,)),
    "sigmoid": Curve(expit, _bell, (0,)),
    "softplus": Curve(lambda x: np.logaddexp(0, x), expit, slack=_COARSE),
    "softsign": Curve(lambda x: x / (1 + np.abs(x)), lambda x: (1 + np.abs(x)) ** -2, (0,)),
    "erf": Curve(erf, lambda x: 2 / math.sqrt(math.pi) * np.exp(-x * x), (0,)),
    "atan": Curve(np.arctan, lambda x: 1 / (1 + x * x), (0,)),
    "asinh": Curve(np.arcsinh, lambda x: 1 / np.hypot(1, x), (0,)),
    "exp": Curve(np.exp, np.exp),
    "log": Curve(np.log, np.reciprocal),
    "sin": Curve(np.sin, np.cos, (0, math.pi), -1, 1, noise=_COARSE, period=2 * math.pi),
    "gelu": Curve(
        lambda x: x * ndtr(x),
        lambda x: ndtr(x) + x * np.exp(-x * x / 2) / math.sqrt(2 * math.pi),
        turns=(-math.sqrt(2), math.sqrt(2)),
        lowest=-0.17,
        noise=_COARSE,
    ),
    "silu": Curve(
        lambda x: x * expit(x),
        lambda x: expit(x) + x * _bell(x),
        turns=(-2.399357281, 2.399357281),
        lowest=-0.2785,
        noise=_COARSE,
    ),
    "mish": Curve(
        lambda x: x * np.tanh(np.logaddexp(0, x)),
        _mish_slope,
        turns=(-2.256376396, 1.490571179),
        lowest=-0.3089,
        noise=_COARSE,
    ),
    "hardswish": Curve(
        lambda x: x * (x / 6 + 0.5).clip(0, 1),
        lambda x: np.where(np.abs(x) > 3, x > 0, x / 3 + 0.5),
        turns=(math.nextafter(-3, -4), -3, 3, math.nextafter(3, 4)),
        lowest=-0.375,
        noise=_COARSE,
    ),
}


@cache
def _smooth(function: Smooth) -> Curve:
    with_parameter = {"elu": _elu, "power": _power, "gelu_tanh": _gelu_tanh}
    return _CURVES.get(function.name) or with_parameter[function.name](function.parameter)


def curve_of(activation: Bent | Smooth) -> Curve:
    if isinstance(activation, Smooth):
        return _smooth(activation)
    kinks, slopes = activation.pieces

    def slope(x: Floats) -> Floats:
        return np.take(slopes, sum((x > kink for kink in kinks), np.zeros(x.shape, np.int8)))

    return Curve(activation, slope, kinks)


def band_of(activation: Bent | Smooth, span: Span) -> Band:
    """Where the function is not defined throughout the span, the values are not finite."""
    curve, (low, high) = curve_of(activation), span
    ends, width = (curve.value(low), curve.value(high)), high - low
    first, last = curve.slope(low), curve.slope(high)
    if isinstance(activation, Bent):
        values, slopes, has_one_bend = _bent(activation, span, ends)
        noise = 1e-15 * abs(activation.at_zero)
    else:
        values, slopes, has_one_bend = _curved(curve, span, ends, (first, last))
        noise = curve.noise
    line = np.nan_to_num((ends[1] - ends[0]) / width).clip(*slopes)
    rests = ends[0] - line * low, ends[1] - line * high
    # What is left climbs from one end, and then descends to the other, no faster than the slopes allow.
    bulge = width / (1 / (slopes.high - line + 0.0) + 1 / (line - slopes.low + 0.0))
    error = curve.slack * (values.size + np.abs(line) * span.size + bulge) + noise * (1 + width)
    below = np.minimum(*rests) - np.where(has_one_bend & (first > last), 0, bulge) - error
    above = np.maximum(*rests) + np.where(has_one_bend & (first < last), 0, bulge) + error
    helps = above - below < values.high - values.low
    rest = Span(np.where(helps, below, values.low), np.where(helps, above, values.high))
    return Band(values, slopes, np.where(helps, line, 0), rest)


def _bent(function: Bent, span: Span, ends: Sequence[Floats]) -> tuple[Span, Span, np.ndarray]:
    (low, high), kinks = span, function.pieces.kinks
    least, greatest = np.full_like(low, np.inf), np.full_like(low, -np.inf)
    for slope, start, end in function.pieces.spans():
        meets = (high >= start) & (low <= end)
        least = np.where(meets, np.minimum(least, slope), least)
        greatest = np.where(meets, np.maximum(greatest, slope), greatest)
    found = [*ends, *(function(np.clip(kink, low, high)) for kink in kinks)]
    noise = 1e-15 * abs(function.at_zero)
    values = Span(reduce(np.minimum, found) - noise, reduce(np.maximum, found) + noise).widened(1e-15)
    crossed = sum(((low <= kink) & (kink <= high) for kink in kinks), np.zeros(low.shape, np.int8))
    return values, Span(least, greatest), crossed < 2


def _curved(
    curve: Curve, span: Span, ends: Sequence[Floats], at_ends: Sequence[Floats]
) -> tuple[Span, Span, np.ndarray]:
    (low, high), found, has_one_bend = span, list(at_ends), np.ones(span.low.shape, bool)
    for turn in curve.turns:
        place = turn + np.ceil((low - turn) / curve.period) * curve.period if curve.period else turn
        # The span is a little wider than the truth, so a kink at its very end is met from both sides.
        meets = (low - 1e-15 <= place) & (place <= high + 1e-15)
        found.append(np.where(meets, curve.slope(np.array(turn, float)), found[0]))
        has_one_bend &= ~meets
    slopes, at_both = _around(found, curve), _around(ends, curve)
    dip = (high - low) * np.minimum(-slopes.low, slopes.high).clip(min=0) * (1 + curve.slack)
    least = np.where(dip > 0, np.maximum(at_both.low - dip, curve.lowest), at_both.low)
    is_convex = has_one_bend & (at_ends[0] < at_ends[1])
    most = np.where((dip > 0) & ~is_convex, np.minimum(at_both.high + dip, curve.highest), at_both.high)
    if curve.has_pole:
        most = np.where((low <= 0) & (high >= 0), np.inf, most)
    return Span(least, most).widened(curve.slack), slopes, has_one_bend


def _around(found: Sequence[Floats], curve: Curve) -> Span:
    """A result that underflowed keeps its sign, and stands for anything between zero and `TINY`."""
    both = [*found, *(each + np.copysign(TINY, each) for each in found)]
    least, most = reduce(np.minimum, both), reduce(np.maximum, both)
    return Span(least - curve.noise, most + curve.noise).widened(curve.slack)
