"""The manual's list of Python names, from each public package's `__all__`."""

import dataclasses
import importlib
import inspect
import typing
from collections.abc import Iterator
from functools import cached_property
from types import FunctionType
from typing import Any

from proofglass import registry

_OPENING = """# Python

This page is made from the code. A function that is also a command takes that command's options as keywords, and most
return a `Run`. A table may be a path or a data frame. [Patches](patches.md) and [the report](report.md) show a few
further names.
"""
_BESIDE_METHODS = ("proofglass.audit", "proofglass.gate", "proofglass.models")
_WITH_METHODS = "Run Verification Explainer CausalClassifier ConceptExtractor Scorer Caller Request Box"
"""The classes whose methods are for users. The others only hold values."""


def python_reference() -> str:
    packages = sorted(
        {"proofglass", *_BESIDE_METHODS, *(method.package for method in registry.METHODS.values())}
    )
    return "\n".join([_OPENING, *map(_package, packages)])


def _package(name: str) -> str:
    package = importlib.import_module(name)
    commands = {command.function: command.name for command in registry.commands().values()}
    rows = []
    for public in package.__all__:
        thing = getattr(package, public)
        if command := commands.get(thing):
            link = f"[`{command}`](reference.md#{command.replace(' ', '-')})"
            rows.append(f"| `{public}` | {_summary(thing)} Options: {link}. |")
        elif choices := typing.get_args(thing):
            rows.append(
                f"| `{public}` | One of {', '.join(f'`{kind.__name__}`' for kind in _kinds(choices))}. |"
            )
        else:
            rows += [f"| `{public}{_signature(thing)}` | {_summary(thing)} |", *_members(thing)]
    return "\n".join([f"## {name}\n\n{_summary(package)}\n", "| Name | Meaning |", "|---|---|", *rows, ""])


def _kinds(choices: tuple[Any, ...]) -> tuple[type, ...]:
    """Return the members of a union, which may be annotated."""
    return typing.get_args(choices[0]) or choices


def _members(kind: Any) -> Iterator[str]:
    """Yield a row for each method and property that a class itself defines and documents."""
    for name, member in vars(kind).items() if kind.__name__ in _WITH_METHODS.split() else ():
        is_property = isinstance(member, property | cached_property)
        if not name.startswith("_") and (is_property or isinstance(member, FunctionType | classmethod)):
            found = getattr(kind, name)
            if summary := _summary(found):
                yield f"| `{kind.__name__}.{name}{'' if is_property else _signature(found)}` | {summary} |"


def _signature(thing: Any) -> str:
    """Return the arguments' names, with the defaults that are plain values."""
    if inspect.isclass(thing) and (issubclass(thing, Exception) or inspect.isabstract(thing)):
        return ""
    parameters = [
        own.replace(annotation=own.empty, default=own.default if _is_plain(own.default) else _Elided())
        for own in inspect.signature(thing).parameters.values()
        if own.name != "self" and not own.name.startswith("_")
    ]
    return str(inspect.Signature(parameters))


class _Elided:
    def __repr__(self) -> str:
        return "..."


def _is_plain(default: object) -> bool:
    return default is inspect.Parameter.empty or type(default) in (type(None), bool, int, float, str)


def _summary(thing: Any) -> str:
    text = inspect.cleandoc(thing.__doc__ or "")
    name = getattr(thing, "__name__", "")
    is_made_up = dataclasses.is_dataclass(thing) and text.startswith(f"{name}(")
    return "" if is_made_up else " ".join(text.partition("\n\n")[0].split())
