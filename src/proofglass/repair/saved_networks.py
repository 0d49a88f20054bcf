"""Writing a saved network + patch as a new saved network, and taking the patch out again."""

import base64
import tempfile
from os import PathLike
from pathlib import Path

import torch

from proofglass.core.errors import InputError
from proofglass.core.files import write_bytes
from proofglass.models.patch import Patch, Restore, Tie, apply_patch
from proofglass.models.patch_file import load_patch, patch_bytes
from proofglass.repair.gradients.inputs.network import is_onnx, load_network


def export_network(
    base: str | PathLike[str], patch: Patch | str | PathLike[str], path: str | PathLike[str]
) -> Path:
    """Write a saved network + patch to a new file, which also holds what reverts it."""
    if Path(path).exists():
        raise InputError(path, "", "this already exists", "Name a new file: no model is ever overwritten")
    if is_onnx(base) != is_onnx(path):
        mend = "Give it the ending of the base. To get ONNX, export first and repair that file"
        raise InputError(path, "", "a guarantee is for one file format, and a conversion may round", mend)
    patch = patch if isinstance(patch, Patch) else load_patch(patch)
    model = load_network(base).to(getattr(torch, patch.dtype))
    undo = base64.b64encode(patch_bytes(apply_patch(model, patch))).decode()
    reverts = all(isinstance(change, Restore | Tie) for change in patch.changes.values())
    write_bytes(Path(path), model.to_bytes(**({} if reverts else {"undo": undo})))
    return Path(path)


def revert_network(patched: str | PathLike[str], path: str | PathLike[str]) -> Path:
    """Write the base of a file that `export_network` made to a new file, bit for bit."""
    undo = load_network(patched)._header.get("undo")
    if not isinstance(undo, str):
        raise InputError(patched, "", "it holds no patch", "Name a file that `proofglass patch apply` made")
    with tempfile.TemporaryDirectory(prefix="proofglass-") as scratch:
        Path(scratch, "undo").write_bytes(base64.b64decode(undo))
        return export_network(patched, Path(scratch, "undo"), path)
