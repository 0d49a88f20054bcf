"""The reasons of many rows, as every solver returns them."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from proofglass.gam.model.structure import Amounts, Floats, Ints, Mask
from proofglass.gam.solve.scores import ScaledScores
from proofglass.gam.solve.shards import ragged


class Picks:
    """A list of units for each row, most important first, with a point for each."""

    def __init__(self, rows: int, units: int) -> None:
        self.order = np.zeros((rows, units), dtype=np.int16)
        self.size = np.zeros(rows, dtype=np.int32)
        self.least = np.zeros(rows, dtype=np.int32)
        """A proved lower bound on the size."""
        self.points = np.zeros((rows, units), dtype=np.int32)
        """By unit, not by place in the list."""

    def set(self, row: int, members: Mask, importance: Amounts) -> None:
        units = np.flatnonzero(members)
        self.order[row, : len(units)] = units[np.argsort(-importance[units], kind="stable")]
        self.size[row] = len(units)


@dataclass
class Reasons:
    outcomes: Ints
    sufficient: Picks
    contrastive: Picks
    """Size 0 with `least` 0 where nothing flips the outcome, and with `least` above 0 where that is open."""
    smallest: dict[int, tuple[list[Mask], bool]] = field(default_factory=dict)
    """By row: masks of the smallest reasons, and whether the list is proved to miss none."""
    witnesses: dict[int, tuple[Ints, Floats]] = field(default_factory=dict)
    """By row, for pairs and trees: the side that each is bad for, and `[witness, feature]` inputs."""
    proofs: dict[int, list[Ints]] = field(default_factory=dict)
    """By row, for trees: that fewer changes flip nothing, and then that each reason suffices."""

    def leave_open(self, row: int) -> None:
        """State only what needs no proof: that holding everything suffices."""
        everything = np.ones(self.sufficient.order.shape[1], dtype=bool)
        self.sufficient.set(row, everything, np.zeros(len(everything)))
        self.sufficient.least[row], self.contrastive.size[row], self.contrastive.least[row] = 0, 0, 1
        self.smallest[row] = ([everything], False)


class Sufficiency(NamedTuple):
    verdicts: Ints
    """For each row: 1 if its free units are safe, 0 if there is a counterexample, and -1 if that is unknown."""
    against: Picks
    proofs: dict[int, Ints]
    """By row, for trees."""


def spelled(picks: Picks, scores: ScaledScores) -> pa.Array:
    """Return the picks' values as text, spelling each point once. The points of all units are numbered in one run."""
    starts = np.cumsum([0, *(unit.size for unit in scores.units)])
    order = picks.order[:, : picks.size.max(initial=0)]
    points = starts[order] + np.take_along_axis(picks.points, order, axis=1).clip(0)
    words: list[str | None] = [None] * starts[-1]
    for point in np.flatnonzero(np.bincount(points.ravel())):
        u = int(np.searchsorted(starts, point, side="right")) - 1
        columns = scores.units[u].columns.items()
        texts = [scores.model.features[i].show(values[point - starts[u]]) for i, values in columns]
        words[point] = texts[0] if len(texts) == 1 else " & ".join(map(str, texts))
    return ragged(words, points, picks.size)
