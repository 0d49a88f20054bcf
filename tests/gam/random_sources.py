"""Models of other libraries with random settings, and the comparison of their imports with their own predictions."""

import random
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import calibration, compose, decomposition, ensemble, impute, multiclass, pipeline, svm, tree
from sklearn import discriminant_analysis as da
from sklearn import feature_selection as fs
from sklearn import linear_model as lm
from sklearn import model_selection as ms
from sklearn import preprocessing as pp

from proofglass import InputError, gam
from proofglass.core.tables import read_table
from proofglass.gam.inputs.cases import read_cases
from proofglass.gam.inputs.decision import decide
from proofglass.gam.model.links import gives_probabilities, responses
from proofglass.gam.options import DecisionOptions

NUMBERS = ["net income", "sign", "count", "debt"]
REGIONS = ["west", "East", "east", "north pole", "south"]


def people(seed, count=300):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "net income": rng.normal(40, 12, count).round(2),
            "region": rng.choice(REGIONS, count),
            "sign": rng.integers(-1, 2, count),
            "grade": rng.choice([1, 2, 3, 7], count),
            "count": rng.poisson(1.0, count),
            "debt": rng.exponential(0.3, count) * (rng.random(count) < 0.8),
            "owns": rng.random(count) < 0.5,
        }
    )
    risk = (40 - frame["net income"]) / 10 + frame.sign**2 + frame.debt * 3 - (frame["count"] == 0)
    risk += frame.region.isin(["east", "south"]) * 1.5 + (frame.grade == 2) * 1.5 - frame.owns
    return frame, risk.to_numpy() + rng.normal(size=count) / 2


def target(risk, task):
    return {
        "binary": (risk > 1.5).astype(int),
        "classes": np.digitize(risk, [0.5, 2.5]),
        "number": risk * 30,
        "positive": np.exp(risk / 3),
        "share": 1 / (1 + np.exp(1.5 - risk)),
    }[task]


def with_gaps(frame, seed, columns, marker=np.nan):
    rng = np.random.default_rng(seed)
    return frame.assign(**{name: frame[name].mask(rng.random(len(frame)) < 0.15, marker) for name in columns})


def fresh_rows(training, seed):
    """New combinations of the training values, of the points between them, and of the floats beside both."""
    rng, rows = np.random.default_rng(seed), {}
    for name, column in training.items():
        rows[name] = column.sample(1500, replace=True, random_state=rng).reset_index(drop=True)
        if name in NUMBERS:
            held = np.unique(column.dropna()).astype(float)
            values = rng.choice(np.concatenate([held, held[1:] / 2 + held[:-1] / 2]), 1500)
            values = np.nextafter(values, values + rng.integers(-1, 2, 1500)) * rng.choice(
                [1, 1, 1 - 3e-8, 1.3], 1500
            )
            kind = np.float32 if column.dtype == np.float32 else float
            rows[name] = pd.Series(np.where(rng.random(1500) < 0.3, rows[name], values), dtype=kind)
    return pd.DataFrame(rows)


@dataclass
class Case:
    source: object
    training: pd.DataFrame
    predict: object
    """From a frame to the source's classes, or None, and its probabilities or predictions, or None."""
    data: object = None
    options: dict = field(default_factory=dict)


def by_methods(model, form=lambda frame: frame):
    def predict(frame):
        given = model.predict(form(frame))
        if not hasattr(model, "classes_"):
            return None, given
        return given, model.predict_proba(form(frame)) if hasattr(model, "predict_proba") else None

    return predict


def ours(model, frame):
    """Return a model's classes, its lead over the next class, and its probabilities or predictions."""
    scores = model.total(read_cases(model, read_table(frame)).columns)
    if model.classes is None:
        return None, None, responses(model, scores)
    decision = decide(model, DecisionOptions())
    lead = np.diff(np.sort(scores))[:, -1] if model.outputs > 1 else np.abs(scores[:, 0] - decision.bar)
    labels = np.array(model.classes)[decision.outcomes(scores, decision.bar)]
    return labels, lead, responses(model, scores) if gives_probabilities(model) else None


def compare(case, seed):
    """Return None if the import agrees with the source on every fresh row, or the message with which it is refused."""
    try:
        model = gam.import_model(
            case.source, case.training if case.data is None else case.data, **case.options
        )
    except InputError as error:
        return str(error)
    rows = pd.concat([case.training, fresh_rows(case.training, seed)], ignore_index=True)
    (labels, lead, values), (their_labels, their_values) = ours(model, rows), case.predict(rows)
    if their_labels is not None:
        differs = labels != np.asarray(their_labels).astype(str)
        if values is not None and their_values is not None and model.outputs > 1:
            differs &= np.diff(np.sort(their_values))[:, -1] > 0  # Probabilities can tie where scores do not.
        assert (lead[differs] < 1e-6).all()
        assert differs.mean() < 0.002
    if their_values is not None and values is not None:
        theirs = np.reshape(their_values, (len(rows), -1))
        np.testing.assert_allclose(values[:, -theirs.shape[1] :], theirs, 3e-5, 1e-5 * np.abs(theirs).mean())
    assert their_labels is not None or values is not None
    return None


def _tree_data(pick, seed):
    """Return a training frame, the form in which a tree library gets it, and what the import must be told."""
    frame, risk = people(seed)
    form = pick(["categories", "categories", "numbers", "array", "sparse"])
    if form != "categories":
        frame = frame.drop(columns="region").astype({"owns": int})
    if pick([True, False]):
        frame = with_gaps(frame, seed, ["net income", "sign", "region"][: 2 + (form == "categories")])
    if form == "categories":
        order = pd.CategoricalDtype(pick([REGIONS, sorted(REGIONS)]), ordered=pick([False, False, True]))
        frame = frame.astype({"region": order, "grade": "category"})
    if form in ("array", "sparse"):
        wrap = np.asarray if form == "array" else sparse.csr_matrix
        return frame, risk, form, lambda rows: wrap(rows.to_numpy(float)), {"features": list(frame)}
    return frame, risk, form, lambda rows: rows, {}


def xgboost_case(seed, folder):
    import xgboost

    pick = random.Random(seed).choice
    frame, risk, form, shape, options = _tree_data(pick, seed)
    task, objective = pick(
        [
            ("binary", name)
            for name in ("binary:logistic", "binary:logistic", "binary:logitraw", "binary:hinge")
        ]
        + [("classes", "multi:softprob"), ("classes", "multi:softmax"), ("share", "reg:logistic")]
        + [("number", f"reg:{name}error") for name in ("squared", "absolute", "pseudohuber", "quantile")]
        + [("positive", name) for name in ("count:poisson", "reg:gamma", "reg:tweedie", "survival:cox")]
    )
    marker = pick([np.nan, np.nan, -999.0]) if form != "sparse" else np.nan
    frame = frame.fillna({"net income": marker, "sign": marker})
    settings = {"booster": pick(["gbtree"] * 4 + ["dart"] + ["gblinear"] * (form != "categories"))}
    if settings["booster"] != "gblinear":
        settings |= pick([{"max_depth": 1}] * 4 + [{"max_depth": 2}, {}, {}]) | {
            "num_parallel_tree": pick([1, 1, 3])
        }
        settings |= {"tree_method": pick(["hist", "approx"] + ["exact"] * (form != "categories"))}
        settings |= {
            "subsample": pick([1, 0.6]),
            "max_cat_to_onehot": pick([1, 10]),
            "gamma": pick([0, 0, 5]),
        }
        settings |= {"rate_drop": 0.3} if settings["booster"] == "dart" else {}
        if (
            task == "classes"
            and settings["booster"] == "gbtree"
            and form == "numbers"
            and pick([True, False])
        ):
            settings |= {"multi_strategy": "multi_output_tree", "tree_method": "hist"}
    if form == "array" and settings.get("tree_method") == "hist" and pick([True, False]):
        settings["feature_types"] = ["c" if name == "grade" else "q" for name in frame]
    settings |= {"quantile_alpha": 0.7} if "quantile" in objective else {}
    model = (xgboost.XGBClassifier if task in ("binary", "classes") else xgboost.XGBRegressor)(
        objective=objective,
        n_estimators=25,
        learning_rate=pick([0.3, 0.9]),
        base_score=pick([None, 0.3]),
        early_stopping_rounds=pick([None, 3]),
        missing=marker,
        enable_categorical=form == "categories" or "feature_types" in settings,
        n_jobs=1,
        **settings,
    )
    y = target(risk, task)
    model.fit(shape(frame), y, eval_set=[(shape(frame[:25]), y[:25])], verbose=False)
    face = pick(["wrapper", "booster", "json", "ubj"])
    if face == "wrapper":
        return Case(model, frame, by_methods(model, shape), shape(frame), options)
    options |= {"missing": marker} if marker < 0 else {}
    if face == "booster":

        def predict(rows):
            given = model.get_booster().predict(
                xgboost.DMatrix(shape(rows), missing=marker, enable_categorical=True)
            )
            if objective in ("multi:softmax", "binary:hinge"):
                return given.astype(int), None
            return None, 1 / (1 + np.exp(-given)) if objective == "binary:logitraw" else given

        return Case(model.get_booster(), frame, predict, shape(frame), options)
    model.save_model(folder / f"model.{face}")
    frame[frame.columns[::-1]].assign(y=y).to_csv(folder / "data.csv", index=False)
    if form == "sparse":
        # To XGBoost, missing=0 means a matrix of single precision.
        options, shape = options | {"missing": 0}, lambda rows: sparse.csr_matrix(rows.to_numpy(np.float32))
    source = (folder / f"model.{face}").replace(folder / "model.saved")
    return Case(source, frame, by_methods(model, shape), folder / "data.csv", options)


def lightgbm_case(seed, folder):
    import lightgbm

    pick = random.Random(seed).choice
    frame, risk, form, shape, options = _tree_data(pick, seed)
    task, objective = pick(
        [("binary", "binary")] * 3
        + [("classes", "multiclass"), ("classes", "multiclassova")]
        + [("share", "cross_entropy"), ("share", "cross_entropy_lambda")]
        + [
            ("number", name)
            for name in ("regression", "regression", "regression_l1", "huber", "quantile", "fair")
        ]
        + [("positive", name) for name in ("poisson", "gamma", "tweedie", "mape")]
    )
    apart = {"num_leaves": 5, "interaction_constraints": [[k] for k in range(frame.shape[1])]}
    settings = pick([{"max_depth": 1}] * 3 + [apart] * 2 + [{"max_depth": 2}, {}])
    settings |= pick(
        [{}, {}, {"boosting_type": "dart"}, {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1}]
    )
    settings |= pick([{}, {}, {"zero_as_missing": True}, {"use_missing": False}])
    settings |= {"reg_sqrt": pick([False, False, True]), "sigmoid": pick([1, 1, 2.5])}
    if objective in ("regression", "binary") and "zero_as_missing" not in settings:
        settings["linear_tree"] = pick([False, False, True])
    model = (lightgbm.LGBMClassifier if task in ("binary", "classes") else lightgbm.LGBMRegressor)(
        objective=objective,
        n_estimators=25,
        learning_rate=pick([0.2, 0.6]),
        colsample_bytree=pick([1, 0.5]),
        min_data_per_group=5,
        verbose=-1,
        n_jobs=1,
        **settings,
    )
    y = target(risk, task)
    coded = [list(frame).index("grade")] if form != "categories" and pick([True, False]) else "auto"
    stop = pick([[], [lightgbm.early_stopping(2, verbose=False)]])
    model.fit(
        shape(frame), y, categorical_feature=coded, eval_set=[(shape(frame[:25]), y[:25])], callbacks=stop
    )
    face = pick(["wrapper", "booster", "file"])
    if face == "wrapper":
        return Case(model, frame, by_methods(model, shape), shape(frame), options)
    if face == "booster":
        data = shape(frame) if options else frame[frame.columns[::-1]]
        return Case(
            model.booster_, frame, lambda rows: (None, model.booster_.predict(shape(rows))), data, options
        )
    model.booster_.save_model(folder / "model.saved")
    frame[frame.columns[::-1]].assign(y=y).to_csv(folder / "data.csv", index=False)
    return Case(folder / "model.saved", frame, by_methods(model, shape), folder / "data.csv", options)


def _linear_model(pick, task):
    if task in ("number", "positive"):
        logged = compose.TransformedTargetRegressor(lm.Ridge(), func=np.log, inverse_func=np.exp)
        links = [lm.PoissonRegressor(), lm.GammaRegressor(), lm.TweedieRegressor(power=1.5), logged]
        scaled = compose.TransformedTargetRegressor(lm.Lasso(0.01), transformer=pp.StandardScaler())
        plain = [lm.Ridge(), lm.ElasticNet(), svm.LinearSVR(), lm.TweedieRegressor(), scaled]
        plain.append(ensemble.BaggingRegressor(lm.Ridge(), 3, max_features=0.7, random_state=0))
        return pick(links if task == "positive" else plain)
    logistic, sgd = (
        lm.LogisticRegression(),
        lm.SGDClassifier(pick(["log_loss", "hinge"]), alpha=0.1, random_state=0),
    )
    methods = ["sigmoid", "sigmoid", "isotonic"] + ["temperature"] * hasattr(
        calibration, "_TemperatureScaling"
    )
    choices = [logistic, sgd, sgd, lm.RidgeClassifier(), svm.LinearSVC(), da.LinearDiscriminantAnalysis()]
    choices += [multiclass.OneVsRestClassifier(logistic), ms.GridSearchCV(logistic, {"C": [0.1]}, cv=2)]
    choices += [
        calibration.CalibratedClassifierCV(pick(choices[:5]), method=pick(methods), cv=2, ensemble=False)
    ] * 2
    if task == "binary":
        choices.append(ms.FixedThresholdClassifier(logistic, threshold=0.3, pos_label=pick([0, 1])))
        choices.append(ms.TunedThresholdClassifierCV(logistic, cv=2, thresholds=5))
    return pick(choices)


def _tree_model(pick, task):
    name = "Classifier" if task in ("binary", "classes") else "Regressor"
    depth = pick([1] * 6 + [2, 3, 5, 8])
    loss = {"binary": "exponential", "classes": "log_loss"}.get(task, "huber")
    choices = [
        getattr(ensemble, f"GradientBoosting{name}")(
            n_estimators=12, max_depth=depth, **pick([{}, {"loss": loss}])
        ),
        getattr(ensemble, f"HistGradientBoosting{name}")(
            max_iter=12,
            interaction_cst="no_interactions" if depth < 3 else None,
            max_depth=depth,
            **({"loss": pick(["poisson", "gamma"])} if task == "positive" else {}),
        ),
        getattr(ensemble, pick(["RandomForest", "ExtraTrees"]) + name)(10, max_depth=depth, max_features=0.3),
        ensemble.AdaBoostClassifier(n_estimators=12)
        if name == "Classifier"
        else tree.DecisionTreeRegressor(max_depth=1),
    ]
    for library, prefix, quiet in (("xgboost", "XGB", {}), ("lightgbm", "LGBM", {"verbose": -1})):
        try:
            choices += [
                getattr(__import__(library), prefix + name)(
                    n_estimators=20, max_depth=depth, n_jobs=1, **quiet
                )
            ]
        except ImportError:
            choices += choices[:1]
    return pick(choices).set_params(random_state=0)


def sklearn_case(seed, folder):
    pick = random.Random(seed).choice
    frame, risk = people(seed)
    task, is_linear = pick(["binary", "binary", "classes", "number", "positive"]), pick([True, False])
    steps = [pick([pp.StandardScaler(), pp.MinMaxScaler(clip=pick([True, False])), pp.RobustScaler(), None])]
    bins = pp.KBinsDiscretizer(4, encode=pick(["onehot", "ordinal"]), strategy="uniform")
    if is_linear:
        spline = pp.SplineTransformer(
            degree=pick([2, 3]), extrapolation=pick(["constant", "linear", "continue"])
        )
        steps.append(pick([None, None, spline, spline, bins, pp.Binarizer(threshold=0.1)]))
    else:
        steps.append(
            pick([None, None, None, bins, pp.PowerTransformer(), pp.QuantileTransformer(n_quantiles=20)])
        )
    encoder = pick(
        [
            pp.OneHotEncoder(handle_unknown="ignore"),
            pp.OneHotEncoder(drop="first", sparse_output=False),
            pp.OneHotEncoder(max_categories=3, handle_unknown="infrequent_if_exist"),
            pp.OrdinalEncoder(encoded_missing_value=-1),
            pp.TargetEncoder(),
        ]
    )
    if pick([True, False]):
        marker = pick([np.nan, -99.0])
        frame = with_gaps(with_gaps(frame, seed, ["net income", "sign"], marker), seed, ["region"])
        steps.insert(0, impute.SimpleImputer(missing_values=marker, add_indicator=pick([True, False])))
        encoder = pick(
            [encoder, pipeline.make_pipeline(impute.SimpleImputer(strategy="most_frequent"), encoder)]
        )
    frame = frame.astype(dict.fromkeys(NUMBERS, pick([float, float, float, np.float32])))
    curve = pp.PolynomialFeatures(3) if is_linear else pp.FunctionTransformer(np.log1p)
    columns = compose.make_column_transformer(
        (pipeline.make_pipeline(*(step or "passthrough" for step in steps)), NUMBERS[:3]),
        (pick([curve, "passthrough"]), ["debt"]),
        (encoder, ["region", "grade"]),
        remainder=pick(["drop", "passthrough"]),
        sparse_threshold=0,
    )
    final = (_linear_model if is_linear else _tree_model)(pick, task)
    if type(final).__name__.startswith(("XGB", "LGBM", "RandomForest", "Logistic")):
        columns.sparse_threshold = pick([0, 1])
    middle = pick([[], [], [], [fs.VarianceThreshold(0.01)], [pp.MaxAbsScaler()]])
    if type(final) in (lm.Ridge, lm.RidgeClassifier):
        middle.append(decomposition.PCA(4, whiten=True))
    model = pipeline.make_pipeline(columns, *middle, final).fit(frame, target(risk, task))
    return Case(model, frame, by_methods(model), frame[frame.columns[::-1]].assign(y=risk))


CASES = {"xgboost": xgboost_case, "lightgbm": lightgbm_case, "sklearn": sklearn_case}
