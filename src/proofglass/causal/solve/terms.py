"""The terms that a logistic model of some training rows could have."""

import itertools
import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from scipy import special

from proofglass.causal.model.concepts import MOST_CATEGORIES, Concept, Floats
from proofglass.causal.model.counts import RowCounts
from proofglass.causal.model.logistic import Factor, products
from proofglass.causal.solve.codes import differences

FREE = 2.0
"""A scale, in log odds, that keeps separable data finite without biasing the rest."""
_KNOTS = np.arange(-3, 3.1, 0.5)
"""In normal scores, so that a skewed number's knots lie where its rows do."""
_FEWEST_AT_A_KNOT = 5
_CURVES, _CURVES_IN_A_PAIR = 7, 2
_ROWS_TO_A_CATEGORY = 10
_MOST_CELLS = 64
FEW_CODES = 30
_WIDEST_TRIPLE = 30
_MOST_WAVES = 100


@dataclass(frozen=True, eq=False)
class Part:
    """A factor, and its functions on the training rows."""

    factor: Factor
    columns: Floats


@dataclass(frozen=True, eq=False)
class Term:
    kind: Literal["plain", "curve", "waves", "step", "doubt", "values", "product"]
    parts: list[Part]
    scale: float = FREE
    """The prior's standard deviation for each weight."""
    doubt: "Term | None" = None
    """For a step: what an answer may be off by, where the cut could lie on either side."""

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
    """Every concept has a plain term. A number may add a curve and waves, and a whole one an offset for each value.

    The concepts that will be `asked` about may interact with pairs, and are shielded from columns of many codes.
    """

    def __init__(self, training: RowCounts, asked: Collection[str] = ()) -> None:
        self._totals, self._asked = training.tallies.sum(axis=1), asked
        self._columns = {
            concept.name: _Column(concept, column, self._totals)
            for concept, column in zip(training.concepts, training.rows.T, strict=True)
        }
        self._is_small = training.cells <= _MOST_CELLS
        numbers = {name: own for name, own in self._columns.items() if not own.concept.levels}
        bendable = [own for own in numbers.values() if len(own.knots) > 2]
        self.numbers = {name: own.column for name, own in numbers.items()}
        self.plain = [Term("plain", [own.plain]) for own in self._columns.values()]
        self.curves = [Term("curve", [own.bends]) for own in bendable]
        self.waves = [Term("waves", [part]) for own in bendable if (part := own.waves())]
        self.values = [Term("values", [own.values()]) for own in numbers.values() if own.could_be_codes()]

    @cached_property
    def products(self) -> list[Term]:
        paired = [own.paired() for own in self._columns.values()]
        sizes = range(2, len(paired) + 1) if self._is_small else [2]
        found = [Term("product", list(parts)) for n in sizes for parts in itertools.combinations(paired, n)]
        if self._is_small:
            return found
        triples = (
            Term("product", [self._columns[name].plain for name in names])
            for names in itertools.combinations(self._columns, 3)
            if any(name in self._asked for name in names)
        )
        return found + [term for term in triples if term.width <= _WIDEST_TRIPLE]

    def products_with(self, step: Term) -> list[Term]:
        others = (term for term in self.plain if term.names != step.names and term.width <= FEW_CODES)
        return [Term("product", [*step.parts, *term.parts]) for term in others]

    def shields(self) -> list[Term]:
        """Return each code's mean of what is set, where many codes differ in it.

        Offsets that shrink leave confounding in. Beside this term, only differences within a code are put down to
        what is set, however much they shrink (Mundlak, 1978).
        """
        found = []
        asked = [own.plain.columns for name, own in self._columns.items() if name in self._asked]
        rest = {name: own for name, own in self._columns.items() if name not in self._asked}
        for name, own in rest.items():
            if not asked or not own.has_many_repeats():
                continue
            of, others = np.hstack(asked), [each.plain.columns for each in rest.values() if each is not own]
            given = np.hstack([np.zeros((len(of), 1)), *others])
            smooth = [own.plain.columns, own.bends.columns] if name in self.numbers else []
            if differences(own.column, self._totals, of, np.hstack([given, *smooth]))[0] < 0.01:
                means = differences(own.column, self._totals, of, given)[1]
                found.append(
                    Term("plain", [own.by_code((means - means.mean(axis=0)) / (of.std() or 1))], 2 * FREE)
                )
        return found

    def crowded(self) -> list[str]:
        """Return the whole numbers that repeat, but have too many values for a term of offsets."""
        columns = ((name, self._columns[name]) for name in self.numbers)
        return [name for name, own in columns if own.has_many_repeats() and not own.could_be_codes()]

    def others(self, chosen: Collection[Term]) -> list[Term]:
        """Return the terms that were passed over. The widest kinds come only where an answer would rest on them."""
        taken = [term.parts for term in chosen]
        terms = (
            *self.curves,
            *(term for term in self.waves if term.names[0] in self._asked),
            *(term for term in self.values if term.width <= 2 * FEW_CODES),
            *(term for term in self.products if len(term.parts) == 2 or self._is_small or term.width <= 4),
        )
        return [term for term in terms if term.parts not in taken]


class _Column:
    """Makes the factors of one concept. Their functions have mean zero, which an empty cell gives too."""

    def __init__(self, concept: Concept, column: Floats, totals: Floats) -> None:
        self.concept, self.column = concept, column
        filled = ~np.isnan(column)
        self._seen = (
            np.sort(column[filled].repeat(totals[filled].astype(int))) if filled.any() else np.zeros(1)
        )
        self._mean, self._spread = self._seen.mean(), self._seen.std() or 1.0
        fewest = min(_FEWEST_AT_A_KNOT / len(self._seen), 0.25)
        scores = _KNOTS[special.ndtr(-np.abs(_KNOTS)) >= fewest]
        self._grain = (np.ptp(np.quantile(self._seen, [0.25, 0.75])) or self._spread) / 97
        quantiles = self._rounded(np.quantile(self._seen, special.ndtr(scores)))
        self.knots, first = np.unique(quantiles, return_index=True)
        self._scores = scores[first]

    @cached_property
    def plain(self) -> Part:
        """The line, or contrasts that give each level an independent effect of unit variance."""
        if not (count := len(self.concept.levels or ())):
            return self._curves(0)
        if count > _MOST_CELLS:  # Indicators do the same, and are far shorter in the model's file.
            return self._part([], np.eye(count))
        values = np.linalg.svd(np.eye(count) - 1 / count)[0][:, : max(count - 1, 1)]
        return self._part([], values - values[self._seen.astype(int)].mean(axis=0))

    @cached_property
    def bends(self) -> Part:
        return self._curves(_CURVES, straight=False)

    def paired(self) -> Part:
        return self.plain if self.concept.levels else self._curves(_CURVES_IN_A_PAIR)

    def waves(self) -> Part | None:
        """Return a peak at each of many quantiles. There are more of them, and narrower ones, with more rows."""
        count = min(int(np.sqrt(len(self._seen)) / 2), _MOST_WAVES)
        peaks = np.unique(self._rounded(np.quantile(self._seen, (np.arange(count) + 0.5) / count)))
        if len(peaks) < 3 or (self.could_be_codes() and len(self._codes) <= FEW_CODES):  # Offsets do as much.
            return None
        knots = np.r_[peaks[0] - self._spread, peaks, peaks[-1] + self._spread]
        return self._part(knots, np.pad(np.eye(len(peaks)), ((1, 1), (0, 0)), mode="edge"))

    def _curves(self, count: int, *, straight: bool = True) -> Part:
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

    def _rounded(self, knots: Floats) -> Floats:
        """Knots are rounded so that the model's file holds nobody's measurement."""
        return (np.floor(knots / self._grain) + 0.5) * self._grain

    @cached_property
    def _codes(self) -> Floats:
        """Its values, if all are whole."""
        values = np.unique(self._seen)
        return values if (values % 1 == 0).all() and np.abs(values).max() < 1e15 else values[:0]

    def could_be_codes(self) -> bool:
        return 2 < len(self._codes) <= min(MOST_CATEGORIES, len(self._seen) / _ROWS_TO_A_CATEGORY)

    def has_many_repeats(self) -> bool:
        return FEW_CODES < len(self._codes) <= len(self._seen) / 1.5

    def by_code(self, means: Floats) -> Part:
        """`means` has a row for each value that occurs, and then one for empty cells if a number has any."""
        means = means[: len(self._codes)].round(2)
        if not self.concept.levels:
            knots = np.r_[self._codes[0] - [2, 1], self._codes, self._codes[-1] + [1, 2]]
            return self._part(knots, np.pad(means, ((2, 2), (0, 0))))
        values = np.zeros((len(self.concept.levels), means.shape[1]))
        values[self._codes.astype(int)] = means
        return self._part([], values)

    def values(self) -> Part:
        """Return an indicator of each value that is not rare. Beyond the outer ones, all are zero."""
        values, counts = np.unique(self._seen, return_counts=True)
        common = values[counts >= _FEWEST_AT_A_KNOT]
        knots = np.r_[common[0] - [2, 1], common, common[-1] + [1, 2]]
        return self._part(knots, np.eye(len(knots))[:, 2:-2])

    def _factor(self, knots: Floats | list[float], values: Floats, empty: float = 0) -> Factor:
        otherwise = [0] * (values.shape[1] - 1) + [empty]
        return Factor(name=self.concept.name, knots=list(knots), values=values.tolist(), otherwise=otherwise)

    def _part(self, knots: Floats | list[float], values: Floats, *, mark_empty: bool = False) -> Part:
        """With `mark_empty`, a number that has empty cells gets a last function that is 1 on those."""
        marks = mark_empty and bool(np.isnan(self.column).any())
        factor = self._factor(knots, np.pad(values, ((0, 0), (0, int(marks)))), float(marks))
        return Part(factor, factor.at(self.column))
