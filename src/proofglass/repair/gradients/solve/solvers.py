"""The least change that meets `(left ⊗ right) · change >= needed`, for rows of unit length.

L2 is solved in its dual, whose size is the number of rows and not of weights. L1 and L-infinity go to HiGHS.
"""

import highspy
import numpy as np
from numpy.typing import NDArray
from scipy import linalg, optimize, sparse
from scipy.sparse.csgraph import connected_components

from proofglass.repair.gradients.model.constraints import Floats

Indices = NDArray[np.int64]
_ACCURACY = 1e-10
_MOST_PIVOTS = 30
_HIGHS_OPTIONS = {
    "output_flag": False,
    "primal_feasibility_tolerance": 1e-9,
    "small_matrix_value": 1e-12,
    "simplex_scale_strategy": 0,  # The rows already have unit length.
}


class Conflict(Exception):
    """Holds the keys of a few rows that no change can meet together."""


class Stopped(Exception):
    """A solver gave up, which shows nothing about the rows."""


class LeastSquares:
    """Holds the rows that bind. Rows that share no output unit are orthogonal, and are solved apart."""

    def __init__(self, units: int, width: int) -> None:
        self.keys = np.empty((0, 3), np.int64)
        self._left = sparse.csr_array((0, units))
        self._right = np.empty((0, width))
        self._needed = np.empty(0)
        self._multipliers = np.empty(0)

    def add(self, keys: Indices, left: sparse.csr_array, right: Floats, needed: Floats) -> None:
        self.keys = np.concatenate([self.keys, keys])
        self._left = sparse.vstack([self._left, left], format="csr")
        self._right = np.concatenate([self._right, right])
        self._needed = np.concatenate([self._needed, needed])

    def solve(self) -> tuple[Indices, Floats]:
        """Return the output units that change, and their changes."""
        units, solved = np.unique(self._left.indices), len(self._multipliers)
        left = self._left[:, units]
        multipliers = np.concatenate([self._multipliers, np.zeros(len(self.keys) - solved)])
        group = _groups(left)
        for number in np.unique(group[solved:]):
            rows = np.flatnonzero(group == number)
            part, right = left[rows], self._right[rows]
            part = part[:, np.unique(part.indices)].toarray()
            gram = (part @ part.T) * (right @ right.T)
            found = _pivot(gram, self._needed[rows]) if len(rows) < part.shape[1] * right.shape[1] else None
            multipliers[rows] = (
                _nearest(gram, self._needed[rows], self.keys[rows]) if found is None else found
            )
        binds = multipliers > 0
        change = left.multiply(multipliers[:, None]).T @ self._right
        self.keys, self._left, self._right = self.keys[binds], self._left[binds], self._right[binds]
        self._needed, self._multipliers = self._needed[binds], multipliers[binds]
        return units.astype(np.int64), change


def _groups(left: sparse.csr_array) -> Indices:
    if left.nnz > left.shape[0] * left.shape[1] / 4 and left.shape[1] * left.shape[0] < 1 << 18:
        return np.zeros(left.shape[0], np.int64)  # Too small and too dense to be worth splitting.
    used = abs(left)
    return connected_components(used.T @ used, directed=False)[1][left.indices[left.indptr[:-1]]]


def _pivot(gram: Floats, needed: Floats) -> Floats | None:
    """Block principal pivoting: a few Cholesky solves when rows are independent. None when they are not."""
    free = np.ones(len(needed), bool)
    tolerance = _ACCURACY * np.abs(needed).max()
    for _ in range(_MOST_PIVOTS):
        factor, failed = linalg.lapack.dpotrf(gram[np.ix_(free, free)])
        if failed or not free.any() or factor.diagonal().min() < 1e-5:
            return None
        multipliers = np.zeros(len(needed))
        multipliers[free] = linalg.cho_solve((factor, False), needed[free], check_finite=False)
        wrong = np.where(free, multipliers < 0, gram @ multipliers < needed - tolerance)
        if not wrong.any():
            return multipliers
        free ^= wrong
    return None


def _nearest(gram: Floats, needed: Floats, keys: Indices) -> Floats:
    """Least distance by non-negative least squares (Lawson and Hanson), which copes with dependent rows."""
    scale = max(needed.max(), 0.0) or 1.0
    factor, order, rank, _ = linalg.lapack.dpstrf(gram)
    system = np.empty((rank + 1, len(needed)))
    system[:rank, order - 1], system[rank] = np.triu(factor)[:rank], needed / scale
    try:
        weights, residual = optimize.nnls(system, np.eye(1, rank + 1, rank)[0], maxiter=30 * len(needed))
    except RuntimeError:
        raise Stopped from None
    if residual > 1e-6:
        return weights * scale / residual**2
    # With no residual, the weights add rows up to "0 >= 1". Two opposite rows are easiest to understand.
    opposite = np.argwhere((gram < -1 + 1e-12) & (needed[:, None] + needed > 0))
    raise Conflict(keys[opposite[0]] if len(opposite) else keys[weights > 1e-9 * weights.max()])


class LinearProgram(LeastSquares):
    """Keeps one HiGHS model, so that each round starts from the last basis.

    For L1 a change is the difference of two positive parts. For L-infinity it is d / s with d in [-1, 1] and
    s as large as can be, which needs no row for each weight.
    """

    def __init__(self, units: int, width: int, *, largest: bool) -> None:
        super().__init__(units, width)
        self._largest = largest
        self._units: dict[int, int] = {}
        self._scale = 0.0
        self._highs = highspy.Highs()
        for option, value in _HIGHS_OPTIONS.items():
            self._highs.setOptionValue(option, value)
        self._columns(1, -1.0 if largest else 0.0, 0.0 if largest else 1.0, 1e6 if largest else 1.0)

    def add(self, keys: Indices, left: sparse.csr_array, right: Floats, needed: Floats) -> None:
        super().add(keys, left, right, needed)
        self._scale = self._scale or float(np.abs(needed).max())
        if not self._largest:
            right = np.hstack([right, -right])
        for unit in np.unique(left.indices):
            if self._units.setdefault(unit, len(self._units)) * right.shape[1] + 1 == self._highs.getNumCol():
                self._columns(right.shape[1], *((0.0, -1.0, 1.0) if self._largest else (1.0, 0.0, np.inf)))
        owners = np.repeat(np.arange(len(keys)), np.diff(left.indptr))
        blocks = (left.data[:, None] * right[owners])[:, None]
        places = [self._units[unit] for unit in left.indices]
        shape = (len(keys), len(self._units) * right.shape[1])
        weights = sparse.bsr_array((blocks, places, left.indptr), shape=shape).tocsr()
        rows = sparse.hstack([sparse.csr_array(-needed[:, None] / self._scale), weights], format="csr")
        rows.eliminate_zeros()
        low, high = np.zeros(len(keys)), np.full(len(keys), np.inf)
        self._highs.addRows(len(keys), low, high, rows.nnz, rows.indptr[:-1], rows.indices, rows.data)

    def solve(self) -> tuple[Indices, Floats]:
        self._highs.run()
        found = np.array(self._highs.getSolution().col_value)
        if self._highs.getModelStatus() != highspy.HighsModelStatus.kOptimal or found[0] < 1e-7:
            # Whether the rows can be met does not depend on the norm, and the dual names those that conflict.
            super().solve()
            raise Stopped
        change = (found[1:] * self._scale / found[0]).reshape(len(self._units), -1)
        units = np.array(list(self._units), np.int64)
        if self._largest:
            # A weight that no row mentions is free, and HiGHS would leave it at a bound.
            return units, change * (abs(self._left[:, units]).T @ np.abs(self._right) > 0)
        return units, np.subtract(*np.hsplit(change, 2))

    def _columns(self, count: int, cost: float, low: float, high: float) -> None:
        none = np.empty(0, np.int32)
        costs, lows, highs = (np.full(count, value) for value in (cost, low, high))
        self._highs.addCols(count, costs, lows, highs, 0, none, none, np.empty(0))
