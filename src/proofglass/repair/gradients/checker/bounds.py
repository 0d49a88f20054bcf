"""A lower bound on a derivative over cells, with none of the solver's code. Cells go along the first axis."""

from collections.abc import Sequence

import numpy as np

from proofglass.repair.gradients.checker.functions import GRAIN, Interval, behaviour, outwards
from proofglass.repair.gradients.model.constraints import Floats
from proofglass.repair.gradients.model.stages import Affine, Stage, Staged

Tube = tuple[Floats, Floats]
"""Units as linear functions of a point in [-1, 1], each give or take a radius. Row 0 is the constant."""


def slopes_in(network: Staged, low: Floats, high: Floats) -> Interval:
    """Return the least and greatest slope of every unit in each of its arguments. NaN where one is not defined."""
    share = 2 * network.rounding
    moves = np.eye(low.shape[1])[(high > low).any(axis=0), None] * (high - low) / 2
    ranges = [outwards(low, high, 0)]
    tubes = [(np.concatenate([(low + high)[None] / 2, moves]), share * _size(ranges[0]))]
    found: list[Interval] = []
    for stage in network.stages:
        given = [_argument(each, ranges, tubes, share) for each in stage.arguments]
        values, tube, slopes = _result(stage, given, share)
        ranges.append(values)
        tubes.append(tube)
        found += slopes
    is_defined = np.isfinite(np.hstack([_size(each) for each in ranges])).all(axis=1, keepdims=True)
    least, greatest = (np.where(is_defined, np.hstack(ends), np.nan) for ends in zip(*found, strict=True))
    return least, greatest


def least_derivative(network: Staged, slopes: Interval, direction: Floats, output: int) -> Floats:
    """Bound the derivative from below, for all slopes between the given ones, in two ways. Take the better."""
    share = 2 * network.rounding
    edges = np.cumsum([len(each.bias) for stage in network.stages for each in stage.arguments])[:-1]
    queue = zip(*(np.hsplit(end, edges) for end in slopes), strict=True)
    start = np.tile(direction, (len(slopes[0]), 1))
    tangents, links = [outwards(start, start, 0)], []
    for number, stage in enumerate(network.stages, 1):
        parts = []
        for argument in stage.arguments:
            slope, move = next(queue), _total(argument, tangents, share, bias=0)
            links.append((number, argument, slope, move))
            parts.append(_product(slope, move, share))
        least, most = np.sum(parts, axis=0)
        tangents.append(outwards(least, most, share))
    # The derivative is at least `rest` plus the sum of weight times tangent, which moves back link by link.
    weights, rest = [np.zeros_like(low) for low, _ in tangents], np.full(len(start), -GRAIN)
    weights[-1][:, output] = 1
    for number, argument, slope, move in reversed(links):
        factors = np.where(_size(move) == 0, 0, weights[number] * np.array(slope))
        worst = [(factors * end).min(axis=0) for end in move]
        through = np.nan_to_num((worst[1] - worst[0]) / (move[1] - move[0])).clip(*np.sort(factors, axis=0))
        rest += np.minimum(worst[0] - through * move[0], worst[1] - through * move[1]).sum(axis=1)
        for source, matrix in argument.weights.items():
            weights[source] += through @ matrix.T
            sizes = _size(tangents[source]) @ argument.sizes[source]
            rest -= share * (np.abs(factors).max(axis=0) * sizes).sum(axis=1)
    backwards = rest + weights[0] @ direction
    best = np.fmax(tangents[-1][0][:, output], np.where(np.isfinite(backwards), backwards, np.nan))
    return np.where(np.isnan(slopes[0]).any(axis=1), np.nan, best)


def _size(interval: Interval) -> Floats:
    return np.maximum(np.abs(interval[0]), np.abs(interval[1]))


def _product(first: Interval, second: Interval, share: float) -> Interval:
    corners = np.array([np.where((a == 0) | (b == 0), 0, a * b) for a in first for b in second])
    return outwards(corners.min(axis=0), corners.max(axis=0), share)


def _total(affine: Affine, ranges: Sequence[Interval], share: float, *, bias: int) -> Interval:
    """Gains and losses are summed apart, so that a sum without losses is never bounded below zero."""

    def dot(amounts: Floats, weights: Floats) -> Floats:
        amounts, weights = amounts.clip(min=0), weights.clip(min=0)
        if (endless := np.isinf(amounts)).any():
            return np.where(endless @ weights > 0, np.inf, np.where(endless, 0, amounts) @ weights)
        return amounts @ weights

    def least(sign: int) -> Floats:
        total = np.zeros((len(ranges[0][0]), 1)) + bias * (sign * affine.bias - share * affine.bias_size)
        for source, weights in affine.weights.items():
            (low, high), doubt = ranges[source], share * affine.sizes[source]
            smallest, largest = sign * weights - doubt, sign * weights + doubt
            total += dot(low, smallest) + dot(-high, -largest) - dot(-low, largest) - dot(high, -smallest)
        return total

    return outwards(least(1), -least(-1), 0)


def _reach(tube: Tube) -> Floats:
    return np.abs(tube[0][1:]).sum(axis=0) + tube[1]


def _argument(
    affine: Affine, ranges: Sequence[Interval], tubes: Sequence[Tube], share: float
) -> tuple[Interval, Tube]:
    rows = np.zeros((*tubes[0][0].shape[:2], len(affine.bias)))
    rows[0] = affine.bias
    radius = np.zeros_like(rows[0]) + share * affine.bias_size + GRAIN
    for source, weights in affine.weights.items():
        its_rows, its_radius = tubes[source]
        rows += its_rows @ weights
        radius += its_radius @ np.abs(weights)
        radius += share * (np.abs(its_rows).sum(axis=0) + its_radius) @ affine.sizes[source]
    (low, high), reach = _total(affine, ranges, share, bias=1), _reach((rows, radius))
    return outwards(np.maximum(low, rows[0] - reach), np.minimum(high, rows[0] + reach), 0), (rows, radius)


def _result(
    stage: Stage, given: Sequence[tuple[Interval, Tube]], share: float
) -> tuple[Interval, Tube, list[Interval]]:
    (low, high), (rows, radius) = given[0]
    size = np.abs(rows).sum(axis=0) + radius
    if isinstance(stage.activation, str):
        other_range, other = given[1]
        product = rows * other[0][0] + other[0] * rows[0]
        product[0] /= 2
        radius = (
            radius * np.abs(other[0][0]) + other[1] * np.abs(rows[0]) + _reach(given[0][1]) * _reach(other)
        )
        radius += share * size * (np.abs(other[0][0]) + _reach(other))
        return _product((low, high), other_range, share), (product, radius), [other_range, (low, high)]
    values, (least, greatest), (first, last), bend, noise, inexact = behaviour(stage.activation, low, high)
    # The function leaves its chord no faster than its slopes allow, and only to one side if it bends one way.
    chord = np.nan_to_num((last - first) / (high - low)).clip(least, greatest)
    up, down = greatest - chord, chord - least
    away = (high - low) * np.where(
        np.isinf(up + down), np.minimum(up, down), np.nan_to_num(up * down / (up + down))
    )
    offsets = np.array([first - chord * low, last - chord * high])
    error = inexact * (_size(values) + np.abs(chord) * _size((low, high)) + away) + noise * (1 + high - low)
    floor = offsets.min(axis=0) - away * (bend >= 0) - error
    ceiling = offsets.max(axis=0) + away * (bend <= 0) + error
    is_level = ~(ceiling - floor < values[1] - values[0])
    chord, floor, ceiling = np.where(is_level, [0 * low, *values], [chord, floor, ceiling])
    rows = rows * chord
    rows[0] += (floor + ceiling) / 2
    radius = np.abs(chord) * (radius + share * size) + (ceiling - floor) / 2 + share * _size((floor, ceiling))
    return values, (rows, radius), [(least, greatest)]
