"""The public surface: each name or command on a line, with its parameters or flags.

After adding to it, run: python -m tests.compatibility.surface > tests/compatibility/public.txt
"""

import importlib
import inspect

import typer

from proofglass.cli import app

BASE = (
    "",
    ".gam",
    ".causal",
    ".audit",
    ".audit.retrieval",
    ".audit.compliance",
    ".raters",
    ".market",
    ".models",
)
WITH_TORCH = (".features", ".audit.suffix", ".repair.gradients", ".repair.toxicity")


PATCHES = {
    ".models.patch": ["apply_patch"],
    ".models.patch_file": ["load_patch"],
    ".models.patch_folder": ["export_patched", "export_reverted"],
}


def python_names():
    for suffix in (*BASE, *WITH_TORCH, *PATCHES):
        module = importlib.import_module(f"proofglass{suffix}")
        for name in PATCHES.get(suffix) or module.__all__:
            thing, label = getattr(module, name), f"{module.__name__}.{name}"
            yield " ".join([label, *parameters(thing)])
            own = vars(thing).items() if inspect.isclass(thing) else ()
            members = (
                (key, value) for key, value in own if inspect.isfunction(value) or isinstance(value, property)
            )
            yield from (
                " ".join([f"{label}.{key}", *parameters(value)])
                for key, value in members
                if key[0] != "_" and not key.startswith("set_")
            )


def parameters(thing):
    """A parameter that can be given by position is listed with it."""
    try:
        listed = inspect.signature(thing).parameters.values()
    except (TypeError, ValueError):
        return []
    return [
        p.name if p.kind is p.KEYWORD_ONLY else f"{k}:{p.name}"
        for k, p in enumerate(listed)
        if p.name[0] != "_"
    ]


def commands(command=None, label="proofglass"):
    command = command or typer.main.get_command(app)
    yield " ".join(
        [label, *(flag for p in command.params for flag in (*p.opts, *p.secondary_opts) if flag[0] == "-")]
    )
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{label}/{name}")


if __name__ == "__main__":
    print("\n".join([*python_names(), *commands()]))
