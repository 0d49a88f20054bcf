"""Coders: ways to write the vectors at a site as a weighted sum of directions."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Protocol, TypedDict

import torch
from torch import Tensor
from torch.nn.functional import linear

from proofglass.features.model.sites import INPUTS
from proofglass.features.options import SiteName
from proofglass.models.activations import Kind, Network

Rule = Literal["relu", "topk", "abstopk", "groupmax", "jumprelu"]
Scaling = Literal["none", "layer_norm", "constant_norm_rescale"]
Signals = Mapping[Kind, Tensor]
"""What a layer computed, by kind of site. The last axis is the width."""
_EPSILON = 1e-5


class Origin(TypedDict, total=False):
    """What `train` recorded: a few of the layer's weights, hashes of the files and passages, and the budget."""

    fingerprint: list[float]
    texts: list[str]
    passages: str
    budget: str


class Stated(NamedTuple):
    """How well a dictionary's publisher says that it does."""

    explained_variance: float | None = None
    active: float | None = None
    """Features that are not zero, per token."""


class Coder(Protocol):
    """A site's vectors are approximated by `(encode(signals) * gain(signals)) @ directions + offset(signals)`."""

    @property
    def directions(self) -> Tensor:
        """A row for each feature."""

    @property
    def reads(self) -> Kind:
        """The signal that it encodes."""

    def encode(self, signals: Signals) -> Tensor:
        """Return every feature's activation."""

    def gain(self, signals: Signals) -> Tensor | float:
        """Return the factor, at each token, that undoes a normalisation of the input."""

    def offset(self, signals: Signals) -> Tensor:
        """Return the part of the output that no feature accounts for."""


def decode(coder: Coder, activations: Tensor, signals: Signals) -> Tensor:
    return linear(activations, coder.directions.T) * coder.gain(signals) + coder.offset(signals)


def amounts(coder: Coder, signals: Signals) -> Tensor:
    """Return how much of each direction is written. Unlike activations, these can be averaged and removed."""
    return coder.encode(signals) * coder.gain(signals)


def keep_largest(values: Tensor, scores: Tensor, k: int) -> Tensor:
    """Zero all but the `k` values with the highest scores."""
    kept = scores.topk(min(k, scores.shape[-1]), sorted=False).indices
    return torch.zeros_like(values).scatter_(-1, kept, values.gather(-1, kept))


@dataclass(frozen=True, kw_only=True, eq=False)
class Memories:
    """The layer's own neurons and their value vectors. Nothing is trained."""

    directions: Tensor
    bias: Tensor
    reads: Kind = "neurons"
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
        neurons = signals[self.reads]
        activations = neurons if self.k is None else keep_largest(neurons, neurons.abs(), self.k)
        if self.norm:
            values, epsilon = self.norm
            activations = activations * (linear(neurons, values.T).square().mean(-1, True) + epsilon).rsqrt()
        return activations if self.lengths is None else activations * self.lengths

    def gain(self, signals: Signals) -> float:
        return 1.0

    def offset(self, signals: Signals) -> Tensor:
        return self.bias


@dataclass(frozen=True, kw_only=True, eq=False)
class Coordinates:
    """A site's own axes, each taken as a feature. Nothing is trained."""

    directions: Tensor
    reads: Kind
    k: int | None = None

    def encode(self, signals: Signals) -> Tensor:
        vectors = signals[self.reads]
        return vectors if self.k is None else keep_largest(vectors, vectors.abs(), self.k)

    def gain(self, signals: Signals) -> float:
        return 1.0

    def offset(self, signals: Signals) -> Tensor:
        return self.directions.new_zeros(())


@dataclass(frozen=True, kw_only=True, eq=False)
class Dictionary:
    """A sparse autoencoder, which reads its site, or a transcoder, which reads a feed-forward layer's input."""

    encoder: Tensor
    """A row for each feature. Any shift of the input is already part of `encoder_bias`."""
    encoder_bias: Tensor
    directions: Tensor
    bias: Tensor
    reads: Kind = "ff_out"
    site: SiteName | None = None
    """What it reconstructs, where its files say."""
    scaling: Scaling = "none"
    """How it normalises each vector, in the words of SAELens. An autoencoder undoes that in its output."""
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
    stated: Stated = field(default_factory=Stated)

    @property
    def transcodes(self) -> bool:
        return self.reads in INPUTS

    def encode(self, signals: Signals) -> Tensor:
        vectors = self._centred(signals)
        if self.scaling != "none":
            vectors = vectors / (self._size(vectors) + (_EPSILON if self.scaling == "layer_norm" else 0))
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

    def gain(self, signals: Signals) -> Tensor | float:
        return 1.0 if self.scaling == "none" or self.transcodes else self._size(self._centred(signals))

    def offset(self, signals: Signals) -> Tensor:
        if self.skip is not None:
            return linear(signals[self.reads], self.skip, self.bias)
        if self._subtracts_mean and not self.transcodes:
            return self.bias * self.gain(signals) + signals[self.reads].mean(-1, True)
        return self.bias * self.gain(signals)

    @property
    def _subtracts_mean(self) -> bool:
        return self.centres or self.scaling == "layer_norm"

    def _centred(self, signals: Signals) -> Tensor:
        vectors = signals[self.reads]
        return vectors - vectors.mean(-1, True) if self._subtracts_mean else vectors

    def _size(self, vectors: Tensor) -> Tensor:
        if self.scaling == "layer_norm":
            return vectors.std(-1, keepdim=True)
        size = vectors.square().mean(-1, True).sqrt()
        return size.masked_fill(size == 0, 1)

    def to(self, device: torch.device | str) -> "Dictionary":
        parts = vars(self).items()
        return replace(self, **{name: part.to(device) for name, part in parts if hasattr(part, "to")})
