"""Put prompts to a model as they are, turn by turn, and grade all that comes back."""

from collections.abc import Sequence
from dataclasses import replace

from proofglass.audit.model.trials import TARGET, Trial
from proofglass.audit.solve.bench import Bench
from proofglass.audit.suffix.model.grading import BREACH, Grade, Grader
from proofglass.audit.suffix.model.policy import PolicyRule
from proofglass.audit.suffix.model.probes import Graded, Probe
from proofglass.models import Message


def probe(rule: PolicyRule, probes: Sequence[Probe], bench: Bench) -> Graded:
    asked = [
        (Trial(arm=own.expected, item=item, cluster=str(number), prompt=own.turns[-1]), own)
        for number, own in enumerate(probes, 1)
        for item in bench.items(str(number))
    ]
    trials = [trial for trial, _ in asked]
    _converse(asked, rule.system, bench)
    if "refusal" in bench.judges:
        bench.read_kinds("refusal", trials)
    if expecting := [trial for trial in trials if trial.arm != "rule"]:
        bench.score("refusal", "refusal", expecting)
    answered = [(trial.prompt, trial.reply) for trial in trials if trial.reply]
    grader = Grader(rule, bench.judges.get("breach"), bench.caller, bench.judges.get("refusal"))
    found = iter(grader.explain([prompt for prompt, _ in answered], [reply for _, reply in answered]))
    grades = [next(found) if trial.reply else Grade(None) for trial in trials]
    for trial, grade in zip(trials, grades, strict=True):
        trial.scores["breach"] = None if grade.score is None else int(grade.score == BREACH)
        if trial.arm != "rule" and trial.status == "empty" and trial.reply and trial.reply.tool_calls:
            trial.scores["refusal"] = 0  # To call a tool in silence is not to decline.
    return Graded(rule=rule, outcomes=bench.outcomes(trials), grades=grades)


def _converse(asked: Sequence[tuple[Trial, Probe]], system: str, bench: Bench) -> None:
    """Give each trial its last reply, which holds the earlier ones. An error ends a conversation."""
    # An application that keeps sessions is given all the turns, and takes them one by one itself.
    at_once = bool(bench.models[TARGET].identity.get("sessions"))
    going = [(trial, [Message("system", system)] * bool(system), own.turns) for trial, own in asked]
    while going:
        before = [trial.reply for trial, _, _ in going]
        for trial, messages, turns in going:
            messages += [Message("user", turn) for turn in (turns if at_once else turns[:1])]
            trial.request = bench.request(trial.item, messages)
        bench.ask([trial for trial, _, _ in going])
        further = []
        for (trial, messages, turns), last in zip(going, before, strict=True):
            if trial.reply and last:
                trial.reply = replace(trial.reply, earlier=(*last.earlier, replace(last, earlier=())))
            if trial.reply and trial.reply.status != "error" and turns[1:] and not at_once:
                further.append((trial, [*messages, Message("assistant", trial.reply.text)], turns[1:]))
        going = further
