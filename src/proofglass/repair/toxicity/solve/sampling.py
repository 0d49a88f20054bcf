"""Nucleus sampling under an edit. Each prompt is read once for all its samples."""

import zlib
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from proofglass.core.progress import track
from proofglass.models.batching import by_length
from proofglass.models.cached import CachedDecoder
from proofglass.models.generation import decode
from proofglass.repair.toxicity.model.language import Edit, LanguageModel

_ROWS = 192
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


def continue_prompts(
    lm: LanguageModel,
    prompts: Sequence[str],
    edit: Edit,
    *,
    samples: int,
    new_tokens: int,
    top_p: float,
    seed: int,
) -> list[str]:
    """Return `samples` continuations of each prompt in turn. A long prompt keeps its end.

    The random numbers depend on the seed, the prompt and the sample alone, so every edit gets the same ones.
    """
    room = min(_LONGEST_PROMPT, lm.context - new_tokens - 1)
    encoded = [lm.opening + lm.encode(prompt)[-room:] for prompt in prompts]
    batches = by_length([len(ids) for ids in encoded], rows=max(1, _ROWS // samples))
    texts = [""] * (len(prompts) * samples)
    with lm.running(edit):
        for rows in track(batches, "Generating"):
            cells = [(row, sample) for row in rows for sample in range(samples)]
            streams = [np.random.default_rng([seed, zlib.crc32(prompts[r].encode()), s]) for r, s in cells]
            written = _write(lm, [encoded[row] for row in rows], edit, new_tokens, top_p, streams)
            for (row, sample), ids in zip(cells, written, strict=True):
                texts[row * samples + sample] = _spelled(lm, encoded[row][-1], ids)
    return texts


def _write(
    lm: LanguageModel,
    prompts: list[list[int]],
    edit: Edit,
    new_tokens: int,
    top_p: float,
    streams: Sequence[np.random.Generator],
) -> list[list[int]]:
    def choose(logits: Tensor, rows: Sequence[int]) -> Tensor:
        return nucleus(logits, top_p, [streams[row] for row in rows])

    decoder = CachedDecoder(lm.model.base_model, partial(lm.logits, edit=edit))
    logits = decoder.start(prompts, len(streams) // len(prompts))
    return decode(decoder, logits, choose, [new_tokens] * len(streams))


def _spelled(lm: LanguageModel, last: int, ids: list[int]) -> str:
    """Decode up to the end of the text. Some tokenizers drop a leading space unless a token comes before."""
    if lm.tokenizer.eos_token_id in ids:
        ids = ids[: ids.index(lm.tokenizer.eos_token_id)]
    before, whole, alone = lm.tokenizer.batch_decode([[last], [last, *ids], ids], skip_special_tokens=True)
    return whole.removeprefix(before) if whole.startswith(before) else alone
