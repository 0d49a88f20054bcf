"""How often each kind of interval covers the truth, and each test raises a false alarm.

    python -m benchmarks.coverage [MODULE ...]

Each module lists its `CASES`. A trial makes data with a known truth, and asks the product's own code.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from proofglass import Unknown


@dataclass(frozen=True)
class Case:
    what: str
    """The interval or the test."""
    condition: str
    trial: Callable[[np.random.Generator], bool | None]
    """Whether the interval covered, or the test raised an alarm. None if the product said that it is unknown."""
    is_test: bool = False
    seed: int = 2027
    """Take a new one, and new conditions, after adjusting a method to this row."""


def covers(found, truth):
    """Judge a claim, an estimate or a pair of ends."""
    if isinstance(found, Unknown):
        return None
    low, high = getattr(found, "interval", found)
    return bool(low - 1e-12 <= truth <= high + 1e-12)


def outcomes(case, simulations):
    """Return the outcomes of the trials in which the product gave an answer."""
    found = (case.trial(np.random.default_rng([case.seed, number])) for number in range(simulations))
    return [outcome for outcome in found if outcome is not None]
