"""Linear probes, and the per-text vectors that they read."""

import warnings
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from proofglass.features.corpus import first_rows
from proofglass.features.outcomes import Array
from proofglass.features.subject import Subject, signals_of
from proofglass.models.activations_stream import Batch


class Code(NamedTuple):
    """A coder's activations, a row for each text or word, and its directions."""

    activations: Array
    directions: Array


class Vectors(NamedTuple):
    """The layer's output, a row for each text or word, and how each coder writes it."""

    outputs: Array
    codes: Mapping[str, Code]


def pool(subject: Subject, texts: Sequence[str]) -> Vectors:
    """Average the layer's output and each coder's activations over every text's tokens."""
    rows = first_rows(subject.network.tokenizer, texts, subject.context)
    chosen, parts = zip(*subject.scan(rows, _averages, "Reading labelled texts"), strict=True)
    order = np.argsort(np.concatenate(chosen))
    return vectors_of(subject, [np.concatenate(column)[order] for column in zip(*parts, strict=True)])


def vectors_of(subject: Subject, matrices: Sequence[Array]) -> Vectors:
    """Label the layer's outputs and then one matrix of activations for each coder."""
    pairs = zip(subject.coders.items(), matrices[1:], strict=True)
    return Vectors(
        matrices[0], {name: Code(part, coder.directions.cpu().numpy()) for (name, coder), part in pairs}
    )


def _averages(subject: Subject, batch: Batch) -> tuple[Array, list[Array]]:
    signals = signals_of(batch.at)
    share = (batch.mask / batch.mask.sum(1, keepdim=True).clamp(min=1))[:, None]
    matrices = [signals["ff_out"], *(coder.encode(signals) for coder in subject.coders.values())]
    return batch.rows, [(share @ matrix)[:, 0].cpu().numpy() for matrix in matrices]


def balance(groups: Array) -> Array:
    """Return weights that sum to one and give every group the same total."""
    _, inverse, counts = np.unique(groups, return_inverse=True, return_counts=True)
    return 1 / (counts[inverse] * len(counts))


def fit_probe(inputs: Array, positive: Array, weights: Array | None = None) -> Array:
    """Return the coefficients and then the intercept of a logistic regression with balanced classes.

    It is fitted on standardised inputs, so that no coder gains or loses by the scale of its activations.
    """
    mean, scale = inputs.mean(0), np.maximum(inputs.std(0), 1e-9)
    weights = balance(positive) if weights is None else weights
    with warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):
        model = LogisticRegression(C=10 / inputs.shape[1], max_iter=200)
        model.fit((inputs - mean) / scale, positive, sample_weight=weights * len(weights))
    coefficients = model.coef_[0].astype(float) / scale
    return np.append(coefficients, model.intercept_[0] - coefficients @ mean)


def predict(probes: Array, inputs: Array) -> Array:
    """Apply one probe, or a row of probes, to each row of the inputs."""
    return inputs @ probes[..., :-1].T + probes[..., -1] > 0


def mean_difference(activations: Array, positive: Array) -> Array:
    return activations[positive].mean(0) - activations[~positive].mean(0)


def largest(values: Array, count: int) -> Array:
    return np.argsort(-values, kind="stable")[:count]


def without(outputs: Array, code: Code, features: Array) -> Array:
    """Remove some features' part of the outputs. What the coder fails to reconstruct stays in."""
    return outputs - code.activations[:, features] @ code.directions[features]
