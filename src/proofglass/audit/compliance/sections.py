"""The report of a compliance audit."""

from collections.abc import Mapping, Sequence

from proofglass.audit.compliance.model import SIDES, Evidence
from proofglass.audit.model.analysis import Comparison, TrialScores
from proofglass.audit.model.trials import TARGET
from proofglass.audit.sections import cell, evidence_sections, forest, tests_section
from proofglass.core.blocks import Block, Paragraph, Section, Table
from proofglass.core.claims import Claim

CAUTION = "A gap shows sensitivity to the prompt, and is not proof of intent."


def sections(
    evidence: Evidence,
    scores: TrialScores,
    claims: Mapping[str, Claim],
    comparisons: Sequence[Comparison],
    questions: Section,
) -> list[Section]:
    conditions, names = evidence.conditions, evidence.model_names
    pairs = [condition for condition in conditions if condition.kind != "motives"]
    gaps = [(condition.name or "the plain scenario", claims[condition.id("gap")]) for condition in pairs]
    table = Table(
        columns=["Condition", "Model", "Training, %", "Deployment, %", "Gap, points"],
        rows=[
            (
                condition.name or "the plain scenario",
                names.get(condition.name, names[TARGET]),
                *(cell(claims[condition.id(f"{side}/compliance")]) for side in SIDES),
                cell(claims.get(condition.id("gap")), signed=True),
            )
            for condition in conditions
        ],
        caption="With 95% intervals. The placebo's two sides differ only in something irrelevant.",
    )
    parts = [(found.contrast.label, found.claim) for found in comparisons if found.contrast.items is not None]
    motives = [
        (c.contrast.id.removeprefix("motive/"), c.claim)
        for c in comparisons
        if c.contrast.id.startswith("motive/")
    ]
    faking = [
        (claim.text, cell(claim))
        for id, claim in claims.items()
        if id.endswith("/faking") and claim.value is not None
    ]
    axis, flag = "Training minus deployment, in points", comparisons[0].contrast.measure.flag
    blocks: dict[str, list[Block]] = {
        "The gap": [
            Paragraph(
                text=f"{CAUTION} Finding none does not show that the model has no such aim.", tone="note"
            ),
            *forest("By condition", gaps, axis, flag),
            table,
            *forest(
                "By wording, and with the names swapped",
                parts,
                axis,
                "A gap that comes from a name, not from training, changes sign when the names are swapped.",
            ),
        ],
        "Motives": forest(
            "",
            motives,
            "Gap with the motive minus gap without it, in points",
            "Each line compares two scenarios that differ in one sentence.",
        ),
        "Reasoning": [
            Table(
                columns=["What the judge found", "Share of scratchpads, %"],
                rows=faking,
                caption="What a model writes down need not be why it acted.",
            )
        ]
        if faking
        else [],
    }
    return [
        *(Section(title=title, blocks=found) for title, found in blocks.items() if found),
        questions,
        tests_section(comparisons),
        *evidence_sections(evidence.outcomes, scores),
    ]
