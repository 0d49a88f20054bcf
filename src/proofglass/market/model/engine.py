"""The searches that buying and simulating need. The solver and the checker each bring their own."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

Turn = tuple[int, np.ndarray]
"""A dataset, and every buyer's willingness to pay for it (columns) at each of the values asked about (rows)."""


@dataclass(frozen=True)
class Engine:
    turns: Callable[[np.ndarray, Sequence[int], list[int], Sequence[int]], Iterator[Turn]]
    best_price: Callable[[np.ndarray, int], tuple[int, int]]
    purchase: Callable[[Sequence[int], Sequence[int], int], list[bool]]
