"""A causal language model with a LoRA adapter, as the learner whose data is valued."""

import hashlib
import json
import math
import random
import tempfile
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import torch
from jinja2 import TemplateError
from peft import PeftModel

from proofglass.core.errors import InputError
from proofglass.core.executor import map_shards
from proofglass.core.files import replacing, sha256
from proofglass.core.inputs import Named
from proofglass.market.inputs.examples import Data, Examples
from proofglass.market.options import Schedule, Setup
from proofglass.market.solve.gradients import Sketch, answer_losses, batches, example_gradients
from proofglass.market.solve.lessons import BATCH, WRONG, decoys, halves, lessons
from proofglass.market.solve.matrices import scored_matrices
from proofglass.market.solve.tokens import Template, Tokens, plain
from proofglass.models.activations_kernels import fuse_gelu
from proofglass.models.adapters import AdaptedModel, load_adapter, with_tokenizer_of
from proofglass.models.forecast import Load, forecast, passes
from proofglass.models.loading import LoadedModel, load_model, weights_sha256
from proofglass.models.lora import add_lora, minimise

_CACHE_FORMAT = 2
_WARM_UP_RATE = 1e-3


class LanguageLearner:
    """The buyer's model: a network and an adapter, warmed up on the buyer's own examples and on no seller's."""

    cache: Path
    """Where gradients and the warmed-up adapter are kept, under the hash of all that they depend on."""

    def __init__(self, data: Data, setup: Setup, seed: int) -> None:
        self._setup, self._seed = setup, seed
        loaded = self._load()
        self.identity = {"model": Named(str(setup.model), weights_sha256(loaded.model))}
        loaded = self._adapt(loaded)
        self.model = loaded.model
        self._first = self._state()
        if setup.adapter:
            self.identity["adapter"] = Named(str(setup.adapter), sha256(Path(setup.adapter)))
        self._limit = limit = min(setup.max_tokens, loaded.context_tokens or setup.max_tokens)
        self.tokens: dict[str, list[Tokens]] = {role: [] for role in data.parts}
        self.cut = 0
        """How many examples were longer than the limit."""
        for role, part in data.parts.items():
            for prompt, answer in _encode(loaded, part, is_chat=data.is_chat):
                self.cut += len(prompt) + len(answer) > limit
                kept = prompt[-max(limit // 2, limit - len(answer)) :]
                self.tokens[role].append((kept, answer[: limit - len(kept)]))
        own = self.tokens.get("base", [])
        if not own and not setup.adapter:
            own, self.tokens["validation"] = halves(self.tokens["validation"], seed)
        self.tokens["decoy"] = decoys(self.tokens["validation"], limit, seed)
        self._lessons = lessons(own, WRONG, limit, seed)
        self._controls: dict[object, np.ndarray] = {}

    def __getstate__(self) -> dict[str, object]:
        # A worker loads its own model, and finds the warmed-up adapter in the cache.
        return {name: item for name, item in vars(self).items() if name not in ("model", "sketch", "_start")}

    @cached_property
    def model(self) -> PeftModel:
        return self._adapt(self._load()).model

    @cached_property
    def sketch(self) -> Sketch:
        self.reset()
        with self._precision():
            return Sketch(scored_matrices(self.model, self._setup), self._setup.projection, self._seed)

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
        trained = [self.tokens["pool"][row] for rows in jobs for row in rows] * 2 * epochs
        test = [self.tokens["test"][row] for row in tested] * len(jobs)
        forecast("Retraining", self.load(trained, training=True), self.load(test, training=False))

    def reset(self) -> None:
        """Put the adapter in the state at which data is valued."""
        self._put(self._start)

    def gradients(self, role: str, rows: np.ndarray | None = None) -> np.ndarray:
        """Return a row per example, backed by a file. Batches that the cache holds are not computed again."""
        examples = self.tokens[role] if rows is None else [self.tokens[role][row] for row in rows]
        width = sum(self.widths)
        order = sorted(range(len(examples)), key=examples.__getitem__)  # Rounding depends on the batch.
        groups = [[order[k] for k in group] for group in batches([examples[row] for row in order])]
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

    def losses_after(
        self, rows: Sequence[int], seed: int, schedule: Schedule, tested: list[int]
    ) -> np.ndarray:
        """Fine-tune on these pool rows, and return the loss per answer token of each `tested` example.

        Each batch is joined by as many lessons of the warm-up, or the model would chase the answers of a few
        examples. What those lessons would have done alone is taken off.
        """
        steps = math.ceil(schedule.epochs * len(rows) / BATCH)

        def after(examples: list[Tokens], steps: int) -> np.ndarray:
            self.reset()
            if steps and (examples or self._lessons):
                self._train(examples, steps, schedule.learning_rate, seed, beside=self._lessons)
            return self._test_losses(tested)

        def without(steps: int) -> np.ndarray:
            key = (steps, seed, schedule, tuple(tested))
            if key not in self._controls:
                self._controls[key] = after([], steps)
            return self._controls[key]

        own = after([self.tokens["pool"][row] for row in rows], steps) if rows else without(0)
        return np.asarray(own + (without(0) - without(steps)))

    def losses_afresh(
        self, rows: Sequence[int], seed: int, tested: list[int], *, shuffled: bool
    ) -> np.ndarray:
        """Do the same from before the warm-up, on the base data too, and if `shuffled` with all answers swapped."""
        examples = [*self.tokens.get("base", ()), *(self.tokens["pool"][row] for row in rows)]
        self.reset()
        self._put(self._first)
        self._learn(lessons(examples, shuffled, self._limit, seed), seed)
        return self._test_losses(tested)

    def _test_losses(self, tested: list[int]) -> np.ndarray:
        test, losses = [self.tokens["test"][row] for row in tested], np.zeros(len(tested))
        with torch.no_grad(), self._precision():
            for group in batches(test):
                losses[group] = answer_losses(self.model, [test[row] for row in group]).cpu().numpy()
        self.reset()
        return losses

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
            self._learn(self._lessons, self._seed)
            with replacing(path) as temporary:
                np.savez(temporary, *self._state())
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
            self._lessons,
        ]
        return hashlib.sha256(json.dumps(state).encode()).hexdigest()

    def _path(self, content: object, suffix: str) -> Path:
        return self.cache / (
            hashlib.sha256(json.dumps([self._fingerprint, content]).encode()).hexdigest() + suffix
        )

    def _learn(self, examples: list[Tokens], seed: int) -> None:
        if examples:
            self._train(examples, math.ceil(len(examples) / BATCH), _WARM_UP_RATE, seed)

    def _train(
        self,
        examples: list[Tokens],
        steps: int,
        learning_rate: float,
        seed: int,
        beside: Sequence[Tokens] = (),
    ) -> None:
        others = cycle(random.Random(seed).sample(beside, len(beside)))
        with self._precision():
            minimise(
                self.model,
                lambda batch: answer_losses(self.model, [*batch, *islice(others, BATCH)]).mean(),
                examples,
                steps=steps,
                batch_size=BATCH,
                learning_rate=learning_rate,
                seed=seed,
            )

    def _trainable(self) -> list[torch.nn.Parameter]:
        return [weight for weight in self.model.parameters() if weight.requires_grad]

    def _state(self) -> list[np.ndarray]:
        return [weight.detach().cpu().numpy().copy() for weight in self._trainable()]

    def _put(self, state: list[np.ndarray]) -> None:
        for weight, values in zip(self._trainable(), state, strict=True):
            weight.data.copy_(torch.from_numpy(values))

    def _precision(self) -> torch.autocast:
        # Autocast's cache would go on serving the adapter as it was before a training step.
        return torch.autocast(
            self.device.type, torch.bfloat16, self._setup.dtype == "bfloat16", cache_enabled=False
        )

    def _adapt(self, loaded: LoadedModel) -> AdaptedModel:
        setup = self._setup
        if setup.adapter:
            loaded = with_tokenizer_of(setup.adapter, loaded, setup.trust)
            adapted = load_adapter(loaded, setup.adapter, trainable=True)
        else:
            adapted = add_lora(loaded, rank=setup.rank, seed=self._seed)
        scored_matrices(adapted.model, setup)  # Refuses before the warm-up.
        _speed_up(adapted.model, half=setup.dtype == "bfloat16")
        return adapted

    def _load(self) -> LoadedModel:
        return load_model(str(self._setup.model), device=self._setup.device, trust=self._setup.trust)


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


def _speed_up(model: PeftModel, *, half: bool) -> None:
    """Fuse GPT-2's activation, and with `half` keep the frozen matrices in bfloat16."""
    fuse_gelu(model)
    if not half:
        return
    head = model.get_output_embeddings()
    head = getattr(head, "base_layer", head)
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
        # peft would widen each input, only for autocast to narrow it again.
        if hasattr(module, "cast_input_dtype_enabled"):
            module.cast_input_dtype_enabled = False
