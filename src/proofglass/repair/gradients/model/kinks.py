"""Finding points at which a derivative does not exist, where autograd would silently pick one side."""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from proofglass.repair.gradients.model.operations import PIECEWISE, freeze, pieces
from proofglass.repair.gradients.model.tape import Arguments, Keywords, Operation, name_of


class KinkWatch(TorchFunctionMode):
    """Notes, during a forward pass, every unit that sits exactly where its function bends."""

    def __init__(self) -> None:
        super().__init__()
        self._ties: list[tuple[str, Tensor]] = []

    def __torch_function__(
        self, function: Operation, types: object, args: Arguments = (), kwargs: Keywords | None = None
    ) -> object:
        name, kwargs = name_of(function), kwargs or {}
        watched = name in PIECEWISE and args and args[0].requires_grad
        if watched and (found := pieces(name, args, kwargs)):
            watched = any(not (args[0].detach() - kink).abs().amin() for kink in found.kinks)
        if watched and (frozen := freeze(name, function, args, kwargs)):
            margins = frozen(args[0])[1]
            if len(ties := margins[margins == 0]):
                self._ties.append((name, ties))
        return function(*args, **kwargs)

    def crossed(self, batch: Tensor, directions: Tensor) -> tuple[int, str] | None:
        """Return a row and an operation whose bend a direction crosses. Running along it is fine."""
        generator = torch.Generator().manual_seed(0)
        for name, ties in self._ties:
            # Random weights keep the movements of two units from cancelling. They are whole numbers, so that
            # a pool's winner, which ties with itself, cancels exactly.
            weights = torch.randint(1, 25, (len(ties),), generator=generator).to(ties)
            (moves,) = torch.autograd.grad(ties @ weights, batch, retain_graph=True, materialize_grads=True)
            rows = (moves.reshape(len(batch), -1) @ directions.to(moves).T).any(dim=1).nonzero()
            if len(rows):
                return int(rows[0]), name
        return None
