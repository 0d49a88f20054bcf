"""Counts of training rows, which are all that a model keeps of them."""

from collections.abc import Sequence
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
_MOST_ROWS = 1e9


class Stored(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Counts(Stored):
    """How many training rows have each combination of some concepts: one count, or one for each class."""

    names: list[str]
    cells: Matrix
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

    def part(self, names: Sequence[str]) -> tuple[list[Concept], Floats]:
        positions = [[concept.name for concept in self.concepts].index(name) for name in names]
        return [self.concepts[k] for k in positions], self.rows[:, positions]

    def counts(self, names: list[str], *, by_class: bool = False) -> Counts:
        tallies = self.tallies if by_class else self.tallies.sum(axis=1, keepdims=True)
        cells, counts = summed(self.part(names)[1], tallies)
        return Counts(names=names, cells=cells.tolist(), counts=counts.astype(int).tolist())

    def backing(self, names: list[str], *, exact: bool = False) -> Backing:
        """A row that is alone in its cell is left out, since its count would be the row itself."""
        (concepts, rows), totals = self.part(names), self.tallies.sum(axis=1, keepdims=True)
        reach = reach_of(concepts, rows, totals[:, 0])
        cells, counts = summed(rows if exact else cell_middles(concepts, rows, reach), totals)
        kept = counts[:, 0] > (0 if exact else 1)
        return Backing(
            names=names,
            cells=cells[kept].tolist(),
            counts=counts[kept].astype(int).tolist(),
            reach=reach.tolist(),
            exact=exact,
        )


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


def reach_of(concepts: Sequence[Concept], training: Floats, weights: Floats) -> Floats:
    """Return a standard deviation for each number, and for each other concept less than the step between levels."""
    spread = training.repeat(weights.astype(int), axis=0).std(axis=0)
    return np.where([bool(concept.levels) for concept in concepts] | (spread == 0), 0.5, spread)


def cell_middles(concepts: Sequence[Concept], rows: Floats, reach: Floats) -> Floats:
    width = CELL * reach
    return np.where(
        [bool(concept.levels) for concept in concepts], rows, (np.floor(rows / width) + 0.5) * width
    )


def support(
    concepts: Sequence[Concept], training: Floats, weights: Floats, reach: Floats, rows: Floats
) -> Floats:
    """Count the training rows with each row's levels, and within reach of each of its numbers."""
    if all(concept.levels for concept in concepts):
        return class_counts(training, weights[:, None], rows)[:, 0]
    tree = spatial.KDTree(training.repeat(weights.astype(int), axis=0) / reach)
    return tree.query_ball_point(rows / reach, 1, p=np.inf, return_length=True) * 1.0
