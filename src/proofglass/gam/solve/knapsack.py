"""The cheapest recourse for many rows at once, for one inequality without pairs.

It is a multiple-choice knapsack. Each menu keeps its actions that no cheaper one beats, and the fronts of cost
against gain are merged menu by menu, for all rows in the same arrays. A Lagrangian bound prunes them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from proofglass.gam.inputs.actions import Menu
from proofglass.gam.model.decision import Side
from proofglass.gam.model.structure import Amounts, Floats, Ints, Mask
from proofglass.gam.solve.scores import ScaledScores

_MOST_STATES = 8_000_000
_PAD = 1e-9


@dataclass(frozen=True)
class _Front:
    """`[row, action]`, by rising cost and gain. The first action is to stay, and the last one repeats."""

    features: list[int]
    costs: Floats
    gains: Amounts
    values: Floats
    like: Ints
    """Which row of `values` each row uses."""


def cheapest(
    scores: ScaledScores, menus: list[Menu], columns: Floats, side: Side
) -> tuple[Floats, Floats, Mask]:
    """Return each row's least cost (infinite if none), its new columns, and the rows that need a search."""
    count, bar = columns.shape[1], scores.bar(side)
    margins = scores.margin(side, scores.total(columns))
    fronts = sorted(
        (_front(scores, menu, columns, side) for menu in menus), key=lambda f: -f.gains[:, -1].mean()
    )
    price, ceiling = _price(fronts, margins, scores.slack)
    reach = _after([front.gains[:, -1] for front in fronts], count)
    saving = _after([(front.costs - price[:, None] * front.gains).min(axis=1) for front in fronts], count)
    rows, spent, margin = np.arange(count), np.zeros(count), margins
    best, ends, doubt = np.full(count, np.inf), np.full((3, count), -1), np.zeros(count, dtype=bool)
    trail = []
    for level, front in enumerate(fronts):
        if len(rows) * front.costs.shape[1] > _MOST_STATES:
            doubt[rows] = True
            break
        costs, margins = spent[:, None] + front.costs[rows], margin[:, None] + front.gains[rows]
        parent, action = np.nonzero(costs <= ceiling[rows, None] * (1 + _PAD))
        rows, spent, margin = rows[parent], costs[parent, action], margins[parent, action]
        done = bar.kept(margin)
        doubt[rows[~done & ~bar.lost(margin)]] = True
        winners = np.flatnonzero(done & (spent < best[rows]))
        np.minimum.at(best, rows[winners], spent[winners])
        winners = winners[spent[winners] == best[rows[winners]]]
        ends[:, rows[winners]] = np.full(len(winners), level), parent[winners], action[winners]
        ceiling = np.minimum(ceiling, best)
        owed = price[rows] * -(margin + scores.slack)
        alive = ~done & ~bar.lost(margin + reach[level][rows])
        alive &= spent + owed + saving[level][rows] <= ceiling[rows] + _PAD * (ceiling[rows] + np.abs(owed))
        kept = np.flatnonzero(alive)
        kept = kept[_undominated(rows[kept], spent[kept], margin[kept])]
        rows, spent, margin = rows[kept], spent[kept], margin[kept]
        trail.append((parent[kept], action[kept]))
    return best, _trace(fronts, trail, ends, columns), doubt


def _front(scores: ScaledScores, menu: Menu, columns: Floats, side: Side) -> _Front:
    features = list(menu.features)
    bits = np.ascontiguousarray(columns[features]).view(np.int64)
    _, first, like = np.unique(
        bits[0] if len(bits) == 1 else bits, axis=-1, return_index=True, return_inverse=True
    )
    own = columns[features][:, first]
    values, costs = menu.options(own)
    values = np.concatenate([own[:, :, None], np.where(np.isinf(costs), own[:, :, None], values)], axis=2)
    costs = np.column_stack([np.zeros(len(costs)), costs])
    flat = dict(zip(features, values.reshape(len(features), -1), strict=True))
    gains = side.weigh(scores.main(menu.terms, flat, costs.size)).reshape(costs.shape)
    order = np.argsort(costs, axis=1)
    records = np.maximum.accumulate(np.take_along_axis(gains - gains[:, :1], order, axis=1), axis=1)
    # An action within the slack of a cheaper one may be the better in exact arithmetic, but then both are in doubt.
    useful = np.column_stack([np.ones(len(costs), dtype=bool), np.diff(records, axis=1) > 0])
    lengths = useful.sum(axis=1)
    picks = (np.cumsum(lengths) - lengths)[:, None] + np.minimum(
        np.arange(lengths.max()), lengths[:, None] - 1
    )
    chosen, like = order[useful][picks], like.ravel()
    costs = np.take_along_axis(costs, chosen, axis=1)
    values = np.take_along_axis(values, chosen[None], axis=2)
    return _Front(features, costs[like], records[useful][picks][like], values, like)


def _price(fronts: list[_Front], margins: Amounts, slack: int) -> tuple[Floats, Floats]:
    """Bisect for the cost of a unit of gain at which the margin is just bought. Return it, and a known cost."""
    rows = np.arange(len(margins))
    ceiling = sum((front.costs[:, -1] for front in fronts), np.zeros(len(rows)))
    high = np.log2((ceiling + 1e-300) / (np.abs(margins) + 1)) + 6
    low = high - 24
    for _ in range(7):
        middle = (low + high) / 2
        price, cost, margin = np.exp2(middle), np.zeros(len(rows)), margins.copy()
        for front in fronts:
            action = (front.costs - price[:, None] * front.gains).argmin(axis=1)
            cost += front.costs[rows, action]
            margin += front.gains[rows, action]
        enough = margin > slack
        ceiling = np.where(enough, np.minimum(ceiling, cost), ceiling)
        low, high = np.where(enough, low, middle), np.where(enough, middle, high)
    for front in fronts:
        alone = np.where(margins[:, None] + front.gains > slack, front.costs, np.inf)
        ceiling = np.minimum(ceiling, alone.min(axis=1))
    return np.exp2((low + high) / 2), ceiling


def _after(values: list[Amounts], count: int) -> Amounts:
    """Return, for each position, the sum of the values after it."""
    return np.cumsum([np.zeros(count, dtype=int), *values[:0:-1]], axis=0)[::-1]


def _undominated(rows: Ints, costs: Floats, margins: Amounts) -> Ints:
    order = np.lexsort((-margins, costs, rows))
    # Ranks let one running maximum serve all rows, since each row's lie above those before it.
    ranks = np.unique(margins, return_inverse=True)[1]
    keys = (rows * (len(rows) + 1) + ranks)[order]
    return order[np.diff(np.maximum.accumulate(keys), prepend=-1) > 0]


def _trace(fronts: list[_Front], trail: Sequence[tuple[Ints, Ints]], ends: Ints, columns: Floats) -> Floats:
    changed = columns.copy()
    last, parent, action = ends
    for level in reversed(range(len(trail))):
        through = last > level
        parent[through], action[through] = (step[parent[through]] for step in trail[level])
        rows, front = np.flatnonzero(last >= level), fronts[level]
        changed[np.ix_(np.array(front.features), rows)] = front.values[:, front.like[rows], action[rows]]
    return changed
