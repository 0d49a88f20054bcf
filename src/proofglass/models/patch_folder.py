"""Writing base + patch as an ordinary Hugging Face folder, and taking the patch out again."""

import os
import re
import shutil
import tempfile
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from torch import Tensor

from proofglass.core.errors import InputError, require_extra
from proofglass.models.companions import carry_config, companions, fetch_folder
from proofglass.models.loading import fetching, locate, reach, weights_sha256
from proofglass.models.patch import Patch, Restore, Tie, apply_patch
from proofglass.models.patch_file import load_patch, patch_bytes

if TYPE_CHECKING:
    from transformers import PreTrainedModel

# In a folder of its own, since some servers read every safetensors file beside config.json as weights.
UNDO = "proofglass/undo.safetensors"
_EARLIER = "proofglass/earlier"
"""What reverts the patches before the last."""


def load_weights(
    name: str | PathLike[str], *, dtype: str, architecture: str | None = None
) -> "PreTrainedModel":
    """Load any transformers model on the CPU, from safetensors and without running its own code."""
    return _load(name, dtype, architecture)[0]


def _load(
    name: str | PathLike[str], dtype: str, architecture: str | None
) -> tuple["PreTrainedModel", set[str]]:
    """Return the model, and the names of the saved tensors that it has no use for."""
    require_extra("torch", "transformers")
    import transformers

    source = locate(name)
    with fetching(source):
        config = transformers.AutoConfig.from_pretrained(source, **reach(source))
        wanted = architecture or next(iter(config.architectures or ()), "")
        kind = getattr(transformers, wanted, None)
        if not (isinstance(kind, type) and issubclass(kind, transformers.PreTrainedModel)):
            mend = "For a module of your own, use the Python functions"
            raise InputError(source, "", f'"{wanted}" is not a model class of transformers', mend)
        loaded: tuple[PreTrainedModel, dict[str, list[str]]] = kind.from_pretrained(  # type: ignore[assignment]
            source, dtype=dtype, use_safetensors=True, output_loading_info=True, **reach(source)
        )
    model, found = loaded
    if absent := sorted(found["missing_keys"]):
        raise InputError(source, "", f"it lacks {absent[0]}, which {wanted} needs", "Use a whole checkpoint")
    return model.eval(), set(found["unexpected_keys"])


def export_patched(
    base: str | PathLike[str], patch: Patch | str | PathLike[str], folder: str | PathLike[str]
) -> Path:
    """Write base + patch to a new folder that plain transformers loads. The base is only read."""
    target = Path(folder)
    if os.path.lexists(target) and (target.is_symlink() or not target.is_dir() or any(target.iterdir())):
        raise InputError(target, "", "this already exists", "Name a new folder: no model is ever overwritten")
    patch = patch if isinstance(patch, Patch) else load_patch(patch)
    model, unused = _load(base, patch.dtype, patch.architecture)
    undo = apply_patch(model, patch)
    source = fetch_folder(locate(base))
    reverts = all(isinstance(change, Restore | Tie) for change in patch.changes.values())
    files = list(companions(source, sum(weight.nbytes for weight in model.parameters())))
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".proofglass-") as scratch:
        draft = Path(scratch, "model")
        model.save_pretrained(draft, state_dict=model.state_dict() | _unused_tensors(source, model, unused))
        carry_config(source / "config.json", draft / "config.json")
        for file in files:
            if (name := _new_name(file, reverts)) not in (None, "config.json"):
                (draft / str(name)).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source / file, draft / str(name))
        if not reverts:
            (draft / UNDO).parent.mkdir(exist_ok=True)
            (draft / UNDO).write_bytes(patch_bytes(undo))
        del model
        if weights_sha256(load_weights(draft, dtype=patch.dtype)) != undo.base_sha256:
            problem = "transformers does not load the patched weights back as they were saved"
            raise InputError(base, "", problem, "Patch it in memory, with apply_patch")
        draft.replace(target)
    return target


def export_reverted(patched: str | PathLike[str], folder: str | PathLike[str]) -> Path:
    """Write the base of a folder that `export_patched` made to a new folder, bit for bit."""
    undo = Path(patched, UNDO)
    if not undo.is_file():
        raise InputError(patched, "", f"it has no {UNDO}", "Name a folder that `proofglass patch apply` made")
    return export_patched(patched, undo, folder)


def _new_name(file: PurePosixPath, reverts: bool) -> str | None:
    """Return where a file goes. What undoes each patch is a stack, which applying pushes and reverting pops."""
    name = str(file)
    if name != UNDO and not file.is_relative_to(_EARLIER):
        return name
    if reverts:
        return None if name == UNDO else name.replace(_EARLIER, "proofglass", 1)
    return name.replace("proofglass", _EARLIER, 1)


def _unused_tensors(folder: Path, model: "PreTrainedModel", unexpected: set[str]) -> dict[str, Tensor]:
    """Return what the checkpoint holds for other loaders than this class, such as a further head."""
    from safetensors import safe_open

    ignored, found = model._keys_to_ignore_on_load_unexpected or (), {}
    own = {name.removeprefix(f"{model.base_model_prefix}.") for name in model.state_dict()}
    for path in (*folder.glob("model.safetensors"), *folder.glob("model-*-of-*.safetensors")):
        with safe_open(path, "pt") as file:
            for name in file.keys():  # noqa: SIM118
                is_unused = name in unexpected or any(re.search(pattern, name) for pattern in ignored)
                if is_unused and name.removeprefix(f"{model.base_model_prefix}.") not in own:
                    found[name] = file.get_tensor(name)
    return found
