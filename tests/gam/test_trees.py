"""Trees of any depth, against their own libraries."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import calibration, ensemble, frozen, linear_model, model_selection

import proofglass
from proofglass import InputError, gam
from tests import support
from tests.gam import library_trees

pytestmark = pytest.mark.filterwarnings("ignore")


def verified(run):
    assert (found := proofglass.verify(run)).ok, found
    return run


@pytest.fixture(scope="module")
def data(loans):
    return loans[["income", "age", "debt", "region"]].astype({"region": "category"})


@pytest.fixture(scope="module")
def source(data, loans):
    return ensemble.HistGradientBoostingClassifier(max_iter=25, min_samples_leaf=8).fit(data, loans.status)


@pytest.fixture(scope="module")
def model(source, data):
    return gam.import_model(source, data)


def changed(data, row, names, texts):
    case = data.iloc[[row]].astype({"age": float})
    for name, text in zip(names, texts, strict=True):
        case.loc[:, name] = np.nan if text is None else text if name == "region" else float(text)
    return case


@pytest.mark.parametrize("kind", library_trees.KINDS)
def test_reasons_and_recourse_are_those_of_asking_the_library_about_every_input(kind):
    pytest.importorskip(kind if kind in ("xgboost", "lightgbm") else "sklearn")
    rows, proved = np.sum([library_trees.check(kind, seed, rows=4) for seed in range(5)], axis=0)
    assert proved >= rows * (0.5 if kind in ("forest", "tree") else 0.95)  # Their impure leaves can tie.


def test_shap_values_are_those_of_shaps_interventional_explainer(data, loans):
    shap = pytest.importorskip("shap")
    frame = data[["income", "age"]].assign(debt=data.debt.fillna(9))[:100]
    forest = ensemble.RandomForestRegressor(5, random_state=0).fit(frame, loans.risk[:100])
    cases = frame[:10] + 0.013  # Away from the thresholds, which shap compares in another precision.
    theirs = shap.TreeExplainer(forest, frame + 0.013).shap_values(cases, check_additivity=False)
    ours = verified(
        gam.explain(gam.import_model(forest, frame), cases, threshold=1, background=frame + 0.013)
    )
    assert ours.table("shap")[list(frame)].to_numpy() == pytest.approx(theirs, abs=1e-5)


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_a_default_model_of_german_credit_goes_from_its_file_to_proved_reasons(
    library, public_data, tmp_path, cli
):
    module, path = pytest.importorskip(library), public_data("tabular/german_credit.csv")
    frame = pd.read_csv(path, keep_default_na=False)
    table = frame.drop(columns="default").apply(lambda c: c if c.dtype.kind == "i" else c.astype("category"))
    if library == "xgboost":
        fitted = saved = module.XGBClassifier(enable_categorical=True, n_jobs=1).fit(
            table, frame.default == "yes"
        )
    else:
        fitted = module.LGBMClassifier(verbose=-1, n_jobs=1).fit(table, frame.default == "yes")
        saved = fitted.booster_
    saved.save_model(tmp_path / "model.json")
    assert cli("gam", "import", tmp_path / "model.json", "--data", path, "--out", tmp_path / "in").status == 0
    run = verified(gam.explain(tmp_path / "in", path, rows=range(12), time_limit=60))
    assert list(run.table("rows").prediction) == [str(int(label)) for label in fitted.predict(table[:12])]
    assert set(run.table("rows").status) == {"proved"}
    assert cli("verify", tmp_path / "in").status == 0


def test_running_out_of_time_leaves_valid_reasons_and_bounds(model, data):
    run = verified(gam.explain(model, data[:3], time_limit=0, smallest=2, check=["age"]))
    assert set(run.table("rows").status) == {"unknown"} and run.claim("sufficient").bounds == (0, 4)
    assert set(verified(gam.recourse(model, data[:3], time_limit=0)).table("options").status) == {"unknown"}
    assert (
        verified(gam.examine(model, increasing=["age"], time_limit=0)).claim("increasing/age").status
        == "unknown"
    )


def test_the_plan_says_that_the_questions_are_hard(model):
    run = verified(gam.plan(model))
    classes = [run.claim(f"complexity/{name}").value for name in ("check", "contrastive", "monotone", "shap")]
    assert classes == ["coNP-complete", "NP-complete", "coNP-complete", "P"]


def test_a_monotone_constraint_is_proved_and_a_fall_replays(data, loans):
    fitted = ensemble.HistGradientBoostingClassifier(max_iter=15, monotonic_cst={"income": 1}).fit(
        data, loans.status
    )
    run = verified(
        gam.examine(gam.import_model(fitted, data), features=["age"], increasing=["income", "age"])
    )
    assert [claim.value for claim in run.claims[2:]] == [False, True, False]
    decides, _, falls = run.arrow("findings").to_pylist()
    first, second = (changed(data, 0, data.columns, falls[end]) for end in ("first", "second"))
    assert fitted.decision_function(first) > fitted.decision_function(second)
    assert (
        len({fitted.predict(changed(data, 0, data.columns, decides[end]))[0] for end in ("first", "second")})
        == 2
    )


@pytest.mark.parametrize("method", ["isotonic", "sigmoid"])
@pytest.mark.parametrize("library", ["sklearn", "xgboost"])
def test_a_cutoff_is_one_of_the_calibrated_probability(library, method, source, data, loans):
    bad = (loans.status == "bad").astype(int)
    if library == "xgboost":
        source = pytest.importorskip(library).XGBClassifier(n_estimators=9, enable_categorical=True)
    fitted = calibration.CalibratedClassifierCV(source, method=method, cv=2, ensemble=False).fit(data, bad)
    model, theirs = gam.import_model(fitted, data), fitted.predict_proba(data[:60])
    # A cutoff that a whole stretch of scores has is the hard case.
    levels, counts = np.unique(theirs[(theirs[:, 1] > 0.05) & (theirs[:, 1] < 0.95), 1], return_counts=True)
    level = levels[counts.argmax()] if method == "isotonic" else 0.4
    for adverse, cutoff in ((1, level), (0, 1 - level), (1, 0.31)):
        rows = verified(gam.explain(model, data[:60], cutoff=cutoff, adverse=adverse)).table("rows")
        assert list(rows.adverse) == list(theirs[:, adverse] > cutoff)
        assert list(rows.probability) == pytest.approx(
            theirs[range(60), rows.prediction.astype(int)], abs=1e-4
        )
    run = verified(gam.recourse(model, data[:12], cutoff=0.5, adverse=1, rules={"margin": 0.2}))
    for option in run.arrow("options").to_pylist():
        assert (
            fitted.predict_proba(changed(data, option["row"], option["features"], option["after"]))[0, 1]
            <= 0.3
        )
    stricter = model_selection.FixedThresholdClassifier(frozen.FrozenEstimator(fitted), threshold=0.31).fit(
        data, bad
    )
    rows = gam.explain(gam.import_model(stricter, data), data[:60]).table("rows")
    assert list(rows.prediction.astype(int)) == list(stricter.predict(data[:60]))


@pytest.mark.parametrize("depth", [1, 4])
def test_a_row_inside_the_rounding_of_single_precision_is_not_proved(depth, data, loans, monkeypatch):
    fitted = (
        pytest.importorskip("xgboost")
        .XGBRegressor(max_depth=depth, enable_categorical=True)
        .fit(data, loans.risk)
    )
    model = gam.import_model(fitted, data)
    exact, theirs = (
        gam.explain(model, data, threshold=0, time_limit=0).table("rows").score,
        fitted.predict(data),
    )
    row = int(np.abs(exact - theirs).argmax())
    between = {"threshold": (exact[row] + float(theirs[row])) / 2, "rows": [row]}
    assert 0 < abs(exact[row] - theirs[row]) < model.band / 2
    run = verified(gam.explain(model, data, **between))
    assert (run.table("rows").status[0], run.claim("outcomes").status) == ("unknown", "unknown")
    assert verified(gam.recourse(model, data, **between)).table("options").status[0] == "unknown"
    with monkeypatch.context() as patch:
        patch.setattr(gam.Model, "rounding", 0.0)
        careless = gam.explain(model, data, **between)
    assert "within the library's rounding" in proofglass.verify(careless).failures[0]


def test_tied_votes_of_pure_leaves_are_proved_as_scikit_learn_settles_them(data, loans):
    frame = data[["income", "age"]].drop_duplicates()
    forest = ensemble.RandomForestClassifier(2, random_state=0).fit(frame, loans.status[frame.index])
    tied = frame[forest.predict_proba(frame)[:, 0] == 0.5][:5]
    rows = verified(gam.explain(gam.import_model(forest, frame), tied)).table("rows")
    assert (list(rows.prediction), set(rows.status)) == (list(forest.predict(tied)), {"proved"})


def test_an_exposure_is_part_of_a_reason_and_never_moves(data, loans):
    years = np.random.default_rng(0).uniform(0.2, 3, len(data))
    fitted = pytest.importorskip("xgboost").XGBRegressor(
        objective="count:poisson", n_estimators=9, enable_categorical=True
    )
    fitted.fit(data, np.exp(loans.risk / 3) * years, base_margin=np.log(years))
    table = data.assign(years=years)
    model = gam.import_model(fitted, table, exposure="years")
    rows = verified(gam.explain(model, table[:12], threshold=2)).arrow("rows").to_pylist()
    assert {row["status"] for row in rows} == {"proved"} and any(
        "log(years)" in row["sufficient"] for row in rows
    )
    for row in (row for row in rows if row["contrastive"]):
        flip = dict(zip(row["contrastive"], row["flip_to"], strict=True))
        margin = [float(flip.pop("log(years)", np.log(years[row["row"]])))]
        flipped = fitted.predict(changed(data, row["row"], flip, flip.values()), base_margin=np.array(margin))
        assert (flipped[0] > 2) != (row["prediction"] > 2)
    assert not any(
        "log(years)" in names
        for names in verified(gam.recourse(model, table[:6], threshold=2)).table("options").features
    )
    assert {claim.value for claim in verified(gam.examine(model, threshold=2)).claims[2:]} == {False}
    with pytest.raises(InputError, match="cannot move"):
        gam.recourse(model, table[:1], threshold=2, rules={"features": {"log(years)": {"cost": 1}}})


def test_linked_features_move_together():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"debt": rng.integers(1, 9, 300), "income": rng.integers(1, 9, 300)})
    frame = frame.assign(ratio=(frame.debt / frame.income).round(2), owns=rng.integers(2, size=300))
    frame["rents"] = 1 - frame.owns
    fitted = ensemble.GradientBoostingClassifier(n_estimators=20).fit(frame, frame.ratio + frame.rents > 1.6)
    links = {
        "one_hot": [["owns", "rents"]],
        "ratios": [{"feature": "ratio", "numerator": "debt", "denominator": "income"}],
    }
    costs = {"features": {name: {"cost": 1} for name in ("debt", "income", "owns", "rents")}}
    run = verified(gam.recourse(gam.import_model(fitted, frame), frame[:15], rules=links | costs, options=2))
    every = frame[["debt", "income"]].drop_duplicates().merge(pd.DataFrame({"owns": [0, 1]}), how="cross")
    every = every.assign(ratio=(every.debt / every.income).round(2), rents=1 - every.owns)[list(frame)]
    for option in (option for option in run.arrow("options").to_pylist() if option["option"] == 1):
        own = frame.iloc[[option["row"]]]
        others = every[fitted.predict(every) != fitted.predict(own)]
        assert option["cost"] == (others - own.iloc[0])[["debt", "income", "owns"]].abs().sum(axis=1).min()


def test_a_forest_too_large_to_remember_its_background_takes_the_table(source, data, monkeypatch):
    monkeypatch.setattr("proofglass.gam.model.background.MOST_STORED", 10)
    model = gam.import_model(source, data)
    assert model.trees.background is None
    for options in ({"rows": [1, 2]}, {"rows": [1], "background": data[:50]}):
        run = verified(gam.explain(model, data[:50], **options))
        assert run.claim("shap").value == pytest.approx([source.decision_function(data[:50]).mean()])


def test_threads_and_worker_processes_change_nothing(model, data, monkeypatch):
    from proofglass.gam.inputs.question import pose
    from proofglass.gam.options import DecisionOptions
    from proofglass.gam.solve.explain import ShardExplainer

    question = pose(model, data[:20], DecisionOptions())
    solver, shard = ShardExplainer(question, 60, 2, None), (None, question.cases.columns)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    alone = solver(shard)
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert str(pickle.loads(pickle.dumps(solver))(shard).to_pylist()) == str(alone.to_pylist())


FORGERIES = {
    "a proof without splits": (
        "explain",
        "witnesses",
        "proofs",
        lambda proofs: [proof and [0] for proof in proofs],
    ),
    "a proof cut short": ("explain", "witnesses", "proofs", lambda proofs: [proofs[0], proofs[1][:-1]]),
    "a test that is not there": ("explain", "witnesses", "proofs", lambda proofs: [proofs[0], [10**6, 0, 0]]),
    "no witnesses": ("explain", "witnesses", "witnesses", lambda _: []),
    "a witness that loses nothing": (
        "explain",
        "witnesses",
        "witnesses",
        lambda own: [{"side": 0, "input": []}, *own],
    ),
    "no proof of the cheapest": ("recourse", "proofs", "proof", lambda _: [0]),
    "no proof of codes": ("reasons", "proofs", "proof", lambda _: []),
    "no counterexample": ("reasons", "proofs", "counterexample_values", lambda own: ["0"] * (len(own) + 1)),
}


@pytest.fixture(scope="module")
def runs():
    """Trees that have learnt noise need proofs with many splits."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.integers(6, size=(400, 8))).add_prefix("v")
    source = ensemble.HistGradientBoostingClassifier(max_iter=30, min_samples_leaf=5)
    model = gam.import_model(source.fit(data, data.v0 + rng.normal(size=400) * 2 > 2.5), data)
    return {
        "explain": gam.explain(model, data[:40]),
        "recourse": gam.recourse(model, data[:20]),
        "reasons": gam.reasons(model, data[:40], adverse="True", top=4),
    }


@pytest.mark.parametrize("name", FORGERIES)
def test_a_forged_certificate_fails(name, runs, tmp_path):
    task, table, column, forge = FORGERIES[name]

    def edit(rows):
        row = max(rows, key=lambda row: len(str(row[column])))
        forged = forge(row[column])
        assert forged != row[column]
        row[column] = forged

    folder = support.copy_run(verified(runs[task]), tmp_path / "run")
    support.edit_table(folder, table, edit)
    assert proofglass.verify(folder).failures


def test_a_solver_that_overlooks_a_value_is_caught(model, data, monkeypatch):
    from proofglass.gam.solve.trees.space import TreeSpace

    allow = TreeSpace._allow
    monkeypatch.setattr(
        TreeSpace, "_allow", lambda self, i, choices, places: allow(self, i, choices[2:], places[2:])
    )
    assert "does not guarantee" in " ".join(proofglass.verify(gam.explain(model, data[:40])).failures)


@pytest.mark.parametrize(
    "damage",
    [
        lambda term: term["trees"][0]["nodes"].insert(0, 0),
        lambda term: term["trees"][0]["nodes"].__setitem__(0, 10**6),
        lambda term: term["trees"][0]["leaves"]["0"].pop(),
        lambda term: term["trees"][0]["leaves"]["0"].__setitem__(0, 2**60),
        lambda term: term["tests"][0].append(10**6),
        lambda term: term["tests"][0].__setitem__(0, 9),
        lambda term: term.update(step=0.3),
        lambda term: term.update(trees=[]),
        lambda term: term["background"]["strays"].__setitem__(0, 2**40),
        lambda term: term["background"]["sizes"].pop(),
    ],
)
def test_a_damaged_model_file_is_refused(damage, model, tmp_path):
    gam.save_model(model, path := tmp_path / "model.json")
    damage((stored := json.loads(path.read_text()))["terms"][-1])
    path.write_text(json.dumps(stored))
    with pytest.raises(InputError):
        gam.load_model(path)


def test_what_no_one_sum_of_trees_decides_is_refused_by_name(source, data, loans):
    frame, boosted = data[["income", "age"]], ensemble.GradientBoostingRegressor(n_estimators=3)
    mixed = ensemble.VotingRegressor([("trees", boosted), ("line", linear_model.Ridge())]).fit(
        frame, loans.risk
    )
    with pytest.raises(InputError, match="a sum of a linear model and trees"):
        gam.import_model(mixed, frame)
    with pytest.raises(InputError, match="ensemble=False"):
        gam.import_model(calibration.CalibratedClassifierCV(source, cv=2).fit(data, loans.status), data)
