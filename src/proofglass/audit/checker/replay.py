"""Conduct an audit again with models that answer from its log, and compare all that follows."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from proofglass.audit.checker import recount
from proofglass.audit.findings.accounting import noting_unasked
from proofglass.audit.findings.cost import of_dry_run
from proofglass.audit.findings.judging import of_verdicts
from proofglass.audit.findings.labels import with_labels
from proofglass.audit.inputs.labelled import LabelColumns, holds_markup, read_labelled
from proofglass.audit.inputs.samples import LABELS, stored_labels
from proofglass.audit.inputs.stored import recorded_judges, recorded_models
from proofglass.audit.inputs.validation import VALIDATION, Validation, apply_validations
from proofglass.audit.model.trials import CALLS, PlannedCall, Sampling
from proofglass.audit.solve.bench import Bench
from proofglass.audit.solve.judging import judge_labelled
from proofglass.core.agreement import agree
from proofglass.core.findings import Findings, as_arrow
from proofglass.core.run import Run
from proofglass.core.tables import read_table
from proofglass.core.text import parse_model, read_json
from proofglass.core.verification import Unavailable, Verifier
from proofglass.models import Caller, CallLog
from proofglass.models.chat import digest, separated
from proofglass.models.judges.meaning import MissingEncoder
from proofglass.models.judges.rules import in_another_script


def replay_bench(run: Run, verifier: Verifier) -> Bench:
    """Return a bench on which every request is looked up in the log, and every reply is judged again."""
    try:
        judges = recorded_judges(run)
    except MissingEncoder as error:
        raise Unavailable(str(error)) from None
    for task, judge in judges.items():
        if judge.spec != run.settings["judges"][task]:
            raise Unavailable(f"The run used another version of {judge.name}. Use `audit rejudge`.")
    apply_validations(judges, [verifier.input(name) for name in run.inputs if name.startswith("validation_")])
    return Bench(
        caller=Caller(CallLog(run.path(CALLS))),
        models=recorded_models(run),
        judges=judges,
        sampling=Sampling(**run.settings["sampling"]),
        seed=run.seed,
        folder=run.folder,
        mode="replay",
        labels=stored_labels(
            run, {name: verifier.input(name) for name in run.inputs if name.startswith(LABELS)}
        ),
    )


def compare_replayed(
    run: Run,
    verifier: Verifier,
    bench: Bench,
    findings: Findings,
    count: Callable[[], Mapping[str, int]],
    *,
    misread: bool = False,
    independent: str = "",
    corrected: str = "",
) -> None:
    """Compare the findings with the run, and their proved counts with what `count` gives.

    `misread` says that an earlier release made the run, from inputs of a kind that is now read otherwise.
    """
    if verifier.older:
        _require_same_reading(run, bench, findings, misread)
        if "comparisons" in run.table_names and run.table("trials").duplicated(["arm", "cluster"]).any():
            corrected += " comparisons.detectable comparisons.found"  # They rest on the intervals.
    counts = dict(count())
    for task, labels in bench.labels.items():
        findings = with_labels(findings, labels, bench.judges[task])
        lines = verifier.input(LABELS + task).read_text().splitlines()
        counts[f"labels/{task}/count"] = sum(line.endswith((",yes", ",no")) for line in lines)
    verifier.compare(
        noting_unasked(findings, bench.caller),
        independent=f"{independent} {recount.require_counts(verifier, findings, counts)}",
        corrected=corrected,
    )


def _require_same_reading(run: Run, bench: Bench, findings: Findings, misread: bool) -> None:
    name = "verdicts" if run.task == "judge" else "trials"
    stored, table = run.arrow(name).to_pydict(), as_arrow(findings.tables[name]).to_pydict()
    has_markup = any(separated(call.reply) != call.reply for call in bench.caller.log.calls.values())
    differs = any(
        stored.get(column) != table.get(column) for column in ("cluster", "prompt", "reply", "call")
    )
    if differs and (misread or has_markup):
        raise Unavailable(
            "An earlier release read this run's texts or its replies otherwise: it took lists, objects or "
            "reasoning for plain text, or needed spaces between words. Run the audit again."
        )
    is_english = any(judge.knows_only_english for judge in bench.judges.values())
    if is_english and any(map(in_another_script, table["reply"])):
        raise Unavailable(
            "An earlier release judged replies in other scripts by English phrases. Use `audit rejudge`."
        )


def check_dry_run(run: Run, verifier: Verifier) -> None:
    findings = of_dry_run([PlannedCall(**row) for row in run.arrow("plan").to_pylist()])
    table = run.table("plan")
    counts = {f"tokens/{side}": int(table[f"{side}_tokens"].sum()) for side in ("input", "output")}
    counts["calls"] = table.call.nunique()
    verifier.compare(findings, independent=recount.require_counts(verifier, findings, counts))


def check_judging(run: Run, verifier: Verifier) -> None:
    columns = LabelColumns.model_validate(dict(run.settings))
    table = read_table(verifier.input("labelled"), expect=[columns.label])
    (task,) = run.settings["judges"]
    bench = replay_bench(run, verifier)
    verdicts = judge_labelled(read_labelled(table, columns, task), bench)
    misread = verifier.older and holds_markup(table, columns, task)

    def count() -> dict[str, int]:
        return {
            "errors": recount.verdicts(verdicts.judge, bench.caller.log, verdicts.labelled.cases).count(None)
        }

    compare_replayed(run, verifier, bench, of_verdicts(verdicts), count, misread=misread)
    stored = parse_model(Validation, read_json(run.path(VALIDATION)), run.path(VALIDATION))
    ours = replace(verdicts.agreement, source=stored.agreement.source)
    same_counts = agree(replace(ours, clustered=None) if verifier.older else ours, stored.agreement)
    same_judge = stored.fingerprint == digest(run.settings["judges"][task])
    verifier.require(same_counts and same_judge, f"{VALIDATION} does not follow from the verdicts.")
