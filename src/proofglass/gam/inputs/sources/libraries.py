"""Choosing the reader for a model of another library, and the public predictions that it is held to."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from proofglass.core.errors import InputError
from proofglass.gam.inputs.sources import lightgbm, xgboost
from proofglass.gam.inputs.sources.additive import Additive, known_kind, library_of, unsupported
from proofglass.gam.inputs.sources.agreement import Predict, Predictions
from proofglass.gam.inputs.sources.columns import TracedColumn
from proofglass.gam.inputs.sources.data import own_names
from proofglass.gam.model.structure import Floats
from proofglass.gam.options import ImportOptions

if TYPE_CHECKING:
    import pygam
    from lightgbm import Booster
    from sklearn.base import BaseEstimator
    from statsmodels.base.wrapper import ResultsWrapper

_BASES = ("BaseEstimator", "TransformerMixin", "OneToOneFeatureMixin")
"""What a team's own step extends."""


@dataclass(frozen=True, kw_only=True)
class OpenedSource:
    """A model that waits for its data."""

    library: str
    names: Sequence[str] | None
    count: int
    read: Callable[[Sequence[TracedColumn]], Additive]
    predictor: Callable[[Additive], Predict]
    takes_offset: bool = False
    constant: int | None = None
    """Where its own array has a column of ones, which is no feature."""
    drops_gaps: bool = False
    """Whether it left out the training rows that have a missing value."""


def open_model(
    model: "BaseEstimator | pygam.GAM", options: ImportOptions, *, saved: bytes = b""
) -> OpenedSource:
    library, kind = library_of(model), known_kind(model, None)
    if library is None:
        raise unsupported(f"a {type(model).__name__}")
    if library != "xgboost":
        options.refuse_xgboosts()
    if library == "statsmodels":
        return _open_statsmodels(model, options)
    if kind != "Booster":
        return _open_pygam(model) if library == "pygam" else _open_estimator(model, library, options)
    if library == "lightgbm":
        return open_lightgbm(lightgbm.LightGBMReader(model.model_to_string()), model)
    reader = xgboost.XGBoostReader(model, options, saved=saved)
    return OpenedSource(
        library=library,
        names=model.feature_names,
        count=model.num_features(),
        read=reader.read,
        predictor=lambda _: reader.predictor(),
        takes_offset=True,
    )


def open_lightgbm(reader: lightgbm.LightGBMReader, booster: "Booster") -> OpenedSource:
    def predictor(scores: Additive) -> Predict:
        def predict(data: object, _: Floats | None) -> Predictions:
            given = np.asarray(booster.predict(data))
            two_sigmoids = scores.link == "identity" and scores.classes is not None
            return Predictions(None, given) if two_sigmoids else Predictions(given)

        return predict

    return OpenedSource(
        library="lightgbm", names=reader.names, count=reader.count, read=reader.read, predictor=predictor
    )


def _not_fitted(model: object) -> InputError:
    return InputError("the model", "", f"this {type(model).__name__} is not fitted", "Call fit first")


def _open_pygam(model: "pygam.GAM") -> OpenedSource:
    from proofglass.gam.inputs.sources.splines import pygam_predictor, read_pygam

    if not hasattr(model, "coef_"):
        raise _not_fitted(model)
    return OpenedSource(
        library="pygam",
        names=None,
        count=model.statistics_["m_features"],
        read=lambda columns: read_pygam(model, columns),
        predictor=lambda _: pygam_predictor(model),
        takes_offset=known_kind(model, ("PoissonGAM",)) is not None,
    )


def _open_statsmodels(results: "ResultsWrapper", options: ImportOptions) -> OpenedSource:
    from proofglass.gam.inputs.sources.statsmodels import StatsmodelsReader

    if not hasattr(results, "params"):
        raise InputError(
            "the model", "", "this is a model of statsmodels, and not its results", "Pass what fit returns"
        )
    reader = StatsmodelsReader(results, options)
    return OpenedSource(
        library="statsmodels",
        names=reader.names,
        count=reader.count,
        read=reader.read,
        predictor=lambda _: reader.predict,
        takes_offset=reader.takes_offset,
        constant=reader.constant,
        drops_gaps=len(getattr(results.model.data, "missing_row_idx", ())) > 0,
    )


def _open_estimator(model: "BaseEstimator", library: str, options: ImportOptions) -> OpenedSource:
    from proofglass.gam.inputs.sources.estimators import read_estimator

    if not hasattr(model, "predict"):
        raise unsupported(f"a {type(model).__name__}, which makes no predictions,")
    first = _first_part(model)
    if known_kind(first, ("BinningProcess",), ()) and first._is_fitted:
        names, count = first.variable_names, len(first.variable_names)
    elif hasattr(first, "n_features_in_"):
        names, count = getattr(first, "feature_names_in_", None), first.n_features_in_
    elif library_of(first) is None or known_kind(first, None, ()) in _BASES:
        mend = "Apply it beforehand, and import the rest of the pipeline with the table that it makes"
        raise unsupported(f"the step {type(first).__name__}", mend)
    else:
        raise _not_fitted(model)
    read: Callable[[Sequence[TracedColumn]], Additive] = partial(read_estimator, model)
    if library == "xgboost":
        read = xgboost.XGBoostReader(model, options).read
        if options.missing is not None:
            model = copy.copy(model)
            model.missing = options.missing
    made_up = r"Column_\d+" if library_of(first) == "lightgbm" else ""
    return OpenedSource(
        library="scikit-learn" if library == "sklearn" else library,
        names=own_names(names, made_up),
        count=count,
        read=read,
        predictor=lambda scores: estimator_predictor(
            model,
            scores.link != "identity" or bool(scores.calibration),
            scores.classes is not None,
            "base_margin",
        ),
        takes_offset=library == "xgboost",
    )


def _first_part(model: "BaseEstimator") -> "BaseEstimator":
    """Return the part of a model that knows its inputs. A pipeline may start with a step that does nothing."""
    if hasattr(model, "n_features_in_"):
        return model
    steps = (step for _, step in getattr(model, "steps", ()) if step not in (None, "passthrough"))
    inner = next(steps, None) or getattr(model, "estimator", None)
    return model if inner is None else _first_part(inner)


def estimator_predictor(
    model: "BaseEstimator", has_link: bool, has_classes: bool, offset_name: str
) -> Predict:
    """Return the predictions of a model with scikit-learn's methods."""

    def predict(data: object, offset: Floats | None) -> Predictions:
        extra = {} if offset is None else {offset_name: offset}
        given = np.asarray(model.predict(data, **extra))
        if not has_classes:
            return Predictions(given)
        if has_link:
            return Predictions(model.predict_proba(data, **extra), given)
        has_scores = library_of(model) == "sklearn" and hasattr(model, "decision_function")
        return Predictions(model.decision_function(data) if has_scores else None, given)

    return predict
