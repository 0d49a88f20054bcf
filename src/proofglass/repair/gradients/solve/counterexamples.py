"""Looking for points of a box at which a constraint breaks."""

from collections.abc import Sequence

import numpy as np
import torch

from proofglass.repair.gradients.model.constraints import Box, Floats
from proofglass.repair.gradients.model.evidence import Counterexample
from proofglass.repair.gradients.solve.enclosure import Enclosure

_FIRST_SAMPLE, _KEPT, _CHILDREN, _ROUNDS = 8192, 128, 16, 12
_MOST_FOUND = 512
_ALONG_A_LINE = 2049


def hunt(
    enclosure: Enclosure, box: Box, direction: Floats, floor: float, output: int, random: np.random.Generator
) -> Floats:
    """Return points at which the derivative along a direction is below a floor, the worst first.

    Networks are least like their data on the faces of a box, so half of the sample lies there. The worst points are
    then moved at random, by less and less.
    """
    low, high = box.low.ravel(), box.high.ravel()
    shares = random.random((_FIRST_SAMPLE, len(low)))
    on_a_face = random.random(shares.shape) < np.linspace(-1, 1, len(shares))[:, None]
    fresh = low + np.where(on_a_face, shares.round(), shares) * (high - low)
    points, slopes = fresh[:0], np.empty(0)
    for step in np.geomspace(0.3, 0.003, _ROUNDS):
        fresh = fresh.clip(low, high)
        points = np.concatenate([points, fresh])
        slopes = np.concatenate([slopes, enclosure.at_points(fresh, direction, output)[1]])
        parents = np.repeat(points[np.argsort(slopes)[:_KEPT]], _CHILDREN, axis=0)
        moves = random.normal(size=parents.shape) * (random.random(parents.shape) < max(0.3, 1 / len(low)))
        fresh = parents + step * moves * (high - low)
    below = np.flatnonzero(slopes < floor)
    # The first sample is spread over the box, and what was found later is near the worst places.
    chosen = [*below[np.argsort(slopes[below])[:16]], *below[: _MOST_FOUND // 2]]
    chosen += list(random.permutation(below)[: _MOST_FOUND // 2])
    return points[list(dict.fromkeys(chosen))]


def confirmed(
    enclosure: Enclosure, points: Floats, floors: Sequence[tuple[Floats, float]], output: int
) -> Floats:
    """Return the points at which the bounds show a break, whatever the rounding."""
    if not len(points):
        return points
    breaks = [enclosure.bounds(points, points, direction, output).high < floor for direction, floor in floors]
    return points[np.any(breaks, axis=0)]


def broken(
    enclosure: Enclosure, points: Floats, floors: Sequence[tuple[Floats, float]], output: int
) -> Floats:
    """As `confirmed`, and quicker where few of the points break."""
    suspects = [enclosure.at_points(points, direction, output)[1] < floor for direction, floor in floors]
    return confirmed(enclosure, points[np.any(suspects, axis=0)], floors, output)


def in_number_type(points: Floats, box: Box, dtype: torch.dtype) -> Floats:
    """Round points towards the inside of the box, so that the deployed model can be given them exactly."""
    low, high = (torch.tensor(end).flatten() for end in (box.low, box.high))
    rounded = torch.tensor(points).to(dtype)
    inwards = torch.where(rounded < low, torch.inf, torch.where(rounded > high, -torch.inf, rounded))
    # A held input may have no such value, and then keeps its own.
    return torch.nextafter(rounded, inwards).double().clamp(low, high).numpy()


def with_span(
    enclosure: Enclosure, point: Floats, box: Box, direction: Floats, output: int, dtype: torch.dtype
) -> Counterexample:
    """Add the two values of one input between which the output goes furthest the wrong way, if that can be seen."""
    axis = int(np.abs(direction).argmax())
    line = np.tile(point, (_ALONG_A_LINE, 1))
    line[:, axis] = np.linspace(box.low.flat[axis], box.high.flat[axis], len(line))
    line = in_number_type(line, box, dtype)
    values = direction[axis] * enclosure.at_points(line, direction, output)[0]
    end = int(np.argmax(np.maximum.accumulate(values) - values))
    start = int(np.argmax(values[: end + 1]))
    is_clear = values[start] - values[end] > 256 * torch.finfo(dtype).eps * np.abs(values).max()
    return Counterexample(point, (line[start, axis], line[end, axis]) if is_clear else None)
