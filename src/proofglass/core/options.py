"""Declaring an option once, on the parameter of a function or the field of a dataclass that holds it."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Literal, TypeAlias

from proofglass.core.errors import InputError, shown
from proofglass.core.names import split_names
from proofglass.core.types import File


@dataclass(frozen=True)
class Option:
    """Goes into `Annotated`. The type and the default say the rest.

    A `bool` is a switch, and a `Literal` a choice. A `Sequence` is an option that may be repeated, whose numbers
    or choices may be listed with commas too. A `Mapping` is given as NAME=VALUE.
    """

    help: str
    metavar: str = ""
    _: KW_ONLY
    flag: str = ""
    """Where it is not the argument's own name."""
    keyword: str = ""
    """Its name in Python as a member of a group, where that does not follow from the flag."""
    panel: str = ""
    """Its heading in `--help`. The few options that matter most have none, and come first."""
    least: float | None = None
    above: float | None = None
    most: float | None = None
    parse: Callable[[list[str]], object] | None = None
    """Makes the value from the texts that were typed, where the type does not say how."""
    stored: bool | Literal["limit"] = True
    """Whether it is among a run's settings. A limit may change when the run resumes. A file is an input instead."""
    place: bool = False
    """The text is a name, such as a model's, or holds a path, as in `NAME=DIR` and `python:FILE.py:FUNCTION`."""
    built_in: Collection[str] = ()
    """The names that a place can have and that never mean a file."""


class Argument(Option):
    """An option that the command line takes by position."""


@dataclass(frozen=True, kw_only=True)
class Group:
    """Goes into the `Annotated` of a frozen dataclass, whose declared fields become options of the command.

    Python takes the dataclass, or each option as a keyword that is named after its flag.
    """

    panel: str = ""
    """The heading of the options that have none of their own."""
    only: Collection[str] = ()
    without: Collection[str] = ()
    """With `only`, the keywords that this command offers or does not."""
    stored: bool = True


RUN_PANEL = "Run options"
Seed: TypeAlias = Annotated[
    int, Option("Seed of every random choice.", panel=RUN_PANEL, stored=False, least=0, most=2**32 - 1)
]
Out: TypeAlias = Annotated[
    File | None, Option("Run folder. Default: a new one under runs/.", "DIR", panel=RUN_PANEL)
]
Force: TypeAlias = Annotated[
    bool, Option("Replace the run that the folder holds.", panel=RUN_PANEL, stored=False)
]


def _row_numbers(texts: list[str]) -> list[int]:
    rows: list[int] = []
    for part in split_names(texts):
        span = re.fullmatch(r"(\d{1,7})(?:-(\d{1,7}))?", part)
        if span is None:
            raise InputError(
                "--rows", "", f"{shown(','.join(texts))} is not a list of rows", "Write it as 0-99,250"
            )
        rows += range(int(span[1]), int(span[2] or span[1]) + 1)
    return rows


Rows: TypeAlias = Annotated[
    Sequence[int] | None, Option("Only these rows, counted from 0.", "0-99,250", parse=_row_numbers)
]
