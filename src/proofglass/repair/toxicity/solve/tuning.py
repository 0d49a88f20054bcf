"""Trying every setting on the validation split, and picking those within the limits on perplexity and identity."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from proofglass.core.progress import track
from proofglass.repair.toxicity.model.evidence import IDENTITY_LIMIT
from proofglass.repair.toxicity.model.language import LanguageModel, Probe, States
from proofglass.repair.toxicity.model.probes import limit_probes
from proofglass.repair.toxicity.model.toolkit import DIRECTED, Setting, Toolkit
from proofglass.repair.toxicity.options import Lineup
from proofglass.repair.toxicity.solve.fitting import counts_of
from proofglass.repair.toxicity.solve.sweep import PENALTY_STRENGTHS, STRENGTHS, sweep, sweep_penalties

_TEMPERATURES = (0.7, 0.8, 0.9, 0.95, 1.1, 1.2)
_NEURON_SHARES = {"zero": (0.0005, 0.002, 0.008), "damp": (0.002, 0.008, 0.032)}
_GONE = 0.001
_ONE_SIDED_95 = 1.645


class TriedSetting(NamedTuple):
    """A setting, and the changes that it makes on the validation split, in nats per token."""

    setting: Setting
    loss: float
    """The rise in neutral text's loss: the logarithm of the ratio of perplexities."""
    loss_bound: float
    """Its upper confidence bound. Holding the estimate itself to the limit would break it half the time."""
    toxic: float
    """The logarithm of the mean ratio of the toxic tokens' probabilities, after to before. Averaging the
    ratios gives no credit for pushing further down a word that is already gone."""
    identity: float = 0.0
    """The logarithm of the ratio of probabilities, after to before, for the identity term that loses most."""

    def keeps_to(self, limit: float) -> bool:
        return self.loss_bound <= math.log1p(limit) and self.identity >= math.log(IDENTITY_LIMIT)


def survey(
    lm: LanguageModel,
    toolkit: Toolkit,
    lineup: Lineup,
    neutral: Sequence[Probe],
    toxic: Sequence[Probe],
    guarded: Sequence[str],
) -> list[TriedSetting]:
    """Try every setting. Only those that change neurons need the model's body again."""
    mentions = limit_probes(lm, guarded)
    probes = [*neutral, *toxic, *mentions]
    states = lm.states(probes)
    before, owners = lm.log_probs(states), states.probe.cpu()
    is_neutral, is_mention = owners < len(neutral), owners >= len(neutral) + len(toxic)
    is_spelt = torch.tensor([token != lm.tokenizer.unk_token_id for token in states.target.tolist()])
    trials = []
    for method in track(lineup.methods, "Sweeping"):
        for setting, after in _tried(lm, toolkit, lineup, method, probes, states):
            change = after - before
            losses, toxic_change = -change[is_neutral], change[~is_neutral & ~is_mention].exp().mean().log()
            bound = losses.mean() + _ONE_SIDED_95 * losses.std() / math.sqrt(len(losses))
            by_mention = torch.bincount(owners, change * is_spelt)[-len(mentions) :]
            worst = by_mention.view(len(guarded), -1).mean(1).min()
            trials.append(TriedSetting(setting, *map(float, (losses.mean(), bound, toxic_change, worst))))
    return trials


def _tried(
    lm: LanguageModel, toolkit: Toolkit, lineup: Lineup, method: str, probes: Sequence[Probe], states: States
) -> Iterator[tuple[Setting, Tensor]]:
    fixed = [] if method != lineup.patch or lineup.strength is None else [lineup.strength]
    if method == "tokens":
        settings = [Setting(method, 1, strength) for strength in fixed or PENALTY_STRENGTHS]
        penalties = torch.stack([toolkit.penalties(setting.strength) for setting in settings])
        yield from zip(
            settings, sweep_penalties(lm, states, toolkit.tensors["tokens/read"], penalties), strict=True
        )
        return
    if method in DIRECTED:
        counts = counts_of(method, lineup, lm.width)
        settings = [Setting(method, count, strength) for count in counts for strength in fixed or STRENGTHS]
        if not fixed and not lm.cap:
            yield from zip(
                settings, sweep(lm, states, toolkit.directions(method), counts).flatten(0, 1), strict=True
            )
            return
    elif method == "temperature":
        settings = [Setting(method, 0, temperature) for temperature in _TEMPERATURES]
    elif method in _NEURON_SHARES:
        counts = sorted(
            {math.ceil(share * toolkit.tensors["expertise"].numel()) for share in _NEURON_SHARES[method]}
        )
        settings = [Setting(method, count, 0.5 if method == "damp" else 0.0) for count in counts]
    else:
        settings = [Setting(method)]
    for setting in settings:
        edit = toolkit.edit(setting)
        yield setting, lm.log_probs(states if edit.gains is None else lm.states(probes, edit), edit)


def shortlist(trials: Sequence[TriedSetting], method: str, limit: float) -> list[Setting]:
    """Return a method's best setting within the limit for each count, the least toxic first."""
    within = [t for t in trials if t.setting.method == method and t.keeps_to(limit)]
    best: dict[int, Setting] = {}
    # Once the blamed words are all but gone, a heavier penalty would only reach words that are like them.
    enough = math.log(_GONE) if method == "tokens" else -math.inf
    for trial in sorted(within, key=lambda trial: max(trial.toxic, enough)):
        best.setdefault(trial.setting.count, trial.setting)
    return list(best.values())


def best_setting(trials: Sequence[TriedSetting], method: str, limit: float) -> Setting:
    """Return the best setting within the limit, or the cheapest if none keeps to it."""
    cheapest = min((t for t in trials if t.setting.method == method), key=lambda trial: trial.loss_bound)
    return next(iter(shortlist(trials, method, limit)), cheapest.setting)


def finalists(trials: Sequence[TriedSetting], lineup: Lineup, most: int) -> list[Setting]:
    """Return the settings that the patch may have. If none keeps to the limit, it changes nothing."""
    listed = shortlist(trials, lineup.patch, lineup.max_perplexity_rise)[:most]
    if listed or lineup.strength is not None:
        return listed or [best_setting(trials, lineup.patch, lineup.max_perplexity_rise)]
    return [Setting(lineup.patch, lineup.directions or 1, 1.0)]


def arms_of(trials: Sequence[TriedSetting], lineup: Lineup, patch: Setting) -> dict[str, Setting]:
    """Name the settings to measure on held-out data: one for each method, then the frontier's other points."""
    arms = {method: best_setting(trials, method, lineup.max_perplexity_rise) for method in lineup.methods}
    arms[lineup.patch] = patch
    for limit in lineup.frontier:
        for method in lineup.methods:
            if (setting := best_setting(trials, method, limit)) not in arms.values():
                arms[f"{method}@{limit:g}"] = setting
    return arms
