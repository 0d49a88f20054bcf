"""Writing base + patch as an ordinary Hugging Face folder, and taking the patch out again."""

import shutil
import tempfile
from os import PathLike
from pathlib import Path
from typing import Any

from proofglass.core.errors import InputError, require_extra
from proofglass.models.loading import _explain, _locate, weights_sha256
from proofglass.models.patch import Patch, Restore, Tie, apply_patch
from proofglass.models.patch_file import load_patch, patch_bytes

# In a folder of its own, since some servers read every safetensors file beside config.json as weights.
UNDO = "proofglass/undo.safetensors"
_COMPANIONS = (
    *("*token*.json", "*vocab*", "merges.txt", "*.model", "chat_template*", "*processor_config.json"),
    *("LICENSE*", "NOTICE*"),
)


def load_weights(name: str | PathLike[str], *, dtype: str, architecture: str | None = None) -> Any:
    """Load any transformers model on the CPU, from safetensors and without running its own code."""
    require_extra("torch", "transformers")
    import transformers

    source = _locate(name)
    transformers.logging.disable_progress_bar()
    try:
        config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
        wanted = architecture or next(iter(config.architectures or ()), "")
        kind = getattr(transformers, wanted, None)
        if not (isinstance(kind, type) and issubclass(kind, transformers.PreTrainedModel)):
            mend = "For a module of your own, use the Python functions"
            raise InputError(source, "", f'"{wanted}" is not a model class of transformers', mend)
        model, found = kind.from_pretrained(  # type: ignore[attr-defined]
            source, dtype=dtype, use_safetensors=True, output_loading_info=True
        )
    except (InputError, MemoryError):
        raise
    except Exception as error:  # The hub and safetensors share no base class of errors.
        raise _explain(source, error) from error
    if absent := sorted(found["missing_keys"]):
        raise InputError(source, "", f"it lacks {absent[0]}, which {wanted} needs", "Use a whole checkpoint")
    return model.eval()


def export_patched(
    base: str | PathLike[str], patch: Patch | str | PathLike[str], folder: str | PathLike[str]
) -> Path:
    """Write base + patch to a new folder that plain transformers loads. The base is only read."""
    target = Path(folder)
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InputError(target, "", "this already exists", "Name a new folder: no model is ever overwritten")
    patch = patch if isinstance(patch, Patch) else load_patch(patch)
    model = load_weights(base, dtype=patch.dtype, architecture=patch.architecture)
    undo = apply_patch(model, patch)
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".proofglass-") as scratch:
        draft = Path(scratch, "model")
        model.save_pretrained(draft)
        _copy_companions(base, draft)
        if not all(isinstance(change, Restore | Tie) for change in patch.changes.values()):
            (draft / UNDO).parent.mkdir()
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


def _copy_companions(base: str | PathLike[str], folder: Path) -> None:
    """Copy the tokenizer, the image settings and the licence as they are."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import LocalEntryNotFoundError

    source = Path(base).expanduser()
    if not source.is_dir():
        try:
            source = Path(snapshot_download(str(base), allow_patterns=list(_COMPANIONS)))
        except LocalEntryNotFoundError as error:
            raise _explain(str(base), error) from error
    for file in {file for pattern in _COMPANIONS for file in source.glob(pattern) if file.is_file()}:
        shutil.copyfile(file, folder / file.name)
