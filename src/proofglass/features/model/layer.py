"""One layer of a model, with the coders that claim to describe it."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from types import EllipsisType
from typing import TypeVar

import torch
import transformers
from torch import Tensor

from proofglass.features.model.coders import Coder, Coordinates, Dictionary, Memories, Signals
from proofglass.features.model.corpus import CONTEXT, Row
from proofglass.features.model.sites import SITES, memories_before
from proofglass.features.options import FEED_FORWARD, MEMORIES, SiteName
from proofglass.models.activations import Kind, Network, Site
from proofglass.models.activations_stream import Batch, scan

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class LayerView:
    """A site of one layer and its coders, which share each pass through the model."""

    network: Network
    layer: int
    coders: Mapping[str, Coder]
    trained: bool = True
    """False for the control with random weights, whose predictions mean nothing."""
    target: Kind = "ff_out"
    """What the coders reconstruct."""

    @property
    def resumes_from(self) -> Kind:
        """The stream from which a pass goes on after a change at the site."""
        return "hidden" if self.target in ("ff_out", "hidden") else "resid_pre"

    @property
    def sites(self) -> list[Site]:
        kinds = dict.fromkeys(
            [*(coder.reads for coder in self.coders.values()), self.target, self.resumes_from]
        )
        return [Site(self.layer, kind) for kind in kinds]

    @property
    def context(self) -> int:
        return min(CONTEXT, self.network.loaded.context_tokens or CONTEXT)

    def scan(
        self, rows: Sequence[Row], reduce: Callable[["LayerView", Batch], Result], label: str
    ) -> Iterator[Result]:
        return scan(self.network, rows, self.sites, partial(reduce, self), label)

    def logits(self, stream: Tensor, where: Tensor, change: Tensor) -> Tensor:
        """Finish a pass from the stream at `resumes_from`, with a change added at the site."""
        if self.resumes_from == "hidden":
            return self.network.logits_from(self.layer, stream + change, where)
        if self.target == "resid_pre":
            return self.network.logits_from(self.layer - 1, stream + change, where)
        with self.network.editing({Site(self.layer, self.target): lambda found: found + change.to(found)}):
            return self.network.logits_from(self.layer - 1, stream, where)

    def in_the_stream(self, directions: Tensor) -> Tensor:
        """Return what some directions of the site add to the residual stream, before any norm."""
        if self.target != "attn_z":
            return directions
        return directions @ self.network.rows(self.layer, self.network.layout.projection)[0]


def signals_of(
    found: Mapping[Site, Tensor], where: Tensor | tuple[int | Tensor, slice | Tensor] | EllipsisType = ...
) -> Signals:
    """Return what was read, in float32, at some or all positions."""
    return {site.kind: tensor[where].float() for site, tensor in found.items()}


def views_of(
    network: Network,
    layer: int,
    names: Sequence[str],
    dictionaries: Mapping[str, Dictionary],
    *,
    top_k: int,
    seed: int,
    site: SiteName = FEED_FORWARD,
) -> list[LayerView]:
    """Return the site with its coders; then any memories that describe another site; then the random control."""
    target, before = SITES[site].kind, memories_before(site, layer)

    def own(network: Network, name: str) -> Coder:
        k = top_k if "topk" in name else None
        if name in MEMORIES or site == FEED_FORWARD:
            return Memories.of(network, before, k=k, normalised=name.endswith("norm"))
        axes = torch.eye(network.width(Site(layer, target)), device=network.device)
        return Coordinates(directions=axes, reads=target, k=k)

    coders: dict[str, Coder] = {
        name: dictionaries[name].to(network.device) if name in dictionaries else own(network, name)
        for name in names
        if name != "random"
    }
    apart = {name: coders.pop(name) for name in MEMORIES if name in coders and site != FEED_FORWARD}
    views = [LayerView(network, layer, coders, target=target), LayerView(network, before, apart)]
    if "random" in names:
        twin = _untrained_twin(network, layer, seed)
        views.append(LayerView(twin, layer, {"random": own(twin, "random")}, trained=False, target=target))
    return [view for view in views if view.coders]


def _untrained_twin(network: Network, layer: int, seed: int) -> Network:
    """Build the same architecture with fresh weights, as far as the layer that is studied."""
    config = copy.deepcopy(network.model.config)
    text = config.get_text_config()
    text.num_hidden_layers = layer + 1
    if getattr(text, "layer_types", None):
        text.layer_types = text.layer_types[: layer + 1]
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=network.model.dtype)
    return Network(replace(network.loaded, model=model.to(network.device).eval()))
