"""Reasons for many rows: one sort settles most rows of a model without pairs, and a search does the rest."""

import time
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from proofglass.gam.model.decision import Side
from proofglass.gam.model.structure import MOST_FEATURES, Amounts, Floats, Ints, Mask
from proofglass.gam.solve.answers import Picks, Reasons, Sufficiency
from proofglass.gam.solve.energy import OutOfTime
from proofglass.gam.solve.landscape import CellGrid, RowView
from proofglass.gam.solve.scores import Bar, NearTie, ScaledScores
from proofglass.gam.solve.search import ReasonSearch

T = TypeVar("T")
_INDEX_BITS = (MOST_FEATURES - 1).bit_length()


class _Rows:
    """Some rows with their scores."""

    def __init__(self, scores: ScaledScores, columns: Floats) -> None:
        self.scores, self.columns, count = scores, columns, columns.shape[1]
        self.mains = np.stack([scores.main(unit.terms, columns, count) for unit in scores.units])
        pairs = scores.main(scores.model.pairs, columns, count)
        self.totals = self.mains.sum(axis=0) + pairs + scores.number(scores.model.intercept)
        self.outcomes = scores.outcomes(columns, self.totals)

    def by_outcome(self) -> Iterator[tuple[Ints, tuple[Side, ...]]]:
        for outcome in np.flatnonzero(np.bincount(self.outcomes)):
            yield np.flatnonzero(self.outcomes == outcome), self.scores.decision.sides(int(outcome))


class Reasoner:
    """Answers questions about rows of one additive model under one decision."""

    def __init__(self, scores: ScaledScores, seconds: float) -> None:
        self.scores, self._seconds = scores, seconds
        self._grid = CellGrid(scores)

    @cached_property
    def _exact_grid(self) -> CellGrid:
        return CellGrid(self.scores.exact)

    def reasons(self, columns: Floats, smallest: int = 1) -> Reasons:
        rows, shape = _Rows(self.scores, columns), (columns.shape[1], len(self.scores.units))
        found = Reasons(rows.outcomes, Picks(*shape), Picks(*shape))
        open_ = np.ones(shape[0], dtype=bool)
        in_doubt = self.scores.in_doubt(rows.totals)
        if not self.scores.model.pairs and smallest == 1:
            for group, sides in rows.by_outcome():
                open_[group] = self._by_sorting(rows, group, sides, found)
                if len(harder := group[open_[group] & ~in_doubt[group]]):
                    open_[harder] = self._by_kernel(rows, harder, sides, found)

        def run(search: ReasonSearch) -> ReasonSearch:
            search.run(smallest)
            return search

        for row in np.flatnonzero(open_ | in_doubt).tolist() if self.scores.model.rounding else ():
            found.leave_open(row)
        for row, search in self._each(rows, np.flatnonzero(open_ & ~in_doubt), run):
            self._store(found, row, search, columns[:, row], smallest)
        return found

    def sufficiency(self, columns: Floats, free: Mask) -> Sufficiency:
        rows = _Rows(self.scores, columns)
        verdicts, against = np.full(len(free), -1, dtype=np.int8), Picks(*free.shape)
        for group, sides in () if self.scores.model.pairs else rows.by_outcome():
            safe = np.ones(len(group), dtype=bool)
            for side in sides:
                drops, margin, bar = self._drops(rows, group, side)
                drops *= free[group]
                left = margin - drops.sum(axis=1)
                safe &= bar.kept(left)
                lost = bar.lost(left)
                verdicts[group[lost]] = 0
                against.order[group[lost]] = _descending(drops[lost])[0]
                against.size[group[lost]] = np.count_nonzero(drops[lost], axis=1)
                against.points[group[lost]] = self._grid.landscape(side).point
            verdicts[group[safe]] = 1
        for row in np.flatnonzero(verdicts < 0).tolist():
            try:
                _, loss = next(self._each(rows, [row], partial(ReasonSearch.refute, free=free[row])))
            except (OutOfTime, NearTie, StopIteration):
                continue
            verdicts[row] = loss is None
            if loss is not None:
                view, choice = loss
                against.points[row] = view.points(choice)
                against.set(row, free[row] & (against.points[row] >= 0), -view.change[choice])
        in_doubt = self.scores.in_doubt(rows.totals)
        verdicts[in_doubt], against.size[in_doubt] = -1, 0
        return Sufficiency(verdicts, against, {})

    def _harm(self, search: ReasonSearch) -> Amounts:
        return -np.min([np.minimum.reduceat(view.change, self._grid.starts) for view in search.views], axis=0)

    def _each(
        self, rows: _Rows, chosen: Ints | list[int], ask: Callable[[ReasonSearch], T]
    ) -> Iterator[tuple[int, T]]:
        """Ask a question of each chosen row's search, and again in exact arithmetic after a near tie.

        A converted model's near tie gets no answer.
        """
        if not len(chosen):
            return
        columns = rows.columns[:, chosen]
        cells = [
            self._grid.cells_of(u, columns[unit.features[0]]) for u, unit in enumerate(self.scores.units)
        ]
        for row, own in zip(chosen, np.stack(cells, axis=1), strict=True):
            try:
                yield row, ask(self._search(self._grid, rows, row, own))
            except NearTie:
                if self.scores.model.rounding:
                    continue
                exact = _Rows(self.scores.exact, rows.columns[:, [row]])
                yield row, ask(self._search(self._exact_grid, exact, 0, own))

    def _search(self, grid: CellGrid, rows: _Rows, row: int, own: Ints) -> ReasonSearch:
        views = []
        for side in self.scores.decision.sides(int(rows.outcomes[row])):
            margin = rows.scores.margin(side, rows.totals[[row]])[0]
            views.append(RowView(grid, side, own, side.weigh(rows.mains[:, row]), margin))
        return ReasonSearch(views, self._seconds)

    def _store(self, found: Reasons, row: int, search: ReasonSearch, values: Floats, smallest: int) -> None:
        importance = self._harm(search)
        found.sufficient.set(row, ~search.safe[0], importance)
        found.sufficient.least[row] = search.least_held
        found.contrastive.size[row], found.contrastive.least[row] = 0, search.least_flipped
        if search.flip is not None:
            found.contrastive.set(row, search.flip[0], importance)
            found.contrastive.points[row] = search.flip[1]
        if smallest > 1:
            found.smallest[row] = ([~free for free in search.safe], search.listed)
        if not self.scores.model.pairs:
            return
        sides = np.array([search.views.index(view) for view, _ in search.witnesses])
        found.witnesses[row] = sides, np.tile(values, (len(sides), 1))
        for witness, (view, choice) in zip(found.witnesses[row][1], search.witnesses, strict=True):
            for unit, point in zip(self.scores.units, view.points(choice), strict=True):
                if point >= 0:
                    witness[list(unit.features)] = unit.points[:, point]

    def _drops(self, rows: _Rows, group: Ints, side: Side) -> tuple[Amounts, Amounts, Bar]:
        """Return the most that each unit can take from each row's margin, the margins, and their bar."""
        land = self._grid.landscape(side)
        drops = np.subtract(side.weigh(rows.mains[:, group]).T, land.single, order="C")
        bar = Bar(side.strict, self.scores.slack, int(land.gaps.sum()))
        return np.maximum(drops, 0, out=drops), self.scores.margin(side, rows.totals[group]), bar

    def _by_sorting(self, rows: _Rows, group: Ints, sides: tuple[Side, ...], found: Reasons) -> Mask:
        """Fill in the greedy answers, and return the rows for which they are not proved best."""
        count = len(self.scores.units)
        doubt = np.zeros(len(group), dtype=bool)
        least, flips = np.zeros(len(group), dtype=np.int32), np.full(len(group), count + 1)
        problems = [self._drops(rows, group, side) for side in sides]
        for side, (drops, margin, bar) in zip(sides, problems, strict=True):
            order, ranked = _descending(drops)
            taken = np.cumsum(ranked, axis=1)
            held, unsure = _held(ranked, taken, margin, bar)
            least = np.maximum(least, held)
            left = margin[:, None] - taken
            needed = np.count_nonzero(bar.kept(left), axis=1)
            at_the_flip = np.take_along_axis(left, np.minimum(needed, count - 1)[:, None], axis=1)[:, 0]
            doubt |= unsure | ((needed < count) & ~bar.lost(at_the_flip))
            better = group[smaller := needed + 1 < flips]
            flips[smaller] = needed[smaller] + 1
            found.contrastive.order[better] = order[smaller]
            found.contrastive.points[better] = self._grid.landscape(side).point
        found.contrastive.size[group] = found.contrastive.least[group] = flips % (count + 1)
        if len(sides) > 1:
            # Sorting is optimal for one side only. With several it is right when it meets the best single bound.
            order = np.argsort(-sum(drops for drops, _, _ in problems), axis=1, kind="stable")
            for drops, margin, bar in problems:
                ranked = np.take_along_axis(drops, order, axis=1)
                doubt |= _held(ranked, np.cumsum(ranked, axis=1), margin, bar)[0] > least
        found.sufficient.order[group] = order
        found.sufficient.size[group] = found.sufficient.least[group] = least
        return doubt

    def _by_kernel(self, rows: _Rows, group: Ints, sides: tuple[Side, ...], found: Reasons) -> Mask:
        """Solve what sorting left open, and return the rows that need exact arithmetic or the general search."""
        from proofglass.gam.solve import sums
        from proofglass.gam.solve.compiled import on_cores

        if len(sides) * len(self.scores.units) ** 2 > sums.MOST_TABLE:
            return np.ones(len(group), dtype=bool)
        problems = [self._drops(rows, group, side) for side in sides]
        drops = np.stack([own for own, _, _ in problems], axis=1)
        sure, possible = (
            np.array([bar.rooms(margin) for _, margin, bar in problems]).transpose(1, 2, 0).copy()
        )
        # A network's gap is shared out among its units by the general search only.
        is_final = bool(self.scores.model.rounding) and not any(bar.gap for _, _, bar in problems)

        def solve(k: int) -> bool:
            if (sure[k] < 0).any():
                return True
            row, started = group[k], time.monotonic()
            sizes, found.sufficient.order[row], found.contrastive.order[row] = sums.sum_reasons(
                drops[k], sure[k], possible[k], self._seconds
            )
            held, least_held, flipped, least_flipped, side = sizes.tolist()
            found.sufficient.size[row], found.sufficient.least[row] = held, least_held
            found.contrastive.size[row], found.contrastive.least[row] = flipped, least_flipped
            found.contrastive.points[row] = self._grid.landscape(sides[side]).point
            is_late = time.monotonic() - started >= self._seconds
            return not (is_final or (flipped == least_flipped and (held == least_held or is_late)))

        return np.array(on_cores(solve, range(len(group))))


def _descending(drops: Amounts) -> tuple[Ints, Amounts]:
    """Return each row's order, largest first and the earlier unit on a tie, and its sorted values."""
    # Sorting values that carry their own index is several times faster than argsort.
    last = (1 << _INDEX_BITS) - 1
    keys = (drops << _INDEX_BITS) | (last - np.arange(drops.shape[1]))
    keys.sort(axis=1)
    keys = keys[:, ::-1]
    return last - (keys & last), keys >> _INDEX_BITS


def _held(ranked: Amounts, taken: Amounts, margin: Amounts, bar: Bar) -> tuple[Ints, Mask]:
    """Return the length of the shortest safe prefix, and whether one less is too close to call."""
    left = (margin - taken[:, -1])[:, None] + taken - ranked
    size = ranked.shape[1] - np.count_nonzero(bar.kept(left), axis=1)
    one_less = np.take_along_axis(left, np.maximum(size - 1, 0)[:, None], axis=1)[:, 0]
    return size, (size > 0) & ~bar.lost(one_less)
