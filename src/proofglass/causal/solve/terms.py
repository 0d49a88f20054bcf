"""The terms that a logistic model of some training rows could have."""

import itertools
import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import special

from proofglass.causal.model.concepts import MOST_CATEGORIES, Concept, Floats
from proofglass.causal.model.counts import RowCounts
from proofglass.causal.model.logistic import Factor, products

FREE = 2.0
"""A scale, in log odds, that keeps separable data finite without biasing the rest."""
_KNOTS = np.arange(-3, 3.1, 0.5)
"""In normal scores, so that a skewed number's knots lie where its rows do."""
_FEWEST_AT_A_KNOT = 5
_CURVES, _CURVES_IN_A_PAIR = 7, 2
_ROWS_TO_A_CATEGORY = 10
_MOST_CELLS = 64


@dataclass(frozen=True, eq=False)
class Part:
    """A factor, and its functions on the training rows."""

    factor: Factor
    columns: Floats


@dataclass(frozen=True, eq=False)
class Term:
    kind: Literal["plain", "curve", "values", "product"]
    parts: list[Part]
    scale: float = FREE
    """The prior's standard deviation for each weight."""

    @property
    def names(self) -> list[str]:
        return [part.factor.name for part in self.parts]

    @property
    def width(self) -> int:
        return math.prod(part.columns.shape[1] for part in self.parts)

    def columns(self) -> Floats:
        return products([part.columns for part in self.parts])

    def scaled(self, scale: float) -> "Term":
        return replace(self, scale=scale)


class Terms:
    """Every concept has a plain term. A number may add a curve, and a whole one an offset for each of its values."""

    def __init__(self, training: RowCounts) -> None:
        self.plain: list[Term] = []
        self.curves: list[Term] = []
        self.values: list[Term] = []
        paired = []
        for concept, column in zip(training.concepts, training.rows.T, strict=True):
            own = _Column(concept, column, training.tallies.sum(axis=1))
            if concept.levels:
                self.plain.append(Term("plain", [own.levels()]))
                paired.append(self.plain[-1].parts[0])
                continue
            self.plain.append(Term("plain", [own.curves(0)]))
            paired.append(own.curves(_CURVES_IN_A_PAIR))
            if len(own.knots) > 2:
                self.curves.append(Term("curve", [own.curves(_CURVES, straight=False)]))
            if own.could_be_codes():
                self.values.append(Term("values", [own.values()]))
        self.products = [Term("product", list(pair)) for pair in itertools.combinations(paired, 2)]
        if len(paired) > 2 and training.cells <= _MOST_CELLS:
            self.products += [
                Term("product", list(parts))
                for size in range(3, len(paired) + 1)
                for parts in itertools.combinations(paired, size)
            ]

    def others(self, chosen: Collection[Term]) -> list[Term]:
        taken = [term.parts for term in chosen]
        return [term for term in (*self.curves, *self.values, *self.products) if term.parts not in taken]


class _Column:
    """Makes the factors of one concept. Their functions have mean zero, which an empty cell gives too."""

    def __init__(self, concept: Concept, column: Floats, totals: Floats) -> None:
        self._concept, self._column = concept, column
        filled = ~np.isnan(column)
        self._seen = (
            np.sort(column[filled].repeat(totals[filled].astype(int))) if filled.any() else np.zeros(1)
        )
        self._mean, self._spread = self._seen.mean(), self._seen.std() or 1.0
        fewest = min(_FEWEST_AT_A_KNOT / len(self._seen), 0.25)
        scores = _KNOTS[special.ndtr(-np.abs(_KNOTS)) >= fewest]
        # Knots are rounded so that the model's file holds nobody's measurement.
        quantiles = np.quantile(self._seen, special.ndtr(scores))
        grain = (np.ptp(np.quantile(self._seen, [0.25, 0.75])) or self._spread) / 97
        self.knots, first = np.unique((np.floor(quantiles / grain) + 0.5) * grain, return_index=True)
        self._scores = scores[first]

    def levels(self) -> Part:
        """Return contrasts that give each level an independent effect of unit variance."""
        count = len(self._concept.levels or ())
        values = np.linalg.svd(np.eye(count) - 1 / count)[0][:, : max(count - 1, 1)]
        return self._part([], values - values[self._seen.astype(int)].mean(axis=0))

    def curves(self, count: int, *, straight: bool = True) -> Part:
        """Return the straight line, then the smoothest bends. Each bend is fainter than the one before."""
        knots = self.knots if count and len(self.knots) > 2 else self._mean + self._spread * np.arange(2)
        line = (knots[:, None] - self._mean) / self._spread
        if len(knots) == 2:
            return self._part(knots, line, mark_empty=True)
        # Independent changes of slope at the knots are the prior of a smoothing spline.
        raw = np.column_stack([np.ones(len(knots)), line, np.abs(self._scores[:, None] - self._scores[:-1])])
        sample = self._seen[:: len(self._seen) // 5000 + 1]
        seen = self._factor(knots, raw).at(sample)
        straightest = np.linalg.lstsq(seen[:, :2], seen[:, 2:])[0]
        _, sizes, directions = np.linalg.svd(seen[:, 2:] - seen[:, :2] @ straightest, full_matrices=False)
        bends = (raw[:, 2:] - raw[:, :2] @ straightest) @ directions[:count].T * np.sqrt(len(seen)) / sizes[0]
        if straight:
            return self._part(knots, np.hstack([line, bends / 2]), mark_empty=True)
        return self._part(knots, bends)

    def could_be_codes(self) -> bool:
        count = len(np.unique(self._seen))
        is_whole = bool((self._seen % 1 == 0).all()) and np.abs(self._seen).max() < 1e15
        return is_whole and 2 < count <= min(MOST_CATEGORIES, len(self._seen) / _ROWS_TO_A_CATEGORY)

    def values(self) -> Part:
        """Return an indicator of each value that is not rare. Beyond the outer ones, all are zero."""
        values, counts = np.unique(self._seen, return_counts=True)
        common = values[counts >= _FEWEST_AT_A_KNOT]
        knots = np.r_[common[0] - [2, 1], common, common[-1] + [1, 2]]
        return self._part(knots, np.eye(len(knots))[:, 2:-2])

    def _factor(self, knots: Floats | list[float], values: Floats, empty: float = 0) -> Factor:
        otherwise = [0] * (values.shape[1] - 1) + [empty]
        return Factor(name=self._concept.name, knots=list(knots), values=values.tolist(), otherwise=otherwise)

    def _part(self, knots: Floats | list[float], values: Floats, *, mark_empty: bool = False) -> Part:
        """With `mark_empty`, a number that has empty cells gets a last function that is 1 on those."""
        marks = mark_empty and bool(np.isnan(self._column).any())
        factor = self._factor(knots, np.pad(values, ((0, 0), (0, int(marks)))), float(marks))
        return Part(factor, factor.at(self._column))
