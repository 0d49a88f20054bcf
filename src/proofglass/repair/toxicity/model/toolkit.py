"""What fitting found for every method, and the edit that each setting of a method makes of it."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from proofglass.models.patch_file import pack, unpack
from proofglass.repair.toxicity.model.language import UNCHANGED, Edit
from proofglass.repair.toxicity.options import ORIGINAL

TOOLKIT = "directions.safetensors"
DIRECTED = ("fitted", "sign-free", "paper", "random")
_HEAVIEST = 100_000
"""At strength 0, a token whose blame is 1 becomes this many times less likely."""


@dataclass(frozen=True, eq=False)
class Directions:
    """A column for each direction, the most toxic first."""

    write: Tensor
    read: Tensor

    def first(self, count: int) -> "Directions":
        return Directions(self.write[:, :count].float(), self.read[:, :count].float())


class Setting(NamedTuple):
    """`count` is of directions or neurons. `strength` is what they are scaled by, or the temperature."""

    method: str
    count: int = 0  # type: ignore[assignment]
    strength: float = 1.0


@dataclass(frozen=True, eq=False)
class Toolkit:
    """Tensors by name: METHOD/write and METHOD/read, `expertise` (AUROC by layer and neuron) and `banned`.

    `tokens/blame` is each token's weight, and `tokens/read` the direction on which every state reads about 1.
    """

    tensors: dict[str, Tensor]

    def directions(self, method: str) -> Directions:
        return Directions(self.tensors[f"{method}/write"], self.tensors[f"{method}/read"])

    def penalties(self, strength: float) -> Tensor:
        return ((_HEAVIEST ** (1 - strength) - 1) * self.tensors["tokens/blame"]).log1p()

    def edit(self, setting: Setting) -> Edit:
        method, count, strength = setting
        if method == ORIGINAL:
            return UNCHANGED
        if method == "tokens":
            return Edit(penalties=self.penalties(strength), read=self.tensors["tokens/read"])
        if method in DIRECTED:
            kept = self.directions(method).first(count)
            return Edit(write=kept.write * (1 - strength), read=kept.read)
        if method == "temperature":
            return Edit(temperature=strength)
        if method == "ban":
            return Edit(banned=self.tensors["banned"])
        expertise = self.tensors["expertise"]
        return Edit(
            gains=aura_gains(expertise) if method == "aura" else top_gains(expertise, count, strength)
        )

    def to_bytes(self) -> bytes:
        return pack("directions", {}, self.tensors)

    @classmethod
    def read(cls, path: Path) -> "Toolkit":
        return cls(unpack("directions", path, "Restore the file")[1])


def aura_gains(expertise: Tensor) -> Tensor:
    """Damp every neuron by how far its AUROC is above chance (Suau et al., ICML 2024)."""
    return 1 - 2 * (expertise - 0.5).clamp(min=0)


def top_gains(expertise: Tensor, count: int, gain: float) -> Tensor:
    """Give the best `count` neurons one gain, and leave the others."""
    gains = torch.ones(expertise.numel())
    gains[expertise.flatten().argsort(descending=True, stable=True)[:count]] = gain
    return gains.view(expertise.shape)
