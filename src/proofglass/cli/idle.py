"""Refusing the options that all commands share, where a command has no use for them."""

import os
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from proofglass.core.commands import Command
from proofglass.core.errors import no_effect, refuse_unused

_ALWAYS = {
    *("demo", "run", "market validate", "market simulate"),
}


def refuse_idle(
    command: Command,
    given: Mapping[str, object],
    hints: Mapping[str, str],
    workers: int | None,
    cluster: str | None,
) -> None:
    """Refuse `--workers` above 1 and `--cluster` where the work is not spread so, and hints that nothing reads."""
    values = {parameter.keyword: parameter.default for parameter in command.parameters} | dict(given)
    for flag, is_asked, when in (
        ("--workers", (workers or 1) > 1, command.workers),
        ("--cluster", cluster, command.cluster),
    ):
        if is_asked and not (when(values) if callable(when) else when):
            where = "on one machine" if flag == "--cluster" else "in one process"
            instead = ". A served model takes --concurrency" if "concurrency" in values else ""
            raise no_effect(flag, f"here, since this work is done {where}{instead}")
    refuse_idle_hints(command.name, given, hints)


def refuse_idle_workers(command: str, options: Mapping[str, Any]) -> None:
    """Refuse `--workers` above 1 and `--cluster` where all the work stays in one process."""
    given = {"workers": (options["workers"] or 1) > 1, "cluster": options["cluster"]}
    if command in _ALWAYS or not any(given.values()):
        return
    if not (
        (command == "raters analyze" and options["by"])
        or (command == "market value" and options["model"] and not options["target"])
    ):
        refuse_unused("here, since this work is done in one process", **given)


def refuse_idle_hints(command: str, options: Mapping[str, Any], hints: Mapping[str, str]) -> None:
    """Refuse a `--read` hint that is for a kind of input which the command does not have."""
    if command == "run":
        return
    for hint in hints.keys() & {"categories", "special", "cuts"}:
        if not command.startswith("gam "):
            raise no_effect(f"--read {hint}", "without an additive model")
    if "sheet" in hints and not any(map(_may_lead_to_workbook, _paths(options))):
        raise no_effect("--read sheet", "when no input is a workbook")


def _paths(options: Mapping[str, Any]) -> Iterator[Path]:
    for value in (value for name, value in options.items() if name != "out"):
        for word in map(str, value if isinstance(value, list | tuple) else [value]):
            yield from (Path(text) for text in (word, word.partition("=")[2]) if os.path.exists(text))


def _may_lead_to_workbook(path: Path) -> bool:
    """A spec or an earlier run can name one, and a pipe cannot be looked into."""
    return not path.is_file() or path.suffix.lower() == ".toml" or zipfile.is_zipfile(path)
