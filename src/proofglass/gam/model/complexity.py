"""How hard each question is for a given model, read from its structure alone."""

import math
from typing import NamedTuple

from proofglass.gam.model.segments import segments
from proofglass.gam.model.structure import Binned, CurveTerm, Model, NetworkTerm, TableTerm, TreesTerm


class Forecast(NamedTuple):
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
        cuts = {cut for t in terms if isinstance(t, Binned) for cut in t.cuts[t.features.index(i)].tolist()}
        cuts |= {cut for term in terms if isinstance(term, CurveTerm) for cut in term.breaks.tolist()}
        domain = feature.domain
        inside = sum(domain.low < cut <= domain.high for cut in cuts) + 1
        if domain.values is None and (domain.codes or domain.gaps):
            inside = len(segments(model, i))
        counts.append((inside if domain.values is None else len(domain.values)) + len(domain.extras))
    return counts


def steps(model: Model, two_sided: bool) -> list[Forecast]:
    """Return the plan. Times are orders of magnitude for one core."""
    if model.trees is not None:
        return _tree_steps(model, model.trees, two_sided)
    units, pairs, sizes = len(model.groups), len(model.pairs), cells(model)
    sides = 2 if two_sided else max(model.outputs - 1, 1)
    networks = sum(isinstance(term, NetworkTerm) for term in model.terms)
    smooth = [term for term in model.terms if not isinstance(term, TableTerm)]
    listed = all(model.features[i].domain.values is not None for term in smooth for i in term.features)
    sorting = f"{_about(1e-7 * units * sides)} per row"
    search = f"{_about(1e-4 * (units + pairs) * sides)} per row if bounds prune well; up to the time limit"
    bounded = "proved, or bounds at the time limit"
    easy = not pairs and model.outputs == 1 and not networks
    plan = []

    def add(question: str, command: str, complexity: str, algorithm: str, answer: str, cost: str) -> None:
        plan.append(Forecast(question, f"gam {command}", complexity, algorithm, answer, cost))

    def add_sum(question: str, command: str, complexity: str, algorithm: str) -> None:
        algorithm += "; box splitting for each network, once" if networks else ""
        answer = "proved" if complexity == "P" else bounded
        cost = search if complexity == "NP-hard" else sorting
        add(question, command, complexity, algorithm, answer, cost)

    if pairs:
        add("check", "explain --check", "coNP-complete", "branch and bound on dual bounds", bounded, search)
        add(
            "sufficient",
            "explain",
            "in Σ₂P",
            "witnesses that refute sets, then branch and bound",
            bounded,
            search,
        )
        add(
            "contrastive",
            "explain",
            "NP-complete",
            "bounded listing of sets, then branch and bound",
            bounded,
            search,
        )
    else:
        complexity, algorithm = ("P", "sort") if sides == 1 else ("NP-hard", "sort, then branch and bound")
        add_sum("check", "explain --check", "coNP-complete" if networks else "P", "sum of worst cases")
        add_sum("sufficient", "explain", "in Δ₂P" if networks else complexity, algorithm)
        add_sum("contrastive", "explain", "NP-complete" if networks else "P", "sort")
    complexity = "in Σ₂P" if pairs else "NP-hard" if sides > 1 or networks else "P for fixed k"
    add("smallest", "explain --smallest", complexity, "listing of sets by size", bounded, search)
    cost = f"{_about(5e-8 * (units + 3 * pairs))} per row"
    add("shap", "explain", "P", "closed form against the background", "proved", cost)

    if easy:
        share = ("convolution of rounded scores", "proved bounds", f"{_about(5e-3 * units)} per held set")
        shap = ("convolution under Gauss-Legendre quadrature", share[1], f"{_about(2e-4 * units**3)} per row")
    elif listed and not networks and math.prod(size + 1 for size in sizes) <= 100_000:
        share = shap = ("enumeration", "proved bounds", f"{_about(1e-7 * units * math.prod(sizes))} per row")
    else:
        share = ("sampling", "measured", f"{_about(5e-4 * (units + pairs))} per row")
        shap = ("sampling of orders", "measured", f"{_about(5e-4 * units * (units + pairs))} per row")
    add("share", "count", "#P-complete", *share)
    add("decision_shap", "count --shap", "#P-complete", *shap)

    continuous = len(smooth) == units and not any(
        f.domain.integer or f.domain.values or f.domain.missing for f in model.features
    )
    algorithm = "reachable sums as intervals" if easy else "enumeration, or a walk to the boundary"
    complexity = "P" if easy and continuous else "coNP-complete"
    cost = f"{_about(2e-5 * sum(sizes))} per feature; up to the time limit"
    add("redundant", "examine", complexity, algorithm, "proved, or unknown", cost)
    answer = "proved, but unknown for a network's inputs" if networks else "proved"
    cost = f"{_about(0.01 + 0.1 * pairs / units)} per feature"
    complexity = "coNP-hard" if networks else "P"
    add("monotone", "examine --increasing", complexity, "neighbouring values, worst partners", answer, cost)
    algorithm = "fronts of cost and gain" if easy else "branch and bound over actions"
    cost = f"{_about(1e-7 * sum(sizes))} per row" if easy else search
    add("recourse", "recourse", "NP-hard", algorithm, bounded, cost)
    return plan


def _tree_steps(model: Model, trees: TreesTerm, two_sided: bool) -> list[Forecast]:
    units, sizes = len(model.groups), cells(model)
    # One pass over the leaves of every side is the unit of work.
    once = 3e-8 * len(trees.leaves) * (2 if two_sided or model.outputs > 1 else 1)
    bounded, split = "proved, or bounds at the time limit", "branch and bound on each tree's lowest leaf"
    hitting = f"sets that hit every witness, then {split}"

    def search(passes: float, each: str = "row") -> str:
        return f"{_about(passes * once)} per {each} if bounds prune well; up to the time limit"

    counting = ("sampling", "measured", f"{_about(500 * once)} per row")
    if math.prod(size + 1 for size in sizes) <= 100_000 and not model.features[-1].offset:
        counting = ("enumeration", "proved bounds", f"{_about(once * math.prod(sizes) / 10)} per row")
    plan = [
        ("check", "explain --check", "coNP-complete", split, bounded, search(5)),
        ("sufficient", "explain", "in Σ₂P", hitting, bounded, search(units**2 / 3)),
        (
            "contrastive",
            "explain",
            "NP-complete",
            f"{split}, for one more change at a time",
            bounded,
            search(2),
        ),
        ("smallest", "explain --smallest", "in Σ₂P", hitting, bounded, search(units**2)),
        (
            "shap",
            "explain",
            "P",
            "closed form for each leaf against the background",
            "proved",
            f"{_about(5 * once)} per row",
        ),
        ("share", "count", "#P-complete", *counting),
        ("decision_shap", "count --shap", "#P-complete", *counting),
        (
            "redundant",
            "examine",
            "coNP-complete",
            f"a walk to the boundary, or {split}",
            "proved, or unknown",
            search(1000, "feature"),
        ),
        (
            "monotone",
            "examine --increasing",
            "coNP-complete",
            f"{split}, for neighbouring values",
            "proved, or unknown",
            search(1000, "feature"),
        ),
        ("recourse", "recourse", "NP-hard", f"{split} within a budget", bounded, search(100)),
    ]
    return [Forecast(question, f"gam {command}", *rest) for question, command, *rest in plan]


def _about(seconds: float) -> str:
    power = max(round(math.log10(seconds)), -6)
    unit = min(power // 3, 0)
    return f"{10 ** (power - 3 * unit):,} {('µs', 'ms', 's')[unit + 2]}"
