"""Prove that a network's gradients obey constraints, or edit it until they do."""

from typing import TYPE_CHECKING

from proofglass.core.lazy import lazy_names
from proofglass.repair.gradients.api import check, check_spec, edit, run_spec, train

if TYPE_CHECKING:
    from proofglass.repair.gradients.inputs.network import load_network, save_network
    from proofglass.repair.gradients.model.constraints import (
        Attribution,
        Bounds,
        Box,
        CamInside,
        CamMatches,
        IgnoresMark,
        Invariant,
        KeepLabels,
        KeepOutputs,
        Linear,
        Monotone,
    )
    from proofglass.repair.gradients.solve.program import InfeasibleError
else:
    __getattr__ = lazy_names(
        __name__,
        {
            "inputs.network": "load_network save_network",
            "model.constraints": "Attribution Bounds Box CamInside CamMatches IgnoresMark Invariant"
            " KeepLabels KeepOutputs Linear Monotone",
            "solve.program": "InfeasibleError",
        },
    )

__all__ = [
    "Attribution",
    "Bounds",
    "Box",
    "CamInside",
    "CamMatches",
    "IgnoresMark",
    "InfeasibleError",
    "Invariant",
    "KeepLabels",
    "KeepOutputs",
    "Linear",
    "Monotone",
    "check",
    "check_spec",
    "edit",
    "load_network",
    "run_spec",
    "save_network",
    "train",
]
