"""Counterfactuals against simulators whose truth is known, and bounds against closed forms."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.tree import DecisionTreeClassifier

import proofglass
from benchmarks.coverage import outcomes
from benchmarks.coverage.causal import CASES, PRICES, SMALL
from proofglass import InputError, causal
from proofglass.causal.demo import GRAPH, draw, simulate
from proofglass.causal.inputs.formats import from_text
from tests import support

BARS = from_text(GRAPH, "text")


def verified(run):
    assert proofglass.verify(run).ok, proofglass.verify(run)
    return run


def test_the_demo_gives_the_known_accuracies_and_errors():
    run = verified(proofglass.demo("causal"))
    known = {"digit,colour": 0.852, "digit,colour,bar": 0.9, "digit,bar": 0.74, "digit": 0.692}
    names = {
        frozenset(claim.id.split("/")[1].split(",")): claim.id.split("/")[1]
        for claim in run.claims
        if claim.id.startswith("accuracy/")
    }
    for features, accuracy in known.items():
        name = names[frozenset(features.split(","))]
        assert run.claim(f"accuracy/{name}").value == pytest.approx(accuracy, abs=0.04)
        assert (run.claim(f"counterfactual_error/{name}").value > 0.1) == ("bar" in features)
    assert run.claim("extractor/error").value < 0.05
    assert run.claim("black_box/accuracy").value == pytest.approx(0.9, abs=0.04)
    assert run.claim("black_box/counterfactual_error").interval[0] > 0.1


def test_estimates_converge_while_an_inadmissible_models_stay_wrong():
    def errors(count):
        data = simulate(count, 1)
        run = causal.fit(
            BARS,
            data,
            target="label",
            intervene=["digit"],
            truth=simulate(count, 1, digit=1),
            set={"digit": 1},
        )
        answer = causal.ask(run, data[data.colour == 1][:1], set={"digit": 1}).claim("counterfactual")
        return (
            abs(answer.value - 0.82),
            np.diff(answer.interval)[0],
            run.claim("counterfactual_error/digit,bar,colour").value,
        )

    small, large = errors(500), errors(100_000)
    assert large[0] < 0.01
    assert large[1] < small[1] / 10
    assert large[2] == pytest.approx(0.288 / 2, abs=0.01)


@pytest.mark.parametrize("case", [*SMALL, *PRICES], ids=lambda case: f"{case.what}: {case.condition}")
def test_intervals_cover_the_truth(case):
    assert np.mean(outcomes(case, 100)) >= 0.9


def test_a_tables_usual_interval_is_neither_too_narrow_nor_too_wide():
    assert 0.93 <= np.mean(outcomes(CASES[0], 300)) <= 0.97


def test_a_rare_outcome_is_not_swamped_and_one_cell_has_nearly_the_exact_interval():
    data = pd.DataFrame({"drug": [0, 1] * 250, "ill": [0] * 494 + [1] * 6})
    model = causal.fit([("drug", "ill")], data, target="ill", intervene=["drug"])
    answer = causal.ask(model, data, set={"drug": 1}).claim("counterfactual")
    trained = data.drop(model.table("holdout").row).query("drug == 1").ill
    assert answer.value == pytest.approx(trained.mean())
    assert answer.interval == pytest.approx(
        tuple(stats.binomtest(trained.sum(), len(trained)).proportion_ci()), abs=1e-3
    )


@pytest.mark.parametrize("numbers", [False, True])
def test_a_bug_in_the_independence_tests_is_found(numbers, monkeypatch):
    data = simulate(400, 0)
    data["colour"] += np.random.default_rng(0).normal(size=400) * numbers
    assert proofglass.verify(causal.fit(BARS, data, target="label", intervene=["digit"])).ok
    monkeypatch.setattr("proofglass.causal.model.independence.holm", lambda p: np.array(p) / 2)
    found = proofglass.verify(causal.fit(BARS, data, target="label", intervene=["digit"]))
    assert any("The test of" in failure for failure in found.failures)


def test_too_little_data_is_unknown():
    data = simulate(2000, 0).query("digit == 0 or colour == 0")
    model = causal.fit(BARS, data, target="label", intervene=["digit"])
    run = verified(causal.ask(model, data[:50], set={"digit": 1}))
    rows = run.table("rows")
    assert list(rows.status == "unknown") == list(rows.counterfactual.isna()) == list(data.colour[:50] == 1)
    assert run.claim("counterfactual").errors == data.colour[:50].sum()
    assert (
        causal.ask(model, data[data.colour == 1][:1], set={"digit": 1}).claim("counterfactual").status
        == "unknown"
    )
    assert not causal.fit(BARS, simulate(2000, 0), target="label", intervene=["digit"]).warnings


def test_an_answer_that_rests_on_a_rejected_independence_is_withheld():
    """The graph lacks drug -> pressure, so holding the pressure fixed would give 0.9 where the truth is 0.18."""
    rng = np.random.default_rng(0)
    drug, age = rng.random((2, 4000)) < 0.5
    pressure = rng.random(4000) < np.where(drug, 0.1, 0.9)
    ill = rng.random(4000) < np.where(pressure, 0.9, 0.1)
    data = pd.DataFrame({"drug": drug, "age": age, "pressure": pressure, "ill": ill}).astype(int)
    graph = [("drug", "ill"), ("pressure", "ill"), ("age", "ill")]
    model = causal.fit(graph, data, target="ill", intervene=["drug"])
    run = verified(causal.ask(model, data.query("drug == 0 and pressure == 1"), set={"drug": 1}))
    assert run.claim("counterfactual").status == "unknown"
    assert "drug and pressure" in run.claim("counterfactual").reason
    assert run.table("rows").counterfactual.isna().all()
    elsewhere = verified(causal.ask(model, data, set={"age": 1}))
    assert elsewhere.claim("counterfactual").status == "measured"
    assert any("drug and pressure" in warning for warning in elsewhere.warnings)


def test_continuous_concepts():
    rng = np.random.default_rng(0)
    age = rng.normal(size=3000)
    dose = age + rng.normal(size=3000)
    data = pd.DataFrame(
        {
            "age": age,
            "dose": dose,
            "level": dose + rng.normal(size=3000),
            "ill": age - dose + rng.logistic(size=3000) > 0,
        }
    )
    graph = [("age", "dose"), ("dose", "level"), ("age", "ill"), ("dose", "ill")]
    model = verified(causal.fit(graph, data, target="ill", intervene=["dose"]))
    rows = verified(
        causal.ask(model, pd.DataFrame({"age": [0.5, 9], "dose": [0, 0]}), set={"dose": 1.5})
    ).table("rows")
    assert rows.low[0] < 1 / (1 + np.exp(1)) < rows.high[0]
    assert (rows.status[1], model.warnings) == ("unknown", ())
    assert causal.fit(
        graph[:1] + graph[2:] + [("age", "level")], data, target="ill", intervene=["dose"]
    ).warnings


def bounds(graph, data, case, setting, features):
    """Fit a model that reads `features` to predict a copy of C, and bound its counterfactual."""
    model = causal.fit(
        from_text(graph, "text"),
        data.assign(Y=data.C),
        target="Y",
        intervene=list(setting),
        features=features,
        holdout=0.01,
    )
    run = verified(causal.ask(model, pd.DataFrame([case]), set=setting))
    assert (run.claim("counterfactual").status, run.claim("interpretable").value) == ("unknown", False)
    return *run.claim("counterfactual").bounds, run.table("rows").status[0], run


@pytest.fixture(scope="module")
def smiles():
    cells = np.repeat(np.arange(8), np.multiply([168, 72, 96, 144, 112, 48, 144, 216], 20))
    return pd.DataFrame({"F": cells // 4, "S": cells // 2 % 2, "C": cells % 2})


def test_the_papers_bounds_are_sharp(smiles):
    case = {"F": 0, "S": 1, "C": 1}
    assert bounds("dag { S -> C F <-> S }", smiles, case, {"S": 0}, ["C"])[:3] == (
        pytest.approx(0, abs=0.01),
        pytest.approx(0.5, abs=0.01),
        "sharp bounds",
    )
    assert bounds("dag { F S -> C S <-> C }", smiles, case, {"S": 0}, ["C"])[:3] == (
        pytest.approx(0, abs=0.01),
        pytest.approx(1, abs=0.01),
        "sharp bounds",
    )


def test_an_instrument_narrows_confounded_bounds_around_the_truth(tmp_path):
    rng = np.random.default_rng(0)
    instrument, hidden, first, second = rng.random((4, 20_000)) < np.c_[[0.5, 0.1, 0.9, 0.2]]
    treated = instrument | hidden
    data = pd.DataFrame(
        {"Z": instrument, "S": treated, "C": np.where(treated, first, second | hidden)}
    ).astype(int)
    low, high, kind, run = bounds(
        "dag { Z -> S -> C S <-> C }", data, {"Z": 0, "S": 0, "C": 0}, {"S": 1}, ["C"]
    )
    assert 0.8 < low < 0.9 < high
    assert kind == "sharp bounds"
    folder = support.copy_run(run, tmp_path / "run")
    support.edit_json(
        folder, "bounds.json", lambda content: content["combinations"][0].update(low=low + 0.01)
    )
    assert any("do not hold" in failure for failure in proofglass.verify(folder).failures)


@pytest.mark.parametrize("seed", range(6))
def test_bounds_hold_the_truth_of_random_models_with_several_affected_nodes(seed):
    rng = np.random.default_rng(seed)
    tables = rng.random((3, 2, 2))
    noise = rng.random((4, 30_000))

    def world(w):
        a = (noise[1] < tables[0, w, 0]) * 1
        b = (noise[2] < tables[1, w, a]) * 1
        return pd.DataFrame({"W": w, "A": a, "B": b, "C": (noise[3] < tables[2, a, b]) * 1})

    data, other = world((noise[0] < 0.5) * 1), world(np.ones(30_000, dtype=int))
    case = data[data.W == 0].value_counts().idxmax()
    low, high, *_ = bounds(
        "dag { W -> A -> B -> C W -> B A -> C }", data, dict(zip(data, case, strict=True)), {"W": 1}, ["C"]
    )
    assert low - 0.02 <= other.C[(data == list(case)).all(axis=1)].mean() <= high + 0.02


def test_the_estimator_reads_only_admissible_features():
    data = simulate(3000, 0)
    concepts = data.drop(columns="label")
    estimator = causal.CausalClassifier(BARS, ["digit"], DecisionTreeClassifier())
    assert cross_val_score(estimator, concepts, data.label).mean() == pytest.approx(0.852, abs=0.02)
    fitted = clone(estimator).fit(concepts, data.label)
    assert fitted.features_ == ["digit", "colour"]
    found = fitted.counterfactual(concepts[:20], {"digit": 1}, draws=30)
    assert list(found.counterfactual) == list(
        fitted.predict_proba(concepts[:20].assign(digit=1, bar=0))[:, 1]
    )
    with pytest.raises(InputError, match="digit -> bar"):
        causal.CausalClassifier(BARS, ["colour"]).fit(concepts, data.label).counterfactual(
            concepts, {"digit": 1}
        )
    images = draw(data, 0)
    seeing = estimator.set_params(extractor=causal.ConceptExtractor()).fit(
        concepts[:1500], data.label[:1500], images[:1500]
    )
    assert seeing.score(images[1500:], data.label[1500:]) > 0.8


def test_probes_on_a_backbone_from_a_folder_of_images(tmp_path, cli):
    transformers = pytest.importorskip("transformers")
    from PIL import Image

    transformers.set_seed(0)
    transformers.ResNetModel(
        transformers.ResNetConfig(embedding_size=16, hidden_sizes=[48], depths=[1])
    ).save_pretrained(tmp_path / "net")
    (tmp_path / "net/preprocessor_config.json").write_text(
        '{"image_processor_type": "ConvNextImageProcessor", "size": {"shortest_edge": 20}, "crop_pct": 1.0}'
    )
    data = simulate(200, 0).assign(image=[f"{k}.png" for k in range(200)]).drop(columns="digit")
    (tmp_path / "images").mkdir()
    for name, image in zip(data.image, draw(simulate(200, 0), 0), strict=True):
        Image.fromarray(image).save(tmp_path / "images" / name)
    data.to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "g.txt").write_text(GRAPH)
    common = [tmp_path / "data.csv", "--images", tmp_path / "images"]
    fit = ["--target", "label", "--intervene", "colour", "--backbone", tmp_path / "net"]
    assert cli("causal", "fit", tmp_path / "g.txt", *common, *fit, "--out", tmp_path / "fit").status == 0
    assert (
        cli(
            "causal",
            "ask",
            tmp_path / "fit",
            *common,
            "--set",
            "colour=1",
            "--rows",
            "0-9",
            "--out",
            tmp_path / "ask",
        ).status
        == 0
    )
    assert proofglass.load(tmp_path / "fit").claim("extractor/error").value < 0.2
    assert [cli("verify", tmp_path / name).status for name in ("fit", "ask")] == [0, 0]


def test_sachs(public_data):
    data = public_data("causal/sachs_discrete.tsv")
    model = verified(
        causal.fit(public_data("causal/sachs_graph.tetrad.txt"), data, target="akt", intervene=["pkc"])
    )
    assert set(model.settings["features"]) == {"pkc", "plc", "pip2", "pip3"}
    assert model.claim("accuracy_cost").interval[0] > 0
    assert verified(causal.ask(model, data, set={"pkc": 2})).claim("counterfactual").status == "measured"


def test_a_column_that_the_graph_lacks_and_a_level_that_the_data_lacks():
    data = simulate(100, 0)
    with pytest.raises(InputError, match=r'column "color".*Did you mean "colour"'):
        causal.fit(BARS, data.rename(columns={"colour": "color"}), target="label", intervene=["digit"])
    with pytest.raises(InputError, match='no level "7"'):
        causal.ask(causal.fit(BARS, data, target="label", intervene=["digit"]), data, set={"digit": 7})


def test_forgeries_fail(tmp_path):
    data = simulate(500, 0)
    model = causal.fit(BARS, data, target="label", intervene=["digit"])
    answers, numbers = causal.ask(model, data, set={"digit": 1}), itertools.count()
    forgeries = [
        (model, lambda folder: support.edit_claim(folder, "accuracy", value=0.99)),
        (
            model,
            lambda folder: support.edit_table(
                folder, "frontier", lambda rows: rows[1]["supports"].append("digit")
            ),
        ),
        (
            model,
            lambda folder: support.edit_json(
                folder, "model.json", lambda stored: stored["classifiers"][0]["table"]["counts"][0].reverse()
            ),
        ),
        (
            answers,
            lambda folder: support.edit_table(
                folder, "rows", lambda rows: rows[9].update(counterfactual=0.0)
            ),
        ),
    ]
    for run, forge in forgeries:
        forge(folder := support.copy_run(run, tmp_path / str(next(numbers))))
        assert proofglass.verify(folder).failures
