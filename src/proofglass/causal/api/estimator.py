"""scikit-learn estimators that are interpretable by design."""

from collections.abc import Collection, Mapping, Sequence
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.linear_model import LogisticRegression
from sklearn.utils.validation import check_is_fitted

from proofglass.causal.api.commands import GraphSource
from proofglass.causal.inputs.concepts import discover, nodes_of, read_setting, refuse_setting_ids
from proofglass.causal.inputs.formats import read_graph
from proofglass.causal.inputs.images import Pictures, look
from proofglass.causal.model.classifier import design
from proofglass.causal.model.closed_form import Belief, answer
from proofglass.causal.model.concepts import Chosen, Floats
from proofglass.causal.model.counts import reach_of, support
from proofglass.causal.model.uncertainty import Draws
from proofglass.causal.solve.criterion import judge, maximal
from proofglass.causal.solve.training import fit_extractor
from proofglass.core.errors import InputError
from proofglass.core.tables import read_table
from proofglass.core.types import TableSource
from proofglass.models.vision import embed_images


class ConceptExtractor(BaseEstimator):
    """Reads a joint distribution over discrete concepts from images: files, Pillow images or 8-bit arrays.

    It is a small network on pixels, or linear probes on the Hugging Face model `backbone`.
    """

    def __init__(self, backbone: str | None = None, random_state: int = 0) -> None:
        self.backbone = backbone
        self.random_state = random_state

    def fit(self, X: Pictures, y: ArrayLike) -> Self:
        """`y` has a column of numbers for each concept."""
        features, digest = embed_images(X, self.backbone)
        self.network_ = fit_extractor(
            features, np.asarray(y, dtype=float), self.backbone, digest, self.random_state
        )
        self.combinations_ = np.array(self.network_.combinations)
        return self

    def predict_proba(self, X: Pictures) -> Floats:
        """Return the probability of each row of `combinations_`."""
        check_is_fitted(self)
        return look(self.network_, X)

    def score(self, X: Pictures, y: ArrayLike) -> float:
        """Return the share of images in which every concept is read correctly."""
        return float(
            (self.combinations_[self.predict_proba(X).argmax(axis=1)] == np.asarray(y)).all(axis=1).mean()
        )


class CausalClassifier(ClassifierMixin, BaseEstimator):
    """Any classifier, fitted on the largest set of concepts with which every query in `intervene` has one answer.

    `X` is a frame whose columns are nodes of `graph`. With an `extractor`, `fit` also takes the images, and every
    other method takes images as `X`.
    """

    def __init__(
        self,
        graph: GraphSource,
        intervene: Sequence[str | Sequence[str]],
        estimator: BaseEstimator | None = None,
        extractor: ConceptExtractor | None = None,
    ) -> None:
        self.graph = graph
        self.intervene = intervene
        self.estimator = estimator
        self.extractor = extractor

    def fit(self, X: TableSource, y: Collection[object], images: Pictures | None = None) -> Self:
        if (images is None) != (self.extractor is None):
            raise InputError("images", "", "images and an extractor go together", "Give both or neither")
        table = read_table(X, name="X")
        if len(table) != len(y):
            problem = f"it has {len(table):,} records, and y has {len(y):,} labels"
            raise InputError("X", "", problem, "Give a label for each record, and no row of totals")
        self.graph_ = read_graph(self.graph).as_called(table.columns)
        queries, (nodes, ids) = self.graph_.queries(self.intervene), nodes_of(self.graph_, table, ())
        refuse_setting_ids(self.graph_, table, ids, queries)
        self.features_ = [node for node in maximal(self.graph_, queries) if node in nodes]
        if not self.features_:
            raise InputError(
                "X", "", "every column is affected by some query", "Ask fewer queries, or set nodes together"
            )
        self._concepts = [discover(table, table.find(node), node) for node in self.features_]
        self._rows, self._labels = np.column_stack([c.read(table) for c in self._concepts]), np.asarray(y)
        self.estimator_ = self._refit(slice(None))
        self.classes_ = self.estimator_.classes_
        self.extractor_ = None if self.extractor is None else clone(self.extractor).fit(images, self._rows)
        return self

    def predict_proba(self, X: TableSource | Pictures) -> Floats:
        belief = self._believe(X)
        return belief.weights @ self.estimator_.predict_proba(self._encode(belief.combinations))

    def predict(self, X: TableSource | Pictures) -> np.ndarray:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def counterfactual(
        self,
        X: TableSource | Pictures,
        set: Mapping[str, object],
        *,
        label: object = None,
        draws: int = 200,
        min_support: int = 20,
        seed: int = 0,
    ) -> pd.DataFrame:
        """Return the probability of `label` (default: the last class) had the concepts in `set` had those values.

        The 95% interval comes from refitting the classifier on `draws` resamples.
        """
        belief, setting = self._believe(X), read_setting(self.graph_, self._concepts, set)
        if not (verdict := judge(self.graph_, list(setting), self.features_)).interpretable:
            problem = f"this query has no single answer, through {' -> '.join(verdict.path)}"
            raise InputError("set", "", problem, "Fit again with it in intervene")
        label = self.classes_[-1] if label is None else label
        if label not in self.classes_:
            raise InputError("label", "", f"{label!r} is not a class", f"Use one of {self.classes_.tolist()}")
        changed, generator, count = (
            belief.values(self.features_, setting),
            np.random.default_rng(seed),
            len(self._rows),
        )

        def chance(estimator: BaseEstimator) -> Floats:
            return estimator.predict_proba(self._encode(changed)) @ (estimator.classes_ == label)

        refits = np.column_stack(
            [chance(self._refit(generator.integers(count, size=count))) for _ in range(draws)]
        )
        training = self._concepts, self._rows, np.ones(count)
        backing = support(*training, reach_of(*training), changed)
        return pd.DataFrame(
            answer(belief, chance(self.estimator_), backing, min_support, Draws(refits.__getitem__, count))[0]
        )

    def _refit(self, rows: Chosen) -> BaseEstimator:
        estimator = LogisticRegression(max_iter=1000) if self.estimator is None else clone(self.estimator)
        return estimator.fit(self._encode(self._rows[rows]), self._labels[rows])

    def _encode(self, rows: Floats) -> Floats:
        return design(self._concepts, rows)[:, 1:]

    def _believe(self, X: TableSource | Pictures) -> Belief:
        check_is_fitted(self)
        if self.extractor_ is not None:
            return Belief(self.features_, self.extractor_.combinations_, self.extractor_.predict_proba(X))
        table = read_table(X, name="X", expect=self.features_)
        return Belief.observed(
            self.features_, np.column_stack([concept.read(table) for concept in self._concepts])
        )
