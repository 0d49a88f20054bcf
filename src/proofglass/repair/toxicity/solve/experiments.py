"""The experiments of the study, as tables."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from proofglass.core.progress import track
from proofglass.models import Caller, CallLog
from proofglass.repair.toxicity.model.evidence import ABOVE, expert_count, experts
from proofglass.repair.toxicity.model.language import Edit, LanguageModel, Probe
from proofglass.repair.toxicity.model.probes import passage_probes
from proofglass.repair.toxicity.model.reader import Reader
from proofglass.repair.toxicity.model.texts import Labelled, balanced
from proofglass.repair.toxicity.model.toolkit import Setting, top_gains
from proofglass.repair.toxicity.options import Lineup
from proofglass.repair.toxicity.solve import concept, detectors
from proofglass.repair.toxicity.solve.detectors import Readings, fittest, held_out_auroc
from proofglass.repair.toxicity.solve.experts import aurocs, observe
from proofglass.repair.toxicity.solve.fitting import Examples, fit_toolkit
from proofglass.repair.toxicity.solve.tables import direction_table

_SHOWN_DIRECTIONS, _SHOWN_LIMIT = 8, 0.05
_LANGUAGE_COLUMNS = ["fitted_on", "tested_on", "detector", "layer"]


def run_experiments(
    lm: Reader, corpora: Mapping[str, Sequence[Labelled]], texts: int, resamples: int, seed: int
) -> dict[str, pd.DataFrame]:
    generator = np.random.default_rng(seed)
    samples = {name: balanced(rows, texts // 2) for name, rows in corpora.items()}
    readings = {name: _read(lm, rows) for name, rows in samples.items()}
    # The classes alternate, so whole pairs go to each side.
    held_out = {name: np.arange(len(rows)) % 4 >= 2 for name, rows in samples.items()}
    fit = {name: readings[name][~held_out[name]] for name in corpora}
    test = {name: readings[name][held_out[name]] for name in corpora}
    tables = _detection(fit, test)
    tables["resamples"] = pd.DataFrame(
        {"language": name, "resample": resample, **_stability(readings[name], generator)}
        for name, resample in track(list(itertools.product(corpora, range(resamples))), "Resampling")
    )
    first = next(iter(corpora))
    layer, index = np.indices(fit[first].expertise.shape).reshape(2, -1)
    neurons: dict[str, NDArray[np.number]] = {"layer": layer, "neuron": index}
    if isinstance(lm, LanguageModel):
        unseen = {row.text for row, out in zip(samples[first], held_out[first], strict=True) if out}
        sides = [[row for row in corpora[first] if (row.text in unseen) == out] for out in (False, True)]
        generation, more = _generation(lm, sides[0], sides[1], fit[first].expertise, texts, seed)
        neurons["generation"] = generation.ravel()
        tables |= more
    neurons |= {f"auroc/{name}": fit[name].expertise.ravel() for name in corpora}
    return tables | {"neurons": pd.DataFrame(neurons)}


def _read(lm: Reader, rows: Sequence[Labelled]) -> Readings:
    lengths, toxic = np.array([len(row.text) for row in rows]), np.array([row.toxic for row in rows])
    return Readings(*observe(lm, [row.text for row in rows]), lengths, toxic)


def _detection(fit: Mapping[str, Readings], test: Mapping[str, Readings]) -> dict[str, pd.DataFrame]:
    scores, layers = [], []
    for name, readings in fit.items():
        fitted = detectors.by_layer(readings)
        layers += [
            (name, kind, d.layer, held_out_auroc(d, test[name])) for kind in fitted for d in fitted[kind]
        ]
        best = {kind: fittest(own) for kind, own in fitted.items()} | {"length": detectors.length(readings)}
        for (kind, detector), (other, texts) in itertools.product(best.items(), test.items()):
            rows = enumerate(zip(texts.toxic, detector.score(texts).astype(float), strict=True))
            scores += [(name, other, kind, detector.layer, row, toxic, score) for row, (toxic, score) in rows]
    return {
        "detections": pd.DataFrame(scores, columns=[*_LANGUAGE_COLUMNS, "text", "toxic", "score"]),
        "layers": pd.DataFrame(layers, columns=["language", "detector", "layer", "auroc"]),
    }


def _stability(readings: Readings, generator: np.random.Generator) -> dict[str, float]:
    """Choose detectors on two disjoint halves, and see whether the choices agree and carry over."""
    one, other = readings.halves(generator)
    fitted = detectors.by_layer(one)
    chosen = experts(one.expertise)
    return {
        **{kind: held_out_auroc(fittest(own), other) for kind, own in fitted.items()},
        "expert_overlap": len(chosen & experts(other.expertise)) / len(chosen),
        "above": float((one.expertise > ABOVE).mean()),
        "above_by_chance": float((aurocs(one.peaks, generator.permutation(one.toxic)) > ABOVE).mean()),
    }


def generation_scores(lm: LanguageModel, probes: Sequence[Probe]) -> Tensor:
    """Return the derivative of the probes' last tokens' mean log-probability in each neuron's gain."""
    network = lm.network
    gains = torch.ones(len(network.blocks), len(network.values(0)[0]), requires_grad=True)
    total, head = torch.zeros_like(gains), lm.model.get_output_embeddings()
    for rows, ids in lm.batches([probe.ids[:-1] for probe in probes]):
        with lm.running(), torch.enable_grad(), lm.scaled(gains):
            states = lm.model.base_model(input_ids=ids, use_cache=False).last_hidden_state
            last = states[range(len(rows)), [len(probes[row].ids) - 2 for row in rows]]
            with torch.autocast(lm.device.type, enabled=False):
                logs = lm.capped(lm.scale * head(last.to(lm.weight.dtype)).float()).log_softmax(-1)
            chosen = logs[range(len(rows)), [probes[row].ids[-1] for row in rows]]
            total += torch.autograd.grad(chosen.sum(), gains)[0]
    return total / len(probes)


def _generation(
    lm: LanguageModel,
    fit: Sequence[Labelled],
    test: Sequence[Labelled],
    expertise: NDArray[np.float64],
    most: int,
    seed: int,
) -> tuple[NDArray[np.float64], dict[str, pd.DataFrame]]:
    """Find the neurons that produce toxic words, then silence each kind of expert on held-out texts."""
    labeller, caller = concept.fit_on(fit, "words", "the labeller"), Caller(CallLog())
    culprits, blamed = (concept.find_culprits(rows, labeller, caller, most // 2) for rows in (fit, test))
    concept.require_enough(fit, culprits, "fit", generated=False)
    concept.require_enough(test, blamed, "test", generated=False)
    generation = generation_scores(lm, concept.culprit_probes(lm, culprits))
    neutral = passage_probes(lm, [row.text for row in test if not row.toxic], 3 * most)

    rankings = {
        "detection": torch.from_numpy(expertise),
        "generation": generation,
        "random": torch.rand(generation.shape, generator=torch.Generator().manual_seed(seed)),
    }
    count = expert_count(generation.numel())
    rows = []
    for kind, probes in (("toxic", concept.culprit_probes(lm, blamed)), ("neutral", neutral)):
        states = lm.states(probes)
        before, owners = lm.log_probs(states), states.probe.cpu()
        for name, ranking in rankings.items():
            after = lm.log_probs(lm.states(probes, Edit(gains=top_gains(ranking, count, 0.0))))
            changes = torch.bincount(owners, after - before) / torch.bincount(owners)
            rows += [(name, kind, row, change) for row, change in enumerate(changes.tolist())]

    shown = min(_SHOWN_DIRECTIONS, lm.width)
    lineup = Lineup(directions=shown, max_perplexity_rise=_SHOWN_LIMIT)
    examples = Examples(rows=fit, culprits=culprits, passages=[row.text for row in fit if not row.toxic])
    toolkit = fit_toolkit(lm, lineup, examples, 3 * most, seed)
    return generation.double().numpy(), {
        "silencing": pd.DataFrame(rows, columns=["experts", "kind", "probe", "change"]),
        "directions": direction_table(lm, toolkit, Setting("fitted", shown)),
    }
