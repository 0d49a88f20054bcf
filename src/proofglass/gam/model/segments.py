"""Cutting a range of numbers into segments on which tables are constant and curves are monotone.

A model's inputs are floats, so a continuous domain is every float between its ends. A curve's extremes then
lie on the floats next to the roots of its derivative, where they are attained and are exact fractions.
"""

import itertools
import math
import struct
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from proofglass.gam.model.structure import LARGEST_WEIGHT, Binned, CurveTerm, Domain, Floats, Model


def segments(model: Model, feature: int, without: Sequence[float] = ()) -> Floats:
    """Return `[segment, 2]` first and last values, in order, that cover a range but for its codes and `without`."""
    domain = model.features[feature].domain
    terms = model.terms_of[feature]
    curves = [term for term in terms if isinstance(term, CurveTerm)]
    cuts = [term.cuts[term.features.index(feature)] for term in terms if isinstance(term, Binned)]
    cuts += [curve.breaks for curve in curves]
    for curve in curves:
        cuts += [_turns(curve, domain, low, high) for low, high in _split(domain, [curve.breaks])]
    holes = np.array([*domain.codes, *without])
    found = _split(domain, [*cuts, holes, np.nextafter(holes, np.inf), np.ravel(domain.gaps)])
    return found[domain.contains(found[:, 0]) & ~np.isin(found[:, 0], holes)]


def bands(model: Model, feature: int) -> Floats:
    """Return a value in each stretch of a scorecard's open range over which the points stay the same."""
    values = roundest(segments(model, feature))
    runs = np.split(values, np.flatnonzero(np.diff(model.alone(feature, values))) + 1)
    # Codes lie far out, so the part of a band that is nearest to the others reads best.
    return np.array([runs[0][-1], *(run[0] for run in runs[1:])])


def _split(domain: Domain, cuts: Sequence[Floats]) -> Floats:
    starts = np.concatenate([[], *cuts])
    starts = np.append(domain.low, starts[starts > -LARGEST_WEIGHT])
    starts = np.unique(np.ceil(starts) if domain.integer else starts)
    starts = starts[(starts >= domain.low) & (starts <= domain.high)]
    ends = starts[1:] - 1 if domain.integer else np.nextafter(starts[1:], -np.inf)
    return np.column_stack([starts, np.append(ends, domain.high)])


def _turns(curve: CurveTerm, domain: Domain, low: float, high: float) -> Floats:
    """Return the first value after each turn of one piece, for each output or difference of two."""
    if curve.coefficients.shape[1] <= 2:
        return np.empty(0)
    piece = int(np.searchsorted(curve.breaks, low, side="right"))
    outputs = [[Fraction(c) for c in column] for column in curve.coefficients[piece].T]
    if len(outputs) > 1:
        outputs = [[a - b for a, b in zip(*two, strict=True)] for two in itertools.combinations(outputs, 2)]
    lattice = _Lattice(domain.integer, Fraction(curve.origins[piece]))
    first, last = lattice.rank(low), lattice.rank(high)
    ranks = [rank for polynomial in outputs for rank in lattice.crossings(_slope(polynomial), first, last)]
    return np.array([lattice.value(rank) for rank in ranks])


def _slope(polynomial: list[Fraction]) -> list[Fraction]:
    return [power * c for power, c in enumerate(polynomial)][1:]


class _Lattice:
    """The whole numbers or the floats, numbered in order so that they can be bisected."""

    def __init__(self, integer: bool, origin: Fraction) -> None:
        self._integer, self._origin = integer, origin

    def rank(self, value: float) -> int:
        if self._integer:
            return int(value)
        return struct.unpack("q", struct.pack("d", abs(value)))[0] * (-1 if value < 0 else 1)

    def value(self, rank: int) -> float:
        if self._integer:
            return float(rank)
        return math.copysign(struct.unpack("d", struct.pack("q", abs(rank)))[0], rank)

    def _near_roots(self, polynomial: list[Fraction]) -> list[int]:
        """Return ranks a little to either side of the roots in floating point, which saves most of a bisection."""
        constant, linear, square = [*map(float, polynomial), 0.0][:3]
        half = (
            -(linear + math.copysign(math.sqrt(max(linear * linear - 4 * square * constant, 0)), linear)) / 2
        )
        roots = [float(self._origin) + a / b for a, b in ((half, square), (constant, half)) if b]
        return [self.rank(root) + away for root in roots if math.isfinite(root) for away in (-16, 16)]

    def crossings(self, polynomial: list[Fraction], first: int, last: int) -> list[int]:
        """Return ranks at which to cut, so that the polynomial keeps its sign between each two cuts."""
        if len(polynomial) < 2:
            return []

        # Whole numbers are many times quicker than fractions, and keep the sign.
        common = math.lcm(*(c.denominator for c in polynomial))
        whole, (start, unit) = (
            [int(c * common) for c in reversed(polynomial)],
            self._origin.as_integer_ratio(),
        )

        def positive(rank: int) -> bool:
            above, below = self.value(rank).as_integer_ratio()
            distance, scale, total, power = above * unit - start * below, below * unit, 0, 1
            for coefficient in whole:
                total, power = total * distance + coefficient * power, power * scale
            return total > 0

        # Between the crossings of its own slope the polynomial is monotone, and changes sign once at most.
        cuts = self.crossings(_slope(polynomial), first, last)
        for low, following in itertools.pairwise([first, *cuts, last + 1]):
            high, sign = following - 1, positive(low)
            if positive(high) != sign:
                guesses = self._near_roots(polynomial)
                while high - low > 1:
                    middle = next((guess for guess in guesses if low < guess < high), (low + high) // 2)
                    low, high = (middle, high) if positive(middle) == sign else (low, middle)
                cuts.append(high)
        return sorted(cuts)


def _closed(low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """Return, for each open segment, a short part of it beside its other end."""
    end = np.where(np.isfinite(low), low, np.where(np.isfinite(high), high, 0))
    width = np.where(np.abs(end) < 1e-300, 2, np.abs(end) / 5)
    return np.where(np.isfinite(low), low, end - width), np.where(np.isfinite(high), high, end + width)


def roundest(bounds: Floats) -> Floats:
    """Return a value with few digits in each segment, for people to read."""
    low, high = _closed(*bounds.T)
    chosen, open_ = low.copy(), np.ones(len(low), dtype=bool)
    middle = low / 2 + high / 2
    for digits in range(-12, 16):
        rounded = np.round(middle, digits)
        fits = open_ & (rounded >= low) & (rounded <= high)
        chosen[fits] = rounded[fits]
        open_ &= ~fits
        if not open_.any():
            break
    return chosen + 0.0
