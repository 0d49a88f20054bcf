"""Fitting an Explainable Boosting Machine with interpret."""

import os
import warnings
from dataclasses import replace

import pandas as pd

from proofglass.core.executor import workers
from proofglass.gam.inputs.sources.ebm import from_estimator
from proofglass.gam.inputs.training import TrainingRows
from proofglass.gam.model.structure import Feature, Floats, Model
from proofglass.gam.solve.training.design import category_slots


def fit_ebm(training: TrainingRows, interactions: int | None, bags: int, seed: int) -> Model:
    from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor
    from joblib import parallel_config

    features, columns, target, classes = training
    frame = pd.DataFrame({feature.name: _column(feature, columns[i]) for i, feature in enumerate(features)})
    # Starting worker processes takes longer than a small table does.
    in_processes = workers() > 1 and columns.size > 20_000
    estimator = (ExplainableBoostingRegressor if classes is None else ExplainableBoostingClassifier)(
        feature_types=["continuous" if feature.categories is None else "nominal" for feature in features],
        outer_bags=bags,
        n_jobs=min(bags, workers() if in_processes else os.cpu_count() or 1),
        random_state=seed % 2**31,
        **({} if interactions is None else {"interactions": interactions}),
    )
    with warnings.catch_warnings(), parallel_config("loky" if in_processes else "threading"):
        warnings.simplefilter("ignore")  # They concern interpret's own plots.
        estimator.fit(frame, target if classes is None else target.astype(int))
    model = from_estimator(estimator)
    # The export does not say which features are whole numbers.
    own = tuple(
        ours if ours.categories is None else replace(theirs, matching=ours.matching)
        for ours, theirs in zip(features, model.features, strict=True)
    )
    # The stored model is the model, so no library's rounding stands behind it.
    return replace(model, features=own, classes=classes, band=0.0)


def _column(feature: Feature, values: Floats) -> Floats | pd.Categorical:
    if feature.categories is None:
        return values
    codes = category_slots(values) - 1
    return pd.Categorical.from_codes(codes, feature.categories).remove_unused_categories()
