"""From a review to the dossier."""

import pyarrow as pa

from proofglass.comparison.releases import moves_table
from proofglass.core.claims import Claim, Proved, Unknown
from proofglass.core.errors import counted, some
from proofglass.core.findings import Findings
from proofglass.core.paths import hide_folders
from proofglass.gate.findings.discretion import step_warnings
from proofglass.gate.findings.documents import documents
from proofglass.gate.findings.sections import sections
from proofglass.gate.inputs import Step
from proofglass.gate.model import Review


def of_review(review: Review) -> Findings:
    verdict, warnings = _verdict(review), step_warnings(review)
    tables = {"checks": pa.Table.from_pylist([check.row() for check in review.checks])}
    for name, step in review.steps.items():
        if review.show_cases and step.moves and step.moves.moves:
            tables[f"moves-{name}"] = moves_table(step.moves)
    return Findings(
        title=f"{review.plan.title}: {'passed' if verdict.value else 'failed'}",
        answer=verdict.text,
        claims=[verdict, *(step_claim(review, step) for step in review.plan.step)],
        tables=tables,
        sections=sections(review, verdict.text, warnings),
        warnings=[f'Step "{name}": {text}' for name, text in warnings],
        incomplete=[f'Step "{c.step}" stopped: {c.found}' for c in review.checks if c.outcome == "error"],
        documents=documents(review, verdict.text, warnings),
        prose=["checks.required", "checks.found", "checks.shortfall", "checks.next_step"],
    )


def _verdict(review: Review) -> Claim:
    failed, unknown = review.failures, sum(check.outcome == "unknown" for check in review.checks)
    text = "The gate passes."
    if failed:
        names = some(list(dict.fromkeys(check.claim for check in failed)), 4)
        text = f"The gate fails on {len(failed)} of {counted(len(review.checks), 'check')}: {names}."
    text += f" The outcome is unknown in {counted(unknown, 'check')}." if unknown else ""
    noted = sum(check.outcome == "noted" for check in review.checks)
    text += (
        f" The plan only records {counted(noted, 'further failure' if failed else 'failure')}."
        if noted
        else ""
    )
    return Proved(id="passed", text=text, value=not failed, certificate="tables/checks.parquet")


def step_claim(review: Review, step: Step) -> Claim:
    id, own = f"step/{step.name}", [check for check in review.checks if check.step == step.name]
    if step.name not in review.runs:
        (check,) = own
        reason = (
            f"{check.found.removesuffix('.')}." if check.outcome == "error" else "An earlier step stopped."
        )
        text, remedy = f'Step "{step.name}" has no result.', "Mend that, and run the plan again."
        return Unknown(id=id, text=text, reason=reason, remedy=remedy)
    run, missed = review.runs[step.name], [check for check in own if check.outcome in ("failed", "noted")]
    text = f'Step "{step.name}" ({hide_folders(run, run.title)}) '
    kept = "meets its requirements." if step.require else "has no requirements to meet."
    text += f"fails {counted(len(missed), 'check')}." if missed else kept
    text += (
        " It is recorded, and does not gate." if missed and all(c.outcome == "noted" for c in missed) else ""
    )
    text += "".join(f"\n{check.claim}: {check.finding} {check.next_step}" for check in missed)
    return Proved(id=id, text=text, value=not missed, certificate=f"steps/{step.name}")
