"""Read and replace what a causal language model computes inside its layers. Importing this needs PyTorch."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, partial
from typing import Literal, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import layer_norm, rms_norm
from torch.utils.hooks import RemovableHandle

from proofglass.core.errors import InputError
from proofglass.models.activations_kernels import fast_products, fuse_gelu
from proofglass.models.layouts import Layout, layout_of
from proofglass.models.loading import LoadedModel

Kind = Literal[
    "resid_pre",
    "attn_z",
    "attn_out",
    "resid_mid",
    "ff_stream",
    "ff_unscaled",
    "ff_in",
    "neurons",
    "ff_out",
    "hidden",
]
"""In the order of a block:

resid_pre    the residual stream before the block
attn_z       the outputs of the attention heads, side by side
attn_out     what attention adds to the stream
resid_mid    the stream with that added
ff_stream    the stream as the feed-forward layer's norm gets it: `resid_mid`, or `resid_pre` in a parallel block
ff_unscaled  that normalised, but without the norm's gain and bias; it can be read and not edited
ff_in        the feed-forward layer's input
neurons      its neurons after the gate
ff_out       what it adds to the stream
hidden       the stream after the block
"""
Edit = Callable[[Tensor], Tensor]


class Site(NamedTuple):
    """A place in the model. Layers count from 0."""

    layer: int
    kind: Kind


class _SeenEnough(Exception):
    """Ends a forward pass once every site has been read."""


class Network:
    """A loaded model whose layout is known. Token ids are padded on the right, which needs no mask."""

    def __init__(self, loaded: LoadedModel, layout: Layout | None = None) -> None:
        self.loaded, self.model, self.tokenizer = loaded, loaded.model, loaded.tokenizer
        self.layout = layout or layout_of(loaded.name, self.model.config.model_type)
        self.blocks = list(self.model.base_model.get_submodule(self.layout.blocks).children())
        fuse_gelu(self.model)

    @property
    def device(self) -> torch.device:
        return self.loaded.device

    def block(self, layer: int) -> torch.nn.Module:
        """Return a block, or refuse a layer that the model lacks."""
        if not 0 <= layer < len(self.blocks):
            problem = f"{self.loaded.name} has no layer {layer}"
            raise InputError("--layer", "", problem, f"Use 0 to {len(self.blocks) - 1}")
        return self.blocks[layer]

    def values(self, layer: int) -> tuple[Tensor, Tensor]:
        """Return each neuron's value vector as a row, and the output bias, in float32 and before any norm."""
        return self.rows(layer, self.layout.down)

    def rows(self, layer: int, projection: str) -> tuple[Tensor, Tensor]:
        """Return a linear layer of a block, with a row for each of its inputs, and its bias."""
        down = self.block(layer).get_submodule(projection)
        weight, bias = down.weight, down.bias
        if not (isinstance(weight, Tensor) and weight.is_floating_point()):
            raise InputError(self.loaded.name, "", "its layers are quantised", "Use the unquantised model")
        rows = (weight.T if isinstance(down, torch.nn.Linear) else weight).detach().float().contiguous()
        return rows, bias.detach().float() if isinstance(bias, Tensor) else rows.new_zeros(rows.shape[1])

    def width(self, site: Site) -> int:
        if site.kind == "attn_z":
            return self.rows(site.layer, self.layout.projection)[0].shape[0]
        return int(self.values(site.layer)[0].shape[site.kind != "neurons"])

    def has(self, site: Site) -> bool:
        """A parallel block has no stream between its two parts, and a recurrent one has no attention."""
        has_attention = hasattr(self.block(site.layer), self.layout.attention)
        if site.kind == "resid_mid":
            return has_attention and not getattr(self.model.config, "use_parallel_residual", False)
        return has_attention or not site.kind.startswith("attn")

    @contextmanager
    def editing(self, edits: Mapping[Site, Edit]) -> Iterator[None]:
        """Pass each site's tensor (batch, position, width) through its function, in any use of the model."""
        with ExitStack() as hooks:
            for site, edit in edits.items():
                for hook in self._hooks(site, edit):
                    hooks.enter_context(hook)
            yield

    def read(self, ids: Tensor, sites: Sequence[Site], **inputs: Tensor) -> dict[Site, Tensor]:
        """Return the tensors at the sites. Nothing after the last of them is computed."""
        found: dict[Site, Tensor] = {}

        def keep(site: Site, tensor: Tensor) -> Tensor:
            found[site] = tensor
            if len(found) == len(keepers):
                raise _SeenEnough
            return tensor

        keepers = {site: partial(keep, site) for site in sites}
        with torch.no_grad(), fast_products(), self.editing(keepers), suppress(_SeenEnough):
            self.model.base_model(input_ids=ids.to(self.device), use_cache=False, **inputs)
        return found

    def read_endings(
        self, prefix: Sequence[int], endings: Sequence[int], sites: Sequence[Site]
    ) -> dict[Site, Tensor]:
        """Read each one-token ending as if it alone followed the prefix, which is computed once."""
        if self.layout.recurrent:
            found = self.read(torch.tensor([[*prefix, ending] for ending in endings]), sites)
            return {site: tensor[:, -1] for site, tensor in found.items()}
        ids = torch.tensor([[*prefix, *endings]])
        place = torch.arange(ids.shape[1], device=self.device)
        visible = (place[None] == place[:, None]) | (place[None] < place[:, None].clamp(max=len(prefix)))
        mask = torch.where(visible, 0, torch.finfo(self.model.dtype).min).to(self.model.dtype)[None, None]
        found = self.read(ids, sites, attention_mask=mask, position_ids=place.clamp(max=len(prefix))[None])
        return {site: tensor[0, len(prefix) :] for site, tensor in found.items()}

    def logits_from(self, layer: int, hidden: Tensor, where: Tensor) -> Tensor:
        """Finish a forward pass from the residual stream after a block, with logits only at a mask.

        Layer -1 stands for the stream before the first block.
        """
        hidden = hidden.to(self.model.dtype)
        output = (hidden, None) if self._blocks_return_tuples else hidden
        with ExitStack() as skipped, fast_products(), self.editing({Site(0, "resid_pre"): lambda _: hidden}):
            for block in self.blocks[: layer + 1]:
                block.forward = lambda *args, **kwargs: output
                skipped.callback(delattr, block, "forward")
            final = self.model.base_model(inputs_embeds=hidden.detach(), use_cache=False).last_hidden_state
            logits = self.model.get_output_embeddings()(final[where]).float()
        cap = getattr(self.model.config.get_text_config(), "final_logit_softcapping", None)
        return (logits / cap).tanh() * cap if cap else logits

    @cached_property
    def _blocks_return_tuples(self) -> bool:
        outputs = []
        with (
            self.blocks[0].register_forward_hook(lambda _, __, output: outputs.append(output)),
            torch.no_grad(),
        ):
            self.model.base_model(input_ids=torch.zeros(1, 1, dtype=torch.long, device=self.device))
        return isinstance(outputs[0], tuple)

    def _hooks(self, site: Site, edit: Edit) -> list[RemovableHandle]:
        layout, block = self.layout, self.block(site.layer)
        before = {
            "resid_pre": "",
            "attn_z": layout.projection,
            "ff_stream": layout.pre_norm,
            "ff_in": layout.feed_forward,
            "neurons": layout.down,
        }
        after = {
            "attn_out": layout.attention_norm or layout.attention,
            "ff_out": layout.post_norm or layout.feed_forward,
            "hidden": "",
        }
        if site.kind in before:
            module = block.get_submodule(before[site.kind])
            return [module.register_forward_pre_hook(lambda _, inputs: _on_first(edit, inputs))]
        if site.kind in after:
            module = block.get_submodule(after[site.kind])
            return [module.register_forward_hook(lambda _, __, output: _on_first(edit, output))]
        if site.kind == "ff_unscaled":
            show = partial(_show_unscaled, block.get_submodule(layout.pre_norm), edit)
            return self._hooks(Site(site.layer, "ff_stream"), show)
        # No module returns the stream in the middle of a block, so attention's output carries the change.
        entering: list[Tensor] = []

        def keep(stream: Tensor) -> Tensor:
            entering[:] = [stream]
            return stream

        def change(added: Tensor) -> Tensor:
            stream = entering.pop() + added
            return added + (edit(stream) - stream)

        return [
            *self._hooks(Site(site.layer, "resid_pre"), keep),
            *self._hooks(Site(site.layer, "attn_out"), change),
        ]


def _on_first(edit: Edit, found: Tensor | tuple[Tensor, ...]) -> Tensor | tuple[Tensor, ...]:
    return (edit(found[0]), *found[1:]) if isinstance(found, tuple) else edit(found)


def _show_unscaled(norm: torch.nn.Module, see: Edit, stream: Tensor) -> Tensor:
    normalise = layer_norm if isinstance(norm, torch.nn.LayerNorm) else rms_norm
    epsilon = vars(norm).get("eps") or vars(norm)["variance_epsilon"]
    see(normalise(stream.float(), stream.shape[-1:], eps=epsilon))
    return stream
