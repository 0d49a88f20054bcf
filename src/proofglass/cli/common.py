"""What all commands share."""

from contextvars import ContextVar
from enum import IntEnum

arguments: ContextVar[list[str]] = ContextVar("arguments")
"""The command line, as it was typed."""


class Exit(IntEnum):
    DONE = 0
    FAILED = 1
    BAD_INPUT = 2
    INCOMPLETE = 3
    FAULT = 4
