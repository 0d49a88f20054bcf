"""The options that the solver, the spec and the functions share."""

from typing import Annotated, Literal, NamedTuple, TypeAlias

from proofglass.core.options import Option

Norm = Literal["drift", "l2", "l1", "linf"]
Against = Literal["auto", "bounds", "samples"]
TIME_LIMIT = 60.0
TimeLimit: TypeAlias = Annotated[
    float, Option("Seconds for the proofs over boxes, in all. What is left open is unknown.", "S", least=0)
]


class Training(NamedTuple):
    steps: int
    rate: float
    penalty: float
    against: Against
