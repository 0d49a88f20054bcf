"""The user's own model: opening it, and running it on rows as they are and as they would be."""

import io
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from proofglass.causal.inputs.images import Pictures
from proofglass.causal.model.concepts import Floats
from proofglass.core.errors import InputError, require_extra
from proofglass.core.inputs import Named, Source
from proofglass.core.run import Run
from proofglass.core.tables import Table
from proofglass.models.functions import describe_failure, open_function
from proofglass.models.vision import open_image

_PICKLES, _TORCH_PICKLES = (".pkl", ".pickle", ".joblib"), (".pt", ".pth")
_BATCH = 64
_SLACK = 1e-4


@dataclass(frozen=True)
class Bottleneck:
    """A concept-bottleneck network, in two parts that are PyTorch modules or functions.

    `encoder` gives the probability of each of the yes-or-no `concepts`, from images or from the columns `inputs`.
    `head` gives class probabilities from the concepts. It is shown only 0 and 1: soft scores would carry the input
    past the bottleneck, and no query would have an answer.
    """

    encoder: Callable[..., Any]
    head: Callable[..., Any]
    concepts: Sequence[str]
    inputs: Sequence[str] = ()

    def __call__(self, concepts: pd.DataFrame) -> Any:
        return _call(self.head, concepts)

    def read(self, given: pd.DataFrame | Pictures) -> pd.DataFrame:
        """Return each concept's probability."""
        parts = (given[start : start + _BATCH] for start in range(0, len(given), _BATCH))
        chances = np.vstack([_chances("the encoder", self.encoder, part) for part in parts])
        if chances.shape[1] != len(self.concepts):
            problem = f"it gives {chances.shape[1]} numbers for {len(self.concepts)} concepts"
            raise InputError("the encoder", "", problem, "Name each of its outputs, in their order")
        return pd.DataFrame(chances, columns=list(self.concepts))


@dataclass(frozen=True)
class OwnModel:
    name: str
    source: Source
    thing: Any
    """What knows its features and classes, if anything does."""
    predict: Callable[..., Any]

    @property
    def features(self) -> list[str]:
        if isinstance(self.thing, Bottleneck):
            return list(self.thing.concepts)
        return list(getattr(self.thing, "feature_names_in_", ()))

    def chances(self, frame: pd.DataFrame) -> tuple[Floats, tuple[str, ...]]:
        """Return `[row, class]`, and the classes. Without names they are numbered, and a lone column is class 1."""
        was_fitted_on_arrays = hasattr(self.thing, "n_features_in_") and not self.features
        found = _chances(self.name, self.predict, frame.to_numpy() if was_fitted_on_arrays else frame)
        if found.shape[1] == 1:
            found = np.hstack([1 - found, found])
        classes = tuple(map(str, getattr(self.thing, "classes_", range(found.shape[1]))))
        if len(classes) != found.shape[1] or np.abs(found.sum(axis=1) - 1).max() > _SLACK:
            raise InputError(self.name, "", "its rows do not sum to 1", "Give a probability for each class")
        return found, classes


def is_own(model: object) -> bool:
    """Whether it is anything but the run of `causal fit` or its file."""
    if isinstance(model, str | PathLike):
        return str(model).startswith("python:") or Path(model).suffix.lower() in _PICKLES + _TORCH_PICKLES
    return not isinstance(model, Run)


def open_own(model: Any, trust: bool) -> OwnModel:
    source: Source
    if isinstance(model, str | PathLike) and not str(model).startswith("python:"):
        name, source, model = str(model), Path(model), _unpickled(Path(model), trust)
    elif isinstance(model, str | PathLike):
        function = open_function(str(model))
        name, source, model = (
            function.name,
            Named(function.name, next(iter(function.hashes.values()))),
            function.call,
        )
    else:
        name = getattr(model, "__qualname__", type(model).__name__)
        source = Named(name)
    predict = getattr(model, "predict_proba", model)
    if not callable(predict):
        mend = "Give a fitted classifier, or a function from a frame to probabilities"
        raise InputError(name, "", "it has no predict_proba, and cannot be called", mend)
    return OwnModel(name, source, getattr(model, "__self__", model), predict)


def _unpickled(path: Path, trust: bool) -> object:
    if not trust:
        raise InputError(
            path,
            "",
            "this is a pickle, which would run code when opened",
            "Pass --trust-model if you made it",
        )
    if is_torch := path.suffix.lower() in _TORCH_PICKLES:
        require_extra("torch", "torch")
    try:
        if is_torch:
            import torch

            return torch.load(path, map_location="cpu", weights_only=False)
        import joblib

        return joblib.load(path)
    except Exception as error:
        mend = "Check the path, and that its libraries are installed"
        raise InputError(path, "", f"opening it raised {describe_failure(error)}", mend) from None


def frame_of(data: object, table: Table, names: Sequence[str]) -> pd.DataFrame:
    """Return these columns with the types that a model saw: a frame's own, or those that pandas reads from text."""
    columns = [table.find(name) for name in names]
    if isinstance(data, pd.DataFrame) and len(data) == len(table) and set(columns) <= set(data.columns):
        frame = data[columns].reset_index(drop=True)
    elif table.path is None or table.path.suffix.lower() == ".parquet":
        frame = table.to_arrow().select(columns).to_pandas()
    else:
        texts = pd.DataFrame({column: table.texts(column, allow_missing=True) for column in columns})
        frame = pd.read_csv(io.StringIO(texts.to_csv(index=False)), low_memory=False, skip_blank_lines=False)
        for column in filter(table.is_numeric, columns):  # Decimal commas are ours to read.
            numbers = table.numbers(column, allow_missing=True)
            frame[column] = numbers.astype(int) if (numbers % 1 == 0).all() else numbers
    return frame.set_axis(list(names), axis=1)


def overwritten(frame: pd.DataFrame, values: Mapping[str, pd.Series | float]) -> pd.DataFrame:
    """Return the frame with these columns set to a number, or to the one cell of a series, whose type is kept."""
    changed = frame.copy()
    for name, value in values.items():
        changed[name] = (
            value.repeat(len(frame)).set_axis(frame.index) if isinstance(value, pd.Series) else value
        )
    return changed


def _chances(name: str, function: Callable[..., Any], given: Any) -> Floats:
    """Return `[row, output]`."""
    try:
        found = np.asarray(_call(function, given), dtype=float)
    except InputError:
        raise
    except Exception as error:
        mend = "Check that it is fitted, takes these columns and returns numbers"
        raise InputError(name, "", f"it raised {describe_failure(error)}", mend) from error
    if found.ndim not in (1, 2) or len(found) != len(given) or not found.size:
        problem = f"it gives the shape {found.shape} for {len(given):,} rows"
        raise InputError(name, "", problem, "Return a probability, or a row of them, for each")
    if not ((found >= 0) & (found <= 1)).all():
        problem = f"it gives {found[~((found >= 0) & (found <= 1))][0]:g}, which is no probability"
        raise InputError(name, "", problem, "End it with a sigmoid or a softmax")
    return found.reshape(len(given), -1)


def _call(function: Callable[..., Any], given: Any) -> Any:
    """A function gets a frame or Pillow images. A module gets a tensor, with images as RGB planes from 0 to 1."""
    torch = sys.modules.get("torch")
    if isinstance(given, list):
        given = list(map(open_image, given))
    if torch is None or not isinstance(function, torch.nn.Module):
        return function(given.copy())
    array = (
        np.stack(given).transpose(0, 3, 1, 2) / 255
        if isinstance(given, list)
        else np.array(given, dtype=float)
    )
    modes = {module: module.training for module in function.modules()}
    try:
        with torch.inference_mode():
            like = next(function.parameters(), torch.zeros(1))
            return function.eval()(torch.from_numpy(array).to(like)).cpu().double().numpy()
    finally:
        for module, mode in modes.items():
            module.training = mode
