"""Decode through the model's own cache, with an output layer that the caller supplies."""

import inspect
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from proofglass.models.batching import padded


class CachedDecoder:
    """Reads each prompt once, however many rows continue it.

    `body` is a model without its output layer. `head` turns its last states and the last tokens into logits.
    """

    def __init__(self, body: torch.nn.Module, head: Callable[[Tensor, Tensor], Tensor]) -> None:
        self._body, self._head = body, head
        # transformers renamed this during version 5.
        self._keyword = (
            "cache" if "cache" in inspect.signature(body.forward).parameters else "past_key_values"
        )

    def start(self, prompts: Sequence[Sequence[int]], copies: int) -> Tensor:
        """Read the prompts, and return the next logits of that many rows for each in turn."""
        device = next(self._body.parameters()).device
        ids = padded(prompts, device, left=True)
        self._mask = padded([[1] * len(prompt) for prompt in prompts], device, left=True)
        places = (self._mask.cumsum(-1) - 1).clamp(min=0)
        output = self._body(input_ids=ids, attention_mask=self._mask, position_ids=places, use_cache=True)
        self._cache = output[self._keyword]
        rows = [row for row in range(len(prompts)) for _ in range(copies)]
        self.keep(rows)
        return self._head(output.last_hidden_state[rows, -1], ids[rows, -1])

    def step(self, tokens: Tensor) -> Tensor:
        """Append one token to each row, and return the next logits."""
        places = self._mask.sum(-1, keepdim=True)
        self._mask = torch.nn.functional.pad(self._mask, (0, 1), value=1)
        cache = {self._keyword: self._cache}
        output = self._body(
            input_ids=tokens[:, None], attention_mask=self._mask, position_ids=places, **cache
        )
        return self._head(output.last_hidden_state[:, -1], tokens)

    def keep(self, rows: list[int]) -> None:
        """Go on with these rows alone."""
        self._cache.reorder_cache(self._mask.new_tensor(rows))
        self._mask = self._mask[rows]
