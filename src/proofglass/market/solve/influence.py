"""DataInf's approximate inverse curvature (Kwon et al., 2024)."""

from collections.abc import Sequence

import numpy as np

_ROWS = 2048


def datainf(targets: np.ndarray, training: np.ndarray, widths: Sequence[int]) -> np.ndarray:
    """Precondition each row of `targets` by the training gradients, one layer of `widths` at a time."""
    result = np.zeros(targets.shape)
    for end, width in zip(np.cumsum(widths), widths, strict=True):
        layer = slice(end - width, end)
        chunks = [training[start : start + _ROWS, layer] for start in range(0, len(training), _ROWS)]
        damping = 0.1 * sum(np.square(chunk, dtype=float).sum() for chunk in chunks) / (len(training) * width)
        if damping == 0:
            continue
        wanted = targets[:, layer].astype(float)
        explained = np.zeros_like(wanted)
        for chunk in chunks:
            rows = chunk.astype(float)
            explained += (wanted @ rows.T / (damping + np.square(rows).sum(axis=1))) @ rows
        result[:, layer] = (wanted - explained / len(training)) / damping
    return result
