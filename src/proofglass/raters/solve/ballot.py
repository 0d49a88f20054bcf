"""Counting missed items again and again: with shuffled demographics, with dealt votes, and with reweighted raters.

A count has an entry for each group, then one for the majority and one for the policy.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from proofglass.raters.inputs.study import Study
from proofglass.raters.solve.inference import shuffled
from proofglass.raters.solve.kernels import mark_missed

_REWEIGHTINGS = 400


@dataclass(frozen=True)
class Draws:
    """Counts by chance. A residual is an item's mark, less its chance given how many of each group rated it."""

    counts: np.ndarray
    residuals: np.ndarray
    """Each draw's, summed over the items."""
    by_item: np.ndarray
    """Each item's, summed over the draws."""
    squares: np.ndarray

    @classmethod
    def of(cls, marks: Iterable[np.ndarray]) -> Self:
        counts, residuals, by_item, squares = [], [], np.zeros(1), np.zeros(1)
        for missed, chance in marks:
            residual = missed - chance
            counts.append(missed.sum(axis=0))
            residuals.append(residual.sum(axis=0))
            by_item, squares = by_item + residual, squares + np.einsum("ik,ik->k", residual, residual)
        return cls(np.array(counts), np.array(residuals), by_item, squares)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(
            np.concatenate([part.counts for part in parts]),
            np.concatenate([part.residuals for part in parts]),
            np.sum([part.by_item for part in parts], axis=0),
            np.sum([part.squares for part in parts], axis=0),
        )

    @property
    def own_variance(self) -> np.ndarray:
        """The sum of the items' variances, which would be the count's if they did not go together."""
        draws = len(self.counts)
        return np.maximum(self.squares - (self.by_item**2).sum(axis=0) / draws, 0) / (draws - 1)


class Ballot:
    def __init__(self, study: Study, harmful: np.ndarray, safe: np.ndarray | None) -> None:
        order = np.argsort(study.item, kind="stable")
        self._item, self._rater, self._vote = study.item[order], study.rater[order], 2.0 * harmful[order] - 1
        self._starts = np.append(0, np.bincount(study.item).cumsum())
        groups, kind = np.unique(np.column_stack(list(study.groups.values())), axis=0, return_inverse=True)
        self._groups, self._kind = groups.astype(float), kind.ravel().astype(np.uint32)
        self._safe = np.zeros(len(study.items), dtype=bool) if safe is None else safe
        self._least = study.design.min_group
        # The normal curve will do for these, since they only tell one shuffle's chances from another's.
        size, share = np.diff(self._starts)[self._item], study.means(harmful)[0][self._item]
        heads = np.arange(1, len(size) + 1) - self._starts[self._item]
        variance = heads * share * (1 - share) * (size - heads) / np.maximum(size - 1, 1)
        self._odds = special.ndtr((heads * share - heads // 2 - 0.5) / np.sqrt(variance + 1e-9))

    def count(self) -> np.ndarray:
        return self._marks(self._kind, self._vote)[0].sum(axis=0)

    def relabelled(self, shard: range, seed: int) -> Draws:
        """Shuffle whole raters' demographics."""
        orders = shuffled(len(self._kind), shard, seed)
        return Draws.of(self._marks(self._kind[places], self._vote) for places in orders)

    def dealt(self, generator: np.random.Generator) -> Draws:
        """Deal each item's votes among its own raters."""
        draws = int(np.clip(10_000_000 // len(self._item), 20, 400))
        orders = (np.argsort(self._item + generator.random(len(self._item))) for _ in range(draws))
        return Draws.of(self._marks(self._kind, self._vote[order]) for order in orders)

    def spread(self, generator: np.random.Generator) -> np.ndarray:
        """Return the standard error of a count less its chance, by a Bayesian bootstrap of raters.

        Two shuffles stand in for chance. Their own noise is independent, so it drops out of the covariance.
        """
        pairs = []
        for _ in range(_REWEIGHTINGS):
            vote = self._vote * generator.exponential(size=len(self._kind))[self._rater]
            kinds = (self._kind, generator.permutation(self._kind), generator.permutation(self._kind))
            count, *by_chance = (self._marks(kind, vote)[0].sum(axis=0) for kind in kinds)
            pairs.append(count - by_chance)
        first, second = np.moveaxis(pairs - np.mean(pairs, axis=0), 1, 0)
        return np.sqrt(np.maximum((first * second).mean(axis=0), 0))

    def _marks(self, kind: np.ndarray, vote: np.ndarray) -> np.ndarray:
        found, kinds = np.zeros((2, len(self._safe), self._groups.shape[1] + 2)), kind.take(self._rater)
        mark_missed(self._starts, kinds, vote, self._groups, self._least, self._safe, self._odds, found)
        return found
