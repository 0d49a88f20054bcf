"""Fitting a model of the kind that was asked for."""

from proofglass.core.progress import progress
from proofglass.gam.model.arrays import Floats
from proofglass.gam.model.background import with_background
from proofglass.gam.model.structure import Feature, Model
from proofglass.gam.solve.training.ebm import fit_ebm
from proofglass.gam.solve.training.nam import fit_nam
from proofglass.gam.solve.training.spline import fit_spline


def train(
    kind: str,
    features: tuple[Feature, ...],
    columns: Floats,
    target: Floats,
    classes: tuple[str, ...] | None,
    interactions: int | None,
    bags: int,
    seed: int,
) -> Model:
    with progress("Fitting"):
        if kind == "ebm":
            return fit_ebm(
                features, columns, target, classes, interactions=interactions, bags=bags, seed=seed
            )
        fit = fit_spline if kind == "spline" else fit_nam
        return with_background(fit(features, columns, target, classes, seed=seed), columns)
