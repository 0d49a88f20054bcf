"""One row of a model without trees or networks, in a few compiled calls.

A row that needs more care is left to the `Reasoner`.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from proofglass.gam.model.decision import Side
from proofglass.gam.model.structure import UNSEEN, CurveTerm, Floats, Ints, TableTerm, Term
from proofglass.gam.solve import pairs, sums
from proofglass.gam.solve.landscape import CellGrid
from proofglass.gam.solve.scores import ScaledScores


class Answer(NamedTuple):
    outcome: int
    totals: Floats
    sufficient: list[str]
    contrastive: list[str]
    flip_to: list[str | None]
    sufficient_at_least: int
    contrastive_at_least: int


class _Outcome(NamedTuple):
    sides: Ints
    """`[side, 4]`: the output that counts, the one that counts against or -1, the bar, and whether it is strict."""
    worst: Ints
    """`[side, unit]`."""
    spelled: list[list[str | None]]
    """The values that give those."""


def quick_solver(scores: ScaledScores, seconds: float) -> Callable[[Floats], Answer | None] | None:
    """Return the solver of single rows for this model, if it has one."""
    model, units = scores.model, scores.units
    has_one_each = all(len(unit.terms) <= 1 and not unit.extremes for unit in units)
    if not has_one_each or model.trees is not None or scores.decision.kind == "tolerance":
        return None
    if model.pairs:
        return _PairedRow(scores) if model.outputs == 1 and seconds >= pairs.SECONDS else None
    return _PlainRow(scores, seconds) if model.outputs * len(units) ** 2 <= sums.MOST_TABLE else None


class _PlainRow:
    def __init__(self, scores: ScaledScores, seconds: float) -> None:
        model = scores.model
        self._scores, self._seconds, self._names = scores, float(seconds), list(model.groups)
        self._pieces = _pieces(model.terms, model.outputs)
        own = [scores.alone(unit) for unit in scores.units]
        self._outcomes = [
            self._prepare(own, scores.decision.sides(k)) for k in range(len(scores.decision.labels))
        ]
        self._sides, self._worst = (np.array([each[k] for each in self._outcomes]) for k in range(2))

    def _prepare(self, own: list[Ints], sides: tuple[Side, ...]) -> _Outcome:
        scores, rows, worst, spelled = self._scores, [], [], []
        for side in sides:
            plus, minus = (side.weights.index(sign) if sign in side.weights else -1 for sign in (1, -1))
            rows.append((plus, minus, scores.number([side.bar])[0], side.strict))
            weighed = [side.weigh(table) for table in own]
            worst.append([values.min() for values in weighed])
            points = (
                unit.points[0, values.argmin()] for unit, values in zip(scores.units, weighed, strict=True)
            )
            spelled.append(
                [feature.show(point) for feature, point in zip(scores.model.features, points, strict=True)]
            )
        return _Outcome(np.array(rows), np.array(worst), spelled)

    def __call__(self, point: Floats) -> Answer | None:
        scores = self._scores
        outcome, totals, drops, sure, possible = sums.weigh_row(
            self._pieces, point, scores.model.intercept, scores.scale, scores.slack, self._sides, self._worst
        )
        if outcome < 0:
            return None
        sizes, holding, flipping = sums.sum_reasons(drops, sure, possible, self._seconds)
        held, least_held, flipped, least_flipped, side = sizes.tolist()
        if (held, flipped) != (least_held, least_flipped) and not scores.model.rounding:
            return None
        flips, names, values = flipping[:flipped].tolist(), self._names, self._outcomes[outcome].spelled[side]
        return Answer(
            outcome,
            totals,
            [names[u] for u in holding[:held].tolist()],
            [names[u] for u in flips],
            [values[u] for u in flips],
            least_held,
            least_flipped,
        )


class _PairedRow:
    def __init__(self, scores: ScaledScores) -> None:
        model, grid = scores.model, CellGrid(scores)
        self._scores, self._grid, self._names = scores, grid, list(model.groups)
        self._pieces = _pieces([term for unit in scores.units for term in unit.terms], 1)
        self._ends, self._pair_scores = (
            tuple(np.array(grid.edges).T),
            grid.pairwise(Side((1,), 0, False)).double,
        )
        sides = [scores.decision.sides(outcome) for outcome in range(len(scores.decision.labels))]
        self._sides = [[(side, scores.number([side.bar])[0]) for side in own] for own in sides]
        self._compiled = {side: grid.pairwise(side) for own in sides for side in own}
        # Units with fewer cuts are padded with NaN, which no value reaches.
        self._cuts = np.full((len(scores.units), max(map(len, grid.cuts.values()))), np.nan)
        for unit, cuts in grid.cuts.items():
            self._cuts[unit, : len(cuts)] = cuts
        self._lasts = np.diff(grid.starts, append=len(grid.owner)) - 1

    def __call__(self, point: Floats) -> Answer | None:
        scores = self._scores
        mains, totals, fits = sums.evaluate_row(self._pieces, point, scores.model.intercept, scores.scale)
        own = self._cells(point)
        paired = self._pair_scores[own[self._ends[0]], own[self._ends[1]]].sum()
        for outcome, ((side, bar), *others) in enumerate(self._sides if fits else ()):
            sign, compiled = side.weights[0], self._compiled[side]
            if others or (margin := int(sign * (mains[-1, 0] + paired) - bar)) < compiled.keeps:
                continue
            witnesses, safe, flipped, choice, harms = pairs.pair_reasons(
                compiled, own, sign * mains[:-1, 0], margin
            )
            if not len(witnesses):
                break
            order, points = np.argsort(-harms, kind="stable"), self._grid.landscape(side).point[choice]
            held, flips = order[~safe[order]].tolist(), order[flipped[order]].tolist()
            return Answer(
                outcome,
                totals + paired / scores.scale,
                [self._names[u] for u in held],
                [self._names[u] for u in flips],
                [scores.model.features[u].show(scores.units[u].points[0, points[u]]) for u in flips],
                len(held),
                len(flips),
            )
        return None

    def _cells(self, point: Floats) -> Ints:
        """This is `CellGrid.cells_of` for all units at once."""
        bins = np.where(np.isnan(point), 0, 1 + (self._cuts <= point[:, None]).sum(axis=1))
        return self._grid.starts + np.where(point == UNSEEN, self._lasts, np.minimum(bins, self._lasts))


def _pieces(terms: Sequence[Term], outputs: int) -> sums.Pieces:
    """Return these terms of single features as cubic pieces."""
    firsts, origins, coefficients = [], [], []
    for term in terms:
        if isinstance(term, TableTerm):
            cuts, by_power = term.cuts[0], np.roll(term.scores[1:], 1, axis=0)[:, None]
            origins.append(np.zeros(len(cuts) + 3))
            by_power = np.vstack([term.scores[:1, None], by_power])
        else:
            assert isinstance(term, CurveTerm)
            cuts, by_power = term.breaks, np.pad(term.coefficients, ((2, 0), (0, 0), (0, 0)))
            origins.append(np.append([0, 0], term.origins))
            by_power[:2, 0] = term.missing
        firsts.append(np.append([np.nan, UNSEEN, np.nextafter(UNSEEN, 0)], cuts))
        coefficients.append(np.pad(by_power, ((0, 0), (0, 4 - by_power.shape[1]), (0, 0))))
    features = np.array([term.features[0] for term in terms], dtype=np.int64)
    starts = np.cumsum([0, *map(len, firsts)])
    empty = np.empty((0, 4, outputs))
    return (
        features,
        starts,
        np.concatenate([[], *firsts]),
        np.concatenate([[], *origins]),
        np.vstack([empty, *coefficients]),
    )
