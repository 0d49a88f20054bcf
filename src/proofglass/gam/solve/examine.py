"""`gam examine`: questions about the model as a whole."""

from collections.abc import Sequence

import numpy as np

from proofglass.gam.model.decision import Decision, Side
from proofglass.gam.model.evidence import ExaminedFeature
from proofglass.gam.model.structure import Feature, Model
from proofglass.gam.solve.redundancy import WitnessOrProof, decides, falls, moves_the_score
from proofglass.gam.solve.scores import ScaledScores


class Examiner:
    def __init__(
        self, model: Model, decision: Decision | None, rising: Sequence[Side], seconds: float, seed: int
    ) -> None:
        self._decides = decision is not None
        self._rising, self._seconds, self._seed = rising, seconds, seed
        decision = decision or Decision(kind="tolerance", labels=(), text="")
        self.scores = ScaledScores(model, decision, np.empty((len(model.features), 0)))

    def answer(self, question: str, name: str) -> ExaminedFeature:
        model = self.scores.model
        found = self._search(question, list(model.groups).index(name))
        asked: ExaminedFeature = {"feature": name, "question": question, "proof": found.proof}
        if found.witness is None:
            return {**asked, "holds": True if found.proof else None}
        first, second = (list(map(Feature.show, model.features, point)) for point in found.witness.T)
        return {**asked, "holds": False, "first": first, "second": second}

    def _search(self, question: str, u: int) -> WitnessOrProof:
        scores = self.scores
        if question == "redundant":
            return (
                decides(scores, u, self._seconds, self._seed) if self._decides else moves_the_score(scores, u)
            )
        if scores.units[u].extremes:
            return WitnessOrProof()
        sides = [side if question == "increasing" else side.opposite() for side in self._rising]
        return falls(scores, u, sides, "neighbouring values")
