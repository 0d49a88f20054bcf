"""What each command finds out. The solver makes it, and the checker makes it again from the run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from proofglass.causal.model.graph import Edge, Graph
from proofglass.causal.model.stored import CausalModel, Independence

WITNESS_FILE, BOUNDS_FILE = "witness.json", "bounds.json"
Columns = dict[str, np.ndarray]


class BitModel(TypedDict):
    """Each node is the exclusive or of its inputs: parents by name, and fair coins by number."""

    nodes: dict[str, list[int | str]]
    prediction: list[int | str]


class Witness(TypedDict):
    """Two models that give the same data, and different answers for a case like `evidence` under `set`."""

    query: list[str]
    evidence: dict[str, int]
    set: dict[str, int]
    models: list[BitModel]
    answers: list[int]


@dataclass(frozen=True)
class Verdict:
    """`interpretable` is None where it depends on the direction of undirected edges."""

    query: list[str]
    interpretable: bool | None
    path: list[str]
    """A shortest path from the query to a feature outside it."""


@dataclass(frozen=True)
class Verdicts:
    """Which of a family of queries a model that reads these features can answer."""

    graph: Graph
    features: list[str]
    each: list[Verdict]
    witnesses: list[Witness]
    """One for each query that fails."""
    allowed: list[str]
    """The most that a model may surely read."""


@dataclass(frozen=True, kw_only=True)
class Answerable:
    """The evidence of `causal check`."""

    verdicts: Verdicts
    possibly_allowed: list[str]
    supported: list[list[str]]
    complete: bool
    """Whether those are all the queries that are supported."""
    overturning: list[Edge]


@dataclass(frozen=True, kw_only=True)
class Tradeoff:
    """The evidence of `causal fit`. The lists go with the model's classifiers."""

    verdicts: Verdicts
    model: CausalModel
    holdout: Columns
    candidates: list[list[str]]
    supports: list[list[list[str]]]
    """The candidates that each classifier can answer."""
    examples: Sequence[tuple[bytes, str]]
    """Some held-out images, each as a thumbnail and its concepts."""


@dataclass(frozen=True, kw_only=True)
class Answers:
    """The evidence of `causal ask`."""

    verdicts: Verdicts
    model: CausalModel
    setting: dict[str, str]
    label: str
    min_support: int
    rows: Columns
    interval: tuple[float, float] | None
    """That of the mean answer, if any row has one."""
    refuted: Independence | None
    """The failed test for which every answer is withheld."""


@dataclass(frozen=True)
class Certificate:
    """For one end of a linear programme: a causal model that reaches it, and a dual solution."""

    types: list[float]
    dual: list[float]


@dataclass(frozen=True)
class AnswerBounds:
    low: float = 0.0
    high: float = 1.0
    sharp: bool = False
    certificates: tuple[Certificate, ...] = ()
