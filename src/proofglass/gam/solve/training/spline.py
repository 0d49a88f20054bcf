"""Fitting cubic P-splines: B-splines on quantile knots, with a penalty on second differences."""

import math

import numpy as np
from scipy import interpolate, optimize, sparse

from proofglass.gam.inputs.training import TrainingRows
from proofglass.gam.model.structure import CurveTerm, Feature, Floats, Ints, Model, Term
from proofglass.gam.solve.training.design import FittingLoss, category_slots, category_table, validation_split

_PIECES = 12
_PENALTIES = (1000.0, 100.0, 10.0, 1.0, 0.1, 0.01)


def fit_spline(training: TrainingRows, seed: int) -> Model:
    features, columns, target, _ = training
    objective = FittingLoss(training)
    knots = [
        None if feature.categories else _knots(values)
        for feature, values in zip(features, columns, strict=True)
    ]
    blocks = [_basis(*parts) for parts in zip(features, knots, columns, strict=True)]
    design = sparse.hstack([np.ones((len(target), 1)), *blocks], format="csr")
    roughness = [
        _roughness(block.shape[1], own is not None) for block, own in zip(blocks, knots, strict=True)
    ]
    penalty = sparse.block_diag([np.zeros((1, 1)), *roughness], format="csr")

    def solve(rows: Ints, strength: float, start: Floats) -> Floats:
        part = design[rows]

        def loss(flat: Floats) -> tuple[float, Floats]:
            weights = flat.reshape(start.shape)
            value, gradient = objective(part @ weights, rows)
            pull = strength / len(rows) * (penalty @ weights)
            return value + float((weights * pull).sum()) / 2, (part.T @ gradient + pull).ravel()

        options = {"maxiter": 400, "ftol": 1e-10, "gtol": 1e-7}
        found = optimize.minimize(loss, start.ravel(), jac=True, method="L-BFGS-B", options=options)
        return found.x.reshape(start.shape)

    train, held = validation_split(len(target), seed)
    weights, trials = np.zeros((design.shape[1], objective.outputs)), []
    for strength in _PENALTIES:
        weights = solve(train, strength, weights)
        trials.append((objective(design[held] @ weights, held)[0], strength, weights))
    _, strength, weights = min(trials, key=lambda trial: trial[0])
    weights = solve(np.arange(len(target)), strength, weights)
    bias, *parts = np.split(weights, np.cumsum([1, *(block.shape[1] for block in blocks)])[:-1])
    terms: list[Term] = [
        category_table(i, part * objective.scale) if own is None else _curve(i, own, part * objective.scale)
        for i, (own, part) in enumerate(zip(knots, parts, strict=True))
    ]
    return objective.model("spline", terms, bias[0])


def _knots(values: Floats) -> Floats:
    present = np.unique(values[~np.isnan(values)])
    if len(present) < 2:
        present = np.append(present, 0.0)[0] + np.array([0.0, 1.0])
    # Quantiles of the distinct values keep a common value, such as zero, from using up the knots.
    inner = np.unique(np.quantile(present, np.linspace(0, 1, min(_PIECES, len(present) - 1) + 1)))
    return np.pad(inner, 3, mode="edge")


def _basis(feature: Feature, knots: Floats | None, values: Floats) -> sparse.csr_array:
    """The first column is for a missing value."""
    if knots is None:
        return sparse.eye_array(len(feature.categories or ()) + 1, format="csr")[category_slots(values)]
    missing = np.isnan(values)
    splines = interpolate.BSpline.design_matrix(np.where(missing, knots[0], values), knots, 3)
    return sparse.hstack([missing[:, None] * 1.0, splines.multiply(~missing[:, None])], format="csr")


def _roughness(size: int, smooth: bool) -> Floats:
    if not smooth:
        return np.eye(size)
    differences = np.diff(np.eye(size)[1:], 2, axis=0)
    return differences.T @ differences + np.diag([1.0, *[0.01] * (size - 1)])


def _curve(i: int, knots: Floats, weights: Floats) -> CurveTerm:
    """Outside its knots the curve stays level, so that an outlier cannot run away with the score."""
    spline, breaks = interpolate.BSpline(knots, weights[1:], 3), knots[3:-3]
    inner = np.stack([spline(breaks[:-1], nu=power) / math.factorial(power) for power in range(4)], axis=1)
    first, last = (np.eye(4)[:, :1] * end for end in (weights[1], weights[-1]))
    return CurveTerm(
        features=(i,),
        breaks=breaks,
        origins=np.append(breaks[0], breaks),
        coefficients=np.concatenate([[first], inner, [last]]),
        missing=weights[0],
    )
