"""Interval arithmetic that is sound in floating point, and never loses a sign that is certain.

A network that keeps the signs of its weights has a least derivative of exactly 0, which a margin of any fixed size
would spoil. So every end is widened by a share of its own terms, and is a multiple of `TINY`, so that no product
underflows.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np

from proofglass.repair.gradients.model.constraints import Floats
from proofglass.repair.gradients.model.stages import Affine

TINY = 2.0**-300


class Span(NamedTuple):
    low: Floats
    high: Floats

    @property
    def size(self) -> Floats:
        return np.maximum(-self.low, self.high)

    def widened(self, share: float) -> "Span":
        """Only a low end can be minus infinity, and only a high end infinity."""
        low = np.floor(np.minimum(self.low, 1 / TINY) / TINY) * TINY
        high = np.ceil(np.maximum(self.high, -1 / TINY) / TINY) * TINY
        return Span(low - share * np.abs(low), high + share * np.abs(high)) if share else Span(low, high)

    def times(self, other: "Span") -> "Span":
        """An infinite end stands for large numbers, so zero times it is zero."""
        pairs = [(ours, theirs) for ours in self for theirs in other]
        products = [ours * theirs for ours, theirs in pairs]
        if np.isnan(sum(products)).any():
            products = [np.where((ours == 0) | (theirs == 0), 0, ours * theirs) for ours, theirs in pairs]
        return Span(reduce(np.minimum, products), reduce(np.maximum, products))

    def rows(self, chosen: np.ndarray) -> "Span":
        return Span(self.low[chosen], self.high[chosen])


class Summing:
    """An affine map of spans, for any weights within `rounding` of the stated ones."""

    def __init__(self, affine: Affine, rounding: float) -> None:
        self.affine, self._matrices = affine, {}
        self._bias = np.hstack([affine.bias + sign * rounding * affine.bias_size for sign in (-1, 1)])
        for source, weight in affine.weights.items():
            least, most = (weight + sign * rounding * affine.sizes[source] for sign in (-1, 1))
            # The rows meet the positive and negative parts of the low ends, and then of the high ends.
            self._matrices[source] = np.block(
                [
                    [least.clip(min=0), most.clip(max=0)],
                    [most.clip(min=0), least.clip(max=0)],
                    [least.clip(max=0), most.clip(min=0)],
                    [most.clip(max=0), least.clip(min=0)],
                ]
            )

    def __call__(self, sources: list[Span], *, with_bias: bool) -> Span:
        total = np.zeros((len(sources[0].low), 1)) + with_bias * self._bias
        for source, matrix in self._matrices.items():
            parts = np.hstack([part(end, 0) for end in sources[source] for part in (np.maximum, np.minimum)])
            if (infinite := np.isinf(parts)).any():
                pulls = (np.sign(parts) * infinite) @ np.sign(matrix)
                total += np.where(infinite, 0, parts) @ matrix + np.where(pulls == 0, 0, pulls * np.inf)
            else:
                total += parts @ matrix
        return Span(*np.hsplit(total, 2)).widened(0)
