"""`causal ask`: what the model would have predicted had some concepts been different."""

from functools import partial

from proofglass.causal.inputs.query import Query
from proofglass.causal.model import independence
from proofglass.causal.model.classifier import probabilities
from proofglass.causal.model.closed_form import bounded, unanswered, what_if
from proofglass.causal.model.evidence import AnswerBounds, Answers, Columns, Verdicts
from proofglass.causal.model.stored import CausalModel
from proofglass.causal.model.unidentified import OpenQuery
from proofglass.causal.solve.bounds import bound
from proofglass.core.progress import track


def respond(
    model: CausalModel, query: Query, verdicts: Verdicts, min_support: int, keys: Columns
) -> tuple[Answers, list[AnswerBounds]]:
    """Return the answers, and for a query that is not identified the bounds of each combination."""
    classifier, belief = model.classifiers[0], query.belief
    predict, means, bounds = partial(probabilities, classifier), None, []
    if refuted := independence.refuting(model.graph, model.independences, query.setting, classifier.features):
        columns = unanswered(len(query.rows))
    elif verdicts.each[0].interpretable:
        columns, means = what_if(model, belief, query.setting, query.label, min_support, predict)
    else:
        problem = OpenQuery(model, query.setting, query.label)
        bounds = [bound(problem, actual) for actual in track(belief.worlds(), "Bounding")]
        columns = bounded(belief, bounds)
    factual = predict(belief.values(classifier.features, {}))[:, query.label]
    answers = Answers(
        verdicts=verdicts,
        target=model.target.name,
        setting=query.typed,
        label=model.classes[query.label],
        min_support=min_support,
        rows={**keys, "factual": belief.weights @ factual, **columns},
        gaps=query.gaps,
        means=means,
        independences=model.independences,
        refuted=refuted,
    )
    return answers, bounds
