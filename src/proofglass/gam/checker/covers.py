"""Compiled searches through sets of units, which show that no reason of some size exists."""

import numpy as np
from numba import njit

from proofglass.gam.model.structure import Floats, Ints, Mask

GOING_ON = -1
"""A search returns after some steps, so that the checker can look at its clock, and is then called again."""
_STEPS = 1 << 18


@njit(cache=True)
def hit_all(changed: Mask, known: Mask, size: int, state: Ints, trail: Ints) -> int:
    """Return whether up to `size` units hold one that each witness changes, without holding a known reason whole.

    `state` says for each unit whether it is held (1) or passed over (-1). `trail` starts with how many are, and then
    lists them.
    """
    units, is_open = len(state), np.zeros(len(state), np.bool_)
    for _ in range(_STEPS // (1 + len(changed) // 16)):
        room, fewest, branch = size, units + 1, -1
        for u in range(units):
            room, is_open[u] = room - (state[u] > 0), True
        for k in range(len(known)):
            lacking = 0
            for u in range(units):
                lacking += known[k, u] & (state[u] <= 0)
            room = room if lacking else -1
        for k in range(len(changed) if room >= 0 else 0):
            held, options, shared = 0, 0, 0
            for u in range(units):
                held += changed[k, u] & (state[u] > 0)
                options += changed[k, u] & (state[u] == 0)
                shared += changed[k, u] & (state[u] == 0) & (not is_open[u])
            if not held and options < fewest:
                fewest, branch = options, k
            if not held and not shared:  # No unit that was counted so far can serve this one.
                room = room - 1 if options else -1
                for u in range(units):
                    is_open[u] &= not changed[k, u]
            if room < 0:
                break
        if room >= 0 and branch < 0:
            return 1
        if room >= 0:
            unit = 0
            while not changed[branch, unit] or state[unit]:
                unit += 1
            trail[0] += 1
            trail[trail[0]], state[unit] = unit, 1
            continue
        while trail[0] and state[trail[trail[0]]] < 0:
            state[trail[trail[0]]] = 0
            trail[0] -= 1
        if not trail[0]:
            return 0
        state[trail[trail[0]]] = -1
    return GOING_ON


@njit(cache=True)
def fit_all(drops: Floats, least: Floats, rooms: Floats, chosen: Ints) -> int:
    """Return whether some set of units has `[unit, side]` drops that fit in `rooms[0]` on every side.

    `least[unit, n]` is the least that `n` units from this one on take. `chosen` has how many are chosen, and then
    the next to try at each place. `rooms[k]` is what `k` leave.
    """
    size = len(rooms) - 1
    for _ in range(16 * _STEPS):
        count = chosen[0]
        if count in (-1, size):
            return int(count == size)
        unit, is_hopeless, is_too_much = chosen[count + 1], False, False
        for s in range(drops.shape[1]):
            is_hopeless |= least[unit, size - count, s] > rooms[count, s]
        if is_hopeless:
            chosen[0] -= 1
            continue
        for s in range(drops.shape[1]):
            rooms[count + 1, s] = rooms[count, s] - drops[unit, s]
            is_too_much |= least[unit + 1, size - count - 1, s] > rooms[count + 1, s]
        chosen[count + 1] += 1
        if not is_too_much:
            chosen[0], chosen[count + 2] = count + 1, unit + 1
    return GOING_ON
