"""Minimum reasons for one row of any model, with pairs, several classes or a two-sided tolerance.

A reason is sufficient when its complement, the free set, is safe. One bad input, mixed with the row, refutes a
great many free sets at once. So the search keeps a few such witnesses, lists the free sets of the next size that
none of them refutes, and either proves one safe or finds another witness. The witnesses prove minimality.
"""

import time
from collections.abc import Iterator

import numpy as np

from proofglass.gam.model.structure import Ints, Mask
from proofglass.gam.solve.energy import OutOfTime
from proofglass.gam.solve.landscape import RowView
from proofglass.gam.solve.scores import NearTie
from proofglass.gam.solve.subsets import Quadratic, Subsets

Loss = tuple[RowView, Ints]
"""A side and the choice of cells that loses it."""


class ReasonSearch:
    """The state of one row. What it has proved stays valid when time runs out."""

    def __init__(self, views: list[RowView], seconds: float) -> None:
        self.views, self._seconds = views, seconds
        self._deadline = time.monotonic() + seconds
        self._count = count = len(views[0].own)
        self.witnesses: list[Loss] = []
        self._hybrids: list[Quadratic] = []
        everything = np.ones(count, dtype=bool)
        for view in views:
            self._learn(view, view.descend(view.own, everything))
        self.safe = [np.zeros(count, dtype=bool)]
        """The largest free sets known to be safe, largest first. None contains another."""
        self.least_held = 0
        self.listed = False
        """Whether `safe` is the true beginning of that list, for as many as were asked."""
        self.flip: tuple[Mask, Ints] | None = None
        """The smallest set known to flip the outcome, and each unit's point."""
        self.least_flipped = 1

    def refute(self, free: Mask, deadline: float | None = None) -> Loss | None:
        """Return how the outcome can be lost with these units free, or None if it cannot."""
        for view in self.views:
            start = next(choice for seen, choice in self.witnesses if seen is view)
            choice = view.descend(start, free)
            if view.loses(choice, free):
                return view, choice
        for view in self.views:
            if (found := view.search(free, deadline or self._deadline)) is not None:
                return view, found
        return None

    def run(self, reasons: int) -> None:
        """Find both reasons, and so many smallest sufficient ones. Each gets its own time limit."""
        steps = [] if self._by_kernel() else [self._contrast, self._suffice]
        for step in (*steps, lambda: self._list(reasons)):
            self._deadline = time.monotonic() + self._seconds
            try:
                step()
            except OutOfTime:
                pass
            except NearTie:
                # In exact arithmetic only the gap of a network is left, and the bounds say so.
                if not self.views[0].grid.scores.is_exact:
                    raise

    def _by_kernel(self) -> bool:
        """Find both reasons with the compiled search, and return whether it could."""
        view = self.views[0]
        if (
            len(self.views) > 1
            or view.land.double is None
            or view.grid.scores.is_exact
            or view.land.gaps.any()
        ):
            return False
        from proofglass.gam.solve import pairs

        if self._seconds < pairs.SECONDS:
            return False
        side = view.grid.pairwise(view.side)
        witnesses, safe, flipped, choice, _ = pairs.pair_reasons(side, view.own, view.mains, int(view.margin))
        if not len(witnesses):
            return False
        self.witnesses, self._hybrids = [], []
        for witness in witnesses:
            self._learn(view, witness)
        self.safe, self.least_held = [safe], self._count - int(safe.sum())
        self._record((view, choice), flipped)
        self.least_flipped = int(flipped.sum())
        return True

    def _learn(self, view: RowView, choice: Ints) -> None:
        self.witnesses.append((view, choice))
        self._hybrids.append(view.hybrid(choice))

    def _is_safe(self, free: Mask, deadline: float | None = None) -> bool:
        loss = self.refute(free, deadline)
        if loss is not None:
            view, choice = loss
            self._learn(view, view.extend(choice, free))
        return loss is None

    def _subsets(self, also: list[Quadratic]) -> Subsets:
        first = self._hybrids[: len(self.views)]
        if len(first) > 1:
            # A safe set keeps every side, and so their sum, which bounds a two-sided problem far better.
            doubles = [hybrid.double for hybrid in first if hybrid.double is not None]
            double = np.sum(doubles, axis=0) if doubles else None
            single = np.sum([hybrid.single for hybrid in first], axis=0)
            first = [*first, Quadratic(sum(hybrid.base for hybrid in first), single, double)]
        return Subsets(first + also)

    def _safe_sets(self, subsets: Subsets, size: int) -> Iterator[Mask]:
        for masks in subsets.of_size(size, self._deadline):
            used = len(self.views)
            while True:
                for hybrid in self._hybrids[used:]:
                    masks = masks[hybrid.allows(hybrid.values(masks))]
                used = len(self._hybrids)
                if not len(masks):
                    break
                if time.monotonic() > self._deadline:
                    raise OutOfTime
                best = int(self._hybrids[-1].values(masks).argmax())
                free, masks = masks[best], np.delete(masks, best, axis=0)
                if self._is_safe(free):
                    yield free

    def _suffice(self) -> None:
        subsets = self._subsets([])
        ceiling = next(size for size in range(self._count, -1, -1) if size == 0 or subsets.possible(size))
        self.least_held = self._count - ceiling
        self._start(ceiling)
        while (size := int(self.safe[0].sum())) < ceiling:
            larger = next(self._safe_sets(subsets, size + 1), None)
            if larger is None:
                self.least_held = self._count - size
                return
            self.safe = [larger]

    def _start(self, most: int) -> None:
        """Prove a greedy set safe. If that takes long, settle for a smaller one, so that some reason is known."""
        while most:
            free = self._greedy(most)
            halfway = (time.monotonic() + self._deadline) / 2
            try:
                if self._is_safe(free, halfway):
                    self.safe = [free]
                    return
                if time.monotonic() > halfway:
                    raise OutOfTime
            except OutOfTime:
                most = 3 * int(free.sum()) // 4
            except NearTie:
                if not self.views[0].grid.scores.is_exact:
                    raise
                most = max(int(free.sum()) - 1, 0)

    def _greedy(self, most: int) -> Mask:
        free = np.zeros(self._count, dtype=bool)
        values = np.array([hybrid.base for hybrid in self._hybrids], dtype=self._hybrids[0].single.dtype)
        gains = np.stack([hybrid.single for hybrid in self._hybrids])
        for _ in range(most):
            held = np.flatnonzero(~free)
            unit = held[(values[:, None] + gains[:, held]).min(axis=0).argmax()]
            values = values + gains[:, unit]
            if not all(hybrid.allows(value) for hybrid, value in zip(self._hybrids, values, strict=True)):
                break
            free[unit] = True
            if joint := [hybrid.double[unit] for hybrid in self._hybrids if hybrid.double is not None]:
                gains = gains + np.stack(joint)
        return free

    def _list(self, reasons: int) -> None:
        largest = int(self.safe[0].sum())
        if self.least_held + largest < self._count:
            return
        dtype = self._hybrids[0].single.dtype
        for size in range(largest, 0, -1):
            if len(self.safe) < reasons:
                # A new reason must free something that each earlier one holds.
                differs = [Quadratic(-1, (~free).astype(np.int64).astype(dtype), None) for free in self.safe]
                for free in self._safe_sets(self._subsets(differs), size):
                    self.safe.append(free)
                    if len(self.safe) == reasons:
                        break
        self.listed = True

    def _contrast(self) -> None:
        for view in self.views:
            self._grow(view)
        if self.flip is None:
            everything = np.ones(self._count, dtype=bool)
            if (loss := self.refute(everything)) is None:
                self.least_flipped = 0
                return
            self._record(loss, everything)
        while self.flip is not None and (size := self.least_flipped) < self.flip[0].sum():
            for view in self.views:
                batches = Subsets([view.threat(size)]).of_size(size, self._deadline)
                for free in (free for masks in batches for free in masks):
                    if time.monotonic() > self._deadline:
                        raise OutOfTime
                    if (choice := view.search(free, self._deadline)) is not None:
                        self._record((view, choice), free)
                        return
            self.least_flipped += 1

    def _grow(self, view: RowView) -> None:
        """Free the most harmful unit again and again, until the side is lost."""
        free, choice, owner = np.zeros(self._count, dtype=bool), view.own, view.grid.owner
        for _ in range(self._count if self.flip is None else int(self.flip[0].sum()) - 1):
            costs = view.costs(choice)
            staying = costs[view.own] - view.change[view.own]
            held = np.flatnonzero(~free[owner])
            cell = held[(costs - staying[owner])[held].argmin()]
            free[owner[cell]], choice = True, choice.copy()
            choice[owner[cell]] = cell
            choice = view.descend(choice, free)
            if view.loses(choice, free):
                self._record((view, choice), free)
                return

    def _record(self, loss: Loss, free: Mask) -> None:
        view, choice = loss
        points = np.where(free, view.points(choice), -1)
        self.flip = (points >= 0, points)
