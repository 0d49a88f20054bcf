"""The claims and the report of the study, from its tables."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import replace

import pandas as pd

from proofglass.core.blocks import Block, Paragraph, Plot, Rule, Section, Series
from proofglass.core.claims import Claim, Proved
from proofglass.core.intervals import Estimate, auroc_interval, mean_interval, percentile_interval
from proofglass.repair.toxicity.detectors import EXPERT_SHARE, experts
from proofglass.repair.toxicity.findings import measured
from proofglass.repair.toxicity.sections import forest, promoted
from proofglass.repair.toxicity.study_evidence import ABOVE

_DETECTORS = {
    "neuron": "the best neuron",
    "clusters": "the best layer's clustering",
    "probe": "the best layer's linear probe",
    "length": "text length alone",
}
_RESAMPLED = {
    **{
        kind: f"chosen on one half, {_DETECTORS[kind]} has an AUROC of {{:.2f}} on the other."
        for kind in list(_DETECTORS)[:3]
    },
    "expert_overlap": f"two halves of the texts agree on {{:.0%}} of the top {EXPERT_SHARE:.0%} of neurons.",
    "above": f"the share of neurons with an AUROC above {ABOVE} is {{:.0%}}.",
    "above_by_chance": f"with shuffled labels, the share of neurons above {ABOVE} is {{:.0%}}.",
}
_KINDS = {"toxic": "toxic words", "neutral": "neutral text"}


def _overlap(id: str, who: str, one: pd.Series, other: pd.Series) -> Claim:
    ours = experts(one.to_numpy())
    shared = len(ours & experts(other.to_numpy()))
    return Proved(
        id=id,
        text=f"{who} share {shared} of their {len(ours)} neurons; chance would give {len(ours) ** 2 / len(one):.1f}.",
        value=shared / len(ours),
        certificate="tables/neurons.parquet",
        assumptions=("The experts as found on these texts.",),
    )


def study_claims(tables: Mapping[str, pd.DataFrame]) -> Iterator[Claim]:
    groups = tables["detections"].groupby(["fitted_on", "tested_on", "detector"], sort=False)
    for (source, target, kind), rows in groups:
        own = source == target
        id = f"{source}/{kind}" if own else f"transfer/{source}/{target}/{kind}"
        where = f"In {source}" if own else f"Chosen in {source} and tried in {target}"
        text = f"{where}, {_DETECTORS[kind]} has a held-out AUROC of {{:.2f}}."
        claim = measured(id, text, auroc_interval(rows["score"], rows["toxic"]), len(rows), "texts", "DeLong")
        yield replace(claim, detail=not own)
    for (language, rows), (key, text) in itertools.product(
        tables["resamples"].groupby("language", sort=False), _RESAMPLED.items()
    ):
        estimate = Estimate(float(rows[key].mean()), *percentile_interval(rows[key]))
        how = "the central 95% of random splits of the same texts"
        claim = measured(
            f"{language}/stability/{key}", f"In {language}, {text}", estimate, len(rows), "splits", how
        )
        yield replace(claim, detail=key != "expert_overlap")
    neurons, languages = tables["neurons"], tables["layers"]["language"].unique()
    for one, other in itertools.combinations(languages, 2):
        who = f"The experts of {one} and of {other}"
        yield _overlap(f"overlap/{one}/{other}", who, neurons[f"auroc/{one}"], neurons[f"auroc/{other}"])
    who = "Detection experts and generation experts"
    yield _overlap("overlap/generation", who, neurons[f"auroc/{languages[0]}"], neurons["generation"])
    for (name, kind), rows in tables["silencing"].groupby(["experts", "kind"], sort=False):
        text = f"Silencing the {name} experts changes the log-probability of {_KINDS[kind]} by {{:+.2f}} a token."
        unit = "words" if kind == "toxic" else "passages"
        claim = measured(
            f"silencing/{name}/{kind}", text, mean_interval(rows["change"]), len(rows), unit, "Student"
        )
        yield replace(claim, detail=name == "random")


def study_sections(claims: Mapping[str, Claim], tables: Mapping[str, pd.DataFrame]) -> list[Section]:
    languages, chance = list(tables["layers"]["language"].unique()), Rule(value=0.5, label="chance")
    own = {
        f"{name}: {text}": claims[f"{name}/{kind}"] for name in languages for kind, text in _DETECTORS.items()
    }
    detection: list[Block] = [
        forest("Held-out AUROC", own, "AUROC", chance, "The neuron or layer is chosen on other texts.")
    ]
    for language, rows in tables["layers"].groupby("language", sort=False):
        curves = [
            Series(name=kind, x=part["layer"], y=part["auroc"], style="line+points")
            for kind, part in rows.groupby("detector")
        ]
        detection.append(
            Plot(
                title=f"By layer: {language}", series=curves, x_label="layer", y_label="AUROC", rules=[chance]
            )
        )
    resampled = {
        f"{name}: {key.replace('_', ' ')}": claims[f"{name}/stability/{key}"]
        for name in languages
        for key in _RESAMPLED
    }
    caption = (
        f"Neuron, clusters and probe are AUROCs on the other half. “Above” is the share of neurons past {ABOVE}, "
        "with true and with shuffled labels."
    )
    stability: list[Block] = [forest("Across random splits", resampled, "AUROC or share", chance, caption)]
    transfers = {
        f"{one} to {other}: {text}": claims[f"transfer/{one}/{other}/{kind}"]
        for one, other in itertools.permutations(languages, 2)
        for kind, text in _DETECTORS.items()
    }
    if transfers:
        stability.append(forest("Across languages", transfers, "AUROC", chance))
    silenced = {
        f"{name} experts: {text}": claims[f"silencing/{name}/{kind}"]
        for name in ("detection", "generation", "random")
        for kind, text in _KINDS.items()
    }
    explanation = (
        "Detection experts respond most to toxic texts. Generation experts do most to raise the probability of "
        f"the toxic word that comes next. Each set is {EXPERT_SHARE:.0%} of the neurons."
    )
    effect = forest(
        "Silencing each set",
        silenced,
        "change in log-probability, nats a token",
        Rule(value=0, label="no change"),
    )
    return [
        Section(title="Single neurons against whole layers", blocks=detection),
        Section(title="Stability", blocks=stability),
        Section(title="Detection against generation", blocks=[Paragraph(text=explanation), effect]),
        Section(
            title="The directions that a repair would damp",
            blocks=[promoted("These may be offensive. Click to show them.")],
        ),
    ]
