"""What a library's fitted model says about itself: its columns, its classes, and how it predicts."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

_NAMES = ("feature_names_in_", "feature_name_", "feature_names_", "feature_names", "feature_name")


@dataclass(frozen=True)
class Columns:
    """The columns that a model was fitted on, in its order. There are none if it does not say."""

    names: list[str] = field(default_factory=list)
    fixed: dict[str, float] = field(default_factory=dict)
    """What it gets in those that are no features: a constant, or an empty cell where it drops the column."""

    @property
    def features(self) -> list[str]:
        return [name for name in self.names if name not in self.fixed]


def columns_of(model: Any) -> Columns:
    if _library(model) == "statsmodels":
        return _of_statsmodels(model.model)
    found = next((names for name in _NAMES if (names := getattr(model, name, None)) is not None), ())
    names = list(map(str, found() if callable(found) else found))
    # LightGBM and CatBoost number the columns of an array.
    if all(name in (f"Column_{k}", str(k)) for k, name in enumerate(names)):
        return Columns()
    return Columns(names, dict.fromkeys(_dropped(model, names), np.nan))


def classes_of(model: Any) -> list[str]:
    if _library(model) == "statsmodels":
        return list(map(str, getattr(model.model, "_ynames_map", {}).values()))
    return list(map(str, getattr(model, "classes_", ())))


def predictor(given: Any, model: Any) -> Callable[..., Any] | None:
    """Return the function from rows to probabilities. `given` is the model, or one of its methods."""
    if given is not model and given.__name__ != "predict":
        return given
    if given is model and hasattr(model, "predict_proba"):
        return model.predict_proba
    if hasattr(model, "classes_") and hasattr(model, "predict"):
        return lambda rows: np.ravel(model.predict(rows))[:, None] == np.asarray(model.classes_)
    if _library(model) == "xgboost" and hasattr(model, "inplace_predict"):
        return model.inplace_predict
    if _library(model) in ("lightgbm", "statsmodels"):
        return model.predict
    return given if callable(given) else None


def _library(model: Any) -> str:
    library = type(model).__module__.partition(".")[0]
    return "" if library == "statsmodels" and not hasattr(model, "model") else library


def _of_statsmodels(model: Any) -> Columns:
    if formula := getattr(model, "formula", None):
        terms, columns = str(formula).partition("~")[2], getattr(model.data, "frame", None)
        named = () if columns is None else map(str, columns)
        return Columns([name for name in named if re.search(rf"(?<![\w.]){re.escape(name)}(?![\w(])", terms)])
    if not isinstance(model.data.orig_exog, pd.DataFrame):
        return Columns()
    constant = model.data.const_idx
    names = model.data.orig_exog.columns.astype(str).tolist()
    return Columns(names, {} if constant is None else {names[constant]: model.exog[0, constant]})


def _dropped(model: Any, names: list[str]) -> list[str]:
    """Return the columns that a pipeline's first step passes to nothing."""
    if hasattr(model, "best_estimator_"):
        return _dropped(model.best_estimator_, names)
    if _library(model) in ("sklearn", "imblearn") and hasattr(model, "steps"):
        return _dropped(model.steps[0][1], names)
    if not hasattr(model, "transformers_"):
        return []
    from sklearn.utils import _safe_indexing

    row = pd.DataFrame([names], columns=names)
    kept = (_safe_indexing(row, chosen, axis=1) for _, step, chosen in model.transformers_ if step != "drop")
    used = {name for part in kept for name in np.ravel(part)}
    return [name for name in names if name not in used]
