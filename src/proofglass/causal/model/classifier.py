"""The stored classifiers: their probabilities, and the training data behind each answer."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from proofglass.causal.model.concepts import Concept, Floats
from proofglass.causal.model.counts import class_counts, distinct, support
from proofglass.causal.model.stored import CausalModel, Classifier
from proofglass.causal.model.uncertainty import Draws, Frequencies, Uncertainty

DRAWS = 400


def design(concepts: Sequence[Concept], rows: Floats) -> Floats:
    parts = [
        column[:, None] if c.levels is None else column[:, None] == np.arange(len(c.levels))
        for c, column in zip(concepts, rows.T, strict=True)
    ]
    return np.hstack([np.ones((len(rows), 1)), *parts])


def probabilities(model: CausalModel, classifier: Classifier, rows: Floats) -> Floats:
    """Return `[row, class]` for rows of the classifier's features."""
    if classifier.weights:
        return special.softmax(design(model.named(classifier.features), rows) @ classifier.weights[0], axis=1)
    counts = _class_counts(classifier, rows)
    # A prior in every cell would add up over the cells, and swamp a rare outcome.
    counts[counts.sum(axis=1) == 0] = 1
    return counts / counts.sum(axis=1, keepdims=True)


def _class_counts(classifier: Classifier, rows: Floats) -> Floats:
    assert classifier.table is not None
    return class_counts(classifier.table.rows, classifier.table.tallies, rows)


def rows_behind(model: CausalModel, rows: Floats) -> Floats:
    """Return how many training rows back the model's answer on each row of its features."""
    counts = model.backing or model.classifiers[0].table
    assert counts is not None
    reach = np.array(model.backing.reach if model.backing else [0.5] * len(counts.names))
    return support(model.named(counts.names), counts.rows, counts.totals, reach, rows)


def uncertainty(model: CausalModel, rows: Floats, label: int) -> Uncertainty:
    """Return how far one class's probability may be off, on any mixture of these rows of the model's features."""
    classifier = model.classifiers[0]
    if not classifier.weights:
        cells, which = distinct(rows)
        counts = _class_counts(classifier, cells)
        return Frequencies(which, counts[:, label], counts.sum(axis=1))
    inputs, draws = design(model.named(classifier.features), rows), np.array(classifier.weights[1:])

    def drawn(part: slice) -> Floats:
        return special.softmax(np.einsum("rf,dfk->rdk", inputs[part], draws, optimize=True), axis=2)[
            :, :, label
        ]

    return Draws(drawn, model.training_rows)
