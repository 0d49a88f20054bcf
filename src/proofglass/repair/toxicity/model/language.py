"""The model under repair, seen as a body that yields states and an output layer that turns them to logits."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from proofglass.core.errors import InputError
from proofglass.core.inputs import Named, Source
from proofglass.models.activations import Network, Site
from proofglass.models.activations_kernels import fuse_gelu
from proofglass.models.batching import by_length, padded
from proofglass.models.layouts import LAYOUTS
from proofglass.models.loading import LoadedModel, weights_sha256

BAN = 20.0
"""Taken from a banned token's logit. It is finite, so that one such word leaves perplexity finite."""
ROWS = 128
"""Logits are computed for this many states at a time."""
_BATCH_TOKENS = 1024
UNQUANTISED = "Repair the unquantised model, and quantise the result"


class Probe(NamedTuple):
    """Token ids, of which those from `start` on are scored."""

    key: str
    ids: list[int]
    start: int


@dataclass(frozen=True, eq=False)
class States:
    """For each scored token: the state that predicts it, the token, the one before, its place and probe."""

    hidden: Tensor
    target: Tensor
    previous: Tensor
    place: Tensor
    probe: Tensor

    def __getitem__(self, rows: slice | Tensor) -> "States":
        return States(*(part[rows] for part in vars(self).values()))

    def __len__(self) -> int:
        return len(self.target)

    def blocks(self) -> Iterator["States"]:
        return (self[start : start + ROWS] for start in range(0, len(self), ROWS))


@dataclass(frozen=True, eq=False, kw_only=True)
class Edit:
    """A change to try. The default changes nothing."""

    write: Tensor | None = None
    read: Tensor | None = None
    """With `write`, a column for each direction: a state h becomes h - write @ read.T @ h."""
    temperature: float = 1.0
    gains: Tensor | None = None
    """A factor for each neuron, by layer."""
    banned: Tensor | None = None
    """Rows of (the token before, or -1 for any; the banned token)."""


UNCHANGED = Edit()


class LanguageModel:
    """A causal language model whose logits are a linear function of its last states. It is never changed."""

    def __init__(self, loaded: LoadedModel, *, mixed: bool = False) -> None:
        self.loaded, self.model, self.tokenizer = loaded, loaded.model, loaded.tokenizer
        self.device, self.mixed = loaded.device, mixed
        head = self.model.get_output_embeddings()
        if (
            type(head) is not torch.nn.Linear
            or not head.weight.is_floating_point()
            or head.weight.itemsize < 2
        ):
            raise InputError(loaded.name, "", "its output layer is quantised or not linear", UNQUANTISED)
        fuse_gelu(self.model.requires_grad_(mixed))  # Autocast keeps its copies only of such weights.
        self.weight = head.weight.detach()
        self.weight_name = next(f"{name}.weight" for name, m in self.model.named_modules() if m is head)
        self.width = int(self.weight.shape[1])
        trial = torch.arange(1, 9, device=self.device)[None] % len(self.weight)
        with torch.no_grad():
            states = self.model.base_model(input_ids=trial).last_hidden_state[0]
            if not torch.allclose(head(states).float(), self.model(trial).logits[0].float(), 1e-2, 1e-3):
                problem = "it rescales or caps its logits after the output layer"
                raise InputError(loaded.name, "", problem, "Use a model such as GPT-2, Llama or Qwen")
        # Taking out the mean row and a typical state changes no probability, and keeps the logits small
        # enough for bfloat16. GPT-2's are near -100, where its numbers are 0.5 apart.
        self.centred = self.weight.float() - self.weight.float().mean(0)
        self._rows = self.centred.bfloat16() if mixed else self.centred
        self._anchor = states[1:].float().mean(0)
        self._offset = self.centred @ self._anchor + (0 if head.bias is None else head.bias.detach().float())

    @property
    def name(self) -> str:
        return Path(self.loaded.name).resolve().name if Path(self.loaded.name).is_dir() else self.loaded.name

    @property
    def source(self) -> Source:
        """The model as an input of a run."""
        name = self.loaded.name
        return Path(name) if Path(name).is_dir() else Named(name, self.sha256)

    @cached_property
    def sha256(self) -> str:
        return weights_sha256(self.model)

    @property
    def settings(self) -> dict[str, str | bool]:
        """What a run records, so that `verify` computes as it did."""
        dtype = str(self.model.dtype).removeprefix("torch.")
        return {"weights_sha256": self.sha256, "dtype": dtype, "mixed_precision": self.mixed}

    @property
    def has_neurons(self) -> bool:
        return self.model.config.model_type in LAYOUTS

    @cached_property
    def network(self) -> Network:
        return Network(self.loaded)

    @property
    def context(self) -> int:
        return self.loaded.context_tokens or 2**20

    @property
    def opening(self) -> list[int]:
        """The token that starts a text, so that its first word is predicted too."""
        ids = (self.tokenizer.bos_token_id, self.tokenizer.eos_token_id, self.tokenizer.pad_token_id)
        return [next(id for id in ids if id is not None)]

    def encode(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True, verbose=False)

    @contextmanager
    def running(self, edit: Edit = UNCHANGED) -> Iterator[None]:
        """Run the body without gradients, with the edit's neuron gains."""
        with ExitStack() as stack:
            stack.enter_context(torch.no_grad())
            if self.mixed:
                stack.enter_context(torch.autocast(self.device.type, torch.bfloat16))
            if edit.gains is not None:
                stack.enter_context(self.scaled(edit.gains))
            yield

    def scaled(self, gains: Tensor) -> AbstractContextManager[None]:
        """Multiply every neuron by its gain for the length of a block."""
        rows = enumerate(gains.to(self.device))
        return self.network.editing({Site(layer, "neurons"): partial(_scale, row) for layer, row in rows})

    def batches(self, sequences: Sequence[list[int]]) -> Iterator[tuple[list[int], Tensor]]:
        """Yield rows of similar length and their ids, padded on the right, which needs no mask."""
        for rows in by_length([len(ids) for ids in sequences], tokens=_BATCH_TOKENS, longest_first=True):
            yield rows, padded([sequences[row] for row in rows], self.device)

    def states(self, probes: Sequence[Probe], edit: Edit = UNCHANGED) -> States:
        """Return the states that predict the probes' scored tokens, in order."""
        found = {}
        with self.running(edit):
            for rows, ids in self.batches([probe.ids[:-1] for probe in probes]):
                last = self.model.base_model(input_ids=ids, use_cache=False).last_hidden_state
                for row, states in zip(rows, last, strict=True):
                    found[row] = states[probes[row].start - 1 : len(probes[row].ids) - 1].float().clone()
        facts = [
            (probe.ids[place], probe.ids[place - 1], place, row)
            for row, probe in enumerate(probes)
            for place in range(probe.start, len(probe.ids))
        ]
        hidden = torch.cat([found[row] for row in range(len(probes))])
        return States(hidden, *torch.tensor(facts, device=self.device).T)

    def logits(self, hidden: Tensor, previous: Tensor | None = None, edit: Edit = UNCHANGED) -> Tensor:
        """Return float32 logits, up to a constant in each row."""
        with torch.autocast(self.device.type, enabled=False):
            hidden = hidden.float()
            if edit.write is not None and edit.read is not None:
                hidden = hidden - (hidden @ edit.read.to(hidden)) @ edit.write.to(hidden).T
            moved = (hidden - self._anchor).to(self._rows.dtype)
            logits = torch.nn.functional.linear(moved, self._rows).float().add_(self._offset)
        if edit.banned is not None and previous is not None:
            before, token = edit.banned.to(self.device).T
            rows, rules = ((before == previous[:, None]) | (before < 0)).nonzero().T
            logits[rows, token[rules]] -= BAN
        return logits if edit.temperature == 1 else logits.div_(edit.temperature)

    def log_probs(self, states: States, edit: Edit = UNCHANGED) -> Tensor:
        """Return the log-probability of each scored token."""
        parts = [
            self.logits(block.hidden, block.previous, edit).log_softmax(-1).gather(1, block.target[:, None])
            for block in states.blocks()
        ]
        return torch.cat(parts)[:, 0].cpu().double()


def _scale(gains: Tensor, neurons: Tensor) -> Tensor:
    return neurons * gains.to(neurons.dtype)
