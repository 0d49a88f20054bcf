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

Operation = Callable[..., Any]
"""Any function of PyTorch, so its arguments can be anything."""
Arguments = tuple[Any, ...]
Keywords = dict[str, Any]


@dataclass(frozen=True)
class Slot:
    """A value on the tape: a source, or the result of an earlier step."""

    number: int


@dataclass(frozen=True)
class Step:
    name: str
    function: Operation
    args: Arguments
    kwargs: Keywords
    results: tuple[int, ...]

    def reads(self) -> list[int]:
        return [leaf.number for leaf in leaves((self.args, self.kwargs)) if isinstance(leaf, Slot)]


Rule = Callable[[Step, Arguments, Keywords], object]


def as_recorded(step: Step, args: Arguments, kwargs: Keywords) -> Any:
    return step.function(*args, **kwargs)


def replay(steps: Sequence[Step], output: int, sources: Sequence[Any], rule: Rule = as_recorded) -> Tensor:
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
        self.steps: list[Step] = []
        self.escaped = False
        """Whether Python read a value, and so may have branched on it where the tape cannot see."""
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

    def steps_to(self, output: int) -> list[Step]:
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
        if not any(id(leaf) in self._slots for leaf in leaves((args, kwargs))):
            return function(*args, **kwargs)
        stored_args, stored_kwargs = mapped((args, kwargs), Tensor, self._stored)
        result = function(*args, **kwargs)
        name = name_of(function)
        made = [args[0]] if name == "setitem" else list(leaves(result))
        if made and all(isinstance(leaf, Tensor) for leaf in made):
            if "inplace" in stored_kwargs:
                stored_kwargs["inplace"] = False
            slots = tuple(map(self.follow, made))
            self.steps.append(Step(name, _pure(name, function), stored_args, stored_kwargs, slots))
        elif name in (
            "bool",
            "item",
            "float",
            "int",
            "index",
            "tolist",
            "numpy",
            "array",
            "equal",
            "allclose",
        ):
            self.escaped = True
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


def _pure(name: str, function: Operation) -> Operation:
    """Return a version that leaves its arguments alone, since a tape is replayed many times."""
    spelling = getattr(function, "__name__", "")
    if name == "reshape":
        return Tensor.reshape
    if spelling in ("__iadd__", "__isub__", "__imul__", "__itruediv__", "__idiv__") or (
        spelling.endswith("_") and not spelling.endswith("__")
    ):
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
