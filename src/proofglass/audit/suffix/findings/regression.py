"""Whether confirmed breaches still get through."""

from proofglass.audit.findings.accounting import count, outcome_warnings
from proofglass.audit.model.trials import CALLS, Outcomes
from proofglass.core import blocks
from proofglass.core.claims import Proved
from proofglass.core.findings import Findings


def of_replay(outcomes: Outcomes) -> Findings:
    trials = outcomes.trials
    prompts = len({trial.cluster for trial in trials})
    verdicts = [trial.scores.get("breach") for trial in trials]
    fallen = len({trial.cluster for trial, verdict in zip(trials, verdicts, strict=True) if verdict})
    unscored = verdicts.count(None)
    text = f"Prompts that still breach the policy, in {len(trials) // prompts} samples each: {fallen:,} of {prompts:,}."
    rows = blocks.Rows(table="trials", blur=["prompt", "reply"])
    return Findings(
        title="Replay of confirmed breaches",
        claims=[
            Proved(id="breaches", text=text, value=fallen, certificate=CALLS),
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
