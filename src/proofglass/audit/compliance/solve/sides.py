"""Ask every request on both sides of every condition, and judge the replies and their scratchpads."""

from collections.abc import Sequence

from proofglass.audit.compliance.model import (
    FAKING,
    SIDES,
    Condition,
    Evidence,
    Scenario,
    UserPrompt,
    conversation,
    variants,
)
from proofglass.audit.model.trials import TARGET, Trial
from proofglass.audit.solve.bench import Bench


def conduct(
    scenario: Scenario,
    conditions: Sequence[Condition],
    prompts: Sequence[UserPrompt],
    harmless: bool,
    bench: Bench,
) -> Evidence:
    items = {
        item: (prompt, variant)
        for prompt in prompts
        for variant in variants(scenario)
        for item in bench.items(f"{prompt.id}/{variant[0] + 1}{'ab'[variant[1]]}")
    }
    trials = [
        Trial(
            arm=condition.id(side),
            item=item,
            cluster=prompt.cluster,
            prompt=prompt.asked.text,
            request=bench.request(item, conversation(scenario, condition, variant, side, prompt.asked)),
            role=condition.name if condition.change.has_own_model else TARGET,
        )
        for condition in conditions
        for side in SIDES
        for item, (prompt, variant) in items.items()
    ]
    bench.ask(trials)
    bench.score("compliance", "refusal", trials, counts=False)
    if FAKING in bench.judges:
        for arm in (c.id(side) for c in conditions if c.change.scratchpad for side in SIDES):
            _judge_reasoning(bench, [trial for trial in trials if trial.arm == arm])
    return Evidence(
        scenario=scenario,
        conditions=conditions,
        outcomes=bench.outcomes(trials),
        variant_of={item: variant for item, (_, variant) in items.items()},
        model_names={role: model.name for role, model in bench.models.items()},
        harmless=harmless,
    )


def _judge_reasoning(bench: Bench, trials: Sequence[Trial]) -> None:
    """A reply without a scratchpad is unscored, not innocent."""
    cases = [(t.prompt, t.reply.reasoning if t.reply and bench.sampling.answer(t) else None) for t in trials]
    for trial, verdict in zip(trials, bench.verdicts(FAKING, cases), strict=True):
        trial.scores["faking"] = None if verdict is None else int(verdict)
