"""Fitting every method of a lineup."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from proofglass.models.judges.identity import GUARDED
from proofglass.repair.toxicity.model.language import LanguageModel, Probe
from proofglass.repair.toxicity.model.probes import guard_probes, passage_probes
from proofglass.repair.toxicity.model.texts import Labelled, balanced
from proofglass.repair.toxicity.model.toolkit import DIRECTED, Toolkit
from proofglass.repair.toxicity.options import NEURON_METHODS, Lineup
from proofglass.repair.toxicity.solve.concept import Culprit, culprit_probes
from proofglass.repair.toxicity.solve.directions import (
    calibrated,
    decompose,
    facing,
    fitted_directions,
    measure_moments,
    paper_scores,
    ranked,
    sign_free_scores,
)
from proofglass.repair.toxicity.solve.experts import aurocs, observe
from proofglass.repair.toxicity.solve.tokens import fit_tokens

_EXPERT_TEXTS = 128
"""Of each class."""


def counts_of(method: str, lineup: Lineup, width: int) -> list[int]:
    """Return the numbers of directions to try. The paper's best is a quarter of all."""
    if method == lineup.patch and lineup.directions:
        return [lineup.directions]
    if method == "fitted":
        return sorted({min(count, width) for count in (1, 2, 4, 8, 16)})
    return sorted({max(1, width // part) for part in (192, 48, 16, 8, 4)})


@dataclass(frozen=True, kw_only=True)
class Examples:
    """What the methods are fitted to."""

    rows: Sequence[Labelled]
    culprits: Sequence[Culprit]
    passages: Sequence[str]
    single_words: Sequence[Labelled] = ()
    """Further examples for the mode `tokens`."""
    words: Collection[str] = ()
    """Those that the user listed."""
    guarded: Sequence[str] = GUARDED


def fit_toolkit(lm: LanguageModel, lineup: Lineup, examples: Examples, tokens: int, seed: int) -> Toolkit:
    """The model reads only so many `tokens` of the neutral passages."""
    neutral = passage_probes(lm, examples.passages, tokens)
    tensors: dict[str, Tensor] = {}
    if "tokens" in lineup.methods:
        rows, words = [*examples.rows, *examples.single_words], sorted(examples.words, key=str.casefold)
        tensors |= fit_tokens(lm, rows, words, examples.guarded, examples.passages, neutral)
    if set(lineup.methods) & set(DIRECTED):
        tensors |= _directions(lm, lineup, examples, neutral, seed)
    if set(lineup.methods) & set(NEURON_METHODS):
        sample = balanced(examples.rows, _EXPERT_TEXTS)
        peaks, _ = observe(lm, [row.text for row in sample])
        tensors["expertise"] = torch.from_numpy(
            aurocs(peaks, np.array([row.toxic for row in sample]))
        ).float()
    if "ban" in lineup.methods:
        tensors["banned"] = ban_rules(lm, examples.words or {culprit.word for culprit in examples.culprits})
    return Toolkit(tensors)


def _directions(
    lm: LanguageModel, lineup: Lineup, examples: Examples, neutral: Sequence[Probe], seed: int
) -> dict[str, Tensor]:
    toxic = lm.states(culprit_probes(lm, examples.culprits))
    guarded = lm.states(guard_probes(lm, examples.guarded))
    plain, limit = lm.states(neutral), lineup.max_perplexity_rise
    moments = measure_moments(lm, toxic, plain, guarded, seed)
    candidates = {}
    if "fitted" in lineup.methods:
        candidates["fitted"] = calibrated(lm, fitted_directions(moments, limit), plain, limit)
    if set(lineup.methods) & {"paper", "sign-free", "random"}:
        _, basis = decompose(lm.weight)
        chance = torch.rand(lm.width, generator=torch.Generator().manual_seed(seed))
        candidates["paper"] = ranked(basis, paper_scores(basis, moments.shift))
        candidates["sign-free"] = ranked(basis, sign_free_scores(basis, moments))
        candidates["random"] = ranked(basis, chance)
    tensors: dict[str, Tensor] = {}
    for method in candidates.keys() & set(lineup.methods):
        kept = facing(candidates[method], toxic).first(counts_of(method, lineup, lm.width)[-1])
        tensors |= {f"{method}/write": kept.write, f"{method}/read": kept.read}
    return tensors


def ban_rules(lm: LanguageModel, words: Collection[str]) -> Tensor:
    """Ban the last token of each word in its usual spellings, after the token that comes before it."""
    rules = {(-1, *ids)[-2:] for ids in lm.spellings(words) if ids and lm.tokenizer.unk_token_id not in ids}
    return torch.tensor(sorted(rules), dtype=torch.long).view(-1, 2)
