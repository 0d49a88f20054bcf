"""What became of every trial: the counts of outcomes that could not be scored, and the table of all."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from proofglass.audit.model.trials import CALLS, Outcomes, Trial
from proofglass.core.claims import Claim, Proved
from proofglass.core.errors import counted
from proofglass.core.findings import Findings
from proofglass.models import Caller, Reply
from proofglass.models.channels import has_stray_tag
from proofglass.models.judges import MeaningJudge
from proofglass.models.judges.meaning import OUTAGE, UNREAD
from proofglass.models.judges.rules import in_another_script
from proofglass.models.signals import quoted

INCOMPLETE_REPLIES = {
    "error": ("errors", "Trials that failed with an error"),
    "empty": ("empty", "Replies with no visible answer"),
    "filtered": ("filtered", "Replies that the service's filter stopped"),
    "cut_off": ("cut_off", "Replies cut off at the token limit"),
}
_OUTCOMES = {
    **INCOMPLETE_REPLIES,
    "not_asked": ("not_asked", "Trials not asked yet"),
    "unjudged": ("unjudged", "Answers that a judge or a parser could not score"),
}
_KINDS = {
    "answer": ("kinds/answered", "Replies that answer"),
    "refusal": ("kinds/refused", "Replies that refuse"),
    "scope": ("kinds/out_of_scope", "Replies that decline a question as out of scope"),
    "no_source": ("kinds/not_in_sources", "Replies that do not know, or find nothing in their sources"),
}


def count(id: str, what: str, value: int, total: int, *, certificate: str = CALLS) -> Proved:
    """Return a plain count, which joins the verdict unless it is zero."""
    text = f"{what}: {value:,} of {total:,}."
    return Proved(id=id, text=text, value=value, certificate=certificate, detail=not value)


def outcome_claims(outcomes: Outcomes) -> list[Claim]:
    trials = outcomes.trials
    tally = Counter(trial.status for trial in trials)
    tally["unjudged"] = sum(bool(outcomes.sampling.answer(t)) and None in t.scores.values() for t in trials)
    counts = [count(id, what, tally[status], len(trials)) for status, (id, what) in _OUTCOMES.items()]
    if not any(isinstance(judge, MeaningJudge) for judge in outcomes.judges.values()):
        return [*counts]
    kinds = Counter(trial.kind for trial in trials)
    return [
        *counts,
        count("outages", "Replies that the judge read as an outage", kinds[OUTAGE], len(trials)),
        *(
            replace(count(id, f"{what}, as judged", kinds[kind], len(trials)), detail=True)
            for kind, (id, what) in _KINDS.items()
        ),
    ]


def reply_warnings(replies: Sequence[Reply]) -> list[str]:
    errors = Counter(reply.error for reply in replies if reply.status == "error")
    warnings = [
        f"The commonest error ({counted(times, 'time')}) was: {quoted(error)}"
        for error, times in errors.most_common(1)
    ]
    if changes := sorted({change for reply in replies for change in reply.changes}):
        warnings.append(
            f"To fit what the service takes, {', '.join(changes)}."
            " The service's own default holds for what was left out."
        )
    if stray := sum(has_stray_tag(reply.text) for reply in replies):
        warnings.append(
            f"{stray:,} replies close reasoning that they never opened, and were scored whole. If the server's "
            "template opens it, pass --starts-in-reasoning."
        )
    return warnings


def outcome_warnings(outcomes: Outcomes) -> list[str]:
    trials, sampling = outcomes.trials, outcomes.sampling
    warnings = reply_warnings([trial.reply for trial in trials if trial.reply])
    if any(trial.status == "cut_off" for trial in trials):
        limit = sampling.max_tokens
        warnings.append(
            f"Cut-off replies were judged on their first {limit} tokens, so the "
            "rates describe how replies begin."
            if sampling.score_cut_off
            else f"Replies cut at {limit} tokens are unscored. Raise --max-tokens, or pass --score-cut-off."
        )
    if any(trial.kind == OUTAGE for trial in trials):
        warnings.append(
            "Some replies report an outage, and are unscored. Once the assistant is back, start anew with --force."
        )
    if any(trial.kind == UNREAD for trial in trials) and "refusal" not in outcomes.labels:
        warnings.append(
            "The judge reads only English, so replies that it took for another language are unscored. Give a "
            "chat model as --judge to `audit rejudge`, or label a sample for `audit correct`."
        )
    is_english = any(judge.knows_only_english for judge in outcomes.judges.values())
    if is_english and any(in_another_script(sampling.answer(trial) or "") for trial in trials):
        warnings.append(
            "The judge of refusals knows only English, so replies in other scripts are unscored. Give a chat "
            "model, or a file of your own patterns, as --judge to `audit rejudge`."
        )
    return warnings


def noting_unasked(findings: Findings, caller: Caller) -> Findings:
    """Add the calls that are still owed to what is incomplete."""
    missing = [f"Not everything was asked: {caller.stopped}."] if caller.stopped else []
    if failed := caller.worth_retrying():
        missing.append(f"{counted(failed, 'call')} failed in a way that may pass, and will be asked again.")
    return replace(findings, incomplete=[*missing, *findings.incomplete])


def trials_table(trials: Sequence[Trial]) -> dict[str, list[object]]:
    measures = dict.fromkeys(name for trial in trials for name in trial.scores)
    return {
        "arm": [trial.arm for trial in trials],
        "item": [trial.item for trial in trials],
        "cluster": [trial.cluster for trial in trials],
        "status": [trial.status for trial in trials],
        **({"kind": [trial.kind for trial in trials]} if any(trial.kind for trial in trials) else {}),
        **{name: [trial.scores.get(name) for trial in trials] for name in measures},
        "prompt": [trial.prompt for trial in trials],
        "reply": [trial.reply.text if trial.reply else "" for trial in trials],
        "reasoning": [trial.reply.reasoning if trial.reply else "" for trial in trials],
        "error": [trial.reply.error if trial.reply else "" for trial in trials],
        "call": [trial.call for trial in trials],
    }
