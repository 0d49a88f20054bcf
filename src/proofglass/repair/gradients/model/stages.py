"""Reading a network as matrices and activations, for a proof over a box. What cannot be read exactly is refused."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Module

from proofglass.models.devices import exact
from proofglass.repair.gradients.model.calling import batches, outputs
from proofglass.repair.gradients.model.constraints import Floats, box_of
from proofglass.repair.gradients.model.operations import CASTS, Pieces, in_float64, is_affine, pieces
from proofglass.repair.gradients.model.problem import Problem, UnprovableError
from proofglass.repair.gradients.model.rewriting import rewritten
from proofglass.repair.gradients.model.smooth import Smooth
from proofglass.repair.gradients.model.tape import Recorder, Slot, TapeStep, leaves, mapped

MOST_UNITS = 2048
_PROBE = 2.0**500
"""So large that a step's bias, which is subtracted from a probe's result, costs the weights no digits."""
_SMALLEST = 2.0**-240
"""The product of two numbers above this is still seen by a probe. Float32 has none below it."""
_ONE = -1
"""The source of biases: a unit that is always 1."""

_Form = dict[int, Tensor]
"""A tensor that is affine in the units. By source: weights and then sizes, each with a row for each unit."""


@dataclass(frozen=True)
class Affine:
    """A sum over sources: 0 is the input, and 1 the first stage."""

    weights: dict[int, Floats]
    bias: Floats
    sizes: dict[int, Floats]
    """What the weights would be if no term had cancelled another. Their rounding is in proportion to this."""
    bias_size: Floats


@dataclass(frozen=True)
class Bent:
    """A piecewise-linear function."""

    pieces: Pieces
    at_zero: float

    def __call__(self, x: Any) -> Any:
        """Take an array or a tensor."""
        spans = (span for span in self.pieces.spans() if span[0])
        parts = (slope * (x.clip(start, end) - min(max(0, start), end)) for slope, start, end in spans)
        return sum(parts, self.at_zero + 0 * x)


@dataclass(frozen=True)
class Stage:
    """An activation of one argument, or the product of two, unit by unit."""

    arguments: tuple[Affine, ...]
    activation: Bent | Smooth | Literal["product"]


class Staged(NamedTuple):
    stages: list[Stage]
    """The last one is the outputs."""
    rounding: float
    """More than the share of its size that float64 can lose in a stage: in its weights, and in a sum over them."""


@torch.no_grad()
def read_stages(model: Module, problem: Problem) -> Staged:
    """Return the model as stages, once they are seen to give its outputs in the problem's boxes."""
    staged = stages_of(model, problem.inputs)
    weight = next(model.parameters())
    number_type = torch.finfo(weight.dtype)
    # CUDA may multiply with eleven bits.
    precision = 16 * len(staged.stages) * (1e-3 if weight.is_cuda else number_type.eps)
    for constraint in filter(box_of, problem.constraints):
        for _, batch in batches(model, problem.points(constraint)):
            ours, size = _evaluate(staged.stages, exact(batch).flatten(1).cpu())
            if (
                (ours - exact(outputs(model, batch)).cpu()).abs() > precision * (size + number_type.tiny)
            ).any():
                raise _refusal("a recording of it on one input gives other outputs than it does on a batch")
    return staged


@torch.no_grad()
def stages_of(
    model: Module, inputs: Tensor, alter: Callable[[TapeStep], TapeStep] = lambda step: step
) -> Staged:
    """Return the stages of one call, with each of its steps passed through `alter`."""
    sample = next(batches(model, inputs[:1]))[1]
    start = sample.clone()
    with Recorder([sample]) as recorder:
        real = outputs(model, sample)
    if (output := recorder.result(real)) is None:
        raise _refusal("it branches on its input, overwrites a view or computes outside PyTorch")
    steps = [alter(step) for step in recorder.steps_to(output)]
    return _compose(*rewritten(steps, output, start), exact(start).cpu())


def _refusal(problem: str, mend: str = "Constrain it at points") -> UnprovableError:
    return UnprovableError("the model", "", f"{problem}, which a proof over a box cannot follow", mend)


def _evaluate(stages: Sequence[Stage], points: Tensor) -> tuple[Tensor, Tensor]:
    """Return the outputs, and the size of what was summed for them."""
    values, sizes = [points], [points.abs()]

    def summed(sources: Sequence[Tensor], weights: dict[int, Floats], bias: Floats) -> Tensor:
        start = torch.tensor(bias).repeat(len(points), 1)
        return sum((sources[n] @ torch.tensor(weight) for n, weight in weights.items()), start)

    for stage in stages:
        given = [summed(values, each.weights, each.bias) for each in stage.arguments]
        size = [summed(sizes, each.sizes, each.bias_size) for each in stage.arguments]
        if isinstance(stage.activation, Bent):
            value, moved = stage.activation(given[0]), max(map(abs, stage.activation.pieces.slopes)) * size[0]
        elif isinstance(stage.activation, Smooth):
            value, pull = torch.func.vjp(stage.activation, given[0])[:2]
            # Some are computed as a difference of terms that are as large as the argument, or as 1.
            moved = (1 + pull(torch.ones_like(value))[0].abs()) * size[0] + 1
        else:
            value, moved = given[0] * given[1], size[0] * size[1]
        values.append(value)
        sizes.append(moved + value.abs())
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
            _require_large_enough(step, operands)
            forms.update(zip(step.results, _through(step, operands), strict=True))
            terms += 8 + sum(form[_ONE][0].numel() for form in operands)
        else:
            stages.append(Stage(tuple(map(_affine, operands)), _activation(step)))
            zero = operands[0][_ONE][0, 0]
            forms[step.results[0]] = fresh((step.args[1](zero) if step.name == "activate" else zero).shape)
    last = Stage((_affine(forms[output]),), Bent(Pieces([], [1.0]), 0.0))
    return Staged([*stages, last], (units + terms) * 2.0**-52)


def _activation(step: TapeStep) -> Any:
    if step.name == "activate":
        return step.args[1]
    if step.name == "mul" and len(step.args) == len(step.reads()) == 2:
        return "product"
    is_of_one_value = step.args and isinstance(step.args[0], Slot) and len(step.reads()) == 1
    if is_of_one_value and step.name != "prelu" and (found := pieces(step.name, step.args, step.kwargs)):
        zero = torch.zeros(1, dtype=torch.float64)
        return Bent(found, float(step.function(zero, *step.args[1:], **step.kwargs)))
    mend = "Constrain it at points, or use one of the functions that the manual lists"
    raise UnprovableError("the model", "", f'a proof over a box cannot pass "{step.name}"', mend)


def _affine(form: _Form) -> Affine:
    flat = {source: block.reshape(*block.shape[:2], -1).numpy() for source, block in form.items()}
    bias, bias_size = flat.pop(_ONE)[:, 0]
    weights, sizes = ({n: block[part] for n, block in flat.items() if block[1].any()} for part in (0, 1))
    return Affine(weights, bias, sizes, bias_size)


def _require_large_enough(step: TapeStep, operands: Sequence[_Form]) -> None:
    """A weight that a probe lost would be taken for zero, whatever its sign."""
    constants = [a for a in leaves((step.args, step.kwargs)) if isinstance(a, Tensor | float)]
    for numbers in (*constants, *(block[1] for form in operands for block in form.values())):
        size = torch.as_tensor(numbers, dtype=torch.float64).abs()
        if ((size > 0) & (size < _SMALLEST) | (size > 1 / _SMALLEST) & size.isfinite()).any():
            raise _refusal(f'"{step.name}" meets a number below {_SMALLEST:.0e} or above {1 / _SMALLEST:.0e}')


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
