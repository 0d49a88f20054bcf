"""The default classifier on cohorts whose truth is known, and what its answers and prices say."""

import itertools
import json
from pathlib import Path

import networkx
import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

import proofglass
from benchmarks import cohorts
from proofglass import InputError, causal
from proofglass.causal.inputs.formats import from_text
from proofglass.causal.model.confounding import back_door
from proofglass.causal.model.graph import Graph
from proofglass.causal.model.scores import scores
from proofglass.causal.solve.regression import Regression
from tests import support
from tests.causal.test_answers import verified

SITES = [("site", "drug"), ("site", "died"), ("drug", "died")]


def hospitals(count=3000, seed=0):
    """The hospitals with the sickest patients give the drug most, and it helps."""
    rng = np.random.default_rng(seed)
    site = rng.integers(1, 13, count)
    sickness = np.where(site % 3 == 0, 1.2, -0.6)
    drug = rng.random(count) < special.expit(sickness)
    died = rng.random(count) < special.expit(-0.7 + sickness - 0.5 * drug)
    data = pd.DataFrame(
        {"site": site, "drug": np.where(drug, "yes", "no"), "died": np.where(died, "yes", "no")}
    )
    return data, special.expit(-1.2 + sickness).mean()


def inside(truth, claim):
    return claim.interval[0] < truth < claim.interval[1]


def test_codes_are_found_to_be_categories_and_the_drug_helps():
    data, truth = hospitals()
    model = verified(causal.fit(SITES, data, target="died", intervene=["drug"]))
    run = verified(causal.ask(model, data, set={"drug": "yes"}))
    assert inside(truth, run.claim("counterfactual"))
    assert run.claim("change").interval[1] < 0
    assert (
        causal.ask(model, data[:1].assign(site=13, drug="no"), set={"drug": "yes"}).table("rows").status[0]
        == "unknown"
    )
    estimator = causal.CausalClassifier(SITES, ["drug"]).fit(data[["site", "drug"]], data.died)
    assert estimator.counterfactual(data, {"drug": "yes"}).counterfactual.mean() == pytest.approx(
        truth, abs=0.025
    )


def test_declared_categories_are_neither_numbers_nor_ids():
    data = hospitals(600)[0].assign(site_id=np.arange(600) % 60).drop(columns="site")
    graph = [("site_id", "died"), ("drug", "died")]
    model = verified(causal.fit(graph, data, target="died", intervene=["drug"], categorical=["site_id"]))
    assert len(json.loads(model.path("model.json").read_text())["concepts"][0]["levels"]) == 60
    with pytest.raises(InputError, match='"died" is not among its concepts'):
        causal.fit(graph, data, target="died", intervene=["drug"], categorical=["died"])


def test_a_u_shape_with_gaps_and_ids(tmp_path):
    rng = np.random.default_rng(0)
    bmi, smokes = rng.normal(27, 4, 4000).round(1), rng.random(4000) < 0.3

    def risk(bmi):
        return special.expit(-2 + 0.03 * (bmi - 27) ** 2 + smokes)

    data = pd.DataFrame(
        {
            "patient_id": [f"{row:05}" for row in range(4000)],
            "bmi": bmi,
            "smokes": np.where(smokes, "yes", "no"),
            "died": 1 * (rng.random(4000) < risk(bmi)),
        }
    )
    data.mask(rng.random(data.shape) < [0, 0.05, 0.05, 0.05]).to_csv(
        path := tmp_path / "cohort.csv", index=False
    )
    model = verified(
        causal.fit([("bmi", "died"), ("smokes", "died")], path, target="died", intervene=["bmi"])
    )
    assert any('"died" is empty in' in warning for warning in model.warnings)
    for value in (20, 27, 34):
        run = verified(causal.ask(model, path, set={"bmi": value}))
        assert inside(risk(value).mean(), run.claim("counterfactual"))
        assert run.claim("counterfactual").errors == 0
    assert run.table("rows").patient_id.tolist() == data.patient_id.tolist()
    with pytest.raises(InputError, match="missing value"):
        causal.ask(model, path, set={"bmi": "NA"})


@pytest.mark.parametrize(("case", "truth"), [("site_codes", 0.296), ("u_shape", 0.329)])
def test_generated_cohorts_that_mislead_a_linear_model(case, truth):
    graph, data = (Path(__file__).parent / f"cohorts/{case}.{suffix}" for suffix in ("dot", "csv.gz"))
    target, label, setting = (
        ("died", "yes", {"drug": "yes"}) if case == "site_codes" else ("outcome", "died", {"bmi": 19})
    )
    model = causal.fit(graph, data, target=target, intervene=list(setting))
    assert inside(truth, causal.ask(model, data, set=setting, label=label).claim("counterfactual"))


def test_an_interaction_gives_each_group_its_own_sign_among_three_classes():
    rng = np.random.default_rng(0)
    age, drug = rng.normal(size=3000), rng.integers(2, size=3000)

    def chances(drug):
        return special.softmax(np.column_stack([0 * age, age, 1.5 * age * (drug - 0.5)]), axis=1)

    data = pd.DataFrame({"age": age, "drug": drug, "end": rng.multinomial(1, chances(drug)).argmax(axis=1)})
    model = verified(causal.fit([("age", "end"), ("drug", "end")], data, target="end", intervene=["drug"]))
    for rows, label in itertools.product((age < -0.5, age > 0.5), (0, 2)):
        change = verified(causal.ask(model, data[rows], set={"drug": 1}, label=label)).claim("change")
        assert change.value == pytest.approx((chances(1) - chances(drug))[rows, label].mean(), abs=0.025)
        assert 0.005 < np.diff(change.interval)[0] < 0.08


@pytest.mark.parametrize(
    "shape", [lambda dose: 2.0 * (dose > 50) + (dose > 80), lambda dose: np.sin(dose / 2.5)]
)
def test_steps_and_fine_waves_are_not_smoothed_away(shape):
    rng = np.random.default_rng(0)
    dose = rng.uniform(0, 100, 20_000).round(1)
    data = pd.DataFrame({"dose": dose, "died": rng.random(20_000) < special.expit(shape(dose) - 2)})
    model = verified(causal.fit([("dose", "died")], data, target="died", intervene=["dose"]))
    for value in (20, 46, 49, 50, 50.1, 52, 78, 90):
        claim = causal.ask(model, data[:50], set={"dose": value}).claim("counterfactual")
        assert inside(special.expit(shape(value) - 2), claim)
        assert abs(value - 50) < 3 or np.diff(claim.interval)[0] < 0.16


def many_hospitals(count, spread):
    """The drug is useless, and goes with a hospital's risk."""
    rng = np.random.default_rng(0)
    site = rng.integers(count, size=4000)
    sickness = rng.normal(size=count)[site]
    drug, died = rng.random((2, 4000)) < special.expit([2 * sickness, spread * sickness - 1])
    return pd.DataFrame({"site": site + 1001, "drug": 1 * drug, "died": 1 * died})


@pytest.mark.parametrize(
    ("count", "spread", "as_text"), [(150, 1, False), (150, 0.3, False), (450, 1, True), (1000, 0.35, False)]
)
def test_many_codes_leave_no_confounding_in(count, spread, as_text):
    data = many_hospitals(count, spread)
    data["site"] = "ward " + data.site.astype(str) if as_text else data.site
    model = causal.fit(SITES, data, target="died", intervene=["drug"])
    change = verified(causal.ask(model, data, set={"drug": 1}, min_support=1)).claim("change")
    assert inside(0, change)
    assert 0.01 < np.diff(change.interval)[0] < 0.06


def test_more_codes_than_can_be_fitted_are_refused():
    with pytest.raises(InputError, match="values act as codes"):
        causal.fit(SITES, many_hospitals(800, 1.5), target="died", intervene=["drug"])
    data = many_hospitals(400, 1).assign(died=np.arange(4000) % 4)
    with pytest.raises(InputError, match="1,200 offsets"):
        causal.fit(SITES, data, target="died", intervene=["drug"], categorical=["site"])


def test_two_roundings_of_one_dose_are_not_cut_apart():
    dose = np.repeat([*range(-12, 0), 0.3, 0.1 + 0.2], 50)
    data = pd.DataFrame({"dose": dose, "died": dose > 0.3})
    verified(causal.fit([("dose", "died")], data, target="died", intervene=["dose"]))


def test_a_drug_whose_effect_is_a_product_of_two_numbers():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(4000, 2)), columns=["age", "lab"])
    both = 1.5 * data.age * data.lab
    data["drug"] = 1 * (rng.random(4000) < special.expit(both))
    data["died"] = rng.random(4000) < special.expit(both * data.drug - 1)
    graph = [*itertools.product(["age", "lab"], ["drug", "died"]), ("drug", "died")]
    model = verified(causal.fit(graph, data, target="died", intervene=["drug"]))
    run = causal.ask(model, data, set={"drug": 1})
    assert inside((special.expit(both - 1) - special.expit(both * data.drug - 1)).mean(), run.claim("change"))
    assert (run.table("rows").counterfactual - special.expit(both - 1)).abs().mean() < 0.03


@pytest.mark.parametrize("kind", cohorts.KINDS)
def test_a_few_cohorts_of_each_kind(kind):
    found = [cohorts.judged(cohorts.KINDS[kind], seed) for seed in range(5)]
    assert sum(low < truth < high for (low, high), truth in (each["mean"] for each in found)) >= 4
    assert all(
        low <= 0 <= high or low * truth > 0 for (low, high), truth in (each["change"] for each in found)
    )


@pytest.mark.parametrize("classes", [2, 3])
def test_the_fit_and_its_held_out_loss_are_those_of_refitting(classes):
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(120, 5))
    labels = rng.multinomial(1, special.softmax(inputs[:, :classes], axis=1)).argmax(axis=1)
    ours, theirs = (
        Regression.fit(inputs, np.eye(classes)[labels]),
        LogisticRegression(C=1 if classes == 2 else 0.5, fit_intercept=False, tol=1e-8),
    )
    assert special.softmax(inputs @ ours.by_class(), axis=1) == pytest.approx(
        theirs.fit(inputs, labels).predict_proba(inputs), abs=0.005
    )
    refits = [
        theirs.fit(np.delete(inputs, row, 0), np.delete(labels, row)).predict_log_proba(inputs[[row]])[
            0, labels[row]
        ]
        for row in range(120)
    ]
    assert ours.held_out_loss == pytest.approx(-sum(refits), abs=0.3)


@pytest.mark.parametrize("shape", [np.square, np.sin])
def test_a_right_graph_is_not_rejected_for_a_cause_that_is_no_straight_line(shape):
    rng = np.random.default_rng(0)
    cause = rng.normal(size=2000) if shape is np.square else rng.integers(12, size=2000)
    data = pd.DataFrame({"cause": cause, "age": shape(cause) + rng.normal(size=2000)})
    data["drug"], data["died"] = rng.random((2, 2000)) < special.expit([2 * shape(cause), 0 * cause])
    graph = [("cause", "age"), ("cause", "drug"), ("drug", "died")]
    assert not verified(causal.fit(graph, data, target="died", intervene=["drug"])).warnings


def test_a_headline_says_whom_it_covers():
    """Nobody who is frail got the drug."""
    data = pd.DataFrame({"frail": [0] * 600 + [1] * 200, "drug": [0, 1] * 300 + [0] * 200})
    data["died"] = 1 * (np.random.default_rng(0).random(800) < 0.1 + 0.7 * data.frail)
    graph = [("frail", "drug"), ("frail", "died"), ("drug", "died")]
    model = causal.fit(graph, data, target="died", intervene=["drug"])
    run = verified(causal.ask(model, data, set={"drug": 1}))
    some, everyone = run.claim("counterfactual"), run.claim("everyone")
    assert "for the 600 of 800 rows (75.0%) that have support" in some.text
    assert "Left out for lack of support: 200 rows." in run.html()
    assert everyone.bounds == pytest.approx(0.75 * np.array(some.interval) + [0, 0.25])
    assert f"over all 800 rows, against {run.table('rows').factual.mean():.3f} as things are" in everyone.text
    # A row that has the value already keeps its answer, however rare it is.
    rows = verified(causal.ask(model, data, set={"drug": 0}, min_support=5000)).table("rows")
    assert list(rows.status == "measured") == list(data.drug == 0)
    assert list(rows.counterfactual.dropna()) == list(rows.factual[data.drug == 0])


@pytest.mark.parametrize(
    ("graph", "features", "setting", "words"),
    [
        ("site -> {drug died}; drug -> died", None, "drug", "shows no confounding"),
        (
            "site -> {drug died}; drug -> died",
            ["drug"],
            "drug",
            "not the effect of drug on died: the graph shows confounding through site",
        ),
        ("site -> {drug died}; drug -> died; drug <-> died", None, "drug", "through a hidden common cause"),
        ("site -> {drug died}; drug -> died", ["site"], "drug", "the model does not read drug"),
        ("site -> drug", None, "drug", "the graph lacks died"),
    ],
)
def test_the_sentence_says_what_kind_of_answer_it_is(graph, features, setting, words):
    data = hospitals(1500)[0]
    model = causal.fit(
        from_text(f"dag {{ {graph} }}", "text"), data, target="died", intervene=[setting], features=features
    )
    assert words in verified(causal.ask(model, data, set={setting: "yes"})).claim("counterfactual").text


def test_a_confounder_with_gaps_is_named():
    data = hospitals(1500)[0]
    data["site"] = data.site.mask(data.index % 10 == 0)
    model = verified(causal.fit(SITES, data, target="died", intervene=["drug"]))
    assert "where site is empty" in causal.ask(model, data, set={"drug": "yes"}).claim("counterfactual").text


def test_back_doors_are_those_of_d_separation():
    rng = np.random.default_rng(0)
    for _ in range(200):
        nodes = list(rng.permutation(list("wyabcd")))
        edges = [pair for pair in itertools.combinations(nodes, 2) if rng.random() < 0.4]
        given, cut = {node for node in "abcd" if rng.random() < 0.4}, networkx.DiGraph()
        cut.add_nodes_from(nodes)
        cut.add_edges_from(edge for edge in edges if edge[0] != "w")
        found = back_door(Graph(tuple(nodes), tuple(edges)), ["w"], "y", {"w", *given})
        assert (found is None) == networkx.is_d_separator(cut, "w", "y", given)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_scores_are_scikit_learns(classes):
    rng = np.random.default_rng(0)
    first, second = special.softmax(rng.integers(3, size=(2, 500, classes)) * 1.0, axis=2)
    labels = rng.multinomial(1, first).argmax(axis=1)

    def theirs(chances):
        area = metrics.roc_auc_score(
            labels, chances.round(9)[:, 1] if classes == 2 else chances.round(9), multi_class="ovr"
        )
        return {
            "accuracy": np.mean(chances.round(9).argmax(axis=1) == labels),
            "log_loss": metrics.log_loss(labels, chances),
            "auroc": area,
        }

    for name, value in theirs(first).items():
        assert scores(first, labels)[name].estimate().value == pytest.approx(value)
        difference = scores(first, labels)[name].minus(scores(second, labels)[name])
        assert difference.value == pytest.approx(value - theirs(second)[name])
    constant = scores(np.full((500, classes), 1 / classes), labels)["calibration"].estimate()
    assert constant.value == pytest.approx(np.abs(np.bincount(labels) / 500 - 1 / classes).mean())


def test_accuracy_stands_beside_guessing_and_forged_prices_fail(tmp_path):
    data = hospitals()[0]
    run = causal.fit(SITES, data, target="died", intervene=["drug"], features=["drug"])
    guessing = (data.died[run.table("holdout").row] == "no").mean()
    assert run.claim("baseline/accuracy").value == pytest.approx(guessing)
    assert f"{guessing:.1%}" in run.claim("accuracy").text
    assert run.claim("log_loss_cost").interval[0] > 0
    assert run.claim("auroc_cost").interval[0] > 0
    support.edit_claim(folder := support.copy_run(run, tmp_path / "run"), "auroc_cost", value=0.0)
    assert proofglass.verify(folder).failures


def test_a_cost_of_nothing_is_not_called_worse():
    data = hospitals()[0].assign(died=["yes"] * 150 + ["no"] * 2850)
    run = causal.fit(SITES, data, target="died", intervene=["drug"], features=["drug"])
    assert "accuracy is about the same" in run.claim("accuracy_cost").text


def test_held_out_rows_of_one_class_have_no_auroc():
    data = hospitals(40)[0].assign(died=["yes"] + ["no"] * 39)
    run = verified(causal.fit(SITES, data, target="died", intervene=["drug"], holdout=0.05))
    assert run.claim("auroc").status == "unknown"
