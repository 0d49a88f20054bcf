"""The kinds of arrays in use."""

from collections.abc import Mapping
from fractions import Fraction
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.integer]
Mask: TypeAlias = NDArray[np.bool_]
Amounts: TypeAlias = np.ndarray
"""Scores as floats, as scaled integers or as fractions. The same code runs on all three."""
Amount: TypeAlias = float | Fraction
Columns: TypeAlias = Floats | Mapping[int, Floats]
"""The values of each feature, by its index. They broadcast together."""


def differs(values: Floats, others: Floats) -> Mask:
    return (values != others) & ~(np.isnan(values) & np.isnan(others))
