"""The checker's own SHAP values."""

import numpy as np

from proofglass.gam.checker.numbers import Arithmetic, bins, tree_bins
from proofglass.gam.model.structure import Floats, TableTerm, TreesTerm


def shap_values(numbers: Arithmetic, columns: Floats, weightings: Floats) -> tuple[Floats, Floats]:
    """Return `[unit, row]` SHAP values of each row's weighted scores, and the mean scores that they start from."""
    model = numbers.model
    unit_of = {i: u for u, group in enumerate(model.groups.values()) for i in group}
    values, base = np.zeros((len(model.groups), len(weightings))), model.intercept
    for term in model.terms:
        if isinstance(term, TreesTerm):
            from proofglass.gam.checker.trees import shap

            by_feature, mean = shap(term, tree_bins(term, columns, len(columns)), weightings)
            values, base = values + by_feature, base + mean
            continue
        weights = np.asarray(term.weights if isinstance(term, TableTerm) else 1.0)
        scores = np.nan_to_num(term.scores) if isinstance(term, TableTerm) else np.asarray(term.mean)
        mean = np.average(scores.reshape(-1, model.outputs), axis=0, weights=weights.ravel())
        whole, base = numbers.term(term, columns) - mean, base + mean
        if not isinstance(term, TableTerm) or len(term.features) == 1:
            values[unit_of[term.features[0]]] += (whole * weightings).sum(axis=1)
            continue
        # Each feature of a pair gets the mean of what it adds alone and what it adds after its partner.
        alone = []
        for axis, i in enumerate(term.features):
            by_bin = np.average(scores, axis=1 - axis, weights=weights.sum(axis)) - mean
            alone.append(by_bin[bins(term.cuts[axis], columns[i])])
        for axis, i in enumerate(term.features):
            values[unit_of[i]] += ((alone[axis] + whole - alone[1 - axis]) / 2 * weightings).sum(axis=1)
    return values, base
