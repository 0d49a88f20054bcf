"""Fitting a logistic classifier, and an extractor of concepts from images."""

import warnings
from collections.abc import Sequence

import numpy as np
from scipy import optimize, special

from proofglass.causal.model.classifier import design
from proofglass.causal.model.concepts import Concept, Floats
from proofglass.causal.model.counts import Matrix, distinct, summed
from proofglass.causal.model.stored import Extractor
from proofglass.core.errors import InputError

_RIDGE = 0.1
"""Faint: it keeps separable data finite without biasing the rest."""
_FEW_COMBINATIONS, _MOST_COMBINATIONS = 16, 1024


def fit_logistic(
    concepts: Sequence[Concept], rows: Floats, tallies: Floats, draws: int, seed: int
) -> list[Matrix]:
    """Return the weights, and `draws` from the normal distribution that the loss's curvature gives."""
    rows, counts = summed(rows, tallies)
    raw = design(concepts, rows)
    centre, scale = raw.mean(axis=0), np.where(raw.std(axis=0) > 0, raw.std(axis=0), 1)
    centre[0] = 0
    inputs, shape = (raw - centre) / scale, (raw.shape[1], counts.shape[1])

    total = counts.sum(axis=1, keepdims=True)

    def loss(flat: Floats) -> tuple[float, Floats]:
        logs = special.log_softmax(inputs @ flat.reshape(shape), axis=1)
        gradient = (inputs.T @ (total * np.exp(logs) - counts)).ravel()
        return _RIDGE / 2 * flat @ flat - (counts * logs).sum(), _RIDGE * flat + gradient

    found = [optimize.minimize(loss, np.zeros(np.prod(shape)), jac=True, method="L-BFGS-B").x]
    if draws:
        chances = special.softmax(inputs @ found[0].reshape(shape), axis=1)
        spread = total[:, :, None] * chances[:, :, None] * (np.eye(shape[1]) - chances[:, None])
        classes = range(shape[1])
        blocks = np.array([[inputs.T @ (inputs * spread[:, [a], b]) for b in classes] for a in classes])
        curvature = blocks.transpose(2, 0, 3, 1).reshape(len(found[0]), -1) + _RIDGE * np.eye(len(found[0]))
        noise = np.random.default_rng(seed).standard_normal((len(found[0]), draws))
        if 2 * len(noise) < draws:  # The luck of these draws would narrow or widen every interval alike.
            noise = np.linalg.solve(
                np.linalg.cholesky(np.cov(noise)), noise - noise.mean(axis=1, keepdims=True)
            )
        found += list(found[0] + np.linalg.solve(np.linalg.cholesky(curvature).T, noise).T)
    weights = np.reshape(found, (-1, *shape)) / scale[:, None]
    weights[:, 0] -= np.einsum("f,dfk->dk", centre, weights)
    return weights.tolist()


def fit_extractor(
    features: Floats, concepts: Floats, backbone: str | None, digest: str | None, seed: int
) -> Extractor:
    """The classes are whole combinations: a product of one probability for each concept would not be the joint."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.neural_network import MLPClassifier

    combinations, index = distinct(concepts)
    # The extractor lists its combinations, which must not be the training rows over again.
    most = max(min(_MOST_COMBINATIONS, len(concepts) // 2), _FEW_COMBINATIONS)
    if not 2 <= len(combinations) <= most:
        problem = f"the concepts occur in {len(combinations):,} combinations"
        raise InputError("the data", "", problem, f"An extractor needs discrete concepts with 2 to {most:,}")
    centre, scale = features.mean(axis=0), features.std(axis=0).mean() + 1e-12
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Its error is measured, whether or not it has converged.
        if backbone is None:
            network = MLPClassifier((48,), max_iter=25, learning_rate_init=2e-3, random_state=seed)
            network.fit(((features - centre) / scale).astype(np.float32), index)
            layers = list(zip(network.coefs_, network.intercepts_, strict=True))
        else:
            probe = LogisticRegression(max_iter=300).fit((features - centre) / scale, index)
            layers = [(probe.coef_.T, probe.intercept_)]
    layers[0] = (layers[0][0] / scale, layers[0][1] - centre / scale @ layers[0][0])
    if len(combinations) == 2:
        layers[-1] = (np.pad(layers[-1][0], ((0, 0), (1, 0))), np.pad(layers[-1][1], (1, 0)))
    stored = [(weight.tolist(), bias.tolist()) for weight, bias in layers]
    return Extractor(
        backbone=backbone, backbone_sha256=digest, layers=stored, combinations=combinations.tolist()
    )
