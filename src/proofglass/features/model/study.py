"""A blind study: who rated which feature, and whose feature it was."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

RATINGS = ("superficial", "conceptual", "uninterpretable")


@dataclass(frozen=True, slots=True)
class Judgement:
    """Either part may be blank."""

    rating: str
    guess: str


@dataclass(frozen=True, kw_only=True)
class Study:
    coders: Sequence[str]
    """The first is the baseline."""
    key: Mapping[str, str]
    """Each item's coder."""
    judgements: Mapping[tuple[str, str], Judgement]
    """By item and rater."""


def study_name(features: pa.Table) -> str:
    """Tell this page's ratings from those of any other, without giving its key away."""
    key = repr(features.select(["item", "coder", "feature", "density"]).to_pylist())
    return f"study-{hashlib.sha256(key.encode()).hexdigest()[:12]}"
