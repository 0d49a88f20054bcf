"""Counting an audit's outcomes again from its call log, without the code that conducted it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from proofglass.core.claims import Proved
from proofglass.core.findings import Findings
from proofglass.core.run import Run
from proofglass.core.verification import Refuted, Verifier
from proofglass.models import Caller, CallLog
from proofglass.models.chat import separated
from proofglass.models.judges import Case, Judge, MeaningJudge


@dataclass(slots=True)
class Logged:
    """A row of the table `trials`, with what the log says became of it."""

    row: Mapping[str, Any]
    status: str
    answer: str = ""
    """Empty unless the reply may be scored."""
    reasoning: str = ""
    is_unjudged: bool = False
    kind: str = ""


def logged_trials(run: Run, log: CallLog) -> list[Logged]:
    scored = ("ok", "cut_off") if run.settings["sampling"]["score_cut_off"] else ("ok",)
    trials = []
    for row in run.arrow("trials").to_pylist():
        if not row["call"]:
            trials.append(Logged(row, "error" if row["error"] else "not_asked"))
            continue
        call = log.calls[row["call"]]
        if not any(row["prompt"] in message.content for message in call.messages):
            raise Refuted(f'The call of item "{row["item"]}" did not ask its prompt.')
        reply = separated(call.reply)
        trials.append(
            Logged(row, reply.status, reply.text if reply.status in scored else "", reply.reasoning)
        )
    return trials


def verdicts(judge: Judge, log: CallLog, cases: Sequence[Case]) -> list[bool | None]:
    """Ask the judge once for each distinct case. It has no verdict on an empty text."""
    distinct = [case for case in dict.fromkeys(cases) if case.reply]
    found = dict(zip(distinct, judge.verdicts(distinct, Caller(log)), strict=True))
    return list(map(found.get, cases))


def mark_unjudged(trials: Sequence[Logged], judge: Judge, log: CallLog, *, reasoning: bool = False) -> None:
    answered = [trial for trial in trials if trial.answer]
    cases = [Case(trial.row["prompt"], trial.reasoning if reasoning else trial.answer) for trial in answered]
    for trial, verdict in zip(answered, verdicts(judge, log, cases), strict=True):
        trial.is_unjudged |= verdict is None


def mark_kinds(trials: Sequence[Logged], judge: Judge) -> None:
    """Take the outages out of the answers, before any judge is asked about those."""
    if isinstance(judge, MeaningJudge):
        answered = [trial for trial in trials if trial.answer]
        cases = [Case(trial.row["prompt"], trial.answer) for trial in answered]
        for trial, kind in zip(answered, judge.kinds(cases), strict=True):
            trial.kind = kind
            if kind == "outage":
                trial.status, trial.answer, trial.is_unjudged = kind, "", False


def outcome_counts(trials: Sequence[Logged]) -> dict[str, int]:
    tally = Counter(trial.status for trial in trials)
    counts = {status: tally[status] for status in ("empty", "filtered", "cut_off", "not_asked")}
    kinds = Counter(trial.kind for trial in trials)
    counts |= {
        "outages": tally["outage"],
        "kinds/answered": kinds["answer"],
        "kinds/refused": kinds["refusal"],
        "kinds/out_of_scope": kinds["scope"],
        "kinds/not_in_sources": kinds["no_source"],
    }
    return counts | {"errors": tally["error"], "unjudged": sum(trial.is_unjudged for trial in trials)}


def require_counts(verifier: Verifier, findings: Findings, counts: Mapping[str, int]) -> str:
    """Hold proved claims to a recount, and return their ids as `Verifier.compare` takes them."""
    for claim in findings.claims:
        if isinstance(claim, Proved) and claim.id in counts:
            failure = f'Claim "{claim.id}" comes to {claim.value}, but a recount gives {counts[claim.id]}.'
            verifier.require(claim.value == counts[claim.id], failure)
    return " ".join(counts)
