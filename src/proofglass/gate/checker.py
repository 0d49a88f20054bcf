"""Re-checking a dossier: every step's run is verified, and held against the plan again."""

from proofglass import registry
from proofglass.core.files import sha256
from proofglass.core.record import RESULT
from proofglass.core.run import Run, load
from proofglass.core.text import parse_model, read_json
from proofglass.core.verification import Verifier
from proofglass.gate.findings import of_checks
from proofglass.gate.findings.verdicts import Check, check_step, stopped_checks
from proofglass.gate.inputs import PLAN, Plan


def check(run: Run, verifier: Verifier) -> None:
    record, stored = read_json(run.path(PLAN)), [Check(**row) for row in run.arrow("checks").to_pylist()]
    plan, runs, checks = parse_model(Plan, record["plan"], run.path(PLAN)), {}, []
    for step in plan.step:
        if step.name not in record["results"]:
            (error,) = (check for check in stored if check.outcome == "error")
            checks += stopped_checks(plan, step, error.found)
            break
        own = runs[step.name] = load(run.folder / "steps" / step.name)
        unchanged = sha256(own.folder / RESULT) == record["results"][step.name]
        verifier.require(unchanged, f'Step "{step.name}" has changed since the gate was decided.')
        found = registry.verify(own)
        for failure in found.failures:
            verifier.require(False, f'Step "{step.name}": {failure}')
        for why in found.unchecked:
            verifier.skip(f'Step "{step.name}": {why}')
        # How much could be re-checked then depended on that machine. It has just been done again here.
        (verified,) = (check for check in stored if (check.step, check.claim) == (step.name, "verify"))
        checks += [*check_step(step, own, found)[:-1], verified]
    verifier.compare(of_checks(plan, checks, runs))
