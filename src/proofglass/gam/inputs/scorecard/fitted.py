"""optbinning's fitted `Scorecard`: holding its card to its own scores, and finding the odds of its points."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special

from proofglass.core.errors import InputError
from proofglass.gam.model.structure import Calibration, Floats, Model

if TYPE_CHECKING:
    import optbinning


def with_odds(card: Model, fitted: "optbinning.Scorecard", data: pd.DataFrame, columns: Floats) -> Model:
    """Return the card as a classifier, unless its points are rounded or are not of two classes."""
    points = card.total(columns)[:, 0]
    size = np.abs(points).max() + np.abs(card.intercept[0])
    if (worst := np.abs(points - fitted.score(data)).max()) > 1e-9 * size:
        problem = (
            f"what was read from it differs from optbinning's own scores on the data by up to {worst:.3g}"
        )
        raise InputError("the model", "", problem, "Give the data that it was fitted on, with the same types")
    if len(classes := getattr(fitted.estimator_, "classes_", ())) != 2 or not np.ptp(points):
        return card
    odds = special.logit(fitted.predict_proba(data)[:, 1])
    slope, shift = np.polyfit(points, odds, 1)
    if not np.abs(slope * points + shift - odds).max() < 1e-10:
        return card
    # The second class is the one that more points make likelier.
    sign = 1 if slope > 0 else -1
    return replace(
        card,
        classes=tuple(map(str, classes[::sign])),
        calibration=Calibration(slope=float(sign * slope), shift=float(sign * shift)),
        threshold=float(-shift / slope),
        band=float(1e-9 / abs(slope)),
    )
