"""XGBoost and LightGBM, live and from their files. The right answer is always the library's own."""

import gzip
import json
import random
import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import pipeline, preprocessing

import proofglass
from proofglass import InputError, gam
from proofglass.core.files import sha256
from tests.gam.random_sources import people, with_gaps

pytestmark = pytest.mark.filterwarnings("ignore")
FRAME, RISK = people(0)
Y = (RISK > 1.5).astype(int)
NUMBERS = FRAME[["net income", "sign", "count", "debt"]]
TYPED = FRAME.astype({"region": "category", "grade": "category"})
STUMPS = {"max_depth": 1, "n_estimators": 30, "n_jobs": 1}


@pytest.fixture
def xgboost():
    return pytest.importorskip("xgboost")


@pytest.fixture
def lightgbm():
    return pytest.importorskip("lightgbm")


@pytest.fixture(params=["xgboost", "lightgbm"])
def stumps(request):
    library = pytest.importorskip(request.param)
    if request.param == "xgboost":
        return library.XGBClassifier(enable_categorical=True, **STUMPS)
    return library.LGBMClassifier(verbose=-1, min_data_per_group=5, **STUMPS)


def booster_of(model):
    return model.get_booster() if hasattr(model, "get_booster") else model.booster_


@pytest.fixture
def imports(tmp_path, cli):
    """Save a model and its table, and run `gam import` on them."""

    def run(model, frame, *options):
        getattr(model, "booster_", model).save_model(tmp_path / "model.json")
        frame.to_csv(tmp_path / "train.csv", index=False)
        out = tmp_path / "imported"
        files = (tmp_path / "model.json", "--data", tmp_path / "train.csv")
        done = cli("gam", "import", *files, *options, "--out", out, "--force")
        done.run, done.err = out, " ".join(done.err.split())
        assert done.status == 2 or cli("verify", out).status == 0
        return done

    return run


def test_an_early_stopped_xgboost_on_german_credit_goes_through_import_explain_and_verify(
    xgboost, public_data, imports, cli, tmp_path
):
    credit = pd.read_csv(public_data("tabular/german_credit.csv"))
    credit = with_gaps(credit, 0, ["amount", "age", "purpose", "savings_balance"])
    frame, y = credit.drop(columns="default"), credit["default"] == "yes"
    frame = frame.astype(
        dict.fromkeys([*frame.select_dtypes(exclude="number"), "installment_rate"], "category")
    )
    source = xgboost.XGBClassifier(
        max_depth=1, n_estimators=500, early_stopping_rounds=30, enable_categorical=True, n_jobs=1
    ).fit(frame[:700], y[:700], eval_set=[(frame[700:], y[700:])], verbose=False)
    assert (
        source.predict(frame, iteration_range=(0, source.best_iteration + 31)) != source.predict(frame)
    ).any()
    model = imports(source, credit[:700], "--classes", "no,yes").run
    credit[credit.columns[::-1]].to_csv(tmp_path / "all.csv", index=False)
    assert cli("gam", "explain", model, tmp_path / "all.csv", "--out", tmp_path / "why").status == 0
    assert cli("verify", tmp_path / "why").status == 0
    rows = proofglass.load(tmp_path / "why").table("rows")
    assert list(rows.prediction == "yes") == list(source.predict(frame) == 1)
    assert list(rows.probability) == pytest.approx(source.predict_proba(frame).max(axis=1), abs=1e-6)
    assert set(rows.status) == {"proved"}


def test_a_booster_finds_its_columns_by_name(stumps, agrees):
    stumps.fit(TYPED, Y)
    model = gam.import_model(booster_of(stumps), TYPED[TYPED.columns[::-1]].assign(note="x"))
    assert model.names == tuple(FRAME)
    agrees(model, FRAME, stumps.predict(TYPED), stumps.predict_proba(TYPED))


def test_a_model_without_names_takes_an_order_or_asks_for_one(stumps, agrees, imports):
    values = NUMBERS.to_numpy()
    labels = stumps.fit(values, Y).predict(values)
    agrees(gam.import_model(stumps, values), values, labels)
    agrees(gam.import_model(stumps, NUMBERS), FRAME, labels)
    agrees(gam.import_model(stumps, FRAME, features=list(NUMBERS)), FRAME, labels)
    for frame in (FRAME, NUMBERS[NUMBERS.columns[::-1]]):
        with pytest.raises(InputError, match=r"keeps no names.*`features`"):
            gam.import_model(stumps, frame)
    with pytest.raises(InputError, match=r"keeps no names.*`features`"):
        gam.explain(gam.import_model(stumps, values), FRAME)
    assert "--features" in imports(stumps, NUMBERS).err
    agrees(imports(stumps, FRAME, "--features", ",".join(NUMBERS)).run, FRAME, labels)


def test_early_stopping_counts_as_each_face_of_xgboost_counts_it(xgboost, agrees, imports):
    source = xgboost.XGBClassifier(early_stopping_rounds=10, learning_rate=1, **STUMPS | {"n_estimators": 99})
    source.fit(NUMBERS[:150], Y[:150], eval_set=[(NUMBERS[150:], Y[150:])], verbose=False)
    booster, best = source.get_booster(), source.predict(NUMBERS)
    every = (booster.predict(xgboost.DMatrix(NUMBERS)) > 0.5).astype(int)
    assert (best != every).any()
    agrees(gam.import_model(source, FRAME), FRAME, best)
    agrees(gam.import_model(booster, FRAME), FRAME, every)
    agrees(gam.import_model(booster, FRAME, trees="best"), FRAME, best)
    agrees(imports(source, FRAME).run, FRAME, best)
    assert "--trees best or --trees all" in imports(booster, FRAME).err
    agrees(imports(booster, FRAME, "--trees", "best").run, FRAME, best)
    agrees(imports(booster, FRAME, "--trees", "all").run, FRAME, every)


def test_categories_come_from_the_file_whatever_their_order_or_type(stumps, agrees, imports):
    frame = with_gaps(FRAME, 1, ["region"]).astype({"grade": "category", "owns": int})
    frame["region"] = frame.region.replace("west", "Île-de-France")
    frame["region"] = pd.Categorical(frame.region, ["south", "Île-de-France", "north pole", "east", "East"])
    stumps.fit(frame, Y)
    agrees(imports(stumps, frame).run, frame, stumps.predict(frame), stumps.predict_proba(frame))


def test_unseen_categories_score_as_in_the_library(stumps, agrees):
    model = gam.import_model(stumps.fit(TYPED, Y), FRAME)
    rows = TYPED[:20].assign(region=pd.Categorical(["Mars"] * 20))
    if hasattr(stumps, "booster_"):
        agrees(model, rows, stumps.predict(rows), stumps.predict_proba(rows))
    else:
        # XGBoost raises an error for some unseen names, and takes others for the next name in the alphabet.
        with pytest.raises(InputError, match='no score for "Mars"'):
            gam.explain(model, rows)
        with pytest.raises(InputError, match=r'"West" is an unseen category.*the category "west"'):
            gam.explain(model, rows.assign(region="West"))
        with proofglass.reading(categories="loose"):
            agrees(model, FRAME.replace("west", "West"), stumps.predict(TYPED))


def test_an_xgboost_file_without_category_names_asks_how_they_were_numbered(xgboost, agrees, tmp_path):
    frame = TYPED.drop(columns="region")
    source = xgboost.XGBClassifier(enable_categorical=True, **STUMPS).fit(frame, Y)
    saved = json.loads(bytes(source.get_booster().save_raw("json")))
    del saved["learner"]["gradient_booster"]["model"]["cats"]
    (tmp_path / "old.json").write_text(json.dumps(saved | {"version": [2, 1, 0]}))
    with pytest.raises(InputError, match=r'"grade".*`codes` sorted.*`codes` values'):
        gam.import_model(tmp_path / "old.json", FRAME)
    agrees(gam.import_model(tmp_path / "old.json", FRAME, codes="sorted"), FRAME, source.predict(frame))
    agrees(gam.import_model(tmp_path / "old.json", TYPED), FRAME, source.predict(frame))


def test_a_missing_marker_is_missing_and_a_file_asks_for_it(xgboost, agrees, imports):
    frame = NUMBERS.assign(debt=NUMBERS.debt.mask(NUMBERS.debt > 0.4, -999))
    source = xgboost.XGBClassifier(missing=-999, **STUMPS).fit(frame, Y)
    model = gam.import_model(source, frame)
    assert (model.features[3].domain.low, model.features[3].domain.missing) == (0, True)
    agrees(model, frame, source.predict(frame), source.predict_proba(frame))
    assert "--missing -999" in imports(source, frame).err
    agrees(imports(source, frame, "--missing", "-999").run, frame, source.predict(frame))
    source = xgboost.XGBClassifier(**STUMPS).fit(frame, Y)
    agrees(imports(source, frame, "--missing", "nan").run, frame, source.predict(frame))


@pytest.mark.parametrize("seed", range(24))
def test_a_file_with_any_usual_marker_agrees_or_asks(seed, xgboost, agrees, tmp_path):
    rng, marker = np.random.default_rng(seed), [np.nan, 0, -1, -7, 999, -9999][seed % 6]
    frame = pd.DataFrame({"age": rng.integers(18, 80, 400), "count": rng.poisson(2, 400)}).astype(float)
    target = frame @ rng.normal(size=2) / [20, 1][seed % 2] + rng.logistic(size=400)
    frame.loc[rng.random(400) < 0.1, rng.choice(frame.columns)] = marker
    source = xgboost.XGBRegressor(missing=marker, **STUMPS).fit(frame, target)
    source.save_model(path := tmp_path / "model.json")
    try:
        model = gam.import_model(path, frame)
    except InputError as error:
        assert f"`missing` {marker}," in str(error)
        model = gam.import_model(path, frame, missing=marker)
    agrees(model, frame, values=source.predict(frame), threshold=0)


@pytest.mark.parametrize("ordered", [False, True])
def test_padded_codes_in_a_file_find_their_own_column(ordered, lightgbm, agrees, tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"children": rng.integers(0, 4, 600), "branch": rng.integers(1, 5, 600)})
    typed = frame.astype({"branch": pd.CategoricalDtype([1, 2, 3, 4], ordered)})
    source = lightgbm.LGBMClassifier(verbose=-1, **STUMPS).fit(typed, frame.children + frame.branch % 3 > 2)
    source.booster_.save_model(tmp_path / "model.txt")
    frame.assign(branch=frame.branch.map("{:02}".format)).to_csv(data := tmp_path / "train.csv", index=False)
    agrees(gam.import_model(tmp_path / "model.txt", data), data, source.predict(typed).astype(int))


def test_categories_that_look_like_amounts_stay_categories(stumps, agrees, imports):
    frame = NUMBERS.assign(plan=pd.Categorical(np.where(Y, "5%", np.where(NUMBERS.sign > 0, "7", "€9"))))
    agrees(imports(stumps.fit(frame, Y), frame).run, frame, stumps.predict(frame))


def test_a_model_of_saved_row_numbers_is_named_as_that(xgboost, imports):
    source = xgboost.XGBClassifier(**STUMPS).fit(NUMBERS.rename_axis("Unnamed: 0").reset_index(), Y)
    assert "the row numbers that pandas saves" in imports(source, NUMBERS.rename_axis("").reset_index()).err


def test_zero_is_missing_to_an_xgboost_fitted_on_a_sparse_matrix(xgboost, agrees):
    matrix = sparse.csr_matrix(NUMBERS.to_numpy())
    source = xgboost.XGBClassifier(**STUMPS).fit(matrix, Y)
    labels = source.predict(matrix)
    assert (labels != source.predict(matrix.toarray())).any()
    agrees(gam.import_model(source, matrix), matrix, labels)
    agrees(gam.import_model(source, matrix, features=list(NUMBERS)), FRAME, labels)
    with pytest.raises(InputError, match="as in a sparse matrix"):
        gam.import_model(source, NUMBERS)
    agrees(gam.import_model(source, NUMBERS, missing=0), FRAME, labels)


@pytest.mark.parametrize(
    "settings", [{"reg_sqrt": True}, {"boosting_type": "rf", "colsample_bytree": 0.5}, {}]
)
def test_lightgbms_predictions_on_a_column_of_signs(settings, lightgbm, agrees):
    source = lightgbm.LGBMRegressor(verbose=-1, **STUMPS, **settings).fit(NUMBERS, RISK * 30 + 90)
    predicted = source.predict(NUMBERS)
    run = agrees(gam.import_model(source, FRAME), FRAME, values=predicted, threshold=130)
    assert list(run.table("rows").outcome == "above") == list(predicted > 130)


def test_a_value_that_30_rows_in_200_000_hold_is_not_lost(stumps, agrees):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"code": rng.integers(1, 5, 200_000), "kind": rng.choice(["a", "b"], 200_000)})
    frame.loc[1000:1029, "code"], frame.loc[2000:2029, "kind"] = 0, "rare"
    y = (frame.code == 0) | (frame.kind == "rare")
    frame = frame.astype({"kind": "category"})
    stumps.set_params(n_estimators=60, learning_rate=0.5, max_delta_step=2, min_child_weight=0).fit(
        frame, y * 1
    )
    rows = frame.iloc[[0, 1000, 2000]]
    assert list(stumps.predict(rows)) == [0, 1, 1]
    agrees(gam.import_model(stumps, frame), rows, [0, 1, 1], stumps.predict_proba(rows))


def test_a_scaler_before_stumps_keeps_rows_on_their_side_of_each_threshold(stumps, agrees):
    source = pipeline.make_pipeline(preprocessing.StandardScaler(), stumps).fit(NUMBERS, Y)
    agrees(gam.import_model(source, FRAME), FRAME, source.predict(NUMBERS), source.predict_proba(NUMBERS))


def test_thirty_classes_are_read(stumps, agrees):
    stumps.set_params(n_estimators=2).fit(NUMBERS, RISK.argsort().argsort() // 10)
    model = gam.import_model(stumps, FRAME)
    assert len(model.classes) == 30
    agrees(model, FRAME[:2], stumps.predict(NUMBERS[:2]), stumps.predict_proba(NUMBERS[:2]))


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
@pytest.mark.parametrize("option", ["--exposure", "--offset"])
def test_an_insurers_exposure_goes_through_explain_and_recourse(library, option, agrees, imports):
    years = np.random.default_rng(0).uniform(0.1, 1, len(FRAME)).round(2)
    claims, module = np.random.default_rng(1).poisson(years * np.exp(RISK / 3)), pytest.importorskip(library)
    if library == "xgboost":
        source = module.XGBRegressor(objective="count:poisson", **STUMPS)
        expected = source.fit(NUMBERS, claims, base_margin=np.log(years)).predict(
            NUMBERS, base_margin=np.log(years)
        )
    else:
        source = module.LGBMRegressor(objective="poisson", verbose=-1, **STUMPS)
        expected = source.fit(NUMBERS, claims, init_score=np.log(years)).predict(NUMBERS) * years
    frame = FRAME.assign(years=years if option == "--exposure" else np.log(years))
    model = imports(source, frame, option, "years").run
    agrees(model, frame, values=expected, threshold=1)
    agrees(gam.import_model(source, frame, **{option[2:]: "years"}), frame, values=expected, threshold=1)
    run = gam.recourse(model, frame[:20], threshold=1, adverse="above")
    assert proofglass.verify(run).ok
    assert "years" not in run.table("options").to_csv()
    with pytest.raises(InputError, match=r"is no exposure|no score for a missing value"):
        gam.explain(model, frame.assign(years=np.nan), threshold=1)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: ("\n" + text + "\n\n").encode("utf-16"),
        lambda text: gzip.compress(text.encode()),
    ],
)
def test_a_file_is_read_whatever_its_name_and_encoding(stumps, save, agrees, tmp_path):
    booster_of(stumps.fit(TYPED, Y)).save_model(tmp_path / "model.json")
    text = (tmp_path / "model.json").read_text()
    (tmp_path / "model.csv").write_bytes(
        save(json.dumps(json.loads(text), indent=2) if text[0] == "{" else text)
    )
    agrees(gam.import_model(tmp_path / "model.csv", FRAME), FRAME, stumps.predict(TYPED))
    with pytest.raises(InputError, match="must be imported first"):
        gam.explain(tmp_path / "model.csv", FRAME)


def test_a_damaged_file_is_read_or_refused_and_never_crashes(stumps, tmp_path):
    path, rng, refused = tmp_path / "model.json", random.Random(0), 0
    booster_of(stumps.set_params(n_estimators=4).fit(TYPED, Y)).save_model(path)
    text = path.read_text()
    numbers = list(re.finditer(r"-?\d[\d.Ee-]*", text.partition("end of trees")[0]))
    for number in rng.sample(numbers, 60):
        damage = rng.choice(["", "0", "-7", "99", "1e999", None])
        path.write_text(text[: number.start()] + ("" if damage is None else damage + text[number.end() :]))
        try:
            gam.import_model(path, TYPED[:50])
        except InputError:
            refused += 1
    assert 15 < refused < 60


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--features", "a"], "keeps its features' names"),
        (["--trees", "best"], "--trees"),
        (["--codes", "sorted"], "--codes"),
        (["--classes", "a,b,c"], "has 2 classes"),
        (["--exposure", "grade"], "link is logit"),
        (["--offset", "debt"], "is a feature"),
        (["--offset", "grade", "--exposure", "grade"], "one offset"),
    ],
)
def test_an_option_without_effect_is_refused(stumps, options, message, imports):
    done = imports(stumps.fit(NUMBERS, Y), FRAME, *options)
    assert done.status == 2
    assert message in done.err


def test_training_data_in_per_cents_is_refused_for_trees_fitted_on_points(stumps, imports):
    stumps.fit(NUMBERS, Y)
    assert (
        "per cent signs"
        in imports(stumps, FRAME.assign(**{"net income": FRAME["net income"].map("{}%".format)})).err
    )


def test_the_check_catches_a_threshold_that_is_off_by_one_float(lightgbm, monkeypatch):
    source = lightgbm.LGBMClassifier(verbose=-1, **STUMPS).fit(NUMBERS[["net income"]], Y)
    monkeypatch.setattr("proofglass.gam.inputs.sources.lightgbm.above", np.asarray)
    with pytest.raises(
        InputError, match="differs from lightgbm's own predictions on values at its own thresholds"
    ):
        gam.import_model(source, FRAME)


@pytest.mark.parametrize("older", [False, True])
def test_an_altered_import_fails_verify(older, xgboost, imports, tmp_path):
    folder = (
        imports(xgboost.XGBClassifier(**STUMPS).fit(NUMBERS, Y), FRAME).run if not older else tmp_path / "run"
    )
    if older:
        zipfile.ZipFile(Path(__file__).parents[1] / "compatibility/runs/gam-import.zip").extractall(tmp_path)
    assert proofglass.verify(folder).ok
    model, result = (json.loads((folder / name).read_text()) for name in ("model.json", "result.json"))
    model["terms"][0]["scores"][2][0] += 0.01
    (folder / "model.json").write_text(json.dumps(model))
    result["files"]["model.json"] = sha256(folder / "model.json")
    (folder / "result.json").write_text(json.dumps(result))
    assert proofglass.verify(folder).failures


def test_a_training_file_with_spaces_after_its_commas_asks_how_to_match(stumps, agrees, imports):
    spaced = FRAME.assign(region=" " + FRAME.region)
    assert "--read categories=loose" in imports(stumps.fit(TYPED, Y), spaced).err
    agrees(imports(stumps, spaced, "--read", "categories=loose").run, FRAME, stumps.predict(TYPED))
