"""The search of `search` and `energy`, compiled for the usual row: one side, one reason, and no near tie.

It counts its steps, so that its answers do not depend on the clock. A row that takes too many is left to that search.
"""

from typing import NamedTuple

import numpy as np

from proofglass.gam.model.structure import Ints, Mask
from proofglass.gam.solve.compiled import kernel
from proofglass.gam.solve.scores import HUGE
from proofglass.gam.solve.sums import descending

_STEPS = 50_000_000
SECONDS = 0.1
"""About the time that so many steps take. A shorter limit needs the search that watches the clock."""
_MOST_SETS, _MOST_WITNESSES, _MOST_BRANCHES, _SWEEPS = 20_000, 100, 200, 30
_SAFE, _LOST, _UNDECIDED = range(3)


class Pairwise(NamedTuple):
    """One side, as in `Landscape`. A margin is surely kept from `keeps` on, and surely lost below `loses`."""

    single: Ints
    double: Ints
    starts: Ints
    """Each unit's first cell, and then the number of cells."""
    edges: Ints
    keeps: int
    loses: int


class _Row(NamedTuple):
    own: Ints
    moves: Ints
    """What each cell adds to the margin through its unit's own terms."""
    change: Ints
    """And through its pairs too, with every other unit held."""
    margin: int
    steps: Ints
    """Those that are left, as one number."""


@kernel
def _costs(side: Pairwise, moves: Ints, choice: Ints) -> Ints:
    costs = moves.copy()
    for chosen in choice:
        for cell in range(len(costs)):
            costs[cell] += side.double[chosen, cell]
    return costs


@kernel
def _least(side: Pairwise, costs: Ints, unit: int) -> int:
    best = side.starts[unit]
    for cell in range(best, side.starts[unit + 1]):
        best = cell if costs[cell] < costs[best] else best
    return best


@kernel
def _between(side: Pairwise, own: Ints, i: int, j: int, first: int, second: int) -> int:
    """Return what moving two units together adds, beyond moving each alone."""
    double = side.double
    return double[first, second] - double[first, own[j]] - double[own[i], second] + double[own[i], own[j]]


@kernel
def _margin(side: Pairwise, row: _Row, choice: Ints, free: Mask) -> int:
    margin = row.margin
    for unit in range(len(free)):
        margin += row.change[choice[unit]] if free[unit] else 0
    for e in range(len(side.edges)):
        i, j = side.edges[e, 0], side.edges[e, 1]
        margin += _between(side, row.own, i, j, choice[i], choice[j]) if free[i] and free[j] else 0
    return margin


@kernel
def _descend(side: Pairwise, row: _Row, choice: Ints, free: Mask) -> None:
    """Move the free units to a local minimum. Then give the held ones their worst cells, to refute more sets."""
    for unit in range(len(free)):
        choice[unit] = choice[unit] if free[unit] else row.own[unit]
    costs, has_moved = _costs(side, row.moves, choice), True
    while has_moved:
        has_moved = False
        row.steps[0] -= len(costs) * len(free)
        for unit in range(len(free)):
            best, was = _least(side, costs, unit), choice[unit]
            if free[unit] and costs[best] < costs[was]:
                choice[unit], has_moved = best, True
                for cell in range(len(costs)):
                    costs[cell] += side.double[best, cell] - side.double[was, cell]
    for unit in range(len(free)):
        choice[unit] = choice[unit] if free[unit] else _least(side, costs, unit)


@kernel
def _shift(side: Pairwise, row: _Row, free: Mask, alive: Mask, beliefs: Ints, moved: Ints) -> None:
    """Move mass until no free pair is negative on the cells that are alive. `moved` is what each edge has given."""
    starts, lows = side.starts, np.full(len(beliefs), HUGE)
    for e in range(len(side.edges)):
        i, j = side.edges[e, 0], side.edges[e, 1]
        for first in range(starts[i], starts[i + 1] if free[i] and free[j] else 0):
            row.steps[0] -= 4 * (starts[j + 1] - starts[j]) * alive[first]
            for second in range(starts[j], starts[j + 1] if alive[first] else 0):
                if alive[second]:
                    joint = beliefs[first] - moved[e, first] + beliefs[second] - moved[e, second]
                    joint += _between(side, row.own, i, j, first, second)
                    lows[first], lows[second] = min(lows[first], joint), min(lows[second], joint)
        for unit in (i, j):
            for cell in range(starts[unit], starts[unit + 1] if free[i] and free[j] else 0):
                if alive[cell]:
                    moved[e, cell] += lows[cell] // 2 - beliefs[cell]
                    beliefs[cell], lows[cell] = lows[cell] // 2, HUGE


@kernel
def _branch(side: Pairwise, free: Mask, beliefs: Ints, alive: Mask, better: Mask) -> bool:
    """Move the better third of the most entangled unit's cells to another branch, unless no pair has a choice left."""
    sizes, weights = np.zeros(len(free), np.int64), np.zeros(len(free), np.int64)
    for unit in range(len(free)):
        for cell in range(side.starts[unit], side.starts[unit + 1]):
            better[cell], sizes[unit] = alive[cell], sizes[unit] + alive[cell]
    for e in range(len(side.edges)):
        for end in range(2):
            unit, other = side.edges[e, end], side.edges[e, 1 - end]
            weights[unit] += (sizes[unit] > 1 and free[unit] and free[other]) * (
                1 + 1000 * (sizes[other] > 1)
            )
    unit = descending(weights)[0]
    first, left = side.starts[unit], sizes[unit] - max(1, sizes[unit] // 3)
    for cell in descending(beliefs[first : side.starts[unit + 1]]):
        if alive[first + cell]:
            alive[first + cell], better[first + cell], left = left > 0, left <= 0, left - 1
    return weights[unit] > 0


@kernel
def _try_to_lose(side: Pairwise, row: _Row, choice: Ints, free: Mask) -> int:
    """Starting from `choice`, look for cells of the free units that lose the side, and leave them there."""
    _descend(side, row, choice, free)
    if _margin(side, row, choice, free) < side.loses:
        return _LOST
    beliefs, moved = row.change.copy(), np.zeros((len(side.edges), len(row.change)), np.int64)
    branches, top, sweeps, previous = np.empty((_MOST_BRANCHES + 1, len(beliefs)), np.bool_), 0, 0, -HUGE
    for cell in range(len(beliefs)):
        branches[0, cell] = row.moves[cell] < HUGE // 2
    while top >= 0:
        alive, floor = branches[top], row.margin
        _shift(side, row, free, alive, beliefs, moved)
        for unit in range(len(free)):
            least = HUGE
            for cell in range(side.starts[unit], side.starts[unit + 1]):
                if alive[cell] and beliefs[cell] < least:
                    least, choice[unit] = beliefs[cell], cell
            floor += least if free[unit] else 0
        margin, sweeps = _margin(side, row, choice, free), sweeps + 1
        if margin < side.loses:
            _descend(side, row, choice, free)
            return _LOST
        if margin < side.keeps or row.steps[0] < 0 or top == _MOST_BRANCHES:
            return _UNDECIDED
        for unit in range(len(free) if floor < side.keeps else 0):
            for cell in range(side.starts[unit], side.starts[unit + 1]):
                alive[cell] &= floor + beliefs[cell] - beliefs[choice[unit]] < side.keeps
        if floor >= side.keeps or sweeps == _SWEEPS or 12 * (floor - previous) <= side.keeps - floor:
            is_split = floor < side.keeps and _branch(side, free, beliefs, alive, branches[top + 1])
            top, sweeps, floor = top + 1 if is_split else top - 1, 0, -HUGE
        previous = floor
    return _SAFE


@kernel
def _allowed_sets(base: int, single: Ints, double: Ints, size: int, steps: Ints) -> Ints:
    """Return, as rows of members, the sets of this size on which a quadratic function is not negative."""
    count, order = len(single), descending(single)
    # A new member can at best join its most helpful partners, and each pair is shared by two.
    partners, gains = np.zeros((count, count + 1), np.int64), np.zeros((size + 1, count), np.int64)
    for unit in range(count):
        gains[0, unit], ranked = single[unit], descending(double[unit])
        for k in range(count):
            partners[unit, k + 1] = partners[unit, k] + double[unit, ranked[k]]
    places, values, hopes = (
        np.zeros(size + 1, np.int64),
        np.full(size + 1, base),
        np.zeros(count + 1, np.int64),
    )
    sets, found, depth = np.empty((_MOST_SETS, size), np.int64), 0, 0
    while depth >= 0 and steps[0] >= 0:
        place, wanted = places[depth], size - depth
        steps[0] -= count * (wanted + 1)
        for k in range(count - place if wanted else 0):
            unit, at = order[place + k], min(k, wanted)
            hope = 2 * gains[depth, unit] + partners[unit, wanted - 1]
            while at and hopes[at - 1] < hope:
                hopes[at], at = hopes[at - 1], at - 1
            hopes[at] = hope
        best = 2 * values[depth]
        for k in range(wanted):
            best += hopes[k]
        if count - place < wanted or best < 0:
            depth -= 1
        elif not wanted:
            for k in range(size):
                sets[found, k] = order[places[k] - 1]
            found, depth = found + 1, depth - 1
            steps[0] = -1 if found == _MOST_SETS else steps[0]
        else:
            places[depth], places[depth + 1] = place + 1, place + 1
            values[depth + 1] = values[depth] + gains[depth, order[place]]
            for unit in range(count):
                gains[depth + 1, unit] = gains[depth, unit] + double[order[place], unit]
            depth += 1
    return sets[:found]


@kernel
def _mark(members: Ints, free: Mask) -> None:
    for unit in range(len(free)):
        free[unit] = False
    for unit in members:
        free[unit] = True


@kernel
def _largest_safe_set(side: Pairwise, row: _Row, witnesses: Ints, free: Mask) -> int:
    """Mark it, given the first witness. Return how many witnesses refute every larger set, or 0 if undecided."""
    count, known = len(free), 1
    single, double = np.zeros(count, np.int64), np.zeros((count, count), np.int64)
    for unit in range(count):
        single[unit] = row.change[witnesses[0, unit]]
    for e in range(len(side.edges)):
        i, j = side.edges[e, 0], side.edges[e, 1]
        double[i, j] = double[j, i] = _between(side, row.own, i, j, witnesses[0, i], witnesses[0, j])
    for size in range(count, -1, -1):
        sets = _allowed_sets(row.margin - side.loses, single, double, size, row.steps)
        for k in range(len(sets)):
            _mark(sets[k], free)
            unrefuted = known
            while unrefuted and _margin(side, row, witnesses[unrefuted - 1], free) >= side.loses:
                unrefuted -= 1
            row.steps[0] -= (known - unrefuted + 1) * (count + len(side.edges))
            if unrefuted:
                continue
            if row.steps[0] < 0 or known == len(witnesses):
                return 0
            for unit in range(count):
                witnesses[known, unit] = witnesses[0, unit]
            verdict = _try_to_lose(side, row, witnesses[known], free)
            if verdict != _LOST:
                return known if verdict == _SAFE else 0
            known += 1
        if row.steps[0] < 0:
            break
    return 0


@kernel
def _smallest_flip(side: Pairwise, row: _Row, choice: Ints, free: Mask) -> bool:
    """Mark a smallest set that can lose the side, and leave its cells in `choice`. Return False if none was found."""
    count, starts = len(free), side.starts
    harms, double, excess = np.zeros(count, np.int64), np.zeros((count, count), np.int64), row.change.copy()
    for unit in range(count):
        harms[unit] = -row.change[_least(side, row.change, unit)]
    for size in range(1, count + 1):
        # Each unit's excess over its worst cell is shared among the pairs that it is in.
        for unit in range(count):
            for cell in range(starts[unit], starts[unit + 1]):
                excess[cell] = (row.change[cell] + harms[unit]) // max(size - 1, 1)
        for e in range(len(side.edges) if size > 1 else 0):
            i, j, least = side.edges[e, 0], side.edges[e, 1], HUGE
            for first in range(starts[i], starts[i + 1]):
                for second in range(starts[j], starts[j + 1]):
                    least = min(
                        least, _between(side, row.own, i, j, first, second) + excess[first] + excess[second]
                    )
            double[i, j] = double[j, i] = -least
        sets = _allowed_sets(side.keeps - 1 - row.margin, harms, double, size, row.steps)
        for k in range(len(sets)):
            _mark(sets[k], free)
            verdict = _try_to_lose(side, row, choice, free) if row.steps[0] >= 0 else _UNDECIDED
            if verdict != _SAFE:
                return verdict == _LOST
        if row.steps[0] < 0:
            break
    return False


@kernel
def pair_reasons(side: Pairwise, own: Ints, mains: Ints, margin: int) -> tuple[Ints, Mask, Mask, Ints, Ints]:
    """Return the witnesses, a largest safe set, a smallest flip with its cells, and the harm that each unit can do.

    There are no witnesses for a row that is left undecided. The arguments are those of `RowView`.
    """
    count, moves = len(own), side.single.copy()
    for unit in range(count):
        for cell in range(side.starts[unit], side.starts[unit + 1]):
            moves[cell] -= mains[unit]
        moves[own[unit]] = min(moves[own[unit]], 0)
    change, harms = _costs(side, moves, own), np.zeros(count, np.int64)
    witnesses, safe = np.empty((_MOST_WITNESSES, count), np.int64), np.ones(count, np.bool_)
    for unit in range(count):
        held = change[own[unit]] - moves[own[unit]]
        for cell in range(side.starts[unit], side.starts[unit + 1]):
            change[cell] -= held
        witnesses[0, unit], harms[unit] = own[unit], -change[_least(side, change, unit)]
    row = _Row(own, moves, change, margin, np.full(1, _STEPS))
    _descend(side, row, witnesses[0], safe)
    choice, flipped = witnesses[0].copy(), safe.copy()
    is_flipped = margin >= side.keeps and _smallest_flip(side, row, choice, flipped)
    known = _largest_safe_set(side, row, witnesses, safe) if is_flipped else 0
    return witnesses[:known], safe, flipped, choice, harms
