"""Links: how a model's scores become its probabilities or its prediction."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from proofglass.gam.model.structure import Calibration, Floats, Model

MANY = "three or more"


@dataclass(frozen=True)
class Link:
    scale: str
    """What the score is, in words."""
    classes: tuple[int | str, ...]
    """How many classes a model with this link can have."""
    respond: Callable[[Floats], Floats]
    invert: Callable[[Floats], Floats] | None = None
    """The score that gives a response, where one score decides it."""


def _shared_sigmoids(scores: Floats) -> Floats:
    return special.softmax(special.log_expit(scores), axis=1)


LINKS = {
    "identity": Link("score", (0, 2, MANY), np.asarray, np.asarray),
    "log": Link("log of the prediction", (0,), np.exp, np.log),
    "logit": Link("log-odds", (0, 2), special.expit, special.logit),
    "square": Link(
        "square root of the prediction",
        (0,),
        lambda s: s * np.abs(s),
        lambda y: np.sign(y) * np.sqrt(np.abs(y)),
    ),
    "probit": Link("probit", (0, 2), special.ndtr, special.ndtri),
    "cloglog": Link(
        "complementary log-log", (0, 2), lambda s: -np.expm1(-np.exp(s)), lambda y: np.log(-np.log1p(-y))
    ),
    "softplus": Link("score", (0,), special.softplus, lambda y: y + np.log(-np.expm1(-y))),
    "probability": Link("probability", (2, MANY), np.asarray, np.asarray),
    "softmax": Link("class score", (MANY,), lambda scores: special.softmax(scores, axis=1)),
    "sigmoids": Link("log-odds of the class", (MANY,), special.expit),
    "shared sigmoids": Link("log-odds of the class", (MANY,), _shared_sigmoids),
}


def gives_probabilities(model: Model) -> bool:
    return model.classes is not None and (model.link != "identity" or model.calibration is not None)


def responses(model: Model, scores: Floats) -> Floats:
    """Return `[row, class]` probabilities, or else the prediction or the scores as they are."""
    with np.errstate(over="ignore"):
        given = model.trials * LINKS[model.link].respond(scores)
    if not gives_probabilities(model) or model.outputs > 1:
        return given
    if model.calibration is not None:
        given = calibrate(model.calibration, given)
    elif model.link == "logit":
        return np.hstack([special.expit(-scores), given])
    return np.hstack([1 - given, given])


def calibrate(calibration: Calibration, given: Floats) -> Floats:
    if calibration.knots:
        return np.interp(given, calibration.knots, calibration.values)
    return special.expit(calibration.slope * given + calibration.shift)


def score_for(model: Model, response: Floats | float) -> Floats:
    """Return the score that gives a prediction or the second class's probability. Not finite if none does."""
    invert = LINKS[model.link].invert
    if model.calibration is not None and model.calibration.knots:
        invert = None  # A whole stretch of scores may share a probability.
    with np.errstate(all="ignore"):
        if model.calibration is not None:
            response = (special.logit(response) - model.calibration.shift) / model.calibration.slope
        return np.asarray(invert(np.asarray(response / model.trials)) if invert else response * np.nan)


def crossing(
    link: str, calibration: Calibration, cutoff: float, *, of_second: bool, inclusive: bool
) -> float:
    """Return the score at which a class's calibrated probability passes the cutoff, or reaches it if `inclusive`.

    It is infinite where the second class never wins, and minus infinite where it always does.
    """
    level, invert = cutoff if of_second else 1 - cutoff, LINKS[link].invert
    assert invert is not None
    if calibration.knots:
        knots, values = np.array(calibration.knots), np.array(calibration.values)
        own = values if of_second else 1 - values
        first = int(((own >= cutoff if inclusive else own > cutoff) != of_second).sum())
        if first in (0, len(knots)):
            return np.inf if first else -np.inf
        given = np.interp(level, values[first - 1 : first + 1], knots[first - 1 : first + 1])
    else:
        given = (special.logit(level) - calibration.shift) / calibration.slope
    with np.errstate(all="ignore"):
        return float(invert(np.asarray(given if link == "identity" else np.clip(given, 0, 1))))


def link_error(model: Model, scores: Floats) -> Floats:
    """Return how far from these scores the rounding of the library's link and calibrator can seem to be."""
    error, given = np.full(np.shape(scores), 2.0**-22 if model.single else 2.0**-50), scores
    with np.errstate(all="ignore"):
        if model.link in ("logit", "probit", "cloglog"):
            given = LINKS[model.link].respond(scores)
            error /= np.maximum(given * (1 - given), error)
        else:
            error *= np.abs(scores) + (model.link != "identity" or model.classes is not None)
        if (calibration := model.calibration) is None:
            return np.asarray(error)
        if not calibration.knots:
            return np.asarray(error * (1 + 1 / calibration.slope))
        # On a level stretch its value is exact, so only the rises beside the score count.
        runs = np.nan_to_num(np.diff(calibration.knots) / np.diff(calibration.values), posinf=0)
        runs, at = np.pad(runs, (2, 2)), np.searchsorted(calibration.knots, given) + 1
        beside = np.maximum(runs[at - 1], runs[at + 1]) * (runs[at] == 0)
        nearest = np.abs(np.asarray(given)[..., None] - calibration.knots).min(axis=-1)
        return np.asarray(error * (1 + np.maximum(runs[at], beside * (nearest < 1e-6))))
