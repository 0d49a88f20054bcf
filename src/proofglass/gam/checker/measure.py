"""The checker's own reading of how a free unit is distributed."""

from typing import NamedTuple

import numpy as np

from proofglass.core.verification import Refuted
from proofglass.gam.checker.candidates import (
    are_amounts,
    edges,
    is_listed,
    is_stepwise,
    last_values,
)
from proofglass.gam.checker.space import Space
from proofglass.gam.model.structure import Floats


class Stretches(NamedTuple):
    """Runs of values on which a unit's score is monotone: their `[feature, stretch]` ends and probabilities."""

    first: Floats
    last: Floats
    weights: Floats


def stretches(space: Space, u: int, background: Floats | None, step: float) -> Stretches:
    """Return a unit's distribution: that of the background's rows, or else uniform over its domain."""
    model, group = space.model, list(space.groups[u])
    if background is not None:
        keys = np.nan_to_num(background[group], nan=np.pi * 1e300)
        _, distinct, counts = np.unique(keys, axis=1, return_index=True, return_counts=True)
        values = background[group][:, distinct]
        return Stretches(values, values, counts / counts.sum())
    if u in space.networks:
        raise Refuted("A network's inputs cannot be counted under the uniform measure.")
    (i,) = group
    domain, values = model.features[i].domain, space.points[u]
    if domain.is_open:
        # Each band of a scorecard counts once, and so does each special code and a missing value.
        starts_a_band = np.diff(space.alone(space.numbers, u, values)[:, 0], prepend=np.inf) != 0
        starts_a_band[values.size - len(domain.extras) :] = True
        values = values[:, starts_a_band]
    elif domain.values is None and (is_stepwise(model, i) or not is_listed(model, i)):
        return _by_length(space, u, step)
    return Stretches(values, values, np.full(values.size, 1 / values.size))


def _by_length(space: Space, u: int, step: float) -> Stretches:
    """Weigh the stretches of a range by their length. Those of a curve rise or fall by about `step` at most."""
    model, (i,) = space.model, space.groups[u]
    domain = model.features[i].domain
    first = last = edges(model, i)
    if not is_stepwise(model, i):
        last = last_values(model, i, first)
        rises = space.alone(space.numbers, u, last[None]) - space.alone(space.numbers, u, first[None])
        counts = (np.abs(rises[:, 0]) / step).astype(int) + 1
        pieces = [a + (b - a) * np.arange(n) / n for a, b, n in zip(first, last, counts, strict=True)]
        first = np.concatenate(pieces)
        first = np.unique(np.ceil(first) if domain.integer else first)
        last = last_values(model, i, first)
    # A code or a missing value counts as one more whole number, and as nothing beside an interval.
    countable = domain.integer or domain.low == domain.high
    kept, extras = are_amounts(model, i, first), domain.extras if countable else []
    weights = np.append(np.diff(first, append=domain.high + countable)[kept], np.ones(len(extras)))
    first, last = np.append(first[kept], extras), np.append(last[kept], extras)
    return Stretches(first[None], last[None], weights / weights.sum())
