"""Solving for the change while writing out only the inequalities that turn out to be broken."""

from collections.abc import Iterable

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from proofglass.core.errors import InputError
from proofglass.repair.gradients.options import Norm
from proofglass.repair.gradients.solve.families import Family, KeptSigns, Levels
from proofglass.repair.gradients.solve.layer import Delta, Layer
from proofglass.repair.gradients.solve.solvers import Conflict, LeastSquares, LinearProgram, Stopped

_MOST_ROUNDS = 1000
_MOST_NEW_ROWS = {"drift": 2048, "l2": 2048, "l1": 64, "linf": 64}
"""From one family in one round. The simplex method pays for every row that it holds."""
_NAMED = 8
_LEAST_RIDGE, _MOST_RIDGE = 1e-3, 2.0


class InfeasibleError(InputError):
    """No edit of the layer meets the constraints. Nothing was changed or written."""

    conflict: tuple[tuple[int, str], ...] = ()
    """Constraints, counted from 1, and the points at which they cannot hold together."""


def whitening(moment: Tensor, count: int) -> Tensor:
    """Return W such that, for a change z W', drift plus a ridge is the squared length of z.

    Without the ridge, a direction that the reference data never excites would be free. The fewer samples
    there are for each column, the less they say about other data, and the larger the ridge is.
    """
    share = min(max((len(moment) / count) ** 2, _LEAST_RIDGE), _MOST_RIDGE)
    ridge = share * float(moment.diagonal().mean()) or 1.0
    identity = torch.eye(len(moment)).to(moment)
    return torch.linalg.solve_triangular(
        torch.linalg.cholesky(moment + ridge * identity), identity, upper=False
    ).T


class Program:
    """The families of one edit, and the rows of them that the solver has seen."""

    def __init__(self, layer: Layer, norm: Norm, whiten: Tensor | None, rounding: float) -> None:
        self._layer, self._norm, self._whiten, self._rounding = layer, norm, whiten, rounding
        self._room = 1.0
        self._families: list[Family] = []
        self._solver: LeastSquares | None = None
        empty = layer.rows(torch.zeros(1, dtype=torch.long))[:0]
        self.delta = Delta(empty[:, 0].long(), empty)

    def extend(self, families: Iterable[Family]) -> None:
        for family in families:
            family.allow(self._room * self._rounding, self.delta)
            self._families.append(family)

    def restart(self, room: float) -> None:
        """Start again with this multiple of the usual room for rounding."""
        families, self._families, self._solver = self._families, [], None
        self._room = room
        self.extend(families)
        self.delta = Delta(*(part[:0] for part in self.delta))

    @torch.no_grad()
    def solve(self) -> Delta:
        """Return the least change that meets every family."""
        tried: set[bytes] = set()
        try:
            for _ in range(_MOST_ROUNDS):
                broken = [rows for number in range(len(self._families)) for rows in self._broken(number)]
                if not broken:
                    break
                solver = self._hand_over(*(torch.cat(part) for part in zip(*broken, strict=True)))
                held = np.unique(solver.keys, axis=0).tobytes()
                units, change = (
                    torch.from_numpy(part).to(self.delta.units.device) for part in solver.solve()
                )
                if change.shape[1] != self._layer.width:
                    units = torch.arange(len(self._layer.weight)).to(units)
                change = change.reshape(len(units), -1)
                self.delta = Delta(
                    units, change if self._whiten is None else change @ self._whiten.to(change).T
                )
                if held in tried:
                    break  # Rounding has led it in a circle. The re-check judges what it has.
                tried.add(held)
        except Conflict as conflict:
            raise self._explain(conflict.args[0]) from None
        except Stopped:
            problem = (
                f'the solver for the norm "{self._norm}" stopped without an answer, and an edit may exist'
            )
            mend = "Nothing was changed. Try another norm or another layer"
            raise InputError("the model", f'layer "{self._layer.name}"', problem, mend) from None
        return self.delta

    def _broken(self, number: int) -> Iterable[tuple[Tensor, Tensor, Tensor, Tensor]]:
        """Yield each point's worst inequalities: keys, factors and right-hand sides."""
        family = self._families[number]
        # Half of the margin may be used up, so that the solver's own error never brings a row back.
        shortfall = family.needed - family.margin.abs() / 2 - family.gain(self.delta)
        if self._solver is not None:
            known = self._solver.keys[self._solver.keys[:, 0] == number]
            shortfall[known[:, 1], known[:, 2]] = 0
        # No more rows can bind than there are weights, so a small layer gets few at a time.
        budget = min(_MOST_NEW_ROWS[self._norm], max(32, self._layer.weight.numel() // 4))
        for _ in range(4):
            worst, columns = shortfall.max(dim=1)
            points = worst.topk(min(budget, int((worst > 1e-13).sum()))).indices
            if not len(points):
                return
            columns, budget = columns[points], budget - len(points)
            shortfall[points, columns] = 0
            keys = torch.stack([torch.full_like(points, number), points, columns], dim=1)
            yield keys, *family.rows(points, columns), family.needed[points, columns]

    def _hand_over(self, keys: Tensor, left: Tensor, right: Tensor, needed: Tensor) -> LeastSquares:
        if self._whiten is not None:
            right = (right.reshape(-1, self._layer.width) @ self._whiten.to(right)).reshape(right.shape)
        left_length, right_length = left.norm(dim=1), right.norm(dim=1)
        if len(stuck := keys[left_length * right_length == 0]):
            raise Conflict(stuck[:1].cpu().numpy())
        if self._solver is None:
            shape = left.shape[1], right.shape[1]
            quadratic = self._norm in ("drift", "l2")
            self._solver = (
                LeastSquares(*shape) if quadratic else LinearProgram(*shape, largest=self._norm == "linf")
            )
        self._solver.add(
            keys.cpu().numpy(),
            sparse.csr_array((left / left_length[:, None]).cpu().numpy()),
            (right / right_length[:, None]).cpu().numpy(),
            (needed / left_length / right_length).cpu().numpy(),
        )
        return self._solver

    def _explain(self, keys: np.ndarray) -> InfeasibleError:
        found = {
            (self._families[number].constraint, self._families[number].places[p]) for number, p, _ in keys
        }
        conflict = sorted((number, place) for number, place in found if number is not None)
        listed = "; ".join(f"constraint {number} at {place}" for number, place in conflict[:_NAMED])
        if len(conflict) > _NAMED:
            listed += f"; and {len(conflict) - _NAMED} more"
        # Every row takes the pattern for granted, whether or not the pattern's own rows are in the conflict.
        has_pattern = any(isinstance(each, Levels) and each.constraint is None for each in self._families)
        pattern = " and keeps its activation pattern" if has_pattern else ""
        if any(isinstance(each, KeptSigns) for each in self._families):
            pattern += " and keeps the signs of its weights"
        problem = f"no edit of it meets these together{pattern}: {listed}"
        mend = "Nothing was changed. Loosen or drop one of them, or edit another layer"
        error = InfeasibleError("the model", f'layer "{self._layer.name}"', problem, mend)
        error.conflict = tuple(conflict)
        return error
