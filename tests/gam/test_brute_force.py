"""Every question against brute force, and through `verify`, on models with ties, pairs, trees and missing values."""

import itertools
import math
import operator
from fractions import Fraction

import numpy as np
import pytest

import proofglass
from proofglass import gam
from proofglass.gam.inputs.decision import decide
from proofglass.gam.options import DecisionOptions
from proofglass.gam.solve.reasoners import reasoner_for
from proofglass.gam.solve.scores import ScaledScores
from tests.gam.oracle import Oracle, frame, indices, random_model, random_trees

SHAPES = {
    "tables": ({"pairs": False}, {}),
    "curves": ({"pairs": False, "smooth": True}, {"ties": "above"}),
    "pairs": ({}, {}),
    "pairs and curves": ({"smooth": True}, {"threshold": 0.1, "ties": "above"}),
    "classes": ({"pairs": False, "outputs": 3, "smooth": True}, {}),
    "classes and pairs": ({"outputs": 3}, {}),
    "tolerance": ({"pairs": False, "smooth": True}, {"tolerance": 2.0}),
    "tolerance and pairs": ({}, {"tolerance": 0.5}),
    "trees": ({}, {}),
    "trees and ties above": ({}, {"threshold": 0.5, "ties": "above"}),
    "trees and classes": ({"outputs": 3}, {}),
    "trees and tolerance": ({}, {"tolerance": 1.0}),
}
shapes = pytest.mark.parametrize("shape", SHAPES)


def problems(shape, count, rows=3, most=5):
    (options, rule), make = SHAPES[shape], random_trees if "trees" in shape else random_model
    for seed in range(1000 * list(SHAPES).index(shape), 1000 * list(SHAPES).index(shape) + count):
        oracle = Oracle(make(seed, most=most, **options), **rule)
        points = oracle.sample(seed, rows)
        yield oracle, points, frame(oracle.model, points), rule


def verified(run):
    found = proofglass.verify(run)
    assert found.ok, found
    return run


@shapes
def test_both_reasons_are_minimum_on_hundreds_of_models(shape):
    for oracle, points, _, rule in problems(shape, 250, rows=2):
        model, columns = oracle.model, np.array(points, dtype=float).T
        found = reasoner_for(
            ScaledScores(model, decide(model, DecisionOptions(**rule)), columns), 60
        ).reasons(columns)
        for k, point in enumerate(points):
            reasons, flips = oracle.minimal_reasons(point), oracle.flipping_sets(point)
            held, flipped = (
                set(p.order[k, : p.size[k]].tolist()) for p in (found.sufficient, found.contrastive)
            )
            assert held in reasons
            assert found.sufficient.least[k] == len(held) == len(reasons[0])
            assert found.contrastive.least[k] == len(flipped) == min(map(len, flips), default=0)
            assert flipped in flips or not flips


@shapes
def test_explain_lists_the_smallest_reasons_checks_a_proposed_one_and_gives_shap(shape):
    for k, (oracle, points, data, rule) in enumerate(problems(shape, 12)):
        run = verified(gam.explain(oracle.model, data, check=["f0"], smallest=3 - k % 2 * 2, **rule))
        for point, row, shap in zip(
            points, *(run.arrow(name).to_pylist() for name in ("rows", "shap")), strict=True
        ):
            reasons = oracle.minimal_reasons(point)
            assert row["status"] == "proved"
            assert row["proposed"] == any(reason <= {0} for reason in reasons)
            if "smallest" in row:
                assert all(indices(names) in reasons for names in row["smallest"])
                assert list(map(len, row["smallest"])) == list(map(len, reasons[:3]))
            output = oracle.outcome(point) if oracle.model.outputs > 1 else 0

            def worth(held, point=point, oracle=oracle, output=output, points=points):
                mixed = (tuple((point if i in held else other)[i] for i in oracle.units) for other in points)
                return sum(oracle.score(other)[output] for other in mixed) / len(points)

            assert [shap[name] for name in oracle.model.names] == pytest.approx(
                oracle.shapley(worth), abs=1e-12
            )


@shapes
def test_shares_and_decision_shap_bracket_the_truth(shape):
    for k, (oracle, points, data, rule) in enumerate(problems(shape, 9, rows=2, most=4)):
        options = [{"hold": ["f0"]}, {"probability": 0.8}][k % 2]
        run = verified(gam.count(oracle.model, data, shap=True, time_limit=0.02, **options, **rule))
        shap = run.table("shap")
        for number, (point, row) in enumerate(zip(points, run.arrow("rows").to_pylist(), strict=True)):
            share = oracle.share(point, indices(row["held"]))
            assert row["low"] <= share <= row["high"]
            assert share >= options.get("probability", 0)
            truth, own = (
                oracle.shapley(lambda held, p=point, o=oracle: o.share(p, held)),
                shap[shap.row == number],
            )
            assert (own.low <= truth).all()
            assert (own.high >= truth).all()
        if run.claim("decision_shap").status == "proved":
            assert (shap.high - shap.low).max() <= 1e-3


@pytest.mark.parametrize("shape", [shape for shape in SHAPES if "tolerance" not in shape])
def test_redundancy_and_monotonicity(shape):
    for oracle, _, _, rule in problems(shape, 25):
        model = oracle.model
        numeric = [feature.name for feature in model.features if feature.categories is None]
        asked = {"increasing": numeric, "decreasing": numeric, "for_class": "y"} if numeric else {}
        run = verified(gam.examine(model, features=model.names, **asked, **rule))
        for i, name in enumerate(model.names):
            runs = list(oracle.neighbours(i))
            assert run.claim(f"redundant/{name}").value is all(
                len(set(map(oracle.outcome, line))) == 1 for line in runs
            )
            if name in numeric:
                steps = [
                    np.subtract(oracle.score(b), oracle.score(a))
                    for line in runs
                    for a, b in itertools.pairwise(line)
                    if b[i] is not None
                ]
                rises = np.concatenate([step if len(step) == 1 else step[1] - step for step in steps])
                assert run.claim(f"increasing/{name}").value is bool((rises >= 0).all())
                assert run.claim(f"decreasing/{name}").value is bool((rises <= 0).all())


@shapes
def test_recourse_is_cheapest_and_each_further_option_differs(shape):
    for k, (oracle, points, data, rule) in enumerate(problems(shape, 24, rows=4)):
        model, rng = oracle.model, np.random.default_rng(k)
        rules = {feature.name: {"cost": float(rng.integers(1, 4))} for feature in model.features}
        for feature in model.features:
            if rng.random() < 0.4:
                one_way = feature.categories is None and rng.random() < 0.6
                rules[feature.name] |= {"direction": "up"} if one_way else {"frozen": True}
        target = "z" if model.outputs == 3 and k % 2 else None
        limits = {"max_changes": [1, 2, 9][k % 3], "margin": 0.5 * (k % 4 == 3 and "threshold" in rule)}
        run = verified(
            gam.recourse(model, data, rules={"features": rules, **limits}, options=2, target=target, **rule)
        )

        def cost(point, other, model=model, rules=rules):
            total = Fraction(0)
            for feature, a, b in zip(model.features, point, other, strict=True):
                own = rules[feature.name]
                if a != b:
                    stuck = b is None or own.get("frozen") or (a is None and not feature.categories)
                    if stuck or (own.get("direction") and b < a):
                        return math.inf
                    total += own["cost"] * (1 if feature.categories else abs(b - a))
            return total

        table = run.table("options")
        for number, point in enumerate(points):
            if target and oracle.outcome(point) == 2:
                continue
            goals = [
                o for o in oracle.inputs if (oracle.outcome(o) == 2 if target else not oracle.keeps(point, o))
            ]
            goals = [o for o in goals if sum(map(operator.ne, o, point)) <= limits["max_changes"]]
            if margin := limits["margin"]:
                low, high = (Fraction(round(rule["threshold"] + sign * margin, 9)) for sign in (-1, 1))
                goals = [o for o in goals if not low <= oracle.score(o)[0] < high]
            options = table[table.row == number]
            for place in range(2):
                least = min((cost(point, other) for other in goals), default=math.inf)
                if least == math.inf:
                    assert list(options.status[place:]) == ["none"] * (1 - place)
                    break
                assert (options.cost.iloc[place], options.status.iloc[place]) == (least, "proved")
                moved = indices(options.features.iloc[place])
                goals = [other for other in goals if any(other[i] == point[i] for i in moved)]


@pytest.mark.parametrize("shape", [shape for shape in SHAPES if "tolerance" not in shape])
def test_reason_codes_are_the_most_harmful_and_are_called_sufficient_only_when_they_are(shape):
    for oracle, points, data, rule in problems(shape, 12, rows=5):
        run = verified(gam.reasons(oracle.model, data, adverse="y", top=2, background=data, **rule))
        rows = run.arrow("reasons").to_pylist()
        assert [row["row"] for row in rows] == [
            k for k, point in enumerate(points) if oracle.outcome(point) == 1
        ]
        for row in rows:
            held, point = indices(row["codes"]), points[row["row"]]
            scores = oracle.score(point)
            rival = 0 if len(scores) == 1 or scores[0] >= scores[2] else 2

            def lead(held, point=point, oracle=oracle, rival=rival, points=points):
                mixed = [
                    oracle.score(tuple((point if i in held else o)[i] for i in oracle.units)) for o in points
                ]
                return sum(s[0] if len(s) == 1 else s[1] - s[rival] for s in mixed) / len(points)

            harms = oracle.shapley(lead)
            if len(scores) == 1 or abs(scores[0] - scores[2]) > 1e-9:
                assert row["shortfalls"] == pytest.approx(
                    [harm for harm in sorted(harms)[::-1][:2] if harm > 1e-12]
                )
                assert row["shortfalls"] == pytest.approx([harms[int(code[1:])] for code in row["codes"]])
            assert row["sufficient"] == any(
                reason <= held for reason in oracle.minimal_reasons(points[row["row"]])
            )
