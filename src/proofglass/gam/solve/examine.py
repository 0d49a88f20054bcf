"""`gam examine`: questions about the model as a whole."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from proofglass.gam.model.decision import Decision, Side
from proofglass.gam.model.evidence import ExaminedFeature
from proofglass.gam.model.structure import Feature, Model
from proofglass.gam.solve.redundancy import WitnessOrProof, decides, every_direction, falls, moves_the_score
from proofglass.gam.solve.scores import ScaledScores

if TYPE_CHECKING:
    from proofglass.gam.solve.trees.examine import TreeExaminer


class Examiner:
    def __init__(
        self, model: Model, decision: Decision | None, rising: Sequence[Side], seconds: float, seed: int
    ) -> None:
        self._decides = decision is not None
        self._rising, self._seconds, self._seed = rising, seconds, seed
        decision = decision or Decision(kind="tolerance", labels=(), text="")
        self.scores = ScaledScores(model, decision, np.empty((len(model.features), 0)))

    @cached_property
    def _trees(self) -> "TreeExaminer":
        from proofglass.gam.solve.trees.examine import TreeExaminer

        return TreeExaminer(self.scores, self._seconds, self._seed)

    def answer(self, question: str, name: str) -> ExaminedFeature:
        model = self.scores.model
        found = self._search(question, list(model.groups).index(name))
        asked: ExaminedFeature = {"feature": name, "question": question, "proof": found.proof}
        if model.trees is not None:
            asked["certificate"] = list(found.certificate)
        if found.witness is None:
            return {**asked, "holds": True if found.proof else None}
        first, second = (list(map(Feature.show, model.features, point)) for point in found.witness.T)
        return {**asked, "holds": False, "first": first, "second": second}

    def _search(self, question: str, u: int) -> WitnessOrProof:
        scores = self.scores
        sides = [side if question == "increasing" else side.opposite() for side in self._rising]
        if scores.model.trees is not None and u in scores.model.trees.features:
            if question != "redundant":
                return self._trees.falls(u, sides, "neighbouring values")
            if self._decides:
                return self._trees.decides(u)
            return self._trees.falls(
                u, every_direction(scores.model.outputs), "constant term", with_missing=True
            )
        if question == "redundant":
            return (
                decides(scores, u, self._seconds, self._seed) if self._decides else moves_the_score(scores, u)
            )
        if scores.units[u].extremes:
            return WitnessOrProof()
        return falls(scores, u, sides, "neighbouring values")
