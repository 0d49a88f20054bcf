"""Agreement inside a group and with everyone else, for many groups of raters at once.

Everything is a function of each item's counts (or, for numbers, its sum and sum of squares). So a batch of
groups is one sparse product, and a million continuous ratings need no table of values by values.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse, stats

from proofglass.raters.inputs.study import Study
from proofglass.raters.model.evidence import MOST_RANKED


class Statistics(NamedTuple):
    irr: np.ndarray
    xrr: np.ndarray
    gai: np.ndarray
    higher: np.ndarray


class Panel:
    """Some of a study's ratings.

    `rated[item, rater]` says who rated what. `matrix` has a layer of that shape for each answer, or on an interval
    scale for the count, the value and its square. `wins` is how many ratings of the same items each rater's exceed.
    """

    def __init__(self, study: Study, keep: np.ndarray | slice = slice(None)) -> None:
        item, rater, value = (
            np.unique(study.item[keep], return_inverse=True)[1],
            study.rater[keep],
            study.value[keep],
        )
        self._shape = items, raters = int(item.max(initial=0)) + 1, len(study.raters)
        kinds, kind = np.unique(value, return_inverse=True)
        self.level = "interval" if len(kinds) > MOST_RANKED and study.level == "ordinal" else study.level
        if self.level == "interval":
            if study.level == "ordinal":
                value = midranks(np.bincount(kind, np.bincount(item)[item] > 1))[kind]
            value = (value - value.mean()) / (value.std() or 1) if len(value) else value
            layers: list[tuple[np.ndarray | int, np.ndarray]] = [
                (0, np.ones(len(item))),
                (1, value),
                (2, value**2),
            ]
        else:
            layers = [(kind, np.ones(len(item)))]
        self._depth = 3 if self.level == "interval" else max(len(kinds), 1)

        def matrix(depth: int, parts: list[tuple[np.ndarray | int, np.ndarray]]) -> sparse.csr_array:
            rows = np.concatenate([layer * items + item for layer, _ in parts])
            data = np.concatenate([weights for _, weights in parts])
            return sparse.csr_array((data, (rows, np.tile(rater, len(parts)))), (depth * items, raters))

        self.matrix = matrix(self._depth, layers)
        self._all = self.matrix.sum(axis=1).reshape(self._depth, items, 1)
        self._size = self._count(self._all)
        self.wins = (
            None if study.harm is None else np.bincount(rater, _within_ranks(item, study.harm[keep]), raters)
        )
        self._pairs = item, rater

    @property
    def rated(self) -> sparse.csr_array:
        return sparse.csr_array((np.ones(len(self._pairs[0])), self._pairs), self._shape)

    def statistics(self, members: np.ndarray) -> Statistics:
        """Return the statistics of each column of `[rater, group]`. What is not defined is NaN."""
        members = np.ascontiguousarray(members, dtype=float)
        inside = (self.matrix @ members).reshape(self._depth, self._shape[0], -1)
        outside, m = self._all - inside, self._count(inside)
        others = self._size - m
        pairs = m * others
        with np.errstate(all="ignore"):
            paired = (m > 1).astype(float)
            totals = np.einsum("kib,ib->kb", inside, paired)
            ranks = midranks(totals)
            observed = np.einsum(
                "ib,ib->b", self._apart(inside, inside, m * m, ranks), paired / np.maximum(m - 1, 1)
            )
            n = self._count(totals)
            irr = 1 - observed * (n - 1) / self._expected(totals, totals, ranks)
            both = (pairs > 0).astype(float)
            ours, theirs = (np.einsum("kib,ib->kb", side, both) for side in (inside, outside))
            ranks, n, rest = midranks(ours + theirs), self._count(ours), self._count(theirs)
            shares = self._apart(inside, outside, pairs, ranks) / np.maximum(pairs, 1)
            xrr = 1 - (self._size[:, 0] @ shares) / (n + rest) * n * rest / self._expected(
                ours, theirs, ranks
            )
            higher = np.full(len(irr), np.nan)
            if self.wins is not None:
                higher = (self.wins @ members - np.einsum("ib,ib->b", m, m) / 2) / pairs.sum(axis=0)
            found = (irr, xrr, irr / xrr, higher)
        return Statistics(*(np.where(np.isfinite(values), values, np.nan) for values in found))

    def _count(self, layers: np.ndarray) -> np.ndarray:
        return layers[0] if self.level == "interval" else layers.sum(axis=0)

    def _apart(
        self, first: np.ndarray, second: np.ndarray, pairs: np.ndarray, ranks: np.ndarray
    ) -> np.ndarray:
        """Return each item's summed distance over all pairs of one rating from each side."""
        if self.level == "nominal":
            return pairs - np.einsum("kib,kib->ib", first, second)
        a = first if self.level == "interval" else _moments(first, ranks)
        b = a if second is first else second if self.level == "interval" else _moments(second, ranks)
        return a[0] * b[2] + a[2] * b[0] - 2 * a[1] * b[1]

    def _expected(self, first: np.ndarray, second: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        pairs = self._count(first) * self._count(second)
        expected = self._apart(first[:, None], second[:, None], pairs[None], ranks)[0]
        # Ratings that are all the same leave only rounding here, and then agreement is not defined.
        return np.where(expected > pairs * np.finfo(float).eps * 64, expected, np.nan)


def _moments(counts: np.ndarray, ranks: np.ndarray) -> list[np.ndarray]:
    return [
        counts.sum(axis=0),
        np.einsum("kib,kb->ib", counts, ranks),
        np.einsum("kib,kb->ib", counts, ranks**2),
    ]


def midranks(counts: np.ndarray) -> np.ndarray:
    """Krippendorff's ordinal distance is the squared difference of these, up to a factor."""
    return (counts.cumsum(axis=0) - counts / 2) / np.maximum(counts.sum(axis=0), 1) - 0.5


def _within_ranks(item: np.ndarray, harm: np.ndarray) -> np.ndarray:
    """Return how many ratings of the same item each rating exceeds, with ties and itself as halves."""
    levels, level = np.unique(harm, return_inverse=True)
    sizes = np.bincount(item)
    return stats.rankdata(item * len(levels) + level) - (sizes.cumsum() - sizes)[item] - 0.5
