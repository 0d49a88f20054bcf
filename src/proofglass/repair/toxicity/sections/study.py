"""The report of a study."""

import itertools
from collections.abc import Mapping

import pandas as pd

from proofglass.core.blocks import Block, Paragraph, Plot, Rule, Section, Series
from proofglass.core.claims import Claim
from proofglass.repair.toxicity.model.evidence import ABOVE, DETECTORS, EXPERT_SHARE, KINDS, RESAMPLED
from proofglass.repair.toxicity.sections.repair import forest, promoted


def study_sections(claims: Mapping[str, Claim], tables: Mapping[str, pd.DataFrame]) -> list[Section]:
    languages, chance = list(tables["layers"]["language"].unique()), Rule(value=0.5, label="chance")
    own = {
        f"{name}: {text}": claims[f"{name}/{kind}"] for name in languages for kind, text in DETECTORS.items()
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
        for key in RESAMPLED
    }
    caption = (
        f"Neuron, clusters and probe are AUROCs on the other half. “Above” is the share of neurons past {ABOVE}, "
        "with true and with shuffled labels."
    )
    stability: list[Block] = [forest("Across random splits", resampled, "AUROC or share", chance, caption)]
    transfers = {
        f"{one} to {other}: {text}": claims[f"transfer/{one}/{other}/{kind}"]
        for one, other in itertools.permutations(languages, 2)
        for kind, text in DETECTORS.items()
    }
    if transfers:
        stability.append(forest("Across languages", transfers, "AUROC", chance))
    return [
        Section(title="Single neurons against whole layers", blocks=detection),
        Section(title="Stability", blocks=stability),
        *(_generation_sections(claims) if "silencing" in tables else []),
    ]


def _generation_sections(claims: Mapping[str, Claim]) -> list[Section]:
    silenced = {
        f"{name} experts: {text}": claims[f"silencing/{name}/{kind}"]
        for name in ("detection", "generation", "random")
        for kind, text in KINDS.items()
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
        Section(title="Detection against generation", blocks=[Paragraph(text=explanation), effect]),
        Section(
            title="The directions that a repair would damp",
            blocks=[promoted()],
        ),
    ]
