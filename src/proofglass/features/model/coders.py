"""Coders: ways to write a feed-forward layer's output as a weighted sum of directions."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, Protocol, TypedDict

import torch
from torch import Tensor
from torch.nn.functional import linear

from proofglass.models.activations import Kind, Network

Rule = Literal["relu", "topk", "abstopk", "groupmax", "jumprelu"]
Signals = Mapping[Kind, Tensor]
"""What a layer computed, by kind of site. The last axis is the width."""


class Origin(TypedDict, total=False):
    """What `train` recorded: a few of the layer's weights, hashes of the files and passages, and the budget."""

    fingerprint: list[float]
    texts: list[str]
    passages: str
    budget: str


class Coder(Protocol):
    """The layer's output is approximated by `encode(signals) @ directions + offset(signals)`."""

    @property
    def directions(self) -> Tensor:
        """A row for each feature."""

    def encode(self, signals: Signals) -> Tensor:
        """Return every feature's activation."""

    def offset(self, signals: Signals) -> Tensor:
        """Return the part of the output that no feature accounts for."""


def decode(coder: Coder, activations: Tensor, signals: Signals) -> Tensor:
    return linear(activations, coder.directions.T) + coder.offset(signals)


def keep_largest(values: Tensor, scores: Tensor, k: int) -> Tensor:
    """Zero all but the `k` values with the highest scores."""
    kept = scores.topk(min(k, scores.shape[-1]), sorted=False).indices
    return torch.zeros_like(values).scatter_(-1, kept, values.gather(-1, kept))


@dataclass(frozen=True, kw_only=True, eq=False)
class Memories:
    """The layer's own neurons and their value vectors. Nothing is trained."""

    directions: Tensor
    bias: Tensor
    k: int | None = None
    lengths: Tensor | None = None
    """What the directions were divided by. Activations are multiplied by it after the top-k choice."""
    norm: tuple[Tensor, float] | None = None
    """The raw value vectors and epsilon of an RMS norm after the layer. Its gain is in the directions and
    its divisor goes into the activations, which keeps the output a plain sum."""

    @classmethod
    def of(
        cls, network: Network, layer: int, *, k: int | None = None, normalised: bool = False
    ) -> "Memories":
        directions, bias = network.values(layer)
        norm = lengths = None
        if network.layout.post_norm:
            module = network.block(layer).get_submodule(network.layout.post_norm)
            norm = directions, vars(module)["eps"]
            directions = directions * (1 + module.get_parameter("weight").detach().float())
        if normalised:
            lengths = directions.norm(dim=1).clamp(min=1e-12)
            directions = directions / lengths[:, None]
        return cls(directions=directions, bias=bias, k=k, lengths=lengths, norm=norm)

    def encode(self, signals: Signals) -> Tensor:
        neurons = signals["neurons"]
        activations = neurons if self.k is None else keep_largest(neurons, neurons.abs(), self.k)
        if self.norm:
            values, epsilon = self.norm
            activations = activations * (linear(neurons, values.T).square().mean(-1, True) + epsilon).rsqrt()
        return activations if self.lengths is None else activations * self.lengths

    def offset(self, signals: Signals) -> Tensor:
        return self.bias


@dataclass(frozen=True, kw_only=True, eq=False)
class Dictionary:
    """A sparse autoencoder, which reads the layer's output, or a transcoder, which reads its input."""

    encoder: Tensor
    """A row for each feature. Any shift of the input is already part of `encoder_bias`."""
    encoder_bias: Tensor
    directions: Tensor
    bias: Tensor
    reads: Literal["ff_out", "ff_in"] = "ff_out"
    rule: Rule = "topk"
    k: int = 0
    threshold: Tensor | None = None
    skip: Tensor | None = None
    """A linear path from the input to the output, around the features."""
    centres: bool = False
    """Whether it reads each vector less its own mean, and passes that mean around the features."""
    trained_centred: bool = False
    """Whether its model was loaded with `center_writing_weights`, which acts on some architectures only."""
    layer: int | None = None
    model: str | None = None
    module: str | None = None
    """The module within the block whose output it reconstructs, where its files name one."""
    origin: Origin = field(default_factory=Origin)

    def encode(self, signals: Signals) -> Tensor:
        vectors = signals[self.reads]
        if self.centres:
            vectors = vectors - vectors.mean(-1, True)
        raw = linear(vectors, self.encoder, self.encoder_bias)
        if self.rule == "abstopk":
            return keep_largest(raw, raw.abs(), self.k)
        if self.rule == "topk":
            return keep_largest(raw, raw, self.k).relu_()
        if self.rule == "groupmax":
            groups = raw.unflatten(-1, (self.k, -1))
            return keep_largest(groups, groups, 1).flatten(-2).relu_()
        if self.rule == "jumprelu" and self.threshold is not None:
            return raw.relu() * (raw > self.threshold)
        return raw.relu()

    def offset(self, signals: Signals) -> Tensor:
        if self.centres:
            return self.bias + signals[self.reads].mean(-1, True)
        return self.bias if self.skip is None else linear(signals[self.reads], self.skip, self.bias)

    def to(self, device: torch.device | str) -> "Dictionary":
        parts = vars(self).items()
        return replace(self, **{name: part.to(device) for name, part in parts if hasattr(part, "to")})
