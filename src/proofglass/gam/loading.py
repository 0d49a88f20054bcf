"""Opening a model from a file, and importing one from another library."""

import warnings
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from proofglass.core.errors import InputError
from proofglass.core.files import write_bytes
from proofglass.core.run import Run
from proofglass.core.tables import read_table
from proofglass.core.text import read_json
from proofglass.gam import storage
from proofglass.gam.model import Model
from proofglass.gam.sources import ebm, scorecard

MODEL_FILE = "model.json"
MODEL_LIMIT = 1 << 30
_IMPORT = "Convert it with gam import, or with gam.import_model in Python"

ModelSource = Any
"""A `Model`, a run or a file that holds one, an EBM or its export, or a scorecard table."""


def model_path(source: ModelSource) -> Path | None:
    """Return the file that a model comes from, if it comes from one."""
    if isinstance(source, Run):
        return source.path(MODEL_FILE)
    if not isinstance(source, str | PathLike):
        return None
    return Path(source, MODEL_FILE) if Path(source, MODEL_FILE).is_file() else Path(source)


def load_model(source: ModelSource) -> Model:
    """Return the model in a run, a `model.json`, an EBM's JSON export, a scorecard table or a fitted EBM."""
    if isinstance(source, Model):
        return source
    if hasattr(source, "to_jsonable"):
        return ebm.from_estimator(source)
    if (path := model_path(source)) is None:
        if not hasattr(source, "columns"):
            raise InputError("the model", "", f"a {type(source).__name__} must be imported first", _IMPORT)
        return scorecard.from_table(read_table(source, name="the scorecard", expect=scorecard.COLUMNS))
    if ".json" not in path.suffixes and ".ebm" not in path.suffixes:
        if path.suffix.lower() in (".pkl", ".pickle", ".joblib", ".pt"):
            problem = "this is a pickle, which would run code when opened"
            raise InputError(path, "", problem, "Load it yourself in Python, and call gam.import_model")
        return scorecard.from_table(read_table(path, expect=scorecard.COLUMNS))
    data = read_json(path, limit=MODEL_LIMIT)
    if isinstance(data, dict) and data.get("type") == storage.TYPE:
        return storage.from_json(data, path)
    if isinstance(data, dict) and "ebm" in data:
        return ebm.from_export(data, path)
    raise InputError(path, "", "this is neither a proofglass model nor an EBM's to_json file", _IMPORT)


def save_model(model: Model, path: str | PathLike[str]) -> None:
    """Write a model as versioned JSON."""
    write_bytes(Path(path), storage.to_json(model).encode())


def import_model(
    source: Any, data: Any, *, intercept: Any = 0.0, classes: Sequence[Any] | None = None
) -> Model:
    """Return another library's additive model as ours, after checking that both score `data` alike.

    `source` is a pyGAM model, a scikit-learn estimator or pipeline, an XGBoost or LightGBM model, or a mapping
    from feature names to PyTorch networks, whose sum takes `intercept` and `classes`. `data` is what the source
    was fitted on, as a frame or an array. It gives the domain and the background.
    """
    return convert(source, data, intercept=intercept, classes=classes)[0]


def convert(
    source: Any, data: Any, *, intercept: Any = 0.0, classes: Sequence[Any] | None = None
) -> tuple[Model, float]:
    """Return the imported model, and the largest difference found from the source's scores."""
    import pandas as pd

    from proofglass.gam.sources import networks, pipelines, probing, trees

    if hasattr(source, "to_jsonable"):
        return ebm.from_estimator(source), 0.0
    if isinstance(source, Mapping) or type(source).__name__ == "ModuleDict":
        return networks.from_torch(source, read_table(data, name="the data"), intercept, classes)
    frame = data.to_pandas() if hasattr(data, "to_pandas") else pd.DataFrame(data)
    if not hasattr(data, "columns"):
        frame.columns = [f"x{k}" for k in range(frame.shape[1])]
    fitted_on = getattr(source, "feature_names_in_", None)
    if named := (fitted_on is not None and set(fitted_on) <= set(frame.columns)):
        frame = frame[list(fitted_on)]
    if (wanted := getattr(source, "n_features_in_", frame.shape[1])) != frame.shape[1] or not len(frame):
        problem = (
            f"it has {frame.shape[1]} columns and {len(frame)} rows, and the model reads {wanted} columns"
        )
        raise InputError("the data", "", problem, "Pass the features that the model was fitted on")
    names, library = list(frame.columns), type(source).__module__.partition(".")[0]
    readers = {"xgboost": trees.from_xgboost, "lightgbm": trees.from_lightgbm, "pygam": pipelines.from_pygam}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Probes go outside the training range, and without column names.
        if library in readers:
            return probing.read_source(readers[library](source, names), frame)
        if library == "sklearn":
            return probing.read_source(pipelines.from_sklearn(source, names, named=named), frame)
    problem = f"a {type(source).__name__} cannot be imported"
    raise InputError("the model", "", problem, "See docs/gam-models.md for what can")
