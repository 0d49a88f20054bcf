"""Linear probes, and the per-text vectors that they read."""

import warnings
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from proofglass.features.model.coders import amounts
from proofglass.features.model.corpus import first_rows
from proofglass.features.model.layer import LayerView, signals_of
from proofglass.features.model.outcomes import Flags, Floats, Ints
from proofglass.models.activations_stream import Batch


class Code(NamedTuple):
    """A coder's activations, a row for each text or word, and its directions."""

    activations: Floats
    directions: Floats


class Vectors(NamedTuple):
    """The layer's output, a row for each text or word, and how each coder writes it."""

    outputs: Floats
    codes: Mapping[str, Code]


def pool(view: LayerView, texts: Sequence[str]) -> Vectors:
    """Average the layer's output and each coder's activations over every text's tokens."""
    rows = first_rows(view.network.tokenizer, texts, view.context)
    chosen, parts = zip(*view.scan(rows, _averages, "Reading labelled texts"), strict=True)
    order = np.argsort(np.concatenate(chosen))
    return vectors_of(view, [np.concatenate(column)[order] for column in zip(*parts, strict=True)])


def vectors_of(view: LayerView, matrices: Sequence[Floats]) -> Vectors:
    """Label the layer's outputs and then one matrix of activations for each coder."""
    pairs = zip(view.coders.items(), matrices[1:], strict=True)
    return Vectors(
        matrices[0], {name: Code(part, coder.directions.cpu().numpy()) for (name, coder), part in pairs}
    )


def _averages(view: LayerView, batch: Batch) -> tuple[Ints, list[Floats]]:
    signals = signals_of(batch.at)
    share = (batch.mask / batch.mask.sum(1, keepdim=True).clamp(min=1))[:, None]
    matrices = [signals[view.target], *(amounts(coder, signals) for coder in view.coders.values())]
    return batch.rows, [(share @ matrix)[:, 0].cpu().numpy() for matrix in matrices]


def balance(groups: Ints | Flags) -> Floats:
    """Return weights that sum to one and give every group the same total."""
    _, inverse, counts = np.unique(groups, return_inverse=True, return_counts=True)
    return 1 / (counts[inverse] * len(counts))


def fit_probe(inputs: Floats, positive: Flags, weights: Floats | None = None) -> Floats:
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


def predict(probes: Floats, inputs: Floats) -> Flags:
    """Apply one probe, or a row of probes, to each row of the inputs."""
    return inputs @ probes[..., :-1].T + probes[..., -1] > 0


def mean_difference(activations: Floats, positive: Flags) -> Floats:
    return activations[positive].mean(0) - activations[~positive].mean(0)


def largest(values: Floats, count: int) -> Ints:
    return np.argsort(-values, kind="stable")[:count]


def without(outputs: Floats, code: Code, features: Ints) -> Floats:
    """Remove some features' part of the outputs. What the coder fails to reconstruct stays in."""
    return outputs - code.activations[:, features] @ code.directions[features]
