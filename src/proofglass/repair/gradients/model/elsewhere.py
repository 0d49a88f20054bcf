"""How the constraints fare where they were not imposed: on held-out rows, and between the inputs."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module

from proofglass.models.patch import Change, changed
from proofglass.repair.gradients.model import constraints as kinds
from proofglass.repair.gradients.model.constraints import Box, Floats
from proofglass.repair.gradients.model.held_out import unseen_rows
from proofglass.repair.gradients.model.problem import Problem
from proofglass.repair.gradients.model.readings import read_at

PLACES = {
    "held_out": "held-out rows",
    "between": "points between the inputs",
    "swayed": "held-out predictions",
}
_BETWEEN_ROWS, _BETWEEN_PICTURES = 1024, 64


class Slacks(NamedTuple):
    """How far inside its bounds a constraint is at each point. NaN counts as broken."""

    before: Floats
    after: Floats


Elsewhere = dict[tuple[int, str], Slacks]
"""By the number of a constraint and one of `PLACES`. For "swayed", the slack is the lead of the unmarked class."""


def broken(slack: Floats) -> Floats:
    return np.where(slack >= 0, 0.0, 1.0)


def is_inside(box: Box, rows: Tensor) -> Tensor:
    return within_ends(box, rows).all(dim=1)


def within_ends(box: Box, rows: Tensor) -> Tensor:
    """The ends are rounded as the rows were, so that a row of 0.1 is inside a box that ends there."""
    low, high = (torch.tensor(end).flatten().to(rows.dtype) for end in (box.low, box.high))
    return (low <= rows.flatten(1)) & (rows.flatten(1) <= high)


def fresh_rows(problem: Problem) -> Tensor:
    """Return the held-out rows that are not among the inputs, if they have the inputs' shape."""
    if problem.held_out is None or problem.held_out.shape[1:] != problem.inputs.shape[1:]:
        return problem.inputs[:0]
    return problem.held_out[unseen_rows(problem)]


def read_elsewhere(model: Module, changes: Mapping[str, Change], problem: Problem) -> Elsewhere:
    found, held_out = {}, fresh_rows(problem)
    for number, constraint in enumerate(problem.constraints, 1):
        if not _holds_for_any_row(constraint, problem):
            continue
        for place, points in _places(problem, constraint, held_out).items():
            before = after = read_at(model, points, constraint, problem.names, on_kinks=True)
            if changes:
                with changed(model, changes):
                    after = read_at(model, points, constraint, problem.names, before, on_kinks=True)
            found[number, place] = Slacks(before.slack.numpy(), after.slack.numpy())
            if isinstance(constraint, kinds.IgnoresMark) and before.raw.numel():
                found[number, "swayed"] = Slacks(before.raw.numpy(), after.raw.numpy())
    return found


def _holds_for_any_row(constraint: kinds.Constraint, problem: Problem) -> bool:
    """Say whether a constraint has a meaning at other inputs than its own, at a cost that a report may incur."""
    match constraint:
        case kinds.Derivative():
            return all(end.ndim < 2 or len(end) == 1 for end in constraint.system(problem.names)[1:])
        case kinds.CamInside(mask=grid) | kinds.CamMatches(map=grid):
            return (grid.ndim == 2 or len(grid) == 1) and not isinstance(constraint.target, tuple)
        case kinds.IgnoresMark():
            return all(
                each.ndim < problem.inputs.ndim or len(each) == 1
                for each in (constraint.mark, constraint.mask)
            )
    return isinstance(constraint, kinds.KeepOutputs) and constraint.values is None


def _places(problem: Problem, constraint: kinds.Constraint, held_out: Tensor) -> dict[str, Tensor]:
    box, places = kinds.box_of(constraint), {}
    rows = problem.inputs if box else problem.points(constraint)
    if len(held_out) and not (box and is_inside(box, held_out).all()):
        places["held_out"] = held_out
    if (
        isinstance(constraint, kinds.Derivative)
        and (rows != rows[0]).any()
        and not (box and is_inside(box, rows).all())
    ):
        places["between"] = _between(rows.double())
    return places


def _between(rows: Tensor) -> Tensor:
    """Rows of a table span a box. Most of the box of pictures is noise, so those are mixed in pairs."""
    random = np.random.default_rng(1)
    if rows.ndim == 2:
        return torch.tensor(
            random.uniform(rows.amin(dim=0), rows.amax(dim=0), (_BETWEEN_ROWS, rows.shape[1]))
        )
    first = random.integers(len(rows), size=_BETWEEN_PICTURES)
    second = (first + random.integers(1, len(rows), _BETWEEN_PICTURES)) % len(rows)
    shares = torch.tensor(random.random(_BETWEEN_PICTURES)).reshape(-1, *[1] * (rows.ndim - 1))
    return rows[first].lerp(rows[second], shares)
