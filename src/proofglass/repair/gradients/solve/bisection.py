"""Searching for a partition of a box on whose every cell a constraint is settled, or for counterexamples."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from proofglass.repair.gradients.model.constraints import Box, Floats
from proofglass.repair.gradients.solve.cells import LEAF, MOST_CELLS, halves, settled
from proofglass.repair.gradients.solve.enclosure import Enclosure

_FINEST = 1e-9
_MOST_COUNTEREXAMPLES = 1024


class Partition(NamedTuple):
    axes: list[int]
    """For every cell, level by level, the axis along which it is halved, or LEAF."""
    counterexamples: Floats


def bisect(enclosure: Enclosure, box: Box, system: Sequence[Floats], output: int) -> Partition:
    """Halve the cells that are neither settled nor seen to break the bounds, while the budget lasts."""
    directions, floor, ceiling = system
    low, high = box.low.reshape(1, -1), box.high.reshape(1, -1)
    whole = np.where(high > low, high - low, 1.0)
    axes: list[int] = []
    counterexamples = low[:0]
    while len(low):
        open_cells = np.flatnonzero(~settled(enclosure, low, high, system, output))
        centres = (low[open_cells] + high[open_cells]) / 2
        least, greatest = enclosure.bounds(centres, centres, directions, output)
        breaks = ((greatest < floor) | (least > ceiling)).any(axis=1)
        counterexamples = np.concatenate([counterexamples, centres[breaks]])
        widths, level = (high - low) / whole, np.full(len(low), LEAF)
        halved = open_cells[~breaks & (widths[open_cells].max(axis=1) > _FINEST)]
        # A partition with a counterexample proves nothing, so it is only followed while that is cheap.
        budget = MOST_CELLS // 50 if len(counterexamples) else MOST_CELLS
        if len(axes) + len(low) + 2 * len(halved) <= budget:
            level[halved] = widths[halved].argmax(axis=1)
        axes += level.tolist()
        low, high = halves(low, high, level)
    return Partition(axes, counterexamples[:_MOST_COUNTEREXAMPLES])
