"""Smallest sufficient reasons, as sets that hold something of every witness.

A witness is an input that loses the outcome. A reason must hold one of the variables that it changes. The search goes
through the sets that do so for all witnesses so far, and either proves one sufficient or learns a further witness.
Sets are words of bits, with the variable that can do most harm first.
"""

from typing import NamedTuple

import numpy as np

from proofglass.gam.model.structure import Ints, Mask
from proofglass.gam.solve.compiled import ZERO, inner, kernel
from proofglass.gam.solve.trees.arrays import (
    BITS,
    MET,
    MINUS,
    MOST_PROOF,
    PLUS,
    Case,
    Forest,
    Work,
    goes_right,
)
from proofglass.gam.solve.trees.search import DOUBT, FOUND, NONE, STOPPED, UNLIMITED, Limits, is_late, search

MOST_WITNESSES = 20_000
IN_DOUBT = -1
"""The side of a set that only rounding refutes. It steers the search, and proves nothing."""
_HELD, _BANNED, _OPTIONS, _PACKED = range(4)


class Pool(NamedTuple):
    """The witnesses of one row, none of which changes all that another does."""

    size: Ints
    """One number."""
    sets: Ints
    points: Ints
    sides: Ints
    order: Ints
    """The variable of each bit."""
    free: Mask
    """The variables that are free in the latest question."""
    levels: Ints
    proof: Ints
    """That of the latest safe set."""


def pool_for(variables: int) -> Pool:
    words = variables // BITS + 1
    return Pool(
        size=np.zeros(1, np.int64),
        sets=np.empty((MOST_WITNESSES + 1, words), np.int64),
        points=np.empty((MOST_WITNESSES + 1, variables), np.int64),
        sides=np.empty(MOST_WITNESSES + 1, np.int64),
        order=np.arange(variables),
        free=np.zeros(variables, dtype=bool),
        proof=np.empty(MOST_PROOF, np.int32),
        levels=np.zeros((variables + 2, 4, words), np.int64),
    )


@inner
def _sum_at(forest: Forest, goal: Ints, point: Ints) -> int:
    total = 0
    for tree in range(len(forest.feeds)):
        if forest.feeds[tree, goal[PLUS]] or forest.feeds[tree, goal[MINUS]]:
            node = forest.roots[tree]
            while forest.nodes[node] >= 0:
                test = forest.nodes[node]
                node = (
                    forest.onward[node]
                    if goes_right(forest, test, point[forest.variables[test]])
                    else node + 1
                )
            total += (
                forest.leaves[forest.onward[node], goal[PLUS]]
                - forest.leaves[forest.onward[node], goal[MINUS]]
            )
    return total


@inner
def _learn(forest: Forest, case: Case, work: Work, pool: Pool, sides: Ints, side: int, banned: Ints) -> None:
    """Take back each change that the latest witness can do without, and add it to the pool.

    The `banned` variables, which the search will not hold, are tried last. With no words for them, none is tried.
    """
    new, words = pool.size[0], pool.sets.shape[1]
    for turn in range(2 if side != IN_DOUBT and len(banned) else 0):
        for bit in range(len(pool.order) - 1, -1, -1):
            variable = pool.order[bit]
            choice = work.best[variable]
            if choice != case.own[variable] and banned[bit // BITS] >> bit % BITS & 1 == turn:
                work.best[variable] = case.own[variable]
                work.state[0].steps += 4 * len(forest.feeds)
                if _sum_at(forest, sides[side], work.best) >= sides[side, MET]:
                    work.best[variable] = choice
    for word in range(words):
        pool.sets[new, word] = 0
    for bit in range(len(pool.order)):
        variable = pool.order[bit]
        pool.points[new, variable] = case.own[variable] if side == IN_DOUBT else work.best[variable]
        is_changed = pool.free[variable] if side == IN_DOUBT else work.best[variable] != case.own[variable]
        pool.sets[new, bit // BITS] |= is_changed << bit % BITS
    pool.sides[new], kept = side, 0
    for k in range(new + 1):
        is_needed = k == new or side == IN_DOUBT
        for word in range(words):
            is_needed |= pool.sets[new, word] & ~pool.sets[k, word] != 0
        if is_needed and kept < k:
            pool.sides[kept] = pool.sides[k]
            for word in range(words):
                pool.sets[kept, word] = pool.sets[k, word]
            for variable in range(len(pool.order)):
                pool.points[kept, variable] = pool.points[k, variable]
        kept += is_needed
    pool.size[0] = kept


@inner
def _refute(
    forest: Forest,
    case: Case,
    work: Work,
    pool: Pool,
    sides: Ints,
    limits: Limits,
    effort: int,
    banned: Ints,
) -> tuple[int, int]:
    if pool.size[0] == MOST_WITNESSES:
        return STOPPED, 0
    verdict, written = NONE, ZERO
    for side in range(len(sides)):
        goal = sides[side : side + 1]
        end, written = search(
            forest, case, work, goal, pool.free, limits, pool.points[: pool.size[0]], effort, written
        )
        if end == FOUND:
            _learn(forest, case, work, pool, sides, side, banned)
        if end == FOUND or end == STOPPED:  # noqa: SIM109
            return end, 0
        verdict = max(verdict, end)
    if verdict == DOUBT and limits[1] == len(pool.free):
        _learn(forest, case, work, pool, sides, np.int64(IN_DOUBT), banned)
    return verdict, written


@kernel
def refute(forest: Forest, case: Case, work: Work, pool: Pool, sides: Ints, cap: int) -> tuple[int, int]:
    """Look for a witness that changes up to `cap` of the pool's free variables, and learn it.

    Return how the search ended and, if with none, the length of the sides' proofs, which follow each other.
    """
    return _refute(
        forest, case, work, pool, sides, (np.inf, cap, False), np.int64(UNLIMITED), pool.levels[0, _HELD]
    )


@kernel
def free_in_turn(forest: Forest, case: Case, work: Work, pool: Pool, sides: Ints, effort: int) -> int:
    """Free each variable, the most harmless first, that is proved safe to free within so many steps.

    Return the length of the last such proof, which is left in the pool.
    """
    length, limits = 0, (np.inf, len(pool.free), False)
    for bit in range(len(pool.order) - 1, -1, -1):
        pool.free[pool.order[bit]] = True
        end, written = _refute(forest, case, work, pool, sides, limits, effort, pool.order[:0])
        pool.free[pool.order[bit]] = end == NONE
        if end == NONE:
            length = written
            for k in range(written):
                pool.proof[k] = work.proof[k]
    return length


@inner
def _next_options(pool: Pool, level: int, room: int, with_doubts: bool) -> bool:
    """Find the variables of which a set must hold one more, if `room` more can do. Return whether it needs none."""
    here, fewest, packed = pool.levels[level], UNLIMITED, 0
    words = here.shape[1]
    for word in range(words):
        here[_PACKED, word], here[_OPTIONS, word] = 0, -1
    for k in range(pool.size[0]):
        held = 0
        for word in range(words):
            held |= pool.sets[k, word] & here[_HELD, word]
        if held or (pool.sides[k] == IN_DOUBT and not with_doubts):
            continue
        size, shared = 0, 0
        for word in range(words):
            bits = pool.sets[k, word] & ~here[_BANNED, word]
            shared |= bits & here[_PACKED, word]
            while bits:
                bits, size = bits & (bits - 1), size + 1
        # Witnesses with nothing in common need a variable each, and the last variable must serve all.
        packed += not shared
        for word in range(words):
            bits = pool.sets[k, word] & ~here[_BANNED, word]
            here[_PACKED, word] |= 0 if shared else bits
            if room == 1 or size < fewest:
                here[_OPTIONS, word] = bits & here[_OPTIONS, word] if room == 1 else bits
        fewest = min(fewest, size)
        if packed > room or not size:
            break
    if not packed or packed > room:
        for word in range(words):
            here[_OPTIONS, word] = 0
    return not packed


@inner
def _holds_any(held: Ints, reasons: Ints) -> bool:
    for reason in reasons:
        lacking = 0
        for word in range(len(held)):
            lacking |= reason[word] & ~held[word]
        if not lacking:
            return True
    return False


@kernel
def find_reason(
    forest: Forest, case: Case, work: Work, pool: Pool, sides: Ints, most: int, known: Ints, asks: bool
) -> tuple[int, int]:
    """Look for a sufficient reason of up to `most` variables that holds none of the `known` ones whole.

    Return `FOUND` and its proof's length, with the rest left as the pool's free variables; or `NONE`; or `STOPPED`.
    Unless it `asks` the trees, any set will do that no witness so far refutes.
    """
    levels, level, limits = pool.levels, ZERO, (np.inf, len(pool.free), False)
    words = levels.shape[2]
    for word in range(words):
        levels[0, _BANNED, word] = 0
    while True:
        work.state[0].steps += 8 + pool.size[0] // 2
        if is_late(work):
            return STOPPED, 0
        room = -1 if _holds_any(levels[level, _HELD], known) else most - level
        if _next_options(pool, level, room, asks) and room >= 0:
            for bit in range(len(pool.order)):
                pool.free[pool.order[bit]] = not levels[level, _HELD, bit // BITS] >> bit % BITS & 1
            if not asks:
                return FOUND, 0
            effort, banned = np.int64(UNLIMITED), levels[level, _BANNED]
            end, written = _refute(forest, case, work, pool, sides, limits, effort, banned)
            if end == NONE or end == STOPPED:  # noqa: SIM109
                return FOUND if end == NONE else STOPPED, written
            continue
        at = 0
        while not levels[level, _OPTIONS, at]:
            at += 1
            if at == words:
                level, at = level - 1, 0
            if level < 0:
                return NONE, 0
        for word in range(words):
            levels[level + 1, _HELD, word] = levels[level, _HELD, word]
            levels[level + 1, _BANNED, word] = levels[level, _BANNED, word]
        lowest = levels[level, _OPTIONS, at] & -levels[level, _OPTIONS, at]
        levels[level + 1, _HELD, at] |= lowest
        levels[level, _BANNED, at] |= lowest
        levels[level, _OPTIONS, at] ^= lowest
        level += 1
