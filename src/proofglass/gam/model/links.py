"""Links: how a model's scores become its probabilities or its prediction."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from proofglass.gam.model.structure import Floats, Model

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
    "softplus": Link("score", (0,), special.softplus, lambda y: y + np.log(-np.expm1(-y))),
    "probability": Link("probability", (2, MANY), np.asarray, np.asarray),
    "softmax": Link("class score", (MANY,), lambda scores: special.softmax(scores, axis=1)),
    "sigmoids": Link("log-odds of the class", (MANY,), special.expit),
    "shared sigmoids": Link("log-odds of the class", (MANY,), _shared_sigmoids),
}


def gives_probabilities(model: Model) -> bool:
    return model.classes is not None and model.link != "identity"


def responses(model: Model, scores: Floats) -> Floats:
    """Return `[row, class]` probabilities, or else the prediction or the scores as they are."""
    if gives_probabilities(model) and model.outputs == 1:
        scores = np.hstack([-scores if model.link == "logit" else 1 - scores, scores])
    with np.errstate(over="ignore"):
        return model.trials * LINKS[model.link].respond(scores)


def score_for(model: Model, response: Floats | float) -> Floats:
    """Return the score that gives a prediction or the second class's probability. Not finite if none does."""
    invert = LINKS[model.link].invert
    with np.errstate(all="ignore"):
        return np.asarray(invert(np.asarray(response / model.trials)) if invert else response * np.nan)
