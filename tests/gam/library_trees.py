"""Small ensembles of the real libraries, with every answer found by asking the library about every input."""

import itertools
import random

import numpy as np
import pandas as pd
from sklearn import calibration, compose, ensemble, frozen, impute, pipeline, preprocessing, tree

import proofglass
from proofglass import gam

VALUES = {"a": [0, 1, 2, 3], "b": [0, 1, 2, None], "c": [0, 1], "d": [0, 1, 2], "home": ["x", "y", "z", None]}
KINDS = ("xgboost", "lightgbm", "histogram", "boosting", "forest", "tree")


def as_frame(points):
    frame = pd.DataFrame(points, columns=list(VALUES)).astype(dict.fromkeys("abcd", float))
    return frame.astype({"home": pd.CategoricalDtype(["x", "y", "z"])})


EVERY_POINT = list(itertools.product(*VALUES.values()))
EVERY_INPUT = as_frame(EVERY_POINT)
PLACES = np.array(list(itertools.product(*(range(len(values)) for values in VALUES.values()))))


def fitted(kind, seed):
    """Return a model with random settings, and the rows that it was fitted on, which hold every value."""
    pick, rng = random.Random(seed).choice, np.random.default_rng(seed)
    rows = rng.integers(len(PLACES), size=240)
    effects = [
        rng.normal(size=(4, 4))[PLACES[rows, i], PLACES[rows, j]] for i, j in ((0, 1), (1, 4), (2, 3), (0, 4))
    ]
    risk = sum(effects) + rng.normal(size=len(rows)) / 2
    classes = pick([2, 2, 2, 3])
    data, y = EVERY_INPUT.iloc[rows].reset_index(drop=True), pd.qcut(risk, classes, labels=False)
    count, depth = pick([2, 5, 12]), pick([2, 3, 6])
    if kind == "xgboost":
        from xgboost import XGBClassifier

        model = XGBClassifier(n_estimators=count, max_depth=depth, enable_categorical=True, n_jobs=1)
    elif kind == "lightgbm":
        from lightgbm import LGBMClassifier

        small = {"min_child_samples": 5, "min_data_per_group": 5, "verbose": -1, "n_jobs": 1}
        model = LGBMClassifier(n_estimators=count, max_depth=depth, learning_rate=0.3, **small)
    elif kind == "histogram":
        model = ensemble.HistGradientBoostingClassifier(max_iter=count, max_depth=depth, min_samples_leaf=5)
    else:
        final = {
            "boosting": ensemble.GradientBoostingClassifier(n_estimators=count, max_depth=depth),
            "forest": ensemble.RandomForestClassifier(count, max_depth=pick([depth, None])),
            "tree": tree.DecisionTreeClassifier(max_depth=pick([depth, None])),
        }[kind].set_params(random_state=seed)
        numbers = pipeline.make_pipeline(
            impute.SimpleImputer(add_indicator=True), preprocessing.StandardScaler()
        )
        steps = compose.make_column_transformer(
            (numbers, list("abcd")), (preprocessing.OneHotEncoder(), ["home"])
        )
        model = pipeline.make_pipeline(steps, final)
    model.fit(data, y)
    if classes == 2 and (method := pick([None, None, "sigmoid", "isotonic"])):
        model = calibration.CalibratedClassifierCV(frozen.FrozenEstimator(model), method=method, cv=2).fit(
            data, y
        )
    return model, data


def place(values):
    """Return the row of `EVERY_INPUT` with these values, which are numbers, names or their texts."""
    *numbers, home = (None if pd.isna(value) else value for value in values)
    return EVERY_POINT.index((*(None if number is None else float(number) for number in numbers), home))


def moved(point, names, texts):
    return place(
        [dict(zip(names, texts, strict=True)).get(name, own) for name, own in zip(VALUES, point, strict=True)]
    )


def check(kind, seed, rows=6, verify=True):
    """Assert that reasons and recourse are those of brute force. Return how many rows there were, and were proved."""
    source, data = fitted(kind, seed)
    model, theirs = gam.import_model(source, data), source.predict(EVERY_INPUT)
    chosen = np.random.default_rng(seed).choice(len(PLACES), rows, replace=False)
    rules = {
        "features": {name: {"cost": k + 1} for k, name in enumerate(VALUES)},
        "max_changes": 1 + seed % 4,
    }
    runs = [
        gam.explain(model, EVERY_INPUT.iloc[chosen]),
        gam.recourse(model, EVERY_INPUT.iloc[chosen], rules=rules),
    ]
    for run in runs if verify else ():
        assert (found := proofglass.verify(run)).ok, found
    lines, options = runs[0].arrow("rows").to_pylist(), runs[1].arrow("options").to_pylist()
    for k, own, line, option in zip(range(rows), chosen, lines, options, strict=True):
        point, flipping = EVERY_POINT[own], theirs != theirs[own]
        changes = np.unique(PLACES[flipping] != PLACES[own], axis=0)
        sets = np.array(list(itertools.product([False, True], repeat=len(VALUES))))
        sufficient = sets[(sets @ changes.T).all(axis=1)]
        assert np.isin(list(VALUES), line["sufficient"]).tolist() in sufficient.tolist()
        assert line["sufficient_at_least"] <= sufficient.sum(axis=1).min()
        assert line["contrastive_at_least"] <= changes.sum(axis=1).min(initial=9)
        assert line["contrastive_at_least"] or not flipping.any()
        assert not line["contrastive"] or flipping[moved(point, line["contrastive"], line["flip_to"])]
        assert line["prediction"] == str(theirs[own]) or runs[0].claim("outcomes").status == "unknown"
        for witness in runs[0].arrow("witnesses")["witnesses"][k].as_py() or () if model.trees else ():
            assert flipping[
                place([f.show(value) for f, value in zip(model.features, witness["input"], strict=True)])
            ]

        steps = np.abs(PLACES - PLACES[own]).astype(float)
        steps[:, 4] = steps[:, 4] > 0
        # A missing value is never proposed, and a number that is missing stays so.
        steps[(steps[:, 1] > 0) & ((PLACES[:, 1] == 3) | (PLACES[own, 1] == 3)), 1] = np.inf
        steps[(steps[:, 4] > 0) & (PLACES[:, 4] == 3), 4] = np.inf
        costs = np.where(
            flipping & ((steps > 0).sum(axis=1) <= rules["max_changes"]), steps @ np.arange(1, 6), np.inf
        )
        assert (np.inf if option["status"] == "none" else option["cost_at_least"]) <= costs.min()
        assert (
            option["cost"] is None
            or costs[moved(point, option["features"], option["after"])] == option["cost"]
        )
    return rows, sum(
        a["status"] == "proved" and b["status"] != "unknown" for a, b in zip(lines, options, strict=True)
    )
