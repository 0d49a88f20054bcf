"""Replaying the certificate of a box: its halvings cover the box, and bounds settle each cell that it calls settled."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from proofglass.core.progress import track
from proofglass.repair.gradients.checker.bounds import least_derivative, slopes_in
from proofglass.repair.gradients.checker.functions import Interval
from proofglass.repair.gradients.model.constraints import Box, Derivative, Floats
from proofglass.repair.gradients.model.evidence import OPEN, SETTLED
from proofglass.repair.gradients.model.stages import Staged

_AT_ONCE = 256
_MOST_CASES, _MOST_DOUBTS = 4, 8
_MOST_HALVINGS = 12


def settled_cells(box: Box, axes: np.ndarray) -> tuple[Floats, Floats, float]:
    """Return the corners of the cells that are called settled, and their share of the box.

    Level by level, each cell has an axis, or a mark if it is left whole. Lower halves come before upper halves.
    """
    low, high, used = box.low.reshape(1, -1), box.high.reshape(1, -1), 0
    lows, highs, share = list[Floats](), list[Floats](), 0.0
    while len(low):
        level = np.array(axes[used : (used := used + len(low))], int)
        if len(level) < len(low) or level.min() < OPEN or level.max() >= box.low.size:
            raise ValueError("the cells of a box do not cover it")
        share += np.count_nonzero(level == SETTLED) / 2 ** len(lows)
        lows.append(low[level == SETTLED])
        highs.append(high[level == SETTLED])
        low, high = np.tile(low[level >= 0], (2, 1)), np.tile(high[level >= 0], (2, 1))
        cut = level[level >= 0]
        lower, upper = np.arange(2 * len(cut)).reshape(2, -1)
        high[lower, cut] = low[upper, cut] = (low[lower, cut] + high[lower, cut]) / 2
    if used < len(axes):
        raise ValueError("a box has cells that belong to no halving")
    return np.vstack(lows), np.vstack(highs), share


@np.errstate(all="ignore")
def holds_on(
    network: Staged, low: Floats, high: Floats, constraint: Derivative, names: Sequence[str]
) -> bool:
    """Say whether the bounds show that a constraint holds throughout every cell."""
    assert constraint.over
    sides, whole = list(_sides(constraint, names)), (constraint.over.high - constraint.over.low).ravel()

    def holds(low: Floats, high: Floats, halvings: int) -> bool:
        slopes = slopes_in(network, low, high)
        is_open = ~np.all([_stays_above(network, slopes, *side, constraint.output) for side in sides], axis=0)
        if not is_open.any() or not halvings:
            return not is_open.any()
        # These bounds are not the solver's, and may need a cell to be a little smaller.
        low, high = low[is_open], high[is_open]
        cut = np.arange(len(whole)) == np.nan_to_num((high - low) / whole).argmax(axis=1)[:, None]
        middle = (low + high) / 2
        if _breaks(network, middle, sides, constraint.output).any():
            return False
        halves = (low, np.where(cut, middle, high)), (np.where(cut, middle, low), high)
        return all(holds(*half, halvings - 1) for half in halves)

    parts = [slice(start, start + _AT_ONCE) for start in range(0, len(low), _AT_ONCE)]
    return all(holds(low[part], high[part], _MOST_HALVINGS) for part in track(parts, "Checking cells"))


@np.errstate(all="ignore")
def breaks_at(network: Staged, point: Floats, constraint: Derivative, names: Sequence[str]) -> bool:
    """Say whether a point is in the box, and the bounds show that the constraint fails there."""
    assert constraint.over
    is_inside = ((constraint.over.low.ravel() <= point) & (point <= constraint.over.high.ravel())).all()
    return bool(is_inside and _breaks(network, point[None], _sides(constraint, names), constraint.output))


def _breaks(
    network: Staged, points: Floats, sides: Iterable[tuple[Floats, float]], output: int
) -> np.ndarray:
    slopes = slopes_in(network, points, points)
    return np.any(
        [least_derivative(network, slopes, -along, output) > -floor for along, floor in sides], axis=0
    )


def _sides(constraint: Derivative, names: Sequence[str]) -> Iterator[tuple[Floats, float]]:
    directions, *ends = constraint.system(names)
    for sign, end in zip((1, -1), ends, strict=True):
        for direction, bound in zip(directions, np.broadcast_to(end, len(directions)), strict=True):
            if sign * bound > -np.inf:
                yield sign * direction, sign * bound


def _stays_above(
    network: Staged, slopes: Interval, direction: Floats, floor: float, output: int, cases: int = _MOST_CASES
) -> np.ndarray:
    holds = least_derivative(network, slopes, direction, output) >= floor
    # The derivative is linear in any one slope, so it is enough to try that slope at both of its ends.
    doubts = np.count_nonzero(slopes[0] < slopes[1], axis=1)
    hopeful = (
        ~holds & (doubts > 0) & (doubts <= _MOST_DOUBTS) & np.isfinite(slopes[1] - slopes[0]).all(axis=1)
    )
    if cases and hopeful.any():
        least, greatest = (end[hopeful] for end in slopes)
        first = np.arange(least.shape[1]) == (least < greatest).argmax(axis=1)[:, None]
        both = (least, np.where(first, least, greatest)), (np.where(first, greatest, least), greatest)
        holds[hopeful] = np.all(
            [_stays_above(network, each, direction, floor, output, cases - 1) for each in both], 0
        )
    return holds
