"""The edited layer, as one matrix that multiplies patches of its input. The bias is its last column."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.nn import Module
from torch.nn.attention import SDPBackend, sdpa_kernel

from proofglass.core.errors import InputError
from proofglass.models.devices import exact
from proofglass.models.patch import Change, Dense, LowRank
from proofglass.repair.gradients.model.calling import batches, outputs, raw_outputs, submodule
from proofglass.repair.gradients.model.operations import EDITABLE
from proofglass.repair.gradients.model.tape import Arguments, Keywords, Operation, Recorder, name_of

_MOST_DENSE = 1 << 22


class Delta(NamedTuple):
    """A change to some rows of the layer's matrix."""

    units: Tensor
    values: Tensor


class _Reached(Exception):
    pass


class WeightWatch(Recorder):
    """Catches the calls that use the layer's weight, and records what follows the first."""

    def __init__(self, weight: Tensor | None, *, stop: bool = False) -> None:
        super().__init__()
        self.weights: list[Tensor] = []
        """The weight of every linear or convolutional call, in order."""
        self.calls: list[tuple[Tensor, Tensor]] = []
        self._weight, self._stop = weight, stop

    def __torch_function__(
        self, function: Operation, types: object, args: Arguments = (), kwargs: Keywords | None = None
    ) -> object:
        if name_of(function) in EDITABLE and len(args) > 1:
            self.weights.append(args[1])
            if args[1] is self._weight:
                self.function, self.options, self.keywords = function, args[3:], kwargs or {}
                if self._stop:
                    raise _Reached(args[0])
                result = function(*args, **self.keywords)
                self.calls.append((args[0].clone(), result.clone()))
                self.follow(result)
                return result
        return super().__torch_function__(function, types, args, kwargs)


@dataclass(frozen=True, eq=False)
class Layer:
    model: Module
    name: str
    weight: Tensor
    bias: Tensor | None
    call: WeightWatch

    @classmethod
    def find(cls, model: Module, name: str | None, inputs: Tensor) -> "Layer":
        """Return the named layer, or else the last linear or convolutional one that runs."""
        sample = next(batches(model, inputs[:1]))[1]
        if name is None:
            owners = {id(w): path for path, w in model.named_parameters(remove_duplicate=False)}
            with torch.no_grad(), WeightWatch(None) as watch:
                outputs(model, sample.clone())
            paths = [owners[id(weight)] for weight in watch.weights if id(weight) in owners]
            name = paths[-1].rpartition(".")[0] if paths else ""
        module = submodule(model, name)
        weight = getattr(module, "weight", None)
        with torch.no_grad(), WeightWatch(weight) as watch:
            outputs(model, sample)
        if not watch.calls or not isinstance(weight, torch.nn.Parameter):
            problem = f"this {type(module).__name__} is not a plain linear or convolutional layer that runs"
            raise InputError("the model", f'layer "{name}"', problem, "Choose one that is")
        if len(watch.calls) > 1:
            problem = "it runs more than once, so the outputs are not linear in its weight"
            raise InputError("the model", f'layer "{name}"', problem, "Choose another layer")
        return cls(model, name, weight, getattr(module, "bias", None), watch)

    @property
    def groups(self) -> int:
        positional = self.call.options[3] if len(self.call.options) > 3 else 1
        return self.call.keywords.get("groups") or positional

    @property
    def width(self) -> int:
        return self.weight[0].numel() + (self.bias is not None)

    def rows(self, units: Tensor) -> Tensor:
        """Return some rows of the matrix as it is."""
        parts = [part.detach() for part in (self.weight, self.bias) if part is not None]
        return torch.cat([exact(part[units.to(part.device)]).reshape(len(units), -1) for part in parts], 1)

    def input_during(self, call: Callable[[], object]) -> Tensor:
        """Run the model only as far as this layer, and return what the layer receives."""
        try:
            with WeightWatch(self.weight, stop=True):
                call()
        except _Reached as reached:
            return reached.args[0]
        raise InputError("the model", f'layer "{self.name}"', "some inputs skip it", "Choose another layer")

    @torch.no_grad()
    def tangent_during(self, call: Callable[[], object]) -> Tensor:
        """Return the patches' derivative, in a call that makes a dual tensor somewhere before the layer."""
        # The fused attention kernels have no forward-mode derivative.
        with forward_ad.dual_level(), sdpa_kernel(SDPBackend.MATH):
            primal, tangent = forward_ad.unpack_dual(self.input_during(call))
            return self.patches(torch.zeros_like(primal) if tangent is None else tangent, bias=0.0)

    def patches(self, received: Tensor, *, bias: float = 1.0) -> Tensor:
        """Return what the matrix multiplies, by input, position, group and column."""
        received, size = exact(received), self.weight[0].numel()
        if self.weight.ndim == 2:
            found = received.reshape(len(received), -1, 1, size)
        else:
            # Convolving with the identity gathers the patches, whatever the stride, padding and dilation.
            identity = torch.eye(size).to(received).repeat(self.groups, 1).reshape(-1, *self.weight.shape[1:])
            found = self.call.function(received, identity, None, *self.call.options, **self.call.keywords)
            found = found.flatten(2).mT.unflatten(2, (self.groups, size))
        return found if self.bias is None else torch.nn.functional.pad(found, (0, 1), value=bias)

    def by_position(self, result: Tensor) -> Tensor:
        """Arrange something shaped like the layer's output by input, position and unit."""
        if self.weight.ndim == 2:
            return result.reshape(len(result), -1, len(self.weight))
        return result.flatten(2).mT

    def shift(self, patches: Tensor, delta: Delta, like: Tensor) -> Tensor:
        """Return how a change moves the layer's output."""
        moved = patches.new_zeros(*patches.shape[:2], len(self.weight))
        for group, (units, values) in enumerate(self._by_group(delta)):
            moved[:, :, units] = patches[:, :, group] @ values.T
        return (moved if self.weight.ndim == 2 else moved.mT).reshape(like.shape)

    def pull(self, left: Tensor, delta: Delta) -> Tensor:
        """Return `left @ delta`, shaped like the patches."""
        return torch.stack([left[:, :, units] @ values for units, values in self._by_group(delta)], dim=2)

    def factors(self, left: Tensor, patches: Tensor) -> tuple[Tensor, Tensor]:
        """Return rows of the program as outer products, which is what keeps a large layer cheap.

        A sum over positions or groups has no such form. It is written out, as one factor beside a 1.
        """
        if patches.shape[1:3] == (1, 1):
            return left[:, 0], patches[:, 0, 0]
        if self.weight.numel() > _MOST_DENSE:
            problem = f"it runs at several positions and has more than {_MOST_DENSE:,} weights"
            raise InputError("the model", f'layer "{self.name}"', problem, "Choose a smaller layer")
        written = torch.einsum("npgo,npgi->ngoi", left.unflatten(2, (self.groups, -1)), patches)
        return written.new_ones(len(written), 1), written.flatten(1)

    @torch.no_grad()
    def second_moment(self, reference: Tensor) -> tuple[Tensor, int]:
        """Return C such that a row's change d moves its output by d C d' in the mean square, and its n."""
        if self.groups > 1:
            problem = "least drift is not defined here for a grouped convolution"
            raise InputError("the model", f'layer "{self.name}"', problem, 'Use the norm "l2"')
        total, count = torch.zeros(self.width, self.width, dtype=torch.float64), 0
        for _, batch in batches(self.model, reference):
            received = self.input_during(lambda: raw_outputs(self.model, batch))  # noqa: B023
            patches = self.patches(received).flatten(0, 2)
            total, count = total + (patches.T @ patches).cpu(), count + len(patches)
        return total / count, count

    def changes(self, delta: Delta) -> dict[str, Change]:
        """Return a change as the entries of a patch."""
        units, values, count = delta.units.cpu(), delta.values.cpu(), len(self.weight)
        prefix, size = f"{self.name}." * bool(self.name), self.weight[0].numel()
        found: dict[str, Change] = {}
        if len(units) * (count + size) < count * size:
            chooser = torch.zeros(count, len(units), dtype=torch.uint8)
            chooser[units, torch.arange(len(units))] = 1
            found[f"{prefix}weight"] = LowRank(chooser, values[:, :size])
        else:
            dense = values.new_zeros(count, size).index_copy(0, units, values[:, :size])
            found[f"{prefix}weight"] = Dense(dense.reshape(self.weight.shape))
        if self.bias is not None:
            found[f"{prefix}bias"] = Dense(values.new_zeros(count).index_copy(0, units, values[:, -1]))
        return found if len(units) else {}

    def _by_group(self, delta: Delta) -> list[Delta]:
        owner = delta.units // (len(self.weight) // self.groups)
        return [Delta(delta.units[owner == g], delta.values[owner == g]) for g in range(self.groups)]
