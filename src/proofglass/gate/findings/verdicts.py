"""Holding claims against requirements."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any, Literal

from proofglass.core.claims import Claim, Measured, Proved, Unknown
from proofglass.core.errors import counted
from proofglass.core.paths import hide_folders
from proofglass.core.run import Run
from proofglass.core.verification import Verification
from proofglass.gate.findings.scoring import why_too_little_was_scored
from proofglass.gate.inputs import Plan, Requirement, Step

Outcome = Literal["passed", "failed", "unknown", "noted", "error"]
"""`unknown` does not fail the gate, and is always reported. `noted` failed in a step that does not gate.
`error` is a step that stopped, which fails the gate whatever the step required."""


@dataclass(frozen=True)
class Check:
    step: str
    claim: str
    outcome: Outcome
    required: str
    found: str


def judge(claim: Claim, requirement: Requirement) -> Outcome:
    """A measured claim passes only if its whole interval does, and an unknown one never passes."""
    if isinstance(claim, Unknown):
        return "unknown" if requirement.allow_unknown else "failed"
    holds = requirement.status in (None, claim.status) and not _is_disproved(claim, requirement)
    if requirement.equals is not None:
        holds &= claim.value == requirement.equals and (
            isinstance(claim, Proved) or len(set(claim.interval)) == 1
        )
    if (requirement.min, requirement.max) != (None, None):
        ends = (
            claim.interval
            if isinstance(claim, Measured)
            else claim.value
            if isinstance(claim.value, list)
            else [claim.value]
        )
        holds &= bool(ends) and all(_within(end, requirement) for end in ends)
    return "passed" if holds else "failed"


def _is_disproved(claim: Claim, requirement: Requirement) -> bool:
    """A proof that something does not hold meets only a requirement that says what value it wants."""
    return claim.value is False and requirement.equals is None


def _within(value: Any, requirement: Requirement) -> bool:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return False
    return (requirement.min is None or value >= requirement.min) and (
        requirement.max is None or value <= requirement.max
    )


def check_step(step: Step, run: Run, verification: Verification | None) -> list[Check]:
    checks, covered = [], set()
    for pattern, requirement in step.require.items():
        matching = [
            claim
            for claim in run.claims
            if claim.id == pattern or ("*" in pattern and fnmatchcase(claim.id, pattern))
        ]
        covered |= {claim.id for claim in matching}
        checks += [
            Check(
                step.name, claim.id, judge(claim, requirement), _required(requirement, claim), _found(claim)
            )
            for claim in matching
        ] or [Check(step.name, pattern, "failed", _required(requirement), "the run has no such claim")]
    if not step.gate:
        checks = [replace(check, outcome="noted") if check.outcome == "failed" else check for check in checks]
    others = (claim for claim in run.claims if isinstance(claim, Unknown) and claim.id not in covered)
    checks += [Check(step.name, claim.id, "unknown", "nothing", _found(claim)) for claim in others]
    if run.incomplete:
        checks.append(Check(step.name, "complete", "failed", "a finished run", " ".join(run.incomplete)))
    elif reason := why_too_little_was_scored(run, covered):
        checks.append(Check(step.name, "scored", "failed", "at least one result", reason))
    if verification is None:
        return [*checks, Check(step.name, "verify", "unknown", "nothing", "the plan turns verification off")]
    outcome: Outcome = (
        "failed" if verification.failures else "unknown" if verification.unchecked else "passed"
    )
    said = "it does not match its evidence" if verification.failures else "not all could be re-checked"
    return [
        *checks,
        Check(step.name, "verify", outcome, "evidence that holds", "verified" if verification.ok else said),
    ]


def stopped_checks(plan: Plan, step: Step, reason: str) -> list[Check]:
    """Return the checks of a step that stopped on an error, and of those that therefore did not run."""
    later = plan.step[plan.step.index(step) + 1 :]
    return [
        Check(step.name, "run", "error", "a finished run", reason),
        *(Check(each.name, "run", "unknown", "a finished run", "an earlier step stopped") for each in later),
    ]


def _required(requirement: Requirement, claim: Claim | None = None) -> str:
    bounds = (("at least", requirement.min), ("at most", requirement.max), ("equal to", requirement.equals))
    parts = [requirement.status or "", *(f"{words} {value}" for words, value in bounds if value is not None)]
    parts += ["true"] if isinstance(claim, Proved) and _is_disproved(claim, requirement) else []
    return " and ".join(filter(None, parts)) or "not unknown"


def _found(claim: Claim) -> str:
    if isinstance(claim, Measured):
        return f"{claim.value:.4g}, from {claim.interval[0]:.4g} to {claim.interval[1]:.4g}"
    if isinstance(claim, Unknown):
        return f"unknown: {claim.reason}"
    return f"{claim.value:.6g}, proved" if isinstance(claim.value, float) else f"{claim.value}, proved"


def gate_claims(plan: Plan, checks: list[Check], runs: Mapping[str, Run]) -> list[Claim]:
    """Return the verdict, then one claim for each step."""
    failed = sum(check.outcome in ("failed", "error") for check in checks)
    unknown = sum(check.outcome == "unknown" for check in checks)
    text = f"The gate fails: {failed} of {len(checks)} checks fail." if failed else "The gate passes."
    text += f" The outcome is unknown in {counted(unknown, 'check')}." if unknown else ""
    claims: list[Claim] = [
        Proved(id="passed", text=text, value=not failed, certificate="tables/checks.parquet")
    ]
    for step in plan.step:
        if step.name not in runs:
            (check,) = (check for check in checks if check.step == step.name)
            text, remedy = f'Step "{step.name}" has no result.', "Mend that, and run the plan again."
            reason = (
                f"{check.found.removesuffix('.')}."
                if check.outcome == "error"
                else "An earlier step stopped."
            )
            claims.append(Unknown(id=f"step/{step.name}", text=text, reason=reason, remedy=remedy))
            continue
        missed = [
            check for check in checks if check.step == step.name and check.outcome in ("failed", "noted")
        ]
        text = f'Step "{step.name}" ({hide_folders(runs[step.name], runs[step.name].title)}) '
        text += (
            "".join(f"needs {c.claim} {c.required}, and found {c.found}. " for c in missed[:1])
            or "meets its requirements."
        )
        text += "It is recorded, and does not gate." if missed and not step.gate else ""
        claims.append(
            Proved(
                id=f"step/{step.name}", text=text.strip(), value=not missed, certificate=f"steps/{step.name}"
            )
        )
    return claims
