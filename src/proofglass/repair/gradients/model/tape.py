"""Recording the tensor operations of a forward pass, so that they can be replayed under other rules.

Recording follows a real call, so it works for any module, with functional calls and skip connections.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

_ALIASES = {"iadd": "add", "radd": "add", "isub": "sub", "imul": "mul", "rmul": "mul", "clip": "clamp"}
_ALIASES |= {"truediv": "div", "itruediv": "div", "idiv": "div", "concat": "cat", "view": "reshape"}
READS_NO_VALUE = frozenset(
    """device dim dtype element_size get_device grad_fn hash is_complex is_contiguous is_cpu is_cuda is_floating_point
    is_leaf is_meta is_mps is_nested is_quantized is_sparse layout len ndim ndimension nelement numel requires_grad
    shape size stride""".split()  # noqa: SIM905
)
"""What Python may ask of a tensor without learning anything of its numbers."""

Operation = Callable[..., Any]
"""Any function of PyTorch, so its arguments can be anything."""
Arguments = tuple[Any, ...]
Keywords = dict[str, Any]


@dataclass(frozen=True)
class Slot:
    """A value on the tape: a source, or the result of an earlier step."""

    number: int


@dataclass(frozen=True)
class TapeStep:
    name: str
    function: Operation
    args: Arguments
    kwargs: Keywords
    results: tuple[int, ...]
    narrows_to: torch.dtype | None = None
    """The number type of the result, if that cannot hold every value of the operands."""

    def reads(self) -> list[int]:
        return [leaf.number for leaf in leaves((self.args, self.kwargs)) if isinstance(leaf, Slot)]


Rule = Callable[[TapeStep, Arguments, Keywords], object]


def as_recorded(step: TapeStep, args: Arguments, kwargs: Keywords) -> Any:
    return step.function(*args, **kwargs)


def replay(
    steps: Sequence[TapeStep], output: int, sources: Sequence[Any], rule: Rule = as_recorded
) -> Tensor:
    """Compute slot `output` from new sources, with `rule` doing each step."""
    values = dict(enumerate(sources))
    for step in steps:
        args, kwargs = mapped((step.args, step.kwargs), Slot, lambda slot: values[slot.number])
        values.update(zip(step.results, leaves(rule(step, args, kwargs)), strict=True))
    return values[output]


class Recorder(TorchFunctionMode):
    """Records every operation that depends on a source."""

    def __init__(self, sources: Sequence[Tensor] = ()) -> None:
        super().__init__()
        self.steps: list[TapeStep] = []
        self._escaped = False
        """Whether Python read a value, and so may have branched on it, or a view was overwritten."""
        self._written: dict[int, int] = {}
        """For memory that was changed in place, the slot of the last change."""
        self._slots: dict[int, int] = {}
        self._alive: list[Tensor] = []  # So that no id is used twice.
        for source in sources:
            self.follow(source)

    def follow(self, tensor: Tensor) -> int:
        self._slots[id(tensor)] = len(self._alive)
        self._alive.append(tensor)
        return self._slots[id(tensor)]

    def slot(self, tensor: Tensor) -> int | None:
        return self._slots.get(id(tensor))

    def result(self, tensor: Tensor) -> int | None:
        """Return the slot of a finished pass's result. None if something happened that the tape does not hold."""
        return None if self._escaped or self._is_stale(tensor) else self.slot(tensor)

    def _is_stale(self, tensor: Tensor) -> bool:
        """Say whether a tensor was changed through another that shares its memory."""
        if not self._written or tensor.layout != torch.strided:
            return False
        return self._slots.get(id(tensor), -1) < self._written.get(tensor.untyped_storage().data_ptr(), -1)

    def steps_to(self, output: int) -> list[TapeStep]:
        """Return the steps that a slot depends on."""
        wanted, kept = {output}, []
        for step in reversed(self.steps):
            if wanted.intersection(step.results):
                wanted.update(step.reads())
                kept.append(step)
        return kept[::-1]

    def __torch_function__(
        self, function: Operation, types: object, args: Arguments = (), kwargs: Keywords | None = None
    ) -> object:
        kwargs = kwargs or {}
        name = name_of(function)
        if name in READS_NO_VALUE:
            return function(*args, **kwargs)
        tensors = [leaf for leaf in leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        self._escaped |= any(map(self._is_stale, tensors))
        if not (read := [tensor for tensor in tensors if id(tensor) in self._slots]):
            return function(*args, **kwargs)
        stored_args, stored_kwargs = mapped((args, kwargs), Tensor, self._stored)
        result = function(*args, **kwargs)
        made = [args[0]] if name == "setitem" else list(leaves(result))
        if not made or not all(isinstance(leaf, Tensor) for leaf in made):
            self._escaped = True
            return result
        self._escaped |= kwargs.get("out") is not None
        if "inplace" in stored_kwargs:
            stored_kwargs["inplace"] = False
        slots, kind = tuple(map(self.follow, made)), made[0].dtype
        if name == "setitem" or kwargs.get("inplace") or _works_in_place(function):
            self._written[made[0].untyped_storage().data_ptr()] = slots[0]
        is_whole = kind.is_floating_point and all(torch.promote_types(t.dtype, kind) == kind for t in read)
        pure = _pure(name, function)
        self.steps.append(TapeStep(name, pure, stored_args, stored_kwargs, slots, None if is_whole else kind))
        return result

    def _stored(self, tensor: Tensor) -> Slot | Tensor:
        if (number := self.slot(tensor)) is not None:
            return Slot(number)
        # A later step may overwrite an activation in place.
        return tensor.detach() if isinstance(tensor, torch.nn.Parameter) else tensor.detach().clone()


def name_of(function: Operation) -> str:
    """Return one name for all spellings of an operation: `x.add_`, `x += y` and `torch.add` are "add"."""
    is_property = getattr(function, "__name__", "") == "__get__"
    name = getattr(getattr(function, "__self__", None) if is_property else function, "__name__", "").strip(
        "_"
    )
    return _ALIASES.get(name, name)


def _works_in_place(function: Operation) -> bool:
    spelling = getattr(function, "__name__", "")
    if spelling.endswith("__"):
        return spelling.startswith("__i") and spelling not in (
            "__int__",
            "__index__",
            "__invert__",
            "__iter__",
        )
    return spelling.endswith("_")


def _pure(name: str, function: Operation) -> Operation:
    """Return a version that leaves its arguments alone, since a tape is replayed many times."""
    if name == "reshape":
        return Tensor.reshape
    if _works_in_place(function):
        return lambda first, *args, **kwargs: function(first.clone(), *args, **kwargs)
    return function


def leaves(tree: Any) -> Iterator[Any]:
    if isinstance(tree, list | tuple | dict):
        for item in tree.values() if isinstance(tree, dict) else tree:
            yield from leaves(item)
    else:
        yield tree


def mapped(tree: Any, kind: Any, function: Callable[[Any], Any]) -> Any:
    """Return nested arguments with `function` applied to every leaf of one kind."""
    if isinstance(tree, kind):
        return function(tree)
    if isinstance(tree, dict):
        return {key: mapped(item, kind, function) for key, item in tree.items()}
    if isinstance(tree, list | tuple):
        items = [mapped(item, kind, function) for item in tree]
        return items if isinstance(tree, list) else tuple(items)
    return tree
