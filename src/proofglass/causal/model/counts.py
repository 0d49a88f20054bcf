"""Counts of training rows, which are all that a model keeps of them."""

import itertools
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict, PositiveFloat, model_validator
from scipy import spatial

from proofglass.causal.model.concepts import Concept, Floats, Wholes

Matrix = list[list[float]]
CELL = 2 / 3
"""The width of a number's cells, in standard deviations: three cells span one to each side."""
ROWS_TO_A_CELL = 20
"""With as many rows for each combination of its concepts, a table is full enough to go by."""
_CELLS_OF_A_NUMBER = 10
_MOST_ROWS = 1e9


class Stored(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Counts(Stored):
    """How many training rows have each combination of some concepts: one count, or one for each class."""

    names: list[str]
    cells: list[list[float | None]]
    """None is a number's empty cell."""
    counts: list[list[int]]

    @model_validator(mode="after")
    def _is_a_table(self) -> Self:
        if len(self.cells) != len(self.counts) or any(len(cell) != len(self.names) for cell in self.cells):
            raise ValueError("the counts do not match their cells")
        if self.counts and not (self.tallies.min() >= 0 and self.tallies.sum() < _MOST_ROWS):
            raise ValueError("a count is negative or too large")
        return self

    @cached_property
    def rows(self) -> Floats:
        return np.array(self.cells, dtype=float).reshape(len(self.cells), len(self.names))

    @cached_property
    def tallies(self) -> Floats:
        return np.array(self.counts, dtype=float)

    @cached_property
    def totals(self) -> Floats:
        return np.array(list(map(sum, self.counts)), dtype=float)


class Backing(Counts):
    """Where the training rows lie, without their classes. A number is the middle of its cell."""

    reach: list[PositiveFloat]
    """For each concept, how far away a training row may be and still back an answer."""
    exact: bool = False
    """In a model of format 1, every row is there, at its own values."""


@dataclass(frozen=True)
class RowCounts:
    """The distinct training rows, and how often each had each class. They are never stored."""

    target: Concept
    concepts: list[Concept]
    rows: Floats
    tallies: Floats

    @classmethod
    def of(cls, target: Concept, concepts: list[Concept], rows: Floats, labels: Wholes) -> Self:
        return cls(target, concepts, *summed(rows, np.eye(len(target.levels or ()))[labels]))

    @property
    def names(self) -> list[str]:
        return [concept.name for concept in self.concepts]

    @property
    def cells(self) -> float:
        """How many combinations the concepts have."""
        return math.prod(len(concept.levels) if concept.levels else math.inf for concept in self.concepts)

    def only(self, names: Sequence[str]) -> "RowCounts":
        positions = [self.names.index(name) for name in names]
        concepts = [self.concepts[k] for k in positions]
        return RowCounts(self.target, concepts, *summed(self.rows[:, positions], self.tallies))

    def counts(self, names: list[str], *, by_class: bool = False) -> Counts:
        part = self.only(names)
        tallies = part.tallies if by_class else part.tallies.sum(axis=1, keepdims=True)
        return Counts(names=names, cells=part.rows.tolist(), counts=tallies.astype(int).tolist())


def backing(concepts: Sequence[Concept], rows: Floats, totals: Floats, *, exact: bool = False) -> Backing:
    """A row that is alone in its cell is left out, since its count would be the row itself."""
    every = np.ma.masked_invalid(rows.repeat(totals.astype(int), axis=0))
    spread = every.std(axis=0).filled(0)
    reach = np.where(
        np.array([bool(concept.levels) for concept in concepts], bool) | (spread == 0), 0.5, spread
    )
    cells, counts = summed(rows if exact else cell_middles(concepts, rows, reach), totals[:, None])
    kept = counts[:, 0] > (0 if exact else 1)
    return Backing(
        names=[concept.name for concept in concepts],
        cells=np.ma.masked_invalid(cells[kept]).tolist(),
        counts=counts[kept].astype(int).tolist(),
        reach=reach.tolist(),
        exact=exact,
    )


def backings(concepts: Sequence[Concept], rows: Floats, totals: Floats) -> list[Backing]:
    """Count all the concepts together where the rows can fill their combinations, and otherwise each pair.

    Among many concepts nearly every patient is one of a kind, and a logistic model's terms are pairs.
    """
    cells = math.prod(len(concept.levels) if concept.levels else _CELLS_OF_A_NUMBER for concept in concepts)
    size = len(concepts) if ROWS_TO_A_CELL * cells <= totals.sum() else min(len(concepts), 2)
    groups = map(list, itertools.combinations(range(len(concepts)), size))
    return [backing([concepts[k] for k in group], rows[:, group], totals) for group in groups]


def distinct(rows: Floats) -> tuple[Floats, Wholes]:
    """Return the distinct rows in order, and which of them each row is."""
    key = np.zeros(len(rows), dtype=np.int64)
    for column in rows.T:
        values, codes = np.unique(column, return_inverse=True)
        if key.max(initial=0) > 2**31:
            key = np.unique(key, return_inverse=True)[1]
        key = key * len(values) + codes
    _, first, index = np.unique(key, return_index=True, return_inverse=True)
    return rows[first], index


def summed(rows: Floats, tallies: Floats) -> tuple[Floats, Floats]:
    """Return the distinct rows, and the sum of the tallies of each."""
    kinds, index = distinct(rows)
    totals = np.zeros((len(kinds), tallies.shape[1]))
    np.add.at(totals, index, tallies)
    return kinds, totals


def class_counts(training: Floats, tallies: Floats, rows: Floats) -> Floats:
    """Return the class counts of the training rows that equal each row."""
    kinds, index = distinct(np.vstack([training, rows]))
    totals = np.zeros((len(kinds), tallies.shape[1]))
    np.add.at(totals, index[: len(training)], tallies)
    return totals[index[len(training) :]]


def cell_middles(concepts: Sequence[Concept], rows: Floats, reach: Floats) -> Floats:
    width = CELL * reach
    return np.where(
        [bool(concept.levels) for concept in concepts], rows, (np.floor(rows / width) + 0.5) * width
    )


def least_support(
    backings: Sequence[Backing], concepts: Sequence[Concept], rows: Floats, setting: Collection[str]
) -> Floats:
    """Return for rows of the concepts the fewest training rows near them, in any count that has a set concept."""
    names, found = [concept.name for concept in concepts], []
    for counts in [each for each in backings if not set(each.names).isdisjoint(setting)] or backings:
        positions = [names.index(name) for name in counts.names]
        found.append(_support(counts, [concepts[k] for k in positions], rows[:, positions]))
    return np.min(found, axis=0)


def _support(counts: Backing, concepts: Sequence[Concept], rows: Floats) -> Floats:
    """Count the training rows with each row's levels, and within reach of each of its numbers."""
    if all(concept.levels for concept in concepts):
        return class_counts(counts.rows, counts.totals[:, None], rows)[:, 0]
    reach = np.array(counts.reach)
    cells, index = distinct(rows if counts.exact else cell_middles(concepts, rows, reach))
    training = counts.rows.repeat(counts.totals.astype(int), axis=0)
    # Empty cells are near each other, and far from every number.
    training, cells = (np.nan_to_num(part / reach, nan=1e100) for part in (training, cells))
    return spatial.KDTree(training).query_ball_point(cells, 1, p=np.inf, return_length=True)[index] * 1.0
