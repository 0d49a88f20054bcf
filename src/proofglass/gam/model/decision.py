"""The decision that is explained, as inequalities on the model's scores."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from proofglass.gam.model.structure import Amount, Amounts, Ints


@dataclass(frozen=True)
class Side:
    """One inequality: `weights . scores - bar` is positive, or zero too unless `strict`."""

    weights: tuple[int, ...]
    bar: float
    strict: bool
    relative: bool = False
    """Whether scores are taken less the row's own."""

    def opposite(self) -> "Side":
        """Return the inequality that holds exactly when this one fails."""
        return Side(tuple(-weight for weight in self.weights), -self.bar, not self.strict, self.relative)

    def weigh(self, scores: Amounts) -> Amounts:
        """Return `weights . scores` along the last axis."""
        if len(self.weights) == 1:
            return scores[..., 0] * self.weights[0]
        return scores[..., self.weights.index(1)] - scores[..., self.weights.index(-1)]


@dataclass(frozen=True, kw_only=True)
class Decision:
    """How scores become an outcome. An outcome stands for as long as all its sides hold."""

    kind: Literal["threshold", "largest", "tolerance"]
    labels: tuple[str, ...]
    bar: float = 0.0
    """The threshold or the tolerance, on the scale of the score."""
    ties_above: bool = False
    adverse: int | None = None
    text: str
    aims: tuple[float, float] | None = None
    """How far down and how far up a change must take the score. Unless a threshold decides, both are the margin."""

    def sides(self, outcome: int) -> tuple[Side, ...]:
        if self.kind == "tolerance":
            return tuple(Side((sign,), -self.bar, strict=False, relative=True) for sign in (1, -1))
        if self.kind == "threshold":
            sign = 1 if outcome else -1
            return (Side((sign,), sign * self.bar, strict=bool(outcome) != self.ties_above),)
        classes = range(len(self.labels))
        return tuple(
            Side(tuple(int(k == outcome) - (k == rival) for k in classes), 0.0, strict=bool(rival < outcome))
            for rival in classes
            if rival != outcome
        )

    def goals(self, outcome: int, target: int | None) -> list[tuple[Side, ...]]:
        """Return the ways to leave an outcome, or to reach `target`. Each needs all its sides to hold."""
        ways = (
            [(side.opposite(),) for side in self.sides(outcome)] if target is None else [self.sides(target)]
        )
        return [tuple(map(self._aimed, sides)) for sides in ways]

    def _aimed(self, side: Side) -> Side:
        if self.aims is None:
            return side
        if self.kind == "threshold":
            return replace(side, bar=self.aims[1] if side.weights[0] > 0 else -self.aims[0])
        return replace(side, bar=side.bar + self.aims[1])

    @property
    def further_bars(self) -> list[float]:
        """The thresholds that its goals have beside its own."""
        if self.aims is None:
            return []
        return list(self.aims) if self.kind == "threshold" else [self.bar + self.aims[1]]

    def wanting(self, outcomes: Ints, target: int | None) -> Ints:
        """Return the rows that want another outcome: the adverse ones if that is known, and otherwise all."""
        return np.flatnonzero(((outcomes == self.adverse) | (self.adverse is None)) & (outcomes != target))

    def outcomes(self, scores: Amounts, bar: Amount) -> Ints:
        """Return the outcome of each row of scores, given the threshold in the same kind of number."""
        if self.kind == "threshold":
            return (scores[:, 0] >= bar if self.ties_above else scores[:, 0] > bar).astype(np.intp)
        return scores.argmax(axis=1)
