"""Minimum reasons for the rows of a model of trees, with their certificates."""

from collections.abc import Sequence

import numpy as np

from proofglass.gam.model.structure import Floats, Ints, Mask
from proofglass.gam.solve.answers import Picks, Reasons, Sufficiency
from proofglass.gam.solve.compiled import on_cores
from proofglass.gam.solve.scores import ScaledScores
from proofglass.gam.solve.trees.arrays import BITS, free_case
from proofglass.gam.solve.trees.hitting import IN_DOUBT, find_reason, free_in_turn, refute
from proofglass.gam.solve.trees.search import FOUND, NONE, STOPPED, UNLIMITED, harm_alone
from proofglass.gam.solve.trees.space import TreeSpace, start_clock

_STEPS_A_SECOND = 2e8
"""Roughly. It shares out the time for a first reason among the features."""
_NO_PROOF: Ints = np.zeros(0, np.int32)


class RowSearch:
    """The state of one row. What it has proved stays valid when time runs out."""

    def __init__(self, space: TreeSpace, point: Floats, own: Ints, sides: Ints, seconds: float) -> None:
        self._space, self._point, self._seconds, self._count = space, point, seconds, len(own)
        self._forest, (self._work, self._pool) = space.forest(point), space.room()
        self._pool.size[0], self._pool.free[:], self._pool.order[:] = 0, False, np.arange(len(own))
        self._case, self._sides = free_case(self._forest, own, space.points >= 0), sides
        self._arrays = (self._forest, self._case, self._work, self._pool, sides)
        self.importance = np.zeros(self._count, np.int64)
        self.safe: list[tuple[Mask, Ints]] = [(np.zeros(self._count, dtype=bool), _NO_PROOF)]
        """The largest free sets known to be safe, largest first, and their proofs."""
        self.least_held, self.listed = 0, False
        self.least_flipped, self.flip_proof = 1, _NO_PROOF

    def any_reason(self) -> None:
        """Find a reason from which nothing can be dropped, unless proving that takes too long."""
        harm_alone(self._forest, self._case, self._work, self._sides, self._pool.free, self.importance)
        self._pool.order[:] = np.argsort(-self.importance, kind="stable")
        effort = min(_STEPS_A_SECOND * self._seconds / self._count, UNLIMITED)
        start_clock(self._work, self._seconds)
        length = free_in_turn(*self._arrays, int(effort))
        self.safe = [(self._pool.free.copy(), self._pool.proof[:length].copy())]

    def smallest_reason(self) -> None:
        """Look for smaller reasons in what is left of the time."""
        end = FOUND
        while end == FOUND and (held := self._count - int(self.safe[0][0].sum())):
            end, length = find_reason(*self._arrays, held - 1, self._pool.sets[:0], True)
            if end == FOUND:
                self.safe = [(self._pool.free.copy(), self._work.proof[:length].copy())]
        if end != STOPPED and not self._has_doubts():
            self.least_held = held
            return
        start_clock(self._work, self._seconds / 10)
        while self.least_held < held and self._is_refuted(self.least_held, []):
            self.least_held += 1

    def further_reasons(self, count: int) -> None:
        size = self._count - int(self.safe[0][0].sum())
        if size > self.least_held:
            return
        start_clock(self._work, self._seconds)
        while len(self.safe) < count and size < self._count:
            end, length = find_reason(*self._arrays, size, self._known(self.safe), True)
            if end == FOUND:
                self.safe.append((self._pool.free.copy(), self._work.proof[:length].copy()))
            elif end == STOPPED or (self._has_doubts() and not self._is_refuted(size, self.safe)):
                return
            else:
                size += 1
        self.listed = True

    def fewest_changes(self) -> None:
        """Allow one more change at a time, until that finds a witness or is as many as a known one has."""
        if self.safe[0][0].all():
            self.least_flipped, self.flip_proof = 0, self.safe[0][1]
            return
        start_clock(self._work, self._seconds)
        self._pool.free[:] = True
        known = self.flip()
        for cap in range(1, self._count + 1 if known is None else int((known != self._case.own).sum())):
            end, length = refute(*self._arrays, cap)
            if end in (FOUND, STOPPED):
                return
            if end == NONE and cap == self.least_flipped:
                self.least_flipped = (cap + 1) % (self._count + 1)
                self.flip_proof = self._work.proof[:length].copy()

    def check(self, free: Mask) -> tuple[int, Ints]:
        """Return how the search for a witness among these variables ended, and its proof."""
        start_clock(self._work, self._seconds)
        self._pool.free[:] = free
        end, length = refute(*self._arrays, self._count)
        return end, self._work.proof[:length].copy()

    def flip(self) -> Ints | None:
        """Return the choices of the witness that changes least."""
        points = self._pool.points[self._sure()]
        return points[(points != self._case.own).sum(axis=1).argmin()] if len(points) else None

    def store_flip(self, picks: Picks, row: int) -> None:
        if (flip := self.flip()) is not None:
            picks.set(row, flip != self._case.own, self.importance)
            picks.points[row] = self._space.points[flip]

    def witnesses(self) -> tuple[Ints, Floats]:
        sure = self._sure()
        points = self._pool.points[sure]
        return self._pool.sides[sure], np.where(
            points == self._case.own, self._point, self._space.values[points]
        )

    def _sure(self) -> Ints:
        return np.flatnonzero(self._pool.sides[: self._pool.size[0]] != IN_DOUBT)

    def _has_doubts(self) -> bool:
        return len(self._sure()) < self._pool.size[0]

    def _is_refuted(self, size: int, safe: Sequence[tuple[Mask, Ints]]) -> bool:
        """Whether the witnesses leave no further reason of this size."""
        return find_reason(*self._arrays, size, self._known(safe), False)[0] == NONE

    def _known(self, safe: Sequence[tuple[Mask, Ints]]) -> Ints:
        bits = np.zeros((len(safe), self._pool.sets.shape[1], BITS), np.int64)
        for words, (free, _) in zip(bits, safe, strict=True):
            words.reshape(-1)[: self._count] = ~free[self._pool.order]
        return (bits << np.arange(BITS)).sum(axis=2)


class TreeReasoner:
    """Answers questions about rows of one model of trees under one decision."""

    def __init__(self, scores: ScaledScores, seconds: float) -> None:
        self.scores, self._seconds, self._space = scores, seconds, TreeSpace(scores)

    def reasons(self, columns: Floats, smallest: int = 1) -> Reasons:
        rows, shape = TreeRows(self._space, columns, self._seconds), columns.T.shape
        found = Reasons(rows.outcomes, Picks(*shape), Picks(*shape))

        def solve(row: int) -> None:
            search = rows.search(row)
            search.any_reason()
            search.smallest_reason()
            if smallest > 1:
                search.further_reasons(smallest)
            search.fewest_changes()
            found.sufficient.set(row, ~search.safe[0][0], search.importance)
            search.store_flip(found.contrastive, row)
            found.sufficient.least[row], found.contrastive.least[row] = (
                search.least_held,
                search.least_flipped,
            )
            found.smallest[row] = ([~free for free, _ in search.safe], search.listed)
            found.witnesses[row] = search.witnesses()
            found.proofs[row] = [search.flip_proof, *(proof for _, proof in search.safe)]

        for row in np.flatnonzero(rows.in_doubt).tolist():
            found.leave_open(row)
            found.proofs[row] = [_NO_PROOF, _NO_PROOF]
        on_cores(solve, np.flatnonzero(~rows.in_doubt).tolist())
        return found

    def sufficiency(self, columns: Floats, free: Mask) -> Sufficiency:
        rows = TreeRows(self._space, columns, self._seconds)
        found = Sufficiency(np.full(len(free), -1, dtype=np.int8), Picks(*free.shape), {})

        def solve(row: int) -> None:
            search = rows.search(row)
            end, proof = search.check(free[row])
            if end == NONE:
                found.verdicts[row], found.proofs[row] = 1, proof
            elif end == FOUND:
                found.verdicts[row] = 0
                search.store_flip(found.against, row)

        on_cores(solve, np.flatnonzero(~rows.in_doubt).tolist())
        return found


class TreeRows:
    """Some rows with their outcomes."""

    def __init__(self, space: TreeSpace, columns: Floats, seconds: float) -> None:
        self._space, self._columns, self._seconds = space, columns, seconds
        self._own, totals = space.own(columns), space.scores.total(columns)
        self._sums = space.term.add_up(self._own - space.firsts)
        self.outcomes, self.in_doubt = space.scores.outcomes(columns, totals), space.scores.in_doubt(totals)

    def search(self, row: int) -> RowSearch:
        space, point = self._space, self._columns[:, row]
        sides = space.goals(
            space.scores.decision.sides(int(self.outcomes[row])), space.offset_at(point), self._sums[row]
        )
        if not refute.signatures:
            # Numba compiles or loads each kernel at its first call, which must not take a row's time.
            trial = RowSearch(space, point, self._own[row], sides, 0)
            trial.any_reason()
            trial.smallest_reason()
            trial.check(np.zeros(len(point), dtype=bool))
        return RowSearch(space, point, self._own[row], sides, self._seconds)
