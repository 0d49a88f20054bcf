"""Imported models score as their own libraries do, and models that are not additive are refused."""

import json

import numpy as np
import pandas as pd
import pytest
from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor
from sklearn import compose, ensemble, impute, linear_model, pipeline, preprocessing, svm

import proofglass
from proofglass import InputError, gam
from proofglass.core.tables import read_table
from proofglass.gam.inputs.cases import read_cases

pytestmark = pytest.mark.filterwarnings("ignore")
FEATURES = ["income", "age", "debt", "region"]


def scores(model, frame):
    return model.total(read_cases(model, read_table(frame)).columns).squeeze()


def targets(loans):
    return {"binary": loans.status, "classes": np.digitize(loans.risk, [0, 1.5]), "number": loans.risk}


def on_the_cuts(model, frame):
    """Rows with each numeric feature on, and one float below, each of its cuts."""
    parts = [frame]
    for term in model.terms:
        for i, cuts in zip(term.features, getattr(term, "cuts", None) or [term.breaks], strict=True):
            values = np.concatenate([cuts, np.nextafter(cuts, -np.inf)])
            if model.features[i].categories is None and len(values):
                parts.append(frame.iloc[[0] * len(values)].assign(**{model.names[i]: values}))
    return pd.concat(parts, ignore_index=True)


@pytest.mark.parametrize("task", ["binary", "classes", "number"])
def test_an_ebm_scores_the_same_on_cuts_missing_values_and_unseen_categories(task, loans, tmp_path):
    kind = ExplainableBoostingRegressor if task == "number" else ExplainableBoostingClassifier
    ebm = kind(outer_bags=1, n_jobs=1, max_rounds=30, interactions=[(0, 2), (3, 1)]).fit(
        loans[FEATURES], targets(loans)[task]
    )
    ebm.to_json(tmp_path / "ebm.json", detail="all")
    gam.save_model(gam.load_model(tmp_path / "ebm.json"), tmp_path / "ours.json")
    odd = pd.DataFrame(
        {"income": [np.nan, np.inf], "age": [30, np.nan], "debt": [np.nan, -np.inf], "region": ["Mars", None]}
    )
    for model in (gam.load_model(ebm), gam.load_model(tmp_path / "ours.json")):
        frame = pd.concat([on_the_cuts(model, loans[FEATURES]), odd], ignore_index=True)
        theirs = ebm.predict(frame) if task == "number" else ebm.decision_function(frame)
        assert np.array_equal(scores(model, frame), theirs)
    assert [feature.domain.missing for feature in model.features] == [False, False, True, False]


def test_an_ebms_shap_values_equal_the_shap_librarys(loans):
    shap = pytest.importorskip("shap")
    frame = loans[FEATURES[:3]].fillna(0)
    ebm = ExplainableBoostingClassifier(outer_bags=1, n_jobs=1, max_rounds=30, interactions=2).fit(
        frame, loans.status
    )
    theirs = shap.KernelExplainer(
        lambda rows: ebm.decision_function(rows), frame[:50].to_numpy()
    ).shap_values(frame[:5].to_numpy(), silent=True)
    ours = gam.explain(ebm, frame[:5], background=frame[:50]).table("shap")
    assert ours[FEATURES[:3]].to_numpy() == pytest.approx(theirs, abs=1e-9)


def test_a_minimal_export_and_a_weight_that_is_not_finite(loans, tmp_path):
    ebm = ExplainableBoostingClassifier(outer_bags=1, n_jobs=1, max_rounds=10, interactions=0).fit(
        loans[FEATURES], loans.status
    )
    path = tmp_path / "ebm.json"
    ebm.to_json(path, detail="minimal")
    assert list(gam.explain(path, loans).table("rows").prediction) == list(ebm.predict(loans[FEATURES]))
    export = json.loads(path.read_text())
    export["ebm"]["terms"][1]["scores"][3] = "nan"
    path.write_text(json.dumps(export))
    with pytest.raises(InputError, match=r'ebm.json, term "age": a weight is not a finite number'):
        gam.load_model(path)


def forests(task):
    name = "Regressor" if task == "number" else "Classifier"
    yield getattr(ensemble, f"HistGradientBoosting{name}")(max_iter=20, interaction_cst="no_interactions")
    yield getattr(pytest.importorskip("xgboost"), f"XGB{name}")(
        n_estimators=30, max_depth=1, enable_categorical=True, n_jobs=1
    )
    yield getattr(pytest.importorskip("lightgbm"), f"LGBM{name}")(
        n_estimators=30, interaction_constraints=[[0], [1], [2], [3]], verbose=-1, n_jobs=1
    )


@pytest.mark.parametrize("task", ["binary", "classes", "number"])
def test_additive_forests_score_the_same_on_both_sides_of_every_cut(task, loans):
    frame = loans[FEATURES].astype({"region": "category"})
    target = loans.status == "bad" if task == "binary" else targets(loans)[task]
    for forest in forests(task):
        model = gam.import_model(forest.fit(frame, target), frame)
        rows = on_the_cuts(model, frame)
        if task == "number":
            assert scores(model, rows) == pytest.approx(forest.predict(rows), abs=1e-4)
        else:
            probability = gam.explain(model, rows).table("rows").probability
            assert list(probability) == pytest.approx(forest.predict_proba(rows).max(axis=1), abs=1e-4)


def test_stumps_after_one_hot_encoding(loans):
    frame = loans[FEATURES].dropna()
    encoder = compose.make_column_transformer(
        (preprocessing.OneHotEncoder(), ["region"]), remainder="passthrough"
    )
    source = pipeline.make_pipeline(encoder, ensemble.GradientBoostingRegressor(max_depth=1)).fit(
        frame, loans.risk[frame.index]
    )
    model = gam.import_model(source, frame)
    rows = on_the_cuts(model, frame)
    assert scores(model, rows) == pytest.approx(source.predict(rows), abs=1e-10)


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_a_boosters_own_file_is_imported_from_the_command_line(library, loans, tmp_path, cli):
    frame = loans[FEATURES].astype({"region": "category"})
    forest = list(forests("number"))[1 + (library == "lightgbm")].fit(frame, loans.risk)
    getattr(forest, "booster_", forest).save_model(tmp_path / "forest.json")
    loans.to_csv(tmp_path / "loans.csv", index=False)
    assert (
        cli(
            "gam",
            "import",
            tmp_path / "forest.json",
            "--data",
            tmp_path / "loans.csv",
            "--out",
            tmp_path / "run",
        ).status
        == 0
    )
    assert scores(gam.load_model(tmp_path / "run"), frame) == pytest.approx(forest.predict(frame), abs=1e-4)
    assert cli("verify", tmp_path / "run").status == 0


@pytest.mark.parametrize("task", ["binary", "classes", "number"])
@pytest.mark.parametrize("extrapolation", ["constant", "linear"])
def test_a_spline_pipeline_scores_the_same_inside_and_outside_its_range(task, extrapolation, loans):
    splines = [
        impute.SimpleImputer(),
        preprocessing.StandardScaler(),
        preprocessing.SplineTransformer(extrapolation=extrapolation),
    ]
    columns = compose.make_column_transformer(
        (pipeline.make_pipeline(*splines), ["income", "debt"]),
        (preprocessing.OneHotEncoder(handle_unknown="ignore"), ["region"]),
        remainder=preprocessing.MinMaxScaler(),
    )
    final = linear_model.Ridge() if task == "number" else linear_model.LogisticRegression()
    source = pipeline.make_pipeline(columns, final).fit(loans[FEATURES], targets(loans)[task])
    model = gam.import_model(source, loans)
    rows = pd.concat(
        [loans, loans.assign(income=loans.income * 3 - 80, age=loans.age * 2, region="Mars")],
        ignore_index=True,
    )
    theirs = (source.predict if task == "number" else source.decision_function)(rows[FEATURES])
    assert scores(model, rows) == pytest.approx(theirs, abs=1e-8)
    assert proofglass.verify(gam.explain(model, rows[::40], threshold=0.5 if task == "number" else None)).ok


def test_pygam_scores_the_same(loans):
    pygam = pytest.importorskip("pygam")
    values = np.column_stack([loans.income, loans.age, pd.factorize(loans.region)[0]])
    source = pygam.LogisticGAM(pygam.s(0) + pygam.l(1) + pygam.f(2)).fit(values, loans.status == "bad")
    model = gam.import_model(source, values)
    values[:, 0] = values[:, 0] * 1.5 - 20
    ours = scores(model, pd.DataFrame(values, columns=model.names))
    assert 1 / (1 + np.exp(-ours)) == pytest.approx(source.predict_proba(values), abs=1e-8)
    with pytest.raises(InputError, match="not additive"):
        gam.import_model(pygam.LinearGAM(pygam.te(0, 1, n_splines=4)).fit(values, loans.risk), values)


def test_pytorch_networks_score_the_same(loans):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    nn, frame = torch.nn, loans.fillna(0)

    def network(inputs, activation=nn.ReLU):
        return nn.Sequential(
            nn.Linear(inputs, 8), activation(), nn.Dropout(), nn.Linear(8, 4), nn.ReLU(), nn.Linear(4, 1)
        ).eval()

    networks = {"debt": network(1), ("income", "age"): network(2)}
    model = gam.import_model(networks, frame, intercept=0.5, classes=["good", "bad"])
    inputs = (
        torch.tensor(frame[names].to_numpy(), dtype=torch.float32) for names in (["debt"], ["income", "age"])
    )
    theirs = 0.5 + sum(module(values) for module, values in zip(networks.values(), inputs, strict=True))
    assert scores(model, frame) == pytest.approx(theirs.detach().numpy()[:, 0], abs=1e-4)
    with pytest.raises(InputError, match="Tanh"):
        gam.import_model({"debt": network(1, nn.Tanh)}, frame)
    with pytest.raises(InputError, match="not additive"):
        gam.import_model({"age": network(1), ("income", "age"): network(2)}, frame)


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (
            pipeline.make_pipeline(preprocessing.PolynomialFeatures(), linear_model.Ridge()),
            "multiplies age by income",
        ),
        (svm.SVR(), 'its kernel is "rbf"'),
    ],
)
def test_a_model_that_is_not_additive_is_refused_with_the_reason(source, reason, loans):
    frame = loans[["income", "age"]]
    with pytest.raises(InputError, match=f"not additive: .*{reason}"):
        gam.import_model(source.fit(frame, loans.risk), frame)


def test_an_interaction_that_the_structure_hides_is_caught_by_comparing_predictions(loans, monkeypatch):
    frame = loans[["income", "age"]]
    source = linear_model.Ridge().fit(frame, loans.risk)
    monkeypatch.setattr(source, "predict", lambda rows: rows.income * rows.age)
    with pytest.raises(InputError, match="differs from scikit-learn's own predictions"):
        gam.import_model(source, frame)


CARD = """feature,value,points
base,,0.1
age,18-24,0
age,25 to 39,0.2
age,40+,5
income,"(-inf, 20]",-1
income,>20,0
income,missing,-2
region,EU,0
region,other,1
"""


def test_a_scorecard_adds_its_decimals_as_typed(tmp_path):
    (tmp_path / "card.csv").write_text(CARD)
    rows = pd.DataFrame({"age": [25, 24, 40], "income": [20.5, 20, None], "region": ["eu", "EU", "Asia"]})
    run = gam.explain(tmp_path / "card.csv", rows, threshold=0.3)
    assert list(run.table("rows").score) == pytest.approx([0.3, -0.9, 4.1])
    assert list(run.table("rows").outcome) == ["below", "below", "above"]
    assert proofglass.verify(run).ok
    run = gam.count(
        tmp_path / "card.csv", rows, threshold=0.3, ties="above", hold=["age", "region"], precision=1e-7
    )
    assert run.claim("share").status == "proved"
    assert proofglass.verify(run).ok
    with pytest.raises(InputError, match='no score for "17"'):
        gam.explain(tmp_path / "card.csv", rows.assign(age=17), threshold=0.3)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("25 to 39", "24 to 39", r'line 4, column "value": "24 to 39" overlaps "18-24"'),
        ("25 to 39", "27 to 39", "nothing covers the values between"),
        ("40+", "forty", '"forty" is not a range'),
        ("region,other", "region,eu", "listed twice"),
        ("0.2", "inf", "line 4.*infinite"),
    ],
)
def test_a_faulty_scorecard_names_the_line(old, new, message, tmp_path):
    (tmp_path / "card.csv").write_text(CARD.replace(old, new))
    with pytest.raises(InputError, match=message):
        gam.load_model(tmp_path / "card.csv")
