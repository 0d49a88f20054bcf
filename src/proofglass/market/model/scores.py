"""The evidence of a valuation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

BY_TARGET = ("by_validation_example.npy", "shares_by_validation_example.npy")
"""The files that hold `Scores.by_target`, in its order."""
TEST_LOSSES = "losses_by_test_example.npy"
CONTROLS = 2
"""The first rows of that file, which show whether the model learns the task."""

DUPLICATE, VALIDATION, BASE = "duplicate", "validation copy", "base copy"


def stored_credit(examples: pa.Table) -> np.ndarray:
    """Return the credit in a run's table of examples. The first release shared none."""
    if "credit" in examples.column_names:
        return np.asarray(examples["credit"].to_numpy())
    return np.array([not flag for flag in examples["flag"].to_pylist()], float)


@dataclass(frozen=True)
class Copies:
    """An entry for each example of the pool."""

    flags: list[str]
    """Empty if the example counts."""
    sources: list[str]
    credit: np.ndarray
    """The part of its score that goes to its seller: 0 if it is flagged, 1 / k if k sellers offer it."""
    paraphrasers: Sequence[str] = ()
    """The sellers whose examples were compared by meaning too, as they have unusually many alike."""


@dataclass(frozen=True)
class Scores:
    copies: Copies
    examples: Mapping[str, np.ndarray]
    """By method. The first is the one that sellers are ranked by."""
    by_target: Mapping[str, np.ndarray]
    """Each seller's score against each validation example, for the first method and that of the shares."""
