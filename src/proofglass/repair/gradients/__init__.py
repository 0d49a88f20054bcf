"""Edit a network so that its gradients provably obey constraints. docs/gradients.md is the manual."""

from proofglass.core.errors import require_extra

require_extra("torch", "torch", "safetensors", "PIL")

from proofglass.repair.gradients.constraints import (  # noqa: E402
    Attribution,
    Bounds,
    Box,
    CamInside,
    CamMatches,
    Invariant,
    KeepLabels,
    KeepOutputs,
    Linear,
    Monotone,
)
from proofglass.repair.gradients.editing import edit, train  # noqa: E402
from proofglass.repair.gradients.network import load_network, save_network  # noqa: E402
from proofglass.repair.gradients.program import InfeasibleError  # noqa: E402
from proofglass.repair.gradients.spec import run_spec  # noqa: E402

__all__ = [
    "Attribution",
    "Bounds",
    "Box",
    "CamInside",
    "CamMatches",
    "InfeasibleError",
    "Invariant",
    "KeepLabels",
    "KeepOutputs",
    "Linear",
    "Monotone",
    "edit",
    "load_network",
    "run_spec",
    "save_network",
    "train",
]
