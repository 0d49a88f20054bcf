"""Generate with one feature held at a chosen activation."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import pyarrow as pa
import torch
from torch import Tensor
from transformers import GenerationConfig

from proofglass.core.errors import InputError, shown
from proofglass.features.model.corpus import encode, start_token, token_texts
from proofglass.features.model.evidence import Steering
from proofglass.features.model.layer import LayerView, signals_of
from proofglass.features.model.settings import SteerSettings
from proofglass.features.solve.cards import promoted_tokens
from proofglass.models.activations import Site


def require_steerable(view: LayerView, settings: SteerSettings) -> None:
    if not settings.prompts:
        raise InputError("--prompt", "", "there is nothing to continue", "Give a text")
    if not math.isfinite(settings.strength):
        raise InputError("--strength", "", f"it is {settings.strength}", "Give a finite number")
    width = len(view.coders[settings.coders[0]].directions)
    if settings.feature >= width:
        raise InputError("--feature", "", f"there is no feature {settings.feature}", f"Use 0 to {width - 1}")
    room = view.network.loaded.context_tokens
    for prompt, ids in zip(settings.prompts, encode(view.network.tokenizer, settings.prompts), strict=True):
        if room and 1 + len(ids) + settings.max_tokens > room:
            problem = f"{shown(prompt)} and its continuation exceed the model's {room:,} tokens"
            raise InputError("--prompt", "", problem, "Shorten it, or lower --max-tokens")


@contextmanager
def holding(view: LayerView, name: str, feature: int, strength: float) -> Iterator[None]:
    """Hold a feature during one generation. All else in the layer's output stays, the coder's error too."""
    coder, seen = view.coders[name], {}
    started = False

    def keep(site: Site, tensor: Tensor) -> Tensor:
        seen[site] = tensor
        return tensor

    def change(output: Tensor) -> Tensor:
        nonlocal started
        shortfall = strength - coder.encode(signals_of(seen | {target: output}))[..., feature, None]
        if not started:
            # No coder describes the start token.
            shortfall[:, 0], started = 0, True
        return output + (shortfall * coder.directions[feature]).to(output.dtype)

    *sources, target, _ = view.sites
    with view.network.editing({**{site: partial(keep, site) for site in sources}, target: change}):
        yield


def steered(view: LayerView, settings: SteerSettings) -> Steering:
    network, rows = view.network, []
    stop, pad = network.model.generation_config.eos_token_id, network.tokenizer.pad_token_id
    greedy = GenerationConfig(
        max_new_tokens=settings.max_tokens, do_sample=False, eos_token_id=stop, pad_token_id=pad
    )

    def continuation(ids: Tensor) -> str:
        written = network.model.generate(ids, attention_mask=torch.ones_like(ids), generation_config=greedy)
        return str(network.tokenizer.decode(written[0, ids.shape[1] :], skip_special_tokens=True))

    for number, tokens in enumerate(encode(network.tokenizer, settings.prompts)):
        ids = torch.tensor([[start_token(network.tokenizer), *tokens]], device=network.device)
        row = {"row": number, "prompt": settings.prompts[number], "plain": continuation(ids)}
        with holding(view, settings.coders[0], settings.feature, settings.strength):
            rows.append(row | {"steered": continuation(ids)})
    direction = view.coders[settings.coders[0]].directions[settings.feature, None]
    promoted = token_texts(network.tokenizer, promoted_tokens(network, direction)[0])
    return Steering(settings=settings, generations=pa.Table.from_pylist(rows), promoted=promoted)
