"""An earlier audit as an input: to judge it anew, or to export it."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from proofglass.audit.inputs.setup import AuditSetup
from proofglass.audit.inputs.validation import apply_validations
from proofglass.audit.model.trials import Sampling
from proofglass.core.errors import InputError
from proofglass.core.inputs import Embedded, Source
from proofglass.core.run import Run, load
from proofglass.core.types import File, RunSource
from proofglass.core.verification import Refuted, Unavailable, Verifier
from proofglass.models import ChatModel
from proofglass.models.caller import RecordedModel
from proofglass.models.judges import Judge, restore_judge


def load_audit(source: RunSource) -> Run:
    run = source if isinstance(source, Run) else load(source)
    if run.task != "audit" or run.method not in ("retrieval", "compliance"):
        problem = f"this run is a {run.method} {run.task}, which holds no paired arms of replies"
        raise InputError(run.folder, "", problem, "Name a run of `audit retrieval` or `audit compliance`")
    return run


def recorded_models(run: Run) -> dict[str, ChatModel]:
    return {role: RecordedModel(identity) for role, identity in run.settings["models"].items()}


def recorded_judges(run: Run) -> dict[str, Judge]:
    return {task: restore_judge(spec) for task, spec in run.settings["judges"].items()}


def find_inputs(run: Run, moved: Mapping[str, File]) -> dict[str, Path]:
    finder = Verifier(run, moved)
    try:
        return {name: finder.input(name) for name in run.inputs}
    except (Unavailable, Refuted) as error:
        raise InputError(run.folder, "", str(error), "Re-judging needs the audit's own inputs") from None


def rejudging(
    old: Run, paths: Mapping[str, Path], judges: Mapping[str, Judge], score_cut_off: bool
) -> AuditSetup:
    """Return the old audit with these judges in the place of its own. Those that stay keep their validations."""
    kept = {task: judge for task, judge in recorded_judges(old).items() if task not in judges}
    sources: dict[str, Source] = {
        name: Embedded(path.suffix, path.read_bytes()) if old.inputs[name].kind == "embedded" else path
        for name, path in paths.items()
        if not name.startswith("validation_") or name.removeprefix("validation_") in kept
    }
    apply_validations(kept, [paths[name] for name in sources if name.startswith("validation_")])
    sampling = Sampling(**old.settings["sampling"])
    return AuditSetup(
        inputs=sources,
        settings={name: value for name, value in old.settings.items() if name != "budget"},
        sampling=replace(sampling, score_cut_off=score_cut_off or sampling.score_cut_off),
        models=recorded_models(old),
        judges={**kept, **judges},
        files=[name for name in old.files if name.endswith(".jsonl") and "/" not in name],
        rejudged=old,
    )
