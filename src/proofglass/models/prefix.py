"""Run a batch of prompts behind one shared prefix, whose keys and values are computed and stored once.

Expanding the prefix's cache to every row, as `transformers` would need, makes each decoding step copy it.
Here attention reads the one copy for the whole batch, which is the same sum in another order. What only
some rows share behind the prefix is read once too: the model gets their distinct tokens as one sequence, and
attention lays those out in rows.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, Protocol

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, PreTrainedModel

from proofglass.models.batching import padded

Tokens = Sequence[int]
_NAME = "proofglass_shared_prefix"
_PREFILL_TOKENS = 2048
"""Rows are read this many tokens at a time, which bounds the memory for activations."""


def overlap(first: Tokens, second: Tokens) -> int:
    """Return how many tokens two prompts begin with in common."""
    differing = (place for place, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differing, min(len(first), len(second)))


class _Tree(NamedTuple):
    """The distinct beginnings of some rows, which are padded on the left. Each is a node."""

    nodes: Tensor
    """The node of each row and column. Padding has any, since nothing attends to it."""
    cells: Tensor
    """Where each node first is, counting row by row."""

    @classmethod
    def of(cls, rows: Sequence[Tokens], device: torch.device) -> "_Tree":
        width, known, cells, paths = max(map(len, rows)), dict[tuple[int, int], int](), list[int](), []
        for number, row in enumerate(rows):
            path = [-1]
            for cell, token in enumerate(row, (number + 1) * width - len(row)):
                path.append(known.setdefault((path[-1], token), len(cells)))
                if path[-1] == len(cells):
                    cells.append(cell)
            paths.append(path[1:])
        return cls(padded(paths, device, left=True), torch.tensor(cells, device=device))


class PrefixDecoder:
    """Holds the keys and values of a prefix and of the rows behind it. Use it inside `shared_attention`."""

    def __init__(self, model: PreTrainedModel) -> None:
        self._model = model
        self._prefix: Tokens = ()
        self._shared: dict[int, list[Tensor]] = {}
        self._own: dict[int, list[Tensor]] = {}
        self._padding = torch.empty(0)
        self._rows = self._span = slice(0)
        self._tree: _Tree | None = None

    def start(self, prompts: Sequence[Tokens], room: int) -> Tensor:
        """Read the prompts, leave room for that many more tokens, and return each row's next logits."""
        common = min(overlap(prompts[0], prompt[:-1]) for prompt in prompts)
        self._set_prefix(prompts[0][:common])
        return self._read([prompt[common:] for prompt in prompts], room)

    def step(self, tokens: Tensor) -> Tensor:
        """Append one token to each row, and return the next logits."""
        self._rows, self._span = slice(None), slice(self._span.stop, self._span.stop + 1)
        self._tree = None
        return self._forward(tokens[:, None])

    def keep(self, rows: list[int]) -> None:
        """Drop the rows that have finished."""
        self._padding = self._padding[rows]
        self._own = {layer: [part[rows] for part in pair] for layer, pair in self._own.items()}

    def _set_prefix(self, prefix: Tokens) -> None:
        """Keep what the last batch's prefix has in common with this one, and read only the rest."""
        kept = overlap(self._prefix, prefix)
        self._shared = {n: [part[:, :, :kept] for part in pair] for n, pair in self._shared.items() if kept}
        self._prefix = prefix[:kept]
        if kept < len(prefix):
            self._read([prefix[kept:]], 0)
            for layer, pair in self._own.items():
                old = self._shared.get(layer)
                self._shared[layer] = [torch.cat(p, 2) for p in zip(old, pair, strict=True)] if old else pair
            self._prefix = prefix

    def _read(self, rests: Sequence[Tokens], room: int) -> Tensor:
        device, width = self._model.device, max(map(len, rests))
        ids = padded(rests, device, left=True)
        self._padding = torch.tensor([width - len(rest) for rest in rests], device=device)
        self._own, self._capacity = {}, width + room
        logits, stride = [], max(1, _PREFILL_TOKENS // width)
        for first in range(0, len(rests), stride):
            self._rows = slice(first, first + stride)
            self._span = slice(int(self._padding[self._rows].min()), width)
            self._tree = _Tree.of(rests[self._rows], device)
            logits.append(self._forward(ids[self._rows, self._span]))
        return torch.cat(logits)

    def _forward(self, ids: Tensor) -> Tensor:
        columns = torch.arange(self._span.stop, device=ids.device)
        padding, new = self._padding[self._rows, None], columns[self._span]
        earlier = (columns <= new[:, None]) & (columns >= padding[:, :, None])
        # Padding attends to itself, so that no row of the softmax is empty.
        self._visible = (earlier | (columns == new[:, None]))[:, None]
        positions = len(self._prefix) + (new - padding).clamp(min=0)
        kept: int | Tensor = 1
        if tree := self._tree:
            ids, positions, kept = (
                ids.flatten()[None, tree.cells],
                positions.flatten()[None, tree.cells],
                tree.nodes[:, -1],
            )
        token = _ACTIVE.set(self)
        try:
            output = self._model(input_ids=ids, position_ids=positions, use_cache=False, logits_to_keep=kept)
        finally:
            _ACTIVE.reset(token)
        return output.logits.flatten(0, 1).float()

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        if not (tree := self._tree):
            return self._attend_in_rows(layer, query, key, value, scale)
        query, key, value = (x[0].transpose(0, 1)[tree.nodes].transpose(1, 2) for x in (query, key, value))
        return self._attend_in_rows(layer, query, key, value, scale).flatten(0, 1)[None, tree.cells]

    def _attend_in_rows(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        if layer not in self._own:
            rows = len(self._padding)
            self._own[layer] = [
                x.new_zeros(rows, x.shape[1], self._capacity, x.shape[3]) for x in (key, value)
            ]
        own = [store[self._rows, :, : self._span.stop] for store in self._own[layer]]
        own[0][:, :, self._span], own[1][:, :, self._span] = key, value
        attention = _one_token if query.shape[2] == 1 else _many_tokens
        return attention(query, own, self._shared.get(layer), self._visible, scale).transpose(1, 2)


_ACTIVE: ContextVar[PrefixDecoder] = ContextVar("decoder")


def _many_tokens(
    query: Tensor, own: list[Tensor], shared: list[Tensor] | None, visible: Tensor, scale: float
) -> Tensor:
    if shared:
        own = [torch.cat([s.expand(len(o), -1, -1, -1), o], 2) for s, o in zip(shared, own, strict=True)]
        visible = torch.nn.functional.pad(visible, (shared[0].shape[2], 0), value=True)
    return scaled_dot_product_attention(
        query, own[0], own[1], attn_mask=visible, scale=scale, enable_gqa=True
    )


def _one_token(
    query: Tensor, own: list[Tensor], shared: list[Tensor] | None, visible: Tensor, scale: float
) -> Tensor:
    rows, heads, _, size = query.shape
    grouped = query.reshape(rows, own[0].shape[1], -1, size) * scale
    scores = (grouped @ own[0].mT).masked_fill(~visible, -torch.inf)
    if shared:
        scores = torch.cat([scores, torch.einsum("bhgd,hpd->bhgp", grouped, shared[0][0])], -1)
    weights, width = scores.softmax(-1, dtype=torch.float32).to(query.dtype), own[0].shape[2]
    output = weights[..., :width] @ own[1]
    if shared:
        output += torch.einsum("bhgp,hpd->bhgd", weights[..., width:], shared[1][0])
    return output.reshape(rows, heads, 1, -1)


class _Layer(Protocol):
    layer_idx: int


def _attention(
    module: _Layer,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    *_: object,
    scaling: float | None = None,
    **options: object,
) -> tuple[Tensor, None]:
    if any(options.get(name) is not None for name in ("sliding_window", "softcap", "s_aux", "position_bias")):
        raise NotImplementedError("only plain causal attention can share a prefix")
    scale = scaling or query.shape[-1] ** -0.5
    return _ACTIVE.get().attend(module.layer_idx, query, key, value, scale).contiguous(), None


AttentionInterface.register(_NAME, _attention)


@contextmanager
def shared_attention(model: PreTrainedModel) -> Iterator[None]:
    """Route the model's attention through the active `PrefixDecoder`, and put it back afterwards."""
    before = model.config._attn_implementation
    model.config._attn_implementation = _NAME
    try:
        yield
    finally:
        model.config._attn_implementation = before


@torch.inference_mode()
def can_share(model: PreTrainedModel) -> bool:
    """Try the shared path on a small batch, and accept it only if it matches the model's own logits."""
    config = model.config
    # These differ only on long prompts, which the trial would miss.
    windowed = set(getattr(config, "layer_types", None) or ()) - {"full_attention"}
    rope = (getattr(config, "rope_parameters", None) or {}).get("rope_type")
    if config.is_encoder_decoder or windowed or rope in ("dynamic", "longrope"):
        return False
    prompts = [[5, 6, 7, 8, 9, 10], [5, 6, 7, 11], [5, 6, 7, 8, 12]]
    expected = torch.cat([model(torch.tensor([[*p, 4]], device=model.device)).logits[:, -1] for p in prompts])
    try:
        with shared_attention(model):
            decoder = PrefixDecoder(model)
            decoder.start(prompts, 1)
            found = decoder.step(torch.tensor([4, 4, 4], device=model.device))
    except Exception:  # Any architecture may fail in its own way; the ordinary path still serves it.
        return False
    tolerance = max(1e-4, 4 * torch.finfo(model.dtype).eps)
    return bool((found - expected).abs().max() <= tolerance * expected.abs().max())
