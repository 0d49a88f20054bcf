"""The stored classifiers: fitting them, their probabilities, and the training data behind each answer."""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import optimize, spatial, special

from proofglass.causal.concepts import Concept, Floats
from proofglass.causal.model import Classifier, Model

DRAWS = 400
PRIOR = 0.5
"""Jeffreys' half a row of each class, without which an unseen class would be called impossible."""


def distinct(rows: Floats) -> tuple[Floats, Any]:
    """Return the distinct rows in order, and which of them each row is."""
    key = np.zeros(len(rows), dtype=np.int64)
    for column in rows.T:
        values, codes = np.unique(column, return_inverse=True)
        key = (np.unique(key, return_inverse=True)[1] if key.max(initial=0) > 2**31 else key) * len(
            values
        ) + codes
    _, first, index = np.unique(key, return_index=True, return_inverse=True)
    return rows[first], index


def class_counts(training: Floats, tallies: Floats, rows: Floats) -> Floats:
    """Return the class counts of the training rows that equal each row."""
    kinds, index = distinct(np.vstack([training, rows]))
    totals = np.zeros((len(kinds), tallies.shape[1]))
    np.add.at(totals, index[: len(training)], tallies)
    return totals[index[len(training) :]]


def support(concepts: Sequence[Concept], training: Floats, weights: Floats, rows: Floats) -> Floats:
    """Count the training rows with each row's levels, and within a standard deviation of each of its numbers."""
    if all(concept.levels for concept in concepts):
        return class_counts(training, weights[:, None], rows)[:, 0]
    training = training.repeat(weights.astype(int), axis=0)
    scale = np.where([bool(concept.levels) for concept in concepts], 0.5, training.std(axis=0) + 1e-300)
    return (
        spatial.KDTree(training / scale).query_ball_point(rows / scale, 1, p=np.inf, return_length=True) * 1.0
    )


def design(concepts: Sequence[Concept], rows: Floats) -> Floats:
    parts = [
        column[:, None] if c.levels is None else column[:, None] == np.arange(len(c.levels))
        for c, column in zip(concepts, rows.T, strict=True)
    ]
    return np.hstack([np.ones((len(rows), 1)), *parts])


def fit_logistic(
    concepts: Sequence[Concept], rows: Floats, tallies: Floats, draws: int, seed: int
) -> list[Any]:
    """Return the weights, and those refitted under `draws` random weightings of the rows."""
    rows, index = distinct(rows)
    counts = np.zeros((len(rows), tallies.shape[1]))
    np.add.at(counts, index, tallies)
    raw = design(concepts, rows)
    centre, scale = raw.mean(axis=0), np.where(raw.std(axis=0) > 0, raw.std(axis=0), 1)
    centre[0] = 0
    inputs, shape = (raw - centre) / scale, (raw.shape[1], counts.shape[1])

    def solve(weighted: Floats, start: Floats) -> Floats:
        total = weighted.sum(axis=1, keepdims=True)

        def loss(flat: Floats) -> tuple[float, Floats]:
            # A faint ridge keeps separable data finite without biasing the rest.
            logs = special.log_softmax(inputs @ flat.reshape(shape), axis=1)
            gradient = (inputs.T @ (total * np.exp(logs) - weighted)).ravel()
            return 0.05 * flat @ flat - (weighted * logs).sum(), 0.1 * flat + gradient

        return optimize.minimize(loss, start, jac=True, method="L-BFGS-B").x

    generator, best = np.random.default_rng(seed), solve(counts, np.zeros(np.prod(shape)))
    weights = (
        np.reshape([best, *(solve(generator.gamma(counts), best) for _ in range(draws))], (-1, *shape))
        / scale[:, None]
    )
    weights[:, 0] -= np.einsum("f,dfk->dk", centre, weights)
    return weights.tolist()


def probabilities(model: Model, classifier: Classifier, rows: Floats) -> Floats:
    """Return `[row, class]` for rows of the classifier's features."""
    columns = model.positions(classifier.features)
    if classifier.weights:
        return special.softmax(
            design([model.concepts[k] for k in columns], rows) @ classifier.weights[0], axis=1
        )
    counts = class_counts(model.rows[:, columns], model.tallies, rows) + PRIOR
    return counts / counts.sum(axis=1, keepdims=True)


def resampled(model: Model, rows: Floats, label: int, seed: int) -> Floats:
    """Return `[row, draw]` probabilities of one class under the Bayesian bootstrap of the training rows."""
    classifier = model.classifiers[0]
    columns = model.positions(classifier.features)
    if classifier.weights:
        logits = np.einsum(
            "rf,dfk->rdk",
            design([model.concepts[k] for k in columns], rows),
            np.array(classifier.weights[1:]),
            optimize=True,
        )
        return special.softmax(logits, axis=2)[:, :, label]
    counts = class_counts(model.rows[:, columns], model.tallies, rows) + PRIOR
    # Each combination has its own stream, so that its interval does not depend on what else is asked.
    streams = (np.random.default_rng([seed, zlib.crc32(row.tobytes())]) for row in rows)
    return np.array(
        [g.beta(n[label], n.sum() - n[label], 5 * DRAWS) for g, n in zip(streams, counts, strict=True)]
    ).reshape(len(rows), 5 * DRAWS)
