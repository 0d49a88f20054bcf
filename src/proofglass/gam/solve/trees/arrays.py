"""What the compiled search works on.

A *variable* is a feature, or several that change together, and has a finite list of *choices*. The choices of all
variables are numbered in one run, with a spare number after each variable's. A *literal* is one side of a test: twice
its number for the left, and one more for the right.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from proofglass.gam.model.structure import Floats, Ints, Mask, TreesTerm
from proofglass.gam.solve.compiled import inlined, kernel

BITS = 62
PLUS, MINUS, MISSED, MET = range(4)
"""A *goal* is a row of four numbers: the output that counts, the one that counts against, the sum from which the goal
is surely missed, and the sum below which it is surely met. Between the two, only rounding decides."""
MOST_PROOF = 1 << 22
_MOST_WORDS = 1 << 24
"""A search that needs a longer proof, or more words for its sets, ends as if time had run out."""


class Forest(NamedTuple):
    variables: Ints
    """The variable of each test."""
    starts: Ints
    """Where each test's spans start, and where the last one's end."""
    spans: Ints
    """`[span, 2]`: the first choice of a stretch that goes right, and the one after its last."""
    firsts: Ints
    """Each variable's first choice, and the end of the last."""
    roots: Ints
    nodes: Ints
    onward: Ints
    leaves: Ints
    """`[leaf, output]`. The last output is always zero."""
    feeds: Mask
    """`[tree, output]`: whether any leaf is not zero."""

    @property
    def size(self) -> int:
        """The number of variables."""
        return len(self.firsts) - 1


class Case(NamedTuple):
    """What the variables may do, starting from one row."""

    own: Ints
    allowed: Mask
    costs: Floats
    """Of each choice. Only the row's own are free."""
    prices: Floats
    """The cost of each literal's cheapest choice."""
    barred: Mask
    """`[set, variable]`: variables that may not all change."""


def _record(whole: str, real: str = "") -> np.dtype:
    return np.dtype(
        [(name, "i8") for name in whole.split()] + [(name, "f8") for name in real.split()], align=True
    )


class Work(NamedTuple):
    """Room for one search at a time.

    A search merges the choices that none of its tests tells apart into *classes*. A set of a variable's classes is
    some words of `BITS` bits, and class `k` of word `w` has the number `64 * w + k`.
    """

    state: np.ndarray
    best: Ints
    """The witness, as a choice for each variable."""
    proof: Ints
    variables: np.ndarray
    class_of: Ints
    """For each choice, its place among its variable's classes."""
    classes: np.ndarray
    links: np.ndarray
    masks: Ints
    leaves: np.ndarray
    trees: np.ndarray
    goals: np.ndarray
    boxes: Ints
    """The box at each depth, one after the other."""
    scratch: Ints
    scores: Ints
    """For each literal."""
    frames: np.ndarray
    trail: Ints
    """Trees that moved on, with the leaves that they left."""


_STATE = _record("steps next_look mark words trail", "deadline best_cost doubtful_cost")
"""Steps taken, the step at which the clock is next read, the last mark given out, and the sizes of box and trail."""
_VARIABLE = _record("first end point choice mark link seen open harm", "floor paid")
"""Its words; the class and the choice of the input that is tried; and the cost of its cheapest class in the box."""
_CLASS = _record("choice regret", "cost worth")
"""Its cheapest choice; how far taking it lifts a goal's bound; and that for all goals, as shares of their room."""
_LINK = _record("literal parent variable mask lacking")
"""An open test on a path, where the classes are that pass it and all above it, and the last link that the input lacks.
Link 0 is the empty path."""
_LEAF = _record("value link")
_TREE = _record("first lowest end goal gap")
"""Its leaves in reach, and how much more than the lowest it adds at the input that is tried."""
_GOAL = _record("settled bound first end")
"""What the trees with one value add, the bound on the sum, and its other trees."""
_FRAME = _record("code trail is_second")


def forest_of(term: TreesTerm, sizes: Sequence[int]) -> Forest:
    """Return the trees over one variable for each feature, with so many choices. Its bins are the first of them."""
    firsts, lengths = np.append(0, np.cumsum(np.add(sizes, 1))), np.diff(term.starts)
    # A test that ends on its right needs an end for its last span.
    edges, is_odd = term.edges + firsts[term.reads].repeat(lengths), lengths % 2 == 1
    edges = np.insert(edges, term.starts[1:][is_odd], firsts[term.reads[is_odd] + 1] - 1)
    starts = np.append(0, np.cumsum((lengths + 1) // 2))
    leaves, feeds = np.pad(term.leaves, ((0, 0), (0, 1))), np.pad(term.reach, ((0, 0), (0, 1))) > 0
    return Forest(
        term.reads, starts, edges.reshape(-1, 2), firsts, term.roots, term.nodes, term.onward, leaves, feeds
    )


def with_tests(forest: Forest, variable: int, rights: Sequence[Mask]) -> Forest:
    """Return it with further tests of a variable, each given by whether each choice goes right."""
    first = forest.firsts[variable]
    spans = [
        first + np.flatnonzero(np.diff(right, prepend=False, append=False)).reshape(-1, 2) for right in rights
    ]
    return forest._replace(
        variables=np.append(forest.variables, np.full(len(rights), variable)),
        starts=np.append(forest.starts, forest.starts[-1] + np.cumsum(list(map(len, spans)), dtype=np.int64)),
        spans=np.concatenate([forest.spans, *spans]),
    )


@inlined
def goes_right(forest: Forest, test: int, choice: int) -> int:
    inside = 0
    for span in range(forest.starts[test], forest.starts[test + 1]):
        inside |= (forest.spans[span, 0] <= choice) & (choice < forest.spans[span, 1])
    return inside


@kernel
def going_right(forest: Forest, choices: Ints) -> Mask:
    """Return whether each test goes right for these choices, one for each variable."""
    found = np.zeros(len(forest.variables), np.bool_)
    for test in range(len(found)):
        found[test] = goes_right(forest, test, choices[forest.variables[test]])
    return found


def free_case(forest: Forest, own: Ints, allowed: Mask) -> Case:
    """Return the case in which every change costs 1."""
    costs, prices = np.ones(len(allowed)), np.empty(2 * len(forest.variables))
    costs[own], prices[::2] = 0, going_right(forest, own)
    prices[1::2] = 1 - prices[::2]
    return Case(own, allowed | (costs == 0), costs, prices, np.zeros((0, forest.size), dtype=bool))


def priced_case(forest: Forest, own: Ints, costs: Floats, barred: Mask) -> Case:
    """Return the case in which choices have these costs, which are infinite if they are not allowed."""
    least = [costs]  # Row k has the least of the 2^k costs from each choice on.
    while (width := 1 << (len(least) - 1)) < np.diff(forest.firsts).max():
        least.append(np.minimum(least[-1], np.append(least[-1][width:], np.full(width, np.inf))))
    table, lengths = np.array(least), np.diff(forest.starts)
    prices = np.full((len(lengths), 2), np.inf)
    # The stretches that go left lie before, between and after the spans.
    before = np.insert(forest.spans[:, 1], forest.starts[:-1], forest.firsts[forest.variables])
    after = np.insert(forest.spans[:, 0], forest.starts[1:], forest.firsts[forest.variables + 1])
    for side, (low, high) in enumerate((np.array([before, after]), forest.spans.T)):
        level = np.log2(np.maximum(high - low, 1)).astype(int)
        found = np.where(high > low, np.minimum(table[level, low], table[level, high - (1 << level)]), np.inf)
        np.minimum.at(prices[:, side], np.arange(len(lengths)).repeat(lengths + 1 - side), found)
    return Case(own, np.isfinite(costs), costs, prices.ravel(), barred)


def work_for(forest: Forest, goals: int) -> Work:
    """Return room for searches with up to so many goals. Memory that no search reaches is never touched."""
    choices, nodes = int(forest.firsts[-1]), goals * len(forest.nodes) + 1
    widths = np.diff(forest.firsts) // BITS + 1
    words = int(widths.sum())
    return Work(
        state=np.zeros(1, _STATE),
        best=np.zeros(forest.size, np.int64),
        proof=np.empty(MOST_PROOF, np.int32),
        variables=np.zeros(forest.size, _VARIABLE),
        class_of=np.zeros(choices, np.int64),
        classes=np.zeros(64 * words, _CLASS),
        links=np.zeros(nodes, _LINK),
        masks=np.empty(min(nodes * int(widths.max()), _MOST_WORDS), np.int64),
        leaves=np.empty(nodes, _LEAF),
        trees=np.empty(goals * len(forest.roots), _TREE),
        goals=np.zeros(goals, _GOAL),
        boxes=np.empty(min((choices + 3) * words, _MOST_WORDS), np.int64),
        scratch=np.empty(words, np.int64),
        scores=np.zeros(2 * len(forest.variables), np.int64),
        frames=np.empty(choices + 2, _FRAME),
        trail=np.empty((nodes, 2), np.int64),
    )
