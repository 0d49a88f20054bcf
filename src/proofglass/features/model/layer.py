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

from proofglass.features.model.coders import Coder, Dictionary, Memories, Signals
from proofglass.features.model.corpus import CONTEXT, Row
from proofglass.models.activations import Kind, Network, Site
from proofglass.models.activations_stream import Batch, scan

Result = TypeVar("Result")
KINDS: tuple[Kind, ...] = ("ff_in", "neurons", "ff_out", "hidden")


@dataclass(frozen=True, eq=False)
class LayerView:
    """A layer and its coders, which share each pass through the model."""

    network: Network
    layer: int
    coders: Mapping[str, Coder]
    trained: bool = True
    """False for the control with random weights, whose predictions mean nothing."""

    @property
    def sites(self) -> list[Site]:
        return [Site(self.layer, kind) for kind in KINDS]

    @property
    def context(self) -> int:
        return min(CONTEXT, self.network.loaded.context_tokens or CONTEXT)

    def scan(
        self, rows: Sequence[Row], reduce: Callable[["LayerView", Batch], Result], label: str
    ) -> Iterator[Result]:
        return scan(self.network, rows, self.sites, partial(reduce, self), label)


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
) -> list[LayerView]:
    """Return the model's layer with the named coders, and then the random control if it is named."""
    coders: dict[str, Coder] = {
        name: dictionaries[name].to(network.device)
        if name in dictionaries
        else Memories.of(
            network, layer, k=top_k if "topk" in name else None, normalised=name.endswith("norm")
        )
        for name in names
        if name != "random"
    }
    views = [LayerView(network, layer, coders)] if coders else []
    if "random" in names:
        twin = _untrained_twin(network, layer, seed)
        views.append(LayerView(twin, layer, {"random": Memories.of(twin, layer)}, trained=False))
    return views


def _untrained_twin(network: Network, layer: int, seed: int) -> Network:
    """Build the same architecture with fresh weights, as far as the layer that is studied."""
    config = copy.deepcopy(network.model.config)
    config.num_hidden_layers = layer + 1
    if getattr(config, "layer_types", None):
        config.layer_types = config.layer_types[: layer + 1]
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=network.model.dtype)
    return Network(replace(network.loaded, model=model.to(network.device).eval()))
