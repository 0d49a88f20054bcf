"""`model.json`: a graph, the training rows, and a classifier on some of the concepts."""

from functools import cached_property
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, model_validator

from proofglass.causal.concepts import Concept, Floats
from proofglass.causal.formats import from_text
from proofglass.causal.graph import Graph
from proofglass.core.errors import InputError
from proofglass.core.text import parse_model, read_json

MODEL_FILE = "model.json"
Matrix = list[list[float]]


class _Stored(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Classifier(_Stored):
    """Class frequencies for each combination of its features, or a logistic model if it has weights."""

    features: list[str]
    weights: list[Matrix] = []
    """The fit, then its bootstrap refits: a row for the constant and for each level or number, by class."""


class Extractor(_Stored):
    """A network from pixels, or from a backbone's features, to a joint distribution over the concepts."""

    backbone: str | None
    backbone_sha256: str | None
    layers: list[tuple[Matrix, list[float]]]
    combinations: Matrix


class Model(_Stored):
    type: Literal["proofglass.causal"] = "proofglass.causal"
    format: Literal[1] = 1
    dagitty: str
    target: Concept
    concepts: list[Concept]
    combinations: Matrix
    """The distinct training rows."""
    counts: list[list[int]]
    """How often each had each class."""
    classifiers: list[Classifier]
    """The first is the model, and the others are the frontier's."""
    extractor: Extractor | None = None

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        classes, width = len(self.target.levels or ()), len(self.concepts)
        if (
            self.rows.shape != (len(self.counts), width)
            or self.tallies.shape[1:] != (classes,)
            or self.tallies.min() < 0
        ):
            raise ValueError("the training rows do not match the concepts and classes")
        for concept, values in zip(self.concepts, self.rows.T, strict=True):
            if concept.levels is not None and not np.isin(values, range(len(concept.levels))).all():
                raise ValueError(f'a training row has no level of "{concept.name}"')
        if not 0 < self.tallies.sum() < 1e9 or len(set(self.names)) < width:
            raise ValueError("the training rows are too few or too many, or a concept is listed twice")
        if not self.classifiers or not all(set(c.features) <= set(self.names) for c in self.classifiers):
            raise ValueError("a classifier reads something that is not a concept")
        for classifier in (classifier for classifier in self.classifiers if classifier.weights):
            size = 1 + sum(len(self.concepts[k].levels or "_") for k in self.positions(classifier.features))
            if np.shape(classifier.weights)[1:] != (size, classes):
                raise ValueError("a classifier's weights do not match its features")
        return self

    @cached_property
    def graph(self) -> Graph:
        return from_text(self.dagitty, "the model's graph")

    @cached_property
    def names(self) -> list[str]:
        return [concept.name for concept in self.concepts]

    @cached_property
    def rows(self) -> Floats:
        return np.array(self.combinations, dtype=float)

    @cached_property
    def tallies(self) -> Floats:
        return np.array(self.counts, dtype=float)

    def positions(self, names: list[str]) -> list[int]:
        return [self.names.index(name) for name in names]


def load_model(path: Path) -> Model:
    data = read_json(path, limit=1 << 30)
    if not isinstance(data, dict) or data.get("type") != "proofglass.causal":
        raise InputError(
            path, "", "this is not a causal model", "Name the run of causal fit, or its model.json"
        )
    if isinstance(data.get("format"), int) and data["format"] > 1:
        raise InputError(path, "format", "a newer proofglass wrote this model", "Upgrade proofglass")
    return parse_model(Model, data, path)
