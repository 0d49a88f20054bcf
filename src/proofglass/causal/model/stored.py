"""`model.json`: a graph, a classifier on some of the concepts, and the counts behind its answers."""

from functools import cached_property
from typing import Literal, Self

import numpy as np
from pydantic import Field, InstanceOf, PositiveInt, model_validator

from proofglass.causal.model.concepts import Concept
from proofglass.causal.model.counts import Backing, Counts, Matrix, Stored
from proofglass.causal.model.graph import Graph

MODEL_FILE = "model.json"


class Classifier(Stored):
    """A logistic model if it has weights, and otherwise class frequencies for each combination of its features."""

    features: list[str]
    weights: list[Matrix] = Field(default_factory=list)
    """The fit, then draws around it: a row for the constant and for each level or number, by class."""
    table: Counts | None = None
    """The frequencies. Those of the frontier's classifiers are not stored."""


class Extractor(Stored):
    """A network from pixels, or from a backbone's features, to a joint distribution over the concepts."""

    backbone: str | None
    backbone_sha256: str | None
    layers: list[tuple[Matrix, list[float]]]
    combinations: Matrix


class Independence(Stored):
    """An independence that the graph implies, tested on the training rows."""

    first: str
    second: str
    given: list[str]
    p: float = Field(ge=0, le=1)
    rejected: bool


class CausalModel(Stored):
    type: Literal["proofglass.causal"] = "proofglass.causal"
    format: Literal[2] = 2
    dagitty: str
    graph: InstanceOf[Graph] = Field(exclude=True)
    """What `dagitty` says."""
    target: Concept
    concepts: list[Concept]
    training_rows: PositiveInt
    classifiers: list[Classifier] = Field(min_length=1)
    """The first is the model, and the others are the frontier's."""
    backing: Backing | None = None
    """For a logistic model. A table's own counts say what backs it."""
    families: list[Counts] = Field(default_factory=list)
    """Nodes together with their parents, from which bounds are worked out."""
    independences: list[Independence] = Field(default_factory=list)
    extractor: Extractor | None = None

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        classes, own = len(self.target.levels or ()), self.classifiers[0]
        if classes < 2 or len(set(self.names)) < len(self.names):
            raise ValueError("the target has no classes, or a concept is listed twice")
        for classifier in self.classifiers:
            size = 1 + sum(len(concept.levels or "_") for concept in self.named(classifier.features))
            if classifier.weights and np.shape(classifier.weights)[1:] != (size, classes):
                raise ValueError("a classifier's weights do not match its features")
        needed = self.backing if own.weights else own.table
        if needed is None or needed.names != own.features:
            raise ValueError("the classifier lacks the counts of its features")
        if self.backing and len(self.backing.reach) != len(self.backing.names):
            raise ValueError("the reach does not match the features")
        if own.table and (own.table.tallies.shape[1:], own.table.totals.sum()) != (
            (classes,),
            self.training_rows,
        ):
            raise ValueError("the classifier's counts do not match the classes and the training rows")
        for counts in (needed, *self.families):
            for concept, values in zip(self.named(counts.names), counts.rows.T, strict=True):
                if concept.levels is not None and not np.isin(values, range(len(concept.levels))).all():
                    raise ValueError(f'a cell of the counts has no level of "{concept.name}"')
        return self

    @cached_property
    def names(self) -> list[str]:
        return [concept.name for concept in self.concepts]

    @property
    def classes(self) -> tuple[str, ...]:
        return self.target.levels or ()

    def positions(self, names: list[str]) -> list[int]:
        return [self.names.index(name) for name in names]

    def named(self, names: list[str]) -> list[Concept]:
        if strays := set(names) - set(self.names):
            raise ValueError(f'"{min(strays)}" is not a concept')
        return [self.concepts[k] for k in self.positions(names)]

    def to_json(self) -> str:
        """No answer needs the frontier's tables, and the widest of them could amount to the training rows."""
        own, *others = self.classifiers
        classifiers = [own, *(other.model_copy(update={"table": None}) for other in others)]
        return self.model_copy(update={"classifiers": classifiers}).model_dump_json()
