"""The background of a sum of trees, as counts on each leaf's path, and exact SHAP values against it."""

import itertools
import math

import numpy as np

from proofglass.gam.model.structure import MOST_PATH_FEATURES, Floats, Ints, PathCounts, TreesTerm

MOST_STORED = 4_000_000
"""A background that could take more counts than this is not kept in a model's file."""
_MOST_COUNTS = 30_000_000
_MOST_VISITS = 1_000_000_000
_FEWEST_ROWS = 20
_ROWS_AT_ONCE = 256
_SIZES = range(MOST_PATH_FEATURES + 1)
_WORTHS = np.array([[a and 1 / (a * math.comb(a + b, a)) for b in _SIZES] for a in _SIZES])


def path_widths(term: TreesTerm) -> Ints:
    """Return how many features lie on each leaf's path."""
    from proofglass.gam.model.walking import paths

    return paths(term.reads, term.roots, term.nodes, term.onward)[1][term.nodes < 0]


def most_counts(term: TreesTerm, rows: int) -> float:
    return float(np.minimum(2.0 ** path_widths(term), rows).sum())


def count_paths(term: TreesTerm, columns: Floats) -> PathCounts:
    """Summarise these rows, or as many of them, evenly spaced, as the limits allow."""
    from proofglass.gam.model.walking import paths, strays

    rows = min(columns.shape[1], _MOST_VISITS // len(term.leaves), _MOST_COUNTS // np.diff(term.roots).max())
    while rows > _FEWEST_ROWS and most_counts(term, rows) > _MOST_COUNTS:
        rows = max(rows * 3 // 4, _FEWEST_ROWS)
    bins = np.ascontiguousarray(term.bins(columns[:, np.arange(rows) * columns.shape[1] // rows]).T)
    places, tests = (
        paths(term.reads, term.roots, term.nodes, term.onward)[0],
        (term.reads, term.starts, term.edges),
    )
    sizes, patterns, counts = [], [], []
    for root, end in itertools.pairwise(term.roots):
        masks = strays(tests, term.nodes, term.onward, places, root, end, bins)[term.nodes[root:end] < 0]
        masks.sort()
        is_first = np.column_stack([np.ones(len(masks), dtype=bool), masks[:, 1:] != masks[:, :-1]])
        sizes.append(is_first.sum(axis=1))
        patterns.append(masks[is_first])
        counts.append(np.diff(np.flatnonzero(is_first), append=masks.size))
    return PathCounts(
        np.append(0, np.cumsum(np.concatenate(sizes))), *map(np.concatenate, (patterns, counts))
    )


def tree_shap(term: TreesTerm, columns: Floats) -> tuple[Floats, Floats]:
    """Return `[feature, row, output]` SHAP values, and the background's mean score."""
    from proofglass.gam.model.walking import add_shap

    counts, bins = term.background, term.bins(columns)
    assert counts is not None
    tests, forest = (term.reads, term.starts, term.edges), (term.roots, term.nodes, term.onward, term.leaves)
    parts = []
    for start in range(0, max(len(bins), 1), _ROWS_AT_ONCE):
        part = np.ascontiguousarray(bins[start : start + _ROWS_AT_ONCE].T)
        parts.append(np.zeros((len(columns), part.shape[1], term.leaves.shape[1])))
        add_shap(tests, forest, tuple(counts), _WORTHS, part, parts[-1])
    # A leaf's entries are in order, so the rows that reach it come first.
    firsts, scale = counts.starts[:-1], term.step / counts.rows
    reaching = np.where(counts.strays[firsts] == 0, counts.counts[firsts], 0)
    return np.concatenate(parts, axis=1) * scale, reaching.astype(float) @ term.leaves * scale
