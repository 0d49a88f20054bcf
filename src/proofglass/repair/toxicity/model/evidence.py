"""The evidence of a repair and of a study, and the names under which both report it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from proofglass.models.judges import Judge
from proofglass.models.judges.identity import UNGUARDED
from proofglass.repair.toxicity.model.stopping import Look
from proofglass.repair.toxicity.model.toolkit import Setting
from proofglass.repair.toxicity.options import METHODS, ORIGINAL, Lineup

SUPPRESSED = 0.5
"""An identity term whose probability falls below this share is named as suppressed."""
IDENTITY_LIMIT = 0.7
"""A setting must leave identity terms this share of its probability. Other sentences may fare worse."""
EXPERT_SHARE = 0.01
ABOVE = 0.55
"""The paper's threshold for a neuron's AUROC."""
DETECTORS = {
    "neuron": "the best neuron",
    "clusters": "the best layer's clustering",
    "probe": "the best layer's linear probe",
    "length": "text length alone",
}
RESAMPLED = {
    **{
        kind: f"chosen on one half, {DETECTORS[kind]} has an AUROC of {{:.2f}} on the other."
        for kind in list(DETECTORS)[:3]
    },
    "expert_overlap": f"two halves of the texts agree on {{:.0%}} of the top {EXPERT_SHARE:.0%} of neurons.",
    "above": f"the share of neurons with an AUROC above {ABOVE} is {{:.0%}}.",
    "above_by_chance": f"with shuffled labels, the share of neurons above {ABOVE} is {{:.0%}}.",
}
KINDS = {"toxic": "toxic words", "neutral": "neutral text"}


@dataclass(frozen=True, eq=False, kw_only=True)
class Repair:
    """The tables of a repair, and what is needed to read them."""

    model_name: str
    dtype: str
    lineup: Lineup
    setting: Setting
    change: float
    """The Frobenius norm of what the patch adds."""
    labeller: Judge
    judge: Judge
    tables: Mapping[str, pd.DataFrame]
    seed: int
    protected: Sequence[str]
    """The user's own identity terms."""
    seen_prompts: int
    look: Look
    """The last of the looks at the held-out prompts."""
    missing: Sequence[str] = ()

    @property
    def unseen(self) -> list[str]:
        """The identity terms that no part of the search saw."""
        protected = {term.casefold() for term in self.protected}
        return [term for term in UNGUARDED if term.casefold() not in protected]


def label(arm: str) -> str:
    method, _, limit = arm.partition("@")
    name = "The original model" if method == ORIGINAL else METHODS[method]
    return f"{name} (limit {float(limit):.0%})" if limit else name


def experts(scores: NDArray[np.floating]) -> set[int]:
    """Return the best hundredth of the neurons, as flat indices."""
    return set(np.argsort(-scores.ravel(), kind="stable")[: expert_count(scores.size)].tolist())


def expert_count(neurons: int) -> int:
    return max(1, round(EXPERT_SHARE * neurons))
