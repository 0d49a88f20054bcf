"""Exact interventional SHAP values of the score, and their background, which each term keeps as a summary."""

from dataclasses import replace

import numpy as np

from proofglass.gam.model.paths import MOST_STORED, count_paths, most_counts, tree_shap
from proofglass.gam.model.spreads import spreads_of
from proofglass.gam.model.structure import Floats, Model, TableTerm, Term, TreesTerm


def has_background(model: Model) -> bool:
    return all(_summary(term) is not None for term in model.terms)


def _summary(term: Term) -> object:
    if isinstance(term, TreesTerm):
        return term.background
    return term.weights if isinstance(term, TableTerm) else term.mean


def can_remember(model: Model, rows: int) -> bool:
    """Whether a background of so many rows fits in the model's file."""
    return model.trees is None or most_counts(model.trees, rows) <= MOST_STORED


def remembering(model: Model, columns: Floats) -> Model:
    """Return the model with all that its file keeps of its training rows."""
    fits = can_remember(model, columns.shape[1])
    terms = [
        _summarised(term, columns)
        if fits or not isinstance(term, TreesTerm)
        else replace(term, background=None)
        for term in model.terms
    ]
    return replace(model, terms=tuple(terms), spreads=spreads_of(model, columns))


def with_background(model: Model, columns: Floats) -> Model:
    """Return the model with these rows as its background."""
    return replace(model, terms=tuple(_summarised(term, columns) for term in model.terms))


def _summarised(term: Term, columns: Floats) -> Term:
    if isinstance(term, TreesTerm):
        return replace(term, background=count_paths(term, columns))
    if not isinstance(term, TableTerm):
        return replace(term, mean=term.evaluate(columns).mean(axis=0))
    weights = np.zeros(term.scores.shape[:-1])
    np.add.at(weights, term.bins(columns), 1)
    return replace(term, weights=weights)


def shap_values(model: Model, columns: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the values as `[unit, row, output]`, the mean score that they start from, and the scores."""
    unit_of = {i: u for u, features in enumerate(model.groups.values()) for i in features}
    values = np.zeros((len(model.groups), columns.shape[1], model.outputs))
    base, total = model.intercept.copy(), np.tile(model.intercept, (columns.shape[1], 1))
    for term in model.terms:
        if isinstance(term, TreesTerm):
            by_feature, mean = tree_shap(term, columns)
            values, base, total = values + by_feature, base + mean, total + term.evaluate(columns)
            continue
        first = unit_of[term.features[0]]
        if not isinstance(term, TableTerm):
            own, mean = term.evaluate(columns), np.asarray(term.mean)
        else:
            weights, scores = np.asarray(term.weights), np.nan_to_num(term.scores)
            weights = weights / weights.sum()
            bins = term.bins(columns)
            own, mean = scores[bins], np.tensordot(weights, scores, weights.ndim)
        total += own
        base += mean
        if isinstance(term, TableTerm) and len(bins) == 2:
            # A pair is a game of two players: each gets half the whole, tilted by what it achieves alone.
            alone = np.einsum("abk,b->ak", scores, weights.sum(axis=0))[bins[0]]
            other = np.einsum("abk,a->bk", scores, weights.sum(axis=1))[bins[1]]
            values[first] += (own - mean + alone - other) / 2
            values[unit_of[term.features[1]]] += (own - mean - alone + other) / 2
        else:
            values[first] += own - mean
    return values, base, total
