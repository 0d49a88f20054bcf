"""The least value of a ReLU network over a box, by splitting the box under linear bounds."""

from dataclasses import dataclass

import numpy as np

from proofglass.gam.model.structure import Floats, NetworkTerm

_BOXES = 200_000
_BATCH = 512
_PRECISION = 1e-6


@dataclass(frozen=True)
class Least:
    """An input with a low value, and a proved bound on how much lower any other can be."""

    point: Floats
    gap: float


def minimise(network: NetworkTerm, weights: tuple[int, ...], low: Floats, high: Floats) -> Least:
    """Minimise `weights . outputs`. The gap is what the budget of boxes leaves open, and is never zero."""
    *hidden, (weight, bias) = network.layers
    layers = [*hidden, (weight @ np.array(weights)[:, None], bias @ np.array(weights)[:, None])]
    reach = np.maximum(abs(low), abs(high))[:, None]
    size = float(network.magnitude(dict(zip(network.features, reach, strict=True))).sum())
    boxes, bounds = np.stack([low, high])[None], np.array([-np.inf])
    best, point, settled = np.inf, low, np.inf
    for _ in range(_BOXES // _BATCH):
        order = np.argsort(bounds, kind="stable")
        halves = _halve(boxes[order[:_BATCH]], high - low)
        below, corners = _lower_bounds(layers, halves)
        trials = np.vstack([corners, halves.mean(axis=1)])
        values = network.evaluate(dict(zip(network.features, trials.T, strict=True))) @ np.array(weights)
        if values.min() < best:
            best, point = float(values.min()), trials[values.argmin()]
        boxes = np.concatenate([boxes[order[_BATCH:]], halves])
        bounds = np.concatenate([bounds[order[_BATCH:]], below])
        open_ = bounds < best - _PRECISION * max(abs(best), 1e-3 * size)
        settled = min(settled, bounds[~open_].min(initial=np.inf))
        boxes, bounds = boxes[open_], bounds[open_]
        if not len(boxes):
            break
    gap = max(best - min(settled, bounds.min(initial=np.inf)), 0.0)
    # The last part is far above the rounding of the bounds. Doubling leaves the checker room to reach it.
    return Least(point, 2 * gap + 1e-9 * size + 1e-300)


def _halve(boxes: Floats, extent: Floats) -> Floats:
    widths = (boxes[:, 1] - boxes[:, 0]) / np.where(extent > 0, extent, 1)
    rows, axis = np.arange(len(boxes)), widths.argmax(axis=1)
    lower, upper = boxes.copy(), boxes.copy()
    lower[rows, 1, axis] = upper[rows, 0, axis] = boxes[rows, :, axis].mean(axis=1)
    return np.concatenate([lower, upper])


def _lower_bounds(layers: list[tuple[Floats, Floats]], boxes: Floats) -> tuple[Floats, Floats]:
    """Carry a plane below and a plane above each unit. Return the output's bound and the corner with it."""
    count, _, width = boxes.shape
    centre, radius = boxes.mean(axis=1), (boxes[:, 1] - boxes[:, 0]) / 2
    # A plane is its value at the centre, then its rise to each face of the box.
    below = above = np.concatenate([centre[:, None], radius[:, :, None] * np.eye(width)], axis=1)
    for depth, (weight, bias) in enumerate(layers):
        if depth:
            least = below[:, 0] - abs(below[:, 1:]).sum(axis=1)
            most = above[:, 0] + abs(above[:, 1:]).sum(axis=1)
            dip, peak = np.minimum(least, 0), np.maximum(most, 0)
            slope = np.divide(peak, peak - dip, out=np.zeros((count, len(weight))), where=peak > dip)
            above = above * slope[:, None]
            above[:, 0] -= slope * dip
            below = below * (below[:, :1] > 0)
        up, down = np.maximum(weight, 0), np.minimum(weight, 0)
        below, above = below @ up + above @ down, above @ up + below @ down
        below[:, 0] += bias
        above[:, 0] += bias
    rise = below[:, 1:, 0]
    return below[:, 0, 0] - abs(rise).sum(axis=1), np.where(rise > 0, boxes[:, 0], boxes[:, 1])
