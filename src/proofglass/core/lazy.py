"""A package's public names, imported on first use so that the command line starts without numerical libraries."""

import importlib
from collections.abc import Callable, Mapping

from proofglass.core.errors import naming_extras


def lazy_names(package: str, homes: Mapping[str, str]) -> Callable[[str], object]:
    """Return a module's `__getattr__`. `homes` gives each submodule's names, with spaces between them."""

    def find(name: str) -> object:
        for module, names in homes.items():
            if name in names.split():
                with naming_extras():
                    return getattr(importlib.import_module(f"{package}.{module}"), name)
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find
