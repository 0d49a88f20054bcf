"""scikit-learn's estimators, and XGBoost's and LightGBM's wrappers, alone or inside one another."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse, special
from sklearn.base import BaseEstimator, is_classifier

from proofglass.core.errors import shown
from proofglass.gam.inputs.sources import lightgbm, xgboost
from proofglass.gam.inputs.sources.additive import (
    Additive,
    known_kind,
    linear,
    not_additive,
    sum_of_trees,
    total,
    unsupported,
)
from proofglass.gam.inputs.sources.columns import TracedColumn, above, rounding_above
from proofglass.gam.inputs.sources.steps import trace
from proofglass.gam.inputs.sources.trees import Tree, set_bits
from proofglass.gam.model.links import crossing
from proofglass.gam.model.structure import Calibration, Floats
from proofglass.gam.options import ImportOptions

Columns = Sequence[TracedColumn]
_LINKS = {
    "IdentityLink": "identity",
    "LogLink": "log",
    "LogitLink": "logit",
    "HalfLogitLink": "logit",
    "MultinomialLogit": "softmax",
}
_TIE = 1e-12
"""A lead that gives a tie to the class that scikit-learn does. Such a row still lies in the rounding band."""
_VOTE_LEAD = 1e-10
"""The same for votes that it adds exactly. It lies outside their band, so that a tie is proved too."""
_NEVER = 1e4
"""Stands for the threshold of a calibrator that gives one class whatever the score."""


def read_estimator(model: BaseEstimator, columns: Columns) -> Additive:
    kind = known_kind(model, _ESTIMATORS)
    if kind is None:
        what = f"a {type(model).__name__}, which is not among the estimators that are read exactly,"
        raise unsupported(what)
    if getattr(model, "n_outputs_", 1) > 1 and not kind.startswith("Bagging"):
        raise unsupported("a model of several targets", "Fit a model for each")
    return _ESTIMATORS[kind](model, columns)


def _pipeline(model: BaseEstimator, columns: Columns) -> Additive:
    *steps, final = (step for _, step in model.steps)
    projection = steps.pop() if steps and known_kind(steps[-1], ("PCA", "TruncatedSVD"), ()) else None
    for step in steps:
        columns = trace(step, columns)
    if projection is None:
        return read_estimator(final, columns)
    if _ESTIMATORS.get(known_kind(final, None) or "") is not _linear:
        raise unsupported(f"a {type(projection).__name__} before anything but a linear model")
    matrix = projection.components_.T / (
        np.sqrt(projection.explained_variance_) if vars(projection).get("whiten") else 1
    )
    weights, intercept = _coefficients(final)
    shift = getattr(projection, "mean_", np.zeros(len(matrix))) @ matrix @ weights
    return _linear_link(final, linear(columns, matrix @ weights, intercept - shift))


def _coefficients(model: BaseEstimator) -> tuple[Floats, Floats]:
    if getattr(model, "kernel", "linear") != "linear":
        raise not_additive(f"its kernel is {shown(model.kernel)}")
    weights = np.atleast_2d(model.coef_.toarray() if sparse.issparse(model.coef_) else model.coef_).T
    if hasattr(model, "kernel") and weights.shape[1] > 1:
        raise unsupported("a support vector machine whose classes vote in pairs", "Use LinearSVC")
    if weights.shape[1] > 1 and (weights.shape[1] == 2 or not is_classifier(model)):
        raise unsupported("a model of several targets", "Fit a model for each")
    return weights, model.intercept_ - getattr(model, "_x_mean", np.zeros(len(weights))) @ weights


def _linear(model: BaseEstimator, columns: Columns) -> Additive:
    return _linear_link(model, linear(columns, *_coefficients(model)))


def _linear_link(model: BaseEstimator, scores: Additive) -> Additive:
    if not is_classifier(model):
        return _by_loss(model._base_loss, model, scores) if hasattr(model, "_base_loss") else scores
    kind = known_kind(model, None) or ""
    if kind.startswith("SGD") and model.loss == "log_loss":
        several = "shared sigmoids"
    elif kind.startswith(("Logistic", "LinearDiscriminant")):
        is_one_vs_rest = getattr(model, "multi_class", None) == "ovr" or model.solver == "liblinear"
        several = "shared sigmoids" if is_one_vs_rest else "softmax"
    else:
        return scores.as_classifier("identity", model.classes_)
    return scores.as_classifier("logit" if len(model.classes_) == 2 else several, model.classes_)


def _by_loss(loss: object, model: BaseEstimator, scores: Additive) -> Additive:
    name = type(vars(loss)["link"]).__name__
    if name not in _LINKS:
        raise unsupported(f"the link {name}")
    if name == "HalfLogitLink":
        scores = replace(scores.times(2), margin=2)
    link = _LINKS[name]
    return scores.as_classifier(link, model.classes_) if is_classifier(model) else replace(scores, link=link)


def _tree(model: BaseEstimator, values: Floats) -> Tree:
    tree = model.tree_
    return Tree(
        columns=tree.feature,
        left=tree.children_left,
        right=tree.children_right,
        cuts=rounding_above(tree.threshold),
        missing_left=tree.missing_go_to_left.astype(bool),
        values=values,
    )


def _forest(model: BaseEstimator, columns: Columns) -> Additive:
    members = getattr(model, "estimators_", [model])
    trees = (_tree(member, member.tree_.value[:, 0]) for member in members)
    return _mean_of_trees(model, members, trees, columns)


def _bagged_trees(model: BaseEstimator, columns: Columns) -> Additive:
    def trees() -> Iterable[Tree]:
        for member, chosen in zip(model.estimators_, model.estimators_features_, strict=True):
            if not known_kind(member, ("DecisionTreeClassifier", "ExtraTreeClassifier")):
                raise unsupported(f"a BaggingClassifier of a {type(member).__name__}")
            # Each tree has its own columns, and knows only the classes that it drew.
            tree = _tree(member, member.tree_.value[:, 0] @ np.eye(model.n_classes_)[member.classes_])
            yield replace(tree, columns=chosen[np.maximum(tree.columns, 0)])

    return _mean_of_trees(model, model.estimators_, trees(), columns)


def _mean_of_trees(
    model: BaseEstimator, members: Sequence[BaseEstimator], trees: Iterable[Tree], columns: Columns
) -> Additive:
    outputs = len(model.classes_) if is_classifier(model) else 1
    scores = sum_of_trees(trees, columns, outputs).times(1 / len(members))
    if not is_classifier(model):
        return scores
    leaves = (member.tree_.value[member.tree_.children_left < 0] for member in members)
    are_exact = len(members) <= 5000 and not any((values * 1024 % 1).any() for values in leaves)
    scores, lead = (replace(scores, error=1e-15), _VOTE_LEAD) if are_exact else (scores, _TIE)
    if outputs == 2:
        scores = scores.times([[0.0], [1.0]]).as_classifier("probability", model.classes_)
        return replace(scores, threshold=0.5 + lead)
    return scores.plus(-lead * np.arange(outputs)).as_classifier("probability", model.classes_)


def _boosting(model: BaseEstimator, columns: Columns) -> Additive:
    if model.init_ != "zero" and not known_kind(model.init_, ("DummyClassifier", "DummyRegressor")):
        raise unsupported(
            f"boosting that starts from a {type(model.init_).__name__}", "Leave init at its default"
        )
    outputs = np.eye(model.estimators_.shape[1]) * model.learning_rate
    trees = (
        _tree(tree, tree.tree_.value[:, 0] * outputs[k])
        for row in model.estimators_
        for k, tree in enumerate(row)
    )
    start = model._raw_predict_init(np.zeros((1, len(columns)), np.float32))[0]
    scores = _by_loss(model._loss, model, sum_of_trees(trees, columns, len(outputs)).plus(start))
    # Alone among classifiers, it gives the second class on a tie.
    return replace(scores, threshold=-_TIE) if len(scores.classes or ()) == 2 else scores


def _ada_boost(model: BaseEstimator, columns: Columns) -> Additive:
    count = model.n_classes_

    def trees() -> Iterable[Tree]:
        for member, weight in zip(model.estimators_, model.estimator_weights_, strict=False):
            if not known_kind(member, ("DecisionTreeClassifier", "ExtraTreeClassifier")):
                raise unsupported(f"AdaBoost of a {type(member).__name__}")
            votes = member.classes_[member.tree_.value[:, 0].argmax(axis=1), None] == model.classes_
            yield _tree(member, np.where(votes, weight, -weight / (count - 1)))

    scores = sum_of_trees(trees(), columns, count).times(1 / model.estimator_weights_.sum() / (count - 1))
    return replace(scores, margin=1 / (count - 1)).as_classifier("softmax", model.classes_)


def _histogram_boosting(model: BaseEstimator, columns: Columns) -> Additive:
    if model.is_categorical_ is not None:
        # It encodes its categorical columns, and moves them to the front.
        listed = [columns[k] for k in np.flatnonzero(model.is_categorical_).tolist()]
        numbers = [columns[k] for k in np.flatnonzero(~model.is_categorical_).tolist()]
        columns = [*trace(model._preprocessor.named_transformers_["encoder"], listed), *numbers]
    outputs = np.eye(model.n_trees_per_iteration_)

    def trees() -> Iterable[Tree]:
        for k, tree in ((k, tree) for row in model._predictors for k, tree in enumerate(row)):
            nodes = tree.nodes
            sets = {int(node): nodes["bitset_idx"][node] for node in np.flatnonzero(nodes["is_categorical"])}
            yield Tree(
                columns=nodes["feature_idx"],
                left=np.where(nodes["is_leaf"], -1, nodes["left"].astype(int)),
                right=nodes["right"],
                cuts=above(nodes["num_threshold"]),
                missing_left=nodes["missing_go_to_left"].astype(bool),
                values=nodes["value"][:, None] * outputs[k],
                listed={node: set_bits(tree.raw_left_cat_bitsets[row]) for node, row in sets.items()},
            )

    scores = sum_of_trees(trees(), columns, len(outputs)).plus(model._baseline_prediction.ravel())
    return _by_loss(model._loss, model, scores)


def _lightgbm(model: BaseEstimator, columns: Columns) -> Additive:
    if model.get_params().get("pred_early_stop"):
        raise unsupported("a model with pred_early_stop", "Set it to False")
    role = "classifier" if is_classifier(model) else "regressor"
    reader = lightgbm.LightGBMReader(model.booster_.model_to_string())
    return reader.read(columns, role=role, classes=getattr(model, "classes_", None))


def _average(members: Sequence[Additive], weights: Sequence[float] | None = None) -> Additive:
    if any(member.link != "identity" or member.classes for member in members):
        raise not_additive("it averages predictions, and not the scores that its members add up")
    shares = np.ones(len(members)) if weights is None else np.array(weights, float)
    return total([member.times(share) for member, share in zip(members, shares / shares.sum(), strict=True)])


def _voting(model: BaseEstimator, columns: Columns) -> Additive:
    return _average(
        [read_estimator(member, columns) for member in model.estimators_], model._weights_not_none
    )


def _bagging(model: BaseEstimator, columns: Columns) -> Additive:
    members = zip(model.estimators_, model.estimators_features_, strict=True)
    return _average([read_estimator(member, [columns[k] for k in chosen]) for member, chosen in members])


def _one_vs_rest(model: BaseEstimator, columns: Columns) -> Additive:
    members = [read_estimator(member, columns) for member in model.estimators_]
    if model.multilabel_ or any(m.link not in ("logit", "identity") or m.threshold > 0 for m in members):
        raise unsupported(
            f"a OneVsRestClassifier of several labels, or of a {type(model.estimator).__name__},"
        )
    if any(member.calibration for member in members):
        raise unsupported("a OneVsRestClassifier of calibrated classifiers")
    if len(members) == 1:
        return replace(members[0], classes=list(model.classes_), threshold=0.0)
    scores = total([member.times([row]) for member, row in zip(members, np.eye(len(members)), strict=True)])
    link = "shared sigmoids" if members[0].link == "logit" else "identity"
    return replace(scores, margin=members[0].margin).as_classifier(link, model.classes_)


def _calibrated(model: BaseEstimator, columns: Columns) -> Additive:
    if len(model.calibrated_classifiers_) > 1:
        what = (
            f"the mean of {len(model.calibrated_classifiers_)} calibrated models, which no one sum decides,"
        )
        raise unsupported(what, "Calibrate with ensemble=False, or a FrozenEstimator")
    (fitted,) = model.calibrated_classifiers_
    scores = read_estimator(fitted.estimator, columns)
    has_margin = hasattr(fitted.estimator, "decision_function")
    is_binary = len(model.classes_) == 2
    if scores.calibration is not None:
        raise unsupported("a calibrator of another calibrator", "Calibrate the model once")
    scores = replace(scores.times(1 / scores.margin if has_margin else 1), margin=1.0, threshold=0.0)
    is_linear = has_margin or scores.link == "probability"
    if fitted.method == "temperature" and (has_margin or scores.link in ("logit", "softmax")):
        # A single margin m stands for the two scores -m and m.
        scores = scores.times(float(fitted.calibrators[0].beta_) * (2 if is_binary and has_margin else 1))
        return scores.as_classifier("logit" if is_binary else "softmax", model.classes_)
    if fitted.method == "sigmoid" and is_linear:
        slopes, shifts = np.array([(calibrator.a_, calibrator.b_) for calibrator in fitted.calibrators]).T
        scores = scores.times(np.diag(-slopes)).plus(-shifts)
        return scores.as_classifier("logit" if is_binary else "shared sigmoids", model.classes_)
    if fitted.method == "temperature" or not is_binary or not (is_linear or scores.link == "logit"):
        what = (
            f"{fitted.method} calibration of these {len(model.classes_)} classes, which no one sum decides,"
        )
        raise unsupported(what, "Import the classifier inside it")
    calibration = _calibration(fitted.calibrators[0])
    scores = replace(scores, link="identity" if is_linear else "logit", calibration=calibration)
    return replace(scores, threshold=_bar(scores, 0.5, of_second=True, inclusive=False))


def _calibration(calibrator: BaseEstimator) -> Calibration:
    if hasattr(calibrator, "X_thresholds_"):
        knots, values = calibrator.X_thresholds_.tolist(), calibrator.y_thresholds_.clip(0, 1).tolist()
        return Calibration(knots=tuple(knots), values=tuple(values))
    if calibrator.a_ >= 0:
        raise unsupported("a calibrator that falls as the model's probability rises", "Fit the model again")
    return Calibration(slope=-float(calibrator.a_), shift=-float(calibrator.b_))


def _bar(scores: Additive, cutoff: float, *, of_second: bool, inclusive: bool) -> float:
    assert scores.calibration is not None
    found = crossing(scores.link, scores.calibration, cutoff, of_second=of_second, inclusive=inclusive)
    return float(np.nan_to_num(found, posinf=_NEVER, neginf=-_NEVER))


def _thresholded(model: BaseEstimator, columns: Columns) -> Additive:
    inner = getattr(model, "estimator_", model.estimator)
    scores, level = read_estimator(inner, columns), getattr(model, "best_threshold_", None)
    by_probability = model.response_method != "decision_function" and hasattr(inner, "predict_proba")
    if level is None:
        level = 0.5 * by_probability if model.threshold == "auto" else model.threshold
        positive = model.pos_label
    else:
        positive = model._curve_scorer._get_pos_label()
    if by_probability and not scores.calibration and scores.link not in ("logit", "probability"):
        raise unsupported("a threshold on probabilities that are not a link of the score")
    is_first = positive is not None and positive == inner.classes_[0]
    if scores.calibration:
        bar = _bar(scores, level, of_second=not is_first, inclusive=True)
    elif by_probability:
        level = 1 - level if is_first else level
        bar = special.logit(level) if scores.link == "logit" else level
    else:
        bar = scores.margin * (-level if is_first else level)
    # The positive class wins a tie.
    return replace(scores, threshold=float(np.clip(bar, -1e30, 1e30)) + (_TIE if is_first else -_TIE))


def _transformed_target(model: BaseEstimator, columns: Columns) -> Additive:
    scores, step = read_estimator(model.regressor_, columns), model.transformer_
    if scores.link == "identity" and known_kind(step, ("FunctionTransformer",)):
        if step.inverse_func in (None, np.exp):
            return replace(scores, link="identity" if step.inverse_func is None else "log")
    elif scores.link == "identity" and known_kind(step, ("StandardScaler", "MinMaxScaler", "RobustScaler")):
        zero, one = np.ravel(step.inverse_transform(np.array([[0.0], [1.0]])))
        return scores.times(one - zero).plus(zero)
    raise unsupported("a target that is transformed by anything but a scaler or np.log")


_READERS: dict[str, Callable[[BaseEstimator, Columns], Additive]] = {
    "Pipeline": _pipeline,
    "LinearRegression Ridge RidgeCV Lasso LassoCV ElasticNet ElasticNetCV Lars LarsCV LassoLars LassoLarsCV"
    " LassoLarsIC OrthogonalMatchingPursuit OrthogonalMatchingPursuitCV BayesianRidge ARDRegression"
    " HuberRegressor QuantileRegressor TheilSenRegressor SGDRegressor PassiveAggressiveRegressor PLSRegression"
    " PoissonRegressor GammaRegressor TweedieRegressor LinearSVR SVR NuSVR"
    " LogisticRegression LogisticRegressionCV RidgeClassifier RidgeClassifierCV SGDClassifier Perceptron"
    " PassiveAggressiveClassifier LinearDiscriminantAnalysis LinearSVC SVC NuSVC": _linear,
    "DecisionTreeRegressor DecisionTreeClassifier ExtraTreeRegressor ExtraTreeClassifier"
    " RandomForestRegressor RandomForestClassifier ExtraTreesRegressor ExtraTreesClassifier": _forest,
    "GradientBoostingRegressor GradientBoostingClassifier": _boosting,
    "HistGradientBoostingRegressor HistGradientBoostingClassifier": _histogram_boosting,
    "AdaBoostClassifier": _ada_boost,
    "XGBModel XGBRegressor XGBClassifier XGBRanker XGBRFRegressor XGBRFClassifier": (
        lambda model, columns: xgboost.XGBoostReader(model, ImportOptions(missing=model.missing)).read(
            columns
        )
    ),
    "LGBMModel LGBMRegressor LGBMClassifier LGBMRanker": _lightgbm,
    "VotingRegressor": _voting,
    "BaggingRegressor": _bagging,
    "BaggingClassifier": _bagged_trees,
    "OneVsRestClassifier": _one_vs_rest,
    "CalibratedClassifierCV": _calibrated,
    "FixedThresholdClassifier TunedThresholdClassifierCV": _thresholded,
    "TransformedTargetRegressor": _transformed_target,
    "GridSearchCV RandomizedSearchCV HalvingGridSearchCV HalvingRandomSearchCV": (
        lambda model, columns: read_estimator(model.best_estimator_, columns)
    ),
    "RFE RFECV": lambda model, columns: read_estimator(model.estimator_, trace(model, columns)),
    "RANSACRegressor": lambda model, columns: read_estimator(model.estimator_, columns),
    "FrozenEstimator": lambda model, columns: read_estimator(model.estimator, columns),
}
_ESTIMATORS = {kind: reader for kinds, reader in _READERS.items() for kind in kinds.split()}
