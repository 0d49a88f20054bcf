"""The stored classifiers: their probabilities, and the training data behind each answer."""

import zlib
from collections.abc import Sequence

import numpy as np
from scipy import special

from proofglass.causal.model.concepts import Concept, Floats
from proofglass.causal.model.counts import class_counts, support
from proofglass.causal.model.stored import Classifier, Model

DRAWS = 400
PRIOR = 0.5
"""Jeffreys' half a row of each class, without which an unseen class would be called impossible."""


def design(concepts: Sequence[Concept], rows: Floats) -> Floats:
    parts = [
        column[:, None] if c.levels is None else column[:, None] == np.arange(len(c.levels))
        for c, column in zip(concepts, rows.T, strict=True)
    ]
    return np.hstack([np.ones((len(rows), 1)), *parts])


def probabilities(model: Model, classifier: Classifier, rows: Floats) -> Floats:
    """Return `[row, class]` for rows of the classifier's features."""
    if classifier.weights:
        return special.softmax(design(model.named(classifier.features), rows) @ classifier.weights[0], axis=1)
    counts = _posterior(classifier, rows)
    return counts / counts.sum(axis=1, keepdims=True)


def _posterior(classifier: Classifier, rows: Floats) -> Floats:
    assert classifier.table is not None
    return class_counts(classifier.table.rows, classifier.table.tallies, rows) + PRIOR


def rows_behind(model: Model, rows: Floats) -> Floats:
    """Return how many training rows back the model's answer on each row of its features."""
    counts = model.backing or model.classifiers[0].table
    assert counts is not None
    reach = np.array(model.backing.reach if model.backing else [0.5] * len(counts.names))
    return support(model.named(counts.names), counts.rows, counts.totals, reach, rows)


def resampled(model: Model, rows: Floats, label: int, seed: int) -> Floats:
    """Return `[row, draw]` probabilities of one class under the Bayesian bootstrap of the training rows."""
    classifier = model.classifiers[0]
    if classifier.weights:
        inputs, refits = design(model.named(classifier.features), rows), np.array(classifier.weights[1:])
        return special.softmax(np.einsum("rf,dfk->rdk", inputs, refits, optimize=True), axis=2)[:, :, label]
    counts = _posterior(classifier, rows)
    # Each combination has its own stream, so that its interval does not depend on what else is asked.
    streams = (np.random.default_rng([seed, zlib.crc32(row.tobytes())]) for row in rows)
    return np.array(
        [g.beta(n[label], n.sum() - n[label], 5 * DRAWS) for g, n in zip(streams, counts, strict=True)]
    ).reshape(len(rows), 5 * DRAWS)
