"""Explain, audit and repair models, with results that can be re-checked."""

import importlib.util
from typing import TYPE_CHECKING, Any

from proofglass.core.lazy import lazy_names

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

_find = lazy_names(
    __name__,
    {
        "comparison": "diff",
        "core.claims": "Claim Measured Proved Unknown",
        "core.errors": "InputError MissingExtraError",
        "core.executor": "parallel",
        "core.hints": "reading",
        "core.run": "Run load",
        "core.verification": "Verification",
        "registry": "demo verify",
    },
)


def __getattr__(name: str) -> Any:
    module = f"{__name__}.{name}"
    return importlib.import_module(module) if importlib.util.find_spec(module) else _find(name)
