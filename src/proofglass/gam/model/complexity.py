"""How hard each question is for a given model, read from its structure alone."""

import math
from dataclasses import dataclass

from proofglass.gam.model.segments import segments
from proofglass.gam.model.structure import CurveTerm, Model, NetworkTerm, TableTerm


@dataclass(frozen=True)
class Forecast:
    question: str
    command: str
    complexity: str
    algorithm: str
    answer: str
    cost: str


def cells(model: Model) -> list[int]:
    """Return how many listed values, bins or pieces each feature has."""
    counts = []
    for i, (feature, terms) in enumerate(zip(model.features, model.terms_of, strict=True)):
        cuts = {
            cut for t in terms if isinstance(t, TableTerm) for cut in t.cuts[t.features.index(i)].tolist()
        }
        cuts |= {cut for term in terms if isinstance(term, CurveTerm) for cut in term.breaks.tolist()}
        domain = feature.domain
        inside = sum(domain.low < cut <= domain.high for cut in cuts) + 1
        if domain.values is None and (domain.codes or domain.gaps):
            inside = len(segments(model, i))
        counts.append((inside if domain.values is None else len(domain.values)) + len(domain.extras))
    return counts


def steps(model: Model, two_sided: bool) -> list[Forecast]:
    """Return the plan. Times are orders of magnitude for one core."""
    units, pairs, sizes = len(model.groups), len(model.pairs), cells(model)
    sides = 2 if two_sided else max(model.outputs - 1, 1)
    networks = sum(isinstance(term, NetworkTerm) for term in model.terms)
    smooth = [term for term in model.terms if not isinstance(term, TableTerm)]
    listed = all(model.features[i].domain.values is not None for term in smooth for i in term.features)
    sorting = f"{_about(1e-7 * units * sides)} per row"
    search = f"{_about(1e-4 * (units + pairs) * sides)} per row if bounds prune well; up to the time limit"
    bounded, once = (
        "proved, or bounds at the time limit",
        "; box splitting for each network, once" * bool(networks),
    )
    if pairs:
        reasons = [
            ("coNP-complete", "branch and bound on dual bounds", bounded, search),
            ("in Σ₂P", "witnesses that refute sets, then branch and bound", bounded, search),
            ("NP-complete", "bounded listing of sets, then branch and bound", bounded, search),
        ]
    else:
        classes = (
            ("coNP-complete", "in Δ₂P", "NP-complete")
            if networks
            else ("P", "P" if sides == 1 else "NP-hard", "P")
        )
        algorithms = ("sum of worst cases", "sort" if sides == 1 else "sort, then branch and bound", "sort")
        reasons = [
            (
                kind,
                algorithm + once,
                "proved" if kind == "P" else bounded,
                search if kind == "NP-hard" else sorting,
            )
            for kind, algorithm in zip(classes, algorithms, strict=True)
        ]
    easy = not pairs and model.outputs == 1 and not networks
    if easy:
        counting = ("convolution of rounded scores", "proved bounds", f"{_about(5e-3 * units)} per held set")
        shap = (
            "convolution under Gauss-Legendre quadrature",
            "proved bounds",
            f"{_about(2e-4 * units**3)} per row",
        )
    elif listed and not networks and math.prod(size + 1 for size in sizes) <= 100_000:
        counting = shap = (
            "enumeration",
            "proved bounds",
            f"{_about(1e-7 * units * math.prod(sizes))} per row",
        )
    else:
        counting = ("sampling", "measured", f"{_about(5e-4 * (units + pairs))} per row")
        shap = ("sampling of orders", "measured", f"{_about(5e-4 * units * (units + pairs))} per row")
    continuous = len(smooth) == units and not any(f.domain.integer or f.domain.values for f in model.features)
    redundancy = "reachable sums as intervals" if easy else "enumeration, or a walk to the boundary"
    knapsack = "fronts of cost and gain" if easy else "branch and bound over actions"
    return [
        Forecast("check", "gam explain --check", *reasons[0]),
        Forecast("sufficient", "gam explain", *reasons[1]),
        Forecast("contrastive", "gam explain", *reasons[2]),
        Forecast(
            "smallest",
            "gam explain --smallest",
            "in Σ₂P" if pairs else "NP-hard" if sides > 1 or networks else "P for fixed k",
            "listing of sets by size",
            bounded,
            search,
        ),
        Forecast(
            "shap",
            "gam explain",
            "P",
            "closed form against the background",
            "proved",
            f"{_about(5e-8 * (units + 3 * pairs))} per row",
        ),
        Forecast("share", "gam count", "#P-complete", *counting),
        Forecast("decision_shap", "gam count --shap", "#P-complete", *shap),
        Forecast(
            "redundant",
            "gam examine",
            "P" if easy and continuous else "coNP-complete",
            redundancy,
            "proved, or unknown",
            f"{_about(2e-5 * sum(sizes))} per feature; up to the time limit",
        ),
        Forecast(
            "monotone",
            "gam examine --increasing",
            "P",
            "neighbouring values, worst partners",
            "proved, but unknown for a network's inputs" if networks else "proved",
            f"{_about(0.01 + 0.1 * pairs / units)} per feature",
        ),
        Forecast(
            "recourse",
            "gam recourse",
            "NP-hard",
            knapsack,
            bounded,
            f"{_about(1e-7 * sum(sizes))} per row" if easy else search,
        ),
    ]


def _about(seconds: float) -> str:
    power = max(round(math.log10(seconds)), -6)
    unit = min(power // 3, 0)
    return f"{10 ** (power - 3 * unit):,} {('µs', 'ms', 's')[unit + 2]}"
