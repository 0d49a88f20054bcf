"""Read and replace what a causal language model computes inside its layers. Importing this needs PyTorch."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, partial
from typing import Literal, NamedTuple

import torch
from torch import Tensor
from torch.utils.hooks import RemovableHandle

from proofglass.core.errors import InputError
from proofglass.models.activations_kernels import fast_products, fuse_gelu
from proofglass.models.layouts import Layout, layout_of
from proofglass.models.loading import LoadedModel

Kind = Literal["ff_in", "neurons", "ff_out", "hidden"]
"""The feed-forward layer's input, its neurons after the gate, what it adds to the residual stream, and the
residual stream after the block."""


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
        down = self.block(layer).get_submodule(self.layout.down)
        weight, bias = down.weight, down.bias
        if not (isinstance(weight, Tensor) and weight.is_floating_point()):
            raise InputError(self.loaded.name, "", "its layers are quantised", "Use the unquantised model")
        rows = (weight.T if isinstance(down, torch.nn.Linear) else weight).detach().float().contiguous()
        return rows, bias.detach().float() if isinstance(bias, Tensor) else rows.new_zeros(rows.shape[1])

    def width(self, site: Site) -> int:
        return int(self.values(site.layer)[0].shape[site.kind != "neurons"])

    @contextmanager
    def editing(self, edits: Mapping[Site, Callable[[Tensor], Tensor]]) -> Iterator[None]:
        """Pass each site's tensor (batch, position, width) through its function, in any use of the model."""
        with ExitStack() as hooks:
            for site, edit in edits.items():
                hooks.enter_context(self._hook(site, edit))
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
        ids = torch.tensor([[*prefix, *endings]])
        place = torch.arange(ids.shape[1], device=self.device)
        visible = (place[None] == place[:, None]) | (place[None] < place[:, None].clamp(max=len(prefix)))
        mask = torch.where(visible, 0, torch.finfo(self.model.dtype).min).to(self.model.dtype)[None, None]
        found = self.read(ids, sites, attention_mask=mask, position_ids=place.clamp(max=len(prefix))[None])
        return {site: tensor[0, len(prefix) :] for site, tensor in found.items()}

    def logits_from(self, layer: int, hidden: Tensor, where: Tensor) -> Tensor:
        """Finish a forward pass from the residual stream after a block, with logits only at a mask."""
        hidden = hidden.to(self.model.dtype)
        output = (hidden, None) if self._blocks_return_tuples else hidden
        with ExitStack() as skipped, fast_products():
            for block in self.blocks[: layer + 1]:
                block.forward = lambda *args, **kwargs: output
                skipped.callback(delattr, block, "forward")
            final = self.model.base_model(inputs_embeds=hidden.detach(), use_cache=False).last_hidden_state
            logits = self.model.get_output_embeddings()(final[where]).float()
        cap = getattr(self.model.config, "final_logit_softcapping", None)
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

    def _hook(self, site: Site, edit: Callable[[Tensor], Tensor]) -> RemovableHandle:
        def change(found: Tensor | tuple[Tensor, ...]) -> Tensor | tuple[Tensor, ...]:
            return (edit(found[0]), *found[1:]) if isinstance(found, tuple) else edit(found)

        layout = self.layout
        names = {
            "ff_in": layout.feed_forward,
            "neurons": layout.down,
            "ff_out": layout.post_norm or layout.feed_forward,
            "hidden": "",
        }
        module = self.block(site.layer).get_submodule(names[site.kind])
        if site.kind in ("ff_in", "neurons"):
            return module.register_forward_pre_hook(lambda _, inputs: change(inputs))
        return module.register_forward_hook(lambda _, __, output: change(output))
