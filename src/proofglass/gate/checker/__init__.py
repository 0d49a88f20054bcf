"""Re-checking a dossier: every step's run is verified, and held against the plan again."""

from collections import Counter

from proofglass import registry
from proofglass.core.record import STEPS, build
from proofglass.core.run import Run, load
from proofglass.core.text import parse_model, read_json
from proofglass.core.verification import Verifier
from proofglass.gate.checker.steps import is_as_planned, unmet_requirements
from proofglass.gate.findings import of_checks
from proofglass.gate.findings.verdicts import Check, check_step, stopped_checks
from proofglass.gate.inputs import PLAN, Plan, Step


def check(run: Run, verifier: Verifier) -> None:
    record, stored = read_json(run.path(PLAN)), [Check(**row) for row in run.arrow("checks").to_pylist()]
    plan, runs, checks = parse_model(Plan, record["plan"], run.path(PLAN)), {}, []
    for step in plan.step:
        if step.name not in record["results"]:
            (error,) = (check for check in stored if check.outcome == "error")
            checks += stopped_checks(plan, step, error.found)
            break
        own = runs[step.name] = load(run.folder / STEPS / step.name)
        # Another release hashes a record otherwise. Its steps are held by the checks and claims that they give.
        unchanged = run._record.build != build() or own._record.digest() == record["results"][step.name]
        verifier.require(unchanged, f'Step "{step.name}" has changed since the gate was decided.')
        verifier.require(
            is_as_planned(step, own), f'Step "{step.name}" is not the command that the plan gives.'
        )
        found = registry.verify(own, inputs=verifier.moved_in(step.name))
        for failure in found.failures:
            verifier.require(False, f'Step "{step.name}": {failure}')
        for why in found.unchecked:
            verifier.skip(f'Step "{step.name}": ' + why.replace("--input ", f"--input {step.name}/"))
        for note in found.notes if run._record.build == build() else ():
            verifier.note(f'Step "{step.name}": {note}')
        *judged, verified = check_step(step, own, found if step.verify else None)
        (then,) = (check for check in stored if (check.step, check.claim) == (step.name, "verify"))
        # How much could be re-checked then depended on that machine. It has just been done again here.
        checks += [*judged, then if step.verify and then.outcome != "failed" else verified]
    findings = of_checks(plan, checks, runs)
    for step in plan.step:
        _check_verdict(
            verifier, step, runs.get(step.name), [check for check in checks if check.step == step.name]
        )
    has_fault = any(check.outcome not in ("passed", "unknown", "noted") for check in checks)
    verifier.require(findings.claims[0].value is not has_fault, "The verdict is not that of the checks.")
    verifier.compare(findings, independent="*")


def _check_verdict(verifier: Verifier, step: Step, run: Run | None, checks: list[Check]) -> None:
    if run is not None:
        unmet = Counter(check.claim for check in checks if check.outcome in ("failed", "noted"))
        unmet -= Counter(["complete", "scored", "verify"])
        verifier.require(unmet == Counter(unmet_requirements(step, run)), f'Step "{step.name}" is misjudged.')
        is_noted = any(check.outcome == "noted" for check in checks)
        verifier.require(
            not (is_noted and step.gate), f'A failure of step "{step.name}" does not fail the gate.'
        )
