"""From a plan's checks and its steps' runs to the dossier."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, astuple

import pyarrow as pa

from proofglass.core import blocks
from proofglass.core.findings import Findings
from proofglass.core.paths import hide_folders
from proofglass.core.run import Run
from proofglass.gate.findings.documents import COLUMNS, documents
from proofglass.gate.findings.verdicts import Check, gate_claims
from proofglass.gate.inputs import Plan


def of_checks(plan: Plan, checks: list[Check], runs: Mapping[str, Run]) -> Findings:
    claims = gate_claims(plan, checks, runs)
    warnings = [(name, hide_folders(run, text)) for name, run in runs.items() for text in run.warnings]
    return Findings(
        title=f"{plan.title}: {'passed' if claims[0].value else 'failed'}",
        claims=claims,
        tables={"checks": pa.Table.from_pylist(list(map(asdict, checks)))},
        sections=_sections(checks, runs),
        warnings=[f'Step "{name}": {text}' for name, text in warnings],
        incomplete=[
            f'Step "{check.step}" stopped: {check.found}' for check in checks if check.outcome == "error"
        ],
        documents=documents(plan, claims[0].text, checks, warnings),
        prose=["checks.required", "checks.found"],
    )


def _sections(checks: Sequence[Check], runs: Mapping[str, Run]) -> list[blocks.Section]:
    """Return the checks, then each step's verdict and pictures. Long tables stay in the steps' own reports."""
    ranked = sorted(
        checks, key=lambda check: ("error", "failed", "noted", "unknown", "passed").index(check.outcome)
    )
    sections = [
        blocks.Section(
            title="Checks", blocks=[blocks.Table(columns=COLUMNS, rows=list(map(astuple, ranked)))]
        )
    ]
    for name, run in runs.items():
        said = blocks.Table(
            title=hide_folders(run, run.title),
            columns=("status", "claim"),
            rows=[(claim.status, hide_folders(run, claim.text)) for claim in run.claims if not claim.detail],
        )
        pointer = blocks.Paragraph(text=f"The whole report is steps/{name}/report.html.", tone="note")
        figures = [
            b for section in run.sections[:1] for b in section.blocks if not isinstance(b, blocks.Rows)
        ]
        sections.append(blocks.Section(title=f"Step {name}", blocks=[said, *figures, pointer]))
    return sections
