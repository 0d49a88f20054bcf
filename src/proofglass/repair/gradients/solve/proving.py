"""Proving or refuting a model's constraints over their boxes, as the model is."""

import time
from collections.abc import Mapping, Sequence

import numpy as np
from torch.nn import Module

from proofglass.repair.gradients.model.constraints import Box, Derivative, Floats, Monotone
from proofglass.repair.gradients.model.evidence import OPEN, Counterexample, Outcome
from proofglass.repair.gradients.model.problem import Problem, boxes_of, refusal
from proofglass.repair.gradients.model.readings import Reading, read_all
from proofglass.repair.gradients.model.stages import read_stages
from proofglass.repair.gradients.solve.bisection import Floors, Partition, bisect, floors_of
from proofglass.repair.gradients.solve.counterexamples import (
    broken,
    confirmed,
    hunt,
    in_number_type,
    with_span,
)
from proofglass.repair.gradients.solve.enclosure import Enclosure
from proofglass.repair.gradients.solve.quadrature import choose_panels


class Prover:
    """The boxes of one problem, and the seconds that are left for halving them."""

    def __init__(self, problem: Problem, time_limit: float, seed: int) -> None:
        self.seconds, self.boxes = time_limit, boxes_of(problem)
        self._problem, self._random = problem, np.random.default_rng(seed)

    def partitions(self, model: Module, *, all_or_none: bool) -> dict[int, Partition]:
        """With `all_or_none`, no box is halved once any has a counterexample."""
        if not self.boxes:
            return {}
        enclosure, began = Enclosure(read_stages(model, self._problem)), time.monotonic()
        found = {number: self._first_look(enclosure, number) for number in self.boxes}
        pending = [n for n, (axes, points) in found.items() if axes[0] == OPEN and not len(points)]
        for place, number in enumerate(pending):
            if all_or_none and any(len(points) for _, points in found.values()):
                break
            now = time.monotonic()
            until = now + (began + self.seconds - now) / (len(pending) - place)
            found[number] = self._bisect(enclosure, number, until)
        self.seconds -= time.monotonic() - began
        return found

    def outcome(self, model: Module, readings: Sequence[Reading]) -> Outcome:
        """Settle each box on its own, for a model that is not edited."""
        partitions = self.partitions(model, all_or_none=False)
        return Outcome({}, readings, readings, trees_of(partitions), self.counterexamples(model, partitions))

    def counterexamples(
        self, model: Module, partitions: Mapping[int, Partition]
    ) -> dict[int, Counterexample]:
        """Return for each broken box one point that the deployed model can be given."""
        broken = {number: points for number, (_, points) in partitions.items() if len(points)}
        if not broken:
            return {}
        enclosure, dtype = Enclosure(read_stages(model, self._problem)), next(model.parameters()).dtype
        found = {}
        for number, points in broken.items():
            each, floors = self._of(number)
            assert each.over
            rounded = confirmed(enclosure, in_number_type(points, each.over, dtype), floors, each.output)
            point = (rounded if len(rounded) else points)[0]
            found[number] = (
                with_span(enclosure, point, each.over, floors[0][0], each.output, dtype)
                if isinstance(each, Monotone)
                else Counterexample(point, None)
            )
        return found

    def _of(self, number: int) -> tuple[Derivative, Floors]:
        return self.boxes[number], floors_of(self.boxes[number], self._problem.names)

    def _first_look(self, enclosure: Enclosure, number: int) -> Partition:
        """Try the box as one cell, and then look for counterexamples. Both take a moment."""
        whole, (each, floors) = self._bisect(enclosure, number, -np.inf), self._of(number)
        if whole.axes[0] != OPEN or not each.over:
            return whole
        points = [hunt(enclosure, each.over, *side, each.output, self._random) for side in floors]
        found = confirmed(enclosure, np.concatenate([*points, whole.counterexamples]), floors, each.output)
        return Partition(whole.axes, found if len(found) else self._in_corners(enclosure, number))

    def _in_corners(self, enclosure: Enclosure, number: int) -> Floats:
        """No sample meets one corner among millions, nor the end of a range at which a logarithm fails."""
        each, floors = self._of(number)
        assert each.over
        low, high = each.over.low.ravel(), each.over.high.ravel()
        corners = enclosure.extremes(low, high)
        found = broken(enclosure, corners, floors, each.output)
        if not len(found) and len(undefined := corners[~enclosure.is_defined(corners)]):
            corner, names = undefined[0], np.array(self._problem.names)
            is_to_blame = ~enclosure.is_defined(np.where(np.eye(len(low)), corner, (low + high) / 2))
            named = is_to_blame if is_to_blame.any() else slice(None)
            place = Box(low=corner[named], high=corner[named]).words(names[named].tolist())
            mend = "Keep the box to where the model is defined, as above 0 for a logarithm"
            raise refusal(number, f"the model meets a NaN or an infinity in its box, at {place}", mend)
        return found

    def _bisect(self, enclosure: Enclosure, number: int, until: float) -> Partition:
        each, floors = self._of(number)
        assert each.over
        return bisect(
            enclosure, each.over, floors, each.output, until=until, label=f"Proving constraint {number}"
        )


def trees_of(partitions: Mapping[int, Partition]) -> dict[int, np.ndarray]:
    return {number: partition.axes for number, partition in partitions.items()}


def examine(model: Module, problem: Problem, time_limit: float, seed: int) -> Outcome:
    readings = read_all(model, problem, panels=choose_panels(model, problem))
    return Prover(problem, time_limit, seed).outcome(model, readings)
