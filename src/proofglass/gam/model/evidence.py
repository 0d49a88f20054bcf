"""What the solver finds and the checker confirms. Findings are drawn from these."""

from collections.abc import Sequence
from typing import NamedTuple, TypedDict

import pyarrow as pa

from proofglass.gam.model.structure import Floats, Ints

TEXTS = pa.list_(pa.string())
PROOF = pa.list_(pa.int32())
"""The splits of one search through trees, or of several in a row."""
CERTIFICATES = ("witnesses", "proofs", "proposed_proof")
"""The columns of `explain` that only a checker reads."""
CODE_CERTIFICATES = ("proof", "counterexample", "counterexample_values")
CHANGE_CERTIFICATES = ("proof", "last_proof")
"""For trees: that nothing is cheaper than an option, and after a row's last that there is no other."""
ROUNDED = "within rounding"
"""The proof that a converted model's score moves the wrong way by no more than its `rounding`."""


class RowReasons(NamedTuple):
    """The evidence of `explain`, with an entry for each case."""

    outcomes: Ints
    totals: Floats
    reasons: pa.Table
    """The columns of `ExplainedRow` that a search fills in, and any `CERTIFICATES`."""
    shap: Sequence[pa.ChunkedArray]
    """For each unit."""
    base: Floats
    """The background's mean score."""
    smallest: int
    proposed: Sequence[str] | None


class Ranking(NamedTuple):
    """What `reasons` is asked."""

    top: int
    reference: str
    protected: Sequence[str]
    knows_applicants: bool


class Counting(NamedTuple):
    """What `count` is asked."""

    hold: Sequence[str]
    probability: float | None
    shap: bool
    measure: str
    precision: float
    samples: int


class Brackets(NamedTuple):
    """The evidence of `count`. Each bracket is a `low`, a `high` and the `step` that gave them."""

    method: str
    outcomes: Ints
    totals: Floats
    shares: pa.Table
    """For each case, with what is `held`."""
    shap: pa.Table | None
    """For each case and unit."""


class RowHead(TypedDict, total=False):
    row: int
    id: str
    prediction: str | float
    probability: float


class StoredWitness(TypedDict):
    side: int
    input: list[float]


class ExplainedRow(RowHead, total=False):
    sufficient: list[str]
    contrastive: list[str]
    flip_to: list[str | None]
    status: str
    sufficient_at_least: int
    contrastive_at_least: int
    smallest: list[list[str]]
    smallest_complete: bool
    proposed: bool | None
    counterexample: list[str]
    counterexample_values: list[str | None]
    production: float | None
    witnesses: list[StoredWitness]
    proofs: list[list[int]]
    proposed_proof: list[int]


class CodedRow(RowHead):
    codes: list[str]
    texts: list[str]
    shortfalls: list[float]
    sufficient: bool | None
    protected: list[str]
    proof: list[int]


class OfferedChange(RowHead):
    option: int
    status: str
    features: list[str]
    before: list[str | None]
    after: list[str | None]
    cost: float | None
    cost_at_least: float
    proof: list[int]
    last_proof: list[int]


class ExaminedFeature(TypedDict, total=False):
    feature: str
    question: str
    holds: bool | None
    proof: str | None
    first: list[str | None]
    second: list[str | None]
    certificate: list[int]
