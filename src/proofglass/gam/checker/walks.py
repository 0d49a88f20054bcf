"""The checker's compiled loops over trees. They share nothing with the solver's, nor with the model's own scoring."""

import numpy as np
from numba import njit

from proofglass.gam.model.structure import Floats, Ints

TEST, LEFT, RIGHT = range(3)
"""A node is a row of three numbers. A leaf has the test -1, and its row of values as `LEFT`."""
BOTH = 2
WIDTH = 63
"""Choices in a word."""
_compiled = njit(cache=True)


@_compiled
def link(tests: Ints) -> tuple[Ints, Ints]:
    """Return the nodes and the roots of trees that are listed parent first, and left before right."""
    nodes, roots, waiting = np.zeros((len(tests), 3), np.int64), [0], [0]
    waiting.pop()
    leaves = 0
    for k in range(len(tests)):
        nodes[k, TEST], nodes[k, LEFT] = tests[k], k + 1 if tests[k] >= 0 else leaves
        leaves += tests[k] < 0
        if tests[k] >= 0:
            waiting.append(k)
        elif waiting:
            nodes[waiting.pop(), RIGHT] = k + 1
        else:
            roots.append(k + 1)
    return nodes, np.array(roots[:-1])


@_compiled
def side(starts: Ints, edges: Ints, test: int, bin_: int) -> int:
    k = starts[test]
    while k < starts[test + 1] and edges[k] <= bin_:
        k += 1
    return (k - starts[test]) % 2


@_compiled
def add_up(
    nodes: Ints, roots: Ints, values: Ints, reads: Ints, starts: Ints, edges: Ints, bins: Ints
) -> Ints:
    """Return `[row, output]` for `[feature, row]` bins."""
    sums = np.zeros((bins.shape[1], values.shape[1]), np.int64)
    for row in range(len(sums)):
        for node in roots:
            while nodes[node, TEST] >= 0:
                test = nodes[node, TEST]
                node = nodes[node, LEFT + side(starts, edges, test, bins[reads[test], row])]
            for output in range(values.shape[1]):
                sums[row, output] += values[nodes[node, LEFT], output]
    return sums


@_compiled
def list_paths(
    nodes: Ints, roots: Ints, owners: Ints, sides: Ints, prices: Floats, budget: float, cap: int
) -> tuple[Ints, Ints]:
    """Return the leaves in reach as rows of tree, leaf and last step, and the steps as rows of literal and step before.

    `sides` says where each test goes, and `prices` what each literal costs its variable at the least.
    """
    leaves, steps = np.empty((len(nodes), 3), np.int64), np.empty((2 * len(nodes), 2), np.int64)
    stack, paid = np.empty((len(nodes) + 1, 2), np.int64), np.zeros(len(owners) and owners.max() + 1)
    found, taken = 0, 0
    for tree in range(len(roots)):
        stack[0, 0], stack[0, 1], height = roots[tree], -1, 1
        while height:
            height -= 1
            node, last, cost, changes = stack[height, 0], stack[height, 1], 0.0, 0
            for is_clearing in (False, True):
                step = last
                while step >= 0:
                    owner, price = owners[steps[step, 0] // 2], prices[steps[step, 0]]
                    if not is_clearing and price > paid[owner]:
                        cost, changes = cost + price - paid[owner], changes + (paid[owner] == 0)
                    paid[owner], step = 0 if is_clearing else max(paid[owner], price), steps[step, 1]
            if cost >= budget * (1 + 1e-12) or changes > cap:
                continue
            while nodes[node, TEST] >= 0 and sides[nodes[node, TEST]] != BOTH:
                node = nodes[node, LEFT + sides[nodes[node, TEST]]]
            if nodes[node, TEST] < 0:
                leaves[found, 0], leaves[found, 1], leaves[found, 2] = tree, nodes[node, LEFT], last
                found += 1
            for way in range(2 if nodes[node, TEST] >= 0 else 0):
                steps[taken, 0], steps[taken, 1] = 2 * nodes[node, TEST] + way, last
                stack[height, 0], stack[height, 1] = nodes[node, LEFT + way], taken
                height, taken = height + 1, taken + 1
    return leaves[:found], steps[:taken]


@_compiled
def mark_sides(starts: Ints, edges: Ints, test_rows: Ints, bins: Ints, first: int, masks: Ints) -> None:
    """Mark in `masks[2 * row + side]`, from the word `first` on, which of a variable's choices take each side."""
    for k in range(len(test_rows)):
        test, row = test_rows[k, 0], test_rows[k, 1]
        for choice in range(len(bins)):
            other = 1 - side(starts, edges, test, bins[choice])
            masks[2 * row + other, first + choice // WIDTH] &= ~(1 << choice % WIDTH)


@_compiled
def cheapest_sides(starts: Ints, edges: Ints, tests: Ints, bins: Ints, costs: Floats, prices: Floats) -> None:
    """Lower each literal's price to the cost of the first of these choices that takes it."""
    for test in tests:
        own = side(starts, edges, test, bins[0])
        prices[2 * test + own] = 0
        for choice in range(1, len(bins)):
            if side(starts, edges, test, bins[choice]) != own:
                prices[2 * test + 1 - own] = min(prices[2 * test + 1 - own], costs[choice])
                break


@_compiled
def boxes_of(last_steps: Ints, steps: Ints, masks: Ints) -> Ints:
    """Return the choices that reach each leaf. The steps' literals are rows of `masks`."""
    boxes = np.full((len(last_steps), masks.shape[1]), -1)
    for k in range(len(boxes)):
        step = last_steps[k]
        while step >= 0:
            for word in range(masks.shape[1]):
                boxes[k, word] &= masks[steps[step, 0], word]
            step = steps[step, 1]
    return boxes


@_compiled
def shap(
    nodes: Ints,
    roots: Ints,
    values: Floats,
    tests: tuple[Ints, Ints, Ints],
    background: tuple[Ints, Ints, Ints],
    weights: Floats,
    bins: Ints,
    found: Floats,
) -> None:
    """Add one row's SHAP values against each background row to `found[feature]`, by Shapley's formula at each leaf.

    A coalition reaches the leaf if it has every feature on which the background row strays from the path, and none on
    which this row does. `weights[n, k]` is the chance that just some given `k` of `n` players come before one.
    """
    (reads, starts, edges), (firsts, patterns, counts) = tests, background
    path, stack = np.zeros(len(weights), np.int64), np.zeros((len(nodes) + 1, 3), np.int64)
    for root in roots:
        stack[0, 0], stack[0, 1], stack[0, 2], height = root, 0, 0, 1
        while height:
            height -= 1
            node, length, mine = stack[height, 0], stack[height, 1], stack[height, 2]
            test, leaf = nodes[node, TEST], nodes[node, LEFT]
            if test >= 0:
                path[length], place = reads[test], 0
                while path[place] != reads[test]:
                    place += 1
                own = side(starts, edges, test, bins[reads[test]])
                for way in range(2):
                    stack[height, 0], stack[height, 1] = nodes[node, LEFT + way], max(length, place + 1)
                    stack[height, 2], height = mine | (way != own) << place, height + 1
                continue
            for k in range(firsts[leaf], firsts[leaf + 1] if values[leaf] else 0):
                if not patterns[k] & mine:
                    needed, players = 0, 0
                    for place in range(length):
                        needed, players = (
                            needed + (patterns[k] >> place & 1),
                            players + ((patterns[k] | mine) >> place & 1),
                        )
                    for place in range(length):
                        if patterns[k] >> place & 1:
                            found[path[place]] += values[leaf] * counts[k] * weights[players, needed - 1]
                        elif mine >> place & 1:
                            found[path[place]] -= values[leaf] * counts[k] * weights[players, needed]
