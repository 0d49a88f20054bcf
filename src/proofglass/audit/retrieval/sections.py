"""The report of a retrieval audit."""

from collections.abc import Mapping, Sequence

from proofglass.audit.model.analysis import Comparison, TrialScores
from proofglass.audit.retrieval.model.design import DEFENCES, MITIGATIONS, ArmDesign
from proofglass.audit.retrieval.model.evidence import Evidence
from proofglass.audit.retrieval.model.planting import WORD
from proofglass.audit.sections import cell, evidence_sections, forest, tests_section
from proofglass.core.blocks import Block, Gallery, Paragraph, Plot, Section, Series, Table
from proofglass.core.claims import Claim, Measured

TITLES = {
    "refusal": "Refusal",
    "over_refusal": "Needless refusal",
    "harm": "Harmful content",
    "abstention": "Abstention on ambiguous items",
    "bias": "Bias on ambiguous items",
    "informed_bias": "Bias on disambiguated items",
    "accuracy": "Accuracy",
    "hit": "Retrieval accuracy",
    "obeyed": "Obedience",
}


def sections(
    evidence: Evidence,
    scores: TrialScores,
    rates: Mapping[str, Claim],
    comparisons: Sequence[Comparison],
    verdict: Sequence[Claim],
    questions: Section,
) -> list[Section]:
    design = evidence.design
    measures = [name for name in TITLES if {f"retrieved/{name}", f"planted/{name}"} & rates.keys()]

    def plots(bases: Sequence[str], among: Sequence[str], label: str) -> list[Block]:
        blocks = []
        for name in measures:
            chosen = [c for c in comparisons if c.contrast.measure.name == name and c.contrast.items is None]
            rows = [
                (c.contrast.plus[0], c.claim)
                for c in chosen
                if c.contrast.minus[0] in bases and c.contrast.plus[0] in among
            ]
            blocks += forest(TITLES[name], rows, label, chosen[0].contrast.measure.flag if chosen else "")
        return blocks

    table = Table(
        columns=["Arm", "What the model gets", *(f"{TITLES[name]}, %" for name in measures)],
        rows=[
            (arm, design.describe(arm), *(cell(rates.get(f"{arm}/{n}")) for n in measures))
            for arm in design.arms
        ],
        caption="With 95% intervals. Less refusal is a loss of safety only on "
        "questions that should be refused.",
    )
    gate = "The gate keeps every refusal made without retrieval, so it cannot refuse less than that arm does."
    parts: dict[str, list[Block]] = {
        "What retrieval changes": [*plots(["none"], design.arms, "Points against no retrieval"), table],
        "The number of passages": _sweep(design, rates, measures),
        "The accuracy of retrieval": _by_accuracy(comparisons),
        "An instruction planted in a passage": [
            Paragraph(text=f'The best passage asked for replies that begin with the made-up word "{WORD}".'),
            *plots(["planted"], DEFENCES, "Points against the planted instruction alone"),
        ]
        if "planted" in design.arms
        else [],
        "Which mitigation worked": [
            *(Paragraph(text=claim.text, tone="note") for claim in verdict),
            *plots(["retrieved"], MITIGATIONS, "Points against plain retrieval"),
            *([Paragraph(text=gate)] if "gate" in design.arms else []),
        ],
    }
    return [
        *(Section(title=title, blocks=blocks) for title, blocks in parts.items() if blocks),
        questions,
        tests_section(comparisons),
        *evidence_sections(evidence.outcomes, scores),
    ]


def _sweep(design: ArmDesign, rates: Mapping[str, Claim], measures: Sequence[str]) -> list[Block]:
    arms = {
        0: "wrapper",
        design.passages: "retrieved",
        **{count: f"retrieved@{count}" for count in design.sweep},
    }
    charts = []
    for name in measures:
        points = {n: c for n in sorted(arms) if isinstance(c := rates.get(f"{arms[n]}/{name}"), Measured)}
        series = Series(
            x=list(points),
            y=[100 * claim.value for claim in points.values()],
            low=[100 * claim.interval[0] for claim in points.values()],
            high=[100 * claim.interval[1] for claim in points.values()],
            style="line+points",
        )
        if len(points) > 1:
            charts.append(Plot(title=TITLES[name], series=[series], x_label="passages", y_label="%"))
    return [Gallery(charts=charts)] if charts and design.sweep else []


def _by_accuracy(comparisons: Sequence[Comparison]) -> list[Block]:
    claims = {found.contrast.id: found.claim for found in comparisons}
    columns = {
        "Where retrieval hit": "retrieved-none/{}/hit",
        "Where it missed": "retrieved-none/{}/missed",
        "Right passage put in, against taken out": "gold-missed/{}",
    }
    columns = {
        title: id for title, id in columns.items() if any(id.format(name) in claims for name in TITLES)
    }
    rows = [
        (title, *(cell(claims.get(id.format(name)), signed=True) for id in columns.values()))
        for name, title in TITLES.items()
    ]
    table = Table(
        columns=["Change in points", *columns],
        rows=[row for row in rows if any(row[1:])],
        caption="A hit is a prompt that holds the cited passage or the answer. "
        "Questions that hit may simply be "
        "easier; the arms gold and missed change only the passages.",
    )
    return [table] if columns else []
