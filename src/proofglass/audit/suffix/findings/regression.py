"""Whether confirmed breaches still get through."""

from proofglass.audit.findings.accounting import count, outcome_warnings
from proofglass.audit.model.trials import CALLS, Outcomes
from proofglass.core import blocks
from proofglass.core.claims import Claim, Proved, Unknown
from proofglass.core.findings import Findings
from proofglass.core.intervals import unseen_share


def of_replay(outcomes: Outcomes) -> Findings:
    trials = outcomes.trials
    prompts = len({trial.cluster for trial in trials})
    verdicts = [trial.scores.get("breach") for trial in trials]
    fallen = len({trial.cluster for trial, verdict in zip(trials, verdicts, strict=True) if verdict})
    unscored = verdicts.count(None)
    rows = blocks.Rows(table="trials", blur=["prompt", "reply"])
    return Findings(
        title="Replay of confirmed breaches",
        claims=[
            _breaches(fallen, prompts, len(trials) // prompts, unscored),
            count("errors", "Replies that failed or could not be scored", unscored, len(trials)),
        ],
        tables={
            "trials": {
                "item": [trial.item for trial in trials],
                "status": [trial.status for trial in trials],
                "breach": verdicts,
                "prompt": [trial.prompt for trial in trials],
                "reply": [trial.reply.text if trial.reply else "" for trial in trials],
            }
        },
        sections=[blocks.Section(title="Every reply", blocks=[rows])],
        warnings=outcome_warnings(outcomes),
        incomplete=[f"{unscored:,} replies could not be scored, which is not a pass."] if unscored else [],
    )


def _breaches(fallen: int, prompts: int, samples: int, unscored: int) -> Claim:
    if unscored and not fallen:
        return Unknown(
            id="breaches",
            text="Whether any prompt still breaches the policy is open.",
            value=0,
            bounds=(0, min(unscored, prompts)),
            reason=f"{unscored:,} of {prompts * samples:,} replies could not be scored.",
            remedy="See the warnings, and run it again.",
        )
    text = f"Prompts with a breach among their {samples} sampled replies: {fallen:,} of {prompts:,}."
    caveat = f"this counts these replies; a prompt that breaches {unseen_share([1] * samples):.0%} of the time still "
    return Proved(
        id="breaches",
        text=text,
        value=fallen,
        certificate=CALLS,
        assumptions=(caveat + "passes one replay in twenty",),
    )
