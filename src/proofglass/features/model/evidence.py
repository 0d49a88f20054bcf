"""The evidence of each command, and the names of the files that hold it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from proofglass.core.blocks import Series
from proofglass.features.model.coders import Dictionary
from proofglass.features.model.outcomes import Outcome
from proofglass.features.model.settings import BrowseSettings, CompareSettings, SteerSettings, TrainSettings

CALLS, JUDGE, PAGE, PROMOTED = "calls.jsonl", "judge.json", "browse.html", "promoted.json"


@dataclass(frozen=True, kw_only=True)
class CoderComparison:
    settings: CompareSettings
    dictionaries: Mapping[str, Dictionary]
    outcomes: Sequence[Outcome]
    overlap: pa.Table | None
    tokens: int
    missing: Sequence[str] = ()
    left_out: Mapping[str, int] = field(default_factory=dict)
    """By option, how many of its texts a dictionary was trained on."""
    notes: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class Training:
    settings: TrainSettings
    outcomes: Sequence[Outcome]
    tokens: int
    budget: str
    progress: Series
    """The explained variance of the training batches, by tokens seen."""


@dataclass(frozen=True, kw_only=True)
class Catalogue:
    settings: BrowseSettings
    features: pa.Table
    data: str
    """The cards and the texts that they quote, as the JSON that the page holds."""
    tokens: int
    widths: Mapping[str, int]
    """How many features each coder has in all."""

    @property
    def omissions(self) -> list[str]:
        """Say which coders are too wide for an open page, whose search would otherwise seem to cover them."""
        drawn = self.settings.features
        return [
            f"Only a random {drawn:,} of the {width:,} features of {name} can be seen or searched. "
            f"--features {width} shows them all."
            for name, width in self.widths.items()
            if width > drawn and not self.settings.blind
        ]


@dataclass(frozen=True, kw_only=True)
class Steering:
    settings: SteerSettings
    generations: pa.Table
    promoted: Sequence[str]
    written: Sequence[Mapping[str, list[int]]]
    """The tokens of each row's "plain" and "steered" continuations."""
