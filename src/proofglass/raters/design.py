"""The user's description of a study."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
LEVELS = ("nominal", "ordinal", "interval")


@dataclass(frozen=True, kw_only=True)
class Design:
    """How to read the ratings and group the raters."""

    by: Sequence[str] = ()
    """Columns of the raters' table. With several, each two are also crossed, and all of them."""
    level: str = "nominal"
    scale: Sequence[str] = ()
    """The possible ratings, from least to most harmful."""
    harmful: str | None = None
    """The least rating that counts as harmful. For words without a scale, the one word that does."""
    question: str | None = None
    missing: Sequence[str] = ()
    """Answers that are not ratings."""
    where: Mapping[str, str] = field(default_factory=dict)
    """Keep only the raters with these values."""
    duplicates: str = "refuse"
    """Which of a rater's differing ratings of one item to keep: "first" or "last"."""
    topic: str | None = None
    min_group: int = 5
