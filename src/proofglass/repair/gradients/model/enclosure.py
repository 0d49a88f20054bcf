"""Bounds on a network's derivative over cells of its input space, by interval arithmetic.

Every sum is widened by more than float64 can lose in it, so the bounds hold in real arithmetic.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import expit
from torch import Tensor
from torch.nn import Module

from proofglass.core.errors import InputError
from proofglass.repair.gradients.model.calling import batches, exact, outputs
from proofglass.repair.gradients.model.constraints import Floats
from proofglass.repair.gradients.model.operations import Pieces, in_float64, is_affine, pieces
from proofglass.repair.gradients.model.tape import Arguments, Keywords, Recorder, Step, replay

MOST_UNITS = 2048
_ROUNDING = 1e-12
_PROBE = 2.0**500
"""So large that the bias, which is subtracted from a probe's result, costs the weights no digits."""
_SPLIT_UNITS = 3

Slopes = Callable[[Floats, Floats], tuple[Floats, Floats]]


@dataclass(frozen=True)
class _Stage:
    """An activation, whose argument is affine in the input and the earlier activations."""

    weights: dict[int, Floats]
    bias: Floats
    function: Callable[[Floats], Floats]
    slopes: Slopes


class Enclosure:
    """A network as a list of stages. The last one is its outputs."""

    def __init__(self, model: Module, example: Tensor) -> None:
        sample = next(batches(model, example[:1]))[1]
        sizes = [sample.numel(), *(len(stage.bias) for stage in _stages(model, sample, [])[:-1])]
        if sum(sizes) > MOST_UNITS:
            problem = f"it has {sum(sizes):,} units, and a proof over a box takes {MOST_UNITS:,} at most"
            raise InputError("the model", "", problem, "Constrain it at points")
        self._stages = _stages(model, sample, sizes)

    def bounds(self, low: Floats, high: Floats, directions: Floats, output: int) -> tuple[Floats, Floats]:
        """Return the least and greatest derivative, by cell and direction, on either side of any kink."""
        slopes = self._slopes((low + high) / 2, (high - low) / 2)
        return self._derivatives(slopes, directions, output)

    def settles(self, low: Floats, high: Floats, system: Sequence[Floats], output: int) -> NDArray[np.bool_]:
        """Say for each cell whether the bounds of the system hold throughout it."""
        directions, floor, ceiling = system

        def inside(slopes: list[tuple[Floats, Floats]]) -> NDArray[np.bool_]:
            least, greatest = self._derivatives(slopes, directions, output)
            return np.asarray(((least >= floor) & (greatest <= ceiling)).all(axis=1))

        slopes = self._slopes((low + high) / 2, (high - low) / 2)
        settled = inside(slopes)
        # No bisection separates kinks that cross, so a few units are tried at each of their extreme slopes.
        # The derivative is linear in each slope, which makes those the only cases.
        least, greatest = (np.hstack([stage[end] for stage in slopes]) for end in (0, 1))
        rank = np.cumsum(least < greatest, axis=1)
        hopeful = np.flatnonzero(~settled & (rank[:, -1] <= 2 * _SPLIT_UNITS))
        edges = np.cumsum([stage[0].shape[1] for stage in slopes])[:-1]
        for case in itertools.product([False, True], repeat=_SPLIT_UNITS):
            order, ends = rank[hopeful], (least[hopeful], greatest[hopeful])
            chosen = np.where(np.array(case)[order.clip(1, _SPLIT_UNITS) - 1], *ends)
            fixed = (np.hsplit(np.where(order <= _SPLIT_UNITS, chosen, end), edges) for end in ends)
            hopeful = hopeful[inside(list(zip(*fixed, strict=True)))]
        settled[hopeful] = True
        return settled

    def _slopes(self, centre: Floats, radius: Floats) -> list[tuple[Floats, Floats]]:
        """Each unit is a centre + linear terms in the input + an error, which keeps cancellation."""
        linear = (radius[:, :, None] * np.eye(centre.shape[1]))[:, radius.any(axis=0)]
        values, found = [(centre, linear, _ROUNDING * (np.abs(centre) + radius))], []
        for stage in self._stages:
            middle = np.zeros((len(centre), 1)) + stage.bias
            terms, error = np.zeros((*linear.shape[:2], len(stage.bias))), _ROUNDING * np.abs(middle)
            for source, weight in stage.weights.items():
                its_middle, its_terms, its_error = values[source]
                middle, terms = middle + its_middle @ weight, terms + its_terms @ weight
                size = np.abs(its_middle) + np.abs(its_terms).sum(axis=1) + its_error
                error = error + (its_error + _ROUNDING * size) @ np.abs(weight)
            reach = np.abs(terms).sum(axis=1) + error
            least, greatest = stage.slopes(middle - reach, middle + reach)
            slope, doubt = (least + greatest) / 2, (greatest - least) / 2
            values.append(
                (stage.function(middle), terms * slope[:, None], np.abs(slope) * error + doubt * reach)
            )
            found.append((least, greatest))
        return found

    def _derivatives(
        self, slopes: list[tuple[Floats, Floats]], directions: Floats, output: int
    ) -> tuple[Floats, Floats]:
        """The derivative with middle slopes, plus each unit's doubt times its effect on the output."""
        count = len(slopes[0][0])
        middle = np.repeat(directions[:, None], count, axis=1)
        tangents, doubts = [(middle, np.zeros_like(middle), np.abs(middle))], []
        for stage, (least, greatest) in zip(self._stages, slopes, strict=True):
            middle, spread, size = np.zeros((3, len(directions), count, len(stage.bias)))
            for source, weight in stage.weights.items():
                middle += tangents[source][0] @ weight
                spread += tangents[source][1] @ np.abs(weight)
                size += tangents[source][2] @ np.abs(weight)
            slope, doubt = (least + greatest) / 2, (greatest - least) / 2
            doubts.append(doubt * (np.abs(middle) + spread))
            tangents.append(
                (slope * middle, np.abs(slope) * spread + doubts[-1], (np.abs(slope) + doubt) * size)
            )
        effects = [np.zeros(part[0].shape[1:]) for part in tangents]
        effects[-1][:, output] = 1
        reach = _ROUNDING * len(self._stages) * tangents[-1][2][:, :, output]
        for number in reversed(range(len(self._stages))):
            reach += (np.abs(effects[number + 1]) * doubts[number]).sum(axis=2)
            for source, weight in self._stages[number].weights.items():
                effects[source] += (effects[number + 1] * sum(slopes[number]) / 2) @ weight.T
        middle = tangents[-1][0][:, :, output]
        return (middle - reach).T, (middle + reach).T


@torch.no_grad()
def _stages(model: Module, sample: Tensor, sizes: list[int]) -> list[_Stage]:
    """Read off the affine maps between activations, by replaying with probes in place of their results.

    With no `sizes`, only the biases are found, which tells the sizes.
    """
    probes = exact(_PROBE * torch.eye(sum(sizes) + 1, dtype=torch.float64)[:, 1:].to(exact(sample))).split(
        sizes, 1
    )
    batch = sample.expand(sum(sizes) + 1, *sample.shape[1:]).clone()
    with Recorder([batch]) as recorder:
        real = outputs(model, batch)
    output = recorder.slot(real) or 0
    recorded, stages = recorder.steps_to(output), list[_Stage]()
    if recorder.escaped or not torch.equal(replay(recorded, output, [sample.expand_as(batch).clone()]), real):
        problem = "it branches on its input, or overwrites a view, which a proof over a box cannot follow"
        raise InputError("the model", "", problem, "Constrain it at points")
    varying = {0, *(slot for step in recorded for slot in step.results)}
    affine = {step.results for step in recorded if is_affine(step, varying)}

    def add_stage(argument: Tensor, function: Callable[[Floats], Floats], slopes: Slopes) -> None:
        flat = argument.reshape(len(batch), -1).cpu().numpy()
        # What is not of the probe's order is the bias, rounded one way in one row and another in the next.
        moved = np.where(np.abs(flat[1:] - flat[0]) > 1, flat[1:] - flat[0], 0)
        blocks = np.split(moved / _PROBE, np.cumsum(sizes)[:-1].astype(int))
        stages.append(_Stage({n: w for n, w in enumerate(blocks) if w.any()}, flat[0], function, slopes))

    def probe(step: Step, args: Arguments, kwargs: Keywords) -> object:
        if step.results in affine:
            return step.function(*args, **kwargs)
        found = pieces(step.name, args, kwargs)
        if step.name in _SMOOTH and len(args) == 1:
            add_stage(args[0], *_SMOOTH[step.name])
        elif found and step.name != "prelu":
            add_stage(
                args[0],
                lambda x: step.function(torch.tensor(x), *args[1:], **kwargs).numpy(),
                lambda low, high: _piece_slopes(found, low, high),
            )
        else:
            mend = "Constrain it at points, or use ReLU, leaky ReLU, clamp, abs, tanh or sigmoid"
            raise InputError("the model", "", f'a proof over a box cannot pass "{step.name}"', mend)
        return probes[len(stages)].reshape(args[0].shape) if sizes else args[0]

    start = probes[0].reshape(batch.shape) if sizes else exact(batch)
    result = replay(in_float64(recorded), output, [start], probe)
    add_stage(result, lambda x: x, lambda low, high: (np.ones_like(low), np.ones_like(low)))
    return stages


def _piece_slopes(found: Pieces, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    least, greatest = np.full_like(low, np.inf), np.full_like(low, -np.inf)
    for slope, start, end in zip(found.slopes, [-np.inf, *found.kinks], [*found.kinks, np.inf], strict=True):
        meets = (high >= start) & (low <= end)
        least = np.where(meets, np.minimum(least, slope), least)
        greatest = np.where(meets, np.maximum(greatest, slope), greatest)
    return least, greatest


def _bell(height: float, rate: float) -> Slopes:
    """The slopes of tanh and sigmoid are greatest nearest to zero, and least furthest from it."""

    def slopes(low: Floats, high: Floats) -> tuple[Floats, Floats]:
        far, near = np.maximum(-low, high), np.clip(0, low, high)
        least, greatest = (height * expit(rate * x) * expit(-rate * x) for x in (far, near))
        return least * (1 - _ROUNDING), greatest * (1 + _ROUNDING)

    return slopes


_SMOOTH: dict[str, tuple[Any, Slopes]] = {"tanh": (np.tanh, _bell(4, 2)), "sigmoid": (expit, _bell(1, 1))}
