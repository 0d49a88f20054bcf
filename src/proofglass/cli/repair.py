"""`proofglass repair`: change a model so that it behaves."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from proofglass.cli.common import computing

if TYPE_CHECKING:
    from proofglass.core.run import Run, RunOptions

app = typer.Typer(no_args_is_help=True, help="Change a model so that it behaves, and write a patch.")


@app.command()
@computing
def gradients(
    spec: Annotated[Path, typer.Argument(help="TOML file with the model, the inputs and the constraints.")],
    device: Annotated[str | None, typer.Option(help="cpu, cuda or mps. Default: the best present.")] = None,
    *,
    shared: "RunOptions",
) -> "Run":
    """Edit one layer so that the model's gradients provably obey constraints."""
    from proofglass.repair.gradients import run_spec

    return run_spec(spec, device=device, **shared)
