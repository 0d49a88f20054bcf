"""Choosing the solver for a model. That for trees is compiled, and so is loaded only for a model that has some."""

from typing import Protocol

from proofglass.gam.model.structure import Floats, Mask
from proofglass.gam.solve.answers import Reasons, Sufficiency
from proofglass.gam.solve.reasons import Reasoner
from proofglass.gam.solve.scores import ScaledScores


class AnyReasoner(Protocol):
    scores: ScaledScores

    def reasons(self, columns: Floats, smallest: int = 1) -> Reasons:
        """Return a minimum sufficient and a minimum contrastive reason for each row."""

    def sufficiency(self, columns: Floats, free: Mask) -> Sufficiency:
        """Say for each row whether its free units are safe."""


def reasoner_for(scores: ScaledScores, seconds: float) -> AnyReasoner:
    if scores.model.trees is None:
        return Reasoner(scores, seconds)
    from proofglass.gam.solve.trees.reasons import TreeReasoner

    return TreeReasoner(scores, seconds)
