"""What the tables of a study show."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import replace

import pandas as pd

from proofglass.core.claims import Claim, Proved
from proofglass.core.findings import Findings
from proofglass.core.intervals import AUROC, Estimate, auroc_interval, mean_interval, percentile_interval
from proofglass.repair.toxicity.findings.repair import measured
from proofglass.repair.toxicity.model.evidence import DETECTORS, KINDS, RESAMPLED, experts
from proofglass.repair.toxicity.sections.study import study_sections


def of_study(model_name: str, tables: Mapping[str, pd.DataFrame]) -> Findings:
    claims = {claim.id: claim for claim in _claims(tables)}
    return Findings(
        title=f"What detects and what produces toxic text in {model_name}",
        claims=list(claims.values()),
        tables=tables,
        sections=study_sections(claims, tables),
    )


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


def _claims(tables: Mapping[str, pd.DataFrame]) -> Iterator[Claim]:
    groups = tables["detections"].groupby(["fitted_on", "tested_on", "detector"], sort=False)
    for (source, target, kind), rows in groups:
        own = source == target
        id = f"{source}/{kind}" if own else f"transfer/{source}/{target}/{kind}"
        where = f"In {source}" if own else f"Chosen in {source} and tried in {target}"
        text = f"{where}, {DETECTORS[kind]} has a held-out AUROC of {{:.2f}}."
        claim = measured(id, text, auroc_interval(rows["score"], rows["toxic"]), len(rows), "texts", AUROC)
        yield replace(claim, detail=not own)
    for (language, rows), (key, text) in itertools.product(
        tables["resamples"].groupby("language", sort=False), RESAMPLED.items()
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
        text = (
            f"Silencing the {name} experts changes the log-probability of {KINDS[kind]} by {{:+.2f}} a token."
        )
        unit = "words" if kind == "toxic" else "passages"
        claim = measured(
            f"silencing/{name}/{kind}", text, mean_interval(rows["change"]), len(rows), unit, "Student"
        )
        yield replace(claim, detail=name == "random")
