"""Telling a seller who resells others' examples from one who worked on the same items, without times of arrival."""

from collections import Counter, defaultdict

import numpy as np

from proofglass.core.bm25 import terms
from proofglass.market.inputs.examples import Data

_FEWEST_ROWS, _LEAST_PART = 5, 0.1
_IN_ORDER = 0.9


def resold(data: Data, groups: list[list[int]]) -> np.ndarray:
    """Mark the rows of the pool that a seller took from sellers who are listed before it.

    `groups` are the rows that copy one another. Chance makes a few of those, in any order. So a seller is suspected
    only for many, nearly all of which come after the other's.
    """
    owner, sizes = data.owner, np.bincount(data.owner)
    marked = np.zeros(len(owner), bool)
    if data.setup.arrived:
        return marked
    contested, late, taken = Counter[int](), Counter[int](), defaultdict(list)
    disagreeing, items = _disagreeing(data), data.parts["pool"].items
    for rows in groups:
        first, holders = min(rows), set(owner[rows].tolist())
        if len(holders) == 1:
            continue
        for row in rows:
            seller, source = int(owner[row]), int(owner[first])
            contested[seller] += 1
            late[seller] += seller != source
            # Raters keep an item's words. They do the same amount, or differ at times, or are more than two.
            is_rater = len(holders) > 2 or seller in disagreeing
            is_padding = sizes[seller] > sizes[source] and not is_rater
            is_kept = items[row] == items[first] or (is_rater and _same_words(items[row], items[first]))
            is_reworded = not is_kept and sizes[seller] >= sizes[source]
            if seller != source and (is_padding or is_reworded):
                taken[seller].append(row)
    for seller, rows in taken.items():
        is_many = len(rows) >= max(_FEWEST_ROWS, _LEAST_PART * sizes[seller])
        marked[rows] = is_many and late[seller] >= _IN_ORDER * contested[seller]
    return marked


def _same_words(first: tuple[str, str], second: tuple[str, str]) -> bool:
    return list(map(terms, first)) == list(map(terms, second))


def _disagreeing(data: Data) -> set[int]:
    """Return the sellers who answer some question otherwise than another seller does."""
    pool, given = data.parts["pool"], defaultdict(set)
    for (prompt, answer), seller in zip(pool.items, data.owner.tolist(), strict=True):
        given[prompt].add((seller, answer))
    disputed = (
        pairs for pairs in given.values() if all(len(set(side)) > 1 for side in zip(*pairs, strict=True))
    )
    return {seller for pairs in disputed for seller, _ in pairs}
