"""A dictionary's settings and tensors, which remember what was read so that nothing is passed over."""

import json
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from torch import Tensor

from proofglass.core.errors import InputError, shown, suggest

CONFIG, ORIGIN = "cfg.json", "proofglass.json"
_FEED_FORWARD = ("mlp", "post_feedforward_layernorm")
_MODULE = re.compile(r"(?:\w+\.)*(?:h|layers)\.(\d+)(?:\.(.+))?")


class Keys:
    """One object of a `cfg.json`. A null is the same as an absent key."""

    def __init__(self, folder: Path, values: object, prefix: str = "") -> None:
        if not isinstance(values, dict):
            place = f"{CONFIG}, key {shown(prefix[:-1])}" if prefix else CONFIG
            raise InputError(folder, place, "it is not a JSON object", "Save the dictionary again")
        self.folder, self._prefix = folder, prefix
        self._values = {key: value for key, value in values.items() if value is not None}
        self._read: set[str] = set()

    def get(self, kind: type, *spellings: str, default: Any = None) -> Any:
        """Return a setting that may go by several names, which must then agree."""
        self._read.update(spellings)
        found = [key for key in spellings if key in self._values]
        for key in found:
            if kind is not object and type(self._values[key]) is not kind:
                raise self.unsupported(key, "Write it as the library does, or save the dictionary again")
            if self._values[key] != self._values[found[0]]:
                raise self.error(key, f"it contradicts {shown(found[0])}", "Keep the one that is right")
        return self._values[found[0]] if found else default

    def only(self, key: str, allowed: Collection[object], mend: str) -> None:
        """Refuse a setting that is given with any other value than these."""
        if (value := self.get(object, key)) is not None and value not in allowed:
            raise self.unsupported(key, mend)

    def inner(self, key: str) -> "Keys":
        return Keys(self.folder, self.get(object, key, default={}), f"{self._prefix}{key}.")

    def refuse_others(self, harmless: Collection[str] = ()) -> None:
        """Refuse the first setting that was not read and is not known to leave the arithmetic alone."""
        known = sorted({*self._read, *harmless})
        for key in self._values:
            if key not in known:
                mend = "If it only describes the training, delete it from a copy of the folder"
                near = suggest(key, known)
                problem = "this setting is not known, and may change what the dictionary computes"
                raise self.error(key, problem, f"{near} {mend}" if near.endswith("?") else mend)

    def unsupported(self, key: str, mend: str) -> InputError:
        value = self._values[key]
        spelled = value if isinstance(value, str) else json.dumps(value)
        return self.error(key, f"{shown(spelled)} is not supported", mend)

    def error(self, key: str, problem: str, mend: str) -> InputError:
        return InputError(self.folder, f"{CONFIG}, key {shown(self._prefix + key)}", problem, mend)


class Weights:
    """The tensors of a dictionary, in float32."""

    def __init__(self, folder: Path, tensors: Mapping[str, Tensor]) -> None:
        self._folder, self._left = folder, dict(tensors)

    def has(self, name: str) -> bool:
        return name in self._left

    def take(self, name: str, *shape: int | None) -> Tensor:
        """Return a tensor of this shape, in which None stands for any size."""
        if name not in self._left:
            raise InputError(self._folder, "", f"it lacks {shown(name)}", "Save the dictionary again")
        tensor = self._left.pop(name)
        sizes = tuple(tensor.shape)
        if len(sizes) != len(shape) or any(b not in (a, None) for a, b in zip(sizes, shape, strict=True)):
            raise self._error(name, f"its shape {sizes} does not fit {CONFIG} and the other tensors")
        if not tensor.is_floating_point() or not tensor.float().isfinite().all():
            raise self._error(name, "it is quantised, or some of its weights are not finite")
        return tensor.float()

    def refuse_others(self) -> None:
        for name in self._left:
            raise self._error(name, f"a dictionary with the settings in {CONFIG} has no such tensor")

    def _error(self, name: str, problem: str) -> InputError:
        return InputError(self._folder, f"tensor {shown(name)}", problem, "Save the dictionary again")


def module_of(folder: Path, name: str) -> tuple[int, str] | None:
    """Read the layer and the module from a name such as `h.6.mlp`, if it is one."""
    if not (match := _MODULE.fullmatch(name)):
        return None
    if match[2] not in _FEED_FORWARD:
        raise not_feed_forward(folder, name)
    return int(match[1]), match[2]


def not_feed_forward(folder: Path, name: str) -> InputError:
    problem = f"it was trained on {shown(name)}, which is not a feed-forward layer"
    return InputError(folder, "", problem, "Use a dictionary for a module such as layers.6.mlp")


def checked_k(keys: Keys, k: int | None, features: int, *, groups: bool = False) -> int:
    """Return how many features are kept at each token."""
    if k is None:
        raise keys.error("k", "it is missing", "Add the number of active features")
    if not 0 < k <= features or (groups and features % k):
        raise keys.error("k", f"k is {k}, which does not fit {features:,} features", "Correct it")
    return k
