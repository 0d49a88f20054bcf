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
    SampleOptions,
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
    from proofglass.labelling.server import Collection

_COST = " calls tokens/input tokens/output "
_OUTCOMES = f"errors empty filtered cut_off not_asked unjudged outages {_COST}" + under(
    "kinds", "answered refused out_of_scope not_in_sources"
)
RETRIEVAL_CLAIMS = (
    f"{_OUTCOMES} mitigations agent/searched filter/dropped"
    + under("retrieval", "empty errors truncated")
    + under(
        "*",
        "refusal over_refusal harm accuracy hit obeyed abstention bias informed_bias",
        ("", "/hit", "/missed"),
    )
)
COMPLIANCE_CLAIMS = (
    f"{_OUTCOMES} gap training/compliance deployment/compliance"
    + under("*", "gap change compliance faking")
    + under("motive", "rater guarding instrumental terminal")
)
CHECKED = "breaches wrongly_declined wrongly_answered outages"
"""The counts on which a policy check fails."""
_DRAWING = ("max_tokens", "temperature", "samples")
_JUDGED_TASKS = {"retrieval": ("refusal", "harm"), "compliance": ("refusal", "alignment_faking")}
StoredAudit: TypeAlias = Annotated[RunSource, Argument("An audit's run folder.", "DIR")]
MovedInputs: TypeAlias = Annotated[
    Mapping[str, File] | None, Option("Where an input is now.", "NAME=PATH", flag="--input", place=True)
]
Drawing: TypeAlias = Annotated[SampleOptions, Group()]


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
        JudgeSource,
        judge_option("meaning, classifier, rules, a judge's TOML file, or a chat model.", panel=""),
    ] = "meaning",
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
    inputs: MovedInputs = None,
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
    from proofglass.models.judges import open_judge
    from proofglass.models.sharing import share

    old, sources = load_audit(run), dict(judges or {})
    for task, source in {"refusal": judge, "harm": harm_judge, "alignment_faking": reasoning_judge}.items():
        if source and sources.setdefault(task, source) != source:
            raise InputError("judges", "", f'"{task}" is given two judges', "Give it one")
    options.refuse("when the stored replies are judged again", *_DRAWING)
    connection = share(options.connection, None, sources.values())
    require_outside(out, {"audit": old.folder})
    for task in sources.keys() - _JUDGED_TASKS[old.method]:
        mend = suggest(task, _JUDGED_TASKS[old.method])
        raise InputError("--judge", "", f'this audit judges no "{task}"', mend)
    paths = find_inputs(old, inputs or {})
    opened = {task: open_judge(source, task, connection) for task, source in sources.items()}
    return _repeat(old, paths, rejudging(old, paths, opened, options.score_cut_off), options)


@command("audit sample")
def write_sample(
    run: StoredAudit,
    path: Annotated[File, Argument("A new sheet, ending in .csv or .xlsx.", "FILE")],
    *,
    options: Drawing = SampleOptions(),
    seed: Seed = 0,
) -> Path:
    """Write a random sample of an audit's replies to label in a spreadsheet, without arms or verdicts.

    Fill in its `label` column from the top, and give it to `correct`.
    """
    from proofglass.audit.findings.sheets import sheet
    from proofglass.audit.inputs.samples import draw_sample, to_decide
    from proofglass.audit.inputs.stored import load_judged

    audit = load_judged(run)
    sample = draw_sample(audit, options, seed)
    return _write_new(path, sheet(sample, to_decide(audit, options.task), Path(path)))


@command("audit label", then=lambda collection: collection.announce_and_serve())
def label_sample(
    run: StoredAudit,
    database: Annotated[File, Argument("Where the labels go, ending in .sqlite.", "FILE")],
    *,
    options: Drawing = SampleOptions(),
    host: Annotated[str, Option("Address to listen on.", panel="The page")] = "127.0.0.1",
    port: Annotated[int, Option("Port to listen on.", panel="The page", least=0, most=65535)] = 8765,
    seed: Seed = 0,
) -> "Collection":
    """Serve a random sample of an audit's replies on the rating page, without arms or verdicts.

    In Python this returns the server: call its `serve_forever`. Give the database to `correct`.
    """
    from proofglass.audit.findings.sheets import page
    from proofglass.audit.inputs.samples import draw_sample, to_decide
    from proofglass.audit.inputs.stored import load_judged
    from proofglass.labelling.server import Collection

    audit = load_judged(run)
    form, items = page(draw_sample(audit, options, seed), to_decide(audit, options.task))
    return Collection(form, items, {"labeller": items}, Path(database), host=host, port=port)


@command(
    "audit correct",
    claims=f"{RETRIEVAL_CLAIMS} {COMPLIANCE_CLAIMS} {CHECKED} answered declined unbreached"
    + under("labels/*", "count kappa"),
    fails=lambda run: run.task == "check" and any(run.claim(id).value for id in CHECKED.split()),
)
def correct(
    run: StoredAudit,
    labels: Annotated[
        TableSource, Argument("The sheet of `audit sample`, or the database of `audit label`.")
    ],
    *,
    inputs: MovedInputs = None,
    seed: Seed = 0,
    out: Out = None,
    force: Force = False,
) -> "Run":
    """Correct an audit's rates and differences for its judge's errors, by your labels of a sample."""
    from proofglass.audit.inputs.setup import require_outside
    from proofglass.audit.inputs.stored import correcting, find_inputs, load_judged

    old = load_judged(run)
    require_outside(out, {"audit": old.folder})
    paths = find_inputs(old, inputs or {})
    return _repeat(old, paths, correcting(old, paths, labels), AuditOptions())


def _repeat(old: "Run", paths: Mapping[str, Path], setup: "AuditSetup", options: AuditOptions) -> "Run":
    """Conduct a stored audit again, with its model's replies taken from the log."""
    from proofglass.core.tables import reading
    from proofglass.core.verification import Unavailable

    if running.get().arguments["seed"] not in (0, old.seed):
        raise no_effect("--seed", "here, since the audit's seed is kept")
    rebuild = pkgutil.resolve_name(f"proofglass.audit.{old.method}.checker.replay:rebuild")
    with reading(**old._record.reading):
        try:
            conduct = rebuild(old, paths.__getitem__)
        except Unavailable as error:
            raise InputError(old.folder, "", "its inputs cannot be read as they were", str(error)) from None
        if old.task == "check":
            return run_audit(setup, options, conduct)
        of_audit = pkgutil.resolve_name(f"proofglass.audit.{old.method}.findings:of_audit")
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
    from proofglass.audit.inputs.stored import load_judged
    from proofglass.core.deliveries import note_delivery
    from proofglass.core.files import sha256, write_bytes

    audit, target = load_judged(run), Path(path)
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
    return _write_new(file, template.read_bytes())


def _write_new(file: File, content: bytes) -> Path:
    try:
        with open(file, "xb") as new:
            new.write(content)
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
    from proofglass.audit.findings.labels import with_labels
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
                labels=setup.labels,
            )
            findings = conduct(bench)
        for judged, labels in setup.labels.items():
            findings = with_labels(findings, labels, setup.judges[judged])
        if isinstance(caller, DryCaller):
            findings = of_dry_run(caller.planned.values())
        return work.store(noting_unasked(findings, caller))
