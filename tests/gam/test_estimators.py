"""scikit-learn, pyGAM and EBMs: links, offsets, subclasses, and what is refused by name."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor
from sklearn import (
    base,
    calibration,
    compose,
    ensemble,
    linear_model,
    neural_network,
    pipeline,
    preprocessing,
    svm,
    tree,
)

from proofglass import InputError, gam
from tests.gam.random_sources import people, with_gaps

pytestmark = pytest.mark.filterwarnings("ignore")
CASES = Path(__file__).parent / "cases"
FRAME, RISK = people(0)
Y, THREE = (RISK > 1.5).astype(int), np.digitize(RISK, [0.5, 2.5])
NUMBERS = FRAME[["net income", "grade", "debt"]]
YEARS = np.random.default_rng(0).uniform(0.1, 1, len(FRAME))
CLAIMS = np.random.default_rng(1).poisson(YEARS * np.exp(RISK / 3))
QUICK = {"outer_bags": 1, "n_jobs": 1, "max_rounds": 20, "interactions": 0}


def scaled(final):
    return pipeline.make_pipeline(preprocessing.StandardScaler(), final)


@pytest.mark.parametrize("y", [Y, THREE], ids=["two", "three"])
@pytest.mark.parametrize(
    "source",
    [
        scaled(linear_model.SGDClassifier("log_loss", alpha=0.1, random_state=0)),
        calibration.CalibratedClassifierCV(scaled(svm.LinearSVC()), ensemble=False),
        ensemble.AdaBoostClassifier(n_estimators=10),
        ensemble.BaggingClassifier(
            tree.DecisionTreeClassifier(max_depth=3), 4, max_features=2, random_state=0
        ),
        ensemble.RandomForestClassifier(10, max_depth=1, random_state=0),
    ],
)
def test_classes_are_combined_as_the_source_combines_them(source, y, agrees):
    model = gam.import_model(source.fit(NUMBERS, y), FRAME)
    agrees(model, FRAME, source.predict(NUMBERS), source.predict_proba(NUMBERS))


@pytest.mark.parametrize("y", [Y, THREE], ids=["two", "three"])
def test_a_classifier_without_probabilities_is_given_none(y, agrees):
    source = scaled(svm.LinearSVC()).fit(NUMBERS, y)
    run = agrees(gam.import_model(source, FRAME), FRAME, source.predict(NUMBERS))
    assert "probability" not in run.table("rows")


def test_tied_votes_go_to_the_first_class(agrees):
    frame = pd.DataFrame({"a": [0.0, 1] * 20, "b": [0.0, 1] * 20})
    forests = (
        ensemble.RandomForestClassifier(6, max_features=1, random_state=k).fit(frame, frame.a > 0)
        for k in range(50)
    )
    rows = pd.DataFrame({"a": [0.0, 1], "b": [1.0, 0]})
    source = next(forest for forest in forests if (forest.predict_proba(rows) == 0.5).all())
    agrees(gam.import_model(source, frame), rows, source.predict(rows))


def test_a_glm_takes_an_exposure(agrees):
    source = scaled(linear_model.PoissonRegressor()).fit(
        NUMBERS, CLAIMS / YEARS, poissonregressor__sample_weight=YEARS
    )
    frame = FRAME.assign(years=YEARS)
    agrees(
        gam.import_model(source, frame, exposure="years"),
        frame,
        values=source.predict(NUMBERS) * YEARS,
        threshold=1,
    )


class Named(linear_model.Ridge):
    def title(self):
        return "ours"


class Capped(linear_model.Ridge):
    def predict(self, X):
        return super().predict(X).clip(max=1e6)


def test_a_subclass_is_read_unless_it_predicts_in_its_own_way(agrees):
    source = Named().fit(NUMBERS, RISK)
    agrees(gam.import_model(source, FRAME), FRAME, values=source.predict(NUMBERS), threshold=1)
    with pytest.raises(InputError, match="a Capped, which has a predict of its own"):
        gam.import_model(Capped().fit(NUMBERS, RISK), FRAME)


class Doubler(base.TransformerMixin, base.BaseEstimator):
    def fit(self, data, target):
        return self

    def transform(self, data):
        return 2 * data


@pytest.mark.parametrize(
    ("source", "name"),
    [
        (neural_network.MLPClassifier(max_iter=2), "MLPClassifier"),
        (pipeline.make_pipeline(Doubler(), svm.LinearSVC()), "the step Doubler"),
        (ensemble.BaggingClassifier(svm.LinearSVC(), 2), "BaggingClassifier of a LinearSVC"),
        (pipeline.make_pipeline(preprocessing.Normalizer(), svm.LinearSVC()), "the step Normalizer"),
        (pipeline.make_pipeline(preprocessing.FunctionTransformer(np.sin), svm.LinearSVC()), "of sin"),
        (pipeline.make_pipeline(preprocessing.PowerTransformer(), svm.LinearSVC()), "polynomials"),
        (calibration.CalibratedClassifierCV(svm.LinearSVC()), "mean of 5.*ensemble=False"),
    ],
)
def test_what_is_not_read_is_refused_by_name(source, name):
    with pytest.raises(InputError, match=name) as refusal:
        gam.import_model(source.fit(NUMBERS, Y), FRAME)
    assert "cannot be imported" in str(refusal.value)


def test_an_unfitted_model_and_an_idle_option_are_refused():
    with pytest.raises(InputError, match="not fitted"):
        gam.import_model(scaled(linear_model.Ridge()), FRAME)
    for option in ({"intercept": 1}, {"missing": -999}, {"classes": ["a", "b"]}):
        with pytest.raises(InputError, match=next(iter(option))):
            gam.import_model(linear_model.Ridge().fit(NUMBERS, RISK), FRAME, **option)


def test_names_that_a_pipeline_drops_are_not_kept(agrees, tmp_path):
    frame = FRAME.assign(person=[f"Marked {k}" for k in range(len(FRAME))])
    columns = compose.make_column_transformer(("passthrough", list(NUMBERS)))
    source = pipeline.make_pipeline(columns, linear_model.LogisticRegression()).fit(frame, Y)
    gam.save_model(gam.import_model(source, frame), tmp_path / "model.json")
    assert "Marked" not in (tmp_path / "model.json").read_text()
    agrees(tmp_path / "model.json", FRAME, source.predict(frame))


@pytest.mark.parametrize(
    "terms",
    [
        lambda g: g.s(0, spline_order=0) + g.l(1) + g.s(2, spline_order=1),
        lambda g: g.s(0) + g.l(0) + g.s(1, dtype="categorical", n_splines=4) + g.s(2, spline_order=2),
        lambda g: g.s(0, edge_knots=[30, 50]) + g.f(1, coding="dummy"),
    ],
)
@pytest.mark.parametrize("family", ["LinearGAM", "GammaGAM", "LogisticGAM"])
def test_pygams_terms_and_links(terms, family, agrees):
    pygam = pytest.importorskip("pygam")
    source = getattr(pygam, family)(terms(pygam)).fit(
        NUMBERS, Y if family == "LogisticGAM" else np.exp(RISK / 3)
    )
    rows = pd.concat([NUMBERS[:50], NUMBERS[:50] * [1.6, 1, 3]])
    model = gam.import_model(source, NUMBERS)
    if family == "LogisticGAM":
        chance = source.predict_proba(rows)
        agrees(model, rows, source.predict(rows) * 1, np.column_stack([1 - chance, chance]))
    else:
        agrees(model, rows, values=source.predict(rows), threshold=1.5)


def test_pygams_trials_exposure_and_unknown_link(agrees):
    pygam = pytest.importorskip("pygam")
    hits = np.random.default_rng(0).binomial(10, 1 / (1 + np.exp(1.5 - RISK))).clip(1, 9)
    source = pygam.GAM(distribution=pygam.distributions.BinomialDist(levels=10), link="logit").fit(
        NUMBERS, hits
    )
    run = agrees(gam.import_model(source, NUMBERS), FRAME, values=source.predict(NUMBERS), threshold=4)
    assert list(run.table("rows").outcome == "above") == list(source.predict(NUMBERS) > 4)
    source, frame = pygam.PoissonGAM().fit(NUMBERS, CLAIMS, exposure=YEARS), NUMBERS.assign(years=YEARS)
    expected = source.predict(NUMBERS, exposure=YEARS)
    agrees(gam.import_model(source, frame, exposure="years"), frame, values=expected, threshold=1)
    with pytest.raises(InputError, match="the link InverseLink"):
        gam.import_model(pygam.GAM(distribution="gamma", link="inverse").fit(NUMBERS, 9 + RISK), NUMBERS)
    with pytest.raises(InputError, match="keeps no names"):
        gam.import_model(source, NUMBERS[NUMBERS.columns[::-1]])


@pytest.mark.parametrize("name", ["ebm_bool", "ebm_blank"])
def test_an_ebms_flags_and_blank_category(name, agrees):
    frame = pd.read_csv(CASES / f"{name}.csv", keep_default_na=False)
    for data in (CASES / f"{name}.csv", frame):
        assert not agrees(CASES / f"{name}.json", data, frame.ebm_says).warnings


def test_a_swept_ebm(agrees):
    assert gam.load_model(CASES / "ebm_swept.json").names == ("age",)
    source = ExplainableBoostingClassifier(**QUICK).fit(FRAME, Y).remove_terms(["region", "debt"]).sweep()
    for model in (source, gam.import_model(source, FRAME)):
        agrees(model, FRAME, source.predict(FRAME), source.predict_proba(FRAME))


@pytest.mark.parametrize("missing", ["low", "high", "gain", "separate"])
def test_an_ebm_tells_missing_values_from_a_blank_category(missing, agrees):
    frame = with_gaps(FRAME.assign(region=FRAME.region.replace("south", "")), 0, ["debt", "region", "grade"])
    source = ExplainableBoostingClassifier(missing=missing, **QUICK).fit(frame, THREE)
    agrees(gam.import_model(source, frame), frame, source.predict(frame), source.predict_proba(frame))


@pytest.mark.parametrize(
    "objective", ["poisson_deviance", "gamma_deviance", "tweedie_deviance", "rmse_log", "pseudo_huber"]
)
def test_an_ebms_objectives_and_offset(objective, agrees):
    source = ExplainableBoostingRegressor(objective=objective, **QUICK)
    source.fit(FRAME, CLAIMS + 0.5, init_score=np.log(YEARS))
    frame, expected = FRAME.assign(start=np.log(YEARS)), source.predict(FRAME, init_score=np.log(YEARS))
    agrees(gam.import_model(source, frame, offset="start"), frame, values=expected, threshold=1)


def test_an_ebm_fitted_on_an_array_is_given_names(agrees, cli, tmp_path):
    source = ExplainableBoostingClassifier(**QUICK).fit(NUMBERS.to_numpy(), Y)
    labels = source.predict(NUMBERS.to_numpy())
    with pytest.raises(InputError, match="keeps no names"):
        gam.explain(source, FRAME)
    agrees(source, NUMBERS.to_numpy(), labels)
    agrees(gam.import_model(source, NUMBERS), FRAME, labels)
    source.to_json(tmp_path / "ebm.json")
    names = ("--features", ",".join(NUMBERS))
    assert cli("gam", "import", tmp_path / "ebm.json", *names, "--out", tmp_path / "run").status == 0
    assert cli("verify", tmp_path / "run").status == 0
    agrees(tmp_path / "run", FRAME, labels)
