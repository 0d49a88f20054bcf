"""Replaying a certificate of splits: each box that it leaves whole must be closed by bounds, in exact integers.

A box is the choices that each variable has left, as bits. The lowest leaf of each tree that the box can reach bounds a
sum from below, and so it does for each single choice. Choices that this rules out are dropped until none is.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from numba.cpython.unsafe.numbers import trailing_zeros

from proofglass.gam.checker.walks import WIDTH
from proofglass.gam.model.structure import Floats, Ints, Mask

_compiled = njit(cache=True)
_inner = njit(_nrt=False, forceinline=True)


class Choices(NamedTuple):
    words: Ints
    """Each variable's first word, and the end of the last. Its first choice is to stay."""
    costs: Floats
    """`[word, bit]`, rising within a variable."""
    barred: Mask
    """`[set, variable]`: those that may not all change."""
    budget: float
    cap: int


class Sums(NamedTuple):
    """Sums of trees that an input would have to bring below their bars, all at once."""

    bars: Ints
    trees: Ints
    """Each sum's first tree, and the end of the last."""
    leaves: Ints
    """Each tree's first leaf, and the end of the last."""
    values: Ints
    """Rising within a tree."""
    boxes: Ints


@_inner
def _is_possible(choices: Choices, box: Ints, within: Ints, floors: Floats) -> bool:
    """Whether the cheapest input in both boxes is allowed. What it pays for each variable is left in `floors`."""
    cost, changes = 0.0, 0
    for v in range(len(floors)):
        word = choices.words[v]
        while word < choices.words[v + 1] and not box[word] & within[word]:
            word += 1
        if word == choices.words[v + 1]:
            return False
        floors[v] = choices.costs[word, trailing_zeros(box[word] & within[word])]
        cost, changes = cost + floors[v], changes + (floors[v] > 0)
    return cost < choices.budget and changes <= choices.cap


@_compiled
def _tighten(choices: Choices, sums: Sums, s: int, box: Ints) -> bool:
    """Drop the choices with which one sum cannot fall below its bar. Return whether that is all of some variable's."""
    count = len(choices.words) - 1
    floors, spare, unmet = np.zeros(count), np.zeros(count), np.zeros(len(box), np.int64)
    if not _is_possible(choices, box, box, floors):
        return True
    for k in range(len(choices.barred)):
        kept = 0
        for v in range(count):
            kept += choices.barred[k, v] and floors[v] == 0
        if not kept:
            return True
    bound, above = 0, np.zeros((len(box), WIDTH), np.int64)
    for tree in range(sums.trees[s], sums.trees[s + 1]):
        lowest, left = -1, 0
        for word in range(len(box)):
            unmet[word] = box[word]
        for leaf in range(sums.leaves[tree], sums.leaves[tree + 1]):
            if _is_possible(choices, box, sums.boxes[leaf], spare):
                lowest, left = leaf if lowest < 0 else lowest, 0
                for word in range(len(box)):
                    met, unmet[word] = (
                        unmet[word] & sums.boxes[leaf, word],
                        unmet[word] & ~sums.boxes[leaf, word],
                    )
                    left |= unmet[word]
                    while met and leaf > lowest:
                        above[word, trailing_zeros(met)] += sums.values[leaf] - sums.values[lowest]
                        met &= met - 1
                if not left:
                    break
        if lowest < 0:
            return True
        bound += sums.values[lowest]
        for word in range(len(box)):
            box[word] &= ~unmet[word]
    cost = 0.0
    for floor in floors:
        cost += floor
    for v in range(count):
        for word in range(choices.words[v], choices.words[v + 1]):
            for bit in range(WIDTH):
                is_dear = cost - floors[v] + choices.costs[word, bit] >= choices.budget
                if is_dear or bound + above[word, bit] >= sums.bars[s]:
                    box[word] &= ~(1 << bit)
    return bound >= sums.bars[s] or not _is_possible(choices, box, box, floors)


@_compiled
def replay(choices: Choices, sums: Sums, first: Ints, splits: Ints, masks: Ints, at: int) -> int:
    """Return where the proof that starts at `at` ends, or -1 if it is wrong.

    A split is the row of `masks` for its first part, whose other part is the row beside it, or -1 for a closed box.
    """
    stack, before = [first.copy()], first.copy()
    while stack:
        box, is_closed, is_moving = stack.pop(), False, True
        while is_moving and not is_closed:
            is_moving = False
            for word in range(len(box)):
                before[word] = box[word]
            for s in range(len(sums.bars)):
                is_closed = is_closed or _tighten(choices, sums, s, box)
            for word in range(len(box)):
                is_moving |= before[word] != box[word]
        unfinished = 1
        while is_closed and unfinished and at < len(splits):
            unfinished, at = unfinished + (1 if splits[at] >= 0 else -1), at + 1
        if unfinished and (at == len(splits) or splits[at] < 0):
            return -1
        for part in range(2 * unfinished):
            stack.append(box.copy())
            for word in range(len(box)):
                stack[-1][word] &= masks[splits[at] ^ 1 ^ part, word]
        at += unfinished
    return at
