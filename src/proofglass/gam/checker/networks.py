"""Confirming a lower bound of a ReLU network over a box.

The solver carries planes forward through the layers. This substitutes one plane backward instead.
"""

import numpy as np

from proofglass.core.verification import Unavailable
from proofglass.gam.model.structure import Floats, NetworkTerm

_MOST_BOXES = 20_000_000


def never_below(
    network: NetworkTerm, weights: tuple[int, ...], low: Floats, high: Floats, bound: float
) -> bool:
    """Return whether `weights . outputs` stays above the bound, which includes room for rounding."""
    direction, extent = np.array(weights, dtype=float), np.where(high > low, high - low, 1)
    stack, seen = [(low[None], high[None])], 0
    while stack:
        lows, highs = stack.pop()
        seen += len(lows)
        if seen > _MOST_BOXES:
            raise Unavailable("The bound on a network needs more boxes than the checker allows.")
        middles = (lows + highs) / 2
        at_the_middles = network.evaluate(dict(zip(network.features, middles.T, strict=True))) @ direction
        if (at_the_middles < bound).any():
            return False

        # A box whose own bound falls short is halved across its widest side.
        open_ = _least(network, direction, lows, highs) < bound
        lows, highs, middles = lows[open_], highs[open_], middles[open_]
        widest = np.eye(len(extent), dtype=bool)[((highs - lows) / extent).argmax(axis=1)]
        lows = np.vstack([lows, np.where(widest, middles, lows)])
        highs = np.vstack([np.where(widest, middles, highs), highs])
        for first in range(0, len(lows), 512):
            stack.append((lows[first : first + 512], highs[first : first + 512]))
    return True


def _least(network: NetworkTerm, direction: Floats, low: Floats, high: Floats) -> Floats:
    ranges: list[tuple[Floats, Floats]] = []

    def floor(rows: Floats) -> Floats:
        """Bound each of `rows . layer` from below, for the layer after those whose ranges are known."""
        weight, bias = network.layers[len(ranges)]
        plane, constant = (rows @ weight.T)[None], rows @ bias
        for depth in reversed(range(len(ranges))):
            (weight, bias), (least, most) = network.layers[depth], ranges[depth]
            # A ReLU lies below its chord from `dip` to `peak`, and above both zero and its own input.
            dip, peak = least.clip(max=0)[:, None], most.clip(min=0)[:, None]
            chord = peak / np.where(peak > dip, peak - dip, 1)
            constant = constant - (plane.clip(max=0) * chord * dip).sum(axis=2)
            plane = plane * np.where(plane < 0, chord, peak > -dip)
            plane, constant = plane @ weight.T, constant + plane @ bias
        return constant + (plane * np.where(plane > 0, low[:, None], high[:, None])).sum(axis=2)

    for _, bias in network.layers[:-1]:
        ranges.append((floor(np.eye(len(bias))), -floor(-np.eye(len(bias)))))
    return floor(direction[None])[:, 0]
