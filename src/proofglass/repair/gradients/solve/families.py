"""Families of linear inequalities in the change. All are cheap to evaluate; few are ever written out."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from proofglass.models.devices import exact
from proofglass.repair.gradients.solve.layer import Delta, Layer
from proofglass.repair.gradients.solve.tail import Tail


class Family(ABC):
    """Asks that `gain(delta) >= needed`, with a row for each point and a column for each inequality."""

    needed: Tensor
    margin: Tensor
    """The part of `needed` that is only room for rounding."""

    def __init__(self, constraint: int | None, places: Sequence[str]) -> None:
        self.constraint, self.places = constraint, places
        """The constraint's number, or None for the activation pattern or the signs, and the name of each point."""

    @abstractmethod
    def allow(self, rounding: float, delta: Delta) -> None:
        """Set `needed` and `margin` for a relative rounding error. `delta` is the last change tried."""

    @abstractmethod
    def gain(self, delta: Delta) -> Tensor: ...

    @abstractmethod
    def rows(self, points: Tensor, columns: Tensor) -> tuple[Tensor, Tensor]:
        """Write out some inequalities, as `Layer.factors` does. No point occurs twice."""


class Slopes(Family):
    """`mix @ derivatives >= floor`, for derivatives of one output along some tangents of the patches."""

    def __init__(
        self,
        constraint: int,
        places: Sequence[str],
        layer: Layer,
        *,
        left: Tensor,
        tangents: Tensor,
        values: Tensor,
        mix: Tensor,
        floor: Tensor,
        room: Tensor | None = None,
        cushion: float = 0.0,
    ) -> None:
        super().__init__(constraint, places)
        self._layer, self._left, self._tangents = layer, left, tangents
        self._values, self._mix, self._floor = (part.to(left) for part in (values, mix, floor))
        self._room = torch.tensor(torch.inf).to(left) if room is None else room.to(left)
        self._cushion = cushion

    def allow(self, rounding: float, delta: Delta) -> None:
        units = self._left.any(dim=0).any(dim=0).nonzero()[:, 0]
        if not len(units):
            units = units.new_zeros(1)
        # Rounding errors add up like a random walk over the terms of each sum.
        pulled = self._layer.pull(self._left**2, Delta(units, self._layer.rows(units) ** 2))
        pulled = pulled + self._layer.pull(self._left**2, Delta(delta.units, delta.values**2))
        noise = self._along(self._tangents**2, pulled).sqrt() + self._values.abs()
        size = self._mixed(self._mix.abs(), noise)
        margin = rounding * (size + self._floor.abs().nan_to_num(posinf=0)) + self._cushion * (
            rounding * size > 0
        )
        self.margin = torch.minimum(margin, self._room / 4)
        self.needed = self._floor - self._mixed(self._mix, self._values) + self.margin

    def gain(self, delta: Delta) -> Tensor:
        return self._mixed(self._mix, self._along(self._tangents, self._layer.pull(self._left, delta)))

    def rows(self, points: Tensor, columns: Tensor) -> tuple[Tensor, Tensor]:
        weights = self._mix.expand(len(self._left), -1, -1)[points, columns]
        tangents = torch.einsum("nt,ntpgi->npgi", weights, self._tangents[points])
        return self._layer.factors(self._left[points], tangents)

    @staticmethod
    def _along(tangents: Tensor, pulled: Tensor) -> Tensor:
        return (tangents.flatten(2) @ pulled.flatten(1)[:, :, None])[:, :, 0]

    @staticmethod
    def _mixed(mix: Tensor, values: Tensor) -> Tensor:
        return (values[:, None] @ mix.mT)[:, 0]


class Levels(Family):
    """`measure(outputs, pattern margins) >= floor`, evaluated by replaying the tail."""

    def __init__(
        self,
        constraint: int | None,
        places: Sequence[str],
        tail: Tail,
        measure: Callable[[Tensor, Tensor], Tensor],
        floor: Tensor | float = 0.0,
        room: float = torch.inf,
    ) -> None:
        super().__init__(constraint, places)
        self._tail, self._measure, self._room = tail, measure, room
        self._result = tail.start.clone().requires_grad_()
        with torch.enable_grad():
            self._start = measure(*tail(self._result))
        self._floor = torch.as_tensor(floor).to(tail.start)

    def allow(self, rounding: float, delta: Delta) -> None:
        start = self._start.detach()
        size = (start.abs() + self._floor.abs().nan_to_num(posinf=0)).mean(dim=1, keepdim=True)
        self.margin = (rounding * size).clamp(max=self._room / 4).expand_as(start)
        if self.constraint is None:
            # No unit is pushed away from its kink, so that changing nothing always keeps the pattern.
            self.margin = torch.minimum(self.margin, start)
        self.needed = self._floor - start + self.margin

    def gain(self, delta: Delta) -> Tensor:
        tail = self._tail
        moved = tail.start + tail.layer.shift(tail.patches, delta, tail.start)
        return self._measure(*tail(moved)) - self._start.detach()

    @torch.enable_grad()
    def rows(self, points: Tensor, columns: Tensor) -> tuple[Tensor, Tensor]:
        (left,) = torch.autograd.grad(self._start[points, columns].sum(), self._result, retain_graph=True)
        return self._tail.layer.factors(
            self._tail.layer.by_position(left)[points], self._tail.patches[points]
        )


class KeptSigns(Family):
    """Each weight stays between limits that are zero or infinite. A point is an output unit."""

    def __init__(self, layer: Layer, least: Tensor, most: Tensor) -> None:
        super().__init__(None, [f"unit {unit}" for unit in range(len(least))])
        weights = layer.rows(torch.arange(len(least)))
        self._low, self._high = (
            torch.nn.functional.pad(exact(end), (0, layer.width - end.shape[1]), value=free) - weights
            for end, free in ((least, -torch.inf), (most, torch.inf))
        )

    def allow(self, rounding: float, delta: Delta) -> None:
        self.needed = torch.cat([self._low, -self._high], dim=1)
        self.margin = torch.zeros_like(self.needed)

    def gain(self, delta: Delta) -> Tensor:
        whole = torch.zeros_like(self._low).index_copy(0, delta.units, delta.values)
        return torch.cat([whole, -whole], dim=1)

    def rows(self, points: Tensor, columns: Tensor) -> tuple[Tensor, Tensor]:
        units, weights = (torch.eye(size).to(self._low) for size in self._low.shape)
        return units[points], torch.cat([weights, -weights])[columns]

    def enforced(self, delta: Delta) -> Delta:
        """The solver meets its rows only to within its own rounding, and a sign must be exact."""
        return Delta(delta.units, delta.values.clamp(self._low[delta.units], self._high[delta.units]))
