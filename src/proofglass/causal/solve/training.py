"""Fitting the networks that read images: an extractor of concepts, and a black box."""

import warnings

import numpy as np

from proofglass.causal.inputs.images import forward
from proofglass.causal.model.concepts import Floats, Wholes
from proofglass.causal.model.counts import Matrix, distinct
from proofglass.causal.model.stored import BlackBox, Extractor
from proofglass.core.errors import InputError

_FEW_COMBINATIONS, _MOST_COMBINATIONS = 16, 1024
_FEWEST_TO_SPARE = 20


def fit_extractor(
    features: Floats, concepts: Floats, backbone: str | None, digest: str | None, seed: int
) -> Extractor:
    """The classes are whole combinations: a product of one probability for each concept would not be the joint."""
    combinations, index = distinct(concepts)
    # The extractor lists its combinations, which must not be the training rows over again.
    most = max(min(_MOST_COMBINATIONS, len(concepts) // 2), _FEW_COMBINATIONS)
    if not 2 <= len(combinations) <= most:
        problem = f"the concepts occur in {len(combinations):,} combinations"
        raise InputError("the data", "", problem, f"An extractor needs discrete concepts with 2 to {most:,}")
    layers = _fit_network(features, index, len(combinations), seed, linear=backbone is not None)
    return Extractor(
        backbone=backbone, backbone_sha256=digest, layers=layers, combinations=combinations.tolist()
    )


def fit_black_box(features: Floats, concepts: Floats, labels: Wholes, classes: int, seed: int) -> BlackBox:
    # Labels are noisy where concepts are not, and a black box that learned the noise would be too easy to beat.
    layers = _fit_network(
        features, labels, classes, seed, stop_early=bool(np.bincount(labels).min() >= _FEWEST_TO_SPARE)
    )
    outputs, (combinations, index) = forward(layers, features), distinct(concepts)
    means = [outputs[index == k].mean(axis=0).tolist() for k in range(len(combinations))]
    return BlackBox(layers=layers, means=means)


def _fit_network(
    features: Floats,
    index: Wholes,
    classes: int,
    seed: int,
    *,
    linear: bool = False,
    stop_early: bool = False,
) -> list[tuple[Matrix, list[float]]]:
    from sklearn.linear_model import LogisticRegression
    from sklearn.neural_network import MLPClassifier

    centre, scale = features.mean(axis=0), features.std(axis=0).mean() + 1e-12
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Its error is measured, whether or not it has converged.
        if not linear:
            network = MLPClassifier(
                (48,), max_iter=25, learning_rate_init=2e-3, early_stopping=stop_early, random_state=seed
            )
            network.fit(((features - centre) / scale).astype(np.float32), index)
            layers = list(zip(network.coefs_, network.intercepts_, strict=True))
        else:
            probe = LogisticRegression(max_iter=300).fit((features - centre) / scale, index)
            layers = [(probe.coef_.T, probe.intercept_)]
    layers[0] = (layers[0][0] / scale, layers[0][1] - centre / scale @ layers[0][0])
    # Two classes have one output, and a class that training lacks has none.
    seen, (weight, bias) = np.unique(index), layers[-1]
    layers[-1] = (np.zeros((len(weight), classes)), np.where(np.isin(range(classes), seen), 0, -1e3))
    layers[-1][0][:, seen[-len(bias) :]], layers[-1][1][seen[-len(bias) :]] = weight, bias
    return [(weight.tolist(), bias.tolist()) for weight, bias in layers]
