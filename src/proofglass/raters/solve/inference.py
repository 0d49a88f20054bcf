"""Tests with the rater as the unit: whole raters are permuted."""

from dataclasses import dataclass

import numpy as np

from proofglass.core.executor import map_shards
from proofglass.raters.inputs.study import Study
from proofglass.raters.solve.agreement import Panel, Statistics

_SHARD = 1024


@dataclass(frozen=True)
class _Shuffler:
    panel: Panel
    raters: int
    sizes: np.ndarray
    seed: int

    def __call__(self, shard: range) -> np.ndarray:
        """Return `[size, statistic, permutation]`. A group's null distribution depends only on its size."""
        generator = np.random.default_rng([self.seed, shard.start])
        places = generator.permuted(np.tile(np.arange(self.raters, dtype=np.int32), (len(shard), 1)), axis=1)
        batches = [
            np.ascontiguousarray(places[k : k + self.panel.batch].T)
            for k in range(0, len(shard), self.panel.batch)
        ]
        return np.concatenate(
            [[self.panel.statistics(batch < size) for size in self.sizes] for batch in batches], axis=2
        )


def permute(
    study: Study, keep: np.ndarray, members: np.ndarray, permutations: int, seed: int
) -> tuple[Statistics, Statistics]:
    """Return each group's two-sided p-values, and what groups of its size get on average by chance."""
    panel, (sizes, like) = (
        Panel(study, keep, single=True),
        np.unique(members.sum(axis=0), return_inverse=True),
    )
    shards = [range(start, min(start + _SHARD, permutations)) for start in range(0, permutations, _SHARD)]
    shuffler = _Shuffler(panel, len(study.raters), sizes, seed)
    null = np.concatenate(list(map_shards(shuffler, shards, "Permuting")), axis=2)[like]
    observed, defined = np.array(panel.statistics(members)).T[:, :, None], (~np.isnan(null)).sum(axis=2)
    tails = np.minimum((null >= observed - 1e-5).sum(axis=2), (null <= observed + 1e-5).sum(axis=2))
    p = np.where(np.isnan(observed[:, :, 0]), np.nan, np.minimum(2 * (tails + 1) / (defined + 1), 1))
    return Statistics(*p.T), Statistics(*(np.nansum(null, axis=2) / np.maximum(defined, 1)).T)
