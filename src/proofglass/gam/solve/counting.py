"""Counting completions by convolution, for one score without pairs.

Scores are rounded down to a step, and again up. The two sums bracket the true one, so their tails bracket the
share, and a smaller step narrows the bracket.
"""

import time
from collections.abc import Callable

import numpy as np
from scipy import fft

from proofglass.gam.model.structure import Floats, Ints, Mask
from proofglass.gam.solve.marginals import marginal
from proofglass.gam.solve.scores import ScaledScores

_FIRST_BINS = 1 << 12
_MOST_BINS = 1 << 22
_MOST_SPECTRA = 1 << 25
_ROUNDING = 1e-9
"""Added to each side. The standard bound on the FFT's error in a tail of this many bins is far below it."""

Tail = Callable[[Ints], Floats]


class Convolver:
    """Brackets are arrays whose last axis is low and high, and come with the step that gave them."""

    def __init__(
        self, scores: ScaledScores, background: Floats | None, precision: float, seconds: float
    ) -> None:
        self._scores, self._background = scores, background
        self._precision, self._seconds = precision, seconds
        self._cache: dict[int, list[list[tuple[int, Floats]]]] = {}
        ends = [self._ends(u, np.inf) for u in range(len(scores.units))]
        self._ranges = np.array([int(high.max() - low.min()) for low, high, _ in ends])

    def share(self, columns: Floats, held: Mask, target: float | None = None) -> tuple[Floats, float]:
        """Bracket each row's share. With a `target`, stop as soon as the bracket is on one side of it."""
        own, window = self._rows(columns)
        free = np.flatnonzero(~held)
        if not len(free):
            return np.ones((columns.shape[1], 2)), 0.0

        def bracket(shift: int) -> Floats:
            tails = [_tail(*_convolved([side[u] for u in free]), shift) for side in self._histograms(shift)]
            return self._within(window, tails, own[held].sum(axis=0))

        return self._refined(bracket, int(self._ranges[free].sum()), _MOST_BINS, target)

    def shap(self, point: Floats) -> tuple[Floats, float]:
        """Bracket each unit's Shapley value in the game whose worth is the share."""
        own, window = self._rows(point[:, None])
        own = own[:, 0]

        def bracket(shift: int) -> Floats:
            rounded = (own >> shift, -(-own >> shift))
            games = [_coalitions(*both, shift) for both in zip(self._histograms(shift), rounded, strict=True)]
            pairs = (zip(*unit, strict=True) for unit in zip(*games, strict=True))
            shares = np.array([[self._within(window, list(tails), 0)[0] for tails in pair] for pair in pairs])
            return shares[:, 0] - shares[:, 1, ::-1]

        ends = [self._ends(u, np.inf) for u in range(len(own))]
        reach = sum(
            int(max(high.max(), x) - min(low.min(), x)) for (low, high, _), x in zip(ends, own, strict=True)
        )
        return self._refined(bracket, reach, _MOST_SPECTRA // 4 // len(own), None)

    def _refined(
        self, bracket: Callable[[int], Floats], reach: int, most: int, target: float | None
    ) -> tuple[Floats, float]:
        deadline = time.monotonic() + self._seconds
        # The histograms of held units are made too, and must fit.
        finest = (max(reach, int(self._ranges.max())) // most).bit_length()
        shift = max((reach // _FIRST_BINS).bit_length(), finest)
        while True:
            bounds = bracket(shift)
            excess = float(np.diff(bounds).max()) / self._precision
            decided = target is not None and not bounds[0, 0] < target <= bounds[0, 1]
            if excess <= 1 or decided or shift == finest or time.monotonic() > deadline:
                return bounds, 2.0**shift / self._scores.scale
            # The width is about proportional to the step.
            shift = max(shift - min(int(np.ceil(np.log2(excess))), 2 if target else 6), finest)

    def _ends(self, u: int, step: float) -> tuple[Ints, Ints, Floats]:
        unit = self._scores.units[u]
        spread = marginal(self._scores, unit, self._background, step)
        first, last = (self._scores.alone(unit, values)[:, 0] for values in (spread.first, spread.last))
        return np.minimum(first, last), np.maximum(first, last), spread.weights

    def _histograms(self, shift: int) -> list[list[tuple[int, Floats]]]:
        """Return each unit's first bin and masses, rounded down and rounded up."""
        if shift not in self._cache:
            sides: list[list[tuple[int, Floats]]] = [[], []]
            for u in range(len(self._ranges)):
                low, high, weights = self._ends(u, 2.0**shift)
                for side, bins in zip(sides, (low >> shift, -(-high >> shift)), strict=True):
                    side.append(
                        (int(bins.min()), np.bincount(bins - bins.min(), weights).astype(float, copy=False))
                    )
            self._cache[shift] = sides
        return self._cache[shift]

    def _rows(self, columns: Floats) -> tuple[Ints, tuple[Ints, Ints]]:
        """Return each unit's own score, and the window (above, up to] in which their sum keeps the outcome."""
        scores, decision = self._scores, self._scores.decision
        own = np.stack([scores.main(unit.terms, columns, columns.shape[1])[:, 0] for unit in scores.units])
        bar, inclusive = int(scores.number(decision.bar)), int(not scores.slack)
        if decision.kind == "tolerance":
            return own, (own.sum(axis=0) - bar - inclusive, own.sum(axis=0) + bar)
        level = bar - int(scores.number(scores.model.intercept)[0]) - inclusive * decision.ties_above
        upper, far = scores.outcomes(columns) == 1, 1 << 60
        return own, (np.where(upper, level, -far), np.where(upper, far, level))

    def _within(self, window: tuple[Ints, Ints], tails: list[Tail], fixed: Ints | int) -> Floats:
        (start, end), (down, up) = (edge - fixed for edge in window), tails
        slack = self._scores.slack + bool(self._scores.slack)
        low = down(start + slack) - up(end - slack) - _ROUNDING
        high = up(start - slack) - down(end + slack) + _ROUNDING
        return np.clip(np.column_stack([low, high]), 0, 1)


def _convolved(histograms: list[tuple[int, Floats]]) -> tuple[int, Floats]:
    """Convolve the two shortest again and again, which keeps most transforms small."""
    masses = [mass for _, mass in histograms]
    while len(masses) > 1:
        masses.sort(key=len, reverse=True)
        a, b = masses.pop(), masses.pop()
        length = len(a) + len(b) - 1
        size = fft.next_fast_len(length, real=True)
        masses.append(fft.irfft(fft.rfft(a, size) * fft.rfft(b, size), size)[:length])
    return sum(first for first, _ in histograms), masses[0]


def _tail(first: int, masses: Floats, shift: int) -> Tail:
    """Return the function that gives the mass above a level."""
    above = np.append(np.cumsum(masses[::-1])[::-1], 0.0)
    return lambda level: above[np.clip((level >> shift) + 1 - first, 0, len(masses))]


def _coalitions(histograms: list[tuple[int, Floats]], own: Ints, shift: int) -> list[tuple[Tail, Tail]]:
    """Return, for each unit, the tail with it held and with it free, averaged over the others' coalitions.

    Shapley's weights are those of holding each other unit with a probability drawn uniformly. The integrand is
    a polynomial, so Gauss-Legendre quadrature with half as many nodes as units is exact.
    """
    starts = np.minimum([first for first, _ in histograms], own)
    ends = np.maximum([first + len(mass) - 1 for first, mass in histograms], own)
    length = int((ends - starts).sum()) + 1
    size = fft.next_fast_len(length, real=True)
    free, held = np.zeros((2, len(own), size))
    for u, (first, mass) in enumerate(histograms):
        free[u, first - starts[u] : first - starts[u] + len(mass)] = mass
        held[u, own[u] - starts[u]] = 1
    free, held = fft.rfft(free), fft.rfft(held)
    others, before = np.zeros_like(free), np.empty_like(free)
    for node, weight in zip(*np.polynomial.legendre.leggauss(len(own) // 2 + 1), strict=True):
        mixed = free + (node + 1) / 2 * (held - free)
        before[0], after = weight / 2, np.ones_like(free[0])
        for u in range(1, len(own)):
            np.multiply(before[u - 1], mixed[u - 1], out=before[u])
        for u in reversed(range(len(own))):
            others[u] += before[u] * after
            after *= mixed[u]
    with_, without = (fft.irfft(others * spectrum, size)[:, :length] for spectrum in (held, free))
    first = int(starts.sum())
    return [(_tail(first, a, shift), _tail(first, b, shift)) for a, b in zip(with_, without, strict=True)]
