"""`model.json`: a graph, a classifier on some of the concepts, and the counts behind its answers."""

from functools import cached_property
from typing import Literal, Self

import numpy as np
from pydantic import Field, InstanceOf, PositiveInt, model_validator

from proofglass.causal.model.concepts import Concept
from proofglass.causal.model.counts import Backing, Counts, Matrix, Stored
from proofglass.causal.model.graph import Graph
from proofglass.causal.model.logistic import Logistic

MODEL_FILE = "model.json"


class Classifier(Stored):
    """A logistic model, or else class frequencies for each combination of its features."""

    features: list[str]
    logistic: Logistic | None = None
    table: Counts | None = None
    """The frequencies. Those of the frontier's classifiers are not stored."""


class Extractor(Stored):
    """A network from pixels, or from a backbone's features, to a joint distribution over the concepts."""

    backbone: str | None
    backbone_sha256: str | None
    layers: list[tuple[Matrix, list[float]]]
    combinations: Matrix


class BlackBox(Stored):
    """A network from the extractor's inputs straight to the classes, to compare with."""

    layers: list[tuple[Matrix, list[float]]]
    means: Matrix
    """Its mean output on the training images of each of the extractor's combinations."""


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
    widest: Logistic | None = None
    """For a logistic model: one with the terms that its choice passed over too, from which the intervals come."""
    backings: list[Backing] = Field(default_factory=list)
    """For a logistic model. A table's own counts say what backs it."""
    families: list[Counts] = Field(default_factory=list)
    """Nodes together with their parents, from which bounds are worked out."""
    independences: list[Independence] = Field(default_factory=list)
    extractor: Extractor | None = None
    black_box: BlackBox | None = None

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        classes, own = len(self.target.levels or ()), self.classifiers[0]
        if classes < 2 or len(set(self.names)) < len(self.names):
            raise ValueError("the target has no classes, or a concept is listed twice")
        for classifier in self.classifiers:
            self._check_logistic(classifier.logistic, classifier.features)
        self._check_logistic(self.widest, own.features)
        if own.logistic and not (self.widest and self.widest.errors and self.backings):
            raise ValueError("the classifier lacks its errors, or the counts of its features")
        if not own.logistic and (self.widest or own.table is None or own.table.names != own.features):
            raise ValueError("the classifier lacks the counts of its features")
        for backing in self.backings:
            if len(backing.reach) != len(backing.names) or not set(backing.names) <= set(own.features):
                raise ValueError("the reach does not match the features")
        if own.table and (own.table.tallies.shape[1:], own.table.totals.sum()) != (
            (classes,),
            self.training_rows,
        ):
            raise ValueError("the classifier's counts do not match the classes and the training rows")
        for counts in (*filter(None, [own.table]), *self.backings, *self.families):
            for concept, values in zip(self.named(counts.names), counts.rows.T, strict=True):
                if concept.levels is not None and not np.isin(values, range(len(concept.levels))).all():
                    raise ValueError(f'a cell of the counts has no level of "{concept.name}"')
        return self

    def _check_logistic(self, logistic: Logistic | None, features: list[str]) -> None:
        levels = {concept.name: len(concept.levels or ()) for concept in self.named(features)}
        if logistic is None:
            return
        factors = [factor for term in logistic.terms for factor in term]
        if not all(logistic.terms) or any(
            levels.get(f.name) != len(f.values) - len(f.knots) for f in factors
        ):
            raise ValueError("a classifier's terms do not match its features")
        shape, errors = (logistic.width, len(self.classes)), np.shape(logistic.errors)[::2]
        if np.shape(logistic.weights) != shape or errors not in ((0,), (shape[1] - 1, shape[0])):
            raise ValueError("a classifier's weights do not match its terms")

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
