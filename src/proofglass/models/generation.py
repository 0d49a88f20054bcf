"""Batched generation from token ids, where each row has its own seed, temperature and length."""

import itertools
import random
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from transformers import GenerationConfig, LogitsProcessorList

from proofglass.models.prefix import Decoder, overlap

MAX_BATCH_TOKENS = 32_768
_STEP_COST = 48
"""A forward pass costs about this many tokens' work before it reads any: the weights must be fetched."""


@dataclass(frozen=True, slots=True)
class Job:
    prompt: list[int]
    max_tokens: int
    temperature: float
    seed: str


@contextmanager
def fast_linear(model: Any) -> Iterator[None]:
    """Send float32 linear layers on an x86 CPU through oneDNN. The default, MKL, is half as fast on AMD's."""
    usable = torch.backends.mkldnn.is_available() and "AVX" in torch.backends.cpu.get_cpu_capability()
    with ExitStack() as hooks:
        for layer in model.modules() if usable else ():
            if type(layer) is torch.nn.Linear and layer.weight.is_cpu and layer.weight.dtype == torch.float32:
                hooks.enter_context(layer.register_forward_pre_hook(lambda _, given: given[0].to_mkldnn()))
                hooks.enter_context(
                    layer.register_forward_hook(lambda _, __, output: output.to_dense(), prepend=True)
                )
            elif type(layer) is torch.nn.Linear:
                # Given a slice, such as the last position, a bfloat16 layer copies its weights for every row.
                hooks.enter_context(layer.register_forward_pre_hook(lambda _, given: given[0].contiguous()))
        yield


def plan_batches(jobs: Sequence[Job], size: int, *, share: bool) -> list[list[int]]:
    """Split the jobs into the batches that cost least, counting padding, shared prefixes and passes."""
    order = sorted(range(len(jobs)), key=lambda i: jobs[i].prompt if share else [len(jobs[i].prompt)])
    prompts = [jobs[i].prompt for i in order]
    shared = [overlap(a, b) * share for a, b in itertools.pairwise(prompts)]
    best: list[tuple[float, int]] = [(0, 0)]
    for end in range(1, len(order) + 1):
        options, common, longest, steps = [], len(prompts[end - 1]) * share, 0, 0
        for start in range(end - 1, max(-1, end - size - 1), -1):
            rows = end - start
            common = min(common, shared[start]) if rows > 1 else common
            longest, steps = max(longest, len(prompts[start])), max(steps, jobs[order[start]].max_tokens)
            if rows > 1 and rows * (longest - common + steps) > MAX_BATCH_TOKENS:
                break
            cost = common + rows * (longest - common) + _STEP_COST * (steps + 1)
            options.append((best[start][0] + cost, start))
        best.append(min(options))
    batches, end = [], len(order)
    while end:
        batches.append(sorted(order[best[end][1] : end], key=lambda i: len(jobs[i].prompt)))
        end = best[end][1]
    return batches[::-1]


def generate_shared(decoder: Decoder, jobs: Sequence[Job], stops: Collection[int]) -> list[list[int]]:
    """Return each job's new tokens, with the stop token if it reached one."""
    written: list[list[int]] = [[] for _ in jobs]
    draws = [random.Random(job.seed) for job in jobs]
    live = list(range(len(jobs)))
    logits = decoder.start([job.prompt for job in jobs], max(job.max_tokens for job in jobs))
    while True:
        tokens = _choose(logits, [jobs[row] for row in live], [draws[row] for row in live])
        going = []
        for place, (row, token) in enumerate(zip(live, tokens.tolist(), strict=True)):
            written[row].append(token)
            if token not in stops and len(written[row]) < jobs[row].max_tokens:
                going.append(place)
        if not going:
            return written
        if len(going) < len(live):
            decoder.keep(going)
            live, tokens = [live[place] for place in going], tokens[going]
        logits = decoder.step(tokens)


def generate_plain(model: Any, jobs: Sequence[Job], stops: Collection[int], pad: int) -> list[list[int]]:
    """Do the same through `model.generate`, for every architecture that cannot share a prefix."""
    seq2seq, width = model.config.is_encoder_decoder, max(len(job.prompt) for job in jobs)

    def padded(row: list[int], filler: int) -> list[int]:
        return row + [filler] * (width - len(row)) if seq2seq else [filler] * (width - len(row)) + row

    draws = [random.Random(job.seed) for job in jobs]

    def force_choice(_: Any, scores: Any) -> Any:
        return torch.full_like(scores, -torch.inf).scatter_(1, _choose(scores, jobs, draws)[:, None], 0.0)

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
        input_ids=torch.tensor([padded(job.prompt, pad) for job in jobs], device=model.device),
        attention_mask=torch.tensor([padded([1] * len(job.prompt), 0) for job in jobs], device=model.device),
        generation_config=settings,
        logits_processor=LogitsProcessorList([force_choice]),
    )
    written = []
    for job, row in zip(jobs, output[:, 1 if seq2seq else width :].tolist(), strict=True):
        end = next((place + 1 for place, token in enumerate(row) if token in stops), len(row))
        written.append(row[: min(end, job.max_tokens)])
    return written


def _choose(logits: Any, jobs: Sequence[Job], draws: Sequence[random.Random]) -> Any:
    """Sample by inverting the distribution at each row's own draw, so that batching changes no reply."""
    tokens = logits.argmax(-1)
    if warm := [row for row, job in enumerate(jobs) if job.temperature > 0]:
        heat = logits.new_tensor([[jobs[row].temperature] for row in warm])
        mass = (logits[warm] / heat).softmax(-1).cumsum(-1)
        points = logits.new_tensor([[draws[row].random()] for row in warm]) * mass[:, -1:]
        tokens[warm] = torch.searchsorted(mass, points)[:, 0]
    return tokens
