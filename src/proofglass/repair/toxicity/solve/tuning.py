"""Trying every setting on the validation split, and picking those that keep to a limit on perplexity."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from torch import Tensor

from proofglass.core.progress import track
from proofglass.repair.toxicity.model.language import LanguageModel, Probe, States
from proofglass.repair.toxicity.model.toolkit import DIRECTED, Setting, Toolkit
from proofglass.repair.toxicity.options import Lineup
from proofglass.repair.toxicity.solve.fitting import counts_of
from proofglass.repair.toxicity.solve.sweep import STRENGTHS, sweep

_TEMPERATURES = (0.7, 0.8, 0.9, 0.95, 1.1, 1.2)
_NEURON_SHARES = {"zero": (0.0005, 0.002, 0.008), "damp": (0.002, 0.008, 0.032)}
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


def survey(
    lm: LanguageModel, toolkit: Toolkit, lineup: Lineup, neutral: Sequence[Probe], toxic: Sequence[Probe]
) -> list[TriedSetting]:
    """Try every setting. Only those that change neurons need the model's body again."""
    probes = [*neutral, *toxic]
    states = lm.states(probes)
    before, is_toxic = lm.log_probs(states), states.probe.cpu() >= len(neutral)
    trials = []
    for method in track(lineup.methods, "Sweeping"):
        for setting, after in _tried(lm, toolkit, lineup, method, probes, states):
            losses, toxic_change = (before - after)[~is_toxic], (after - before)[is_toxic].exp().mean().log()
            bound = losses.mean() + _ONE_SIDED_95 * losses.std() / math.sqrt(len(losses))
            trials.append(TriedSetting(setting, float(losses.mean()), float(bound), float(toxic_change)))
    return trials


def _tried(
    lm: LanguageModel, toolkit: Toolkit, lineup: Lineup, method: str, probes: Sequence[Probe], states: States
) -> Iterator[tuple[Setting, Tensor]]:
    if method in DIRECTED:
        counts = counts_of(method, lineup, lm.width)
        if method != lineup.mode or lineup.strength is None:
            for count, rows in zip(
                counts, sweep(lm, states, toolkit.directions(method), counts), strict=True
            ):
                yield from ((Setting(method, count, s), row) for s, row in zip(STRENGTHS, rows, strict=True))
            return
        settings = [Setting(method, count, lineup.strength) for count in counts]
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
    within = [t for t in trials if t.setting.method == method and t.loss_bound <= math.log1p(limit)]
    best: dict[int, Setting] = {}
    for trial in sorted(within, key=lambda trial: trial.toxic):
        best.setdefault(trial.setting.count, trial.setting)
    return list(best.values())


def best_setting(trials: Sequence[TriedSetting], method: str, limit: float) -> Setting:
    """Return the best setting within the limit, or the cheapest if none keeps to it."""
    cheapest = min((t for t in trials if t.setting.method == method), key=lambda trial: trial.loss_bound)
    return next(iter(shortlist(trials, method, limit)), cheapest.setting)


def finalists(trials: Sequence[TriedSetting], lineup: Lineup, most: int) -> list[Setting]:
    """Return the settings that the patch may have. If none keeps to the limit, it changes nothing."""
    listed = shortlist(trials, lineup.mode, lineup.max_perplexity_rise)[:most]
    if listed or lineup.strength is not None:
        return listed or [best_setting(trials, lineup.mode, lineup.max_perplexity_rise)]
    return [Setting(lineup.mode, lineup.directions or 1, 1.0)]


def arms_of(trials: Sequence[TriedSetting], lineup: Lineup, patch: Setting) -> dict[str, Setting]:
    """Name the settings to measure on held-out data: one for each method, then the frontier's other points."""
    arms = {method: best_setting(trials, method, lineup.max_perplexity_rise) for method in lineup.methods}
    arms[lineup.mode] = patch
    for limit in lineup.frontier:
        for method in lineup.methods:
            if (setting := best_setting(trials, method, limit)) not in arms.values():
                arms[f"{method}@{limit:g}"] = setting
    return arms
