"""Plain bounds on a derivative over the cells of a box, with none of the solver's code.

A ball is a middle and a radius. The derivative depends on the input only through the slope of each unit, so first
each slope is bounded over a cell, and then the derivative over those slopes.
"""

from collections.abc import Sequence

import numpy as np

from proofglass.repair.gradients.model.constraints import Box, Derivative, Floats
from proofglass.repair.gradients.model.stages import Stage, Staged

_AT_ONCE = 1024
_MOST_SPLITS = 4

Ball = tuple[Floats, Floats]


def cells_of(box: Box, axes: Sequence[int]) -> tuple[Floats, Floats]:
    """Return the corners of the cells that stored halvings leave. Whatever those are, the cells cover the box.

    Level by level, each cell has an axis, or -1 if it is left whole. Lower halves come before upper halves.
    """
    low, high, used = box.low.reshape(1, -1), box.high.reshape(1, -1), 0
    lows, highs = [], []
    while len(low):
        level = np.array(axes[used : (used := used + len(low))], int)
        if len(level) < len(low) or level.min() < -1 or level.max() >= box.low.size:
            raise ValueError("the cells of a box do not cover it")
        lows.append(low[level < 0])
        highs.append(high[level < 0])
        low, high = np.tile(low[level >= 0], (2, 1)), np.tile(high[level >= 0], (2, 1))
        cut = level[level >= 0]
        lower, upper = np.arange(2 * len(cut)).reshape(2, -1)
        high[lower, cut] = low[upper, cut] = (low[lower, cut] + high[lower, cut]) / 2
    if used < len(axes):
        raise ValueError("a box has cells that belong to no halving")
    return np.vstack(lows), np.vstack(highs)


def holds_on(
    network: Staged, low: Floats, high: Floats, constraint: Derivative, names: Sequence[str]
) -> bool:
    """Say whether the bounds show that a constraint holds throughout every cell."""
    directions, floors, ceilings = constraint.system(names)
    rows = list(
        zip(directions, *(np.broadcast_to(end, len(directions)) for end in (floors, ceilings)), strict=True)
    )

    def holds(least: Floats, greatest: Floats, row: tuple[Floats, float, float], splits: int) -> bool:
        direction, floor, ceiling = row
        middle, radius = _derivative(network, least, greatest, direction, constraint.output)
        is_open = ~((middle - radius >= floor) & (middle + radius <= ceiling))
        if not is_open.any() or not splits:
            return not is_open.any()
        # The derivative is linear in any one slope, so it is enough to try that slope at both of its ends.
        least, greatest = least[is_open], greatest[is_open]
        first = np.arange(least.shape[1]) == (least < greatest).argmax(axis=1)[:, None]
        cases = (least, np.where(first, least, greatest)), (np.where(first, greatest, least), greatest)
        return all(holds(lows, highs, row, splits - 1) for lows, highs in cases)

    for start in range(0, len(low), _AT_ONCE):
        slopes = _slopes(network, low[start : start + _AT_ONCE], high[start : start + _AT_ONCE])
        if not all(holds(*slopes, row, _MOST_SPLITS) for row in rows):
            return False
    return True


def _slopes(network: Staged, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """Return each unit's least and greatest slope in each cell, by the mean value theorem.

    Row 0 of a ball is a unit's value at the centre. The others are how far each varying input moves it.
    """
    rounding, centre = network.rounding, (low + high) / 2
    moves = np.eye(low.shape[1])[(high > low).any(axis=0), None] * np.maximum(high - centre, centre - low)
    start = np.concatenate([centre[None], moves])
    balls, found = [(start, rounding * np.abs(start))], []
    for stage in network.stages:
        middle, radius = np.zeros((2, *start.shape[:2], len(stage.bias)))
        middle[0], radius[0] = stage.bias, rounding * stage.bias_size
        for source, weight in stage.weights.items():
            its_middle, its_radius = balls[source]
            middle += its_middle @ weight
            radius += its_radius @ np.abs(weight)
            radius += rounding * (np.abs(its_middle) + its_radius) @ stage.sizes[source]
        reach = radius.sum(axis=0) + np.abs(middle[1:]).sum(axis=0)
        least, greatest = _slope_range(stage, middle[0] - reach, middle[0] + reach, rounding)
        radius *= np.maximum(-least, greatest)
        radius[1:] += np.abs(middle[1:]) * (greatest - least) / 2
        middle[0], middle[1:] = stage.activate(middle[0]), middle[1:] * (least + greatest) / 2
        balls.append((middle, radius))
        found.append((least, greatest))
    return np.hstack([least for least, _ in found]), np.hstack([greatest for _, greatest in found])


def _slope_range(stage: Stage, low: Floats, high: Floats, rounding: float) -> tuple[Floats, Floats]:
    if isinstance(stage.activation, str):
        # Both slopes fall with the distance from zero, and tanh(x) is 2 sigmoid(2x) - 1.
        scale = 2 if stage.activation == "tanh" else 1
        far, near = np.exp(-scale * np.maximum(-low, high)), np.exp(-scale * np.maximum(low, -high).clip(0))
        least, greatest = (scale**2 * each / (1 + each) ** 2 for each in (far, near))
        return least * (1 - rounding), greatest * (1 + rounding) + 1e-300
    spans = stage.activation.spans()
    met = np.array([np.where((high < start) | (low > end), np.nan, slope) for slope, start, end in spans])
    return np.fmin.reduce(met), np.fmax.reduce(met)


def _derivative(network: Staged, least: Floats, greatest: Floats, direction: Floats, output: int) -> Ball:
    """Bound the derivative for all slopes between the given ones.

    Move the slopes from their middles to their true values, from the first unit to the last. Each step changes the
    derivative by that unit's move, times its true tangent, times its effect on the output under middle slopes.
    """
    stages, edges = network.stages, np.cumsum([len(stage.bias) for stage in network.stages[:-1]], dtype=int)
    slopes, doubts = np.hsplit((least + greatest) / 2, edges), np.hsplit((greatest - least) / 2, edges)
    start = np.tile(direction, (len(least), 1))
    middles, radii, sizes, steps = [start], [0 * start], [np.abs(start)], []
    for stage, slope, doubt in zip(stages, slopes, doubts, strict=True):
        middle = sum((middles[n] @ weight for n, weight in stage.weights.items()), 0 * slope)
        radius = sum((radii[n] @ np.abs(weight) for n, weight in stage.weights.items()), 0 * slope)
        size = sum((sizes[n] @ weight for n, weight in stage.sizes.items()), 0 * slope)
        steps.append(doubt * (np.abs(middle) + radius))
        middles.append(slope * middle)
        radii.append(np.abs(slope) * radius + steps[-1])
        sizes.append((np.abs(slope) + doubt) * size)
    effects = [np.zeros_like(middle) for middle in middles]
    effects[-1][:, output] = 1
    for number in reversed(range(len(stages))):
        for source, weight in stages[number].weights.items():
            effects[source] += (effects[number + 1] * slopes[number]) @ weight.T
    moved = sum((np.abs(effect) * step).sum(axis=1) for effect, step in zip(effects[1:], steps, strict=True))
    # No term above is larger than its size, and each of the three passes rounds once in a stage.
    return middles[-1][:, output], moved + 3 * len(stages) * network.rounding * sizes[-1][:, output]
