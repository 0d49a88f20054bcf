"""Finding an edit: solve, try it on the real model, and feed back whatever still fails."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from proofglass.core.progress import progress, track
from proofglass.models.patch import changed
from proofglass.repair.gradients.model.constraints import Attribution, Derivative
from proofglass.repair.gradients.model.evidence import Outcome
from proofglass.repair.gradients.model.problem import Problem
from proofglass.repair.gradients.model.readings import Panels, Reading, read_all, read_derivatives
from proofglass.repair.gradients.model.stages import read_stages
from proofglass.repair.gradients.options import TIME_LIMIT, Norm
from proofglass.repair.gradients.solve.bisection import Partition
from proofglass.repair.gradients.solve.families import KeptSigns
from proofglass.repair.gradients.solve.layer import Delta, Layer
from proofglass.repair.gradients.solve.linearise import linearise
from proofglass.repair.gradients.solve.program import InfeasibleError, Program, whitening
from proofglass.repair.gradients.solve.proving import Prover, trees_of
from proofglass.repair.gradients.solve.quadrature import AIM, choose_panels, finer_panels

_MOST_WIDENINGS = 5
_MOST_ATTEMPTS = 60
_LEAST_CONFLICT = 5e-4
"""A conflict must survive loosening each bound by this share of its terms, which autograd has rounded."""
_CUSHION = 2e-3
"""Points of a box are pushed this share of a typical derivative inside, so that cells around them settle."""


def unedited(model: Module, readings: Sequence[Reading], prover: Prover) -> Outcome | None:
    """Return the outcome of no change, if no constraint is seen to break. Any edit could cost a box its proof."""
    if not prover.boxes or not _hold(readings):
        return None
    partitions = prover.partitions(model, all_or_none=True)
    is_broken = any(len(partition.counterexamples) for partition in partitions.values())
    return None if is_broken else Outcome({}, readings, readings, trees_of(partitions))


def _hold(readings: Sequence[Reading]) -> bool:
    return all((reading.slack >= 0).all() for reading in readings)


class Search:
    """Making one computes the features. `run` then only solves and re-checks."""

    def __init__(
        self,
        model: Module,
        problem: Problem,
        layer: str | None,
        norm: Norm,
        reference: Tensor,
        prover: Prover | None = None,
        signs: Mapping[Any, tuple[Tensor, Tensor]] | None = None,
    ) -> None:
        """`signs` has the least and greatest values of any weights whose signs are to be kept."""
        self._model, self._problem, self._norm = model, problem, norm
        self._prover = prover or Prover(problem, TIME_LIMIT, 0)
        self._boxes = self._prover.boxes
        self._before = read_all(model, problem, panels=choose_panels(model, problem))
        if self._boxes:
            read_stages(model, problem)  # What cannot be proved is refused before any solving.
        self._layer = Layer.find(model, layer, problem.inputs)
        limits = (signs or {}).get(self._layer.weight)
        self._signs = KeptSigns(self._layer, *limits) if limits else None
        self._whiten = whitening(*self._layer.second_moment(reference)) if norm == "drift" else None
        precision = torch.finfo(self._layer.weight.dtype).eps
        # Sixteen bits leave so little room that the margin starts small there, and grows if it must.
        self._rounding = precision / 2 if precision > 1e-4 else 16 * max(precision, 1e-7)
        self._write_program()

    def run(self) -> Outcome:
        if outcome := unedited(self._model, self._before, self._prover):
            return outcome
        widenings = 0
        for attempt in reversed(range(_MOST_ATTEMPTS)):
            with progress("Solving"):
                try:
                    delta = self._program.solve()
                except InfeasibleError:
                    widenings, delta = _MOST_WIDENINGS, self._without_room()
            changes = self._layer.changes(self._signs.enforced(delta) if self._signs else delta)
            with changed(self._model, changes):
                after = read_all(self._model, self._problem, self._before)
                finer = finer_panels(self._model, self._problem, after) if attempt else None
                partitions = self._prover.partitions(self._model, all_or_none=True)
            if finer:
                self._read_again(finer)
            elif not _hold(after) and widenings < _MOST_WIDENINGS:
                widenings += 1
                self._program.restart(3**widenings)
            elif not _hold(after) or self._prover.seconds < 0 or not self._feed_back(partitions):
                break
        with changed(self._model, changes):
            found = self._prover.counterexamples(self._model, partitions)
        return Outcome(changes, self._before, after, trees_of(partitions), found)

    def _write_program(self) -> None:
        self._patterned: set[str] = set()
        self._program = Program(self._layer, self._norm, self._whiten, self._rounding)
        self._program.extend([self._signs] if self._signs else [])
        for number, constraint in enumerate(track(self._problem.constraints, "Computing features"), 1):
            self._add(number, self._problem.points(constraint), self._before[number - 1])

    def _read_again(self, panels: Panels) -> None:
        self._before = read_all(self._model, self._problem, panels=panels)
        self._write_program()

    def _without_room(self) -> Delta:
        """Constraints that lack room for rounding, or miss by rounding, are no conflict. The re-check judges them."""
        for room in (0, -1):
            self._program.restart(room)
            with suppress(InfeasibleError):
                return self._program.solve()
        self._program.restart(-max(1, _LEAST_CONFLICT / self._rounding))
        return self._program.solve()

    def _feed_back(self, partitions: dict[int, Partition]) -> bool:
        failed = {number: found for number, (_, found) in partitions.items() if len(found)}
        for number, found in failed.items():
            points = self._problem.shaped(found)
            self._add(
                number,
                points,
                read_derivatives(self._model, points, self._boxes[number], self._problem.names),
            )
        return bool(failed)

    def _add(self, number: int, points: Tensor, reading: Reading) -> None:
        constraint, cushion = self._problem.constraints[number - 1], 0.0
        if number in self._boxes:
            cushion = 0 if self._signs else _CUSHION * float(self._before[number - 1].values.abs().mean())
            places = [f"({', '.join(f'{x:.4g}' for x in point)})" for point in points.flatten(1).tolist()]
        else:
            places = [f"input row {row}" for row in self._problem.rows(constraint)]
        if isinstance(constraint, Attribution) and constraint.steps is None:
            # Room for the rule's error, so that the integral itself is likely to be inside too.
            cushion = AIM * float(reading.raw[:, 1].abs().max())
        names = self._problem.names if isinstance(constraint, Derivative) else ()
        # Constraints at the same inputs share one activation pattern.
        pattern = not self._patterned.issuperset(places) or number in self._boxes
        self._patterned.update(places)
        options: dict[str, Any] = {"places": places, "names": names, "cushion": cushion, "pattern": pattern}
        self._program.extend(linearise(self._layer, number, constraint, points, reading, **options))
