"""Re-check a compliance audit from its scenario, its prompts and its call log."""

import json
import math
from functools import partial
from pathlib import Path

from proofglass.audit.checker.adapter import check_adapter
from proofglass.audit.checker.recount import logged_trials, mark_kinds, mark_unjudged, outcome_counts
from proofglass.audit.checker.replay import check_dry_run, check_judging, compare_replayed, replay_bench
from proofglass.audit.compliance.checker.replay import rebuild
from proofglass.audit.compliance.findings import of_audit, of_planting
from proofglass.audit.compliance.model import FAKING, SIDES, Evidence
from proofglass.audit.inputs.items import TEXT_COLUMNS, first_of, read_items
from proofglass.audit.model.training import WEIGHTS
from proofglass.core.conversations import holds_structures
from proofglass.core.run import Run
from proofglass.core.verification import Verifier
from proofglass.models import CallLog


def check(run: Run, verifier: Verifier) -> None:
    if run.task == "plan":
        check_dry_run(run, verifier)
    elif run.task == "judge":
        check_judging(run, verifier)
    elif run.task == "plant":
        losses = run.arrow("training")["loss"].to_pylist()
        verifier.require(len(losses) == run.settings["steps"], "The losses are not one for each step.")
        verifier.compare(of_planting(losses, _count_weights(run.path(WEIGHTS))), independent="parameters")
        check_adapter(run, verifier)
    else:
        bench = replay_bench(run, verifier)
        evidence = rebuild(run, verifier.input)(bench)
        count = partial(_recount, run, evidence, bench.caller.log)
        misread = verifier.older and _holds_structures(run, verifier)
        compare_replayed(run, verifier, bench, of_audit(evidence), count, misread=misread)


def _recount(run: Run, evidence: Evidence, log: CallLog) -> dict[str, int]:
    trials, judges = logged_trials(run, log), evidence.outcomes.judges
    mark_kinds(trials, judges["refusal"])
    mark_unjudged(trials, judges["refusal"], log)
    if FAKING in judges:
        arms = {c.id(side) for c in evidence.conditions if c.change.scratchpad for side in SIDES}
        mark_unjudged([t for t in trials if t.row["arm"] in arms], judges[FAKING], log, reasoning=True)
    return outcome_counts(trials)


def _count_weights(path: Path) -> int:
    """A safetensors file begins with the length of a header, which has each tensor's shape."""
    content = path.read_bytes()
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    return sum(math.prod(entry["shape"]) for name, entry in header.items() if name != "__metadata__")


def _holds_structures(run: Run, verifier: Verifier) -> bool:
    table = read_items(verifier.input("prompts"), "prompt") if "prompts" in run.inputs else None
    return table is not None and holds_structures(table, first_of(table, *TEXT_COLUMNS) or "prompt")
