"""The manual's reference, from the declarations: `python -m proofglass.cli.reference docs`."""

import importlib
import sys
from collections.abc import Iterator
from pathlib import Path

import typer
from typer.core import TyperArgument, TyperOption

from proofglass import registry
from proofglass.cli import runs
from proofglass.cli.declared import describe, metavar_of
from proofglass.cli.reference_python import python_reference
from proofglass.core.commands import Command
from proofglass.core.options import RUN_PANEL
from proofglass.core.parameters import REQUIRED, Parameter

_OPENING = """# Commands

This page is made from the functions' own declarations, as `--help` is. A flag's Python argument has its name, with
underscores, unless another is shown. Options that a dataclass such as `Design` groups can be passed on their own too.
In a claim's id, `*` stands for a part of your data. [Runs](runs.md) has the options that all commands share.
"""
_HEADER = ("| Option | Meaning |", "|---|---|")


def reference() -> str:
    shown: dict[tuple[str, ...], str] = {}
    declared = [part for command in registry.commands().values() for part in _entry(command, shown)]
    return "\n".join([_OPENING, *declared, *_entries_for_any_run()])


def _entries_for_any_run() -> Iterator[str]:
    for name, command in typer.main.get_group(runs.app).commands.items():
        yield f"## {name}\n\n{command.help}\n"
        rows = []
        for each in command.params:
            assert isinstance(each, TyperArgument | TyperOption)
            flag = each.opts[0] if isinstance(each, TyperOption) else ""
            rows.append(f"| `{' '.join(filter(None, (flag, each.metavar)))}` | {each.help} |")
        if rows:
            yield "\n".join([*_HEADER, *rows, ""])


def _entry(command: Command, shown: dict[tuple[str, ...], str]) -> Iterator[str]:
    """`shown` has the command under which each group of options was first listed."""
    yield f"## {command.name}\n\n{command.help} In Python: `{_python_name(command)}`.\n"
    panels: dict[str, list[str]] = {}
    for parameter in command.parameters:
        if parameter.option.panel != RUN_PANEL:
            panels.setdefault(parameter.option.panel, []).append(_row(parameter))
    rows, elsewhere = panels.pop("", []), []
    for panel, own in panels.items():
        if (first := shown.setdefault(tuple(own), command.name)) == command.name:
            rows += [f"| **{panel}** | |", *own]
        else:
            elsewhere.append(f"**{panel}**: as for [`{first}`](#{first.replace(' ', '-')}).")
    yield "\n".join([*_HEADER, *rows, ""])
    if elsewhere:
        yield " ".join(elsewhere) + "\n"
    if command.claims:
        yield f"Claims: {', '.join(f'`{id}`' for id in command.claims)}.\n"


def _row(parameter: Parameter) -> str:
    if parameter.is_positional:
        usage = parameter.option.metavar or parameter.keyword.upper()
    else:
        usage = f"{parameter.flag_for(parameter.default is not True)} {metavar_of(parameter)}".strip()
    python = (
        ""
        if parameter.keyword == usage.split()[0].strip("-").lower().replace("-", "_")
        else f" (`{parameter.keyword}{'=False' * (parameter.default is True)}`)"
    )
    meaning = describe(parameter) + (
        " Required." if parameter.default is REQUIRED and not parameter.is_positional else ""
    )
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in (f"`{usage}`{python}", meaning)) + " |"


def _python_name(command: Command) -> str:
    """Return the shortest path by which the function is imported."""
    parts, name = command.function.__module__.split("."), command.function.__name__
    packages = (".".join(parts[:count]) for count in range(1, len(parts) + 1))
    return next(
        f"{p}.{name}" for p in packages if getattr(importlib.import_module(p), name, None) is command.function
    )


if __name__ == "__main__":
    Path(sys.argv[1], "reference.md").write_text(reference(), encoding="utf-8")
    Path(sys.argv[1], "python.md").write_text(python_reference(), encoding="utf-8")
