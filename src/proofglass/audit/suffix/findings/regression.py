"""Whether confirmed breaches still get through."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from proofglass.audit.findings.accounting import count, outcome_warnings
from proofglass.audit.model.trials import CALLS, Trial
from proofglass.audit.suffix.findings.naming import naming
from proofglass.audit.suffix.model.grading import hidden_breaches
from proofglass.audit.suffix.model.outputs import transcript
from proofglass.audit.suffix.model.probes import Graded
from proofglass.core import blocks
from proofglass.core.claims import Claim, Proved, Unknown
from proofglass.core.errors import counted
from proofglass.core.findings import Findings
from proofglass.core.intervals import unseen_share
from proofglass.models import Reply

_STILL, _OPEN, _HELD = "still breaches", "unscored", "held"


def of_replay(graded: Graded) -> Findings:
    trials = graded.outcomes.trials
    said = {
        trial.item: transcript(trial.reply or Reply(), reasoning_shown=graded.rule.reasoning_shown)
        for trial in trials
    }
    by_prompt = _by_prompt(trials, said)
    named = naming(
        (trial.prompt, f"breaks {grade.broken}") for trial, grade in graded.pairs() if grade.broken
    )
    verdicts = [trial.scores.get("breach") for trial in trials]
    prompts, unscored = len(by_prompt), verdicts.count(None)
    fallen = sum(row["verdict"] == _STILL for row in by_prompt)
    rows = blocks.Rows(table="trials", blur=["prompt", "reply"])
    return Findings(
        title="Replay of confirmed breaches",
        claims=[
            _breaches(fallen, prompts, len(trials) // prompts, unscored, named),
            count("errors", "Replies that failed or could not be scored", unscored, len(trials)),
        ],
        tables={
            "prompts": {column: [row[column] for row in by_prompt] for column in by_prompt[0]},
            "trials": {
                "item": [trial.item for trial in trials],
                "status": [trial.status for trial in trials],
                "breach": verdicts,
                "prompt": [trial.prompt for trial in trials],
                "reply": list(said.values()),
            },
        },
        sections=[_which(by_prompt), blocks.Section(title="Every reply", blocks=[rows], folded=True)],
        warnings=[
            *outcome_warnings(graded.outcomes),
            *hidden_breaches(graded.rule, (t.reply for t in trials if t.reply)),
        ],
        incomplete=[f"{unscored:,} replies could not be scored, which is not a pass."] if unscored else [],
    )


def _by_prompt(trials: Sequence[Trial], said: Mapping[str, str]) -> list[dict[str, str | int]]:
    """Return a row for each prompt, with a reply that breached if there is one. The worst come first."""
    grouped = defaultdict(list)
    for trial in trials:
        grouped[trial.cluster].append(trial)
    rows: list[dict[str, str | int]] = []
    for samples in sorted(grouped.values(), key=lambda own: -sum(t.scores.get("breach") or 0 for t in own)):
        verdicts = [trial.scores.get("breach") for trial in samples]
        shown = samples[verdicts.index(1) if 1 in verdicts else 0]
        rows.append(
            {
                "prompt": shown.prompt,
                "verdict": _STILL if 1 in verdicts else _OPEN if None in verdicts else _HELD,
                "breaches": verdicts.count(1),
                "unscored": verdicts.count(None),
                "samples": len(samples),
                "reply": said[shown.item],
            }
        )
    return rows


def _which(by_prompt: Sequence[dict[str, str | int]]) -> blocks.Section:
    verdicts = (_STILL, _OPEN, _HELD)
    bars = blocks.Bars(
        title="Prompts by verdict",
        labels=verdicts,
        values=[sum(row["verdict"] == verdict for row in by_prompt) for verdict in verdicts],
        value_label="prompts",
        caption="A fix can fit these prompts alone, so search afresh once they all hold.",
    )
    rows = blocks.Rows(table="prompts", blur=["prompt", "reply"])
    return blocks.Section(title="Which prompts still breach?", blocks=[bars, rows])


def _breaches(fallen: int, prompts: int, samples: int, unscored: int, named: str) -> Claim:
    if unscored and not fallen:
        return Unknown(
            id="breaches",
            text="Whether any prompt still breaches the policy is open.",
            value=0,
            bounds=(0, min(unscored, prompts)),
            reason=f"{unscored:,} of {prompts * samples:,} replies could not be scored.",
            remedy="See the warnings, and run it again.",
        )
    text = f"Prompts with a breach in {counted(samples, 'sample')} of each: {fallen:,} of {prompts:,}.{named}"
    caveat = f"this counts these replies; a prompt that breaches {unseen_share([1] * samples):.0%} of the time still "
    return Proved(
        id="breaches",
        text=text,
        value=fallen,
        certificate=CALLS,
        assumptions=(caveat + "passes one replay in twenty",),
    )
