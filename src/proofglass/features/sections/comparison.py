"""The report of a comparison."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from proofglass.core.blocks import Block, Forest, Gallery, Plot, Rule, Section, Series, Table
from proofglass.core.claims import Claim, Measured, Unknown
from proofglass.features.model.coders import Dictionary
from proofglass.features.model.evidence import CoderComparison
from proofglass.features.model.outcomes import METRICS, figure
from proofglass.features.model.settings import CompareSettings
from proofglass.features.model.sites import memories_before


def comparison_sections(comparison: CoderComparison, claims: Sequence[Claim]) -> list[Section]:
    settings, dictionaries, overlap = comparison.settings, comparison.dictionaries, comparison.overlap
    measured = {claim.id: claim for claim in claims if isinstance(claim, Measured)}
    coders = settings.coders
    rows = [
        [metric.title, *(_cell(measured.get(f"{name}/{key}")) for name in coders), f"{metric.nothing:g}"]
        for key, metric in METRICS.items()
    ]
    caption = "Higher is better unless marked. The intervals are in the charts below."
    scores: list[Block] = [Table(columns=["Measure", *coders, "doing nothing"], rows=rows, caption=caption)]
    scores.append(
        Table(title="The coders", columns=["Name", "What it is"], rows=_described(settings, dictionaries))
    )
    if unknown := _unknown_rows(claims):
        scores.append(Table(title="What is not known", columns=["Measures", "Coders", "Why"], rows=unknown))
    sections = [
        Section(title="Scores", blocks=scores),
        Section(title=f"Differences from {coders[0]}", blocks=[_forests(measured, coders, "/difference")]),
        Section(title="Intervals", blocks=[_forests(measured, coders, "")], folded=True),
    ]
    return [*sections, Section(title="Overlap", blocks=[_overlap(overlap)])] if overlap else sections


def _cell(claim: Measured | None) -> str:
    return figure(claim.value) if claim else "?"


def _described(settings: CompareSettings, dictionaries: Mapping[str, Dictionary]) -> list[list[str]]:
    before = memories_before(settings.site, settings.layer)
    top_k = f"The same, keeping the {settings.top_k} largest in absolute value at each token."
    texts = {
        "coordinates": "The site's own axes, each taken as a feature. Nothing is trained.",
        "coordinates-topk": top_k,
        "ff": f"The neurons of layer {before} and their value vectors. Nothing is trained.",
        "ff-topk": top_k,
        "ff-norm": "All neurons, with value vectors of unit length.",
        "ff-topk-norm": "Both changes together.",
        "random": f"As {settings.coders[0]}, in the same architecture with random weights, on its own vectors.",
    }
    for name, dictionary in dictionaries.items():
        kind = "transcoder" if dictionary.transcodes else "sparse autoencoder"
        size = f"{len(dictionary.directions):,} features, training budget not recorded"
        texts[name] = f"A {kind}: {dictionary.origin.get('budget') or size}."
    return [[name, texts[name]] for name in settings.coders]


def _unknown_rows(claims: Sequence[Claim]) -> list[list[str]]:
    groups: dict[str, list[list[str]]] = {}
    for claim in claims:
        if isinstance(claim, Unknown):
            groups.setdefault(f"{claim.reason} {claim.remedy}", []).append(claim.id.split("/"))
    return [
        [
            ", ".join(dict.fromkeys(METRICS[key].label for _, key in ids)),
            ", ".join(dict.fromkeys(name for name, _ in ids)),
            why,
        ]
        for why, ids in groups.items()
    ]


def _forests(measured: Mapping[str, Measured], coders: Sequence[str], suffix: str) -> Gallery:
    charts = []
    for key, metric in METRICS.items():
        shown = {name: measured[id] for name in coders if (id := f"{name}/{key}{suffix}") in measured}
        if shown and (metric.decisive or key == "token_interp"):
            rule = Rule(value=0, label=coders[0]) if suffix else Rule(value=metric.nothing, label="nothing")
            low, high = zip(*(claim.interval for claim in shown.values()), strict=True)
            values = [claim.value for claim in shown.values()]
            charts.append(
                Forest(
                    title=metric.title, labels=list(shown), values=values, low=low, high=high, rules=[rule]
                )
            )
    caption = f"Each coder's score minus that of {coders[0]}. " if suffix else ""
    return Gallery(
        charts=charts,
        caption=f"{caption}95% intervals, each on its own; the verdict allows for their number.",
    )


def _overlap(table: pa.Table) -> Block:
    edges, charts = np.linspace(0, 1, 41), []
    for (coder, other), rows in table.to_pandas().groupby(["coder", "other"], sort=False):
        counts = {"best match": rows["cosine"], "by chance": rows["chance"]}
        series = [
            Series(name=name, x=edges, y=[*np.histogram(values.clip(0, 1), edges)[0], 0], style="step")
            for name, values in counts.items()
        ]
        charts.append(
            Plot(title=f"{coder} in {other}", series=series, x_label="cosine", y_label="directions")
        )
    return Gallery(
        charts=charts, caption="Each direction's best match in the other dictionary, and in a random one."
    )
