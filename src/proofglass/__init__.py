"""Explain, audit and repair models, with results that can be re-checked."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from proofglass.comparison import diff
    from proofglass.core.claims import Claim, Measured, Proved, Unknown
    from proofglass.core.errors import InputError, MissingExtraError
    from proofglass.core.executor import parallel
    from proofglass.core.run import Run, load
    from proofglass.core.tables import reading
    from proofglass.core.verification import Verification
    from proofglass.registry import demo, verify

__all__ = [
    "Claim",
    "InputError",
    "Measured",
    "MissingExtraError",
    "Proved",
    "Run",
    "Unknown",
    "Verification",
    "demo",
    "diff",
    "load",
    "parallel",
    "reading",
    "verify",
]

# Names resolve on first use, so that the command line starts without the numerical libraries.
_HOMES = {
    "comparison": ("diff",),
    "core.claims": ("Claim", "Measured", "Proved", "Unknown"),
    "core.errors": ("InputError", "MissingExtraError"),
    "core.executor": ("parallel",),
    "core.run": ("Run", "load"),
    "core.tables": ("reading",),
    "core.verification": ("Verification",),
    "registry": ("demo", "verify"),
}
_PACKAGES = ("audit", "causal", "features", "gam", "gate", "market", "raters", "repair")


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return importlib.import_module(f"{__name__}.{name}")
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
