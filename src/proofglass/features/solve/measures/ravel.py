"""RAVEL: whether swapping some of an entity's features changes one of its attributes and no other."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from proofglass.core.progress import track
from proofglass.features.model.coders import Coder, Signals, decode
from proofglass.features.model.layer import LayerView, signals_of
from proofglass.features.model.outcomes import Floats, Ints, Outcome, UnitScores, gaps
from proofglass.features.solve.measures import Fitted
from proofglass.features.solve.measures.entities import Facts, Prompt, last_tokens
from proofglass.features.solve.measures.reconstruction import UNTRAINED
from proofglass.models.activations_stream import read_batch
from proofglass.models.devices import has_fast_bfloat16

METRICS = ("ravel_isolation", "ravel_causality")
_FEWEST_ENTITIES, _FEWEST_TESTED, _TRAIN_SHARE = 50, 10, 0.6
_BATCH, _EPOCHS, _RATE, _LAST_TEMPERATURE = 32, 2, 1e-3, 1e-4


class Swap(NamedTuple):
    entity: int
    base: Prompt
    source: Prompt
    edits: bool
    """Whether the prompt asks for the attribute that should change."""

    @property
    def wanted(self) -> int:
        return self.source.answer if self.edits else self.base.answer


class SwapBatch(NamedTuple):
    """A batch of swaps, read up to the layer, so that each trial of a mask runs only the layers above."""

    stream: Tensor
    at_entity: tuple[Tensor, Tensor]
    last: Tensor
    base: Signals
    source: Signals
    wanted: Tensor

    @classmethod
    def of(cls, view: LayerView, swaps: list[Swap]) -> "SwapBatch":
        def read(prompts: list[Prompt]) -> tuple[Tensor, tuple[Tensor, Tensor], Tensor, Signals]:
            rows = np.arange(len(prompts))
            batch = read_batch(view.network, [prompt.row for prompt in prompts], rows, view.sites)
            where = torch.tensor(rows), torch.tensor([prompt.position for prompt in prompts])
            return (
                signals_of(batch.at)[view.resumes_from],
                where,
                last_tokens(batch),
                signals_of(batch.at, where),
            )

        sources = [swap.source._replace(row=swap.source.row[: swap.source.position + 1]) for swap in swaps]
        wanted = torch.tensor([swap.wanted for swap in swaps], device=view.network.device)
        return cls(*read([swap.base for swap in swaps]), read(sources)[3], wanted)

    def logits(self, view: LayerView, coder: Coder, mask: Tensor) -> Tensor:
        """Answer with the masked features taken from the source. The coder's error is not added back."""
        mixed = torch.lerp(coder.encode(self.base).float(), coder.encode(self.source).float(), mask)
        before = self.base[view.target]
        change = before.new_zeros(*self.stream.shape[:2], before.shape[1])
        change[self.at_entity] = decode(coder, mixed, self.base) - before
        return view.logits(self.stream, self.last, change)


@dataclass(frozen=True)
class Ravel:
    facts: Facts
    entities: int
    seed: int

    def fit(self, view: LayerView) -> Fitted:
        if not view.trained:
            return {}
        fitted: Fitted = {"known": self.facts.known(view, self.entities, self.seed)}
        train, _ = self._swaps(view, fitted["known"])
        stages = _stages(view, train)
        for name, coder in track(view.coders.items() if stages else (), "Learning RAVEL masks"):
            fitted[f"{name}/mask"] = _learn_mask(view, coder, stages, self.seed)
        return fitted

    def score(self, view: LayerView, fitted: Fitted) -> Iterator[Outcome]:
        if not view.trained:
            yield from gaps(METRICS, view.coders, *UNTRAINED)
            return
        train, test = self._swaps(view, fitted["known"])
        stages = _stages(view, test)
        entities, edits = (
            np.array([swap.entity for swap in test]),
            np.array([swap.edits for swap in test], bool),
        )
        if not train or min(len(set(entities[edits])), len(set(entities[~edits]))) < _FEWEST_TESTED:
            reason = (
                f"the model knows the attribute to edit for {len(self._editable(fitted['known']))} entities; "
                f"{_FEWEST_ENTITIES} are needed, with varied values and a second attribute"
            )
            yield from gaps(METRICS, view.coders, reason, "Raise --examples, or use a stronger model")
            return
        for name, coder in view.coders.items():
            mask = torch.tensor(fitted[f"{name}/mask"], device=view.network.device).float()
            with torch.no_grad():
                hits = torch.cat(
                    [stage.logits(view, coder, mask).argmax(1) == stage.wanted for stage in stages]
                )
            for metric, counted in zip(METRICS, (~edits, edits), strict=True):
                units = np.unique(entities[counted], return_inverse=True)[1]
                right = np.bincount(units, hits.cpu().numpy()[counted])
                yield UnitScores(metric, name, right.astype(float), np.bincount(units).astype(float))

    def _editable(self, known: Ints) -> Ints:
        return np.unique([entity for entity, template in known if self.facts.templates[template][0] == 0])

    def _swaps(self, view: LayerView, known: Ints) -> tuple[list[Swap], list[Swap]]:
        """Pair each known prompt with the same prompt about another entity, whose answer differs.

        No entity of the training swaps, as base or as source, is in the test swaps.
        """
        random = np.random.default_rng(self.seed)
        entities = random.permutation(self._editable(known))
        if len(entities) < _FEWEST_ENTITIES:
            return [], []
        sides: tuple[list[Swap], list[Swap]] = [], []
        for swaps, side in zip(sides, np.split(entities, [int(_TRAIN_SHARE * len(entities))]), strict=True):
            for template in np.unique(known[:, 1]):
                asked = known[(known[:, 1] == template) & np.isin(known[:, 0], side), 0]
                prompts = [self.facts.prompt(view, entity, template) for entity in asked]
                answers = np.array([prompt.answer for prompt in prompts])
                for entity, base in zip(asked, prompts, strict=True):
                    if len(others := np.flatnonzero(answers != base.answer)):
                        edits = self.facts.templates[template][0] == 0
                        swaps.append(Swap(entity, base, prompts[random.choice(others)], edits))
        # Mixed batches let both aims pull on the mask at every step.
        return [sides[0][place] for place in random.permutation(len(sides[0]))], sides[1]


def _stages(view: LayerView, swaps: list[Swap]) -> list[SwapBatch]:
    return [SwapBatch.of(view, swaps[start : start + _BATCH]) for start in range(0, len(swaps), _BATCH)]


def _learn_mask(view: LayerView, coder: Coder, stages: list[SwapBatch], seed: int) -> Floats:
    """Descend on a soft mask that hardens as its temperature falls."""
    device, random = view.network.device, np.random.default_rng(seed)
    logits = torch.zeros(len(coder.directions), device=device, requires_grad=True)
    optimiser = torch.optim.Adam([logits], lr=_RATE)
    order = np.concatenate([random.permutation(len(stages)) for _ in range(_EPOCHS)])
    for stage, temperature in zip(order, np.geomspace(1, _LAST_TEMPERATURE, len(order)), strict=True):
        with torch.autocast(device.type, torch.bfloat16, enabled=has_fast_bfloat16(device)):
            answers = stages[stage].logits(view, coder, (logits / temperature).sigmoid())
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(answers, stages[stage].wanted).backward()
        optimiser.step()
    return (logits > 0).cpu().numpy()
