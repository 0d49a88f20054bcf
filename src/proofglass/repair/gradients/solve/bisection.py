"""The certificate for a box: a tree of halvings, in which a cell is halved only if the bounds do not settle it."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from proofglass.core.progress import progress
from proofglass.repair.gradients.model.constraints import Box, Derivative, Floats
from proofglass.repair.gradients.model.evidence import OPEN, SETTLED
from proofglass.repair.gradients.solve.counterexamples import broken
from proofglass.repair.gradients.solve.enclosure import Enclosure

MOST_CELLS = 2_000_000
_MOST_NUMBERS = 1 << 25
"""In the corners of all cells, which bounds the memory where there are many inputs."""
_UNITS_AT_ONCE = 1 << 15
_FINEST = 1e-9
_MOST_COUNTEREXAMPLES = 1024

Floors = Sequence[tuple[Floats, float]]
"""A constraint as directions, along each of which the derivative must be at least a floor."""


class Partition(NamedTuple):
    axes: np.ndarray
    """For every cell, level by level, the axis along which it is halved, or else SETTLED or OPEN."""
    counterexamples: Floats


def floors_of(constraint: Derivative, names: Sequence[str]) -> Floors:
    directions, *ends = constraint.system(names)
    low, high = (np.broadcast_to(end, len(directions)) for end in ends)
    both = zip([*directions, *-directions], [*low, *-high], strict=True)
    return [(direction + 0.0, floor) for direction, floor in both if floor > -np.inf]


def bisect(
    enclosure: Enclosure, box: Box, floors: Floors, output: int, *, until: float, label: str
) -> Partition:
    """Halve the largest cells first, until all are settled, one breaks the constraint, or the clock reads `until`.

    The whole box is always tried, whatever the time.
    """
    low, high = box.low.reshape(1, -1), box.high.reshape(1, -1)
    whole, at_once = np.where(high > low, high - low, 1.0), max(16, _UNITS_AT_ONCE // enclosure.units)
    room = min(MOST_CELLS, _MOST_NUMBERS // box.low.size) - 1
    levels: list[np.ndarray] = []
    found, share = low[:0], 0.0
    with progress(f"{label}, in thousandths of its box", 1000) as advance:
        while len(low):
            level = np.full(len(low), OPEN, np.int16)
            for part in (slice(first, first + at_once) for first in range(0, len(low), at_once)):
                if levels and (len(found) or time.monotonic() > until):
                    break
                settled, blame = enclosure.judge(low[part], high[part], floors, output)
                axes = _best_axes(blame, (high[part] - low[part]) / whole)
                level[part] = np.where(settled, SETTLED, axes)
                found = broken(enclosure, (low[part] + high[part])[~settled] / 2, floors, output)
                before, share = share, share + settled.sum() / 2 ** len(levels)
                advance(int(1000 * share) - int(1000 * before))
            halved = np.flatnonzero(level >= 0)
            allowed = 0 if len(found) or time.monotonic() > until else room // 2
            level[halved[allowed:]] = OPEN
            room -= 2 * len(halved[:allowed])
            levels.append(level)
            low, high = _halves(low[level >= 0], high[level >= 0], level[level >= 0])
    return Partition(np.concatenate(levels), found[:_MOST_COUNTEREXAMPLES])


def _best_axes(blame: Floats, widths: Floats) -> np.ndarray:
    """Halving a cell along a kink never takes the blame from that axis, so its width counts too."""
    shares = blame / np.maximum(blame.sum(axis=1, keepdims=True), 1e-300)
    scores = np.where(widths > _FINEST, (shares + 1e-3) * np.sqrt(widths), 0)
    return np.where(scores.any(axis=1), scores.argmax(axis=1), OPEN)


def _halves(low: Floats, high: Floats, axes: np.ndarray) -> tuple[Floats, Floats]:
    """Return the lower halves of all cells, and then their upper halves."""
    cut, middle = np.arange(low.shape[1]) == axes[:, None], (low + high) / 2
    return np.vstack([low, np.where(cut, middle, low)]), np.vstack([np.where(cut, middle, high), high])
