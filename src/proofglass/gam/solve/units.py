"""Each feature's domain reduced to finitely many points, among which every extreme lies."""

import itertools
import json
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from proofglass.core.errors import InputError
from proofglass.gam.model.segments import bands, roundest, segments
from proofglass.gam.model.structure import (
    LARGEST_WEIGHT,
    CurveTerm,
    Floats,
    Model,
    NetworkTerm,
    Term,
)
from proofglass.gam.solve.boxes import Least, minimise

_LISTED_INTEGERS = 2048


@dataclass(frozen=True, kw_only=True, eq=False)
class Unit:
    """What a reason holds or frees: one feature, or the inputs of one network."""

    name: str
    features: tuple[int, ...]
    terms: tuple[Term, ...]
    """The terms that read nothing else."""
    points: Floats
    """`[feature, point]`. Numbers are in order, and special codes and a missing value come last."""
    spans: Floats | None = None
    """For a bounded range of numbers, `[point, 2]`: the segment that each point stands for or is an end of."""
    complete: bool = True
    """Whether the points give every score that the unit can have, and not only the extremes."""
    extremes: dict[tuple[int, ...], Least] = field(default_factory=dict)
    """For a network, how well the least value is known for each weighting of the outputs."""

    @property
    def columns(self) -> dict[int, Floats]:
        return dict(zip(self.features, self.points, strict=True))

    @property
    def size(self) -> int:
        return self.points.shape[1]


def build_units(model: Model) -> tuple[Unit, ...]:
    units = tuple(_unit(model, name, features) for name, features in model.groups.items())
    for unit, term in ((each, term) for each in units for term in each.terms):
        with np.errstate(all="ignore"):
            undefined = ~(np.abs(term.evaluate(unit.columns)) < LARGEST_WEIGHT).all(axis=1)
        if undefined.any():
            value = model.features[unit.features[0]].show(unit.points[0, undefined.argmax()]) or "missing"
            problem = f"the model has no finite score for {value}"
            raise InputError("the domain", f'feature "{unit.name}"', problem, "Narrow it with --domain")
    return units


def _unit(model: Model, name: str, features: tuple[int, ...]) -> Unit:
    terms = tuple(term for term in model.terms_of[features[0]] if set(term.features) <= set(features))
    if terms and isinstance(network := terms[0], NetworkTerm):
        domains = [model.features[i].domain for i in features]
        low, high = np.array([(domain.low, domain.high) for domain in domains], dtype=float).T
        extremes = {weights: minimise(network, weights, low, high) for weights in weightings(model.outputs)}
        points = np.stack([least.point for least in extremes.values()], axis=1)
        return Unit(
            name=name, features=features, terms=terms, points=points, complete=False, extremes=extremes
        )
    domain, spans, complete = model.features[features[0]].domain, None, True
    if domain.values is not None:
        values = np.sort(np.array(domain.values, dtype=float))
    elif domain.is_open:
        values = bands(model, features[0])
    elif not any(isinstance(term, CurveTerm) for term in terms):
        spans = segments(model, features[0])
        values = roundest(spans)
    elif domain.integer and domain.high - domain.low < _LISTED_INTEGERS:
        values = np.arange(domain.low, domain.high + 1, dtype=float)
    else:
        ends = segments(model, features[0])
        values, spans, complete = ends.ravel(), np.repeat(ends, 2, axis=0), False
    points = np.append(values, domain.extras)
    return Unit(
        name=name, features=features, terms=terms, points=points[None], spans=spans, complete=complete
    )


def weightings(outputs: int) -> list[tuple[int, ...]]:
    """Return the weights of every side that a decision on so many outputs can have."""
    if outputs == 1:
        return [(1,), (-1,)]
    pairs = itertools.permutations(range(outputs), 2)
    return [tuple((k == plus) - (k == minus) for k in range(outputs)) for plus, minus in pairs]


def components(units: Sequence[Unit]) -> dict[str, str]:
    """Return the artefact with what is known of each network's extremes, if the model has a network."""
    found = [
        {"unit": unit.name, "weights": weights, "point": least.point.tolist(), "gap": least.gap}
        for unit in units
        for weights, least in unit.extremes.items()
    ]
    return {"components.json": json.dumps({"format": 1, "extremes": found})} if found else {}
