"""The compiled loops of the permutation tests. They release the interpreter's lock, so threads can share them.

They work in float64, in which no machine's order of summing moves a permutation across the observed value.
"""

import numpy as np
from numba import njit

NOMINAL, ORDINAL, INTERVAL = range(3)
_ROUNDING = 64 * float(np.finfo(np.float64).eps)
# Sums may be reordered, which lets them use vector instructions. NaN and infinity keep their meaning.
_compiled = njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"})


@_compiled
def leading_groups(
    orders: np.ndarray,
    sizes: np.ndarray,
    raters: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    whole: np.ndarray,
    layers: tuple[int, ...],
    level: int,
    found: np.ndarray,
) -> None:
    """Fill `found[order, size]` with `gai` and `higher` of the first so many raters of each order.

    `whole[layer, item]` is the pool's number of ratings, and then its count of each answer, or its sum and sum of
    squares. `raters` has each rater's part of that as a sparse column, and their wins. The sizes rise, so each group
    is the one before with a few more raters.

    `layers` numbers the layers. A tuple's length is known to the compiler, which can then unroll a loop over them and
    take several items at a time.
    """
    starts, rows, weights, wins = raters
    flat, scratch = np.empty(whole.size), np.empty((8, len(layers)))
    inside = flat.reshape(whole.shape)
    for draw in range(len(orders)):
        flat.fill(0)
        taken, won = 0, 0.0
        for size in range(len(sizes)):
            for rater in orders[draw, taken : sizes[size]]:
                won += wins[rater]
                for entry in range(starts[rater], starts[rater + 1]):
                    flat[rows[entry]] += weights[entry]
            taken = sizes[size]
            found[draw, size, 0] = _gai(inside, whole, layers, level, scratch)
            own = _dot(inside[0], inside[0])
            found[draw, size, 1] = (won - own / 2) / (_dot(inside[0], whole[0]) - own)


@_compiled
def _gai(
    inside: np.ndarray, whole: np.ndarray, layers: tuple[int, ...], level: int, scratch: np.ndarray
) -> float:
    """Return agreement inside a group over its agreement with the others, as `Panel.statistics` defines them."""
    totals, ours, theirs, both = scratch[0], scratch[1], scratch[2], scratch[3]
    for k in range(len(layers)):
        totals[k], ours[k], both[k] = _totals(inside[k], whole[k], inside[0], whole[0])
        theirs[k] = both[k] - ours[k]
    if level == NOMINAL:
        within, across = _mismatches(inside, whole, layers)
        chance_within = 2 * totals[0] ** 2 - _dot(totals, totals)
        chance_across = 2 * ours[0] * theirs[0] - _dot(ours, theirs)
    else:
        _place(totals, level, scratch[4], scratch[5])
        _place(both, level, scratch[6], scratch[7])
        within, across = _squared_distances(inside, whole, layers, scratch[4:])
        chance_within = _by_chance(totals, totals, scratch[4], scratch[5])
        chance_across = _by_chance(ours, theirs, scratch[6], scratch[7])
    # Ratings that are all the same leave only rounding here, and then agreement is not defined.
    if chance_within <= _ROUNDING * totals[0] ** 2 or chance_across <= _ROUNDING * ours[0] * theirs[0]:
        return np.nan
    irr = 1 - within * (totals[0] - 1) / chance_within
    xrr = 1 - across / both[0] * ours[0] * theirs[0] / chance_across
    # Nearer to zero, rounding would decide the ratio's sign.
    return irr / xrr if abs(xrr) > 1e-9 else np.nan


@_compiled
def _totals(
    own: np.ndarray, every: np.ndarray, count: np.ndarray, size: np.ndarray
) -> tuple[float, float, float]:
    """Sum a group's layer over the items that it rated twice, and its and the pool's over those that others share."""
    paired = ours = both = 0.0
    for i in range(len(own)):
        is_shared = 1.0 if count[i] * (size[i] - count[i]) > 0 else 0.0
        paired += own[i] * (1.0 if count[i] > 1 else 0.0)
        ours += own[i] * is_shared
        both += every[i] * is_shared
    return paired, ours, both


@_compiled
def _weights(count: float, size: float) -> tuple[float, float]:
    """Return the weight of a pair of an item's ratings inside the group, and across. With no pair, any will do."""
    return 1 / max(count - 1, 1.0), size / max(count * (size - count), 1.0)


@_compiled
def _mismatches(inside: np.ndarray, whole: np.ndarray, layers: tuple[int, ...]) -> tuple[float, float]:
    within = across = 0.0
    for i in range(whole.shape[1]):
        count, size, same, same_across = inside[0, i], whole[0, i], 0.0, 0.0
        for k in range(1, len(layers)):
            same += inside[k, i] * inside[k, i]
            same_across += inside[k, i] * (whole[k, i] - inside[k, i])
        weight, weight_across = _weights(count, size)
        within += weight * (count * count - same)
        across += weight_across * (count * (size - count) - same_across)
    return within, across


@_compiled
def _squared_distances(
    inside: np.ndarray, whole: np.ndarray, layers: tuple[int, ...], places: np.ndarray
) -> tuple[float, float]:
    """`places` has what `_place` gives inside the group, and then across."""
    within = across = 0.0
    for i in range(whole.shape[1]):
        count, size = inside[0, i], whole[0, i]
        total = squares = ours = our_squares = theirs = their_squares = 0.0
        for k in range(1, len(layers)):
            own, other = inside[k, i], whole[k, i] - inside[k, i]
            total += own * places[0, k]
            squares += own * places[1, k]
            ours += own * places[2, k]
            our_squares += own * places[3, k]
            theirs += other * places[2, k]
            their_squares += other * places[3, k]
        weight, weight_across = _weights(count, size)
        within += weight * 2 * (count * squares - total * total)
        across += weight_across * (count * their_squares + (size - count) * our_squares - 2 * ours * theirs)
    return within, across


@_compiled
def _place(counts: np.ndarray, level: int, value: np.ndarray, square: np.ndarray) -> None:
    """Fill in what each layer adds to a sum of ratings, and to a sum of their squares."""
    value[0] = square[0] = below = 0.0
    for k in range(1, len(counts)):
        if level == ORDINAL:
            value[k] = (below + counts[k] / 2) / max(counts[0], 1) - 0.5
            square[k] = value[k] ** 2
            below += counts[k]
        else:
            value[k], square[k] = k == 1, k == 2


@_compiled
def _by_chance(first: np.ndarray, second: np.ndarray, value: np.ndarray, square: np.ndarray) -> float:
    squares = first[0] * _dot(second, square) + second[0] * _dot(first, square)
    return squares - 2 * _dot(first, value) * _dot(second, value)


@_compiled
def _dot(first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for k in range(len(first)):
        total += first[k] * second[k]
    return total


@_compiled
def mark_missed(
    starts: np.ndarray,
    kind: np.ndarray,
    vote: np.ndarray,
    groups: np.ndarray,
    least: int,
    policy_safe: np.ndarray,
    odds: np.ndarray,
    found: np.ndarray,
) -> None:
    """Mark in `found[0, item]` each group that is missed, then whether the majority and the policy miss any.

    The ratings are in the order of their items, which begin at `starts`. A `vote` is positive for harmful, and
    `groups[kind, group]` is 1 where that kind of rater is a member. An item's `odds` are the chances that most of
    one, two and more of its raters say harmful, and `found[1, item]` gets what they make of each mark.
    """
    kinds, count = groups.shape
    tally, heads, lead = np.empty((kinds, 2)), np.empty(count), np.empty(count)
    for item in range(len(starts) - 1):
        votes, overall = vote[starts[item] : starts[item + 1]], 0.0
        for k in range(len(votes)):
            overall += votes[k]
        if overall > 0 and not policy_safe[item]:
            continue
        tally.fill(0)
        heads.fill(0)
        lead.fill(0)
        for k, own in enumerate(kind[starts[item] : starts[item + 1]]):
            tally[own, 0] += 1
            tally[own, 1] += votes[k]
        for own in range(kinds):
            if tally[own, 0]:
                for group in range(count):
                    heads[group] += groups[own, group] * tally[own, 0]
                    lead[group] += groups[own, group] * tally[own, 1]
        harms_any, harms_none = False, 1.0
        for group in range(count):
            if heads[group] >= least:
                is_harmed, chance = lead[group] > 0, odds[starts[item] + int(heads[group]) - 1]
                harms_any |= is_harmed
                harms_none *= 1 - chance
                if overall <= 0:
                    found[0, item, group], found[1, item, group] = is_harmed, chance
        for column, passes in ((count, overall <= 0), (count + 1, policy_safe[item])):
            if passes:
                found[0, item, column], found[1, item, column] = harms_any, 1 - harms_none
