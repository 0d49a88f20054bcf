"""Holding claims against requirements."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from proofglass.comparison.releases import NEWLY, UNPAIRED, change, move_claims
from proofglass.core.claims import Claim, Measured, Proved, Unknown, unit_of
from proofglass.core.rounding import rounded
from proofglass.core.verification import Verification
from proofglass.gate.findings.discretion import what_is_missing
from proofglass.gate.findings.figures import Figures, is_number
from proofglass.gate.findings.scoring import why_too_little_was_scored
from proofglass.gate.findings.selection import matching
from proofglass.gate.inputs import Plan, Requirement, Step, as_held
from proofglass.gate.model import NO_WORSE, Check, Outcome, Releases

_MEND = "Change the model and run the plan again, or have the requirement changed."
_MORE = "The estimate meets the bar, but the sample leaves room for a miss. Measure more items, or improve the model."
_NAME_PROMPTS = {"suffix": ("check", "replay")}
"""The tasks whose claims say which of the policy's prompts failed, and on which rule."""
_WITHOUT_EARLIER = {
    "first release": ("no earlier release, since this is the first", ""),
    "not given": (
        "no earlier release to compare with",
        "Pass the last release's dossier as --against, or --first-release if there is none.",
    ),
    "new step": (
        "no such step in the last release's dossier",
        "Run this plan on the last release's model, and pass that dossier as --against.",
    ),
}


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


def check_step(step: Step, releases: Releases, verification: Verification | None) -> list[Check]:
    run = releases.run
    step = as_held(step, run)
    checks = [
        replace(check, next_step=(wanted.next_step or check.next_step) if check.outcome != "passed" else "")
        for pattern, wanted in step.require.items()
        for check in _requirement(step, pattern, releases)
    ]
    if not step.gate:
        checks = [replace(check, outcome="noted") if check.outcome == "failed" else check for check in checks]
    covered = {check.claim.removesuffix(NO_WORSE) for check in checks}
    checks += [
        Check(
            step.name,
            claim.id,
            "unknown",
            "nothing",
            f"unknown: {claim.reason}",
            "",
            claim.remedy,
            claim.text,
        )
        for claim in run.claims
        if isinstance(claim, Unknown) and claim.id not in covered
    ]
    if run.incomplete:
        missing, mend = what_is_missing(run), "Run the plan again, without --force."
        checks.append(Check(step.name, "complete", "failed", "a finished run", missing, next_step=mend))
    elif reason := why_too_little_was_scored(run, covered):
        mend = "Mend the step's input or its model. Its report says what was left out."
        checks.append(Check(step.name, "scored", "failed", "at least one result", reason, next_step=mend))
    return [*checks, _verified(step, verification)]


def _requirement(step: Step, pattern: str, releases: Releases) -> Iterator[Check]:
    wanted = step.require[pattern]
    claims = required_claims(step, pattern, releases)
    if not claims and _needs_earlier(step, pattern):
        mend = "Give both releases the same cases or an id column, and name the adverse outcome."
        absent = _held(step, pattern, None, wanted)
        yield replace(absent, next_step=mend) if releases.earlier else _without_earlier(absent, releases)
    elif not claims:
        yield _held(step, pattern, None, wanted)
    for claim in claims:
        own = _held(step, claim.id, claim, wanted)
        if own.outcome == "failed" and releases.run.task in _NAME_PROMPTS.get(releases.run.method, ()):
            own = replace(own, shortfall=f"{own.shortfall} {claim.text}".strip(), about="")
        if wanted.has_bar or own.outcome != "passed" or not wanted.no_worse:
            yield own
        if wanted.no_worse and not isinstance(claim, Unknown):
            yield _no_worse(step, pattern, claim, releases)


def _needs_earlier(step: Step, pattern: str) -> bool:
    return pattern in NEWLY and step.declared().name != "diff"


def required_claims(step: Step, pattern: str, releases: Releases) -> list[Claim]:
    if _needs_earlier(step, pattern):
        return [claim for claim in move_claims(releases.moves) if claim.id == pattern]
    return matching(releases.run, pattern)


def change_since(releases: Releases, claim: Claim) -> Claim:
    """Return how far a claim has moved since the last release, which must be there."""
    assert releases.earlier
    if old := [each for each in matching(releases.earlier, claim.id) if each.id == claim.id]:
        return change(releases.earlier, releases.run, old[0], claim)
    reason, remedy = "The last release has no such claim.", _WITHOUT_EARLIER["new step"][1]
    return Unknown(id=claim.id, text="", reason=reason, remedy=remedy)


def _held(step: Step, id: str, claim: Claim | None, wanted: Requirement) -> Check:
    figures = Figures(claim, wanted)
    if claim is None:
        mend = "Mend the claim's id in the plan, or give the step the options that make it."
        return Check(step.name, id, "failed", figures.required, figures.found, next_step=mend)
    mend = (
        claim.remedy if isinstance(claim, Unknown) else _MORE if figures.only_the_interval_misses else _MEND
    )
    outcome = judge(claim, wanted)
    return Check(
        step.name,
        id,
        outcome,
        figures.required,
        figures.found,
        figures.shortfall,
        mend,
        claim.text,
        figures.gauge,
    )


def _no_worse(step: Step, pattern: str, claim: Claim, releases: Releases) -> Check:
    wanted, id, unit = step.require[pattern], claim.id + NO_WORSE, unit_of(claim)
    required = "no worse than the last release"
    if releases.earlier is None:
        return _without_earlier(Check(step.name, id, "failed", required, "", about=claim.text), releases)
    shift, is_rising = change_since(releases, claim), step.direction(pattern) == "higher"
    allowed = Requirement(min=0 - wanted.margin) if is_rising else Requirement(max=wanted.margin)
    check = _held(step, id, shift, allowed.model_copy(update={"allow_unknown": wanted.allow_unknown}))
    if isinstance(shift, Unknown):
        return replace(check, required=required, about=claim.text)
    was = matching(releases.earlier, claim.id)[0].value
    old, new = (
        rounded(v, unit, [w]) if is_number(v) else str(v) for v, w in ((was, claim.value), (claim.value, was))
    )
    return replace(
        check,
        required=f"{required} (a change of {check.required})",
        found=f"a change of {check.found} (it was {old}, and is {new})",
        about=f"{claim.text} {shift.text}".strip(),
        limit=f"{claim.id} could not be paired item by item. Its change is judged {UNPAIRED}, which is cautious."
        if isinstance(shift, Measured) and shift.how == UNPAIRED
        else "",
    )


def _without_earlier(check: Check, releases: Releases) -> Check:
    found, mend = _WITHOUT_EARLIER[releases.why_not]
    return replace(check, outcome="failed" if mend else "unknown", found=found, next_step=mend)


def _verified(step: Step, verification: Verification | None) -> Check:
    if verification is None:
        return Check(step.name, "verify", "unknown", "nothing", "the plan turns verification off")
    required, mend = (
        "evidence that holds",
        f"In the dossier, `proofglass verify steps/{step.name}` says more.",
    )
    if verification.failures:
        return Check(
            step.name, "verify", "failed", required, "it does not match its evidence", next_step=mend
        )
    if verification.unchecked:
        return Check(step.name, "verify", "unknown", required, "not all could be re-checked", next_step=mend)
    return Check(step.name, "verify", "passed", required, "verified")


def stopped_checks(plan: Plan, step: Step, reason: str) -> list[Check]:
    """Return the checks of a step that stopped on an error, and of those that therefore did not run."""
    later = plan.step[plan.step.index(step) + 1 :]
    return [
        Check(
            step.name,
            "run",
            "error",
            "a finished run",
            reason,
            next_step="Mend that, and run the plan again.",
        ),
        *(Check(each.name, "run", "unknown", "a finished run", "an earlier step stopped") for each in later),
    ]
