"""Whether the score ever falls as one feature moves. Pairs add nothing hard: each partner acts alone."""

from typing import NamedTuple

import numpy as np

from proofglass.gam.model.decision import Side
from proofglass.gam.model.structure import Amount, Floats, Ints, TableTerm
from proofglass.gam.solve.scores import ScaledScores


class Fall(NamedTuple):
    witness: Floats | None
    """Two inputs, as `[feature, 2]`."""
    depth: Amount
    """How far the side falls between them."""
    most: Amount
    """A bound on any fall."""


def steepest_fall(scores: ScaledScores, u: int, side: Side, *, with_missing: bool = False) -> Fall:
    """With pairs, return the neighbours with the steepest fall, and otherwise the ends of the deepest."""
    exact, unit, model = scores.exact, scores.units[u], scores.model
    (feature,) = unit.features
    values = unit.points[0, : unit.size - (0 if with_missing else len(model.features[feature].domain.extras))]
    if len(values) < 2:
        return Fall(None, 0, 0)
    levels = side.weigh(exact.main(unit.terms, {feature: values}, len(values)))
    witness = any_input(scores)[:, None].repeat(2, axis=1)
    if not model.pairs:
        falls = np.maximum.accumulate(levels) - levels
        last = int(falls.argmax())
        witness[feature] = values[[int(levels[: last + 1].argmax()), last]]
        return Fall(witness, falls[last], falls[last])
    rises = np.diff(levels)
    partners: dict[int, list[TableTerm]] = {}
    for pair in (pair for pair in model.pairs if feature in pair.features):
        partners.setdefault(sum(pair.features) - feature, []).append(pair)
    points = {other.features[0]: other.points[0] for other in scores.units}
    worst = {}
    for partner, pairs in partners.items():
        own, rank = _distinct(pairs, feature, values)
        theirs, _ = _distinct(pairs, partner, points[partner])
        grid = {feature: own[:, None], partner: theirs[None]}
        table = np.sum([side.weigh(exact.term(pair, grid)) for pair in pairs], axis=0)
        moves = np.flatnonzero(np.diff(rank))
        steps = table[rank[moves + 1]] - table[rank[moves]]
        worst[partner] = np.full(len(rises), theirs[0])
        worst[partner][moves] = theirs[steps.argmin(axis=1)]
        rises[moves] += steps.min(axis=1)
    step = int(rises.argmin())
    witness[feature] = values[step : step + 2]
    for partner, choices in worst.items():
        witness[partner] = choices[step]
    return Fall(witness, -rises[step], -np.minimum(rises, 0).sum())


def any_input(scores: ScaledScores) -> Floats:
    point = np.empty(len(scores.model.features))
    for unit in scores.units:
        point[list(unit.features)] = unit.points[:, 0]
    return point


def _distinct(pairs: list[TableTerm], feature: int, values: Floats) -> tuple[Floats, Ints]:
    """Return one value for each bin that the pairs tell apart, and which of them each value is like."""
    bins = [pair.bins(dict.fromkeys(pair.features, values))[pair.features.index(feature)] for pair in pairs]
    _, first, rank = np.unique(bins, axis=1, return_index=True, return_inverse=True)
    return values[first], rank.ravel()
