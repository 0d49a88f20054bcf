"""Generate with one feature held at a chosen activation."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import pyarrow as pa
import torch
from torch import Tensor

from proofglass.core.errors import InputError, shown
from proofglass.features.model.corpus import encode, start_token, token_texts
from proofglass.features.model.evidence import Steering
from proofglass.features.model.layer import LayerView, signals_of
from proofglass.features.model.settings import SteerSettings
from proofglass.features.solve.cards import promoted_tokens
from proofglass.models.activations import Network, Site
from proofglass.models.cached import CachedDecoder
from proofglass.models.generation import decode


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
    """Hold a feature during one generation. All else at the site stays, the coder's error too."""
    coder, seen = view.coders[name], {}
    started = False

    def keep(site: Site, tensor: Tensor) -> Tensor:
        seen[site] = tensor
        return tensor

    def change(output: Tensor) -> Tensor:
        nonlocal started
        signals = signals_of(seen | {target: output})
        shortfall = (strength - coder.encode(signals)[..., feature, None]) * coder.gain(signals)
        if not started:
            # No coder describes the start token.
            shortfall[:, 0], started = 0, True
        return output + (shortfall * coder.directions[feature]).to(output.dtype)

    source, target = Site(view.layer, coder.reads), Site(view.layer, view.target)
    with view.network.editing({source: partial(keep, source)} | {target: change}):
        yield


def steered(view: LayerView, settings: SteerSettings) -> Steering:
    network, rows, written = view.network, [], []
    for number, tokens in enumerate(encode(network.tokenizer, settings.prompts)):
        ids = [start_token(network.tokenizer), *tokens]
        arms = {"plain": _greedy(network, ids, settings.max_tokens)}
        with holding(view, settings.coders[0], settings.feature, settings.strength):
            arms["steered"] = _greedy(network, ids, settings.max_tokens)
        texts = {arm: network.tokenizer.decode(new, skip_special_tokens=True) for arm, new in arms.items()}
        rows.append({"row": number, "prompt": settings.prompts[number], **texts})
        written.append(arms)
    direction = view.coders[settings.coders[0]].directions[settings.feature, None]
    promoted = token_texts(network.tokenizer, promoted_tokens(network, view.in_the_stream(direction))[0])
    return Steering(
        settings=settings, generations=pa.Table.from_pylist(rows), promoted=promoted, written=written
    )


@torch.no_grad()
def _greedy(network: Network, ids: list[int], most: int) -> list[int]:
    """Take the likeliest token each time. Of the checkpoint's own settings, only its stop tokens count."""
    stop, head = network.model.generation_config.eos_token_id, network.model.get_output_embeddings()
    stops = [stop] if isinstance(stop, int) else stop or []
    decoder = CachedDecoder(network.model.base_model, lambda states, _: head(states))
    return decode(decoder, decoder.start([ids], 1), lambda logits, _: logits.argmax(-1), [most], stops)[0]
