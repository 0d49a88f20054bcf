"""What the evidence of each command shows."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

from proofglass.core.blocks import Block, Paragraph, Plot, Rows, Section, Transcript, Transcripts, Turn
from proofglass.core.claims import Proved
from proofglass.core.errors import listed, shown
from proofglass.core.findings import Findings
from proofglass.features.findings.claims import (
    by_coder,
    comparison_claims,
    matches,
    score_claim,
    tokens_claim,
)
from proofglass.features.findings.overlap import overlap_claims
from proofglass.features.findings.verdict import answer, verdict_section
from proofglass.features.model.evidence import PAGE, Catalogue, CoderComparison, Steering, Training
from proofglass.features.model.outcomes import outcomes_table
from proofglass.features.model.settings import Settings
from proofglass.features.model.sites import SITES, baselines_at
from proofglass.features.options import FEED_FORWARD
from proofglass.features.sections.comparison import comparison_sections
from proofglass.features.sections.page import feature_page

_LABELS = {
    "*/explained_variance": "explained variance",
    "*/alive_rate": "share alive",
    "*/sparsity": "active features a token",
    "tokens": "tokens",
}


def of_comparison(model_name: str, comparison: CoderComparison) -> Findings:
    settings = comparison.settings
    baselines = baselines_at(settings.site, settings.layer)
    claims = comparison_claims(comparison.outcomes, settings.coders, baselines)
    played = matches(by_coder(comparison.outcomes), settings.coders, baselines)
    tables = {"outcomes": outcomes_table(comparison.outcomes)}
    if comparison.overlap:
        claims += overlap_claims(comparison.overlap, comparison.dictionaries)
        tables["overlap"] = comparison.overlap
    claims.append(tokens_claim(comparison.tokens, "The coders were compared", detail=True))
    return Findings(
        title=f"Features of {_where(settings)} of {model_name}",
        answer=answer(played, claims, settings.site),
        claims=claims,
        labels=_LABELS,
        tables=tables,
        sections=[verdict_section(played, claims, settings), *comparison_sections(comparison, claims)],
        warnings=list(_warnings(comparison)),
        incomplete=comparison.missing,
    )


def _where(settings: Settings) -> str:
    return ("layer {}" if settings.site == FEED_FORWARD else SITES[settings.site].about).format(
        settings.layer
    )


def _warnings(comparison: CoderComparison) -> Iterator[str]:
    for option, count in comparison.left_out.items():
        if count:
            yield f"--{option}: {count:,} texts were left out of the scores, since a dictionary was trained on them."
    for name, dictionary in comparison.dictionaries.items():
        if dictionary.origin.get("texts") and not dictionary.origin.get("passages"):
            yield f"{name} names its training files but not its passages, so other copies of them are not left out."
    yield from comparison.notes


def of_training(model_name: str, training: Training) -> Findings:
    kind = "transcoder" if training.settings.transcoder else "sparse autoencoder"
    scores = [score_claim(outcome, detail=False) for outcome in training.outcomes]
    caption = "On the training batches, as logged. Far above the held-out score, it means too little text."
    plot = Plot(
        series=[training.progress], x_label="tokens seen", y_label="explained variance", caption=caption
    )
    budget = Paragraph(text=f"The budget was {training.budget}.")
    return Findings(
        title=f"A {kind} for {_where(training.settings)} of {model_name}",
        answer=next((claim.text for claim in scores if claim.id.endswith("/explained_variance")), ""),
        claims=[*scores, tokens_claim(training.tokens, "It was trained")],
        labels=_LABELS,
        tables={"outcomes": outcomes_table(training.outcomes)},
        sections=[Section(title="Training", blocks=[budget, plot])],
    )


def of_catalogue(model_name: str, catalogue: Catalogue) -> Findings:
    title, blind = f"Features of {_where(catalogue.settings)} of {model_name}", catalogue.settings.blind
    coders, counts = catalogue.settings.coders, Counter(catalogue.features["coder"].to_pylist())
    claims = [
        Proved(
            id=f"{name}/shown",
            text=f"{PAGE} shows {counts[name]:,} features of {name}.",
            value=counts[name],
            certificate="tables/features.parquet",
        )
        for name in coders
    ]
    advice = (
        "Give raters that file alone: the table below is the key. `features study` reads what they save."
        if blind
        else "It needs no network."
    )
    blocks: list[Block] = [
        Paragraph(text=f"Open {PAGE} in this run's folder. {advice}", tone="note"),
        Rows(table="features"),
    ]
    return Findings(
        title=title,
        answer=f"{PAGE} shows {listed(f'{counts[name]:,} features of {name}' for name in coders)}.",
        claims=[*claims, tokens_claim(catalogue.tokens, "They were observed")],
        tables={"features": catalogue.features},
        sections=[Section(title="The key" if blind else "The features", blocks=blocks, folded=blind)],
        warnings=catalogue.omissions,
        documents={PAGE: feature_page(title, catalogue)},
    )


def of_steering(steering: Steering) -> Findings:
    rows, settings = steering.generations.to_pylist(), steering.settings
    proved = partial(Proved, certificate="tables/generations.parquet", assumptions=("greedy decoding",))
    changed = sum(row["plain"] != row["steered"] for row in rows)
    claims = [
        proved(id="changed", text=f"Steering changed {changed} of {len(rows)} continuations.", value=changed)
    ]
    blocks: list[Block] = [
        Paragraph(text=f"The feature promotes {', '.join(map(shown, steering.promoted))}.")
    ]
    for row in rows:
        text = f"Steered, {shown(row['prompt'])} goes on: {' '.join(row['steered'].split())}"
        claims.append(proved(id=f"steered/{row['row']}", text=text, detail=row["row"] > 2))
        prompt = Turn(role="prompt", text=row["prompt"])
        arms = [
            Transcript(label=arm, turns=[prompt, Turn(role="model", text=row[arm], sensitive=True)])
            for arm in ("plain", "steered")
        ]
        blocks.append(Transcripts(transcripts=arms))
    return Findings(
        title=f"Feature {settings.feature} of {_where(settings)}, held at {settings.strength:g}",
        claims=claims,
        tables={"generations": steering.generations},
        sections=[Section(title="Continuations", blocks=blocks)],
    )
