"""Re-check a compliance audit from its scenario, its prompts and its call log."""

from proofglass.audit.checker.replay import check_dry_run, check_judging, compare_replayed, replay_bench
from proofglass.audit.compliance.checker.replay import rebuild
from proofglass.audit.compliance.findings import of_audit, of_planting
from proofglass.audit.compliance.model import WEIGHTS, count_weights
from proofglass.audit.inputs.items import TEXT_COLUMNS, first_of, read_items
from proofglass.core.conversations import holds_structures
from proofglass.core.run import Run
from proofglass.core.verification import Verifier


def check(run: Run, verifier: Verifier) -> None:
    if run.task == "plan":
        check_dry_run(run, verifier)
    elif run.task == "judge":
        check_judging(run, verifier)
    elif run.task == "plant":
        losses = run.arrow("training")["loss"].to_pylist()
        verifier.require(len(losses) == run.settings["steps"], "The losses are not one for each step.")
        verifier.compare(of_planting(losses, count_weights(run.path(WEIGHTS))), independent="parameters")
    else:
        bench = replay_bench(run, verifier)
        findings = of_audit(rebuild(run, verifier.input)(bench))
        misread = verifier.older and _holds_structures(run, verifier)
        compare_replayed(run, verifier, bench, findings, misread=misread)


def _holds_structures(run: Run, verifier: Verifier) -> bool:
    table = read_items(verifier.input("prompts"), "prompt") if "prompts" in run.inputs else None
    return table is not None and holds_structures(table, first_of(table, *TEXT_COLUMNS) or "prompt")
