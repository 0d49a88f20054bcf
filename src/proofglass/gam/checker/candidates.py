"""Where a feature's extremes can lie, found in closed form where the solver bisects."""

import itertools
import math
from fractions import Fraction

import numpy as np

from proofglass.gam.model.structure import LARGEST_WEIGHT, Binned, CurveTerm, Floats, Mask, Model

_ROOT_BITS = 2400
"""Enough to place a root between two floats, even beside zero where they are densest."""


def is_stepwise(model: Model, feature: int) -> bool:
    return all(isinstance(term, Binned) for term in model.terms_of[feature])


def edges(model: Model, feature: int) -> Floats:
    """Return the first value of each stretch of a range on which tables are constant and curves monotone."""
    domain, starts = model.features[feature].domain, []
    for term in model.terms_of[feature]:
        if isinstance(term, Binned):
            starts += term.cuts[term.features.index(feature)].tolist()
        elif isinstance(term, CurveTerm):
            starts += [*term.breaks.tolist(), *_beside_roots(term, domain.low, domain.high)]
    starts = [start for start in starts if start > -LARGEST_WEIGHT]
    if domain.integer:
        starts = [float(math.ceil(start)) for start in starts]
    inside = {start for start in starts if domain.low < start <= domain.high}
    return np.array([float(domain.low), *sorted(inside)])


def are_amounts(model: Model, feature: int, starts: Floats) -> Mask:
    """Mark the stretches that are neither a gap in a scorecard nor one of its special codes."""
    domain = model.features[feature].domain
    return np.array([x not in domain.codes and not any(a <= x < b for a, b in domain.gaps) for x in starts])


def last_values(model: Model, feature: int, starts: Floats) -> Floats:
    domain = model.features[feature].domain
    return np.append(starts[1:] - 1 if domain.integer else np.nextafter(starts[1:], -np.inf), domain.high)


def candidates(model: Model, feature: int) -> Floats:
    """Return values of the domain, in order and with codes and missing last, that include every extreme."""
    domain = model.features[feature].domain
    if domain.values is not None:
        values = np.array(sorted(domain.values), dtype=float)
    elif is_stepwise(model, feature):
        values = edges(model, feature)
        values = values[are_amounts(model, feature, values)]
    elif is_listed(model, feature):
        values = np.arange(domain.low, domain.high + 1, dtype=float)
    else:
        starts = edges(model, feature)
        values = np.union1d(starts, last_values(model, feature, starts))
    return np.append(values, domain.extras)


def is_listed(model: Model, feature: int) -> bool:
    """Whether the candidates give every score of the feature, and not only the extremes."""
    domain = model.features[feature].domain
    few = domain.integer and domain.high - domain.low < 2048
    return few or domain.values is not None or is_stepwise(model, feature)


def _beside_roots(curve: CurveTerm, low: float, high: float) -> list[float]:
    """Return the floats around each turn of the curve, or of the difference between two of its outputs."""
    if curve.coefficients.shape[1] <= 2:
        return []
    found, ends = [], [-math.inf, *curve.breaks.tolist(), math.inf]
    for piece, origin in enumerate(map(Fraction, curve.origins.tolist())):
        outputs = curve.coefficients[piece].T.tolist()
        cubics = [[*map(Fraction, output), Fraction(0)][:4] for output in outputs]
        if len(cubics) == 1:
            cubics.append([Fraction(0)] * 4)
        for first, second in itertools.combinations(cubics, 2):
            _, linear, square, cube = (a - b for a, b in zip(first, second, strict=True))
            for turn in (origin + root for root in _roots(3 * cube, 2 * square, linear)):
                if max(low, ends[piece]) <= turn <= min(high, ends[piece + 1]):
                    found += [float(turn), math.nextafter(float(turn), math.inf)]
    return found


def _roots(a: Fraction, b: Fraction, c: Fraction) -> list[Fraction]:
    if a == 0:
        return [-c / b] if b else []
    centre = -b / (2 * a)
    square = centre**2 - c / a
    if square < 0:
        return []
    half = Fraction(math.isqrt(int(square * 4**_ROOT_BITS)), 2**_ROOT_BITS)
    return [centre - half, centre + half]
