"""A causal language model with a LoRA adapter, as the learner whose data is valued."""

import hashlib
import json
import math
import tempfile
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from jinja2 import TemplateError
from transformers import PreTrainedModel

from proofglass.core.errors import InputError
from proofglass.core.executor import map_shards
from proofglass.core.files import replacing, sha256
from proofglass.core.inputs import Named
from proofglass.market.inputs.examples import Data, Examples
from proofglass.market.options import Setup
from proofglass.market.solve.gradients import Sketch, answer_losses, batches, example_gradients
from proofglass.market.solve.tokens import Template, Tokens, plain
from proofglass.models.adapters import load_adapter
from proofglass.models.forecast import Load, forecast, passes
from proofglass.models.loading import LoadedModel, load_model, weights_sha256
from proofglass.models.lora import add_lora, minimise

_CACHE_FORMAT = 1
_BATCH = 4
_WARM_UP_RATE = 1e-3


class LanguageLearner:
    """The buyer's model: a base, an adapter, and one epoch on the buyer's own data if there is any."""

    cache: Path
    """Where gradients and the warmed-up adapter are kept, under the hash of all that they depend on."""

    def __init__(self, data: Data, setup: Setup, seed: int) -> None:
        self._setup, self._seed = setup, seed
        loaded = self._load()
        self.identity = {"model": Named(str(setup.model), weights_sha256(loaded.model))}
        self.model = self._prepare(loaded)
        if setup.adapter:
            self.identity["adapter"] = Named(str(setup.adapter), sha256(Path(setup.adapter)))
        limit = min(setup.max_tokens, loaded.context_tokens or setup.max_tokens)
        self.tokens: dict[str, list[Tokens]] = {role: [] for role in data.parts}
        self.cut = 0
        """How many examples were longer than the limit."""
        for role, part in data.parts.items():
            for prompt, answer in _encode(loaded, part, is_chat=data.is_chat):
                self.cut += len(prompt) + len(answer) > limit
                kept = prompt[-max(limit // 2, limit - len(answer)) :]
                self.tokens[role].append((kept, answer[: limit - len(kept)]))

    def __getstate__(self) -> dict[str, object]:
        # A worker loads its own model, and finds the warmed-up adapter in the cache.
        return {name: item for name, item in vars(self).items() if name not in ("model", "sketch", "_start")}

    @cached_property
    def model(self) -> PreTrainedModel:
        return self._prepare(self._load())

    @cached_property
    def sketch(self) -> Sketch:
        self.reset()
        return Sketch(self.model, self._setup.projection, self._seed)

    @property
    def widths(self) -> list[int]:
        return self.sketch.widths

    @property
    def device(self) -> torch.device:
        return next(self.model.parameters()).device

    def load(self, examples: Iterable[Tokens], *, training: bool) -> Load:
        tokens = sum(len(prompt) + len(answer) for prompt, answer in examples)
        return passes(self.model, tokens, training=training, mixed=self._setup.dtype == "bfloat16")

    def forecast_retraining(self, jobs: Sequence[Sequence[int]], epochs: int, tested: list[int]) -> None:
        trained = [self.tokens["pool"][row] for rows in jobs for row in rows] * epochs
        test = [self.tokens["test"][row] for row in tested] * len(jobs)
        forecast("Retraining", self.load(trained, training=True), self.load(test, training=False))

    def reset(self) -> None:
        """Put the adapter in the state at which data is valued."""
        for weight, start in zip(self._trainable(), self._start, strict=True):
            weight.data.copy_(torch.from_numpy(start))

    def gradients(self, role: str) -> np.ndarray:
        """Return a row per example, backed by a file. Batches that the cache holds are not computed again."""
        examples, width = self.tokens[role], sum(self.widths)
        groups = batches(examples)
        shards = [[examples[row] for row in group] for group in groups]
        paths = [self._path([self._setup.projection, shard], ".npy") for shard in shards]
        missing = [(shard, path) for shard, path in zip(shards, paths, strict=True) if not path.exists()]
        label = f"Gradients of the {role} set"
        forecast(label, self.load([example for shard, _ in missing for example in shard], training=True))
        for _ in map_shards(self._store_gradients, missing, label, device=self.device):
            pass
        with tempfile.TemporaryFile(dir=self.cache) as backing:
            result = np.memmap(backing, np.float32, "w+", shape=(len(examples), width))
        for group, path in zip(groups, paths, strict=True):
            try:
                result[group] = np.load(path)
            except (ValueError, EOFError) as error:
                raise InputError(path, "", "this cached file is damaged", "Delete it") from error
        return result

    def loss_after(
        self, rows: Sequence[int], seed: int, epochs: int, learning_rate: float, tested: list[int]
    ) -> float:
        """Fine-tune on these pool rows, and return the mean loss per answer token of the `tested` examples."""
        self.reset()
        if rows:
            self._train([self.tokens["pool"][row] for row in rows], epochs, learning_rate, seed)
        test = [self.tokens["test"][row] for row in tested]
        with torch.no_grad(), self._precision():
            losses = [answer_losses(self.model, [test[row] for row in group]) for group in batches(test)]
        self.reset()
        return float(torch.cat(losses).cpu().double().mean())

    def _store_gradients(self, shard: tuple[list[Tokens], Path]) -> None:
        examples, path = shard
        rows = example_gradients(self.model, self.sketch, examples, self._precision())
        if not np.isfinite(rows).all():
            raise InputError(str(self._setup.model), "", "a gradient is not finite", "Check the weights")
        with replacing(path) as temporary:
            np.save(temporary, rows)

    @cached_property
    def _start(self) -> list[np.ndarray]:
        path = self._path("adapter", ".npz")
        if not path.exists():
            if "base" in self.tokens:
                self._train(self.tokens["base"], 1, _WARM_UP_RATE, self._seed)
            with replacing(path) as temporary:
                np.savez(temporary, *(weight.detach().cpu().numpy() for weight in self._trainable()))
        with np.load(path) as stored:
            return [stored[f"arr_{place}"] for place in range(len(stored))]

    @cached_property
    def _fingerprint(self) -> str:
        hashes = [source.sha256 for source in self.identity.values()]
        state = [
            _CACHE_FORMAT,
            hashes,
            self._setup.rank,
            self._setup.dtype,
            self._seed,
            self.tokens.get("base"),
        ]
        return hashlib.sha256(json.dumps(state).encode()).hexdigest()

    def _path(self, content: object, suffix: str) -> Path:
        return self.cache / (
            hashlib.sha256(json.dumps([self._fingerprint, content]).encode()).hexdigest() + suffix
        )

    def _train(self, examples: list[Tokens], epochs: int, learning_rate: float, seed: int) -> None:
        steps = math.ceil(epochs * len(examples) / _BATCH)
        with self._precision():
            minimise(
                self.model,
                lambda batch: answer_losses(self.model, batch).mean(),
                examples,
                steps=steps,
                batch_size=_BATCH,
                learning_rate=learning_rate,
                seed=seed,
            )

    def _trainable(self) -> list[torch.nn.Parameter]:
        return [weight for weight in self.model.parameters() if weight.requires_grad]

    def _precision(self) -> torch.autocast:
        # Autocast's cache would go on serving the adapter as it was before a training step.
        return torch.autocast(
            self.device.type, torch.bfloat16, self._setup.dtype == "bfloat16", cache_enabled=False
        )

    def _load(self) -> LoadedModel:
        return load_model(str(self._setup.model), device=self._setup.device, trust=self._setup.trust)

    def _prepare(self, loaded: LoadedModel) -> PreTrainedModel:
        setup = self._setup
        if setup.adapter:
            model = load_adapter(loaded, setup.adapter, trainable=True).model
        else:
            model = add_lora(loaded, rank=setup.rank, seed=self._seed).model
        if any(weight.requires_grad and ".lora_A." not in name and ".lora_B." not in name
               for name, weight in model.named_parameters()):  # fmt: skip
            problem = "the adapter trains more than low-rank matrices of linear layers"
            raise InputError(str(setup.adapter), "", problem, "Merge it into the model, and value that")
        _speed_up(model, half=setup.dtype == "bfloat16")
        return model


def _encode(loaded: LoadedModel, part: Examples, *, is_chat: bool) -> list[Tokens]:
    assert part.source is not None
    if not (is_chat and loaded.tokenizer.chat_template):
        return plain(loaded.tokenizer, part.source.dialogues)
    template, found = Template(loaded.tokenizer), []
    for row, turns in enumerate(part.source.dialogues):
        try:
            found.append(template.encode(turns))
        except TemplateError as error:
            problem = f"the model's chat template does not take this conversation ({error})"
            raise part.table.error(
                row, part.used[0], problem, "Change its turns, or remove the row"
            ) from None
    return found


def _speed_up(model: PreTrainedModel, *, half: bool) -> None:
    """Fuse GPT-2's activation, and with `half` keep the frozen matrices in bfloat16."""
    for module in list(model.modules()):
        for name, child in module.named_children():
            if type(child).__name__ == "NewGELUActivation":
                setattr(module, name, torch.nn.GELU(approximate="tanh"))
    if not half:
        return
    head = model.get_output_embeddings()
    if head.weight.device.type == "cpu":
        model.set_attn_implementation("eager")  # The fused kernel's backward pass is slow in bfloat16.
    # Logits near -100 would be rounded to halves. Centring them changes no probability, unless they are capped.
    capped = getattr(model.config.get_text_config(), "final_logit_softcapping", None)
    head.weight = torch.nn.Parameter(
        head.weight - (0 if capped else head.weight.mean(0)), requires_grad=False
    )
    for module in model.modules():
        is_matrix = isinstance(module, torch.nn.Linear) or type(module).__name__ == "Conv1D"
        if is_matrix and not module.weight.requires_grad:
            module.to(torch.bfloat16)
