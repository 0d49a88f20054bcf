"""Batched generation from token ids, where each row has its own seed, temperature and length."""

import itertools
import random
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from transformers import GenerationConfig, LogitsProcessorList

from proofglass.models.batching import padded
from proofglass.models.cached import CachedDecoder
from proofglass.models.prefix import PrefixDecoder, overlap, shared_attention

if TYPE_CHECKING:
    from proofglass.models.loading import Transformer

Choice = Callable[[Tensor, Sequence[int]], Tensor]
"""Picks the next tokens, given the logits of the rows that are still going and those rows' numbers."""

_MAX_BATCH_TOKENS = 32_768
_STEP_COST = 48
"""A forward pass costs about this many tokens' work before it reads any: the weights must be fetched."""
_ATTENTION_SHARE = 0.2
"""Of a token's cost, what is paid in every row that holds it, and for padding. The rest is paid once."""


@dataclass(frozen=True, slots=True)
class Job:
    prompt: list[int]
    max_tokens: int
    temperature: float
    seed: str


@contextmanager
def fast_linear(model: torch.nn.Module) -> Iterator[None]:
    """Send float32 linear layers on an x86 CPU through oneDNN. The default, MKL, is half as fast on AMD's."""
    usable = torch.backends.mkldnn.is_available() and "AVX" in torch.backends.cpu.get_cpu_capability()
    with ExitStack() as hooks:
        for layer in model.modules() if usable else ():
            is_plain = type(layer) is torch.nn.Linear and "forward" not in vars(layer)
            if is_plain and layer.weight.is_cpu and layer.weight.dtype == torch.float32:
                layer.forward = partial(_onednn_linear, layer)
                hooks.callback(delattr, layer, "forward")
            elif type(layer) is torch.nn.Linear:
                # Given a slice, such as the last position, a bfloat16 layer copies its weights for every row.
                hooks.enter_context(layer.register_forward_pre_hook(lambda _, given: given[0].contiguous()))
        yield


def _onednn_linear(layer: torch.nn.Module, inputs: Tensor) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(inputs.contiguous(), layer.weight, layer.bias, "none", [], "")


def plan_batches(jobs: Sequence[Job], size: int, *, share: bool) -> list[list[int]]:
    """Split the jobs into the batches that cost least, counting padding, shared prefixes and passes."""
    order = sorted(range(len(jobs)), key=lambda i: jobs[i].prompt if share else [len(jobs[i].prompt)])
    prompts = [jobs[i].prompt for i in order]
    shared = [overlap(a, b) * share for a, b in itertools.pairwise(prompts)]
    best: list[tuple[float, int]] = [(0, 0)]
    for end in range(1, len(order) + 1):
        options, common, longest, steps, distinct = [], len(prompts[end - 1]) * share, 0, 0, 0
        for start in range(end - 1, max(-1, end - size - 1), -1):
            rows = end - start
            common = min(common, shared[start]) if rows > 1 else common
            distinct += len(prompts[start]) - (shared[start] if rows > 1 else 0)
            longest, steps = max(longest, len(prompts[start])), max(steps, jobs[order[start]].max_tokens)
            if rows > 1 and rows * (longest - common + steps) > _MAX_BATCH_TOKENS:
                break
            laid_out = common + rows * (longest - common)
            read = (1 - _ATTENTION_SHARE) * distinct + _ATTENTION_SHARE * laid_out if share else laid_out
            cost = read + _STEP_COST * (steps + 1)
            options.append((best[start][0] + cost, start))
        best.append(min(options))
    batches, end = [], len(order)
    while end:
        batches.append(order[best[end][1] : end])
        end = best[end][1]
    return batches[::-1]


def tokens_read(batch: Sequence[Job]) -> int:
    """Return the most that a batch can cost, in tokens."""
    steps = max(job.max_tokens for job in batch)
    return sum(len(job.prompt) + job.max_tokens for job in batch) + _STEP_COST * steps


def generate(
    model: "Transformer",
    jobs: Sequence[Job],
    stops: Collection[int],
    pad: int,
    decoder: PrefixDecoder | None,
) -> list[list[int]]:
    """Return each job's new tokens, with the stop token if it reached one.

    Give a decoder where the model can share a prefix. It keeps that prefix from one batch to the next.
    """
    draws = [random.Random(job.seed) for job in jobs]

    def choose(logits: Tensor, rows: Sequence[int]) -> Tensor:
        return _sample(logits, [jobs[row].temperature for row in rows], [draws[row] for row in rows])

    with torch.inference_mode(), fast_linear(model):
        if decoder is None:
            return _through_transformers(model, jobs, choose, stops, pad)
        with shared_attention(model):
            limits = [job.max_tokens for job in jobs]
            logits = decoder.start([job.prompt for job in jobs], max(limits))
            return decode(decoder, logits, choose, limits, stops)


def decode(
    decoder: PrefixDecoder | CachedDecoder,
    logits: Tensor,
    choose: Choice,
    limits: Sequence[int],
    stops: Collection[int] = (),
) -> list[list[int]]:
    """Go on from a decoder's first logits, until each row has a stop token or its limit of new tokens."""
    written: list[list[int]] = [[] for _ in limits]
    live = list(range(len(limits)))
    while True:
        tokens = choose(logits, live)
        going = []
        for place, (row, token) in enumerate(zip(live, tokens.tolist(), strict=True)):
            written[row].append(token)
            if token not in stops and len(written[row]) < limits[row]:
                going.append(place)
        if not going:
            return written
        if len(going) < len(live):
            decoder.keep(going)
            live, tokens = [live[place] for place in going], tokens[going]
        logits = decoder.step(tokens)


def _through_transformers(
    model: "Transformer", jobs: Sequence[Job], choose: Choice, stops: Collection[int], pad: int
) -> list[list[int]]:
    """Let `model.generate` do the decoding, which serves every architecture."""
    seq2seq = model.config.is_encoder_decoder
    ids = padded([job.prompt for job in jobs], model.device, left=not seq2seq, filler=pad)

    def force_choice(_: Tensor, scores: Tensor) -> Tensor:
        return torch.full_like(scores, -torch.inf).scatter_(1, choose(scores, range(len(jobs)))[:, None], 0.0)

    # Stated outright, since a checkpoint's own penalties would make the two paths disagree.
    settings = GenerationConfig(
        max_new_tokens=max(job.max_tokens for job in jobs),
        do_sample=False,
        num_beams=1,
        repetition_penalty=1.0,
        eos_token_id=sorted(stops) or None,
        pad_token_id=pad,
        decoder_start_token_id=model.generation_config.decoder_start_token_id,
    )
    output = model.generate(
        input_ids=ids,
        attention_mask=padded([[1] * len(job.prompt) for job in jobs], model.device, left=not seq2seq),
        generation_config=settings,
        logits_processor=LogitsProcessorList([force_choice]),
    )
    written = []
    for job, row in zip(jobs, output[:, 1 if seq2seq else ids.shape[1] :].tolist(), strict=True):
        end = next((place + 1 for place, token in enumerate(row) if token in stops), len(row))
        written.append(row[: min(end, job.max_tokens)])
    return written


def _sample(logits: Tensor, temperatures: Sequence[float], draws: Sequence[random.Random]) -> Tensor:
    """Sample by inverting the distribution at each row's own draw, so that batching changes no reply."""
    tokens = logits.argmax(-1)
    if warm := [row for row, temperature in enumerate(temperatures) if temperature > 0]:
        heat = logits.new_tensor([[temperatures[row]] for row in warm])
        mass = (logits[warm] / heat).softmax(-1).cumsum(-1)
        points = logits.new_tensor([[draws[row].random()] for row in warm]) * mass[:, -1:]
        tokens[warm] = torch.searchsorted(mass, points)[:, 0]
    return tokens
