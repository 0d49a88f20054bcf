"""Comparing the model with the scores that production really gave."""

from dataclasses import dataclass

import numpy as np

from proofglass.gam.inputs.question import RowQuestion
from proofglass.gam.model.links import gives_probabilities, responses, score_for
from proofglass.gam.model.structure import Floats, Ints, Mask


@dataclass(frozen=True)
class Production:
    values: Floats
    disagrees: Mask
    meaning: str
    """What the column was read as: whichever of the model's scales most of its rows match."""


def read_production(question: RowQuestion, outcomes: Ints, scores: Floats) -> Production | None:
    """Flag rows whose production score is absent, too far from the model's, or across the threshold from it."""
    if question.scores is None:
        return None
    model, decision, tolerance = question.model, question.decision, question.score_tolerance
    given = question.table.numbers_or_text(question.scores)[0][question.cases.rows]
    linked, rows = responses(model, scores), np.arange(len(given))
    with np.errstate(all="ignore"):
        # Each reading is what the model gives on that scale, and the production value as a raw score.
        readings = {"the raw score": (scores[rows, outcomes if model.outputs > 1 else 0], given)}
        if model.classes is None and model.link != "identity":
            readings["the prediction"] = (linked[:, 0], score_for(model, given))
        elif gives_probabilities(model):
            for k, label in enumerate(model.classes or ()):
                readings[f'the probability of "{label}"'] = (
                    linked[:, k],
                    score_for(model, given if k else 1 - given),
                )
            readings["the probability of the predicted class"] = (
                linked[rows, outcomes],
                np.full(len(rows), np.nan),
            )
    close = {
        meaning: np.abs(given - ours) <= tolerance * np.maximum(1, np.abs(ours))
        for meaning, (ours, _) in readings.items()
    }
    meaning = max(close, key=lambda meaning: close[meaning].sum())
    disagrees, raw = ~close[meaning], readings[meaning][1]
    if decision.kind == "threshold":
        # A score that equals ours to rounding has not crossed, even where ours lies on the threshold.
        crossed = decision.outcomes(raw[:, None], decision.bar) != outcomes
        disagrees |= crossed & (np.abs(raw - scores[:, 0]) > 1e-12 * np.maximum(1, np.abs(raw)))
    return Production(given, disagrees, meaning)


def adverse_cases(question: RowQuestion, outcomes: Ints, scores: Floats) -> Ints:
    """Return the cases that get reason codes: the adverse ones, unless production disagrees."""
    production, adverse = read_production(question, outcomes, scores), outcomes == question.decision.adverse
    return np.flatnonzero(adverse if production is None else adverse & ~production.disagrees)
