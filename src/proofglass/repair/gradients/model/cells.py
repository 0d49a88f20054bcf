"""The certificate for a box: a tree of halvings. Its leaves cover the box however the tree was found."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from proofglass.repair.gradients.model.constraints import Box, Derivative, Floats
from proofglass.repair.gradients.model.enclosure import Enclosure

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


def leaves_of(box: Box, axes: Sequence[int]) -> tuple[Floats, Floats]:
    """Return the corners of a tree's leaves."""
    low, high = box.low.reshape(1, -1), box.high.reshape(1, -1)
    remaining, lows, highs = np.array(axes, np.int64), [], []
    while len(low):
        level, remaining = remaining[: len(low)], remaining[len(low) :]
        if len(level) < len(low):
            raise ValueError("the cells of a box do not cover it")
        lows.append(low[level == LEAF])
        highs.append(high[level == LEAF])
        low, high = halves(low, high, level)
    if len(remaining):
        raise ValueError("a box has cells that belong to no halving")
    return np.vstack(lows), np.vstack(highs)
