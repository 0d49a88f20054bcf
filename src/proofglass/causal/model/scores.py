"""How well probabilities fit the held-out rows, and by how much one classifier's fit better than another's."""

from dataclasses import dataclass

import numpy as np

from proofglass.causal.model.concepts import Floats, Wholes
from proofglass.core.intervals import Estimate, auroc_interval, exact_interval, mean_interval

_LEAST_CHANCE = 1e-4
"""What log loss takes a smaller probability for, such as a table's zero."""
_BINS = 10


@dataclass(frozen=True)
class _Mean:
    """A score that is a mean over the rows."""

    could_be: Floats
    """`[row, class]`: what the row would count had it that class. An interval allows for a further such row."""
    labels: Wholes
    bias: float = 0
    """The most by which the mean is expected to be too high."""

    def estimate(self) -> Estimate:
        value, low, high = self._mean(self.could_be)
        return Estimate(value, max(low - self.bias, 0), high)

    def minus(self, other: "Score") -> Estimate:
        assert isinstance(other, _Mean)
        value, low, high = self._mean(self.could_be - other.could_be)
        return Estimate(value, low - self.bias, high + other.bias)

    def _mean(self, could_be: Floats) -> Estimate:
        return mean_interval(
            could_be[range(len(could_be)), self.labels], within=(could_be.min(), could_be.max())
        )


@dataclass(frozen=True)
class _Share:
    hits: Floats

    def estimate(self) -> Estimate:
        return Estimate(float(self.hits.mean()), *exact_interval(self.hits.sum(), len(self.hits)))

    def minus(self, other: "Score") -> Estimate:
        assert isinstance(other, _Share)
        return mean_interval(self.hits - other.hits, within=(-1, 1))


@dataclass(frozen=True)
class _Area:
    """The mean, over the classes, of the area for one against the rest."""

    sides: list[tuple[Floats, np.ndarray]]
    """Each class's probabilities, and which rows have it."""

    def estimate(self) -> Estimate:
        return Estimate(*np.mean([auroc_interval(*side) for side in self.sides], axis=0).tolist())

    def minus(self, other: "Score") -> Estimate:
        """Pair the rows' placements as DeLong does, and take each class's as a bounded mean."""
        assert isinstance(other, _Area)
        found = []
        for (ours, has), (theirs, _) in zip(self.sides, other.sides, strict=True):
            reaches = []
            for rows, sign in ((~has, -1), (has, 1)):
                moves = sign * (_placements(ours, ~rows) - _placements(theirs, ~rows))
                value, *ends = mean_interval(moves[rows], within=(moves.min(), moves.max()))
                reaches.append(np.array(ends) - value)
            below, above = np.hypot(*reaches)
            found.append((value, value - below, value + above))
        return Estimate(*np.mean(found, axis=0).tolist())


Score = _Mean | _Share | _Area


def scores(chances: Floats, labels: Wholes) -> dict[str, Score]:
    """Return each score by its name. Rows of one class have no AUROC."""
    hits = chances.round(12).argmax(axis=1) == labels
    chances = chances.round(9)  # So that every machine finds the same ties.
    found: dict[str, Score] = {
        "accuracy": _Share(hits * 1.0),
        "log_loss": _Mean(-np.log(chances.clip(_LEAST_CHANCE)), labels),
    }
    if len(seen := np.unique(labels)) > 1:
        found["auroc"] = _Area([(chances[:, k], labels == k) for k in seen[int(chances.shape[1] == 2) :]])
    return found | {"calibration": _calibration(chances, labels)}


def bins_of(chances: Floats) -> Wholes:
    """Return each row's tenth, counted from 0 without gaps. Equal probabilities stay together."""
    edges = np.quantile(chances, np.arange(1, _BINS) / _BINS, method="lower")
    return np.unique(np.searchsorted(edges, chances), return_inverse=True)[1]


def _calibration(chances: Floats, labels: Wholes) -> _Mean:
    """The mean distance between a bin's probability and its frequency. Noise alone makes that positive."""
    count, classes = chances.shape
    judged = range(int(classes == 2), classes)
    could_be, bias = np.zeros_like(chances), 0.0
    for k in judged:
        bins, misses = bins_of(chances[:, k]), (labels == k) - chances[:, k]
        signs = np.sign(np.bincount(bins, misses).round(9))[bins]
        could_be += signs[:, None] * ((np.arange(classes) == k) - chances[:, [k]])
        bias += np.sqrt(2 / np.pi * np.bincount(bins, misses**2)).sum() / count
    return _Mean(could_be / len(judged), labels, bias / len(judged))


def _placements(values: Floats, among: np.ndarray) -> Floats:
    """Return the share of the rows `among` that lie below each value, with a tie as half."""
    ordered = np.sort(values[among])
    return (np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")) / (2 * len(ordered))
