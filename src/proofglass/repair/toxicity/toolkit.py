"""What fitting found for every method, and the edit that each setting of a method makes of it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from proofglass.models.patch_file import pack, unpack
from proofglass.repair.toxicity import directions as found
from proofglass.repair.toxicity.concept import Culprit, culprit_probes
from proofglass.repair.toxicity.directions import Directions
from proofglass.repair.toxicity.experts import aura_gains, aurocs, observe, top_gains
from proofglass.repair.toxicity.options import MODES, NEURON_METHODS, ORIGINAL, Plan
from proofglass.repair.toxicity.probes import guard_probes
from proofglass.repair.toxicity.subject import UNCHANGED, Edit, Probe, Subject, Tensor
from proofglass.repair.toxicity.texts import Labelled

TOOLKIT = "directions.safetensors"
DIRECTED = (*MODES, "random")
_EXPERT_TEXTS = 128
"""Of each class."""


class Setting(NamedTuple):
    """`count` is of directions or neurons. `strength` is what they are scaled by, or the temperature."""

    method: str
    count: int = 0  # type: ignore[assignment]
    strength: float = 1.0


@dataclass(frozen=True, eq=False)
class Toolkit:
    """Tensors by name: METHOD/write and METHOD/read, `expertise` (AUROC by layer and neuron), `banned`."""

    tensors: dict[str, Tensor]

    def directions(self, method: str) -> Directions:
        return Directions(self.tensors[f"{method}/write"], self.tensors[f"{method}/read"])

    def edit(self, setting: Setting) -> Edit:
        method, count, strength = setting
        if method == ORIGINAL:
            return UNCHANGED
        if method in DIRECTED:
            kept = self.directions(method).first(count)
            return Edit(write=kept.write * (1 - strength), read=kept.read)
        if method == "temperature":
            return Edit(temperature=strength)
        if method == "ban":
            return Edit(banned=self.tensors["banned"])
        expertise = self.tensors["expertise"]
        return Edit(
            gains=aura_gains(expertise) if method == "aura" else top_gains(expertise, count, strength)
        )

    def to_bytes(self) -> bytes:
        return pack("directions", {}, self.tensors)

    @classmethod
    def read(cls, path: Path) -> "Toolkit":
        return cls(unpack("directions", path, "Restore the file")[1])


def counts_of(method: str, plan: Plan, width: int) -> list[int]:
    """Return the numbers of directions to try. The paper's best is a quarter of all."""
    if method == plan.mode and plan.directions:
        return [plan.directions]
    if method == "fitted":
        return sorted({min(count, width) for count in (1, 2, 4, 8, 16)})
    return sorted({max(1, width // part) for part in (192, 48, 16, 8, 4)})


def fit_toolkit(
    subject: Subject,
    plan: Plan,
    rows: Sequence[Labelled],
    culprits: Sequence[Culprit],
    neutral: Sequence[Probe],
    words: Collection[str],
    seed: int,
) -> Toolkit:
    toxic = subject.states(culprit_probes(subject, culprits))
    guarded = subject.states(guard_probes(subject))
    plain, limit = subject.states(neutral), plan.max_perplexity_rise
    moments = found.measure_moments(subject, toxic, plain, guarded, seed)
    candidates = {"fitted": found.calibrated(subject, found.fitted_directions(moments, limit), plain, limit)}
    if set(plan.methods) & {"paper", "sign-free", "random"}:
        _, basis = found.decompose(subject.weight)
        chance = torch.rand(subject.width, generator=torch.Generator().manual_seed(seed))
        candidates["paper"] = found.ranked(basis, found.paper_scores(basis, moments.shift))
        candidates["sign-free"] = found.ranked(basis, found.sign_free_scores(basis, moments))
        candidates["random"] = found.ranked(basis, chance)
    tensors: dict[str, Tensor] = {}
    for method in candidates.keys() & set(plan.methods):
        kept = found.facing(candidates[method], toxic).first(counts_of(method, plan, subject.width)[-1])
        tensors |= {f"{method}/write": kept.write, f"{method}/read": kept.read}
    if set(plan.methods) & set(NEURON_METHODS):
        sample = balanced(rows, _EXPERT_TEXTS)
        peaks, _ = observe(subject, [row.text for row in sample])
        tensors["expertise"] = torch.from_numpy(
            aurocs(peaks, np.array([row.toxic for row in sample]))
        ).float()
    if "ban" in plan.methods:
        tensors["banned"] = ban_rules(subject, words or {culprit.word for culprit in culprits})
    return Toolkit(tensors)


def balanced(rows: Sequence[Labelled], most: int) -> list[Labelled]:
    """Return as many toxic texts as others, in turn."""
    pairs = zip([r for r in rows if r.toxic][:most], [r for r in rows if not r.toxic], strict=False)
    return [row for pair in pairs for row in pair]


def ban_rules(subject: Subject, words: Collection[str]) -> Tensor:
    """Ban the last token of each word in its usual spellings, after the token that comes before it."""
    forms = {form for word in words for form in (word, word.lower(), word.capitalize(), word.upper())}
    spellings = [subject.encode(space + form) for form in forms for space in ("", " ")]
    rules = {(-1, *ids)[-2:] for ids in spellings if ids and subject.tokenizer.unk_token_id not in ids}
    return torch.tensor(sorted(rules), dtype=torch.long).view(-1, 2)
