"""Holding an imported model to its source's own predictions."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from proofglass.core.errors import InputError, shown
from proofglass.gam.inputs.sources.additive import SINGLE
from proofglass.gam.inputs.sources.columns import FAR
from proofglass.gam.inputs.sources.data import SourceData, SourceInput
from proofglass.gam.model.links import gives_probabilities, link_error, responses
from proofglass.gam.model.structure import (
    UNSEEN,
    Binned,
    CurveTerm,
    Floats,
    Model,
    TableTerm,
    Term,
    TreesTerm,
)

_SHUFFLED_ROWS = 2000
_MOST_THRESHOLDS = 4000
"""Of one feature. A forest can have one between every two rows."""
_REFUSALS = (ValueError, TypeError, LookupError)


@dataclass(frozen=True)
class Predictions:
    values: np.ndarray | None
    """Probabilities, of every class or of the second of two; or else the predictions, or the raw scores."""
    labels: np.ndarray | None = None


Predict = Callable[[object, Floats | None], Predictions]
"""A source's public predictions, from data in its own form and an offset."""


@dataclass(frozen=True, kw_only=True)
class SourceModel:
    """Another library's model, as something that can be asked."""

    library: str
    predict: Predict
    sample: SourceData
    rounding: float = 1e-9
    takes_offset: bool = False

    def ask(self, model: Model, columns: Floats, *, own: bool = False) -> Predictions:
        """Return its predictions for our columns. With `own`, it gets the user's cells wherever it takes them."""
        offset = next(
            (columns[i] for i, f in enumerate(model.features) if f.offset and self.takes_offset), None
        )
        if own and self.sample.matrix is not None:
            return self.predict(self.sample.matrix, offset)
        values = dict(zip(model.names, columns, strict=True))
        cells = [_cells(each, values.get(each.name), columns.shape[1], own) for each in self.sample.inputs]
        return self.predict(self.sample.for_source(cells), offset)


def _cells(source: SourceInput, values: Floats | None, count: int, own: bool) -> pd.Series:
    if values is None:  # The source takes this column, but does not use it.
        return (pd.Series([np.nan]) if source.cells is None else source.cells).iloc[np.zeros(count, int)]
    cells = source.own_cells() if own else None
    return source.spell(values) if cells is None else cells


def without_refused(model: Model, source: SourceModel, row: Floats) -> Model:
    """Return the model with no score for a missing or unseen value that the source raises an error for."""

    def refused(value: float, features: Sequence[int]) -> set[int]:
        columns = np.tile(row[:, None], len(features))
        columns[features, np.arange(len(features))] = value
        try:
            if features:
                source.ask(model, columns)
        except _REFUSALS:
            if len(features) == 1:
                return set(features)
            return refused(value, features[::2]) | refused(value, features[1::2])
        return set()

    terms = list(model.terms)
    for value, slot in ((np.nan, 0), (UNSEEN, -1)):
        scored = [
            i for i in range(len(model.features)) if not np.isnan(model.alone(i, np.array([value]))).any()
        ]
        lost = refused(value, [i for i in scored if slot == 0 or model.features[i].categories])
        terms = [_without(term, slot) if term.features[0] in lost else term for term in terms]
    return replace(model, terms=tuple(terms))


def _without(term: Term, slot: int) -> Term:
    if isinstance(term, TableTerm):
        scores = term.scores.copy()
        scores[slot] = np.nan
        return replace(term, scores=scores)
    return replace(term, missing=term.missing * np.nan) if isinstance(term, CurveTerm) else term


def require_agreement(model: Model, source: SourceModel, data: Floats | None, seed: int) -> float:
    """Return the largest difference between the model's predictions and the source's, which must be rounding."""
    return max(_compare(model, source, *asked) for asked in ask_source(model, source, data, seed))


def ask_source(
    model: Model, source: SourceModel, data: Floats | None, seed: int
) -> Iterator[tuple[Floats, Predictions, str]]:
    """Yield the data, then rows with every threshold, its neighbours and every category, with the source's answers."""
    for columns, own in ((data, True), (_probes(model, source, data, seed), False)):
        if columns is None:
            continue
        if not source.takes_offset:
            columns = np.where([[bool(feature.offset)] for feature in model.features], 0, columns)
        where = "the data" if own else "values at its own thresholds"
        try:
            theirs = source.ask(model, columns, own=own)
        except _REFUSALS as error:
            raise cannot_predict(source.library, where, error) from None
        yield columns, theirs, where


def cannot_predict(library: str, where: str, error: Exception) -> InputError:
    # XGBoost puts a place in its source before the reason, and a stack trace after it.
    words = re.split(r"\.cc:|\.h:", str(error).partition("Stack trace")[0])[-1].lstrip("0123456789: ")
    problem = f"{library} itself cannot predict on {where} ({' '.join(words.split())[:200]})"
    return InputError("the model", "", problem, "Give the data that it was fitted on, with the same types")


def _probes(model: Model, source: SourceModel, data: Floats | None, seed: int) -> Floats:
    """Shuffling each column apart also exposes an interaction that correlated data would hide."""
    generator, inputs = np.random.default_rng(seed), {each.name: each for each in source.sample.inputs}
    edges = [_edges(model, i, inputs) for i in range(len(model.features))]
    count = max(map(len, edges)) + (0 if data is None else _SHUFFLED_ROWS)
    pools = edges if data is None else data
    probes = np.empty((len(edges), count))
    for i, values in enumerate(edges):
        probes[i] = generator.permutation(np.append(values, generator.choice(pools[i], count - len(values))))
    return probes


def _edges(model: Model, i: int, inputs: Mapping[str, SourceInput]) -> Floats:
    """Return the values of a feature at which a misreading would show, as far as they have a score."""
    feature, terms = model.features[i], model.terms_of[i]
    if feature.offset:
        return np.array([feature.domain.low, feature.domain.high])
    if feature.categories is not None:
        values = np.append(np.arange(len(feature.categories)), UNSEEN)
    else:
        cuts = [
            t.cuts[t.features.index(i)] if isinstance(t, Binned) else getattr(t, "breaks", ()) for t in terms
        ]
        points = np.unique(np.concatenate([[feature.domain.low, feature.domain.high], *cuts]))
        points = points[np.abs(points) < FAR]
        points = points[:: len(points) // _MOST_THRESHOLDS + 1 if model.trees else 1]
        reach = np.ptp(points) if len(points) else 0
        points = np.concatenate(
            [points, points[1:] / 2 + points[:-1] / 2, points[:1] - reach, points[-1:] + reach, [0]]
        )
        points = points.astype(np.float32 if inputs[feature.name].is_single else float)
        values = np.concatenate([points, np.nextafter(points, -np.inf), np.nextafter(points, np.inf)])
    values = np.append(values.astype(float), np.nan)
    return values[~np.isnan(model.alone(i, values))]


def _compare(model: Model, source: SourceModel, columns: Floats, theirs: Predictions, where: str) -> float:
    scores, sizes = np.tile(model.intercept, (columns.shape[1], 1)), np.abs(model.intercept).max()
    for term in model.terms:
        own = term.evaluate(columns)
        # Trees' leaves cancel, so their sum does not show how much was added.
        size = (
            np.full((len(own), 1), term.size)
            if isinstance(term, TreesTerm)
            else np.abs(own).max(axis=1, keepdims=True)
        )
        scores, sizes = scores + own, sizes + size
    slack = source.rounding * (
        sizes + np.median(sizes) + (model.link != "identity" or model.classes is not None)
    )
    if model.trees is not None and model.band:
        slack = np.minimum(
            slack, model.band + 1e-9 * (sizes + 1)
        )  # The proofs rest on the band, so test that.
    ours, worst = responses(model, scores), 0.0
    if model.calibration is not None:
        slack = slack + link_error(model, scores)
        allowed = np.abs(responses(model, scores + slack) - responses(model, scores - slack))
        allowed += 4 * min(SINGLE, source.rounding)
    elif gives_probabilities(model):
        allowed = 2 * slack * (1 if model.link in ("probability", "probit", "cloglog") else ours) + 4 * min(
            SINGLE, source.rounding
        )
    else:
        allowed = np.abs(
            responses(model, scores + slack) - responses(model, scores - slack)
        ) + source.rounding * np.abs(ours)
    if theirs.values is not None:
        given = np.asarray(theirs.values, float).reshape(len(scores), -1)
        if given.shape[1] not in (model.outputs, ours.shape[1]):
            raise _disagreement(
                source, where, f"it gives {given.shape[1]} numbers for a row, and not {ours.shape[1]}"
            )
        shared = slice(-given.shape[1], None)
        with np.errstate(invalid="ignore"):
            # Far outside the data a prediction can overflow in the source's arithmetic alone.
            differences = np.where(ours[:, shared] > FAR, 0, np.abs(given - ours[:, shared]))
            wrong = ~(differences <= np.nan_to_num(allowed[:, shared]) + 1 / FAR)
        if wrong.any():
            row, k = np.argwhere(wrong)[0]
            raise _disagreement(
                source, where, f"it gives {given[row, k]:.9g} for our {ours[row, shared][k]:.9g}"
            )
        worst = float(differences.max())
    if theirs.labels is not None:
        # Its class must be ours, or tie with ours to within its rounding.
        rivals = scores if model.outputs > 1 else np.insert(scores, 0, model.threshold, axis=1)
        may_win = rivals.max(axis=1, keepdims=True) - rivals <= 2 * slack
        if gives_probabilities(model) and model.outputs > 1:
            may_win |= ours.max(axis=1, keepdims=True) - ours <= allowed.max(axis=1, keepdims=True)
        labels = np.asarray(theirs.labels)
        labels = labels.argmax(axis=1) if labels.ndim > 1 else labels
        chosen = pd.Index(model.classes).get_indexer(labels.astype(str))
        for row in np.flatnonzero(~may_win[np.arange(len(scores)), chosen] | (chosen < 0)):
            mine = (model.classes or ())[int(rivals[row].argmax())]
            raise _disagreement(
                source, where, f"it gives the class {shown(labels[row])} for our {shown(mine)}"
            )
    return worst


def _disagreement(source: SourceModel, where: str, how: str) -> InputError:
    problem = f"what was read from it differs from {source.library}'s own predictions on {where}: {how}"
    return InputError(
        "the model", "", problem, "It has a setting that is not read exactly. See docs/gam-import.md"
    )
