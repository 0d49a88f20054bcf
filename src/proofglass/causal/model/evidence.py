"""What each command finds out. The solver makes it, and the checker makes it again from the run."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from proofglass.causal.model.concepts import Floats, Wholes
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

    @property
    def in_the_way(self) -> list[str]:
        return [name for name in self.features if name not in self.allowed]

    @property
    def files(self) -> dict[str, str]:
        return (
            {WITNESS_FILE: json.dumps({"format": 1, "witnesses": self.witnesses})} if self.witnesses else {}
        )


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
class HeldOut:
    """What a model's classifiers say of the held-out rows."""

    model: CausalModel
    columns: Columns
    """The rows' numbers, how well the extractor read them, and the errors against true counterfactuals."""
    labels: Wholes
    chances: list[Floats]
    """`[row, class]`, from each classifier and then from any black box."""
    usual: Floats
    """The share of each class among the training rows."""


@dataclass(frozen=True, kw_only=True)
class Tradeoff:
    """The evidence of `causal fit`. The lists go with the model's classifiers."""

    verdicts: Verdicts
    held_out: HeldOut
    candidates: list[list[str]]
    supports: list[list[list[str]]]
    """The candidates that each classifier can answer."""
    examples: Sequence[tuple[bytes, str]]
    """Some held-out images, each as a thumbnail and its concepts."""


@dataclass(frozen=True, kw_only=True)
class Means:
    """The intervals of the mean answer and of its difference from the factual mean, over the rows that have one."""

    counterfactual: tuple[float, float]
    change: tuple[float, float]
    n: int
    unit: str
    how: str
    covers_training: bool = True


@dataclass(frozen=True, kw_only=True)
class Answers:
    """The evidence of `causal ask`."""

    verdicts: Verdicts
    target: str | None
    setting: dict[str, str]
    label: str
    min_support: int
    rows: Columns
    gaps: list[str]
    """The features that some of the rows leave empty."""
    means: Means | None
    independences: list[Independence]
    refuted: Independence | None
    """The failed test for which every answer is withheld."""
    without: HeldOut | None = None
    """For a user's model that cannot answer: classifiers without the features in the way, and with them."""
    decides: bool = False
    """Whether the user's model gives only 0 and 1, which are classes and no probabilities."""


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
