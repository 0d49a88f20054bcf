"""The settings that a run stores, from which its checker repeats it."""

from typing import Self

from pydantic import BaseModel, ConfigDict

from proofglass.core.commands import running
from proofglass.features.options import FEED_FORWARD, TOP_K, SiteName
from proofglass.models.activations import Kind


class Settings(BaseModel):
    """What every command is told."""

    model_config = ConfigDict(frozen=True)
    layer: int
    dtype: str
    top_k: int = TOP_K
    coders: tuple[str, ...] = ()
    site: SiteName = FEED_FORWARD
    reads: dict[str, Kind] = {}
    """What each dictionary was found to read."""
    any_pairing: bool = False

    @classmethod
    def declared(cls, **as_read: object) -> Self:
        """Return the options of the running command, and what it has made of some of them."""
        return cls.model_validate(running.get().settings() | as_read)


class TrainSettings(Settings):
    transcoder: bool
    width: int | None
    k: int
    tokens: int
    epochs: int
    batch_size: int
    learning_rate: float


class CompareSettings(Settings):
    tokens: int
    examples: int
    features: int
    ablate: int
    words: int | None = None
    """None in the first release, which took twice `examples`."""
    longest_opening: int = 32
    """The most tokens of a passage on which the loss is measured. The default is the first release's."""
    topic_label: str | None
    crossed_labels: tuple[str, ...]


class BrowseSettings(Settings):
    tokens: int
    features: int
    blind: bool


class SteerSettings(Settings):
    feature: int
    strength: float
    prompts: tuple[str, ...]
    max_tokens: int
