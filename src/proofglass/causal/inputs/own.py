"""The user's own model: opening it, and running it on rows as they are and as they would be."""

import inspect
import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from proofglass.causal.inputs.images import Pictures
from proofglass.causal.inputs.libraries import Columns, classes_of, columns_of, predictor
from proofglass.causal.inputs.outputs import ROUNDING, are_unnamed, call, chances, depends_on_its_batch
from proofglass.core.errors import InputError, listed, require_extra
from proofglass.core.inputs import Named, Source
from proofglass.core.names import loose
from proofglass.core.run import Run
from proofglass.core.tables import Table
from proofglass.models.functions import describe_failure, open_function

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
        return call(self.head, concepts)

    def read(self, given: pd.DataFrame | Pictures) -> pd.DataFrame:
        """Return each concept's probability."""
        parts = (given[start : start + _BATCH] for start in range(0, len(given), _BATCH))
        found = pd.concat(map(self._read, parts), ignore_index=True)
        if (gap := np.abs(self._read(given[:2]) - found[:2]).to_numpy().max()) > ROUNDING:
            raise depends_on_its_batch("the encoder", f"one moved by {gap:.3f}")
        return found

    def _read(self, given: pd.DataFrame | Pictures) -> pd.DataFrame:
        found, concepts = chances("the encoder", self.encoder, given), list(self.concepts)
        if set(found.columns) == set(concepts):
            return found[concepts]
        if found.shape[1] != len(concepts) or not set(found.columns).isdisjoint(concepts):
            problem = f"it gives {listed(map(str, found.columns))} for the concepts {listed(concepts)}"
            raise InputError("the encoder", "", problem, "Name each of its outputs, in their order")
        return found.set_axis(concepts, axis=1)


@dataclass(frozen=True)
class OwnModel:
    name: str
    source: Source
    thing: Any
    """What knows its features and classes, if anything does."""
    predict: Callable[..., Any]
    columns: Columns

    def features(self, given: Sequence[str] | None) -> list[str]:
        """Return the columns that it reads. Where it knows them, those that are `given` must be the same."""
        own = self.columns
        if given is None or not own.names:
            return own.features if given is None else list(given)
        if not {*map(loose, own.features)} <= {*map(loose, given)} <= {*map(loose, own.names)}:
            problem = f"it was fitted on {listed(own.features)}, and --features lists {listed(given)}"
            raise InputError(self.name, "", problem, "Leave --features out")
        return own.features

    def chances(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return a column for each class. Without names they are numbered, and a lone column is class 1."""
        found = self.outputs(frame)
        if found.shape[1] == 1:
            found = pd.DataFrame(np.hstack([1 - found, found]))
        classes = classes_of(self.thing)
        if not are_unnamed(found.columns):
            found = found.loc[:, sorted(found.columns, key=lambda name: (isinstance(name, str), name))]
        elif len(classes) == found.shape[1]:
            found = found.set_axis(classes, axis=1)
        if np.abs(found.to_numpy().sum(axis=1) - 1).max() > _SLACK or len(classes) not in (0, found.shape[1]):
            raise InputError(self.name, "", "its rows do not sum to 1", "Give a probability for each class")
        return found

    def outputs(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return what it gives for rows of its features."""
        if self.columns.names:
            return chances(self.name, self.predict, frame.assign(**self.columns.fixed)[self.columns.names])
        was_fitted_on_arrays = hasattr(self.thing, "n_features_in_") or hasattr(self.thing, "inplace_predict")
        return chances(self.name, self.predict, frame.to_numpy() if was_fitted_on_arrays else frame)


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
    thing = model.__self__ if inspect.ismethod(model) else model
    if (predict := predictor(model, thing)) is None:
        mend = "Give a fitted classifier, or a function from a frame to probabilities"
        raise InputError(name, "", "it has no predict_proba, and cannot be called", mend)
    columns = Columns(list(thing.concepts)) if isinstance(thing, Bottleneck) else columns_of(thing)
    return OwnModel(name, source, thing, predict, columns)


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
