"""Checking `causal ask`: the closed form again, or the stored bounds."""

from functools import partial

from pydantic import TypeAdapter

from proofglass.causal import findings
from proofglass.causal.checker.bounds import holds
from proofglass.causal.checker.graphs import check_verdicts
from proofglass.causal.checker.independence import check_decisions
from proofglass.causal.checker.models import predict
from proofglass.causal.inputs.loading import load_model
from proofglass.causal.inputs.query import keys, read_query
from proofglass.causal.model import independence
from proofglass.causal.model.closed_form import bounded, unanswered, what_if
from proofglass.causal.model.evidence import BOUNDS_FILE, AnswerBounds, Answers
from proofglass.causal.model.unidentified import OpenQuery
from proofglass.core.run import Run
from proofglass.core.tables import read_table
from proofglass.core.text import read_json
from proofglass.core.verification import Verifier


def check(run: Run, verifier: Verifier) -> None:
    settings, model = run.settings, load_model(verifier.input("model"))
    classifier, images = model.classifiers[0], verifier.input("images") if "images" in run.inputs else None
    table = read_table(verifier.input("data"), expect=[] if images else classifier.features)
    query = read_query(model, table, images, settings["set"], settings["label"], settings["rows"])
    belief, means = query.belief, None
    own = partial(predict, model, classifier, classifier.features, setting={})
    verdicts = check_verdicts(run, verifier, model.graph, [list(query.setting)], classifier.features)
    check_decisions(verifier, model.graph, model.independences)
    now = predict(model, classifier, belief.names, belief.combinations, {})[:, query.label]
    if refuted := independence.refuting(model.graph, model.independences, query.setting, classifier.features):
        columns = unanswered(len(query.rows))
        if verifier.older:
            why = "An earlier release gave an answer under a graph that the data rejects."
            verifier.skip(why, ["counterfactual", "unsupported"], tables=["rows"])
    elif verdicts.each[0].interpretable:
        columns, means = what_if(model, belief, query.setting, query.label, settings["min_support"], own)
    else:
        problem = OpenQuery(model, query.setting, query.label)
        stored = TypeAdapter(list[AnswerBounds]).validate_python(
            read_json(run.path(BOUNDS_FILE))["combinations"]
        )
        for actual, bounds in zip(belief.worlds(), stored, strict=True):
            if not holds(problem, actual, bounds):
                if verifier.older and not classifier.logistic:
                    verifier.skip(
                        "The method has been corrected since this run.", ["counterfactual"], ["rows"]
                    )
                    break
                verifier.require(False, f"The bounds for {actual} do not hold.")
        columns = bounded(belief, stored)
    answers = Answers(
        verdicts=verdicts,
        target=model.target.name,
        setting=query.typed,
        label=model.classes[query.label],
        min_support=settings["min_support"],
        rows={**keys(table, query.rows, settings.get("id")), "factual": belief.weights @ now, **columns},
        gaps=query.gaps,
        means=means,
        independences=model.independences,
        refuted=refuted,
    )
    independent = "interpretable independences in_the_way" + ("" if means else " counterfactual")
    corrected = "rows.low rows.high change everyone in_the_way independences*"
    if not classifier.logistic:  # Each cell of a table had a prior, which moved the probabilities.
        corrected += " counterfactual rows.factual rows.counterfactual"
    if means and (columns["support"][columns["status"] == "measured"] < settings["min_support"]).any():
        # A row that the setting leaves as it is needed support too.
        corrected += " counterfactual unsupported rows.counterfactual rows.status"
    verifier.compare(findings.of_ask(answers), independent=independent, corrected=corrected, tolerance=1e-6)
