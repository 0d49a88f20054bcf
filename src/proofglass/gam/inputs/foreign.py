"""Importing a model in memory, or a file, which may be XGBoost's or LightGBM's own whatever it is called."""

import re
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from proofglass.core.errors import InputError, require_extra
from proofglass.core.tables import Table, read_table
from proofglass.core.text import decode, read_bytes
from proofglass.gam.inputs.cases import read_cases
from proofglass.gam.inputs.loading import MODEL_LIMIT, library_of_file, load_model, model_path
from proofglass.gam.inputs.scorecard.fitted import with_odds
from proofglass.gam.inputs.scorecard.reading import is_card
from proofglass.gam.inputs.sources import lightgbm
from proofglass.gam.inputs.sources.additions import with_classes, with_offset
from proofglass.gam.inputs.sources.adopting import adopt, convert_ebm
from proofglass.gam.inputs.sources.importing import Imported, convert, quietly
from proofglass.gam.inputs.sources.libraries import OpenedSource, open_lightgbm, open_model
from proofglass.gam.inputs.sources.networks import TorchNetworks, are_networks, from_torch
from proofglass.gam.inputs.sources.xgboost_json import loadable
from proofglass.gam.model.structure import Model
from proofglass.gam.options import CardSource, Codes, Ebm, ImportOptions, ModelSource, Trees

if TYPE_CHECKING:
    import pygam
    from sklearn.base import BaseEstimator

_DAMAGE = (ValueError, LookupError, TypeError, ArithmeticError, AttributeError, StopIteration)


def import_file(path: Path, data: object, options: ImportOptions, seed: int) -> Imported:
    content = read_bytes(model_path(path) or path, limit=MODEL_LIMIT)
    library = library_of_file(content)
    if library is None:
        return adopt(load_model(path), data, options)
    require_extra("trees", library)
    try:
        with quietly():
            opened = (_open_xgboost if library == "xgboost" else _open_lightgbm)(content, path, options)
        return convert(opened, data, options, seed)
    except InputError as error:
        source, *rest = error.args
        raise InputError(path if source == "the model" else source, *rest) from None
    except _DAMAGE as error:
        reason = re.sub(r"^\[[\d:]+\] \S+: ", "", str(error).partition("\n")[0])[:120]
        problem = f"this is not a whole {library} model ({reason})"
        raise InputError(path, "", problem, "Write it again with the library's save_model") from None


def _open_xgboost(content: bytes, path: Path, options: ImportOptions) -> OpenedSource:
    import xgboost

    return open_model(xgboost.Booster(model_file=loadable(content, path)), options, saved=content)


def _open_lightgbm(content: bytes, path: Path, options: ImportOptions) -> OpenedSource:
    import lightgbm as library

    options.refuse_xgboosts()
    # The trees' sizes in bytes no longer hold once an editor has saved the file, and LightGBM then crashes.
    text = re.sub(r"(?m)^tree_sizes=.*\n|[ \t]+$", "", decode(content, path)[0].strip()) + "\n"
    reader = lightgbm.LightGBMReader(text)
    try:
        return open_lightgbm(reader, library.Booster(model_str=text))
    except library.basic.LightGBMError as error:
        raise ValueError(str(error)) from None


def used_data(imported: Imported) -> Table | None:
    """Return the columns that the model reads, and those that its source must be given besides."""
    if imported.table is None:
        return None
    inputs = [each.name for each in imported.source.sample.inputs] if imported.source else []
    return imported.table.keeping([*imported.model.columns, *inputs])


def _import_card(source: CardSource, data: object, options: ImportOptions) -> Model:
    if not hasattr(source, "binning_process_") or data is None:
        return adopt(load_model(source), data, options).model
    imported = adopt(load_model(source), data, replace(options, classes=None))
    assert imported.table is not None
    card, frame = (
        imported.model,
        data if isinstance(data, pd.DataFrame) else imported.table.to_arrow().to_pandas(),
    )
    columns = read_cases(card, imported.table).columns
    if frame is not data:
        # A file's cells are text, so the library gets what was read from them.
        numbers = {
            name: imported.table.numbers(name, allow_missing=True)
            for name in frame
            if imported.table.is_numeric(name)
        }
        frame = frame.replace("", np.nan).assign(**numbers)
    return with_classes(with_odds(card, source, frame, columns), options.classes)


def import_model(
    source: "ModelSource | BaseEstimator | pygam.GAM | TorchNetworks",
    data: object,
    *,
    features: Sequence[str] | None = None,
    classes: Sequence[object] | None = None,
    offset: str | None = None,
    exposure: str | None = None,
    missing: float | None = None,
    trees: Trees | None = None,
    codes: Codes | None = None,
    intercept: ArrayLike = 0.0,
) -> Model:
    """Return another library's model as ours, after checking it against that library's predictions.

    `source` is a model of scikit-learn, XGBoost, LightGBM, pyGAM, statsmodels, optbinning or interpret, a file that
    `gam import` takes, or a mapping from feature names to PyTorch networks, whose sum takes `intercept`. `data` is
    what the source was fitted on: a table, an array or a sparse matrix. It gives the domain and the background.
    The other options are those of `import_`.
    """

    options = ImportOptions(features, classes, offset, exposure, missing, trees, codes)
    if is_card(source):
        return _import_card(source, data, options)
    if are_networks(source):
        options.refuse("features", "missing", "trees", "codes", because="it is not for PyTorch networks")
        table = read_table(data, name="the data")
        return with_offset(from_torch(source, table, intercept, classes), table, options)
    if np.any(intercept):
        raise InputError("intercept", "", "only a sum of PyTorch networks takes one", "Leave it out")
    if isinstance(source, str | PathLike):
        return import_file(Path(source), data, options, seed=0).model
    if isinstance(source, Ebm):
        return convert_ebm(source, data, options)
    return convert(open_model(source, options), data, options).model
