"""scikit-learn estimators that are interpretable by design."""

from collections.abc import Collection, Mapping, Sequence
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.compose import ColumnTransformer
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.validation import check_is_fitted

from proofglass.causal.api.commands import GraphSource
from proofglass.causal.inputs.concepts import discover, nodes_of, read_setting, refuse_setting_ids
from proofglass.causal.inputs.formats import read_graph
from proofglass.causal.inputs.images import Pictures, look
from proofglass.causal.inputs.own import frame_of
from proofglass.causal.model.classifier import design, probabilities
from proofglass.causal.model.closed_form import Belief, answer, what_if
from proofglass.causal.model.concepts import Chosen, Concept, Floats
from proofglass.causal.model.counts import RowCounts, backings, least_support
from proofglass.causal.model.graph import names_in
from proofglass.causal.model.uncertainty import Spread
from proofglass.causal.solve.criterion import judge, maximal
from proofglass.causal.solve.fitting import train
from proofglass.causal.solve.shaping import fit_better_as_categories
from proofglass.causal.solve.training import fit_extractor
from proofglass.core.errors import InputError
from proofglass.core.tables import Table, read_table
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

    Without an `estimator`, the shape is chosen as in `causal fit`. One that names columns gets them as they are,
    less those that it may not read. Any other gets numbers, with a column for each level.
    """

    def __init__(
        self,
        graph: GraphSource,
        intervene: Sequence[str | Sequence[str]],
        estimator: BaseEstimator | None = None,
        extractor: ConceptExtractor | None = None,
        categorical: Sequence[str] = (),
    ) -> None:
        self.graph = graph
        self.intervene = intervene
        self.estimator = estimator
        self.extractor = extractor
        self.categorical = categorical

    def fit(self, X: TableSource, y: Collection[object], images: Pictures | None = None) -> Self:
        if (images is None) != (self.extractor is None):
            raise InputError("images", "", "images and an extractor go together", "Give both or neither")
        table = read_table(X, name="X")
        if len(table) != len(y):
            problem = f"it has {len(table):,} records, and y has {len(y):,} labels"
            raise InputError("X", "", problem, "Give a label for each record, and no row of totals")
        self.graph_ = read_graph(self.graph).as_called(table.columns)
        queries, declared = (
            self.graph_.queries(self.intervene),
            self.graph_.find(self.categorical, "categorical"),
        )
        nodes, ids = nodes_of(self.graph_, table, (), declared)
        refuse_setting_ids(self.graph_, table, ids, queries)
        self.features_ = [node for node in maximal(self.graph_, queries) if node in nodes]
        if not self.features_:
            raise InputError(
                "X", "", "every column is affected by some query", "Ask fewer queries, or set nodes together"
            )
        self.classes_, self._labels = np.unique(np.asarray(y), return_inverse=True)
        training = self._read(table, declared)
        if self.estimator is None:
            training = self._read(table, [*declared, *fit_better_as_categories(training)])
            self._model = train(self.graph_, training, [self.features_], names_in(queries), "auto")
        else:
            columns = [table.find(node) for node in self.features_]
            self._template = _without(self.estimator, {*table.columns} - {*columns})
            self._frame = (
                frame_of(X, table, columns) if _names_columns(self.estimator, table.columns) else None
            )
            self.estimator_ = self._refit(slice(None))
        self.extractor_ = None if self.extractor is None else clone(self.extractor).fit(images, self._rows)
        return self

    def predict_proba(self, X: TableSource | Pictures) -> Floats:
        belief = self._believe(X)
        return belief.weights @ self._predict(belief.combinations)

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

        With an `estimator`, the 95% interval comes from refitting it on `draws` resamples.
        """
        belief, setting = self._believe(X), read_setting(self.graph_, self._concepts, set)
        if not (verdict := judge(self.graph_, list(setting), self.features_)).interpretable:
            problem = f"this query has no single answer, through {' -> '.join(verdict.path)}"
            raise InputError("set", "", problem, "Fit again with it in intervene")
        label = self.classes_[-1] if label is None else label
        if label not in self.classes_:
            raise InputError("label", "", f"{label!r} is not a class", f"Use one of {self.classes_.tolist()}")
        index = self.classes_.tolist().index(label)
        if self.estimator is None:
            return pd.DataFrame(what_if(self._model, belief, setting, index, min_support, self._predict)[0])
        changed, count = belief.values(self.features_, setting), len(self._rows)
        inputs, generator = self._encode(changed), np.random.default_rng(seed)
        refits = (self._refit(generator.integers(count, size=count)) for _ in range(draws))
        drawn = np.column_stack([each.predict_proba(inputs) @ (each.classes_ == label) for each in refits])
        counts = backings(self._concepts, self._rows, np.ones(count))
        support = least_support(counts, self._concepts, changed, setting)
        thin = (support < min_support) & belief.changes(self.features_, setting)
        spread = Spread(lambda weights: (weights @ drawn.mean(axis=1), (weights @ drawn).var(axis=1)), count)
        return pd.DataFrame(answer(belief, self._predict(changed)[:, index], support, thin, spread))

    def _read(self, table: Table, categorical: list[str]) -> RowCounts:
        self._concepts = [
            discover(table, table.find(node), node, categorical=node in categorical)
            for node in self.features_
        ]
        self._rows = np.column_stack([concept.read(table) for concept in self._concepts])
        target = Concept("", tuple(map(str, self.classes_)))
        return RowCounts.of(target, self._concepts, self._rows, self._labels)

    def _predict(self, rows: Floats) -> Floats:
        if self.estimator is None:
            return probabilities(self._model.classifiers[0], rows)
        return self.estimator_.predict_proba(self._encode(rows))

    def _refit(self, rows: Chosen) -> BaseEstimator:
        return clone(self._template).fit(self._encode(self._rows[rows]), self.classes_[self._labels[rows]])

    def _encode(self, rows: Floats) -> Floats | pd.DataFrame:
        if self._frame is None:
            return design(self._concepts, rows)[:, 1:]
        columns = {}
        for name, concept, seen, column in zip(
            self._frame, self._concepts, self._rows.T, rows.T, strict=True
        ):
            if concept.levels is None:
                columns[name] = column
            else:  # A level gets the value that it had in training, and one that training lacked is missing.
                first = np.unique(seen, return_index=True)[1]
                columns[name] = (
                    self._frame[name].iloc[first].reset_index(drop=True).reindex(column.astype(int)).array
                )
        return pd.DataFrame(columns)

    def _believe(self, X: TableSource | Pictures) -> Belief:
        check_is_fitted(self)
        if self.extractor_ is not None:
            return Belief(self.features_, self.extractor_.combinations_, self.extractor_.predict_proba(X))
        table = read_table(X, name="X", expect=self.features_)
        return Belief.observed(
            self.features_, np.column_stack([concept.read(table) for concept in self._concepts])
        )


def _names_columns(estimator: BaseEstimator, columns: Collection[str]) -> bool:
    """Whether it picks columns by name, by type, or with a function of the user's."""

    def picks(value: object) -> bool:
        if isinstance(value, ColumnTransformer):
            return any(callable(chosen) or picks(chosen) for _, _, chosen in value.transformers)
        if isinstance(value, list | tuple | pd.Index):
            return any(isinstance(item, str) and item in columns for item in value)
        is_own_code = isinstance(value, FunctionTransformer) and not isinstance(value.func, np.ufunc)
        return is_own_code or (isinstance(value, str) and value in columns)

    return any(map(picks, estimator.get_params().values()))


def _without(estimator: BaseEstimator, barred: Collection[str]) -> BaseEstimator:
    """Return a copy whose column transformers do not ask for the barred columns."""
    copy = clone(estimator)
    for step in (step for step in copy.get_params().values() if isinstance(step, ColumnTransformer)):
        kept = []
        for name, transformer, chosen in step.transformers:
            if isinstance(chosen, list | tuple | pd.Index):
                chosen = [column for column in chosen if column not in barred]
            kept.append((name, transformer, [] if isinstance(chosen, str) and chosen in barred else chosen))
        step.transformers = kept
    return copy
