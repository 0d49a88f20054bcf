"""Finding an edit: solve, try it on the real model, and feed back whatever still fails."""

from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from proofglass.core.progress import progress, track
from proofglass.models.patch import changed
from proofglass.repair.gradients.model.constraints import Derivative
from proofglass.repair.gradients.model.evidence import LastEdit
from proofglass.repair.gradients.model.problem import Problem, boxes_of
from proofglass.repair.gradients.model.readings import Reading, read_all, read_derivatives
from proofglass.repair.gradients.model.stages import read_stages
from proofglass.repair.gradients.options import Norm
from proofglass.repair.gradients.solve.bisection import Partition, bisect
from proofglass.repair.gradients.solve.cells import box_system
from proofglass.repair.gradients.solve.enclosure import Enclosure
from proofglass.repair.gradients.solve.layer import Delta, Layer
from proofglass.repair.gradients.solve.linearise import linearise
from proofglass.repair.gradients.solve.program import InfeasibleError, Program, whitening

_MOST_WIDENINGS = 5
_MOST_ATTEMPTS = 60
_LEAST_CONFLICT = 5e-4
"""A conflict must survive loosening each bound by this share of its terms, which autograd has rounded."""
_CUSHION = 2e-3
"""Points of a box are pushed this share of a typical derivative inside, so that cells around them settle."""


class Search:
    """Making one computes the features. `run` then only solves and re-checks."""

    def __init__(
        self, model: Module, problem: Problem, layer: str | None, norm: Norm, reference: Tensor
    ) -> None:
        self._model, self._problem = model, problem
        self._boxes = boxes_of(problem)
        self._patterned: set[str] = set()
        self._before = read_all(model, problem)
        if self._boxes:
            read_stages(model, problem)  # What cannot be proved is refused before any solving.
        self._layer = Layer.find(model, layer, problem.inputs)
        whiten = whitening(*self._layer.second_moment(reference)) if norm == "drift" else None
        precision = torch.finfo(self._layer.weight.dtype).eps
        # Sixteen bits leave so little room that the margin starts small there, and grows if it must.
        self._rounding = precision / 2 if precision > 1e-4 else 16 * max(precision, 1e-7)
        self._program = Program(self._layer, norm, whiten, self._rounding)
        for number, constraint in enumerate(track(problem.constraints, "Computing features"), 1):
            self._add(number, problem.points(constraint), self._before[number - 1])

    def run(self) -> LastEdit:
        widenings = 0
        with progress("Solving"):
            for _ in range(_MOST_ATTEMPTS):
                try:
                    delta = self._program.solve()
                except InfeasibleError:
                    widenings, delta = _MOST_WIDENINGS, self._without_room()
                changes = self._layer.changes(delta)
                with changed(self._model, changes):
                    after = read_all(self._model, self._problem, self._before)
                    holds = all((reading.slack >= 0).all() for reading in after)
                    partitions = self._partitions()
                if not holds and widenings < _MOST_WIDENINGS:
                    widenings += 1
                    self._program.restart(3**widenings)
                elif not holds or not self._feed_back(partitions):
                    break
        trees = {number: partition.axes for number, partition in partitions.items()}
        return LastEdit(changes, self._before, after, trees)

    def _without_room(self) -> Delta:
        """Constraints that lack room for rounding, or miss by rounding, are no conflict. The re-check judges them."""
        for room in (0, -1):
            self._program.restart(room)
            with suppress(InfeasibleError):
                return self._program.solve()
        self._program.restart(-max(1, _LEAST_CONFLICT / self._rounding))
        return self._program.solve()

    def _partitions(self) -> dict[int, Partition]:
        if not self._boxes:
            return {}
        enclosure = Enclosure(read_stages(self._model, self._problem))
        return {
            number: bisect(enclosure, each.over, box_system(each, self._problem.names), each.output)
            for number, each in self._boxes.items()
            if each.over
        }

    def _feed_back(self, partitions: dict[int, Partition]) -> bool:
        failed = {number: found for number, (_, found) in partitions.items() if len(found)}
        for number, found in failed.items():
            points = torch.tensor(found).reshape(-1, *self._problem.inputs.shape[1:])
            self._add(
                number,
                points,
                read_derivatives(self._model, points, self._boxes[number], self._problem.names),
            )
        return bool(failed)

    def _add(self, number: int, points: Tensor, reading: Reading) -> None:
        constraint, cushion = self._problem.constraints[number - 1], 0.0
        if number in self._boxes:
            cushion = _CUSHION * float(self._before[number - 1].values.abs().mean())
            places = [f"({', '.join(f'{x:.4g}' for x in point)})" for point in points.flatten(1).tolist()]
        else:
            places = [f"input row {row}" for row in self._problem.rows(constraint)]
        names = self._problem.names if isinstance(constraint, Derivative) else ()
        # Constraints at the same inputs share one activation pattern.
        pattern = not self._patterned.issuperset(places) or number in self._boxes
        self._patterned.update(places)
        options: dict[str, Any] = {"places": places, "names": names, "cushion": cushion, "pattern": pattern}
        self._program.extend(linearise(self._layer, number, constraint, points, reading, **options))
