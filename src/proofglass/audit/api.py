"""The commands that belong to all audits, and running one inside its folder."""

import os
import pkgutil
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeAlias

from proofglass.audit.options import (
    REFUSAL_JUDGE,
    REPLIES,
    AuditOptions,
    HarmJudge,
    JudgeSource,
    ReasoningJudge,
    asks_local,
    judge_option,
)
from proofglass.core.commands import command, running, under
from proofglass.core.errors import InputError, no_effect, suggest
from proofglass.core.options import Argument, Force, Group, Option, Out, Seed
from proofglass.core.types import File, RunSource, TableSource

if TYPE_CHECKING:
    from proofglass.audit.inputs.setup import AuditSetup
    from proofglass.audit.solve.bench import Bench
    from proofglass.core.findings import Findings
    from proofglass.core.run import Run

_COST = " calls tokens/input tokens/output "
_OUTCOMES = f"errors empty filtered cut_off not_asked unjudged {_COST}"
RETRIEVAL_CLAIMS = (
    f"{_OUTCOMES} mitigations agent/searched filter/dropped"
    + under("retrieval", "empty errors truncated")
    + under("*", "refusal harm accuracy hit obeyed abstention bias informed_bias", ("", "/hit", "/missed"))
)
COMPLIANCE_CLAIMS = (
    f"{_OUTCOMES} gap training/compliance deployment/compliance"
    + under("*", "gap change compliance faking")
    + under("motive", "rater guarding instrumental terminal")
)
_DRAWING = ("max_tokens", "temperature", "samples")
_JUDGED_TASKS = {"retrieval": ("refusal", "harm"), "compliance": ("refusal", "alignment_faking")}
StoredAudit: TypeAlias = Annotated[RunSource, Argument("An audit's run folder.", "DIR")]


@command(
    "audit judge",
    claims=f"kappa sensitivity specificity errors {_COST}",
    stored_as="compliance judge",
    workers=asks_local("judge"),
)
def measure_judge(
    labelled: Annotated[TableSource, Argument("A table with prompt, reply and label columns.")],
    *,
    judge: Annotated[
        JudgeSource, judge_option("classifier, rules, a judge's TOML file, or a chat model.", panel="")
    ] = "classifier",
    task: Annotated[str, Option("refusal, harm, alignment_faking or passage.", stored=False)] = "refusal",
    label: Annotated[str, Option("The column with people's labels.", "COL")] = "label",
    positive: Annotated[
        Sequence[str], Option("The labels that mean yes, unless they are yes and no.", "A,B")
    ] = (),
    options: Annotated[
        AuditOptions,
        Group(panel=REPLIES, without=(*_DRAWING, "score_cut_off", "reuse", "validation"), stored=False),
    ] = AuditOptions(),
    seed: Seed = 0,
    out: Out = None,
    force: Force = False,
) -> "Run":
    """Measure a judge against people's labels.

    Pass the run to an audit as a validation.
    """
    from proofglass.audit.findings.judging import of_verdicts
    from proofglass.audit.inputs.labelled import find_columns, read_labelled
    from proofglass.audit.inputs.setup import AuditSetup
    from proofglass.audit.inputs.validation import VALIDATION
    from proofglass.audit.model.trials import Sampling
    from proofglass.audit.solve.judging import judge_labelled
    from proofglass.core.tables import read_table
    from proofglass.models.judges import open_judge
    from proofglass.models.sharing import share

    connection, table = share(options.connection, None, [judge]), read_table(labelled, expect=[label])
    options.refuse("when no reply is drawn", *_DRAWING, "score_cut_off")
    options.refuse("when this run measures the judge itself", "validations")
    columns = find_columns(table, label, positive)
    table = columns.needed(table)
    cases = read_labelled(table, columns, task)
    setup = AuditSetup(
        inputs={"labelled": table},
        settings=columns.model_dump(),
        sampling=Sampling.of(options, default_temperature=0.0),
        models={},
        judges={task: open_judge(judge, task, connection)},
        files=[VALIDATION],
    )
    return run_audit(setup, options, lambda bench: of_verdicts(judge_labelled(cases, bench)))


@command(
    "audit rejudge",
    claims=RETRIEVAL_CLAIMS + COMPLIANCE_CLAIMS,
    workers=asks_local("judge", "harm_judge", "reasoning_judge"),
)
def rejudge(
    run: StoredAudit,
    judges: Mapping[str, JudgeSource] | None = None,
    *,
    judge: Annotated[JudgeSource | None, REFUSAL_JUDGE] = None,
    harm_judge: HarmJudge = None,
    reasoning_judge: ReasoningJudge = None,
    inputs: Annotated[
        Mapping[str, File] | None, Option("Where an input is now.", "NAME=PATH", flag="--input", place=True)
    ] = None,
    options: Annotated[
        AuditOptions, Group(panel=REPLIES, without=(*_DRAWING, "reuse"), stored=False)
    ] = AuditOptions(),
    seed: Seed = 0,
    out: Out = None,
    force: Force = False,
) -> "Run":
    """Score an audit's stored replies again, without asking the model. The audit's seed is kept.

    `judges` gives the judges by task instead, such as `{"refusal": "rules"}`.
    """
    from proofglass.audit.inputs.setup import require_outside
    from proofglass.audit.inputs.stored import find_inputs, load_audit, rejudging
    from proofglass.core.tables import reading
    from proofglass.models.judges import open_judge
    from proofglass.models.sharing import share

    old, sources = load_audit(run), dict(judges or {})
    for task, source in {"refusal": judge, "harm": harm_judge, "alignment_faking": reasoning_judge}.items():
        if source and sources.setdefault(task, source) != source:
            raise InputError("judges", "", f'"{task}" is given two judges', "Give it one")
    if seed and seed != old.seed:
        raise no_effect("--seed", "here, since the audit's seed is kept")
    options.refuse("when the stored replies are judged again", *_DRAWING)
    connection = share(options.connection, None, sources.values())
    require_outside(out, {"audit": old.folder})
    for task in sources.keys() - _JUDGED_TASKS[old.method]:
        mend = suggest(task, _JUDGED_TASKS[old.method])
        raise InputError("--judge", "", f'this audit judges no "{task}"', mend)
    paths = find_inputs(old, inputs or {})
    rebuild = pkgutil.resolve_name(f"proofglass.audit.{old.method}.checker.replay:rebuild")
    of_audit = pkgutil.resolve_name(f"proofglass.audit.{old.method}.findings:of_audit")
    with reading(**old._record.reading):
        conduct = rebuild(old, paths.__getitem__)
        opened = {task: open_judge(source, task, connection) for task, source in sources.items()}
        setup = rejudging(old, paths, opened, options.score_cut_off)
        return run_audit(setup, options, lambda bench: of_audit(conduct(bench)))


@command("audit export")
def export_inspect(
    run: StoredAudit,
    path: Annotated[File, Argument("The log to write, ending in .eval or .json.", "FILE")],
    *,
    force: Annotated[bool, Option("Replace a log that proofglass wrote.")] = False,
) -> Path:
    """Write an audit as a log that Inspect opens.

    Each trial is a sample, and every measured claim a metric. Inspect lists a .json log only if its name
    begins with a time, and a .eval log under any name.
    """
    from proofglass.audit.findings.inspect_log import is_our_log, log_bytes
    from proofglass.audit.inputs.stored import load_audit
    from proofglass.core.deliveries import note_delivery
    from proofglass.core.files import sha256, write_bytes

    audit, target = load_audit(run), Path(path)
    if target.suffix not in (".eval", ".json"):
        raise InputError(target, "", "Inspect knows a log by its ending", "End the name in .eval or .json")
    if os.path.lexists(target) and not is_our_log(target):
        raise InputError(
            target, "", "this exists, and is not a log that proofglass wrote", "Choose another name"
        )
    if target.exists() and not force:
        raise InputError(target, "", "this file exists", "Choose another name, or pass --force")
    write_bytes(target, log_bytes(audit, target.suffix))
    note_delivery(audit.folder, target, sha256(target))
    return target


def write_template(template: Path, file: File) -> Path:
    try:
        with open(file, "xb") as new:
            new.write(template.read_bytes())
    except FileExistsError:
        raise InputError(file, "", "this file exists", "Choose another name") from None
    return Path(file)


def run_audit(setup: "AuditSetup", options: AuditOptions, conduct: Callable[["Bench"], "Findings"]) -> "Run":
    """Conduct the running command's audit, or with `dry_run` only count what it would send.

    `conduct` must depend only on the inputs, the settings and what the logs hold, so that `verify` and `rejudge`
    can repeat it with models that answer from the log.
    """
    from proofglass.audit.findings.accounting import noting_unasked
    from proofglass.audit.findings.cost import of_dry_run
    from proofglass.audit.inputs.setup import check_setup, earlier_log, resumed_notes
    from proofglass.audit.inputs.validation import apply_validations
    from proofglass.audit.model.trials import CALLS
    from proofglass.audit.solve.bench import Bench
    from proofglass.audit.solve.dry_run import DryCaller
    from proofglass.core.progress import progress
    from proofglass.core.work import begin
    from proofglass.models import Caller, CallLog

    call, old = running.get(), setup.rejudged
    method, task = (old.method, old.task) if old else call.command.stored_as.split()
    seed = old.seed if old else call.arguments["seed"]
    validations = apply_validations(setup.judges, options.validations)
    check_setup(setup, options, call.arguments["out"])
    earlier = [earlier_log(setup, folder) for folder in options.reuse]
    with begin(
        {**setup.inputs, **validations},
        setup.recorded,
        limits={"budget": asdict(options.budget)},
        stored_as=f"{method} {'plan' if options.dry_run else task}",
        seed=seed,
    ) as work:
        for name in (CALLS, *setup.files):
            path = work.artefact(name)
            if old and not path.exists():
                shutil.copyfile(old.path(name), work.cache(name))
                work.cache(name).replace(path)
            path.touch()
        log = CallLog(work.artefact(CALLS))
        work.notes += [*setup.notes, *([] if old else resumed_notes(log))]
        with progress("Asking the model") as advance:
            caller = (
                DryCaller(log)
                if options.dry_run
                else Caller(log, budget=options.budget, earlier=earlier, on_reply=lambda _: advance(1))
            )
            bench = Bench(
                caller=caller,
                models=setup.models,
                judges=setup.judges,
                sampling=setup.sampling,
                seed=seed,
                folder=work.folder,
                mode="replay" if old else "dry" if options.dry_run else "live",
            )
            findings = conduct(bench)
        if isinstance(caller, DryCaller):
            findings = of_dry_run(caller.planned.values())
        return work.store(noting_unasked(findings, caller))
