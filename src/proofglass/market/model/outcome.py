"""The evidence of a priced market."""

from dataclasses import dataclass
from typing import Literal

import numpy as np


@dataclass(frozen=True, kw_only=True)
class MarketOutcome:
    history: list[list[int]]
    """All prices after each round."""
    ending: Literal["stable", "cycle", "open"]
    thresholds: np.ndarray
    """(stated, low and high values; buyers; datasets), at each dataset's last turn."""
    expected: np.ndarray
    """The revenue of each best response, at that turn."""
    bought: np.ndarray
    """Buyers by datasets, at the final prices."""
    gained: np.ndarray
    """The value of each buyer's purchase."""
    bounds: np.ndarray
    """The least and the most that each price can be, while its values move within their intervals."""
