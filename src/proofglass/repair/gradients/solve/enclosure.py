"""Bounds on a network's derivative over cells of its input space. They hold in real arithmetic.

The derivative depends on the input only through the slope of each unit. So the units' values are bounded first, which
bounds their slopes, and then the derivative is bounded for all such slopes.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from proofglass.repair.gradients.model.constraints import Floats
from proofglass.repair.gradients.model.stages import Affine, Stage, Staged
from proofglass.repair.gradients.solve.curves import band_of, curve_of
from proofglass.repair.gradients.solve.intervals import TINY, Span, Summing

_SPLIT_UNITS = 3

Slopes = list[Span]
"""For every argument of every stage, in their order."""
Mask = NDArray[np.bool_]


class _Form(NamedTuple):
    """Each unit as a centre + linear terms in the input + an error, which keeps cancellation."""

    centre: Floats
    terms: Floats
    error: Floats

    @property
    def reach(self) -> Floats:
        return np.abs(self.terms).sum(axis=1) + self.error


class Judgement(NamedTuple):
    settled: Mask
    blame: Floats
    """By cell and input, how much of the bounds' looseness comes from the cell's width in that input."""


class Enclosure:
    def __init__(self, network: Staged) -> None:
        self._stages = network.stages
        # More than the checker allows, so that it can confirm whatever is settled here.
        self._rounding = 1e-12 + 8 * network.rounding
        self._sums = [
            (number, Summing(argument, self._rounding))
            for number, stage in enumerate(network.stages, 1)
            for argument in stage.arguments
        ]
        self.units = sum(len(summing.affine.bias) for _, summing in self._sums)

    def at_points(self, points: Floats, direction: Floats, output: int) -> tuple[Floats, Floats]:
        """Return the output and its derivative, quickly and with no allowance for rounding."""
        values, tangents = self._forwards(points, direction)
        return values[-1][:, output], tangents[-1][:, output]

    def is_defined(self, points: Floats) -> Mask:
        """Say at which points every unit has a finite value."""
        values, _ = self._forwards(points, np.zeros(points.shape[1]))
        return np.all([np.isfinite(each).all(axis=1) for each in values], axis=0)

    @np.errstate(all="ignore")
    def extremes(self, low: Floats, high: Floats) -> Floats:
        """Return the corners of one cell at which some unit's linear terms are least or greatest."""
        terms = np.hstack([each[0] for each in self._slopes(low[None], high[None])[1]]).T
        is_high = np.zeros((2 * len(terms), len(low)), bool)
        is_high[:, high > low] = np.vstack([terms > 0, terms < 0])
        return np.where(np.unique(is_high, axis=0), high, low)

    @np.errstate(all="ignore")
    def _forwards(self, points: Floats, direction: Floats) -> tuple[list[Floats], list[Floats]]:
        values, tangents = [points], [np.broadcast_to(direction, points.shape)]
        for stage in self._stages:
            given = [_apply(each.weights, values) + each.bias for each in stage.arguments]
            moves = [_apply(each.weights, tangents) for each in stage.arguments]
            if isinstance(stage.activation, str):
                values.append(given[0] * given[1])
                tangents.append(moves[0] * given[1] + given[0] * moves[1])
            else:
                curve = curve_of(stage.activation)
                values.append(curve.value(given[0]))
                tangents.append(np.where(moves[0] == 0, 0, curve.slope(given[0]) * moves[0]))
        return values, tangents

    @np.errstate(all="ignore")
    def bounds(self, low: Floats, high: Floats, direction: Floats, output: int) -> Span:
        """Return the least and greatest derivative in each cell, on either side of any kink."""
        slopes, _, is_defined = self._slopes(low, high)
        least, greatest = (self._least(slopes, sign * direction, output)[0] for sign in (1, -1))
        return Span(np.where(is_defined, least, -np.inf), np.where(is_defined, -greatest, np.inf))

    @np.errstate(all="ignore")
    def judge(
        self, low: Floats, high: Floats, floors: Sequence[tuple[Floats, float]], output: int
    ) -> Judgement:
        """Say for each cell whether the derivative along every direction stays above its floor throughout."""
        slopes, terms, is_defined = self._slopes(low, high)
        settled, blame = is_defined.copy(), np.zeros_like(low)
        for direction, floor in floors:
            least, losses = self._least(slopes, direction, output)
            fails = np.flatnonzero(~(least >= floor))
            fails = fails[
                ~self._holds_by_cases([each.rows(fails) for each in slopes], direction, floor, output)
            ]
            settled[fails] = False
            for loss, moves in zip(losses, terms, strict=True):
                sizes = np.abs(moves[fails])
                shares = np.nan_to_num(loss[fails] / sizes.sum(axis=1), posinf=0)
                blame[np.ix_(fails, (high > low).any(axis=0))] += (sizes @ shares[:, :, None])[:, :, 0]
        return Judgement(settled, np.where(is_defined[:, None], np.nan_to_num(blame), 0))

    def _holds_by_cases(self, slopes: Slopes, direction: Floats, floor: float, output: int) -> Mask:
        """No halving separates kinks that cross, so a few units are tried at each of their extreme slopes.

        The derivative is linear in each slope, which makes those the only cases.
        """
        least, greatest = (np.hstack(ends) for ends in zip(*slopes, strict=True))
        rank, edges = np.cumsum(least < greatest, axis=1), np.cumsum([s.low.shape[1] for s in slopes])[:-1]
        holds = (
            (rank[:, -1] > 1) & (rank[:, -1] <= 2 * _SPLIT_UNITS) & np.isfinite(greatest - least).all(axis=1)
        )
        for case in itertools.product([False, True], repeat=_SPLIT_UNITS):
            if not holds.any():
                break
            order, ends = rank[holds], (least[holds], greatest[holds])
            chosen = np.where(np.array(case)[order.clip(1, _SPLIT_UNITS) - 1], *ends)
            fixed = (np.hsplit(np.where(order <= _SPLIT_UNITS, chosen, end), edges) for end in ends)
            holds[holds] = self._least(list(map(Span, *fixed)), direction, output)[0] >= floor
        return holds

    def _slopes(self, low: Floats, high: Floats) -> tuple[Slopes, list[Floats], Mask]:
        """Also return each argument's linear terms, and whether every function is defined throughout the cell."""
        centre, radius = (low + high) / 2, (high - low) / 2
        terms = (radius[:, :, None] * np.eye(low.shape[1]))[:, (high > low).any(axis=0)]
        spans = [Span(low, high).widened(0)]
        forms = [_Form(centre, terms, self._rounding * spans[0].size)]
        slopes, moves, sums = [], [], iter(self._sums)
        sizes = [spans[0].size]
        for stage in self._stages:
            given = [self._argument(next(sums)[1], spans, forms, sizes) for _ in stage.arguments]
            span, form, its_slopes = self._activate(stage, given)
            spans.append(span)
            forms.append(form)
            sizes.append(np.abs(form.centre) + form.reach)
            slopes += its_slopes
            moves += [each.terms for _, each in given]
        is_finite = np.isfinite(np.hstack([span.size for span in spans]))
        return slopes, moves, np.asarray(is_finite.all(axis=1))

    def _argument(
        self, summing: Summing, spans: list[Span], forms: list[_Form], sizes: list[Floats]
    ) -> tuple[Span, _Form]:
        affine: Affine = summing.affine
        centre = np.zeros((len(sizes[0]), 1)) + affine.bias
        terms = np.zeros((*forms[0].terms.shape[:2], len(affine.bias)))
        error = self._rounding * (_apply(affine.sizes, sizes) + affine.bias_size) + TINY + 0 * centre
        for source, weight in affine.weights.items():
            its = forms[source]
            centre += its.centre @ weight
            terms += (its.terms.reshape(-1, len(weight)) @ weight).reshape(terms.shape)
            error += its.error @ np.abs(weight)
        form, plain = _Form(centre, terms, error), summing(spans, with_bias=True)
        reach = form.reach
        return Span(np.maximum(plain.low, centre - reach), np.minimum(plain.high, centre + reach)).widened(
            0
        ), form

    def _activate(self, stage: Stage, given: Sequence[tuple[Span, _Form]]) -> tuple[Span, _Form, Slopes]:
        span, form = given[0]
        size = np.abs(form.centre) + form.reach
        if isinstance(stage.activation, str):
            other_span, other = given[1]
            terms = form.terms * other.centre[:, None] + other.terms * form.centre[:, None]
            error = (
                form.error * np.abs(other.centre)
                + other.error * np.abs(form.centre)
                + form.reach * other.reach
            )
            error += self._rounding * size * (np.abs(other.centre) + other.reach)
            product = span.times(other_span).widened(self._rounding)
            return product, _Form(form.centre * other.centre, terms, error), [other_span, span]
        values, slopes, line, (below, above) = band_of(stage.activation, span)
        error = np.abs(line) * (form.error + self._rounding * size) + (above - below) / 2
        error += self._rounding * np.maximum(-below, above)
        return (
            values,
            _Form(line * form.centre + (below + above) / 2, line[:, None] * form.terms, error),
            [slopes],
        )

    def _least(self, slopes: Slopes, direction: Floats, output: int) -> tuple[Floats, list[Floats]]:
        """Return a lower bound on the derivative, and what the doubt about each unit's slope costs it.

        Intervals go forwards, and keep signs. Then the output's weight on each unit goes backwards, and keeps
        cancellation: the least of slope times tangent is concave in the tangent, and so lies above its chord.
        """
        start = np.broadcast_to(direction, (len(slopes[0].low), len(direction)))
        tangents, moves = [Span(start, start).widened(0)], []
        for (number, summing), slope in zip(self._sums, slopes, strict=True):
            moves.append(summing(tangents, with_bias=False))
            part = moves[-1].times(slope).widened(self._rounding)
            if number < len(tangents):
                part = Span(*np.add(part, tangents.pop())).widened(self._rounding)
            tangents.append(part)
        sizes, effects = [each.size for each in tangents], [np.zeros(each.low.shape) for each in tangents]
        effects[-1][:, output] = 1
        total, losses = np.full(len(start), -TINY), []
        for (number, summing), slope, (low, high) in reversed(
            list(zip(self._sums, slopes, moves, strict=True))
        ):
            # A unit that does not move adds nothing, even where its slope is infinite.
            ends = [np.where((low == 0) & (high == 0), 0, effects[number] * end) for end in slope]
            small, large = np.minimum(*ends), np.maximum(*ends)
            at_low, at_high = np.minimum(small * low, large * low), np.minimum(small * high, large * high)
            chord = np.where(high > low, (at_high - at_low) / (high - low), small).clip(small, large)
            size = np.maximum(-small, large) * _apply(summing.affine.sizes, sizes)
            total += (np.minimum(at_low - chord * low, at_high - chord * high) - self._rounding * size).sum(
                axis=1
            )
            losses.append((large - small) * np.maximum(-low, high))
            for source, weight in summing.affine.weights.items():
                effects[source] += chord @ weight.T
        total += effects[0] @ direction
        return np.fmax(tangents[-1].low[:, output], np.where(total < np.inf, total, np.nan)), losses[::-1]


def _apply(weights: dict[int, Floats], sources: Sequence[Floats]) -> Floats:
    return sum((sources[n] @ weight for n, weight in weights.items()), np.zeros((len(sources[0]), 1)))
