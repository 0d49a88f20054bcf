"""Minimum reasons for one row of a model without pairs, compiled.

Each free unit takes its `drop` from each side's margin. With one side, sorting is optimal. With several, the largest
safe set is a knapsack of as many dimensions, which branch and bound solves.
"""

import numpy as np

from proofglass.gam.model.structure import Floats, Ints, Mask
from proofglass.gam.solve.compiled import kernel, now

HELD, LEAST_HELD, FLIPPED, LEAST_FLIPPED, SIDE = range(5)
MOST_TABLE = 20_000_000
"""The sides times the square of the units, beyond which the table of bounds is too large."""
_LARGEST = 2.0**49
"""What the scale was chosen for. A value far outside the domain can give more."""
_MIXING_ROUNDS = 200
_NODES_BETWEEN_LOOKS = 1 << 16
Pieces = tuple[Ints, Ints, Floats, Floats, Floats]
"""Each term's feature, where its pieces start, and each piece's first value, origin and coefficients. A term's first
piece is for a missing value, and the next for an unseen category."""


@kernel
def descending(values: Ints) -> Ints:
    """Return the order of the values, with the earlier first on a tie."""
    order = np.empty(len(values), np.int64)
    for k in range(len(values)):
        place = k
        while place and values[order[place - 1]] < values[k]:
            order[place], place = order[place - 1], place - 1
        order[place] = k
    return order


@kernel
def _most_fitting(drops: Ints, room: int) -> int:
    """Return how many of the smallest drops fit."""
    order = descending(drops)
    for count in range(len(order)):
        room -= drops[order[-1 - count]]
        if room < 0:
            return count
    return len(order)


@kernel
def _with_mixture(drops: Ints, rooms: Ints, wanted: int) -> tuple[Ints, Ints]:
    """Add a weighted sum of the sides, which every safe set keeps too. Those that the lightest set breaks gain."""
    sides, count = drops.shape
    mixed, wider = np.zeros((sides + 1, count), np.int64), np.zeros(sides + 1, np.int64)
    weights, mean = np.ones(sides), np.zeros(sides)
    for turn in range(_MIXING_ROUNDS + 1):
        total = 0.0
        for s in range(sides):
            total += (weights[s] if turn < _MIXING_ROUNDS else mean[s]) / (rooms[s] + 1)
        for u in range(count):
            mixed[sides, u] = 0
        wider[sides] = 0
        for s in range(sides):
            share = (weights[s] if turn < _MIXING_ROUNDS else mean[s]) / (rooms[s] + 1) / total
            wider[s], wider[sides] = rooms[s], wider[sides] + int(share * rooms[s]) + 2
            for u in range(count):
                mixed[s, u], mixed[sides, u] = drops[s, u], mixed[sides, u] + int(share * drops[s, u])
        order, total = descending(mixed[sides]), 0.0
        for s in range(sides):
            used = 0
            for k in range(count - wanted, count):
                used += drops[s, order[k]]
            weights[s] *= np.exp(2 * min(used / (rooms[s] + 1) - 1, 1) / np.sqrt(1 + turn))
            total += weights[s]
        for s in range(sides):
            weights[s] = weights[s] / total + 1e-12
            mean[s] += weights[s] * turn
    return mixed, wider


@kernel
def _fit(drops: Ints, rooms: Ints, wanted: int, deadline: float, free: Mask) -> int:
    """Look for so many units whose drops fit on every side, and mark them. Return 1, 0 for none, or -1 if late."""
    drops, rooms = _with_mixture(drops, rooms, wanted)
    sides, count = drops.shape
    order = descending(drops[-1])[::-1]
    # What the smallest drops add up to from each place in the order on, for each number of them.
    least, smallest = np.zeros((count + 1, wanted + 1, sides), np.int64), np.zeros(count + 1, np.int64)
    for s in range(sides):
        for place in range(count - 1, -1, -1):
            k = count - 1 - place
            while k and smallest[k - 1] > drops[s, order[place]]:
                smallest[k], k = smallest[k - 1], k - 1
            smallest[k] = drops[s, order[place]]
            for number in range(min(wanted, count - place)):
                least[place, number + 1, s] = least[place, number, s] + smallest[number]
    left, places = np.zeros((wanted + 1, sides), np.int64), np.zeros(wanted + 1, np.int64)
    for s in range(sides):
        left[0, s] = rooms[s]
    depth, nodes = 0, 0
    while 0 <= depth < wanted:
        place, nodes = places[depth], nodes + 1
        if nodes % _NODES_BETWEEN_LOOKS == 0 and now() >= deadline:
            return -1
        may_fit, fits = count - place >= wanted - depth, True
        for s in range(sides if may_fit else 0):
            left[depth + 1, s] = left[depth, s] - drops[s, order[place]]
            may_fit &= least[place, wanted - depth, s] <= left[depth, s]
            fits &= least[place + 1, wanted - depth - 1, s] <= left[depth + 1, s]
        places[depth] += 1
        if not may_fit:
            depth -= 1
        elif fits:
            places[depth + 1] = place + 1
            depth += 1
    for u in range(count if depth > 0 else 0):
        free[u] = False
    for k in range(depth):
        free[order[places[k] - 1]] = True
    return int(depth > 0)


@kernel
def _largest_set(drops: Ints, rooms: Ints, order: Ints, seconds: float, free: Mask) -> int:
    """Mark a largest set whose drops fit, or the largest found in time. Return a bound on the size of any."""
    most, size = len(order), len(order)
    for s in range(len(rooms)):
        most, room, count = min(most, _most_fitting(drops[s], rooms[s])), rooms[s], 0
        while count < len(order) and drops[s, order[-1 - count]] <= room:
            room, count = room - drops[s, order[-1 - count]], count + 1
        size = min(size, count)
    for k in range(len(order)):
        free[order[k]] = k >= len(order) - size
    deadline = now() + seconds if size < most else 0.0
    while size < most:
        found = _fit(drops, rooms, size + 1, deadline, free)
        if found < 0:
            break
        size, most = (size + 1, most) if found else (size, size)
    return most


@kernel
def sum_reasons(drops: Ints, sure: Ints, possible: Ints, seconds: float) -> tuple[Ints, Ints, Ints]:
    """Return the sizes, by `HELD` and so on, and the two reasons' units, most important first.

    A side is surely kept if the drops add up to no more than `sure`, and surely lost beyond `possible`.
    """
    sides, count = drops.shape
    sizes, importance, free = np.zeros(5, np.int64), np.zeros(count, np.int64), np.zeros(count, np.bool_)
    flipping, sizes[FLIPPED], sizes[LEAST_FLIPPED] = descending(importance), count + 1, count + 1
    for s in range(sides):
        order, taken = descending(drops[s]), 0
        for k in range(count):
            importance[order[k]], taken = (
                importance[order[k]] + drops[s, order[k]],
                taken + drops[s, order[k]],
            )
            if taken > sure[s]:
                sizes[LEAST_FLIPPED] = min(sizes[LEAST_FLIPPED], k + 1)
            if taken > possible[s] and k + 1 < sizes[FLIPPED]:
                flipping, sizes[FLIPPED], sizes[SIDE] = order, k + 1, s
    sizes[FLIPPED], sizes[LEAST_FLIPPED] = sizes[FLIPPED] % (count + 1), sizes[LEAST_FLIPPED] % (count + 1)
    order = descending(importance)
    sizes[LEAST_HELD], is_safe = count - _largest_set(drops, possible, order, seconds, free), True
    for s in range(sides):
        taken = 0
        for u in range(count):
            taken += drops[s, u] * free[u]
        is_safe &= taken <= sure[s]
    if not is_safe:
        _largest_set(drops, sure, order, seconds, free)
    holding = np.zeros(count, np.int64)
    for u in order:
        holding[sizes[HELD]] = u
        sizes[HELD] += not free[u]
    return sizes, holding, flipping


@kernel
def evaluate_row(pieces: Pieces, point: Floats, intercept: Floats, scale: float) -> tuple[Ints, Floats, bool]:
    """Return what each feature's own terms give on the scale, the row's scores, and whether those fit the scale."""
    (features, starts, firsts, origins, coefficients), outputs = pieces, len(intercept)
    # The last row has the sums, and the last column is zero.
    mains, totals, fits = np.zeros((len(point) + 1, outputs + 1), np.int64), intercept.copy(), True
    for output in range(outputs):
        mains[-1, output] = np.rint(intercept[output] * scale)
    for term in range(len(features)):
        value, low, high = point[features[term]], starts[term], starts[term + 1]
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if value >= firsts[middle] else (low, middle)
        distance = value - origins[low] if low > starts[term] + 1 else 0.0
        for output in range(outputs):
            score = 0.0
            for power in range(3, -1, -1):
                score = score * distance + coefficients[low, power, output]
            totals[output], fits = totals[output] + score, fits and abs(score * scale) <= _LARGEST
            mains[features[term], output] = np.rint(score * scale) if fits else 0
            mains[-1, output] += mains[features[term], output]
    return mains, totals, fits


@kernel
def weigh_row(
    pieces: Pieces, point: Floats, intercept: Floats, scale: float, slack: int, sides: Ints, worst: Ints
) -> tuple[int, Floats, Ints, Ints, Ints]:
    """Return a row's outcome, or -1 if it has no sure one, its scores, and the arguments of `sum_reasons`.

    `sides` and `worst` are by outcome.
    """
    mains, totals, fits = evaluate_row(pieces, point, intercept, scale)
    count = sides.shape[1]
    drops, sure, possible = (
        np.zeros((count, len(point)), np.int64),
        np.zeros(count, np.int64),
        np.zeros(count, np.int64),
    )
    for outcome in range(len(sides) if fits else 0):
        is_kept = True
        for s in range(count):
            plus, minus, strict = sides[outcome, s, 0], sides[outcome, s, 1], sides[outcome, s, 3]
            margin = mains[-1, plus] - mains[-1, minus] - sides[outcome, s, 2]
            sure[s], possible[s] = (
                margin - slack - (slack > 0 or strict > 0),
                margin + slack - (slack == 0 and strict > 0),
            )
            is_kept &= sure[s] >= 0
            for u in range(len(point) if is_kept else 0):
                drops[s, u] = max(mains[u, plus] - mains[u, minus] - worst[outcome, s, u], 0)
        if is_kept:
            return outcome, totals, drops, sure, possible
    return -1, totals, drops, sure, possible
