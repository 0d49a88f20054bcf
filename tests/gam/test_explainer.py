"""One case at a time gets what a run gives it."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, linear_model

import proofglass
from proofglass import InputError, gam
from tests.gam.oracle import Oracle, frame, random_model
from tests.gam.test_known_answers import tables

COLUMNS = ["income", "age", "debt", "region"]


@pytest.fixture(scope="module")
def models(loans):
    data, classes = loans[COLUMNS], pd.qcut(loans.risk, 4, labels=["bad", "b", "c", "d"])
    typed = data.astype({"region": "category"})
    return {
        "spline": gam.fit(data.assign(y=loans.status), target="y", kind="spline"),
        "classes": gam.fit(data.assign(y=classes), target="y", kind="spline"),
        "pairs": gam.fit(data.assign(y=loans.status), target="y", interactions=2, bags=1),
        "trees": gam.import_model(
            ensemble.HistGradientBoostingClassifier(max_iter=9).fit(typed, loans.status), typed
        ),
    }


def same(answer, line):
    return {name: getattr(answer, name) for name in line if name != "row"} == {
        name: pytest.approx(value)
        if name in ("score", "probability", "cost", "cost_at_least", "shortfalls")
        else value
        for name, value in line.items()
        if name != "row"
    }


@pytest.mark.parametrize("kind", ["spline", "classes", "pairs", "trees"])
def test_every_answer_is_the_runs_from_many_threads_and_nothing_is_written(
    kind, models, loans, tmp_path, monkeypatch
):
    data, model = loans[COLUMNS][:30], gam.load_model(models[kind])
    data.loc[0, "income"] = 1e9
    asked = {"adverse": "bad", "time_limit": 60}
    rules = {"protected": ["age"], "max_changes": 2}
    run = gam.explain(model, data, **asked)
    letters = gam.reasons(model, data, protected=["age"], **asked).arrow("reasons").to_pylist()
    options = gam.recourse(model, data, rules=rules, options=2, **asked).arrow("options").to_pylist()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    explainer, cases = gam.Explainer(model, rules=rules, options=2, **asked), data.to_dict("records")
    with ThreadPoolExecutor(4) as pool:
        explained, coded, advised = (
            list(pool.map(ask, cases)) for ask in (explainer.explain, explainer.reasons, explainer.recourse)
        )
    assert (
        all(map(same, explained, run.arrow("rows").to_pylist()))
        and explainer.explain(data.iloc[3]) == explained[3]
    )
    assert len(letters) > 2 and all(map(same, (letter for letter in coded if letter.adverse), letters))
    assert all(
        same(*pair) for pair in zip((change for own in advised for change in own), options, strict=True)
    )
    assert not any(letter.codes for letter in coded if not letter.adverse) and not list(tmp_path.iterdir())
    assert explainer.shap(cases[5]) == pytest.approx(run.table("shap")[COLUMNS].iloc[5].to_dict())


@pytest.mark.parametrize(("outputs", "pairs"), [(1, False), (3, False), (1, True)])
def test_the_quick_path_is_minimum_on_models_with_ties(outputs, pairs):
    for seed in range(60):
        oracle = Oracle(random_model(seed, pairs=pairs, smooth=seed % 2, outputs=outputs))
        explainer, points = gam.Explainer(oracle.model), oracle.sample(seed, 3)
        for point, case in zip(points, frame(oracle.model, points).to_dict("records"), strict=True):
            found = explainer.explain(case)
            assert (found.prediction, found.status) == ("xyz"[oracle.outcome(point)], "proved")
            assert len(found.sufficient) == len(oracle.minimal_reasons(point)[0])
            assert len(found.contrastive) == min(map(len, oracle.flipping_sets(point)), default=0)


def test_cells_are_read_as_in_a_table(models):
    explainer, case = (
        gam.Explainer(models["pairs"]),
        {"income": 1000, "age": 30, "debt": None, "region": "EU"},
    )
    assert explainer.explain(
        {"Income": "$1,000", "age": "30", "debt": np.nan, "region": " eu"}
    ) == explainer.explain(case)
    assert '"Mars"' in explainer.explain(case | {"region": "Mars"}).warnings[0]
    for bad, message in (({"age": "old"}, "is not a number"), ({"age": np.inf}, "age")):
        with pytest.raises(InputError, match=message):
            gam.Explainer(models["spline"]).explain(case | bad)
    with pytest.raises(InputError, match='no column "debt"'):
        explainer.explain({"income": 1, "age": 2, "region": "EU"})
    with pytest.raises(InputError, match="outside the domain"):
        gam.Explainer(models["pairs"], domain={"income": {"max": 99}}).explain(case)
    with pytest.raises(InputError, match="not one case"):
        explainer.explain([case])


def test_it_says_what_it_lacks(models):
    for options, message in (
        ({"reference": "passing", "adverse": "bad"}, "background"),
        ({"ties": "up"}, "not allowed"),
        ({"top": 0}, "top"),
    ):
        with pytest.raises(InputError, match=message):
            gam.Explainer(models["spline"], **options)
    with pytest.raises(InputError, match="does not remember"):
        gam.Explainer(tables(0, [0, 1]), adverse="yes").reasons({"f0": 1})


def test_twenty_classes_get_the_minimum_that_a_milp_finds():
    from scipy import optimize

    rng = np.random.default_rng(0)
    centres = rng.choice([-1.0, 1.0], (20, 30))
    y = np.arange(600) % 20
    data = pd.DataFrame(np.where(rng.random((600, 30)) < 0.05, -centres[y], centres[y])).add_prefix("v")
    source = linear_model.LogisticRegression().fit(data, y)
    run = gam.explain(gam.import_model(source, data), data[:4], time_limit=60)
    assert proofglass.verify(run).ok
    for row, point, scores in zip(
        run.arrow("rows").to_pylist(), data.to_numpy(), source.decision_function(data), strict=False
    ):
        leads = source.coef_[scores.argmax()] - source.coef_
        fits = optimize.LinearConstraint(leads * point + np.abs(leads), ub=scores.max() - scores)
        most = optimize.milp(-np.ones(30), constraints=fits, integrality=np.ones(30), bounds=(0, 1))
        assert (row["status"], len(row["sufficient"])) == ("proved", 30 + round(most.fun))
