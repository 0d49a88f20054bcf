"""A dictionary's settings and tensors, which remember what was read so that nothing is passed over."""

import json
import math
import pickle
import zipfile
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from proofglass.core.errors import InputError, shown, suggest
from proofglass.core.text import read_json

CONFIG, ORIGIN = "cfg.json", "proofglass.json"
_DAMAGE = (
    SafetensorError,
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


class Keys:
    """One object of a file of settings. A null is the same as an absent key."""

    def __init__(self, file: Path, values: object, prefix: str = "") -> None:
        if not isinstance(values, dict):
            place = f"{file.name}, key {shown(prefix[:-1])}" if prefix else file.name
            raise InputError(file.parent, place, "it is not a JSON object", "Save the dictionary again")
        self._file, self._prefix = file, prefix
        self._values = {key: value for key, value in values.items() if value is not None}
        self._read: set[str] = set()

    @classmethod
    def of(cls, file: Path) -> "Keys":
        return cls(file, read_json(file))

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

    def need(self, kind: type, key: str) -> Any:
        if (value := self.get(kind, key)) is None:
            raise self.error(key, "it is missing", "Download or save the dictionary again")
        return value

    def number(self, *spellings: str) -> float | None:
        """Return a figure that the publisher measured. Anything else in its place states nothing."""
        value = self.get(object, *spellings)
        return float(value) if type(value) in (int, float) and math.isfinite(value) else None

    def only(self, key: str, allowed: Collection[object], mend: str) -> None:
        """Refuse a setting that is given with any other value than these."""
        if (value := self.get(object, key)) is not None and value not in allowed:
            raise self.unsupported(key, mend)

    def inner(self, key: str) -> "Keys":
        return Keys(self._file, self.get(object, key, default={}), f"{self._prefix}{key}.")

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
        return InputError(
            self._file.parent, f"{self._file.name}, key {shown(self._prefix + key)}", problem, mend
        )


class Weights:
    """The tensors of a dictionary, in float32."""

    def __init__(self, folder: Path, tensors: dict[str, Tensor]) -> None:
        self._folder, self._left = folder, tensors

    @classmethod
    def of(cls, file: Path) -> "Weights":
        """Read safetensors, NumPy's arrays or PyTorch's tensors. Nothing in the file is run."""
        try:
            tensors = _tensors_in(file)
        except pickle.UnpicklingError:
            tensors = None
        except _DAMAGE as error:
            problem = f"it is damaged ({' '.join(str(error).split())[:120]})"
            raise InputError(file.parent, file.name, problem, "Save or copy it again") from None
        if not isinstance(tensors, dict) or not all(isinstance(each, Tensor) for each in tensors.values()):
            problem = "it holds something other than named tensors, and other objects can run code"
            raise InputError(
                file.parent, file.name, problem, "Download it again, or save its state_dict() alone"
            )
        return cls(file.parent, tensors)

    def spelled(self, *names: str) -> str:
        """Return the name that a tensor has here, or else the first."""
        return next(filter(self.has, names), names[0])

    def discard(self, *names: str) -> list[Tensor]:
        """Take out the tensors that only the training used."""
        return [self._left.pop(name) for name in names if self.has(name)]

    def has(self, name: str) -> bool:
        return name in self._left

    def take(self, name: str, *shape: int | None) -> Tensor:
        """Return a tensor of this shape, in which None stands for any size."""
        if name not in self._left:
            raise InputError(self._folder, "", f"it lacks {shown(name)}", "Save the dictionary again")
        tensor = self._left.pop(name)
        sizes = tuple(tensor.shape)
        if len(sizes) != len(shape) or any(b not in (a, None) for a, b in zip(sizes, shape, strict=True)):
            raise self._error(name, f"its shape {sizes} does not fit the settings and the other tensors")
        if not tensor.is_floating_point() or not tensor.float().isfinite().all():
            raise self._error(name, "it is quantised, or some of its weights are not finite")
        return tensor.detach().float()

    def refuse_others(self) -> None:
        for name in self._left:
            raise self._error(name, "a dictionary with these settings has no such tensor")

    def _error(self, name: str, problem: str) -> InputError:
        return InputError(self._folder, f"tensor {shown(name)}", problem, "Save the dictionary again")


def _tensors_in(file: Path) -> object:
    if file.suffix == ".npz":
        with file.open("rb") as content, np.load(content, allow_pickle=False) as arrays:
            return {name: torch.from_numpy(array) for name, array in arrays.items()}
    return torch.load(file, "cpu", weights_only=True) if file.suffix == ".pt" else load_file(file)


def checked_k(keys: Keys, k: int | None, features: int, *, groups: bool = False) -> int:
    """Return how many features are kept at each token."""
    if k is None:
        raise keys.error("k", "it is missing", "Add the number of active features")
    if not 0 < k <= features or (groups and features % k):
        raise keys.error("k", f"k is {k}, which does not fit {features:,} features", "Correct it")
    return k
