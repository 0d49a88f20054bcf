"""What the base and the patched model do under each constraint. The run and the checker both read it off the models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module

from proofglass.models.patch import Change, changed
from proofglass.repair.gradients.model.constraints import Box, Derivative, Floats
from proofglass.repair.gradients.model.held_out import compare_outputs
from proofglass.repair.gradients.model.problem import Problem, boxes_of
from proofglass.repair.gradients.model.readings import Reading, read_derivatives

LINE_POINTS = 300


@dataclass(frozen=True, eq=False)
class LastEdit:
    """The last edit tried. Whether it meets the constraints is for the evidence to say."""

    changes: Mapping[str, Change]
    before: Sequence[Reading]
    after: Sequence[Reading]
    trees: Mapping[int, Sequence[int]]
    """The partition of each box, by the number of its constraint."""


@dataclass(frozen=True, eq=False)
class Line:
    """A derivative along one axis, before and after."""

    axis: int
    points: Tensor
    before: Reading
    after: Reading


@dataclass(frozen=True, eq=False, kw_only=True)
class Evidence:
    problem: Problem
    outcome: LastEdit
    dtype: str
    moved: Tensor
    """How far each weight that changed did."""
    cells: Mapping[int, np.ndarray]
    """For each box whose sample holds, whether each of its cells is settled."""
    lines: Mapping[int, Line]
    """Through the middle of each box."""
    held_out: Mapping[str, Floats]


def gather(model: Module, problem: Problem, outcome: LastEdit, cells: Mapping[int, np.ndarray]) -> Evidence:
    """`model` is the base."""
    changes, boxes = outcome.changes, boxes_of(problem)
    old = {name: model.get_parameter(name).detach() for name in changes}
    with changed(model, changes):
        differences = [model.get_parameter(name).detach() - weight for name, weight in old.items()]
    held_out = problem.held_out
    return Evidence(
        problem=problem,
        outcome=outcome,
        dtype=str(next(model.parameters()).dtype).removeprefix("torch."),
        moved=torch.cat([torch.zeros(0), *(d[d != 0].cpu() for d in differences)]).double().abs(),
        cells=cells,
        lines={number: _line(model, changes, problem, c, c.over) for number, c in boxes.items() if c.over},
        held_out={}
        if held_out is None
        else compare_outputs(model, changes, held_out, problem.held_out_targets),
    )


def main_axis(constraint: Derivative, names: Sequence[str]) -> int:
    return int(np.abs(constraint.system(names)[0][0]).argmax())


def _line(
    model: Module, changes: Mapping[str, Change], problem: Problem, constraint: Derivative, box: Box
) -> Line:
    widths, axis = (box.high - box.low).ravel(), main_axis(constraint, problem.names)
    axis = axis if widths[axis] else int(widths.argmax())
    points = torch.tensor((box.low + box.high).ravel() / 2).repeat(LINE_POINTS, 1)
    points[:, axis] += torch.linspace(-0.5, 0.5, LINE_POINTS) * widths[axis]
    inputs = points.reshape(-1, *problem.inputs.shape[1:])
    before = read_derivatives(model, inputs, constraint, problem.names)
    with changed(model, changes):
        return Line(axis, points, before, read_derivatives(model, inputs, constraint, problem.names))
