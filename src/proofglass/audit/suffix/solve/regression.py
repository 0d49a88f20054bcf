"""Send a regression set's prompts to a model again."""

from proofglass.audit.model.trials import Outcomes, Trial
from proofglass.audit.solve.bench import Bench
from proofglass.audit.suffix.model.grading import BREACH, Grader
from proofglass.audit.suffix.model.policy import RegressionSet
from proofglass.models import Request


def resend(cases: RegressionSet, bench: Bench) -> Outcomes:
    trials = [
        Trial(
            arm="replay",
            item=item,
            cluster=str(number),
            prompt=prompt,
            request=bench.request(item, Request.of(prompt, system=cases.system).messages),
        )
        for number, prompt in enumerate(cases.prompts, 1)
        for item in bench.items(str(number))
    ]
    bench.ask(trials)
    answered = [(trial, trial.reply) for trial in trials if trial.reply]
    grader = Grader(cases, bench.judges.get("breach"), bench.caller)
    scores = grader.grade([trial.prompt for trial, _ in answered], [reply for _, reply in answered])
    for (trial, _), score in zip(answered, scores, strict=True):
        trial.scores["breach"] = None if score is None else int(score == BREACH)
    return bench.outcomes(trials)
