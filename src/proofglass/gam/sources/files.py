"""Importing from a file, which may be XGBoost's or LightGBM's own."""

from pathlib import Path
from typing import Any

import pandas as pd

from proofglass.core.claims import Claim, Proved
from proofglass.core.errors import InputError, require_extra
from proofglass.core.tables import Table
from proofglass.core.text import read_bytes
from proofglass.gam.background import with_background
from proofglass.gam.cases import read_cases
from proofglass.gam.loading import MODEL_FILE, MODEL_LIMIT, convert, load_model
from proofglass.gam.model import Model


def import_file(path: Path, data: Table | None) -> tuple[Model, list[Claim]]:
    head = read_bytes(path, limit=MODEL_LIMIT)[:200]
    library = "lightgbm" if head.startswith(b"tree") else "xgboost" if b"learner" in head[:40] else None
    claims: list[Claim] = []
    if library is None:
        model = load_model(path)
        model = model if data is None else with_background(model, read_cases(model, data).columns)
    elif data is None:
        raise InputError(
            path, "", "trees do not record their features' ranges", "Pass the training table as --data"
        )
    else:
        booster, names = _open_booster(path, library)
        model, error = convert(booster, pd.DataFrame({name: _column(data, name) for name in names}))
        text = f"On the data and on shuffled rows, its scores differ from {library}'s by {error:.1g} at most."
        claims.append(Proved(id="import_error", text=text, value=error, certificate=MODEL_FILE))
    text = f"The model is additive, with {len(model.features)} features and {len(model.pairs)} pairs."
    return model, [
        Proved(id="features", text=text, value=len(model.features), certificate=MODEL_FILE),
        *claims,
    ]


def _column(data: Table, name: str) -> Any:
    if data.is_numeric(name):
        return data.numbers(name, allow_missing=True)
    return pd.Categorical.from_codes(*data.categories(name))


def _open_booster(path: Path, library: str) -> tuple[Any, list[str]]:
    require_extra("trees", library)
    try:
        if library == "lightgbm":
            import lightgbm

            forest = lightgbm.Booster(model_file=path)
            return forest, forest.feature_name()
        import xgboost

        booster = xgboost.Booster(model_file=path)
    except Exception as error:  # Each library raises its own kinds.
        problem = f"{library} cannot read it ({str(error).splitlines()[0][:120]})"
        raise InputError(path, "", problem, "Write it with the library's save_model") from None
    if not booster.feature_names:
        raise InputError(path, "", "its features have no names", "Fit it on a data frame")
    return booster, list(booster.feature_names)
