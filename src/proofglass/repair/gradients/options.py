"""The options that the solver, the spec and the functions share."""

from typing import Literal

Norm = Literal["drift", "l2", "l1", "linf"]
