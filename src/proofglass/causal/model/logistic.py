"""A logistic model whose terms are levels, piecewise linear curves, and products of those."""

from collections.abc import Sequence
from functools import cached_property
from math import prod
from typing import Self

import numpy as np
from pydantic import Field, model_validator
from scipy import special

from proofglass.causal.model.concepts import Concept, Floats
from proofglass.causal.model.counts import Matrix, Stored


class Factor(Stored):
    """Some functions of one concept."""

    name: str
    knots: list[float] = Field(default_factory=list)
    """For a number. Each function is straight between them, and goes on straight beyond the outer two."""
    values: Matrix
    """`[level or knot, function]`."""
    otherwise: list[float]
    """What a number's empty cell gives, or a level that training did not see."""

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if np.shape(self.values)[1:] != (len(self.otherwise),):
            raise ValueError("a factor's functions are not all there")
        if self.knots and not (len(self.knots) == len(self.values) > 1 and min(np.diff(self.knots)) > 0):
            raise ValueError("a factor's knots do not rise, or do not match its values")
        return self

    @classmethod
    def plain(cls, concept: Concept) -> Self:
        """Return an indicator of each level, or the number itself."""
        if concept.levels is None:
            return cls(name=concept.name, knots=[0, 1], values=[[0], [1]], otherwise=[0])
        count = len(concept.levels)
        return cls(name=concept.name, values=np.eye(count).tolist(), otherwise=[0] * count)

    def at(self, column: Floats) -> Floats:
        values, knots = np.array(self.values), np.array(self.knots)
        if not self.knots:
            return np.vstack([values, self.otherwise])[column.clip(max=len(values)).astype(int)]
        left = (np.searchsorted(knots, column) - 1).clip(0, len(knots) - 2)
        along = (column - knots[left]) / np.diff(knots)[left]
        found = np.diff(values, axis=0).take(left, axis=0)
        found *= along[:, None]
        found += values.take(left, axis=0)
        found[np.isnan(column)] = self.otherwise
        return found


class Logistic(Stored):
    terms: list[list[Factor]]
    """Each is every product of one function from each of its factors."""
    weights: Matrix
    """A row for the constant and for each product, by class."""
    errors: list[Matrix] = Field(default_factory=list)
    """As `against_the_first` gives them. The weights are off by a sum of errors, each times its own normal number."""

    @cached_property
    def width(self) -> int:
        return 1 + sum(prod(len(factor.otherwise) for factor in term) for term in self.terms)

    def design(self, features: list[str], rows: Floats) -> Floats:
        columns = dict(zip(features, rows.T, strict=True))
        terms = (products([factor.at(columns[factor.name]) for factor in term]) for term in self.terms)
        return np.hstack([np.ones((len(rows), 1)), *terms])

    def probabilities(self, features: list[str], rows: Floats) -> Floats:
        return special.softmax(self.design(features, rows) @ self.weights, axis=1)


def against_the_first(errors: Floats) -> list[Matrix]:
    """Turn `[error, weight, class]` into `[further class, error, weight]`: only differences between classes count."""
    return (errors[:, :, 1:] - errors[:, :, :1]).transpose(2, 0, 1).tolist()


def products(factors: Sequence[Floats]) -> Floats:
    """Return for each row every product of one column from each, the last one changing fastest."""
    found, *others = factors
    for other in others:
        found = (found[:, :, None] * other[:, None]).reshape(len(found), found.shape[1] * other.shape[1])
    return found
