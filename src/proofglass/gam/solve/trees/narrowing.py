"""The start of a search: the leaves that an input can reach, and the classes of choices that their tests tell apart."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from proofglass.gam.model.structure import Ints, Mask
from proofglass.gam.solve.compiled import inlined, inner
from proofglass.gam.solve.trees.arrays import BITS, MINUS, PLUS, Case, Forest, Work

OUT_OF_REACH = -1


@inlined
def new_mark(work: Work) -> int:
    work.state[0].mark += 1
    return work.state[0].mark


@inlined
def can_pay(case: Case, work: Work, link: int, room: float, spare: int) -> bool:
    """Whether a path needs less than `room` beyond the box's own cost, and no more than `spare` further changes."""
    mark = new_mark(work)
    while link:
        variable, price = work.variables[work.links[link].variable], case.prices[work.links[link].literal]
        paid = variable.paid if variable.seen == mark else variable.floor
        if price > paid:
            room, spare = room - (price - paid), spare - (paid == 0)
            variable.seen, variable.paid = mark, price
        link = work.links[link].parent
    return room > 0 and spare >= 0


@inlined
def literal_word(forest: Forest, work: Work, literal: int, word: int) -> int:
    """Return the classes on one side of a test, in the `word`-th word of its variable."""
    mask, test = 0, literal >> 1
    for span in range(forest.starts[test], forest.starts[test + 1]):
        low = min(max(work.class_of[forest.spans[span, 0]] - word * BITS, 0), BITS)
        high = min(max(work.class_of[forest.spans[span, 1]] - word * BITS, 0), BITS)
        mask |= (1 << high) - (1 << low)
    return mask if literal & 1 else ~mask


@inlined
def has_point(work: Work, link: int) -> int:
    """Whether the input that is tried passes a link."""
    variable = work.variables[work.links[link].variable]
    return (
        work.masks[work.links[link].mask + (variable.point >> 6) - variable.first] >> (variable.point & 63)
        & 1
    )


@inlined
def add_regret(work: Work, word: int, classes: int, amount: int) -> None:
    """Add to some classes of a word. Each keeps its regret as a difference from the class before."""
    edges = classes ^ (classes << 1)
    while edges:
        work.classes[64 * word + trailing_zeros(edges)].regret += amount
        edges, amount = edges & (edges - 1), -amount


@inner
def list_leaves(
    forest: Forest, case: Case, work: Work, goals: Ints, free: Mask, budget: float, cap: int
) -> int:
    """List the leaves that changing the free variables can reach and pay for. Return the number of links."""
    trees, leaves, links, stack = 0, 0, 1, work.trail
    is_limited = budget < np.inf or cap < len(free)
    for v in range(len(free)):
        work.variables[v].floor = 0
    for g in range(len(goals)):
        plus, minus, work.goals[g].first, work.goals[g].settled = goals[g, PLUS], goals[g, MINUS], trees, 0
        for t in range(len(forest.feeds)):
            if not (forest.feeds[t, plus] or forest.feeds[t, minus]):
                continue
            first, height, stack[0, 0], stack[0, 1] = leaves, 1, forest.roots[t], 0
            while height:
                height -= 1
                node, link = stack[height, 0], stack[height, 1]
                if is_limited and not can_pay(case, work, link, budget, cap):
                    continue
                test = forest.nodes[node]
                while test >= 0 and not free[forest.variables[test]]:
                    is_right = case.prices[2 * test + 1] == 0
                    node = forest.onward[node] if is_right else node + 1
                    test = forest.nodes[node]
                if test < 0:
                    leaf = forest.onward[node]
                    work.leaves[leaves].value = forest.leaves[leaf, plus] - forest.leaves[leaf, minus]
                    work.leaves[leaves].link, leaves = link, leaves + 1
                    continue
                for side in range(2):
                    new = work.links[links]
                    new.literal, new.parent, new.variable = 2 * test + side, link, forest.variables[test]
                    stack[height, 0], stack[height, 1] = forest.onward[node] if side else node + 1, links
                    height, links = height + 1, links + 1
            tree = work.trees[trees]
            tree.first, tree.lowest, tree.end, tree.goal = first, first, leaves, g
            if leaves == first + 1:
                work.goals[g].settled += work.leaves[first].value
            trees += leaves > first + 1
        work.goals[g].end = trees
    work.state[0].steps += 4 * (links + len(goals) * len(forest.feeds))
    return links


@inner
def find_classes(forest: Forest, case: Case, work: Work, free: Mask, links: int, budget: float) -> None:
    """Merge neighbouring choices that no open test parts, and make the first box of all that are allowed."""
    class_of, words = work.class_of, 0
    for v in range(len(free)):
        for choice in range(forest.firsts[v], forest.firsts[v + 1] if free[v] else 0):
            class_of[choice] = choice == case.own[v] or choice == case.own[v] + 1
    for link in range(1, links, 2):
        test = work.links[link].literal >> 1
        for span in range(forest.starts[test], forest.starts[test + 1]):
            class_of[forest.spans[span, 0]] = class_of[forest.spans[span, 1]] = 1
    for v in range(len(free)):
        variable, count, is_new = work.variables[v], 0, True
        variable.first, variable.choice, latest = words, case.own[v], work.classes[0]
        for choice in range(forest.firsts[v], forest.firsts[v + 1] if free[v] else 0):
            is_new |= class_of[choice] != 0
            class_of[choice] = count - (not is_new)
            if case.allowed[choice] and case.costs[choice] < budget:
                if is_new:
                    latest = work.classes[64 * (words + count // BITS) + count % BITS]
                    latest.cost, count, is_new = np.inf, count + 1, False
                if case.costs[choice] < latest.cost:
                    latest.choice, latest.cost = choice, case.costs[choice]
        work.state[0].steps += free[v] * (forest.firsts[v + 1] - forest.firsts[v]) // 2
        while count > 0:
            work.boxes[words], words, count = (1 << min(count, BITS)) - 1, words + 1, count - BITS
        variable.end = words
    work.state[0].words = words


@inner
def mark_paths(forest: Forest, work: Work, links: int) -> bool:
    """Give each link the classes that get so far, and drop the leaves that none does. Return whether there was room."""
    used = 0
    for k in range(1, links):
        link = work.links[k]
        variable, above, passing = work.variables[link.variable], link.parent, 0
        if used + variable.end - variable.first > len(work.masks):
            return False
        if not above or work.links[above].mask != OUT_OF_REACH:
            while above and work.links[above].variable != link.variable:
                above = work.links[above].parent
            for word in range(variable.end - variable.first):
                before = (
                    work.masks[work.links[above].mask + word] if above else work.boxes[variable.first + word]
                )
                work.masks[used + word] = before & literal_word(forest, work, link.literal, word)
                passing |= work.masks[used + word]
        link.mask, used = used if passing else OUT_OF_REACH, used + variable.end - variable.first
    work.state[0].steps += 2 * used
    return True


@inner
def sort_leaves(work: Work, trees: int) -> None:
    """Put each tree's leaves in reach in order, by Shell's sort: for the usual handful that is one of insertions."""
    leaves = work.leaves
    for tree in work.trees[:trees]:
        first, end, stride = tree.lowest, tree.lowest, 1
        for k in range(first, tree.end):
            leaves[end].value, leaves[end].link = leaves[k].value, leaves[k].link
            end += work.links[leaves[k].link].mask != OUT_OF_REACH
        tree.end = end
        while 9 * stride < end - first:
            stride = 3 * stride + 1
        while stride:
            for k in range(first + stride, end):
                value, link, place = leaves[k].value, leaves[k].link, k
                while place - stride >= first and leaves[place - stride].value > value:
                    leaves[place].value, leaves[place].link = (
                        leaves[place - stride].value,
                        leaves[place - stride].link,
                    )
                    place -= stride
                leaves[place].value, leaves[place].link = value, link
            stride //= 3
