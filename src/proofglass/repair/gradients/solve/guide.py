"""Training towards a network that can be proved: plain bounds over each whole box, as a function of the weights.

These bounds only steer. The proof is made afterwards, by `enclosure`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module, Parameter

from proofglass.repair.gradients.model.problem import Problem, boxes_of
from proofglass.repair.gradients.model.smooth import Smooth, activate
from proofglass.repair.gradients.model.stages import Bent, Stage, stages_of
from proofglass.repair.gradients.model.tape import Slot, TapeStep
from proofglass.repair.gradients.solve.bisection import floors_of
from proofglass.repair.gradients.solve.curves import curve_of

_STEEPEST = 6e4
"""Stands for the infinite slope of a root at zero. Every number type holds it."""

Range = tuple[Tensor, Tensor]
"""Low and high ends, with a row for each side of a constraint and a column for each unit."""


@dataclass(frozen=True, eq=False)
class Trained:
    """A linear layer whose weights are to be trained. Among stages, it stands where an activation would."""

    weight: Parameter
    bias: Parameter | None

    def __call__(self, x: Tensor) -> Tensor:
        return x.new_zeros(*x.shape[:-1], len(self.weight))


class Sides(NamedTuple):
    """Every finite bound of a box, as a row: along its direction, the derivative is at least its floor."""

    low: np.ndarray
    high: np.ndarray
    direction: np.ndarray
    floor: np.ndarray
    output: np.ndarray


class Bounded(NamedTuple):
    least: Tensor
    """The derivative of each side."""
    arguments: list[Range]
    """The first argument of each stage."""
    slopes: list[list[Range]]
    """By stage and argument. A trained layer has none."""


class Guide:
    """A network as its linear layers, and the fixed stages between them."""

    def __init__(self, model: Module, problem: Problem) -> None:
        weights = {(weight.data_ptr(), weight.shape): weight for weight in model.parameters()}
        self.stages: Sequence[Stage] = stages_of(model, problem.inputs, partial(_cut, weights)).stages
        activations: list[object] = [stage.activation for stage in self.stages]
        self.layers = {number: each for number, each in enumerate(activations) if isinstance(each, Trained)}
        rows = [
            (each.over.low.ravel(), each.over.high.ravel(), *side, each.output)
            for each in boxes_of(problem).values()
            for side in floors_of(each, problem.names)
            if each.over
        ]
        self.sides = Sides(*map(np.array, zip(*rows, strict=True)))
        self._like = next(model.parameters())
        self._links = [
            [
                (self.tensor(each.bias), {n: self.tensor(w) for n, w in each.weights.items()})
                for each in stage.arguments
            ]
            for stage in self.stages
        ]

    @property
    def is_usable(self) -> bool:
        """Whether there are layers to train, each of which runs once and at one position."""
        weights = [layer.weight for layer in self.layers.values()]
        widths = [len(self.stages[number].arguments[0].bias) for number in self.layers]
        return 0 < len(set(weights)) == len(weights) and widths == [weight.shape[1] for weight in weights]

    def parameters(self) -> list[Parameter]:
        return [
            part for layer in self.layers.values() for part in (layer.weight, layer.bias) if part is not None
        ]

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array).to(self._like.dtype).to(self._like.device)

    @torch.enable_grad()
    def bounds(self) -> Bounded:
        values = [(self.tensor(self.sides.low), self.tensor(self.sides.high))]
        tangents = [(self.tensor(self.sides.direction), self.tensor(self.sides.direction))]
        arguments, slopes = [], []
        for number, (stage, links) in enumerate(zip(self.stages, self._links, strict=True)):
            given = [_sum(values, weights, bias) for bias, weights in links]
            moves = [_sum(tangents, weights, 0 * bias) for bias, weights in links]
            if layer := self.layers.get(number):
                weights, none = {0: layer.weight.T}, layer.weight.new_zeros(len(layer.weight))
                value, tangent = (
                    _sum(given, weights, none if layer.bias is None else layer.bias),
                    _sum(moves, weights, none),
                )
                its_slopes: list[Range] = []
            else:
                value, its_slopes = _activate(stage, given)
                lows, highs = zip(*map(_times, its_slopes, moves), strict=True)
                tangent = sum(lows[1:], lows[0]), sum(highs[1:], highs[0])
            values.append(value)
            tangents.append(tangent)
            arguments.append(given[0])
            slopes.append(its_slopes)
        return Bounded(
            tangents[-1][0][range(len(self.sides.output)), self.sides.output.tolist()], arguments, slopes
        )


def _cut(weights: Mapping[tuple[int, torch.Size], Parameter], step: TapeStep) -> TapeStep:
    """Put `Trained` in the place of a linear layer's step. A recording shares a weight's memory."""
    if step.name != "linear" or step.kwargs or not isinstance(step.args[0], Slot) or len(step.reads()) > 1:
        return step
    keys = [(each.data_ptr(), each.shape) for each in step.args[1:] if each is not None]
    if not all(key in weights for key in keys) or not weights[keys[0]].requires_grad:
        return step
    layer = Trained(weights[keys[0]], weights[keys[1]] if keys[1:] else None)
    return replace(step, name="activate", function=activate, args=(step.args[0], layer))


def _sum(sources: Sequence[Range], weights: dict[int, Tensor], bias: Tensor) -> Range:
    least = most = bias.expand(len(sources[0][0]), -1)
    for source, weight in weights.items():
        (low, high), up, down = sources[source], weight.clamp(min=0), (-weight).relu()
        least, most = least + low @ up - high @ down, most + high @ up - low @ down
    return least, most


def _hull(found: Tensor) -> Range:
    return found.amin(dim=0), found.amax(dim=0)


def _times(first: Range, second: Range) -> Range:
    return _hull(torch.stack([a * b for a in first for b in second]))


def _activate(stage: Stage, given: Sequence[Range]) -> tuple[Range, list[Range]]:
    if isinstance(stage.activation, str):
        return _times(*given), [given[1], given[0]]
    low, high = given[0]
    turns = [*curve_of(stage.activation).turns, *filter(None, [last_turn(stage.activation)])]
    places = torch.stack([low, high, *(low.clamp(min=turn).minimum(high) for turn in turns)])
    if isinstance(stage.activation, Bent):
        return _hull(stage.activation(places)), [_hull(_bent_slopes(stage.activation, places[:2]))]
    is_trained = places.requires_grad
    values = stage.activation(places.requires_grad_())
    (slopes,) = torch.autograd.grad(values.sum(), places, create_graph=is_trained)
    return _hull(values if is_trained else values.detach()), [
        _hull(slopes.nan_to_num(0, _STEEPEST, -_STEEPEST))
    ]


def _bent_slopes(function: Bent, ends: Tensor) -> Tensor:
    """A step has no gradient, so it lends that of a sigmoid. Only so can training move a unit off its kink."""
    kinks, slopes = function.pieces

    def slope(x: Tensor) -> Tensor:
        steps = [
            (x > kink).to(x.dtype) + (soft - soft.detach())
            for kink in kinks
            for soft in [(x - kink).sigmoid()]
        ]
        return sum(map(torch.mul, steps, np.diff(slopes).tolist()), torch.full_like(x, slopes[0]))

    middles = [ends[0].clamp(min=(a + b) / 2).minimum(ends[1]) for a, b in pairwise(kinks)]
    return slope(torch.stack([*ends, *middles]))


def last_turn(function: Bent | Smooth) -> float | None:
    """Return a place beyond which a function goes one way, as GELU rises beyond its dip. None if it always does."""
    grid = np.linspace(-8, 8, 4097)
    with np.errstate(all="ignore"):
        slopes = curve_of(function).slope(grid)
    against = np.flatnonzero(slopes * slopes[-1] < 0)
    return float(grid[against[-1] + 1]) if len(against) else None
