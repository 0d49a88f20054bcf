"""Patches on disk: one safetensors file, with a versioned header."""

import json
from collections.abc import Mapping
from dataclasses import fields
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import safetensors
import safetensors.torch
from pydantic import BaseModel
from torch import Tensor

from proofglass.core.errors import InputError
from proofglass.core.text import parse_json, parse_model
from proofglass.models.patch import Change, Dense, LowRank, Patch, Restore, Tie

PATCH = "patch.safetensors"
_KINDS = {"dense": Dense, "low_rank": LowRank, "restore": Restore}


class _Header(BaseModel):
    base_sha256: str
    dtype: Literal["float16", "bfloat16", "float32", "float64"]
    architecture: str
    changes: dict[str, Literal["dense", "low_rank", "restore"]]
    ties: dict[str, str]


def patch_bytes(patch: Patch) -> bytes:
    """Return the content of a patch file."""
    names = {kind: name for name, kind in _KINDS.items()}
    stored = {name: change for name, change in patch.changes.items() if not isinstance(change, Tie)}
    header = {
        "base_sha256": patch.base_sha256,
        "dtype": patch.dtype,
        "architecture": patch.architecture,
        "changes": {name: names[type(change)] for name, change in stored.items()},
        "ties": {name: change.to for name, change in patch.changes.items() if isinstance(change, Tie)},
    }
    tensors = {f"{name}/{part}": t for name, change in stored.items() for part, t in vars(change).items()}
    return pack("patch", header, tensors)


def load_patch(path: str | PathLike[str]) -> Patch:
    """Read a patch file, or the patch in a run folder."""
    file = Path(path, PATCH) if Path(path).is_dir() else Path(path)
    data, tensors = unpack("patch", file, "Name the patch.safetensors that a repair wrote")
    header = parse_model(_Header, data, file)
    changes: dict[str, Change] = {name: Tie(to) for name, to in header.ties.items()}
    for name, kind in header.changes.items():
        keys = [f"{name}/{field.name}" for field in fields(_KINDS[kind])]
        if missing := [key for key in keys if key not in tensors]:
            raise InputError(file, missing[0], "this tensor is missing", "Restore the file")
        changes[name] = _KINDS[kind](*(tensors[key] for key in keys))
    return Patch(changes=changes, **header.model_dump(exclude={"changes", "ties"}))


def pack(kind: str, header: Mapping[str, object], tensors: Mapping[str, Tensor]) -> bytes:
    """Return a safetensors file. One metadata key, since several are written in a random order."""
    copies = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    return safetensors.torch.save(copies, {f"proofglass.{kind}": json.dumps({"format": 1, **header})})


def unpack(kind: str, path: Path, mend: str) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Return the header and the tensors of a file that `pack` wrote."""
    if not path.is_file():
        raise InputError(path, "", "there is no such file", mend)
    try:
        with safetensors.safe_open(path, "pt") as file:
            text = (file.metadata() or {}).get(f"proofglass.{kind}")
            header = parse_json(text, path) if text else None
            if not isinstance(header, dict):
                raise InputError(path, "", f"this holds tensors, but is not a proofglass {kind}", mend)
            if header.pop("format", None) != 1:
                raise InputError(path, "", "its format is newer than this program", "Upgrade proofglass")
            return header, {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise InputError(path, "", f"this is not a whole safetensors file ({error})", mend) from None
