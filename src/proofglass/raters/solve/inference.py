"""Tests with the rater as the unit: whole raters are permuted."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numba
import numpy as np
from scipy import sparse

from proofglass.core.executor import allowed_threads, map_shards
from proofglass.raters.inputs.study import Study
from proofglass.raters.solve import kernels
from proofglass.raters.solve.agreement import Panel

_SHARD = 1024
_TIE = 1e-5
_LEVELS = {"nominal": kernels.NOMINAL, "ordinal": kernels.ORDINAL, "interval": kernels.INTERVAL}


class Tests(NamedTuple):
    gai: np.ndarray
    higher: np.ndarray


def shards_of(permutations: int) -> list[range]:
    return [range(start, min(start + _SHARD, permutations)) for start in range(0, permutations, _SHARD)]


def shuffled(raters: int, shard: range, seed: int) -> np.ndarray:
    """Return each rater's place in each permutation of a shard."""
    generator = np.random.default_rng([seed, shard.start])
    return generator.permuted(np.tile(np.arange(raters, dtype=np.int32), (len(shard), 1)), axis=1)


class Orderings:
    """A panel as the kernel reads it."""

    def __init__(self, panel: Panel) -> None:
        # On an interval scale the panel's first layer is the count already.
        layers = [panel.matrix] if panel.level == "interval" else [panel.rated, panel.matrix]
        columns = sparse.vstack(layers, format="csc")
        self.raters, self._level = columns.shape[1], _LEVELS[panel.level]
        self._whole = columns.sum(axis=1).reshape(-1, panel.rated.shape[0])
        wins = np.full(self.raters, np.nan) if panel.wins is None else panel.wins.astype(float)
        # Unsigned positions spare the kernel a test for negative ones.
        self._parts = (
            columns.indptr.astype(np.uint64),
            columns.indices.astype(np.uint32),
            columns.data,
            wins,
        )

    def leading(self, orders: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Return `[order, size, test]` for the groups that lead each order. What is not defined is NaN."""
        found = np.empty((len(orders), len(sizes), len(Tests._fields)))
        orders, layers = np.ascontiguousarray(orders), tuple(range(len(self._whole)))
        kernels.leading_groups(orders, sizes, self._parts, self._whole, layers, self._level, found)
        return np.where(np.isfinite(found), found, np.nan)

    def of(self, members: np.ndarray) -> np.ndarray:
        return self.leading(np.flatnonzero(members)[None], members.sum(keepdims=True))[0, 0]


@dataclass(frozen=True)
class _Shuffler:
    orderings: Orderings
    sizes: np.ndarray
    seed: int

    def __call__(self, shard: range) -> np.ndarray:
        """A group's null distribution depends only on its size."""
        threads = allowed_threads(vars(numba.config)["NUMBA_NUM_THREADS"])
        parts = np.array_split(shuffled(self.orderings.raters, shard, self.seed), 4 * threads)
        with ThreadPoolExecutor(threads) as pool:
            found = pool.map(lambda places: self.orderings.leading(np.argsort(places), self.sizes), parts)
            return np.concatenate(list(found))


def permute(study: Study, keep: np.ndarray, members: np.ndarray, permutations: int, seed: int) -> Tests:
    """Return the two-sided p-values of each column of `[rater, group]`."""
    orderings, (sizes, like) = (
        Orderings(Panel(study, keep)),
        np.unique(members.sum(axis=0), return_inverse=True),
    )
    observed = np.array([orderings.of(inside) for inside in members.T])
    shards = map_shards(_Shuffler(orderings, sizes, seed), shards_of(permutations), "Permuting")
    null = np.concatenate(list(shards))[:, like]
    tails = np.minimum((null >= observed - _TIE).sum(axis=0), (null <= observed + _TIE).sum(axis=0))
    p = np.minimum(2 * (tails + 1) / ((~np.isnan(null)).sum(axis=0) + 1), 1)
    return Tests(*np.where(np.isnan(observed), np.nan, p).T)
