"""Compiled walks of rows through the arrays of a `TreesTerm`."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

Ints = NDArray[np.integer]
Floats = NDArray[np.float64]
Tests = tuple[Ints, Ints, Ints]
"""A term's `reads`, `starts` and `edges`."""


@njit(cache=True, nogil=True)
def _goes_right(starts: Ints, edges: Ints, test: int, bin_: int) -> int:
    passed = 0
    for k in range(starts[test], starts[test + 1]):
        passed += edges[k] <= bin_
    return passed & 1


@njit(cache=True, nogil=True)
def add_leaves(tests: Tests, roots: Ints, nodes: Ints, onward: Ints, leaves: Ints, bins: Ints) -> Ints:
    reads, starts, edges = tests
    sums = np.zeros((len(bins), leaves.shape[1]), np.int64)
    for root in roots[:-1]:
        for row in range(len(bins)):
            node = root
            while nodes[node] >= 0:
                test = nodes[node]
                node = onward[node] if _goes_right(starts, edges, test, bins[row, reads[test]]) else node + 1
            for output in range(leaves.shape[1]):
                sums[row, output] += leaves[onward[node], output]
    return sums


@njit(cache=True, nogil=True)
def paths(reads: Ints, roots: Ints, nodes: Ints, onward: Ints) -> tuple[Ints, Ints, Ints]:
    """Number the features of each path in the order in which it first reads them.

    Return each split's number for its feature, how many features lie above each node, and the split above it that
    was the last to bring a new one, or -1.
    """
    places, widths, newest = np.zeros_like(nodes), np.zeros_like(nodes), np.zeros_like(nodes)
    for root in roots[:-1]:
        newest[root] = -1
    for node in range(len(nodes)):
        if nodes[node] >= 0:
            above = newest[node]
            while above >= 0 and reads[nodes[above]] != reads[nodes[node]]:
                above = newest[above]
            places[node] = widths[node] if above < 0 else places[above]
            for child in (node + 1, onward[node]):
                widths[child] = widths[node] + (above < 0)
                newest[child] = node if above < 0 else newest[node]
    return places, widths, newest


@njit(cache=True, nogil=True)
def strays(tests: Tests, nodes: Ints, onward: Ints, places: Ints, root: int, end: int, bins: Ints) -> Ints:
    """Return `[node, row]` for one tree: the features on which a row leaves the node's path, as a bit mask.

    `bins` are by `[feature, row]`.
    """
    reads, starts, edges = tests
    found = np.zeros((end - root, bins.shape[1]), np.int64)
    for node in range(root, end):
        test = nodes[node]
        if test >= 0:
            for row in range(bins.shape[1]):
                right = _goes_right(starts, edges, test, bins[reads[test], row])
                before = found[node - root, row]
                found[node + 1 - root, row] = before | right << places[node]
                found[onward[node] - root, row] = before | (1 - right) << places[node]
    return found


@njit(cache=True, nogil=True)
def add_shap(
    tests: Tests,
    forest: tuple[Ints, Ints, Ints, Ints],
    counts: tuple[Ints, Ints, Ints],
    worths: Floats,
    bins: Ints,
    values: Floats,
) -> None:
    """Add to `values[feature, row, output]` the SHAP values against each background row, in steps.

    A mixture of two rows reaches a leaf if it takes from each the features on which the other strays from its path.
    `worths[a, b]` is the Shapley value of one of `a` players who must all join, while `b` others stay out.
    """
    (roots, nodes, onward, leaves), (starts, patterns, weights) = forest, counts
    places, widths, newest = paths(tests[0], roots, nodes, onward)
    shares = np.zeros(len(worths))
    for tree in range(len(roots) - 1):
        own = strays(tests, nodes, onward, places, roots[tree], roots[tree + 1], bins)
        for node in range(roots[tree], roots[tree + 1]):
            for row in range(bins.shape[1] if nodes[node] < 0 else 0):
                leaf, mine, loss = onward[node], own[node - roots[tree], row], 0.0
                against = _bits(mine)
                for k in range(starts[leaf], starts[leaf + 1]):
                    if not patterns[k] & mine:
                        size = _bits(patterns[k])
                        loss += weights[k] * worths[against, size]
                        for place in range(widths[node]):
                            shares[place] += weights[k] * worths[size, against] * (patterns[k] >> place & 1)
                above = newest[node]
                while above >= 0:
                    share = -loss if mine >> places[above] & 1 else shares[places[above]]
                    for output in range(leaves.shape[1]):
                        values[tests[0][nodes[above]], row, output] += share * leaves[leaf, output]
                    shares[places[above]], above = 0, newest[above]


@njit(cache=True, nogil=True)
def _bits(mask: int) -> int:
    count = 0
    while mask:
        mask, count = mask & (mask - 1), count + 1
    return count
