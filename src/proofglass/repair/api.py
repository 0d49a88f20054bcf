"""Apply, revert or inspect the patch that a repair wrote."""

from pathlib import Path
from typing import Annotated, TypeAlias

from proofglass.core.commands import command
from proofglass.core.errors import shown
from proofglass.core.options import Argument, Option
from proofglass.core.types import File

PatchFile: TypeAlias = Annotated[File, Argument("A patch.safetensors, or the run folder that holds it.")]
Target: TypeAlias = Annotated[File, Option("Where to write the model. It must not exist yet.")]
_NEEDS = ("torch",)


@command("patch apply", needs=_NEEDS)
def apply(
    patch: PatchFile,
    *,
    model: Annotated[
        File,
        Option(
            "The base: a Hugging Face name or folder, a saved network or an ONNX file.", "MODEL", place=True
        ),
    ],
    out: Target,
) -> Path:
    """Write base + patch as a new model. The base is left as it is."""
    from proofglass.models.patch_folder import export_patched
    from proofglass.repair.saved_networks import export_network

    return (export_network if Path(model).is_file() else export_patched)(model, patch, out)


@command("patch revert", needs=_NEEDS)
def revert(model: Annotated[File, Argument("What `patch apply` wrote.")], *, out: Target) -> Path:
    """Write the base of a patched model again, bit for bit."""
    from proofglass.models.patch_folder import export_reverted
    from proofglass.repair.saved_networks import revert_network

    return (revert_network if Path(model).is_file() else export_reverted)(model, out)


@command("patch show", needs=_NEEDS, then=print)
def show(patch: PatchFile) -> str:
    """Say which model a patch is for, and which weights it changes."""
    from proofglass.models.patch_file import load_patch

    found = load_patch(patch)
    lines = [f"For {shown(found.architecture)} in {found.dtype}, with weights {found.base_sha256!a}"]
    for name, change in found.changes.items():
        parts = (f"{part} {list(t.shape)}" for part, t in vars(change).items() if hasattr(t, "shape"))
        lines.append(f"  {shown(name)}: {type(change).__name__} {', '.join(parts)}")
    return "\n".join(lines)
