"""The stored classifiers: their probabilities, and the training data behind each answer."""

from collections.abc import Collection, Sequence

import numpy as np
from scipy import sparse, special

from proofglass.causal.model.concepts import Concept, Floats
from proofglass.causal.model.counts import class_counts, distinct, least_support
from proofglass.causal.model.stored import CausalModel, Classifier
from proofglass.causal.model.uncertainty import Frequencies, Spread, Uncertainty

_BATCH = 5000


def design(concepts: Sequence[Concept], rows: Floats) -> Floats:
    """Return a constant, an indicator of each level, and each number as it is."""
    parts = [
        column[:, None] if c.levels is None else column[:, None] == np.arange(len(c.levels))
        for c, column in zip(concepts, rows.T, strict=True)
    ]
    return np.hstack([np.ones((len(rows), 1)), *parts])


def probabilities(classifier: Classifier, rows: Floats) -> Floats:
    """Return `[row, class]` for rows of the classifier's features."""
    if classifier.logistic:
        return classifier.logistic.probabilities(classifier.features, rows)
    counts = _class_counts(classifier, rows)
    # A prior in every cell would add up over the cells, and swamp a rare outcome.
    counts[counts.sum(axis=1) == 0] = 1
    return counts / counts.sum(axis=1, keepdims=True)


def _class_counts(classifier: Classifier, rows: Floats) -> Floats:
    assert classifier.table is not None
    return class_counts(classifier.table.rows, classifier.table.tallies, rows)


def rows_behind(model: CausalModel, rows: Floats, setting: Collection[str]) -> Floats:
    """Return how many training rows back the model's answer on each row of its features."""
    own = model.classifiers[0]
    if own.table:
        return _class_counts(own, rows).sum(axis=1)
    return least_support(model.backings, model.named(own.features), rows, setting)


def uncertainty(model: CausalModel, rows: Floats, label: int) -> Uncertainty:
    """Return how far one class's probability may be off, on any mixture of these rows of the model's features."""
    own = model.classifiers[0]
    if (widest := model.widest) is None:
        cells, which = distinct(rows)
        counts = _class_counts(own, cells)
        return Frequencies(which, counts[:, label], counts.sum(axis=1))
    weights, errors = np.array(widest.weights), np.array(widest.errors)

    def mixed(mixtures: sparse.csr_array) -> tuple[Floats, Floats]:
        """The delta method: how far each of the independent errors moves each mixture."""
        used = np.unique(mixtures.indices)
        fit, slopes = np.zeros(mixtures.shape[0]), np.zeros((len(errors), mixtures.shape[0], len(weights)))
        for part in np.array_split(used, len(used) // _BATCH + 1):
            inputs, shares = widest.design(own.features, rows[part]), mixtures[:, part]
            chances = special.softmax(inputs @ weights, axis=1)
            fit += shares @ chances[:, label]
            for k in range(1, len(model.classes)):
                slopes[k - 1] += shares @ (inputs * chances[:, [label]] * ((k == label) - chances[:, [k]]))
        return fit, (np.tensordot(slopes, errors, ((0, 2), (0, 2))) ** 2).sum(axis=1)

    return Spread(mixed, model.training_rows)
