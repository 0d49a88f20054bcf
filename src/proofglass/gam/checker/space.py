"""The checker's view of a model: each unit's candidate values."""

import time

import numpy as np

from proofglass.core.run import Run
from proofglass.core.text import read_json
from proofglass.core.verification import Refuted, Unavailable, Verifier
from proofglass.gam.checker.candidates import candidates
from proofglass.gam.checker.networks import never_below
from proofglass.gam.checker.numbers import Arithmetic, bins, numbers_for
from proofglass.gam.model.decision import Side
from proofglass.gam.model.structure import Amounts, Floats, Mask, Model, NetworkTerm, Term, differs


class Space:
    """A model's units, which are its features or the inputs of one network, and their candidate values."""

    def __init__(self, run: Run, model: Model, bar: float, columns: Floats) -> None:
        self.model, self.groups, self._run = model, list(model.groups.values()), run
        self.mains: list[list[Term]] = []
        """The terms that read one unit alone."""
        self.networks: dict[int, NetworkTerm] = {}
        self.points: list[Floats] = []
        """`[feature, point]`: values that include a unit's extremes, or the two corners of a network's box."""
        farthest: dict[int, Floats] = {}
        for u, group in enumerate(self.groups):
            mains = [term for term in model.terms_of[group[0]] if set(term.features) <= set(group)]
            if mains and isinstance(mains[0], NetworkTerm):
                self.networks[u] = mains[0]
                domains = [model.features[i].domain for i in group]
                points = np.array([(domain.low, domain.high) for domain in domains], dtype=float)
                farthest.update(zip(group, np.abs(points).max(axis=1, keepdims=True), strict=True))
            else:
                points = candidates(model, group[0])[None]
                farthest[group[0]] = points[0]
            self.mains.append(mains)
            self.points.append(points)
        self.numbers = numbers_for(model, bar, farthest, columns)
        self._worst: dict[tuple[bool, tuple[int, ...]], tuple[list[Floats], Amounts]] = {}
        self.settings = run.settings
        self._patience = 60 + 100 * float(run.settings["time_limit"])
        self.begin()

    def begin(self) -> None:
        """Start the clock for one row."""
        self._deadline = time.monotonic() + self._patience

    def tick(self) -> None:
        if time.monotonic() > self._deadline:
            raise Unavailable(f"One proof took the checker more than {self._patience:.0f} seconds.")

    def alone(self, numbers: Arithmetic, u: int, points: Floats) -> Amounts:
        """Return `[point, output]`: what a unit's own terms give."""
        return numbers.add(self.mains[u], dict(zip(self.groups[u], points, strict=True)), points.shape[1])

    def main(self, numbers: Arithmetic, u: int, points: Floats, side: Side) -> Amounts:
        """Return what they add to a side's margin."""
        return self.alone(numbers, u, points).dot(np.array(side.weights))

    def worst(self, numbers: Arithmetic, side: Side) -> tuple[list[Floats], Amounts]:
        """Return each unit's worst point in each bin of its pairs, and how much lower a network may go."""
        key = (bool(numbers.error), side.weights)
        if key not in self._worst:
            kept, gaps = [], np.zeros(len(self.groups))
            for u in range(len(self.groups)):
                if u in self.networks:
                    points, gaps[u] = self._stored_extreme(u, side)
                else:
                    points = self._worst_in_each_cell(numbers, u, side)
                kept.append(points)
            self._worst[key] = kept, numbers.of(gaps)
        return self._worst[key]

    def _worst_in_each_cell(self, numbers: Arithmetic, u: int, side: Side) -> Floats:
        """Pairs cannot tell apart the points of one cell, so only the one with the least own score matters."""
        (i,), points = self.groups[u], self.points[u]
        pairs = [pair for pair in self.model.pairs if i in pair.features]
        by_pair = [bins(pair.cuts[pair.features.index(i)], points[0]).tolist() for pair in pairs]
        scores = self.main(numbers, u, points, side).tolist()
        worst: dict[tuple[int, ...], int] = {}
        for k, score in enumerate(scores):
            cell = tuple(own_bins[k] for own_bins in by_pair)
            if cell not in worst or score < scores[worst[cell]]:
                worst[cell] = k
        return points[:, list(worst.values())]

    def allows(self, columns: Floats, own: Floats) -> Mask:
        """Return whether each column takes, for each unit, values of the domain or the row's own."""
        allowed = np.ones(columns.shape[1], dtype=bool)
        for group in map(list, self.groups):
            inside = np.all([self.model.features[i].domain.contains(columns[i]) for i in group], axis=0)
            allowed &= inside | ~differs(columns[group], own[group]).any(axis=0)
        return allowed

    def hold_unused(self, verifier: Verifier) -> None:
        """Say so if no proof needed the stored bounds on the networks."""
        if not self._worst:
            verifier.hold("components.json")

    def _stored_extreme(self, u: int, side: Side) -> tuple[Floats, float]:
        """Return the run's low point of a network, after proving that nothing lies more than its gap below it."""
        name, (low, high) = list(self.model.groups)[u], self.points[u].T
        listed = read_json(self._run.path("components.json"))["extremes"]
        (found,) = (each for each in listed if (each["unit"], tuple(each["weights"])) == (name, side.weights))
        point, gap = np.array(found["point"], dtype=float), float(found["gap"])
        bound = self.main(self.numbers, u, point[:, None], side)[0] - gap + self.numbers.error / 64
        is_inside = ((low <= point) & (point <= high)).all()
        if not (is_inside and never_below(self.networks[u], side.weights, low, high, bound)):
            raise Refuted(f'The stored bound on the network of "{name}" does not hold.')
        return point[:, None], gap
