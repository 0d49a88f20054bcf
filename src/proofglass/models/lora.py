"""Low-rank adapters, through peft: add one, and fine-tune it on completions."""

import random
import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from itertools import chain
from typing import TYPE_CHECKING, TypeVar

from proofglass.core.errors import require_extra
from proofglass.models.adapters import AdaptedModel
from proofglass.models.batching import padded
from proofglass.models.devices import has_fast_bfloat16
from proofglass.models.loading import LoadedModel

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module

T = TypeVar("T")
Example = tuple[Sequence[int], Sequence[int]]
"""The tokens of a prompt and of its completion."""


def add_lora(loaded: LoadedModel, *, rank: int = 8, seed: int = 0) -> AdaptedModel:
    """Freeze the model and add a trainable adapter, in place, to every linear layer."""
    require_extra("torch", "peft")
    import peft
    import torch

    config = peft.LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear")
    with torch.random.fork_rng(devices=[]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "fan_in_fan_out")  # peft notices GPT-2's transposed layers itself.
        torch.manual_seed(seed)
        return AdaptedModel.of(loaded, peft.get_peft_model(loaded.model, config))


def fast_training(model: "Module") -> AbstractContextManager[object]:
    """In this block, multiply in bfloat16 on a CPU that has it. The weights stay as they are."""
    import torch

    device = next(model.parameters()).device
    # The cache would keep the adapter's first values for the whole of the training.
    return torch.autocast(
        "cpu", enabled=device.type == "cpu" and has_fast_bfloat16(device), cache_enabled=False
    )


def completion_log_probs(model: "Module", examples: Sequence[Example], *, share: bool = False) -> "Tensor":
    """Return each example's mean log-probability per completion token under a causal model.

    With `share`, what the prompts begin with is read once. It is for a model that `prefix.can_share`.
    """
    import torch

    from proofglass.models.prefix import overlap

    device, memory = next(model.parameters()).device, {}
    if common := share and min(overlap(examples[0][0], prompt[:-1]) for prompt, _ in examples):
        opening = padded([examples[0][0][:common]], device)
        memory = dict(model(input_ids=opening, use_cache=True, logits_to_keep=1))
        del memory["logits"]  # What is left is the cache, whose name depends on the version of transformers.
        for cache in memory.values():
            cache.batch_repeat_interleave(len(examples))
        examples = [(prompt[common:], completion) for prompt, completion in examples]
    ids = padded([[*prompt, *completion] for prompt, completion in examples], device)
    width = ids.shape[1]
    first = min(len(prompt) for prompt, _ in examples)
    # Positions, since a bfloat16 layer that is given a slice copies its weights for every row.
    kept = torch.arange(first - 1, width, device=device)
    logits = model(input_ids=ids, use_cache=bool(memory), logits_to_keep=kept, **memory).logits
    starts, ends = torch.tensor([[len(p), len(p) + len(c)] for p, c in examples], device=device).T
    places = torch.arange(first, width, device=device)
    counted = (places >= starts[:, None]) & (places < ends[:, None])
    # One selection for the whole batch: each slice of the logits would get a gradient of their full size.
    rows, columns = counted.nonzero().T
    chosen = logits[rows, columns + logits.shape[1] - (width - first + 1)].float()
    losses = torch.nn.functional.cross_entropy(chosen, ids[:, first:][counted], reduction="none")
    return -losses.new_zeros(len(examples)).index_add(0, rows, losses) / (ends - starts)


def fine_tune(
    model: "Module",
    examples: Sequence[Example],
    *,
    steps: int,
    batch_size: int = 8,
    learning_rate: float = 1e-3,
    seed: int = 0,
    share: bool = False,
    together: int = 1,
    on_step: Callable[[float], None] | None = None,
) -> list[float]:
    """Train the model's trainable weights to write each completion, and return the loss at every step.

    Each run of `together` examples stays in one batch.
    """
    return minimise(
        model,
        lambda runs: -completion_log_probs(model, list(chain(*runs)), share=share).mean(),
        [examples[start : start + together] for start in range(0, len(examples), together)],
        steps=steps,
        batch_size=batch_size // together,
        learning_rate=learning_rate,
        seed=seed,
        on_step=on_step,
    )


def minimise(
    model: "Module",
    loss_of: Callable[[list[T]], "Tensor"],
    examples: Sequence[T],
    *,
    steps: int,
    batch_size: int,
    learning_rate: float,
    seed: int,
    on_step: Callable[[float], None] | None = None,
) -> list[float]:
    """Lower any loss of a batch of examples with AdamW, and return the loss at every step."""
    import torch

    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimiser = torch.optim.AdamW(weights, lr=learning_rate, weight_decay=0.0)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: min(1.0, 2 * (1 - step / steps)))
    shuffler = random.Random(seed)
    waiting: list[T] = []
    losses = []
    for _ in range(steps):
        if len(waiting) < batch_size:
            waiting += shuffler.sample(list(examples), len(examples))
        batch, waiting = waiting[:batch_size], waiting[batch_size:]
        loss = loss_of(batch)
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
        if on_step:
            on_step(losses[-1])
    return losses
