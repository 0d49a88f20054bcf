"""What the base and the patched model do under each constraint. The run and the checker both read it off the models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module

from proofglass.models.patch import Change, changed
from proofglass.repair.gradients.model.constraints import Derivative, Floats
from proofglass.repair.gradients.model.elsewhere import Elsewhere, read_elsewhere
from proofglass.repair.gradients.model.held_out import compare_outputs
from proofglass.repair.gradients.model.problem import Problem, boxes_of
from proofglass.repair.gradients.model.readings import Reading, read_derivatives, read_outputs

LINE_POINTS = 300
SETTLED, OPEN = -1, -2
"""The marks of a cell that is not halved: bounds show that the constraint holds throughout it, or do not."""


class Counterexample(NamedTuple):
    point: Floats
    span: tuple[float, float] | None
    """Two values of a monotone input, with the others as at the point, between which the output goes the wrong way."""

    def ends(self, axis: int) -> Floats:
        both = np.tile(self.point, (2, 1))
        both[:, axis] = self.span
        return both


@dataclass(frozen=True, eq=False)
class Outcome:
    """The last edit tried, which is none in a check. Whether it meets the constraints is for the evidence to say."""

    changes: Mapping[str, Change]
    before: Sequence[Reading]
    after: Sequence[Reading]
    trees: Mapping[int, np.ndarray]
    """The partition of each box, by the number of its constraint."""
    counterexamples: Mapping[int, Counterexample] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Line:
    """A derivative along one axis, before and after."""

    axis: int
    points: Tensor
    before: Reading
    after: Reading


class Witness(NamedTuple):
    """What the real model does at a counterexample."""

    reading: Reading
    outputs: list[float]
    """At the two ends of its span, if it has one."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Evidence:
    task: str
    """One of "edit", "train" and "check"."""
    problem: Problem
    outcome: Outcome
    dtype: str
    moved: Tensor
    """How far each weight that changed did."""
    lines: Mapping[int, Line]
    """Through each box's counterexample, or else its middle."""
    witnesses: Mapping[int, Witness]
    held_out: Mapping[str, Floats]
    elsewhere: Elsewhere
    file: str
    """The SHA-256 of the ONNX file that the claims are about, if there is one."""


def gather(task: str, model: Module, problem: Problem, outcome: Outcome, file: str) -> Evidence:
    """`model` is the base."""
    changes, boxes, found = outcome.changes, boxes_of(problem), outcome.counterexamples
    old = {name: model.get_parameter(name).detach() for name in changes}
    with changed(model, changes):
        differences = [model.get_parameter(name).detach() - weight for name, weight in old.items()]
        witnesses = {number: _witness(model, problem, boxes[number], each) for number, each in found.items()}
    held_out, targets = problem.held_out, problem.held_out_targets
    return Evidence(
        task=task,
        problem=problem,
        outcome=outcome,
        dtype=str(next(model.parameters()).dtype).removeprefix("torch."),
        moved=torch.cat([torch.zeros(0), *(d[d != 0].cpu() for d in differences)]).double().abs(),
        lines={
            number: _line(model, changes, problem, each, found.get(number)) for number, each in boxes.items()
        },
        witnesses=witnesses,
        held_out={} if held_out is None else compare_outputs(model, changes, held_out, targets),
        elsewhere=read_elsewhere(model, changes, problem),
        file=file,
    )


def main_axis(constraint: Derivative, names: Sequence[str]) -> int:
    return int(np.abs(constraint.system(names)[0][0]).argmax())


def _witness(model: Module, problem: Problem, constraint: Derivative, found: Counterexample) -> Witness:
    reading = read_derivatives(model, problem.shaped(found.point), constraint, problem.names)
    if found.span is None:
        return Witness(reading, [])
    ends = problem.shaped(found.ends(main_axis(constraint, problem.names)))
    return Witness(reading, read_outputs(model, ends)[:, constraint.output].tolist())


def _line(
    model: Module,
    changes: Mapping[str, Change],
    problem: Problem,
    constraint: Derivative,
    through: Counterexample | None,
) -> Line:
    assert constraint.over
    low, high = constraint.over.low.ravel(), constraint.over.high.ravel()
    axis = main_axis(constraint, problem.names)
    axis = axis if high[axis] > low[axis] else int((high - low).argmax())
    points = np.tile(through.point if through else (low + high) / 2, (LINE_POINTS, 1))
    points[:, axis] = np.linspace(low[axis], high[axis], LINE_POINTS)
    before = read_derivatives(model, problem.shaped(points), constraint, problem.names)
    with changed(model, changes):
        after = read_derivatives(model, problem.shaped(points), constraint, problem.names)
    return Line(axis, torch.tensor(points), before, after)
