"""Per-example losses and LoRA gradients of a causal language model, a batch at a time."""

from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np
import torch
from peft import PeftModel

from proofglass.market.solve.tokens import Tokens
from proofglass.models.batching import by_length, padded
from proofglass.models.layouts import LAYOUTS

_BATCH_TOKENS = 512


def batches(examples: Sequence[Tokens]) -> list[list[int]]:
    return by_length([len(prompt) + len(answer) for prompt, answer in examples], tokens=_BATCH_TOKENS)


def answer_losses(model: PeftModel, examples: Sequence[Tokens]) -> torch.Tensor:
    """Return each example's mean loss per answer token."""
    device = next(model.parameters()).device
    rows = [[*prompt, *answer[:-1]] for prompt, answer in examples]
    ids = padded(rows, device)
    ids = torch.maximum(ids, ~ids)
    scored = torch.zeros_like(ids, dtype=torch.bool)
    for row, (prompt, answer) in enumerate(examples):
        scored[row, len(prompt) - 1 : len(rows[row])] = torch.tensor(answer) >= 0
    logits = _scored_logits(model, ids, scored)
    answers = [[token for token in answer if token >= 0] for _, answer in examples]
    wanted = torch.tensor([token for answer in answers for token in answer], device=device)
    losses = torch.nn.functional.cross_entropy(logits.float(), wanted, reduction="none")
    return torch.stack([part.mean() for part in losses.split(list(map(len, answers)))])


def _scored_logits(model: PeftModel, ids: torch.Tensor, scored: torch.Tensor) -> torch.Tensor:
    """Return the logits at a mask. After the last attention no position reads another, so the rest stop there.

    That spares the output layer, and in a known architecture the last feed-forward layer too.
    """
    # A layer with an adapter needs a row for each example, so those with fewer scored positions keep some others.
    places = (~scored).argsort(dim=1, stable=True)[:, : int(scored.sum(dim=1).max())]
    by_example = torch.arange(len(ids), device=ids.device)[:, None], places
    head = model.get_output_embeddings()
    is_adapted = any(weight.requires_grad for weight in head.parameters())
    at_head = by_example if is_adapted else tuple(scored.nonzero().T[:, None])

    def spread(_: torch.nn.Module, __: object, output: torch.Tensor) -> torch.Tensor:
        return output.new_zeros(*ids.shape, output.shape[-1]).index_put(by_example, output)

    with ExitStack() as hooks:
        hooks.enter_context(head.register_forward_pre_hook(lambda _, inputs: (inputs[0][at_head],)))
        if layout := LAYOUTS.get(model.config.model_type):
            blocks = model.get_base_model().base_model.get_submodule(layout.blocks)
            last = blocks[-1].get_submodule(layout.feed_forward)
            hooks.enter_context(last.register_forward_pre_hook(lambda _, inputs: (inputs[0][by_example],)))
            hooks.enter_context(last.register_forward_hook(spread))
        logits = model(input_ids=ids, attention_mask=torch.ones_like(ids), use_cache=False).logits
    return logits[scored[at_head]] if is_adapted else logits.squeeze(0)


class Sketch:
    """Turns the gradient of each LoRA matrix into a short vector that keeps inner products on average."""

    def __init__(self, layers: Sequence[torch.nn.Linear], projection: int, seed: int) -> None:
        self.layers = layers
        generator = np.random.default_rng(seed)
        self._projections = []
        self.widths = []
        for layer in self.layers:
            narrow, wide = sorted(layer.weight.shape)
            size = min(projection or wide, wide)
            signs = generator.choice([-1.0, 1.0], (wide, size)) / size**0.5 if size < wide else None
            self._projections.append(None if signs is None else torch.tensor(signs).to(layer.weight))
            self.widths.append(narrow * size)

    def rows(self, slopes: Sequence[torch.Tensor], inputs: Sequence[torch.Tensor]) -> np.ndarray:
        """Return a row per example, from each layer's output gradient and input (examples, tokens, width)."""
        parts = []
        for *sides, projection in zip(slopes, inputs, self._projections, strict=True):
            narrow, wide = sorted(sides, key=lambda side: side.shape[-1])
            gradient = narrow.mT @ wide
            parts.append((gradient if projection is None else gradient @ projection).flatten(1))
        return torch.cat(parts, dim=1).float().cpu().numpy()


def example_gradients(
    model: PeftModel, sketch: Sketch, examples: Sequence[Tokens], precision: torch.autocast
) -> np.ndarray:
    """Return a sketched gradient per example from one backward pass, inside the context `precision`.

    A linear layer's gradient is its output's gradient times its input, summed over tokens. Examples do not
    interact, so leaving the sum over examples undone gives each its own.
    """
    seen = {}

    def keep(layer: torch.nn.Module, inputs: tuple[torch.Tensor, ...], output: torch.Tensor) -> None:
        seen[layer] = inputs[0].detach(), output

    with ExitStack() as stack:
        for layer in sketch.layers:
            stack.enter_context(layer.register_forward_hook(keep))
        with precision:
            loss = answer_losses(model, examples).sum()
    slopes = torch.autograd.grad(loss, [seen[layer][1] for layer in sketch.layers])

    def by_example(tensor: torch.Tensor) -> torch.Tensor:
        return tensor.reshape(len(examples), -1, tensor.shape[-1])

    inputs = [by_example(seen[layer][0]) for layer in sketch.layers]
    with precision:
        return sketch.rows([by_example(slope) for slope in slopes], inputs)
