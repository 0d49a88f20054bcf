"""The background data that SHAP values are measured from, kept as a summary in each term."""

from dataclasses import replace

import numpy as np

from proofglass.gam.model.arrays import Floats
from proofglass.gam.model.structure import Model, TableTerm, Term


def has_background(model: Model) -> bool:
    return all(
        (term.weights if isinstance(term, TableTerm) else term.mean) is not None for term in model.terms
    )


def with_background(model: Model, columns: Floats) -> Model:
    """Return the model with these rows as its background."""
    return replace(model, terms=tuple(_summarised(term, columns) for term in model.terms))


def _summarised(term: Term, columns: Floats) -> Term:
    if not isinstance(term, TableTerm):
        return replace(term, mean=term.evaluate(columns).mean(axis=0))
    weights = np.zeros(term.scores.shape[:-1])
    np.add.at(weights, term.bins(columns), 1)
    return replace(term, weights=weights)
