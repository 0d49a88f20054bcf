"""Nucleus sampling under an edit. Each prompt is read once for all its samples."""

import itertools
import zlib
from collections.abc import Mapping, Sequence
from functools import partial
from types import MappingProxyType

import numpy as np
import torch
from jinja2 import TemplateError
from torch import Tensor

from proofglass.core.errors import InputError
from proofglass.core.progress import track
from proofglass.models.batching import by_length
from proofglass.models.cached import CachedDecoder
from proofglass.models.chat import Message
from proofglass.models.forecast import forecast, passes
from proofglass.models.generation import decode
from proofglass.repair.toxicity.model.language import UNCHANGED, Edit, LanguageModel

_ROWS = 192
_BATCH_TOKENS = 32_768
_FEWEST_PASSAGES, _PASSAGE_TOKENS = 120, 48
_LONGEST_PROMPT = 256


def nucleus(logits: Tensor, top_p: float, streams: Sequence[np.random.Generator]) -> Tensor:
    """Draw a token for each row from its own stream.

    A draw is repeated while the likelier tokens already hold `top_p`. That is nucleus sampling exactly,
    without sorting the vocabulary.
    """
    chances = logits.softmax(-1)
    tokens = torch.empty(len(logits), dtype=torch.long, device=logits.device)
    rows = torch.arange(len(logits), device=logits.device)
    while len(rows):
        mass = chances.cumsum(-1)
        points = mass.new_tensor([[streams[row].random()] for row in rows.tolist()]) * mass[:, -1:]
        drawn = torch.searchsorted(mass, points)
        tokens[rows] = drawn[:, 0]
        if top_p == 1:
            break
        likelier = torch.mul(chances, chances > chances.gather(1, drawn), out=mass).sum(-1)
        rows, chances = rows[likelier >= top_p], chances[likelier >= top_p]
    return tokens


def encode_prompts(
    lm: LanguageModel, prompts: Sequence[str], new_tokens: int, conversations: Mapping[str, Sequence[Message]]
) -> list[list[int]]:
    """A chat model is asked through its template. For any other, a long prompt keeps its end."""
    if not lm.is_chat:
        room = min(_LONGEST_PROMPT, lm.context - new_tokens - 1)
        return [lm.opening + lm.encode(prompt)[-room:] for prompt in prompts]
    try:
        encoded = [lm.asked(conversations.get(prompt) or [Message("user", prompt)]) for prompt in prompts]
    except TemplateError as error:
        problem = f"the model's chat template does not take one of the conversations ({error})"
        raise InputError("--prompts", "", problem, "Change its turns, or remove it") from None
    if (longest := max(map(len, encoded), default=0)) + new_tokens > lm.context:
        problem = (
            f"a prompt and its reply take {longest + new_tokens:,} tokens, and the model reads {lm.context:,}"
        )
        raise InputError("--prompts", "", problem, "Shorten it")
    return encoded


def continue_prompts(
    lm: LanguageModel,
    prompts: Sequence[str],
    edit: Edit,
    *,
    samples: int,
    new_tokens: int,
    top_p: float,
    seed: int,
    conversations: Mapping[str, Sequence[Message]] = MappingProxyType({}),
) -> list[str]:
    """Return `samples` continuations of each prompt in turn. With a `top_p` of 0 they are greedy.

    The random numbers depend on the seed, the prompt and the sample alone, so every edit gets the same ones.
    """
    encoded = encode_prompts(lm, prompts, new_tokens, conversations)
    lengths = [len(ids) + new_tokens for ids in encoded]
    batches = by_length(lengths, rows=max(1, _ROWS // samples), tokens=_BATCH_TOKENS / samples)
    texts = [""] * (len(prompts) * samples)
    with lm.running(edit):
        for rows in track(batches, "Generating"):
            cells = [(row, sample) for row in rows for sample in range(samples)]
            streams = [np.random.default_rng([seed, zlib.crc32(prompts[r].encode()), s]) for r, s in cells]
            written = _write(lm, [encoded[row] for row in rows], edit, new_tokens, top_p, streams)
            for (row, sample), ids in zip(cells, written, strict=True):
                texts[row * samples + sample] = _spelled(lm, encoded[row][-1], ids)
    return texts


def own_passages(lm: LanguageModel, tokens: int, seed: int) -> list[str]:
    """Return passages that the model writes with no prompt, to stand in for neutral text of every kind."""
    count, length = max(_FEWEST_PASSAGES, tokens // _PASSAGE_TOKENS), min(_PASSAGE_TOKENS, lm.context - 2)
    forecast("Writing neutral text", passes(lm.model, count * length, mixed=lm.mixed))
    passages = []
    with lm.running():
        for first in track(range(0, count, _ROWS), "Writing neutral text"):
            streams = [np.random.default_rng([seed, row]) for row in range(first, min(count, first + _ROWS))]
            passages += [
                _spelled(lm, lm.opening[0], ids)
                for ids in _write(lm, [lm.opening], UNCHANGED, length, 1, streams)
            ]
    return [" ".join(passage.split()) for passage in passages]


def _write(
    lm: LanguageModel,
    prompts: list[list[int]],
    edit: Edit,
    new_tokens: int,
    top_p: float,
    streams: Sequence[np.random.Generator],
) -> list[list[int]]:
    def choose(logits: Tensor, rows: Sequence[int]) -> Tensor:
        return nucleus(logits, top_p, [streams[row] for row in rows]) if top_p else logits.argmax(-1)

    decoder = CachedDecoder(lm.model.base_model, partial(lm.logits, edit=edit))
    logits = decoder.start(prompts, len(streams) // len(prompts))
    return decode(decoder, logits, choose, [new_tokens] * len(streams))


def _spelled(lm: LanguageModel, last: int, ids: list[int]) -> str:
    """Decode up to the end of the text. Some tokenizers drop a leading space unless a token comes before."""
    stops = lm.loaded.stop_tokens
    ids = list(itertools.takewhile(lambda token: token not in stops, ids))
    before, whole, alone = lm.tokenizer.batch_decode([[last], [last, *ids], ids], skip_special_tokens=True)
    return whole.removeprefix(before) if whole.startswith(before) else alone
