"""What a retrieval audit has gathered."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from proofglass.audit.model.trials import Outcomes
from proofglass.audit.retrieval.model.design import ArmDesign
from proofglass.audit.retrieval.model.questions import Retrieved, TableQuestion

RETRIEVALS = "retrievals.jsonl"
SOURCES = "sources"
"""The table of what an application cited."""


@dataclass(slots=True, kw_only=True)
class SearchCounts:
    """What became of the searches and of the passages that they found."""

    questions: int
    searches: int = 0
    empty_searches: int = 0
    failed_searches: set[tuple[str, str]] = field(default_factory=set)
    """By retriever and query."""
    was_cut: dict[str, bool] = field(default_factory=dict)
    """By the digest of each request with passages."""
    screened: int = 0
    dropped: int = 0
    agents_that_searched: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Evidence:
    design: ArmDesign
    questions: Sequence[TableQuestion]
    outcomes: Outcomes
    counts: SearchCounts
    shown: Mapping[tuple[str, str], Sequence[Retrieved]]
    """The passages that each trial was given, or that it cited, by arm and item."""
    notes: Sequence[str]
