"""Opening a model file of any format."""

from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from proofglass.causal.inputs.formats import from_text
from proofglass.causal.model import independence
from proofglass.causal.model.concepts import Concept
from proofglass.causal.model.counts import Counts, Matrix, RowCounts, Stored, backing
from proofglass.causal.model.graph import Graph
from proofglass.causal.model.logistic import Factor, Logistic, against_the_first
from proofglass.causal.model.stored import MODEL_FILE, CausalModel, Classifier, Extractor
from proofglass.core.errors import InputError
from proofglass.core.run import Run
from proofglass.core.text import parse_model, read_json
from proofglass.core.types import RunSource


def load_model(path: Path) -> CausalModel:
    data = read_json(path, limit=1 << 30)
    if not isinstance(data, dict) or data.get("type") != "proofglass.causal":
        raise InputError(
            path, "", "this is not a causal model", "Name the run of causal fit, or its model.json"
        )
    if isinstance(data.get("format"), int) and data["format"] > 2:
        raise InputError(path, "format", "a newer proofglass wrote this model", "Upgrade proofglass")
    if not isinstance(data.get("dagitty"), str):
        raise InputError(path, "dagitty", "the model has no graph", "Fit it again")
    graph = from_text(data["dagitty"], "the model's graph")
    if data.get("format") == 1:
        data = parse_model(_FirstFormat, data, path).upgraded(graph)
    return parse_model(CausalModel, {**data, "graph": graph}, path)


def model_file(model: RunSource) -> Path:
    if isinstance(model, Run):
        return model.path(MODEL_FILE)
    return Path(model, MODEL_FILE) if Path(model).is_dir() else Path(model)


class _FirstClassifier(Stored):
    features: list[str]
    weights: list[Matrix] = Field(default_factory=list)
    """Of a logistic model with a plain term for each feature: the fit, then draws around it."""

    def upgraded(self, concepts: list[Concept]) -> Classifier:
        if not self.weights:
            return Classifier(features=self.features)
        plain = {concept.name: [Factor.plain(concept)] for concept in concepts}
        fit, draws = np.array(self.weights[0]), np.array(self.weights)[1:]
        errors = against_the_first((draws - fit) / np.sqrt(len(draws))) if len(draws) else []
        logistic = Logistic(
            terms=[plain[name] for name in self.features], weights=self.weights[0], errors=errors
        )
        return Classifier(features=self.features, logistic=logistic)


class _FirstFormat(Stored):
    """It held the distinct training rows, and how often each had each class."""

    type: Literal["proofglass.causal"]
    format: Literal[1]
    dagitty: str
    target: Concept
    concepts: list[Concept]
    combinations: Matrix = Field(min_length=1)
    counts: list[list[int]]
    classifiers: list[_FirstClassifier] = Field(min_length=1)
    extractor: Extractor | None = None

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        names = [concept.name for concept in self.concepts]
        joint = Counts(names=names, cells=list(map(list, self.combinations)), counts=self.counts)
        if joint.tallies.shape[1] != len(self.target.levels or ()) or not joint.totals.all():
            raise ValueError("the training rows do not match the classes")
        for concept, values in zip(self.concepts, joint.rows.T, strict=True):
            if concept.levels is not None and not np.isin(values, range(len(concept.levels))).all():
                raise ValueError(f'a training row has no level of "{concept.name}"')
        if not all(set(classifier.features) <= set(names) for classifier in self.classifiers):
            raise ValueError("the classifier reads something that is not a concept")
        if any(old.weights and np.ndim(old.weights) != 3 for old in self.classifiers):
            raise ValueError("a classifier's weights are not all there")
        return self

    def upgraded(self, graph: Graph) -> dict[str, object]:
        """Return the fields of today's format, with counts so fine that every answer stays as it was."""
        training = RowCounts(
            self.target, self.concepts, np.array(self.combinations), np.array(self.counts) * 1.0
        )
        own, *others = (old.upgraded(self.concepts) for old in self.classifiers)
        read = training.only(own.features)
        table = None if own.logistic else training.counts(own.features, by_class=True)
        return {
            "dagitty": self.dagitty,
            "target": self.target,
            "concepts": self.concepts,
            "training_rows": int(training.tallies.sum()),
            "classifiers": [own.model_copy(update={"table": table}), *others],
            "widest": own.logistic,
            "backings": []
            if table
            else [backing(read.concepts, read.rows, read.tallies.sum(axis=1), exact=True)],
            "families": [training.counts([concept.name for concept in self.concepts if concept.levels])],
            "independences": independence.run_tests(graph, training),
            "extractor": self.extractor,
        }
