"""Reading a network as matrices and activations, for a proof over a box. What cannot be read exactly is refused."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy.special import expit
from torch import Tensor
from torch.nn import Module

from proofglass.models.devices import exact
from proofglass.repair.gradients.model.calling import batches, outputs
from proofglass.repair.gradients.model.constraints import Floats, box_of
from proofglass.repair.gradients.model.operations import CASTS, Pieces, in_float64, is_affine, pieces
from proofglass.repair.gradients.model.problem import Problem, UnprovableError
from proofglass.repair.gradients.model.tape import Recorder, Slot, TapeStep, leaves, mapped

MOST_UNITS = 2048
_PROBE = 2.0**500
"""So large that a step's bias, which is subtracted from a probe's result, costs the weights no digits."""
_ONE = -1
"""The source of biases: a unit that is always 1."""
_IDENTITY = Pieces([], [1.0])

_Form = dict[int, Tensor]
"""A tensor that is affine in the units. By source: weights and then sizes, each with a row for each unit."""


@dataclass(frozen=True)
class Stage:
    """An activation, whose argument is affine in its sources: 0 is the input, and 1 the first stage."""

    weights: dict[int, Floats]
    bias: Floats
    sizes: dict[int, Floats]
    """What the weights would be if no term had cancelled another. Their rounding is in proportion to this."""
    bias_size: Floats
    activation: Pieces | Literal["tanh", "sigmoid"]
    at_zero: float

    def activate(self, x: Floats) -> Floats:
        if isinstance(self.activation, str):
            return np.tanh(x) if self.activation == "tanh" else expit(x)
        parts = (
            slope * (x.clip(start, end) - np.clip(0, start, end))
            for slope, start, end in self.activation.spans()
            if slope
        )
        return sum(parts, np.full_like(x, self.at_zero))


class Staged(NamedTuple):
    stages: list[Stage]
    """The last one is the outputs."""
    rounding: float
    """More than the share of its size that float64 can lose in a stage: in its weights, and in a sum over them."""


@torch.no_grad()
def read_stages(model: Module, problem: Problem) -> Staged:
    """Return the model as stages, once they are seen to give its outputs in the problem's boxes."""
    sample = next(batches(model, problem.inputs[:1]))[1]
    with Recorder([sample]) as recorder:
        real = outputs(model, sample)
    output = recorder.result(real)
    if output is None:
        raise _refusal("it branches on its input, overwrites a view or computes outside PyTorch")
    steps = recorder.steps_to(output)
    staged = _compose(steps, output, exact(sample).cpu())
    # CUDA may multiply with eleven bits.
    precision = 1e-3 if sample.is_cuda else torch.finfo(sample.dtype).eps
    for constraint in filter(box_of, problem.constraints):
        for _, batch in batches(model, problem.points(constraint)):
            ours, size = _evaluate(staged.stages, exact(batch).flatten(1).cpu().numpy())
            gap = np.abs(ours - exact(outputs(model, batch)).cpu().numpy())
            if (gap > 4 * len(steps) * precision * (size + torch.finfo(sample.dtype).tiny)).any():
                raise _refusal("a recording of it on one input gives other outputs than it does on a batch")
    return staged


def _refusal(problem: str, mend: str = "Constrain it at points") -> UnprovableError:
    return UnprovableError("the model", "", f"{problem}, which a proof over a box cannot follow", mend)


def _evaluate(stages: Sequence[Stage], points: Floats) -> tuple[Floats, Floats]:
    """Return the outputs, and the size of what was summed for them."""
    values, sizes = [points], [np.abs(points)]
    for stage in stages:
        start = np.zeros((len(points), 1))
        argument = sum((values[n] @ weight for n, weight in stage.weights.items()), start + stage.bias)
        size = sum((sizes[n] @ weight for n, weight in stage.sizes.items()), start + stage.bias_size)
        steepest = 1 if isinstance(stage.activation, str) else np.abs(stage.activation.slopes).max()
        values.append(stage.activate(argument))
        sizes.append(steepest * size + np.abs(values[-1]))
    return values[-1], sizes[-1]


def _compose(steps: Sequence[TapeStep], output: int, sample: Tensor) -> Staged:
    """Multiply out the affine steps between activations."""
    varying = {0, *(slot for step in steps for slot in step.results)}
    stages: list[Stage] = []
    units, terms = 0, 64

    def fresh(shape: torch.Size) -> _Form:
        nonlocal units
        if (units := units + shape.numel()) > MOST_UNITS:
            problem = f"it has more than the {MOST_UNITS:,} units that a proof over a box takes"
            raise UnprovableError("the model", "", problem, "Constrain it at points")
        identity = torch.eye(shape.numel(), dtype=torch.float64).reshape(-1, *shape)
        return {len(stages): identity.expand(2, *identity.shape), _ONE: sample.new_zeros(2, 1, *shape)}

    forms = {0: fresh(sample.shape)}
    for recorded, step in zip(steps, in_float64(steps), strict=True):
        if step.name in ("gt", "ge", "lt", "le", "eq", "ne"):
            raise _refusal(f'it compares values in "{step.name}", and so can jump')
        if recorded.narrows_to is not None or (
            step.name not in CASTS
            and any(isinstance(a, torch.dtype) for a in leaves((step.args, step.kwargs)))
        ):
            raise _refusal(f'it casts to another number type in "{step.name}"')
        operands = [forms[slot] for slot in step.reads()]
        if is_affine(recorded, varying):
            forms.update(zip(step.results, _through(step, operands), strict=True))
            terms += 8 + sum(form[_ONE][0].numel() for form in operands)
        else:
            activation = _activation(step)
            at_zero = float(step.function(sample.new_zeros(1), *step.args[1:], **step.kwargs))
            stages.append(_stage(operands[0], activation, at_zero))
            forms[step.results[0]] = fresh(operands[0][_ONE].shape[2:])
    return Staged([*stages, _stage(forms[output], _IDENTITY, 0.0)], (units + terms) * 2.0**-52)


def _activation(step: TapeStep) -> Any:
    if step.args and isinstance(step.args[0], Slot) and len(step.reads()) == 1:
        if step.name in ("tanh", "sigmoid"):
            return step.name
        if step.name != "prelu" and (found := pieces(step.name, step.args, step.kwargs)):
            return found
    mend = "Constrain it at points, or use ReLU, leaky ReLU, clamp, abs, tanh or sigmoid"
    raise UnprovableError("the model", "", f'a proof over a box cannot pass "{step.name}"', mend)


def _stage(form: _Form, activation: Any, at_zero: float) -> Stage:
    flat = {source: block.reshape(*block.shape[:2], -1).numpy() for source, block in form.items()}
    bias, bias_size = flat.pop(_ONE)[:, 0]
    weights, sizes = ({n: block[part] for n, block in flat.items() if block[1].any()} for part in (0, 1))
    return Stage(weights, bias, sizes, bias_size, activation, at_zero)


def _through(step: TapeStep, operands: Sequence[_Form]) -> list[_Form]:
    """Return the form of each result of an affine step."""
    signed = mapped((step.args, step.kwargs), Tensor, Tensor.cpu)
    # With constants of one sign, no two terms of one operand cancel.
    unsigned = mapped(signed, Tensor, lambda tensor: tensor.abs() if tensor.is_floating_point() else tensor)
    if step.function is F.batch_norm:
        unsigned[0][1].neg_()  # The running mean is subtracted.
    zeros = [torch.zeros_like(form[_ONE][0, 0]) for form in operands]

    def call(arguments: Any, values: Sequence[Tensor]) -> list[Tensor]:
        queue = iter(values)
        args, kwargs = mapped(arguments, Slot, lambda _: next(queue))
        return list(leaves(step.function(*args, **kwargs)))

    def linear(arguments: Any, place: int, rows: Tensor) -> list[Tensor]:
        probed = (call(arguments, [*zeros[:place], row, *zeros[place + 1 :]]) for row in rows * _PROBE)
        offsets = call(arguments, zeros)
        moves = [torch.stack(each) - offset for offset, *each in zip(offsets, *probed, strict=True)]
        # What is not of the probe's order is the bias, rounded one way here and another way there.
        return [torch.where(move.abs() <= 1, 0, move) / _PROBE for move in moves]

    offsets = zip(call(signed, zeros), call(unsigned, zeros), strict=True)
    results = [{_ONE: torch.stack([offset, size.abs()])[:, None]} for offset, size in offsets]
    for place, form in enumerate(operands):
        for source, (weights, sizes) in form.items():
            parts = linear(signed, place, weights), linear(unsigned, place, sizes)
            for result, weight, size in zip(results, *parts, strict=True):
                result[source] = result.get(source, 0) + torch.stack([weight, size.abs()])
    return results
