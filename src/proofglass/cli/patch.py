"""`proofglass patch`: use the patch that a repair wrote."""

from pathlib import Path
from typing import Annotated

import typer

from proofglass.core.errors import require_extra

app = typer.Typer(no_args_is_help=True, help="Apply, revert or inspect the patch that a repair wrote.")

PatchFile = Annotated[Path, typer.Argument(help="A patch.safetensors, or the run folder that holds it.")]
Target = Annotated[Path, typer.Option("--out", help="Where to write the model. It must not exist yet.")]


@app.command()
def apply(
    patch: PatchFile,
    model: Annotated[str, typer.Option(help="The base: a Hugging Face name or folder, or a saved network.")],
    out: Target,
) -> None:
    """Write base + patch as a new model. The base is left as it is."""
    require_extra("torch", "torch", "safetensors")
    from proofglass.models.patch_folder import export_patched
    from proofglass.repair.gradients.network_export import export_network

    export = export_network if Path(model).is_file() else export_patched
    print(f"Wrote {export(model, patch, out)}")


@app.command()
def revert(model: Annotated[Path, typer.Argument(help="What `patch apply` wrote.")], out: Target) -> None:
    """Write the base of a patched model again, bit for bit."""
    require_extra("torch", "torch", "safetensors")
    from proofglass.models.patch_folder import export_reverted
    from proofglass.repair.gradients.network_export import revert_network

    print(f"Wrote {(revert_network if model.is_file() else export_reverted)(model, out)}")


@app.command()
def show(patch: PatchFile) -> None:
    """Say which model a patch is for, and which weights it changes."""
    require_extra("torch", "torch", "safetensors")
    from proofglass.core.text import shown
    from proofglass.models.patch_file import load_patch

    found = load_patch(patch)
    print(f"For {shown(found.architecture)} in {found.dtype}, with weights {found.base_sha256!a}")
    for name, change in found.changes.items():
        parts = (f"{part} {list(t.shape)}" for part, t in vars(change).items() if hasattr(t, "shape"))
        print(f"  {shown(name)}: {type(change).__name__} {', '.join(parts)}")
