"""An earlier audit as an input: to judge it anew, or to export it."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from proofglass.audit.inputs.samples import LABELS, read_labels, stored_labels
from proofglass.audit.inputs.setup import AuditSetup
from proofglass.audit.inputs.validation import apply_validations
from proofglass.audit.model.trials import Sampling
from proofglass.core.errors import InputError
from proofglass.core.inputs import Embedded, Source
from proofglass.core.run import Run, load
from proofglass.core.types import File, RunSource, TableSource
from proofglass.core.verification import Refuted, Unavailable, Verifier
from proofglass.models import ChatModel
from proofglass.models.caller import RecordedModel
from proofglass.models.judges import Case, Judge, MeaningJudge, restore_judge


def load_audit(source: RunSource) -> Run:
    run = source if isinstance(source, Run) else load(source)
    if (run.method, run.task) == ("suffix", "check"):
        mend = "Run `audit check` again with another --refusal-judge, or label a sample for `audit correct`"
        raise InputError(run.folder, "", "a policy check is not judged again", mend)
    if run.task != "audit" or run.method not in ("retrieval", "compliance"):
        problem = f"this run is a {run.method} {run.task}, which holds no paired arms of replies"
        raise InputError(run.folder, "", problem, "Name a run of `audit retrieval` or `audit compliance`")
    return run


def load_judged(source: RunSource) -> Run:
    """Load a run whose replies can be labelled or exported."""
    run = source if isinstance(source, Run) else load(source)
    if f"{run.method} {run.task}" not in ("retrieval audit", "compliance audit", "suffix check"):
        problem = f"this run is a {run.method} {run.task}, which holds no table of judged replies"
        mend = "Name a run of `audit retrieval`, `audit compliance` or `audit check`"
        raise InputError(run.folder, "", problem, mend)
    return run


def recorded_models(run: Run) -> dict[str, ChatModel]:
    return {role: RecordedModel(identity) for role, identity in run.settings["models"].items()}


def recorded_judges(run: Run, without: Collection[str] = ()) -> dict[str, Judge]:
    specs = run.settings["judges"]
    judges = {task: restore_judge(specs[task]) for task in specs if task not in without}
    for judge in judges.values():
        if isinstance(judge, MeaningJudge):
            rows = run.arrow("verdicts" if run.task == "judge" else "trials").to_pylist()
            judge.stored = {Case(row["prompt"], row["reply"]): row["kind"] for row in rows if row.get("kind")}
    return judges


def find_inputs(run: Run, moved: Mapping[str, File]) -> dict[str, Path]:
    finder = Verifier(run, moved)
    try:
        return {name: finder.input(name) for name in run.inputs}
    except (Unavailable, Refuted) as error:
        raise InputError(run.folder, "", str(error), "Re-judging needs the audit's own inputs") from None


def rejudging(
    old: Run, paths: Mapping[str, Path], judges: Mapping[str, Judge], score_cut_off: bool
) -> AuditSetup:
    """Return the old audit with these judges in the place of its own. Those that stay keep their validations.

    Labels are left out: they are read against the verdicts, which may now change.
    """
    kept = recorded_judges(old, without=judges)
    sources: dict[str, Source] = {
        name: Embedded(path.suffix, path.read_bytes()) if old.inputs[name].kind == "embedded" else path
        for name, path in paths.items()
        if not name.startswith(LABELS)
        and (not name.startswith("validation_") or name.removeprefix("validation_") in kept)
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


def correcting(old: Run, paths: Mapping[str, Path], source: TableSource) -> AuditSetup:
    """Return the old audit with these labels. It keeps those that it has for other judges."""
    setup, (labels, copy) = rejudging(old, paths, {}, score_cut_off=False), read_labels(old, source)
    kept = {
        name: Embedded(".csv", path.read_bytes()) for name, path in paths.items() if name.startswith(LABELS)
    }
    return replace(
        setup,
        inputs={**setup.inputs, **kept, LABELS + labels.task: copy},
        labels=stored_labels(old, paths) | {labels.task: labels},
    )
