"""The certificate for a box: a tree of halvings. Its leaves cover the box however the tree was found."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from torch.nn import Module

from proofglass.models.patch import changed
from proofglass.repair.gradients.model.constraints import Box, Derivative, Floats
from proofglass.repair.gradients.model.evidence import LastEdit
from proofglass.repair.gradients.model.problem import Problem, boxes_of
from proofglass.repair.gradients.model.stages import read_stages
from proofglass.repair.gradients.solve.enclosure import Enclosure

LEAF = -1
MOST_CELLS = 1_000_000
_AT_ONCE = 2048


def box_system(constraint: Derivative, names: Sequence[str]) -> list[Floats]:
    directions, *ends = constraint.system(names)
    return [directions, *(np.broadcast_to(end, len(directions)) for end in ends)]


def halves(low: Floats, high: Floats, axes: NDArray[np.int64]) -> tuple[Floats, Floats]:
    """Return the next level: the lower halves of all cells that are not leaves, then their upper halves."""
    low, high, axes = low[axes != LEAF], high[axes != LEAF], axes[axes != LEAF]
    cut, middle = np.eye(low.shape[1], dtype=bool)[axes], (low + high) / 2
    return np.vstack([low, np.where(cut, middle, low)]), np.vstack([np.where(cut, middle, high), high])


def settled(
    enclosure: Enclosure, low: Floats, high: Floats, system: Sequence[Floats], output: int
) -> NDArray[np.bool_]:
    parts = (slice(first, first + _AT_ONCE) for first in range(0, len(low), _AT_ONCE))
    return np.concatenate([enclosure.settles(low[part], high[part], system, output) for part in parts])


def settled_leaves(model: Module, problem: Problem, outcome: LastEdit) -> dict[int, NDArray[np.bool_]]:
    """Say for each box whether each of its cells is settled, once the patch is applied to the base."""
    if not (boxes := boxes_of(problem)):
        return {}
    with changed(model, outcome.changes):
        enclosure = Enclosure(read_stages(model, problem))
    return {
        number: settled(
            enclosure,
            *_leaves(each.over, outcome.trees[number]),
            box_system(each, problem.names),
            each.output,
        )
        for number, each in boxes.items()
        if each.over and (outcome.after[number - 1].slack >= 0).all()
    }


def _leaves(box: Box, axes: Sequence[int]) -> tuple[Floats, Floats]:
    low, high = box.low.reshape(1, -1), box.high.reshape(1, -1)
    remaining, lows, highs = np.array(axes, np.int64), [], []
    while len(low):
        level, remaining = remaining[: len(low)], remaining[len(low) :]
        lows.append(low[level == LEAF])
        highs.append(high[level == LEAF])
        low, high = halves(low, high, level)
    return np.vstack(lows), np.vstack(highs)
