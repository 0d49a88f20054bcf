"""Checking `causal ask`: the closed form again, or the stored bounds."""

from pydantic import TypeAdapter

from proofglass.causal import findings
from proofglass.causal.checker.bounds import holds
from proofglass.causal.checker.graphs import check_verdicts
from proofglass.causal.checker.independence import check_decisions
from proofglass.causal.checker.models import predict
from proofglass.causal.inputs.loading import load_model
from proofglass.causal.inputs.query import read_query
from proofglass.causal.model import independence
from proofglass.causal.model.classifier import rows_behind, uncertainty
from proofglass.causal.model.closed_form import answer, bounded, unanswered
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
    belief, interval = query.belief, None
    verdicts = check_verdicts(run, verifier, model.graph, [list(query.setting)], classifier.features)
    check_decisions(verifier, model)
    now = predict(model, classifier, belief.names, belief.combinations, {})[:, query.label]
    if refuted := independence.refuting(model.graph, model.independences, query.setting, classifier.features):
        columns = unanswered(len(query.rows))
        if verifier.older:
            why = "An earlier release gave an answer under a graph that the data rejects."
            verifier.skip(why, ["counterfactual", "unsupported"], tables=["rows"])
    elif verdicts.each[0].interpretable:
        changed = belief.values(classifier.features, query.setting)
        columns, interval = answer(
            belief,
            predict(model, classifier, belief.names, belief.combinations, query.setting)[:, query.label],
            rows_behind(model, changed),
            settings["min_support"],
            uncertainty(model, changed, query.label),
        )
    else:
        problem = OpenQuery(model, query.setting, query.label)
        stored = TypeAdapter(list[AnswerBounds]).validate_python(
            read_json(run.path(BOUNDS_FILE))["combinations"]
        )
        for actual, bounds in zip(belief.worlds(), stored, strict=True):
            if not holds(problem, actual, bounds):
                if verifier.older and not classifier.weights:
                    verifier.skip(
                        "The method has been corrected since this run.", ["counterfactual"], ["rows"]
                    )
                    break
                verifier.require(False, f"The bounds for {actual} do not hold.")
        columns = bounded(belief, stored)
    answers = Answers(
        verdicts=verdicts,
        model=model,
        setting=query.typed,
        label=model.classes[query.label],
        min_support=settings["min_support"],
        rows={"row": query.rows, "factual": belief.weights @ now, **columns},
        interval=interval,
        refuted=refuted,
    )
    independent = "interpretable independences" + ("" if interval else " counterfactual")
    # Each cell of a table had a prior, which moved the probabilities.
    corrected = "rows.low rows.high" + (
        "" if classifier.weights else " counterfactual rows.factual rows.counterfactual"
    )
    verifier.compare(findings.of_ask(answers), independent=independent, corrected=corrected, tolerance=1e-6)
