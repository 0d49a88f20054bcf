"""scikit-learn pipelines and pyGAM models: following each column back to the feature that it comes from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from proofglass.core.errors import InputError
from proofglass.gam.sources.probing import Shape, Source, not_additive
from proofglass.gam.sources.trees import add_sklearn_splits

_SCALERS = ("StandardScaler", "MinMaxScaler", "RobustScaler", "MaxAbsScaler")
_BOOSTED = ("GradientBoostingClassifier", "GradientBoostingRegressor")
_AVERAGED = ("RandomForestRegressor", "ExtraTreesRegressor", "DecisionTreeRegressor")


@dataclass(frozen=True)
class _Column:
    """`scale * feature + shift`, or some other function of the feature if `scale` is None."""

    feature: int
    scale: float | None = 1.0
    shift: float = 0.0


def _unsupported(what: str, mend: str = "See docs/gam-models.md for what can be imported") -> InputError:
    return InputError("the model", "", f"{what} is not supported", mend)


def from_sklearn(model: Any, names: Sequence[Any], *, named: bool) -> Source:
    shapes = [Shape() for _ in names]
    columns = [_Column(i) for i in range(len(names))]
    *steps, final = [step for _, step in model.steps] if hasattr(model, "steps") else [model]
    for step in steps:
        columns = _trace(step, columns, names, shapes)
    kind, classes = type(final).__name__, getattr(final, "classes_", None)
    if kind in _BOOSTED or kind in _AVERAGED or hasattr(final, "_predictors"):
        if any(c != _Column(c.feature) and not shapes[c.feature].listed for c in columns):
            raise _unsupported("transforming numbers before trees", "Pass them through as they are")
        add_sklearn_splits(final, [column.feature for column in columns], names, shapes)
    elif hasattr(final, "coef_"):
        for shape in shapes:
            shape.smooth = True
    else:
        raise not_additive(f"a {kind} is neither linear nor a sum of boosted trees")
    link = "identity"
    if classes is not None and len(classes) > 2:
        link = "softmax"
    elif (
        classes is not None
        and hasattr(final, "predict_proba")
        and getattr(final, "loss", "log_loss") == "log_loss"
    ):
        link = "logit"
    elif (
        type(getattr(getattr(final, "_base_loss", getattr(final, "_loss", None)), "link", None)).__name__
        == "LogLink"
    ):
        link = "log"

    def score(frame: Any) -> Any:
        values = frame if named else frame.to_numpy()
        if classes is not None:
            return model.decision_function(values)
        return np.log(model.predict(values)) if link == "log" else model.predict(values)

    return Source(kind="scikit-learn", score=score, shapes=shapes, link=link, classes=classes, tolerance=1e-8)


def _trace(step: Any, columns: list[_Column], names: Sequence[Any], shapes: list[Shape]) -> list[_Column]:
    """Return the columns after a step, and note on `shapes` where it bends or lists them."""
    kind = type(step).__name__
    if step is None or step == "passthrough" or (kind == "FunctionTransformer" and step.func is None):
        return columns
    if step == "drop" or not columns:
        return []
    if kind == "Pipeline":
        for _, inner in step.steps:
            columns = _trace(inner, columns, names, shapes)
        return columns
    if kind == "ColumnTransformer":
        chosen = step._transformer_to_input_indices
        parts = ((inner, [columns[k] for k in chosen[name]]) for name, inner, _ in step.transformers_)
        return [column for inner, part in parts for column in _trace(inner, part, names, shapes)]
    if (
        kind == "SimpleImputer"
        and not step.add_indicator
        and np.isnan(np.asarray(step.missing_values, float))
    ):
        return columns
    if kind in _SCALERS and not getattr(step, "clip", False):
        shift, one = np.asarray(step.transform(np.repeat([[0.0], [1.0]], len(columns), axis=1)))
        return [
            _Column(c.feature, c.scale * (b - a), c.shift * (b - a) + a) if c.scale is not None else c
            for c, a, b in zip(columns, shift, one, strict=True)
        ]
    if kind in ("OneHotEncoder", "OrdinalEncoder"):
        for column, known in zip(columns, step.categories_, strict=True):
            shapes[column.feature].listed, shapes[column.feature].known = True, known.tolist()
        return _expanded(columns, getattr(step, "_n_features_outs", 1))
    if kind == "PolynomialFeatures":
        for powers in step.powers_:
            if len(read := {names[columns[k].feature] for k in np.flatnonzero(powers)}) > 1:
                raise not_additive(
                    f"PolynomialFeatures multiplies {' by '.join(map(str, sorted(read, key=str)))}"
                )
        if step.powers_.sum(axis=1).max() > 3:
            raise _unsupported("a polynomial above degree three")
        return [replace(columns[int(powers.argmax())], scale=None) for powers in step.powers_]
    if kind == "SplineTransformer":
        if (
            step.degree > 3
            or step.extrapolation in ("periodic", "error")
            or any(not c.scale for c in columns)
        ):
            raise _unsupported(
                "this SplineTransformer", "Use degree 3 or less, extended as constant or linear"
            )
        for column, spline in zip(columns, step.bsplines_, strict=True):
            knots = spline.t[step.degree : len(spline.t) - step.degree]
            shapes[column.feature].knots |= set(((knots - column.shift) / column.scale).tolist())
        return _expanded(columns, step.n_features_out_ // len(columns))
    raise _unsupported(f"the step {kind}")


def _expanded(columns: list[_Column], counts: Any) -> list[_Column]:
    return [_Column(columns[k].feature, None) for k in np.repeat(np.arange(len(columns)), counts)]


def from_pygam(model: Any, names: Sequence[Any]) -> Source:
    shapes = [Shape(smooth=True) for _ in names]
    for term in (term for term in model.terms if not term.isintercept):
        if term.istensor or getattr(term, "by", None) is not None:
            raise not_additive(f"its term {term!r} reads two features")
        shape = shapes[term.feature]
        if type(term).__name__ == "FactorTerm":
            shape.listed = True
        elif type(term).__name__ == "SplineTerm":
            if term.spline_order > 3 or term.basis != "ps":
                raise _unsupported("a cyclic spline or one above degree three")
            low, high = np.sort(term.edge_knots_)
            shape.knots |= set(np.linspace(low, high, term.n_splines - term.spline_order + 1).tolist())
    link = {"IdentityLink": "identity", "LogitLink": "logit", "LogLink": "log"}.get(type(model.link).__name__)
    if link is None:
        raise _unsupported(f"the link {type(model.link).__name__}")
    return Source(
        kind="pygam",
        score=lambda frame: model._linear_predictor(_finite(frame.to_numpy(dtype=float))),
        shapes=shapes,
        link=link,
        classes=(0, 1) if link == "logit" else None,
        tolerance=1e-7,
    )


def _finite(values: Any) -> Any:
    if not np.isfinite(values).all():
        raise ValueError("pyGAM has no score for a missing value")
    return values
