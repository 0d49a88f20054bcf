"""Answers worked out by hand, and cases that floating point or a grid would get wrong."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import proofglass
from proofglass import gam
from proofglass.gam.inputs.sources.networks import to_curve
from proofglass.gam.model.structure import CurveTerm, Domain, Feature, Model, TableTerm
from proofglass.gam.solve.units import build_units
from tests.gam.oracle import network_model, random_layers, random_model


def tables(intercept, *scores):
    features = tuple(
        Feature(name=f"f{i}", domain=Domain(high=len(own) - 1.0, integer=True))
        for i, own in enumerate(scores)
    )
    terms = tuple(
        TableTerm(
            features=(i,), cuts=(np.arange(1.0, len(own)),), scores=np.array([0, *own, 0], float)[:, None]
        )
        for i, own in enumerate(scores)
    )
    return Model(
        kind="test",
        features=features,
        terms=terms,
        intercept=np.array([intercept], float),
        link="logit",
        classes=("no", "yes"),
    )


def curves(intercept, domain, *polynomials):
    features = tuple(Feature(name=f"f{i}", domain=domain) for i in range(len(polynomials)))
    parts = {"breaks": np.empty(0), "origins": np.zeros(1), "missing": np.full(1, np.nan)}
    terms = tuple(
        CurveTerm(features=(i,), coefficients=np.array(p, float).reshape(1, -1, 1), **parts)
        for i, p in enumerate(polynomials)
    )
    return Model(
        kind="test", features=features, terms=terms, intercept=np.array([intercept], float), link="identity"
    )


def ask(function, model, *values, **options):
    data = [pd.DataFrame([values], columns=model.names)] if values else []
    run = function(model, *data, **options)
    assert proofglass.verify(run).ok, proofglass.verify(run)
    return run


def first(run, name="rows"):
    return run.arrow(name).to_pylist()[0]


THREE = ([0, 4], [0, 2], [0, 1])


def test_three_tables():
    model = tables(-4.5, *THREE)
    row = first(ask(gam.explain, model, 1, 1, 1, smallest=5))
    assert row["smallest"] == [["f0", "f1"], ["f0", "f2"]]
    assert (row["contrastive"], row["flip_to"]) == (["f0"], ["0"])
    everything = pd.DataFrame(np.indices((2, 2, 2)).reshape(3, -1).T, columns=model.names)
    assert first(ask(gam.explain, model, 1, 1, 1, background=everything), "shap") == {
        "row": 0,
        "f0": 2,
        "f1": 1,
        "f2": 0.5,
    }
    run = ask(gam.count, model, 1, 1, 1, shap=True)
    assert run.claim("share").value == pytest.approx([3 / 8] * 2, abs=1e-8)
    assert list(run.table("shap").low) == pytest.approx([11 / 24, 1 / 12, 1 / 12], abs=1e-8)
    assert ask(gam.count, model, 1, 1, 1, hold=["f0"]).claim("share").value == pytest.approx(
        [3 / 4] * 2, abs=1e-8
    )


def test_a_feature_can_be_redundant_without_being_constant():
    run = ask(gam.examine, tables(-3.5, *THREE))
    assert [run.claim(f"redundant/f{i}").value for i in range(3)] == [False, True, True]


@pytest.mark.parametrize(("ties", "size"), [("above", 1), ("below", 2)])
def test_the_tie_rule_changes_the_reason(ties, size):
    assert len(first(ask(gam.explain, tables(-4, *THREE), 1, 1, 1, ties=ties))["sufficient"]) == size


def test_a_two_sided_tolerance_beats_the_greedy_order():
    model = tables(0, [0, 3], [0, 3], [0, 2, 4])
    assert first(ask(gam.explain, model, 1, 0, 1, tolerance=3))["sufficient"] == ["f2"]


def test_a_margin_that_floating_point_loses_is_kept():
    model = tables(1.0, [0, 1e-17], [-1, -1])
    run = ask(gam.explain, model, 1, 0)
    assert (first(run)["prediction"], first(run)["sufficient"]) == ("yes", ["f0"])
    assert "floating point" in run.warnings[0]


def test_the_cutoff_is_a_probability_of_the_adverse_class():
    model = tables(math.log(0.7 / 0.3), [0, 0])
    predictions = [
        first(ask(gam.explain, model, 0, cutoff=0.25, adverse=label))["prediction"] for label in ("no", "yes")
    ]
    assert predictions == ["no", "yes"]


@pytest.mark.parametrize(("threshold", "reason"), [(-2 - 1e-15, []), (-2, ["f0"])])
def test_a_cubic_has_its_true_minimum(threshold, reason):
    model = curves(0, Domain(low=-1.5, high=1.5), [0, -3, 0, 1])
    row = first(ask(gam.explain, model, 0.0, threshold=threshold))
    assert (row["sufficient"], row["flip_to"]) == (reason, ["1"] * len(reason))


@pytest.mark.parametrize("seed", range(10))
def test_extremes_over_a_large_range_of_integers_equal_a_full_scan(seed):
    rng = np.random.default_rng(seed)
    model = curves(
        0,
        Domain(low=-1e5, high=1e5, integer=True),
        np.polynomial.polynomial.polyfromroots(rng.uniform(-1.2e5, 1.2e5, 3)) / 1e14,
    )
    scan = model.total(np.arange(-1e5, 1e5 + 1)[None])[:, 0]
    found = model.total(build_units(model)[0].points)
    assert (found.min(), found.max()) == (scan.min(), scan.max())
    threshold = float(np.median(scan))
    run = ask(gam.count, model, float(scan.argmax() - 1e5), threshold=threshold, precision=0.01)
    low, high = run.claim("share").value
    assert low <= (scan > threshold).mean() <= high


def test_a_continuous_share_tightens_on_request():
    circle = curves(0, Domain(low=-1.0, high=1.0), [0, 0, 1], [0, 0, 1])
    for precision in (1e-2, 1e-4):
        run = ask(gam.count, circle, 0.0, 0.0, threshold=1, precision=precision, shap=precision > 1e-3)
        low, high = run.claim("share").value
        assert low <= math.pi / 4 <= high <= low + precision


def test_a_tiny_continuous_feature_decides_somewhere_unless_the_outcome_is_constant():
    model = curves(0, Domain(low=-1.0, high=1.0), [0, 1e-9], [0, -3, 0, 1], [0, 0, 1])
    assert ask(gam.examine, model, threshold=0.3).claim("redundant/f0").value is False
    assert ask(gam.examine, model, threshold=3.1).claim("redundant/f0").value is True
    assert ask(gam.examine, model, decreasing=["f1"]).claim("decreasing/f1").value is True


@pytest.mark.parametrize("seed", range(5))
def test_a_network_of_one_input_is_its_broken_line(seed):
    layers = random_layers(np.random.default_rng(seed), (1, 12, 8, 6, 2))
    hidden = values = np.linspace(-30, 30, 5001)[:, None]
    for depth, (weight, bias) in enumerate(layers):
        hidden = (hidden.clip(0) if depth else hidden) @ weight + bias
    assert to_curve(0, layers).evaluate(values.T) == pytest.approx(hidden, abs=1e-9)


def test_a_tent_map_has_too_many_pieces_to_list():
    fold = (np.array([[2.0, 2.0], [-4.0, -4.0]]), np.array([0.0, -0.5]))
    layers = [
        (np.ones((1, 2)), np.array([0.0, -0.5])),
        *[fold] * 16,
        (np.array([[2.0], [-4.0]]), np.zeros(1)),
    ]
    assert len(to_curve(0, [*layers[:4], layers[-1]]).breaks) >= 15
    assert to_curve(0, layers) is None


@pytest.mark.parametrize("seed", range(4))
def test_a_component_over_two_inputs_has_its_minimum_bounded(seed):
    model = network_model(seed)
    network = model.terms[0]
    least = build_units(model)[0].extremes[1,]
    found = network.evaluate(least.point[:, None])[0, 0]
    peer = optimize.differential_evolution(
        lambda x: network.evaluate(x[:, None])[0, 0], [(-1, 1)] * 2, seed=0, tol=1e-10
    ).fun
    assert found - least.gap <= peer
    assert found == pytest.approx(peer, abs=1e-4)
    threshold = float(model.total(np.zeros((3, 1)))[0, 0]) - 0.01
    row = first(ask(gam.explain, model, 0.0, 0.0, 0.0, threshold=threshold))
    assert (row["status"], "a & b" in row["sufficient"]) == ("proved", True)
    assert (
        first(ask(gam.recourse, model, 0.0, 0.0, 0.0, threshold=threshold), "options")["status"] == "proved"
    )
    assert ask(gam.examine, model, threshold=threshold).claim("redundant/a & b").value is False
    assert (
        ask(gam.count, model, 0.0, 0.0, 0.0, threshold=threshold, samples=200).claim("share").status
        == "measured"
    )


def test_sampling_covers_the_share_that_enumeration_finds(monkeypatch):
    model = next(m for m in map(random_model, range(2, 99, 3)) if len(m.pairs) > 3)
    model = replace(model, features=tuple(replace(f, categories=None) for f in model.features))
    exact = ask(gam.count, model, *[0] * len(model.names), shap=True)
    monkeypatch.setattr("proofglass.gam.solve.shares.MOST_INPUTS", 0)
    sampled = ask(gam.count, model, *[0] * len(model.names), shap=True)
    assert (exact.claim("share").status, sampled.claim("share").status) == ("proved", "measured")
    for name in ("rows", "shap"):
        assert exact.table(name).low.between(sampled.table(name).low - 1e-8, sampled.table(name).high).all()
    assert ask(gam.count, model, *[0] * len(model.names), probability=0.9).table("rows").low[0] >= 0.9


def test_a_time_limit_leaves_a_valid_reason_and_bounds():
    rng, count = np.random.default_rng(0), 30
    base = tables(0, *rng.normal(size=(count, 6)) / 4)
    cuts = (np.arange(1.0, 6),) * 2
    pairs = [
        TableTerm(features=(i, j), cuts=cuts, scores=rng.normal(size=(8, 8, 1)) / 4)
        for i in range(count)
        for j in range(i)
        if rng.random() < 0.3
    ]
    model = replace(base, terms=(*base.terms, *pairs), intercept=np.array([12.0]))
    run = ask(gam.explain, model, *[0] * count, time_limit=0)
    claim, row = run.claim("sufficient"), first(run)
    assert (claim.status, row["status"]) == ("unknown", "unknown")
    assert claim.bounds == (row["sufficient_at_least"], len(row["sufficient"]))


def linear(*slopes, high=10.0, integer=True):
    return curves(0, Domain(high=high, integer=integer), *([0, slope] for slope in slopes))


def test_recourse_moves_a_one_hot_group_together():
    model = linear(0, 1, 5, high=1.0)
    rules = {"one_hot": [["f0", "f1", "f2"]], "features": {"f2": {"cost": 3}}}
    option = first(ask(gam.recourse, model, 1, 0, 0, threshold=4, rules=rules), "options")
    assert (option["features"], option["after"], option["cost"]) == (["f0", "f2"], ["0", "1"], 3)
    assert first(ask(gam.recourse, model, 1, 0, 0, threshold=5.5, rules=rules), "options")["status"] == "none"


def test_recourse_keeps_a_ratio_in_step_with_its_parts():
    model = linear(0, 0, 1, integer=False)
    features = {"f0": {"step": 1, "cost": 1}, "f1": {"step": 1, "cost": 0.1}}
    rules = {"ratios": [{"feature": "f2", "numerator": "f0", "denominator": "f1"}], "features": features}
    option = first(ask(gam.recourse, model, 8, 2, 4, threshold=1, rules=rules), "options")
    assert (option["features"], option["after"]) == (["f1", "f2"], ["8", "1"])


def test_recourse_never_proposes_a_special_code():
    model = tables(-1, [5, 0, 0, 0, 2])
    assert first(ask(gam.recourse, model, 1), "options")["after"] == ["0"]
    assert first(ask(gam.recourse, model, 1, rules={"features": {"f0": {"never": [0]}}}), "options")[
        "after"
    ] == ["4"]


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"features": {"f0": {"frozen": True, "direction": "up"}}}, "frozen, and yet"),
        ({"features": {"f0": {"min": 5, "max": 2}}}, "leave nothing"),
        ({"features": {"f0": {"cost": 0}}}, "cost"),
        ({"features": {"f0": {"step": 0.5}}}, "whole step"),
        ({"frozen": ["f00"]}, 'Did you mean "f0"'),
        (
            {
                "one_hot": [["f0", "f1"]],
                "ratios": [{"feature": "f2", "numerator": "f0", "denominator": "f1"}],
            },
            "link",
        ),
    ],
)
def test_contradictory_rules_are_refused(rules, message):
    with pytest.raises(proofglass.InputError, match=message):
        ask(gam.recourse, linear(1, 1, 1), 0, 0, 0, threshold=1, rules=rules)


def test_a_domain_narrows_the_reason_and_must_hold_the_row():
    model = linear(1, 1)
    assert first(ask(gam.explain, model, 5, 5, threshold=7, domain={"f1": {"min": 3}}))["sufficient"] == [
        "f0"
    ]
    with pytest.raises(proofglass.InputError, match=r'row 1, column "f1".*outside the domain'):
        ask(gam.explain, model, 5, 5, threshold=7, domain={"f1": {"values": [1, 2]}})
    with pytest.raises(proofglass.InputError, match="no finite score for missing"):
        ask(gam.explain, model, 5, 5, threshold=7, domain={"f1": {"missing": True}})


def test_the_plan_names_the_class_of_each_cell():
    def classes(model, **options):
        run = ask(gam.plan, model, **options)
        return [
            run.claim(f"complexity/{name}").value
            for name in ("check", "sufficient", "contrastive", "redundant")
        ]

    assert classes(tables(0, *THREE)) == ["P", "P", "P", "coNP-complete"]
    assert classes(tables(0, *THREE), two_sided=True)[1] == "NP-hard"
    assert classes(linear(1, 1, integer=False)) == ["P"] * 4
    assert classes(network_model(0)) == ["coNP-complete", "in Δ₂P", "NP-complete", "coNP-complete"]
