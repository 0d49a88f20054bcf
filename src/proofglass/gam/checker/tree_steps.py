"""Statements about each step from one value of a feature to the next, in a model of trees."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from proofglass.gam.checker import walks
from proofglass.gam.checker.tree_proofs import TreeView, held
from proofglass.gam.checker.trees import Goal, Inputs, Trees
from proofglass.gam.checker.walks import BOTH, LEFT, RIGHT, TEST
from proofglass.gam.model.decision import Decision, Side
from proofglass.gam.model.structure import Ints


def never_falls(
    view: TreeView, u: int, sides: Sequence[Side], proof: Sequence[int], *, with_missing: bool
) -> bool:
    """No side falls from any value of a feature to the next."""
    return _at_each_step(
        view, u, proof, with_missing, lambda *_: [[Goal(side.weights, 0)] for side in sides], False
    )


def never_decides(view: TreeView, u: int, decision: Decision, proof: Sequence[int]) -> bool:
    """No step from one value of a feature to the next takes any input from an outcome across one of its sides."""

    def below(side: Side, trees: slice) -> Goal:
        return Goal(side.weights, max(view.bar(side, end) for end in view.offsets()), trees)

    def problems(first: int) -> list[list[Goal]]:
        middle = first + len(view.trees.roots)
        return [
            [
                Goal(lost.weights, 0, slice(first)),
                *(below(side.opposite(), slice(first, middle)) for side in sides),
                below(lost, slice(middle, None)),
            ]
            for sides in map(decision.sides, range(len(decision.labels)))
            for lost in sides
        ]

    return _at_each_step(view, u, proof, True, problems, True)


def _at_each_step(
    view: TreeView,
    u: int,
    proof: Sequence[int],
    with_missing: bool,
    problems: Callable[[int], list[list[Goal]]],
    with_copies: bool,
) -> bool:
    """The trees of a step are those of its difference, whose number `problems` is given, and then any copies."""
    values = view.space.points[u][0]
    steps = list(itertools.pairwise(view.domains[u][np.logical_or(with_missing, ~np.isnan(values))].tolist()))
    variables = [view.free(i, own[:1]) if i != u else held(i, own[:1]) for i, own in enumerate(view.domains)]
    # A whole proof has one more closed box than splits.
    unfinished = np.cumsum(np.where(np.array(proof) == 0, -1, 1))
    ends = np.append(0, 1 + np.flatnonzero(np.diff(np.minimum.accumulate(np.append(0, unfinished)))))
    ends = ends[:: len(problems(0))]
    if len(ends) != len(steps) + 1 or ends[-1] != len(proof):
        return False
    for step, (start, stop) in zip(steps, itertools.pairwise(ends), strict=True):
        before, after = (view.trees.sides(u, bin_) for bin_ in step)
        trees = _difference(view.trees, before, after)
        goals = problems(len(trees.roots))
        for sides in (before, after) if with_copies else ():
            trees = trees.beside(_pinned(view.trees.nodes, sides), view.trees.roots, view.trees.values)
        if not Inputs(trees, variables, proof[start:stop]).none_meets(goals, view.space.tick):
            return False
    return True


def _pinned(nodes: Ints, sides: Ints) -> Ints:
    """Return nodes in which both children of a test whose side is known are the one on that side."""
    pinned, taken = nodes.copy(), np.append(sides, BOTH)[nodes[:, TEST]]
    known = np.flatnonzero(taken != BOTH)
    pinned[known, LEFT] = pinned[known, RIGHT] = nodes[known, LEFT + taken[known]]
    return pinned


def _difference(trees: Trees, before: Ints, after: Ints) -> Trees:
    """Return a tree for each that differs between two walks: what the second gives, less what the first does."""
    differing = np.append(0, np.cumsum(np.append(before != after, False)[trees.nodes[:, TEST]]))
    nodes, tests, values = trees.nodes, [], [trees.values[:0]]
    for root, end in itertools.pairwise([*trees.roots.tolist(), len(nodes)]):
        # Each entry has the nodes of the two walks, and where the part below the first ends.
        stack = [(root, root, end)] if differing[end] > differing[root] else []
        while stack:
            a, b, stop = stack.pop()
            (test, left, right), (other, other_left, other_right) = nodes[a].tolist(), nodes[b].tolist()
            if a == b and differing[stop] == differing[a]:
                tests.append(-1)
                values.append(0 * trees.values[:1])
            elif test >= 0 and before[test] != BOTH:
                follows = b if a != b else nodes[b, LEFT + after[test]]
                stack.append((right, follows, stop) if before[test] else (left, follows, right))
            elif other >= 0 and after[other] != BOTH:
                stack.append((a, nodes[b, LEFT + after[other]], stop))
            elif test >= 0:
                tests.append(test)
                stack += [
                    (right, other_right if test == other else b, stop),
                    (left, other_left if test == other else b, right),
                ]
            elif other >= 0:
                tests.append(other)
                stack += [(a, other_right, stop), (a, other_left, stop)]
            else:
                tests.append(-1)
                values.append(trees.values[[other_left]] - trees.values[[left]])
    linked, roots = walks.link(np.array(tests, dtype=np.int64))
    return trees._replace(nodes=linked, roots=roots, values=np.vstack(values))
