"""One row of a model without pairs, in two compiled calls. A row that needs more care is left to the `Reasoner`."""

from typing import NamedTuple

import numpy as np

from proofglass.gam.model.decision import Side
from proofglass.gam.model.structure import UNSEEN, CurveTerm, Floats, Ints, Model, TableTerm
from proofglass.gam.solve import sums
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


def is_plain_sum(scores: ScaledScores) -> bool:
    model = scores.model
    has_one_each = all(len(unit.terms) <= 1 and not unit.extremes for unit in scores.units)
    fits = model.outputs * len(scores.units) ** 2 <= sums.MOST_TABLE
    return has_one_each and fits and not model.interacts and scores.decision.kind != "tolerance"


class SingleRow:
    def __init__(self, scores: ScaledScores, seconds: float) -> None:
        model = scores.model
        self._scores, self._seconds, self._names = scores, float(seconds), list(model.groups)
        self._pieces = _pieces(model)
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


def _pieces(model: Model) -> tuple[Ints, Ints, Floats, Floats, Floats]:
    """Return every term as cubic pieces, in the form that `sums.weigh_row` takes."""
    firsts, origins, coefficients = [], [], []
    for term in model.terms:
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
    features = np.array([term.features[0] for term in model.terms], dtype=np.int64)
    starts = np.cumsum([0, *map(len, firsts)])
    empty = np.empty((0, 4, model.outputs))
    return (
        features,
        starts,
        np.concatenate([[], *firsts]),
        np.concatenate([[], *origins]),
        np.vstack([empty, *coefficients]),
    )
