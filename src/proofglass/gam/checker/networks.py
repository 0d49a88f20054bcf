"""Confirming a lower bound of a ReLU network over a box.

The solver carries planes forward through the layers. This substitutes one plane backward instead.
"""

import numpy as np

from proofglass.core.verification import Unavailable
from proofglass.gam.model import Floats, Network

_MOST_BOXES = 20_000_000


def never_below(network: Network, weights: tuple[int, ...], low: Floats, high: Floats, bound: float) -> bool:
    """Return whether `weights . outputs` stays above the bound, which includes room for rounding."""
    direction, stack, seen = np.array(weights, dtype=float), [(low[None], high[None])], 0
    extent = np.where(high > low, high - low, 1)
    while stack:
        low, high = stack.pop()
        if (seen := seen + len(low)) > _MOST_BOXES:
            raise Unavailable("The bound on a network needs more boxes than the checker allows.")
        middle = (low + high) / 2
        if (network.evaluate(dict(zip(network.features, middle.T, strict=True))) @ direction < bound).any():
            return False
        open_ = _least(network, direction, low, high) < bound
        low, high, middle = low[open_], high[open_], middle[open_]
        widest = np.eye(len(extent), dtype=bool)[((high - low) / extent).argmax(axis=1)]
        low, high = (
            np.vstack([low, np.where(widest, middle, low)]),
            np.vstack([np.where(widest, middle, high), high]),
        )
        stack += [(low[start : start + 512], high[start : start + 512]) for start in range(0, len(low), 512)]
    return True


def _least(network: Network, direction: Floats, low: Floats, high: Floats) -> Floats:
    ranges: list[tuple[Floats, Floats]] = []

    def floor(rows: Floats) -> Floats:
        """Bound each of `rows . layer` from below, for the layer after those whose ranges are known."""
        weight, bias = network.layers[len(ranges)]
        plane, constant = (rows @ weight.T)[None], rows @ bias
        for (weight, bias), (least, most) in zip(
            network.layers[: len(ranges)][::-1], ranges[::-1], strict=True
        ):
            dip, peak = least.clip(max=0)[:, None], most.clip(min=0)[:, None]
            chord = peak / np.where(peak > dip, peak - dip, 1)
            constant = constant - (plane.clip(max=0) * chord * dip).sum(axis=2)
            plane = plane * np.where(plane < 0, chord, peak > -dip)
            plane, constant = plane @ weight.T, constant + plane @ bias
        return constant + (plane * np.where(plane > 0, low[:, None], high[:, None])).sum(axis=2)

    for _, bias in network.layers[:-1]:
        ranges.append((floor(np.eye(len(bias))), -floor(-np.eye(len(bias)))))
    return floor(direction[None])[:, 0]
