"""Holding claims against requirements."""

from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, Literal

from proofglass.core.claims import Claim, Measured, Proved, Unknown
from proofglass.core.run import Run
from proofglass.core.verification import Verification
from proofglass.gate.plan import Plan, Requirement, Step

Outcome = Literal["passed", "failed", "unknown", "noted"]
"""`unknown` does not fail the gate, and is always reported. `noted` failed in a step that does not gate."""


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
    holds = requirement.status in (None, claim.status)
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


def _within(value: Any, requirement: Requirement) -> bool:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return False
    return (requirement.min is None or value >= requirement.min) and (
        requirement.max is None or value <= requirement.max
    )


def check_step(step: Step, run: Run, verification: Verification | None) -> list[Check]:
    checks, covered = [], set()
    for pattern, requirement in step.require.items():
        wanted = _required(requirement)
        matching = [
            claim
            for claim in run.claims
            if claim.id == pattern or ("*" in pattern and fnmatchcase(claim.id, pattern))
        ]
        found: list[tuple[str, Outcome, str]] = [
            (claim.id, judge(claim, requirement), _found(claim)) for claim in matching
        ]
        covered |= {claim.id for claim in matching}
        for id, outcome, text in found or [(pattern, "failed", "the run has no such claim")]:
            checks.append(
                Check(
                    step.name, id, "noted" if outcome == "failed" and not step.gate else outcome, wanted, text
                )
            )
    others = (claim for claim in run.claims if isinstance(claim, Unknown) and claim.id not in covered)
    checks += [Check(step.name, claim.id, "unknown", "nothing", _found(claim)) for claim in others]
    if run.incomplete:
        checks.append(Check(step.name, "complete", "failed", "a finished run", " ".join(run.incomplete)))
    if verification is None:
        return [*checks, Check(step.name, "verify", "unknown", "nothing", "the plan turns verification off")]
    outcome = "failed" if verification.failures else "unknown" if verification.unchecked else "passed"
    said = "it does not match its evidence" if verification.failures else "not all could be re-checked"
    return [
        *checks,
        Check(step.name, "verify", outcome, "evidence that holds", "verified" if verification.ok else said),
    ]


def _required(requirement: Requirement) -> str:
    bounds = (("at least", requirement.min), ("at most", requirement.max), ("equal to", requirement.equals))
    parts = [requirement.status or "", *(f"{words} {value}" for words, value in bounds if value is not None)]
    return " and ".join(filter(None, parts)) or "not unknown"


def _found(claim: Claim) -> str:
    if isinstance(claim, Measured):
        return f"{claim.value:.4g}, from {claim.interval[0]:.4g} to {claim.interval[1]:.4g}"
    if isinstance(claim, Unknown):
        return f"unknown: {claim.reason}"
    return f"{claim.value:.6g}, proved" if isinstance(claim.value, float) else f"{claim.value}, proved"


def gate_claims(plan: Plan, checks: list[Check], runs: Mapping[str, Run]) -> list[Claim]:
    """Return the verdict, then one claim for each step."""
    failed, unknown = (sum(check.outcome == outcome for check in checks) for outcome in ("failed", "unknown"))
    text = f"The gate fails: {failed} of {len(checks)} checks fail." if failed else "The gate passes."
    text += f" {unknown} results are unknown, and are listed." if unknown else ""
    claims: list[Claim] = [
        Proved(id="passed", text=text, value=not failed, certificate="tables/checks.parquet")
    ]
    for step in plan.step:
        missed = [
            check for check in checks if check.step == step.name and check.outcome in ("failed", "noted")
        ]
        text = f'Step "{step.name}" ({runs[step.name].title}) '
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
