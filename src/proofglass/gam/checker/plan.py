"""Checking `gam plan`: the model must have the shape for which each class is a theorem.

The theorems themselves are the literature's, and are not proved again.
"""

from proofglass.core.run import Run
from proofglass.core.verification import Unavailable, Verifier
from proofglass.gam.checker.candidates import are_amounts, edges
from proofglass.gam.findings.models import of_plan
from proofglass.gam.inputs.question import with_user_domains
from proofglass.gam.model.complexity import cells, steps
from proofglass.gam.model.structure import Binned, CurveTerm, Model, TableTerm, TreesTerm

_THEOREMS = {
    "check": [("pairs", "coNP-complete"), ("networks", "coNP-complete"), ("any", "P")],
    "sufficient": [("pairs", "in Σ₂P"), ("networks", "in Δ₂P"), ("sides", "NP-hard"), ("any", "P")],
    "contrastive": [("pairs", "NP-complete"), ("networks", "NP-complete"), ("any", "P")],
    "smallest": [
        ("pairs", "in Σ₂P"),
        ("networks", "NP-hard"),
        ("sides", "NP-hard"),
        ("any", "P for fixed k"),
    ],
    "shap": [("any", "P")],
    "share": [("any", "#P-complete")],
    "decision_shap": [("any", "#P-complete")],
    "redundant": [("one continuous sum", "P"), ("any", "coNP-complete")],
    "monotone": [("trees", "coNP-complete"), ("networks", "coNP-hard"), ("any", "P")],
    "recourse": [("any", "NP-hard")],
}
"""For each question, the class that goes with the first trait that the model has."""


def check(run: Run, verifier: Verifier) -> None:
    model, two_sided = (
        with_user_domains(verifier.input("model"), run.settings["domain"]).model,
        run.settings["two_sided"],
    )
    if verifier.older and model.kind == "scorecard" and run.claim("cells").value != sum(cells(model)):
        raise Unavailable("An earlier release took another domain from this scorecard.")
    counts = [_count(model, i) for i in range(len(model.features))]
    verifier.require(counts == cells(model), "The features have other numbers of values, bins or pieces.")
    traits = _traits(model, two_sided)
    for step in steps(model, two_sided):
        right = next(name for trait, name in _THEOREMS[step.question] if traits[trait])
        verifier.require(step.complexity == right, f'For this model, "{step.question}" is {right}.')
    is_corrected = traits["networks"] or any(feature.domain.missing for feature in model.features)
    corrected = "complexity/monotone complexity/redundant plan.complexity" if is_corrected else ""
    verifier.compare(of_plan(model, two_sided), independent="*", corrected=corrected)


def _traits(model: Model, two_sided: bool) -> dict[str, bool]:
    tables = [term for term in model.terms if isinstance(term, TableTerm)]
    curves = [term for term in model.terms if isinstance(term, CurveTerm)]
    trees = sum(isinstance(term, TreesTerm) for term in model.terms)
    # Trees of depth two can already give any table of a pair.
    pairs = bool(trees) or any(len(table.features) > 1 for table in tables)
    networks = len(tables) + len(curves) + trees < len(model.terms)
    domains = [model.features[curve.features[0]].domain for curve in curves]
    intervals = sum(not (domain.integer or domain.values or domain.missing) for domain in domains)
    return {
        "trees": bool(trees),
        "pairs": pairs,
        "networks": networks,
        "sides": two_sided or len(model.intercept) > 2,
        "one continuous sum": intervals == len(model.features) and len(model.intercept) == 1 and not pairs,
        "any": True,
    }


def _count(model: Model, i: int) -> int:
    domain = model.features[i].domain
    if domain.values is not None:
        return len(domain.values) + len(domain.extras)
    if domain.codes or domain.gaps:
        return int(are_amounts(model, i, edges(model, i)).sum()) + len(domain.extras)
    starts = {domain.low}
    for term in model.terms_of[i]:
        cuts = term.cuts[term.features.index(i)] if isinstance(term, Binned) else getattr(term, "breaks", ())
        starts.update(max(cut, domain.low) for cut in cuts if cut <= domain.high)
    return len(starts) + domain.missing
