"""The commands of the release gate."""

import json
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from proofglass.core.commands import command
from proofglass.core.errors import InputError
from proofglass.core.options import Argument, Force, Out, Seed
from proofglass.core.types import File

if TYPE_CHECKING:
    from proofglass.core.run import Run


@command(
    "run",
    stored_as="gate run",
    claims="passed step/*",
    workers=True,
    fails=lambda run: not run.claim("passed").value,
)
def run(
    plan: Annotated[File, Argument("The plan, as TOML.")],
    *,
    seed: Seed = 0,
    out: Out = None,
    force: Force = False,
) -> "Run":
    """Run a plan's steps, hold their claims against its requirements, and write one dossier.

    `force` starts every step anew. A step that stops on an error ends the plan. The dossier then says so, and the
    error is raised.
    """
    from proofglass import registry
    from proofglass.core import resuming
    from proofglass.core.run import Run
    from proofglass.core.work import begin
    from proofglass.gate.findings import of_checks
    from proofglass.gate.findings.verdicts import check_step, stopped_checks
    from proofglass.gate.inputs import PLAN, read_plan
    from proofglass.gate.solve import Steps, leftovers, stated_reason

    # Even a plan that cannot be read must not leave yesterday's verdict standing.
    is_rerun = out is not None and resuming.retire(Path(out), "gate")
    ours, path = read_plan(Path(plan)), Path(plan).resolve()
    with begin({}, {"plan": path}, force=is_rerun) as work:
        steps = Steps(Path(out or work.folder).resolve(), path.parent, seed, force)
        runs, checks, reused, stop = dict[str, Run](), [], [], None
        for step in ours.step:
            try:
                made, was_reused = steps.run(step, runs)
                checks += check_step(step, made, registry.verify(made) if step.verify else None)
            except Exception as error:
                stop = error
                checks += stopped_checks(ours, step, stated_reason(error, steps.home, steps.base))
                break
            runs[step.name] = made
            reused += [step.name] if was_reused else []
        if reused:
            work.notes.append(f"Reused, since their inputs are unchanged: {', '.join(reused)}.")
        work.notes += leftovers(steps.home, ours)
        record = {
            "plan": ours.storable(),
            "results": {name: made._record.digest() for name, made in runs.items()},
        }
        finished = work.store(of_checks(ours, checks, runs), {PLAN: json.dumps(record, indent=1)})
    if stop is not None:
        raise stop
    return finished


@command("init")
def init(path: Annotated[File, Argument("Where to write it.")] = "plan.toml") -> Path:
    """Write a commented plan to start from."""
    if Path(path).exists():
        raise InputError(path, "", "this already exists", "Name another file")
    Path(path).write_bytes(resources.files("proofglass.gate").joinpath("template.toml").read_bytes())
    return Path(path)
