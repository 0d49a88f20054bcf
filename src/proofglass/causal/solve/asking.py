"""`causal ask`: what the model would have predicted had some concepts been different."""

from proofglass.causal.inputs.query import Query
from proofglass.causal.model import independence
from proofglass.causal.model.classifier import probabilities, rows_behind, uncertainty
from proofglass.causal.model.closed_form import answer, bounded, unanswered
from proofglass.causal.model.evidence import AnswerBounds, Answers, Verdicts
from proofglass.causal.model.stored import CausalModel
from proofglass.causal.model.unidentified import OpenQuery
from proofglass.causal.solve.bounds import bound
from proofglass.core.progress import track


def respond(
    model: CausalModel, query: Query, verdicts: Verdicts, min_support: int
) -> tuple[Answers, list[AnswerBounds]]:
    """Return the answers, and for a query that is not identified the bounds of each combination."""
    classifier, belief = model.classifiers[0], query.belief
    interval, bounds = None, []
    if refuted := independence.refuting(model.graph, model.independences, query.setting, classifier.features):
        columns = unanswered(len(query.rows))
    elif verdicts.each[0].interpretable:
        changed = belief.values(classifier.features, query.setting)
        columns, interval = answer(
            belief,
            probabilities(model, classifier, changed)[:, query.label],
            rows_behind(model, changed),
            min_support,
            uncertainty(model, changed, query.label),
        )
    else:
        problem = OpenQuery(model, query.setting, query.label)
        bounds = [bound(problem, actual) for actual in track(belief.worlds(), "Bounding")]
        columns = bounded(belief, bounds)
    factual = probabilities(model, classifier, belief.values(classifier.features, {}))[:, query.label]
    answers = Answers(
        verdicts=verdicts,
        model=model,
        setting=query.typed,
        label=model.classes[query.label],
        min_support=min_support,
        rows={"row": query.rows, "factual": belief.weights @ factual, **columns},
        interval=interval,
        refuted=refuted,
    )
    return answers, bounds
