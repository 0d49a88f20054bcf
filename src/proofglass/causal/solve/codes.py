"""Columns of many codes, such as hospitals, each of which has too few rows to fit an offset freely."""

import numpy as np
from scipy import sparse, special

from proofglass.causal.model.concepts import Floats


def differences(codes: Floats, totals: Floats, of: Floats, given: Floats) -> tuple[float, Floats]:
    """Return the p-value that the codes have the same mean of each column `of`, and those means as `[code, column]`.

    Both allow for the columns `given`, as in an analysis of covariance. The codes are in the order of `np.unique`.
    """
    index = np.unique(codes, return_inverse=True)[1]
    shares = sparse.csr_array((totals / np.bincount(index, totals)[index], (index, np.arange(len(index)))))
    both, width = np.hstack([of, given]), of.shape[1]
    means = shares @ both

    def fitted(centred: Floats) -> tuple[Floats, Floats, int]:
        squares = centred.T @ (centred * totals[:, None])
        slopes, _, rank, _ = np.linalg.lstsq(squares[width:, width:], squares[width:, :width], rcond=1e-10)
        return (
            slopes.astype(float),
            np.diag(squares[:width, :width] - squares[:width, width:] @ slopes),
            int(rank),
        )

    _, overall, rank = fitted(both - np.average(both, axis=0, weights=totals))
    slopes, within, inner_rank = fitted(both - means[index])
    added, left = max(len(means) - 1 + inner_rank - rank, 1), max(totals.sum() - len(means) - inner_rank, 1)
    ratio = (overall - within).clip(0) / added / (within.clip(1e-6) / left)
    return width * special.fdtrc(added, left, ratio).min(), means[:, :width] - means[:, width:] @ slopes
