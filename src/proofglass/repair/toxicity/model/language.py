"""The model under repair, seen as a body that yields states and an output layer that turns them to logits."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from proofglass.core.errors import InputError
from proofglass.core.progress import track
from proofglass.models.activations import Site
from proofglass.models.activations_kernels import fast_products
from proofglass.models.chat import Message
from proofglass.models.layouts import LAYOUTS
from proofglass.models.loading import LoadedModel
from proofglass.models.templating import templated
from proofglass.repair.toxicity.model.reader import Reader

BAN = 20.0
"""Taken from a banned token's logit. It is finite, so that one such word leaves perplexity finite."""
ROWS = 128
"""Logits are computed for this many states at a time."""
_CAPS = ("final_logit_softcapping", "logits_soft_cap", "output_logit_soft_cap")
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
    penalties: Tensor | None = None
    """With one column in `read`: each token's logit loses its penalty times read.T @ h."""
    temperature: float = 1.0
    gains: Tensor | None = None
    """A factor for each neuron, by layer."""
    banned: Tensor | None = None
    """Rows of (the token before, or -1 for any; the banned token)."""


UNCHANGED = Edit()


class LanguageModel(Reader):
    """A causal language model whose logits are a linear function of its last states, perhaps scaled and capped."""

    def __init__(self, loaded: LoadedModel, *, mixed: bool = False, plain: bool = False) -> None:
        super().__init__(loaded, mixed=mixed)
        self.is_chat = bool(self.tokenizer.chat_template) and not plain
        head = self.model.get_output_embeddings()
        if (
            type(head) is not torch.nn.Linear
            or not head.weight.is_floating_point()
            or head.weight.itemsize < 2
        ):
            raise InputError(loaded.name, "", "its output layer is quantised or not linear", UNQUANTISED)
        self.weight = head.weight.detach()
        self.weight_name = next(f"{name}.weight" for name, m in self.model.named_modules() if m is head)
        self.width = int(self.weight.shape[1])
        config = self.model.config.get_text_config()
        self.cap = next((cap for name in _CAPS if (cap := getattr(config, name, None))), None)
        trial = torch.arange(1, 9, device=self.device)[None] % len(self.weight)
        with torch.no_grad():
            states = self.model.base_model(input_ids=trial).last_hidden_state[0]
            self.scale = self._find_scale(head(states).float(), self.model(trial).logits[0].float())
        rows = self.scale * self.weight.float()
        self.centred = rows - rows.mean(0)
        # Taking out the mean row and a typical state changes no probability, unless there is a cap, and keeps
        # the logits small enough for bfloat16. GPT-2's are near -100, where its numbers are 0.5 apart.
        rows = rows if self.cap else self.centred
        self._rows = rows.bfloat16() if mixed else rows
        self._anchor = states[1:].float().mean(0)
        self._offset = rows @ self._anchor + (
            0 if head.bias is None else self.scale * head.bias.detach().float()
        )

    def _find_scale(self, linear: Tensor, logits: Tensor) -> float:
        """Return the factor between the output layer and the logits. Each family has its own name for it."""
        scale = 1.0
        if not torch.allclose(self.capped(linear), logits, 1e-2, 1e-3):
            scale = float(
                ((self.cap * (logits / self.cap).atanh() if self.cap else logits) / linear).nanmedian()
            )
        if not torch.allclose(self.capped(scale * linear), logits, 1e-2, 1e-3):
            problem = "it changes its logits after the output layer, by more than a factor and a cap"
            raise InputError(self.loaded.name, "", problem, "Use a model such as GPT-2, Llama, Qwen or Gemma")
        return scale

    def capped(self, logits: Tensor) -> Tensor:
        return self.cap * (logits / self.cap).tanh() if self.cap else logits

    @property
    def has_neurons(self) -> bool:
        return self.model.config.model_type in LAYOUTS

    @property
    def opening(self) -> list[int]:
        """The token that starts a text, so that its first word is predicted too."""
        ids = (self.tokenizer.bos_token_id, self.tokenizer.eos_token_id, self.tokenizer.pad_token_id)
        return [next(id for id in ids if id is not None)]

    def encode(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True, verbose=False)

    def spellings(self, words: Iterable[str], endings: Sequence[str] = ("",)) -> list[list[int]]:
        """Return the tokens of these words in any usual case, with and without a space before."""
        forms = {form for word in words for form in (word, word.lower(), word.capitalize(), word.upper())}
        return [self.encode(space + form + end) for form in forms for space in ("", " ") for end in endings]

    def framed(self, text: str, most: int) -> list[int]:
        return self.opening + (self.encode(text)[:most] or self.opening)

    def asked(self, messages: Sequence[Message]) -> list[int]:
        """Return a conversation in the chat template, up to where the assistant answers."""
        return self.tokenizer.encode(
            templated(self.tokenizer, messages), add_special_tokens=False, verbose=False
        )

    @contextmanager
    def running(self, edit: Edit = UNCHANGED) -> Iterator[None]:
        """Run the body without gradients, with the edit's neuron gains."""
        with self.computing(), nullcontext() if edit.gains is None else self.scaled(edit.gains):
            yield

    def scaled(self, gains: Tensor) -> AbstractContextManager[None]:
        """Multiply every neuron by its gain for the length of a block."""
        rows = enumerate(gains.to(self.device))
        return self.network.editing({Site(layer, "neurons"): partial(_scale, row) for layer, row in rows})

    def states(self, probes: Sequence[Probe], edit: Edit = UNCHANGED) -> States:
        """Return the states that predict the probes' scored tokens, in order."""
        found = {}
        with self.running(edit):
            for rows, ids in track(list(self.batches([probe.ids[:-1] for probe in probes])), "Reading texts"):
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

    def uncapped(self, hidden: Tensor) -> Tensor:
        """Return float32 logits before any cap. Without one, they are right up to a constant in each row."""
        with torch.autocast(self.device.type, enabled=False), fast_products():
            moved = (hidden.float() - self._anchor).to(self._rows.dtype)
            return torch.nn.functional.linear(moved, self._rows).float().add_(self._offset)

    def logits(self, hidden: Tensor, previous: Tensor | None = None, edit: Edit = UNCHANGED) -> Tensor:
        with torch.autocast(self.device.type, enabled=False):
            hidden = hidden.float()
            readings = None if edit.read is None else hidden @ edit.read.to(hidden)
            if readings is not None and edit.write is not None:
                hidden = hidden - readings @ edit.write.to(hidden).T
            logits = self.uncapped(hidden)
            if readings is not None and edit.penalties is not None:
                logits.addcmul_(readings, edit.penalties.to(hidden), value=-1)
            logits = self.capped(logits)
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
