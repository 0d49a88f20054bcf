"""The checker's view of a sum of trees, and of the inputs that a certificate is about."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from proofglass.core.verification import Refuted, Unavailable
from proofglass.gam.checker import walks
from proofglass.gam.checker.splits import Choices, Sums, replay
from proofglass.gam.checker.walks import BOTH, LEFT, TEST, WIDTH
from proofglass.gam.model.structure import MOST_PATH_FEATURES, Floats, Ints, TreesTerm

_MOST_WORDS = 100_000_000
_PRICED_CHOICES = 4096
_ORDERS = np.array(
    [
        [(k < n) and 1 / (n * math.comb(n - 1, k)) for k in range(MOST_PATH_FEATURES + 1)]
        for n in range(MOST_PATH_FEATURES + 2)
    ]
)


class Trees(NamedTuple):
    nodes: Ints
    roots: Ints
    values: Ints
    """`[leaf, output]`, in the term's steps."""
    reads: Ints
    starts: Ints
    edges: Ints

    def sides(self, feature: int, bin_: int) -> Ints:
        """Return where each test goes at this bin of a feature, and `BOTH` for those of other features."""
        passed = np.append(0, np.cumsum(self.edges <= bin_))
        return np.where(self.reads == feature, np.diff(passed[self.starts]) % 2, BOTH)

    def beside(self, nodes: Ints, roots: Ints, values: Ints) -> "Trees":
        """Return these trees and some more, which are numbered from zero."""
        shifted = nodes.copy()
        shifted[:, LEFT:] += np.where(nodes[:, [TEST]] < 0, len(self.values), len(self.nodes))
        return self._replace(
            nodes=np.vstack([self.nodes, shifted]),
            roots=np.append(self.roots, roots + len(self.nodes)),
            values=np.vstack([self.values, values]),
        )


@lru_cache(maxsize=2)
def trees_of(term: TreesTerm) -> Trees:
    nodes, roots = walks.link(term.nodes)
    return Trees(nodes, roots, term.leaves, term.reads, term.starts, term.edges)


def add_up(term: TreesTerm, bins: Ints) -> Floats:
    """Return `[row, output]` scores, which floats hold exactly."""
    return walks.add_up(*trees_of(term), bins).astype(float) * term.step


def shap(term: TreesTerm, bins: Ints, weights: Floats) -> tuple[Floats, Floats]:
    """Return `[feature, row]` SHAP values of each row's weighted outputs, and the background's mean scores."""
    trees, background = trees_of(term), term.background
    assert background is not None
    scale, found = term.step / background.rows, np.zeros(bins.T.shape)
    for own, weighting, values in zip(np.ascontiguousarray(bins.T), weights, found, strict=True):
        walks.shap(
            trees.nodes,
            trees.roots,
            trees.values @ weighting,
            trees[3:],
            tuple(background),
            _ORDERS,
            own,
            values,
        )
    reaching = np.add.reduceat(background.counts * (background.strays == 0), background.starts[:-1])
    return found.T * scale, (reaching * scale) @ trees.values


class Variable(NamedTuple):
    """Features that change together. Their choices are in the order of cost, and the first is to stay."""

    bins: Mapping[int, Ints]
    costs: Floats


class Goal(NamedTuple):
    """That some trees' weighted outputs add up to less than a bar."""

    weights: Sequence[int]
    bar: int
    trees: slice = slice(None)


class Limits(NamedTuple):
    budget: float = np.inf
    cap: int | None = None
    barred: Sequence[set[int]] = ()
    """Sets of variables that may not all change."""


_NO_LIMITS = Limits()


class Inputs:
    """Every input that some variables make within some limits, and a certificate about them.

    The certificate splits on the model's tests. A split on changing names a variable by its feature. Those of several
    features are numbered on from the last feature.
    """

    def __init__(
        self, trees: Trees, variables: Sequence[Variable], proof: Sequence[int], limits: Limits = _NO_LIMITS
    ) -> None:
        self._trees, codes = trees, np.array(proof, dtype=np.int64)
        cap, owners = (
            len(variables) if limits.cap is None else limits.cap,
            np.zeros(len(trees.reads), np.int64),
        )
        sides, prices = np.full(len(owners), BOTH), np.full(2 * len(owners), np.inf)
        tests_of = {i: np.flatnonzero(trees.reads == i) for bins, _ in variables for i in bins}
        if sum(map(len, tests_of.values())) != len(owners) or codes.max(initial=0) > len(prices):
            raise Refuted("A certificate names a test that the model lacks.")
        for v, (bins, costs) in enumerate(variables):
            for i, own in bins.items():
                tests = tests_of[i]
                owners[tests] = v
                # Any choice that is not looked at costs as much as the last that is.
                prices.reshape(-1, 2)[tests] = (
                    costs[_PRICED_CHOICES - 1] if len(costs) > _PRICED_CHOICES else np.inf
                )
                walks.cheapest_sides(trees.starts, trees.edges, tests, own[:_PRICED_CHOICES], costs, prices)
        is_dear = (prices >= limits.budget).reshape(-1, 2)
        sides[is_dear[:, 1]], sides[is_dear[:, 0]] = 0, 1
        self._leaves, steps = walks.list_paths(
            trees.nodes, trees.roots, owners, sides, prices, limits.budget, cap
        )
        met = np.union1d(steps[:, 0] // 2, (codes[codes > 0] - 1) // 2)
        moving = {v: self._distinct(each, met, limits.budget) for v, each in enumerate(variables)}
        words = np.cumsum([0, *(-(-len(each.costs) // WIDTH) for each in moving.values())])
        if (len(self._leaves) + 2 * len(met)) * words[-1] > _MOST_WORDS:
            raise Unavailable("A proof about these trees needs more memory than the checker allows.")

        # Two rows for each test that is met, and then two for each variable: changing it, and leaving it.
        self._masks, costs = (
            np.full((2 * (len(met) + len(variables)), words[-1]), -1),
            np.full(words[-1] * WIDTH, np.inf),
        )
        for v, (bins, own_costs) in moving.items():
            costs[words[v] * WIDTH :][: len(own_costs)] = own_costs
            changing, staying = self._masks[2 * (len(met) + v) :][:2]
            changing[words[v]], staying[words[v] : words[v + 1]] = (
                ~1,
                np.arange(words[v], words[v + 1]) == words[v],
            )
            for i, own in bins.items():
                rows = np.flatnonzero(trees.reads[met] == i)
                walks.mark_sides(
                    trees.starts, trees.edges, np.column_stack([met[rows], rows]), own, words[v], self._masks
                )
        steps[:, 0] = 2 * np.searchsorted(met, steps[:, 0] // 2) + steps[:, 0] % 2
        self._boxes = walks.boxes_of(self._leaves[:, 2].copy(), steps, self._masks)
        self._first = (np.isfinite(costs).reshape(-1, WIDTH) << np.arange(WIDTH)).sum(axis=1)
        barred = np.array([[v in each for v in moving] for each in limits.barred], dtype=bool).reshape(
            -1, len(moving)
        )
        self._choices = Choices(words, costs.reshape(-1, WIDTH), barred, float(limits.budget), cap)
        rows = 2 * np.searchsorted(met, (codes - 1) // 2) + (codes - 1) % 2
        self._splits = np.where(codes > 0, rows, -1)
        places = _places(variables)
        self._splits[codes < 0] = [2 * (len(met) + places[-1 - code]) for code in codes[codes < 0].tolist()]

    def _distinct(self, variable: Variable, met: Ints, budget: float) -> Variable:
        """Keep the cheapest of the choices that no test parts. The others can do nothing that it cannot."""
        trees, is_met = self._trees, np.zeros(len(self._trees.reads), dtype=bool)
        is_met[met], kinds = True, np.zeros(len(variable.costs), dtype=np.int64)
        for i, own in variable.bins.items() if len(kinds) > 1 else ():
            edges = np.unique(trees.edges[(is_met & (trees.reads == i)).repeat(np.diff(trees.starts))])
            kinds = np.unique(
                kinds * (len(edges) + 1) + np.searchsorted(edges, own, "right"), return_inverse=True
            )[1]
        kept = np.sort(np.unique(kinds, return_index=True)[1])
        kept = kept[variable.costs[kept] < budget]
        return Variable({i: own[kept] for i, own in variable.bins.items()}, variable.costs[kept])

    def none_meets(self, problems: Sequence[Sequence[Goal]], tick: Callable[[], None]) -> bool:
        """Whether the whole certificate shows, for each problem in turn, that no input meets all its goals."""
        at = 0
        for goals in problems:
            tick()
            if (
                at := replay(self._choices, self._sums(goals), self._first, self._splits, self._masks, at)
            ) < 0:
                return False
        return at == len(self._splits)

    def _sums(self, goals: Sequence[Goal]) -> Sums:
        tree_of, numbers = self._leaves[:, 0], np.arange(len(self._trees.roots))
        chosen, values, sizes = [], [], []
        for weights, _, trees in goals:
            own = self._trees.values[self._leaves[:, 1]] @ np.array(weights)
            counted = np.intersect1d(numbers[trees], tree_of[own != 0])
            leaves = np.flatnonzero(np.isin(tree_of, counted))
            chosen.append(leaves[np.lexsort((own[leaves], tree_of[leaves]))])
            values.append(own[chosen[-1]])
            sizes.append(np.bincount(tree_of, minlength=len(numbers))[counted])
        return Sums(
            bars=np.array([min(max(goal.bar, -(1 << 62)), 1 << 62) for goal in goals]),
            trees=np.cumsum([0, *map(len, sizes)]),
            leaves=np.append(0, np.cumsum(np.concatenate(sizes))),
            values=np.concatenate(values),
            boxes=self._boxes[np.concatenate(chosen)],
        )


def _places(variables: Sequence[Variable]) -> dict[int, int]:
    """Return which variable each number in a certificate stands for."""
    further = itertools.count(sum(len(each.bins) for each in variables))
    return {next(further if len(each.bins) > 1 else iter(each.bins)): v for v, each in enumerate(variables)}
