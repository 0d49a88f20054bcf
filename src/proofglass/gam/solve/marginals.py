"""The distribution of each unit, as weighted stretches whose scores lie between those at their ends."""

from dataclasses import dataclass

import numpy as np

from proofglass.gam.model.structure import Floats
from proofglass.gam.solve.scores import ScaledScores
from proofglass.gam.solve.units import Unit


@dataclass(frozen=True)
class Marginal:
    first: Floats
    """`[feature, stretch]`."""
    last: Floats
    weights: Floats


def marginal(scores: ScaledScores, unit: Unit, background: Floats | None, step: float = np.inf) -> Marginal:
    """Return a unit's distribution. Stretches of a curve rise or fall by about `step` at most."""
    if background is not None:
        # NaN never equals itself, so rows are compared as bits.
        bits, counts = np.unique(background[list(unit.features)].view(np.int64), axis=1, return_counts=True)
        values = np.ascontiguousarray(bits).view(np.float64)
        return Marginal(values, values, counts / counts.sum())
    if unit.spans is None:
        return Marginal(unit.points, unit.points, np.full(unit.size, 1 / unit.size))
    domain = scores.model.features[unit.features[0]].domain
    low, high = unit.spans.T if unit.complete else _divided(scores, unit, step, domain.integer)
    countable = domain.integer or domain.low == domain.high
    weights = high - low + 1 if countable else np.minimum(np.nextafter(high, np.inf), domain.high) - low
    high = low if unit.complete else high
    if countable:
        extras = domain.extras
        low, high = np.append(low, extras), np.append(high, extras)
        weights = np.append(weights, np.ones(len(extras)))
    return Marginal(low[None], high[None], weights / weights.sum())


def _divided(scores: ScaledScores, unit: Unit, step: float, integer: bool) -> tuple[Floats, Floats]:
    assert unit.spans is not None
    spans = unit.spans[::2]
    ends = scores.alone(unit)[: 2 * len(spans), 0].reshape(-1, 2)
    parts = np.abs(np.diff(ends)[:, 0]) // step + 1
    pieces = [np.linspace(a, b, int(n), endpoint=False) for (a, b), n in zip(spans, parts, strict=True)]
    starts = np.concatenate(pieces)
    starts = np.unique(np.floor(starts) if integer else starts)
    ends = starts[1:] - 1 if integer else np.nextafter(starts[1:], -np.inf)
    return starts, np.append(ends, spans[-1, 1])
